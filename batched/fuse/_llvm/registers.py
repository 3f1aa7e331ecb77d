"""The numbers of tables that a GPU's thread still has in registers, so that it need not load them again.

Its assembler does not find these by itself. A processor has too few registers to gain.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

_MOST = 176  # Of a thread's 255. The one that was used longest ago gives way.
Cell = tuple[Any, Any, int]  # A column; a row that is known only at run time, or None; and a word from there.


def may_be_same(a: Cell, b: Cell) -> bool:
    """In one column, only other words from the same row are sure to be other numbers."""
    return a[0] is b[0] and (a[1] != b[1] or a[2] == b[2])


class Registers:
    def __init__(self, in_use: bool) -> None:
        self._in_use = in_use
        self._held: dict[Cell, Any] = {}

    def find(self, cell: Cell) -> Any:
        """None if it must be loaded."""
        if (value := self._held.pop(cell, None)) is not None:
            self._held[cell] = value
        return value

    def keep(self, cell: Cell, value: Any) -> None:
        if self._in_use:
            self._held[cell] = value
        if len(self._held) > _MOST:
            del self._held[next(iter(self._held))]

    def overwrite(self, cell: Cell) -> None:
        self._held = {at: value for at, value in self._held.items() if not may_be_same(at, cell)}

    def forget(self, columns: Collection[Any]) -> None:
        self._held = {cell: value for cell, value in self._held.items() if cell[0] not in columns}

    @contextmanager
    def region(self, written: Collection[Any], repeats: bool) -> Iterator[None]:
        """Code that may not run, or that `repeats`, and that may write these columns."""
        before = dict(self._held)
        if repeats:
            self.forget(written)
        try:
            yield
        finally:
            self._held = before
            self.forget(written)
