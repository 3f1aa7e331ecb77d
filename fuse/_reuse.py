"""Spare a group of worlds the work that its thread did for the one before. Most properties are the same in all worlds.

A read-only input stays in scratch if every world of both groups has the same bytes in it. A routine that the program
calls from its top level is then skipped too, if such inputs are all that it depends on. No result changes by a bit.
"""

from collections import Counter
from typing import Any

import numpy as np

from ._emit import Element, Emitter, Value
from ._jax_internals import Block
from ._memory import Memory, words
from ._primitives import Column, routine_p, touched, written_by
from ._program import Program

# `held` points to a world whose row fills every lane of the column, or is null.
FUNCTIONS = """
declare i32 @memcmp(ptr, ptr, i64)

define i1 @differs(ptr %held.p, ptr %array, i64 %bytes, i64 %others, i1 %again) #0 {
entry:
  %held = load ptr, ptr %held.p
  %second = getelementptr i8, ptr %array, i64 %bytes
  %span = mul i64 %bytes, %others
  %order = call i32 @memcmp(ptr %array, ptr %second, i64 %span)
  %alike = icmp eq i32 %order, 0
  %holding = select i1 %alike, ptr %array, ptr null
  store ptr %holding, ptr %held.p
  %was_alike = icmp ne ptr %held, null
  %known = select i1 %again, i1 %was_alike, i1 false
  %both = and i1 %known, %alike
  br i1 %both, label %compare, label %new
compare:
  %change = call i32 @memcmp(ptr %held, ptr %array, i64 %bytes)
  %changed = icmp ne i32 %change, 0
  ret i1 %changed
new:
  ret i1 true
}"""


def lasting(body: Block) -> set[Column]:
    """The columns that may be handed on to the next group, and so cannot share their memory."""
    return {column for equation in body.equations if equation.primitive is routine_p for column in written_by(equation)}


class Reuse:
    """`again` is whether this scratch has served a group of this call."""

    def __init__(self, program: Program, body: Block, memory: Memory, code: Emitter, again: Value) -> None:
        self._program, self._memory, self._code, self._again = program, memory, code, again
        self._changed: dict[Column, Element] = {}
        self._writers = Counter(column for equation in body.equations for column in written_by(equation))

    def must_load(self, column: Column, array: str, last: str) -> Element:
        """`array` is the group's first world, and `last` the number of those after it."""
        if column in self._writers:
            return True
        code, size = self._code, words(column) * column.dtype.itemsize
        held = self._memory.base(code, Column((), np.dtype(np.int64)))
        others = code.binary("min", "i64", Value(last, "i64", True), code.lanes - 1)
        given = f"ptr {held}, ptr {array}, i64 {size}, i64 {others.name}, i1 {self._again.name}"
        changed = self._changed[column] = Value(code.emit(f"call i1 @differs({given})"), "i1", True)
        return changed

    def must_run(self, equation: Any, arguments: list[Element], settings: list[Element]) -> Element:
        """For an equation at the program's top level."""
        if equation.primitive is not routine_p or equation.outvars:
            return True
        read, written = touched(equation.params["body"])
        sources = [column for column in read if column.constant is None and column not in written]
        if (
            any(isinstance(x, Value) and x not in settings for x in arguments)
            or any(self._writers[column] > 1 or column in self._program.inputs for column in written)
            or any(column not in self._changed for column in sources)
        ):
            return True
        needed = self._code.binary("xor", "i1", self._again, True)
        for column in sources:
            needed = self._code.binary("or", "i1", needed, self._changed[column])
        return needed
