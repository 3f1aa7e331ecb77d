"""Fetch the next group's inputs into cache a few lines at a time, while this group computes.

Asked for all at once, they arrive at the pace of main memory, which would take a quarter of a robot's step.
"""

import numpy as np

from .._llvm.emit import Element, Emitter, Value
from .._llvm.memory import CACHE_LINE, Memory, at_offset
from .._tracing.primitives import Column

_LINES = 3  # At a time. More would fill the processor's queue of misses, and stall it.
_RUN = "{ ptr, ptr, i64 }"  # Its next address, its end, and its stride.


class Prefetcher:
    """Scratch holds how many runs of memory are left, and then a stack of them."""

    def __init__(self, memory: Memory, most_runs: int) -> None:
        self._memory = memory
        self._state = Column((-(-(3 * most_runs + 4) // memory.lanes),), np.dtype(np.int64))

    def start(self, code: Emitter) -> None:
        code.lines.append(f"store i64 0, ptr {self._memory.base(code, self._state)}")

    def plan(self, code: Emitter, wanted: Element, group: str, size: Element, stride: int = 0) -> None:
        """Queue the `size` bytes that follow this `group`'s own. With a `stride`, only the start of each is fetched."""
        state, left = self._left(code)
        length = code.operand(size, "i64", True)
        first = code.emit(f"getelementptr i8, ptr {group}, i64 {length}")
        end = code.emit(f"getelementptr i8, ptr {first}, i64 {length}")
        more = code.binary("add", "i64", left, code.convert("i1", "i64", wanted))
        fields = f"ptr {first}", f"ptr {end}", f"i64 {max(stride, _LINES * CACHE_LINE)}"
        for field, place in zip(fields, self._fields(code, state, left), strict=True):
            code.lines.append(f"store {field}, ptr {place}")
        code.lines.append(f"store i64 {code.operand(more, 'i64', True)}, ptr {state}")

    def advance(self, code: Emitter) -> None:
        state, left = self._left(code)

        def fetch() -> list[Value]:
            places = self._fields(code, state, code.binary("sub", "i64", left, 1))
            types = "ptr", "ptr", "i64"
            first, end, stride = (code.emit(f"load {type}, ptr {at}") for type, at in zip(types, places, strict=True))
            lines = [at_offset(code, first, CACHE_LINE * line) for line in range(_LINES)]
            code.lines.extend(f"call void @llvm.prefetch.p0(ptr {line}, i32 0, i32 3, i32 1)" for line in lines)
            following = code.emit(f"getelementptr i8, ptr {first}, i64 {stride}")
            finished = Value(code.emit(f"icmp uge ptr {following}, {end}"), "i1", True)
            fewer = code.binary("sub", "i64", left, code.convert("i1", "i64", finished))
            code.lines += [f"store ptr {following}, ptr {places[0]}", f"store i64 {fewer.name}, ptr {state}"]
            return []

        code.branch(code.binary("gt", "i64", left, 0).name, [], [], fetch)

    def _left(self, code: Emitter) -> tuple[str, Value]:
        state = self._memory.base(code, self._state)
        return state, Value(code.emit(f"load i64, ptr {state}"), "i64", True)

    def _fields(self, code: Emitter, state: str, run: Value) -> list[str]:
        place = code.emit(f"getelementptr {_RUN}, ptr {at_offset(code, state, 8)}, i64 {run.name}")
        return [at_offset(code, place, 8 * field) for field in range(3)]
