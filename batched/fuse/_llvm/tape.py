"""The stack on which a reverse derivative keeps what it will need. It grows downwards from the start of scratch.

All lanes push and pop together, whatever their masks. Beyond its capacity the height is still counted, but the
contents are lost, and no access leaves the stack's memory.
"""

from collections.abc import Sequence

import numpy as np

from .._tracing.primitives import Column
from .emit import Element, Emitter, Value
from .memory import Memory, at_offset


class Tape:
    """Heights are counted in cells, each of which has room for any one number of every lane."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._height, self._capacity = (Column((), np.dtype(np.int32)) for _ in range(2))

    def start(self, code: Emitter, capacity: Element) -> None:
        self._set(code, self._height, 0)
        self._set(code, self._capacity, capacity)

    def overflowed(self, code: Emitter) -> Value:
        return code.instruction("icmp ugt", "i32", "i1", self._get(code, self._height), self._get(code, self._capacity))

    def push(self, code: Emitter, types: Sequence[str], values: Sequence[Element]) -> None:
        offsets, cells = self._arrange(types)
        height = code.binary("add", "i32", self._get(code, self._height), cells)
        self._set(code, self._height, height)
        top = self._address(code, height, cells)
        for type, value, offset in zip(types, values, offsets, strict=True):
            self._memory.store(code, type, value, at_offset(code, top, offset))

    def pop(self, code: Emitter, types: Sequence[str]) -> list[Value]:
        (offsets, cells), height = self._arrange(types), self._get(code, self._height)
        self._set(code, self._height, code.binary("sub", "i32", height, cells))
        top = self._address(code, height, cells)
        return [self._memory.load(code, t, at_offset(code, top, at)) for t, at in zip(types, offsets, strict=True)]

    def _arrange(self, types: Sequence[str]) -> tuple[list[int], int]:
        """Each number's offset in bytes, widest first to keep them aligned, and the cells that they fill."""
        sizes, offsets, end = [self._memory.cell_bytes(type) for type in types], [0] * len(types), 0
        for i in sorted(range(len(types)), key=lambda i: -sizes[i]):
            offsets[i], end = end, end + sizes[i]
        return offsets, -(-end // self._memory.widest_cell)

    def _address(self, code: Emitter, height: Value, cells: int) -> str:
        inside = code.intrinsic(
            "umin", "i32", code.intrinsic("umax", "i32", height, cells), self._get(code, self._capacity)
        )
        offset = code.binary("mul", "i64", code.convert("i32", "i64", inside), -self._memory.widest_cell)
        return code.emit(f"getelementptr i8, ptr %scratch, i64 {offset.name}")

    def _get(self, code: Emitter, register: Column) -> Value:
        return Value(code.emit(f"load i32, ptr {self._memory.base(code, register)}"), "i32", True)

    def _set(self, code: Emitter, register: Column, value: Element) -> None:
        code.lines.append(f"store i32 {code.operand(value, 'i32', True)}, ptr {self._memory.base(code, register)}")
