"""Where the warps of a GPU's block wait for each other, so that they fetch a long stretch of code only once.

A step is far longer than a multiprocessor's instruction cache, and warps that drift apart would each wait for all of
it. They meet at the start of each long routine, and of each trip of a long loop. Warps take their own ways through
branches, so each counts how many it is in, and the deepest go first. No result depends on any of this.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from .emit import Emitter

_LONG = 1500  # Values that a stretch makes, with those of the routines that it calls.
MEET, DESCEND = "meet", "descend"  # The backend defines these. Both first add their argument to the warp's depth.


class Extent(NamedTuple):
    values: int
    meetings: int


class Meetings:
    def __init__(self, in_use: bool) -> None:
        self._in_use, self._called, self._meetings = in_use, 0, 0
        self._routines: dict[str, Extent] = {}

    @contextmanager
    def stretch(self, code: Emitter) -> Iterator[None]:
        place, before = self._reserve(code), self._so_far(code)
        yield
        if self._in_use and self._so_far(code).values - before.values >= _LONG:
            code.lines[place] = f"call void @{MEET}(i32 0)"
            self._meetings += 1

    @contextmanager
    def branch(self, code: Emitter, varies: bool) -> Iterator[None]:
        """Or a loop. If it `varies`, warps may take it differently."""
        place, before = self._reserve(code), self._meetings
        yield
        if varies and self._meetings > before:
            code.lines[place] = f"call void @{DESCEND}(i32 1)"
            code.lines.append(f"call void @{MEET}(i32 -1)")

    @contextmanager
    def routine(self, code: Emitter, name: str) -> Iterator[None]:
        outside = self._called, self._meetings
        self._called = self._meetings = 0
        with self.stretch(code):
            yield
        self._routines[name] = self._so_far(code)
        self._called, self._meetings = outside

    def note_call(self, name: str) -> None:
        self._called += self._routines[name].values
        self._meetings += self._routines[name].meetings

    def _so_far(self, code: Emitter) -> Extent:
        return Extent(code.count + self._called, self._meetings)

    def _reserve(self, code: Emitter) -> int:
        code.lines += [""] * self._in_use
        return len(code.lines) - 1
