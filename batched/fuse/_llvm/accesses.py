"""The order of a GPU thread's loads and stores, within a stretch of code that has no branch and no call.

The assembler would save registers, and put each load just before its use. Here loads move up into batches, so that a
warp waits for memory once for each. A store that another replaces before any load is dropped.
"""

from collections.abc import Callable
from typing import Any

from .registers import Cell, may_be_same

_LEAST, _MOST = 16, 96  # Loads in a batch. A smaller one is not worth its fence, and a larger one would spill.
_FENCE = "call void @llvm.nvvm.bar.warp.sync(i32 -1)"  # The warp is in lock step anyway, but no load moves past this.


class Accesses:
    """It edits a function's `lines`."""

    def __init__(self, lines: list[str]) -> None:
        self._lines, self._place, self._size, self._known = lines, 0, _MOST, 0
        self._written: list[Cell] = []  # Since the batch's place.
        self._shared: dict[Any, str] = {}
        self._unread: dict[Cell, int] = {}  # The line of each store that no load has seen.

    def end(self) -> None:
        """The stretch."""
        self._size, self._unread = _MOST, {}

    def load(self, cell: Cell, text: Callable[[dict[Any, str]], str], needs: int, count: int) -> None:
        """Values are numbered in their order. The load `needs` those up to one, and there are `count` so far.

        `text(known)` may note in `known` what later loads of its batch can use.
        """
        self._unread = {at: line for at, line in self._unread.items() if not may_be_same(at, cell)}
        if self._size == _MOST or needs > self._known:
            self._place, self._size, self._known, self._written, self._shared = len(self._lines), 0, count, [], {}
            self._lines += ["", ""]
        if any(may_be_same(at, cell) for at in self._written):
            self._lines.append(text({}))
            return
        self._size += 1
        self._lines[self._place] += text(self._shared) + "\n"
        self._lines[self._place + 1] = _FENCE * (self._size >= _LEAST)

    def note_store(self, cell: Cell, is_masked: bool) -> None:
        """It is the last line."""
        if self._size < _MOST:
            self._written.append(cell)
        if not is_masked:
            if cell in self._unread:
                self._lines[self._unread[cell]] = ""
            self._unread[cell] = len(self._lines) - 1
