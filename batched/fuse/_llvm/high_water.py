"""Clear a reverse derivative's long tables only as far as they were written. Most of a contact buffer never is."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from .._tracing.jax_internals import Block, known_value
from .._tracing.primitives import CONTROL, Column, cleared, each_p, tape_p, words
from .emit import Element, Emitter, Value

_LONG = 16  # Rows.


def partly_used(body: Block) -> set[Column]:
    """A guess, which changes no result: those as long as a loop that may end early."""
    equations = list(_all_equations(body, set()))
    loops = [equation for equation in equations if equation.primitive is each_p and equation.params["loop"].limited]
    lengths = {known_value(loop.invars[0]) for loop in loops}
    tapes = any(equation.primitive is tape_p for equation in equations)
    return {c for c in cleared(body) if tapes and c.shape and c.shape[0] >= _LONG and c.shape[0] in lengths}


def _all_equations(block: Block, seen: set[Block]) -> Iterator[Any]:
    seen.add(block)
    for equation in block.equations:
        yield equation
        if equation.primitive in CONTROL and equation.params["body"] not in seen:
            yield from _all_equations(equation.params["body"], seen)


class HighWater:
    """Each column has a mark, beyond which it holds zeros. `base` gives the address of a column in scratch."""

    def __init__(self, columns: Collection[Column], base: Callable[[Emitter, Column], str], lanes: int) -> None:
        self._columns, self._places = columns, dict[Column, int]()
        self._base, self._marks = base, Column((-(-len(columns) // lanes),), np.dtype(np.int32))

    def __contains__(self, column: Column) -> bool:
        return column in self._columns

    def start(self, code: Emitter) -> None:
        """In scratch that no earlier group has used."""
        marks, size = self._base(code, self._marks), 4 * len(self._columns)
        code.lines.append(f"call void @llvm.memset.p0.i64(ptr {marks}, i8 -1, i64 {size}, i1 0)")

    def note(self, code: Emitter, column: Column, end: Element) -> None:
        """It is written somewhere below the word `end`."""
        self._set(code, column, code.intrinsic("umax", "i32", self._get(code, column), end))

    def take(self, code: Emitter, column: Column) -> Element:
        """The words that must now be cleared."""
        mark = self._get(code, column)
        self._set(code, column, 0)
        return code.intrinsic("umin", "i32", mark, words(column))

    def _place(self, code: Emitter, column: Column) -> str:
        number = self._places.setdefault(column, len(self._places))
        return code.emit(f"getelementptr i32, ptr {self._base(code, self._marks)}, i32 {number}")

    def _get(self, code: Emitter, column: Column) -> Value:
        return Value(code.emit(f"load i32, ptr {self._place(code, column)}"), "i32", True)

    def _set(self, code: Emitter, column: Column, mark: Element) -> None:
        code.lines.append(f"store i32 {code.operand(mark, 'i32', True)}, ptr {self._place(code, column)}")
