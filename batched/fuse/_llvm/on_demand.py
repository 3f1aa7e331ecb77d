"""Move an input between XLA's array and scratch only as far as a call uses it.

Each such column has a *mark*: the words that must go back out. Of one that is seldom read, just those have come in.
"""

from collections.abc import Callable, Collection
from typing import Protocol

from .._tracing.primitives import Column
from .emit import Element, Emitter, Value


class Mover(Protocol):
    """A backend's way of keeping marks, and of moving a run of words that is at least `least` long, or is all."""

    least: int

    def mark(self, code: Emitter, column: Column) -> Value: ...

    def set_mark(self, code: Emitter, column: Column, mark: Element) -> None: ...

    def move(self, code: Emitter, column: Column, first: Element, end: Element, inward: bool) -> None: ...


class OnDemand:
    def __init__(self, mover: Mover, words: Callable[[Column], int], columns: Collection[Column]) -> None:
        """Only these `columns` are moved."""
        self._mover, self._words, self._columns = mover, words, columns

    def move_in(self, code: Emitter, column: Column) -> None:
        """At the start of a call."""
        if column.on_demand:
            self._mover.set_mark(code, column, 0)
        if not column.seldom_read and self._words(column):
            self._mover.move(code, column, 0, self._words(column), inward=True)

    def move_out(self, code: Emitter, column: Column) -> None:
        end = self._mover.mark(code, column) if column.on_demand else self._words(column)
        _if(code, code.binary("gt", "i32", end, 0), lambda: self._mover.move(code, column, 0, end, inward=False))

    def use(self, code: Emitter, column: Column, end: Element, writes: bool) -> None:
        """Before the column is read or written, somewhere below the word `end`."""
        if column not in self._columns:
            return
        mover, words = self._mover, self._words(column)
        if column.seldom_written and writes:
            mover.set_mark(code, column, words)
        if not column.seldom_read:
            return
        mark = mover.mark(code, column)

        def extend() -> None:
            further = code.binary(
                "max", "i32", end, code.binary("add", "i32", code.binary("mul", "i32", mark, 2), mover.least)
            )
            further = code.select("i32", code.binary("gt", "i32", further, words - mover.least), further, words)
            mover.move(code, column, mark, further, inward=True)
            mover.set_mark(code, column, further)

        _if(code, code.binary("gt", "i32", end, mark), extend)

    def changed_rows(self, code: Emitter, column: Column) -> Element:
        return code.binary("div", "i32", self._mover.mark(code, column), self._row_words(column))

    def revert(self, code: Emitter, column: Column, rows: Element) -> None:
        """Make all but its first `rows` as they are in its array."""
        kept = code.binary("mul", "i32", code.binary("min", "i32", rows, column.shape[0]), self._row_words(column))

        def forget() -> None:
            if not column.seldom_read:
                self.move_in(code, column)
            self._mover.set_mark(code, column, kept)

        _if(code, code.binary("gt", "i32", self._mover.mark(code, column), kept), forget)

    def _row_words(self, column: Column) -> int:
        return max(self._words(column) // max(column.shape[0], 1), 1)


def _if(code: Emitter, wanted: Element, body: Callable[[], None]) -> None:
    """All lanes agree, but a GPU's assembler cannot know that of a number from memory."""
    if isinstance(wanted, Value) and not wanted.uniform:
        wanted = Value(code.any_lane(wanted), "i1", True)
    code.only_if(wanted, body)
