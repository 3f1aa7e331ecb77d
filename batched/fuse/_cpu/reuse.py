"""Spare a group of worlds the work that its thread did for the one before. Most properties are the same in all worlds.

A read-only input stays in scratch if every world of both groups has the same bytes in it. A routine that the program
calls from its top level is then skipped too, if it depends only on such inputs and on other routines like it.
No result changes by a bit.

Comparing the inputs would take an eighth of a robot's step. So in a loop of calls, a *memo* keeps the outcome: for each
world and input, whether its row is known to equal that of the batch's first world.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from .._llvm.emit import Element, Emitter, Value
from .._llvm.memory import Memory, at_offset
from .._tracing.jax_internals import Block
from .._tracing.primitives import Column, cleared, read_p, routine_p, touched, words, written_by
from .._tracing.program import Program

# `held` points to a world whose row fills every lane of the column, or is null.
FUNCTIONS = """
declare i32 @memcmp(ptr, ptr, i64)

define internal i1 @are_alike(ptr %array, i64 %bytes, ptr %worlds, i64 %lanes, i1 %in_a_run, ptr %first) {
entry:
  br i1 %in_a_run, label %at_once, label %next
at_once:
  %second = getelementptr i8, ptr %first, i64 %bytes
  %whole = mul i64 %bytes, %lanes
  %span = sub i64 %whole, %bytes
  %order = call i32 @memcmp(ptr %first, ptr %second, i64 %span)
  %alike = icmp eq i32 %order, 0
  ret i1 %alike
next:
  %lane = phi i64 [ 1, %entry ], [ %following, %next ]
  %world.p = getelementptr i64, ptr %worlds, i64 %lane
  %world = load i64, ptr %world.p
  %offset = mul i64 %world, %bytes
  %row = getelementptr i8, ptr %array, i64 %offset
  %change = call i32 @memcmp(ptr %first, ptr %row, i64 %bytes)
  %same = icmp eq i32 %change, 0
  %following = add i64 %lane, 1
  %more = icmp slt i64 %following, %lanes
  %goes_on = and i1 %same, %more
  br i1 %goes_on, label %next, label %end
end:
  ret i1 %same
}

define i1 @differs(
  ptr %held.p, ptr %all, i64 %bytes, ptr %worlds, i64 %lanes, i1 %in_a_run, i1 %again, ptr %memo, i1 %repeats,
  i1 %as_before
) #0 {
entry:
  br i1 %as_before, label %same, label %start
start:
  %held = load ptr, ptr %held.p
  %world = load i64, ptr %worlds
  %offset = mul i64 %world, %bytes
  %array = getelementptr i8, ptr %all, i64 %offset
  br i1 %repeats, label %hold, label %look
look:
  %alike = call i1 @are_alike(ptr %all, i64 %bytes, ptr %worlds, i64 %lanes, i1 %in_a_run, ptr %array)
  br i1 %alike, label %note, label %hold
note:
  %order = call i32 @memcmp(ptr %all, ptr %array, i64 %bytes)
  %as_first = icmp eq i32 %order, 0
  %outcome = zext i1 %as_first to i8
  store i8 %outcome, ptr %memo
  %own = select i1 %as_first, ptr %all, ptr %array
  br label %hold
hold:
  %row = phi ptr [ %all, %start ], [ null, %look ], [ %own, %note ]
  store ptr %row, ptr %held.p
  %is_alike = icmp ne ptr %row, null
  %was_alike = icmp ne ptr %held, null
  %known = select i1 %again, i1 %was_alike, i1 false
  %both = and i1 %known, %is_alike
  br i1 %both, label %recall, label %new
recall:
  %is_held = icmp eq ptr %held, %row
  br i1 %is_held, label %same, label %compare
compare:
  %change = call i32 @memcmp(ptr %held, ptr %row, i64 %bytes)
  %changed = icmp ne i32 %change, 0
  ret i1 %changed
same:
  ret i1 false
new:
  ret i1 true
}"""


class Group(NamedTuple):
    worlds: str  # The address of their numbers.
    first: Value
    rows: Value  # They are fewer than the lanes where they share rows.
    in_a_run: Value  # Each follows the one before.
    as_before: Element  # They all have the row that the thread's last group had.
    unchanged: str  # The address of a flag for each input: whether the memo holds for it.
    memo: str  # The address of a flag for each input: whether the memo says so of all the group's worlds.


class GroupMemo:
    """The memo's `array` has `width` flags a world. Where no input is `unchanged`, there is none."""

    def __init__(self, code: Emitter, memory: Memory, inputs: int, unchanged: str, array: str, width: str) -> None:
        self._code, self._inputs, self._array, self._width = code, inputs, array, width
        self._type = f"<{inputs} x i8>"
        self.flags = memory.base(code, Column((-(-inputs // memory.lanes),), np.dtype(np.int32)))
        self._exists = self._any(self._load(unchanged))

    @contextmanager
    def of(self, worlds: str) -> Iterator[None]:
        """Fill the `flags`, and afterwards keep what has been found out."""
        code, type = self._code, self._type

        def rows() -> Iterator[str]:
            for lane in range(code.lanes):
                world = code.emit(f"load i64, ptr {at_offset(code, worlds, 8 * lane)}")
                start = code.emit(f"mul i64 {world}, {self._width}")
                yield code.emit(f"getelementptr i8, ptr {self._array}, i64 {start}")

        def recall() -> None:
            every = reduce(lambda a, b: code.emit(f"and {type} {a}, {b}"), [self._load(row) for row in rows()])
            code.lines.append(f"store {type} {every}, ptr {self.flags}, align 1")

        def keep() -> None:
            for row in rows():
                known = code.emit(f"or {type} {self._load(row)}, {after}")
                code.lines.append(f"store {type} {known}, ptr {row}, align 1")

        code.lines.append(f"store {type} zeroinitializer, ptr {self.flags}, align 1")
        code.only_if(self._exists, recall)
        before = self._load(self.flags)
        yield
        after = self._load(self.flags)
        code.only_if(self._any(code.emit(f"xor {type} {before}, {after}")), keep)

    def _load(self, address: str) -> str:
        return self._code.emit(f"load {self._type}, ptr {address}, align 1")

    def _any(self, flags: str) -> Value:
        code, count = self._code, self._inputs
        found = code.emit(f"call i8 @llvm.vector.reduce.or.v{count}i8({self._type} {flags})")
        return Value(code.emit(f"icmp ne i8 {found}, 0"), "i1", True)


def lasting(body: Block) -> set[Column]:
    """The columns that may be handed on to the next group, and so cannot share their memory."""
    return {column for equation in body.equations if equation.primitive is routine_p for column in written_by(equation)}


def _flag(code: Emitter, address: str) -> Value:
    return Value(code.emit(f"icmp ne i8 {code.emit(f'load i8, ptr {address}')}, 0"), "i1", True)


class Reuse:
    """`again` is whether this scratch has served a group of this call."""

    def __init__(self, program: Program, body: Block, memory: Memory, code: Emitter, again: Value) -> None:
        self._program, self._memory, self._code, self._again = program, memory, code, again
        self._changed: dict[Column | Value, Element] = {}
        self._writers = Counter(column for equation in body.equations for column in written_by(equation))

    def must_load(self, column: Column, array: str, group: Group) -> tuple[Element, Element]:
        """Also gives whether the memo spared it a look at the array."""
        if column in self._writers:
            return True, False
        code, size = self._code, words(column) * column.dtype.itemsize
        held, unused = (self._memory.base(code, Column((), np.dtype(np.int64))) for _ in range(2))
        position = self._program.inputs.index(column)
        applies = _flag(code, at_offset(code, group.unchanged, position))
        memo = code.emit(f"select i1 {applies.name}, ptr {at_offset(code, group.memo, position)}, ptr {unused}")
        repeats = code.binary("and", "i1", _flag(code, memo), applies)
        lanes = f"ptr {group.worlds}, i64 {group.rows.name}, i1 {group.in_a_run.name}"
        given = f"ptr {held}, ptr {array}, i64 {size}, {lanes}, i1 {self._again.name}, ptr {memo}, i1 {repeats.name}"
        given += f", i1 {code.operand(group.as_before, 'i1', True)}"
        changed = self._changed[column] = Value(code.emit(f"call i1 @differs({given})"), "i1", True)
        return changed, repeats

    def must_run(self, equation: Any, arguments: list[Element], settings: list[Element]) -> Element:
        """For an equation at the program's top level."""
        if equation.primitive is not routine_p or equation.outvars:
            return True
        read, written = touched(equation.params["body"])
        made = {*written, *cleared(equation.params["body"])}
        sources = [column for column in read if column.constant is None and column not in made]
        if any(self._writers[column] > 1 or column in self._program.inputs for column in written):
            return True
        needed = self._any_changed([*sources, *(x for x in arguments if isinstance(x, Value) and x not in settings)])
        if needed is True:
            return True
        self._changed |= dict.fromkeys(written, needed)
        return needed

    def note_read(self, equation: Any, arguments: list[Element], results: list[Element]) -> None:
        """A routine may be given a number that the top level has read, such as a time step that can differ by world."""
        if equation.primitive is read_p:
            changed = self._any_changed([*equation.params["columns"], *(x for x in arguments if isinstance(x, Value))])
            self._changed |= {x: changed for x in results if isinstance(x, Value)}

    def _any_changed(self, sources: list[Column | Value]) -> Element:
        changed = self._code.binary("xor", "i1", self._again, True)
        for source in sources:
            changed = self._code.binary("or", "i1", changed, self._changed.get(source, True))
        return changed
