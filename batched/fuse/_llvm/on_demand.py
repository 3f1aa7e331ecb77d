"""Move an input between XLA's array and scratch only as far as a call uses it.

Each such column has a *mark*: the words that must go back out. Of one that is seldom read, just those have come in.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial, reduce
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

    def use(self, code: Emitter, ends: Mapping[Column, Element], writes: bool) -> None:
        """Before these columns are read or written, each somewhere below the word at its end."""
        mover, columns = self._mover, [column for column in ends if column in self._columns]
        for column in columns:
            if column.seldom_written and writes:
                mover.set_mark(code, column, self._words(column))
        marks = {column: mover.mark(code, column) for column in columns if column.seldom_read}
        beyond = {column: code.binary("gt", "i32", ends[column], mark) for column, mark in marks.items()}

        def extend(column: Column) -> None:
            mark, words = marks[column], self._words(column)
            doubled = code.binary("add", "i32", code.binary("mul", "i32", mark, 2), mover.least)
            further = code.binary("max", "i32", ends[column], doubled)
            further = code.select("i32", code.binary("gt", "i32", further, words - mover.least), further, words)
            mover.move(code, column, mark, further, inward=True)
            mover.set_mark(code, column, further)

        def extend_all() -> None:
            for column, wanted in beyond.items():
                _if(code, len(beyond) == 1 or wanted, partial(extend, column))

        # One test for them all, since a GPU would wait for each mark in turn.
        _if(code, reduce(partial(code.binary, "or", "i1"), beyond.values(), False), extend_all)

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
