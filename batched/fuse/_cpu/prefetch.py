"""Fetch the next group's inputs into cache a few lines at a time, while this group computes.

Asked for all at once, they arrive at the pace of main memory, which would take a quarter of a robot's step.
"""

import numpy as np

from .._llvm.emit import Element, Emitter, Value
from .._llvm.memory import CACHE_LINE, Memory, at_offset
from .._tracing.primitives import Column

_LINES = 3  # At a time. More would fill the processor's queue of misses, and stall it.


class Prefetcher:
    """Scratch holds the number of the current run of memory, and then each run's next address and its end."""

    def __init__(self, memory: Memory, runs: int) -> None:
        self._memory, self._runs = memory, runs
        self._state = Column((-(-(2 * runs + 1) // memory.lanes),), np.dtype(np.int64))

    def start(self, code: Emitter) -> None:
        code.lines.append(f"store i64 0, ptr {self._memory.base(code, self._state)}")

    def plan(self, code: Emitter, run: int, group: str, size: Element) -> None:
        """Queue the `size` bytes that follow this `group`'s own."""
        for part in (1, 2):
            place = at_offset(code, self._memory.base(code, self._state), 8 * (2 * run + part))
            group = code.emit(f"getelementptr i8, ptr {group}, i64 {code.operand(size, 'i64', True)}")
            code.lines.append(f"store ptr {group}, ptr {place}")

    def advance(self, code: Emitter) -> None:
        state = self._memory.base(code, self._state)
        run = Value(code.emit(f"load i64, ptr {state}"), "i64", True)

        def fetch() -> list[Value]:
            place = code.emit(f"getelementptr [2 x ptr], ptr {at_offset(code, state, 8)}, i64 {run.name}")
            first, end = (code.emit(f"load ptr, ptr {at_offset(code, place, offset)}") for offset in (0, 8))
            *lines, following = (
                code.emit(f"getelementptr i8, ptr {first}, i64 {CACHE_LINE * line}") for line in range(_LINES + 1)
            )
            code.lines.extend(f"call void @llvm.prefetch.p0(ptr {line}, i32 0, i32 3, i32 1)" for line in lines)
            finished = Value(code.emit(f"icmp uge ptr {following}, {end}"), "i1", True)
            later = code.binary("add", "i64", run, code.convert("i1", "i64", finished))
            code.lines += [f"store ptr {following}, ptr {place}", f"store i64 {later.name}, ptr {state}"]
            return []

        code.branch(code.binary("lt", "i64", run, self._runs).name, [], [], fetch)
