"""A program as an LLVM module for this processor, with one world in each SIMD lane."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from .._llvm.arrays import boxed
from .._llvm.emit import Element, Emitter, Value, llvm_type
from .._llvm.high_water import HighWater, partly_used
from .._llvm.host import Target, processor
from .._llvm.lifetimes import lifetimes
from .._llvm.lower import Lowering, Module
from .._llvm.memory import LaneMemory, at_offset
from .._llvm.on_demand import OnDemand
from .._llvm.parts import Text
from .._llvm.permutes import PERMUTES
from .._tracing.primitives import Column, words
from .._tracing.program import Program
from . import transpose
from .prefetch import Prefetcher
from .reuse import FUNCTIONS, Group, GroupMemo, Reuse, lasting

# Byte offsets in XLA's c_api.h: XLA_FFI_CallFrame's lists of buffers, and XLA_FFI_Buffer's data and dimensions.
_ARGUMENTS, _RESULTS, _DATA, _DIMENSIONS = 72, 112, 24, 40


def _has_fast_masked_stores(target: Target) -> bool:
    """On AMD's processors, AVX's masked stores are microcode, and would take half of a step's time."""
    return target.name == "avx512" or not processor().startswith(("znver", "bdver"))


class _Mover:
    """Scratch keeps the number of each lane's row, and each column's mark and array."""

    def __init__(self, memory: LaneMemory, is_sorted: bool) -> None:
        self._memory, self.least, self._is_sorted = memory, memory.lanes, is_sorted
        self._notes: dict[Column, Column] = defaultdict(lambda: Column((2,), np.dtype(np.int64)))
        # By how many worlds share a row. Its one cell has the number of each lane's row.
        self.numbers: dict[int, Column] = defaultdict(lambda: Column((1,), np.dtype(np.int64)))
        self.functions: dict[str, Emitter] = {}

    def is_one_row(self, shared_by: int) -> bool:
        """Whether all the lanes of any group have the same."""
        return shared_by % self._memory.lanes == 0 and not self._is_sorted

    def locate(self, code: Emitter, column: Column, array: str) -> None:
        code.lines.append(f"store ptr {array}, ptr {self._place(code, column, 0)}")

    def rows(self, column: Column, code: Emitter) -> str:
        """The addresses of the lanes' own rows of its array."""
        wide, size = code.wide("i64"), words(column) * column.dtype.itemsize
        numbers = code.emit(f"load {wide}, ptr {self._memory.base(code, self.numbers[column.shared_by])}, align 8")
        array = code.emit(f"load ptr, ptr {self._place(code, column, 0)}")
        return code.emit(f"getelementptr [{size} x i8], ptr {array}, {wide} {numbers}")

    def mark(self, code: Emitter, column: Column) -> Value:
        return Value(code.emit(f"load i32, ptr {self._place(code, column, 8)}"), "i32", True)

    def set_mark(self, code: Emitter, column: Column, mark: Element) -> None:
        code.lines.append(f"store i32 {code.operand(mark, 'i32', True)}, ptr {self._place(code, column, 8)}")

    def move(self, code: Emitter, column: Column, first: Element, end: Element, inward: bool) -> None:
        memory, size, name = self._memory, column.dtype.itemsize, self._function(column, inward)
        start, count = (
            code.operand(code.convert("i32", "i64", x), "i64", True)
            for x in (first, code.binary("sub", "i32", end, first))
        )
        whole = code.emit(f"load ptr, ptr {self._place(code, column, 0)}")
        worlds = memory.base(code, self.numbers[column.shared_by])
        scratch = code.emit(
            f"getelementptr [{memory.word_bytes(column)} x i8], ptr {memory.base(code, column)}, i64 {start}"
        )
        array = code.emit(f"getelementptr [{size} x i8], ptr {whole}, i64 {start}")
        code.lines.append(
            f"call void @{name}(ptr {scratch}, ptr {array}, i64 {count}, i64 {words(column)}, ptr {worlds})"
        )

    def _function(self, column: Column, inward: bool) -> str:
        lanes, bits, short = self.least, 8 * column.dtype.itemsize, words(column) < self.least
        if self.is_one_row(column.shared_by) and column.dtype != bool:
            name, make = f"spread_{bits}", partial(transpose.spreader, lanes, f"i{bits}")
        else:
            name = f"{'load' if inward else 'store'}_{bits}{'_short' * short}"
            make = partial(transpose.mover, lanes, llvm_type(column.dtype), inward, short)
        if name not in self.functions:
            self.functions[name] = make()
        return name

    def _place(self, code: Emitter, column: Column, offset: int) -> str:
        return at_offset(code, self._memory.base(code, self._notes[column]), offset)


def _choose_worlds(code: Emitter, order: str | None) -> tuple[list[Value], Any]:
    """The lanes' worlds, and whether each follows the one before. Lanes beyond the last world repeat it."""
    first, last = Value("%first", "i64", True), code.binary("sub", "i64", Value("%worlds", "i64", True), 1)
    worlds = [code.binary("min", "i64", code.binary("add", "i64", first, lane), last) for lane in range(code.lanes)]
    if order:
        places = (code.emit(f"getelementptr i32, ptr {order}, i64 {world.name}") for world in worlds)
        worlds = [code.convert("i32", "i64", Value(code.emit(f"load i32, ptr {at}"), "i32", True)) for at in places]
    in_a_run: Element = True
    for lane, world in enumerate(worlds):
        in_a_run = code.binary(
            "and", "i1", in_a_run, code.binary("eq", "i64", world, code.binary("add", "i64", worlds[0], lane))
        )
    return worlds, in_a_run


def kernel_text(program: Program, target: Target) -> Text:
    """A module with `group(scratch, frame, first world, worlds, again)`, and `needs`: its lanes and scratch bytes."""
    lanes = target.vector_bytes // (8 if program.wide else 4)
    permute = None if program.wide else PERMUTES.get(target.name)
    memory, code = LaneMemory(lanes, target.vector_bytes, _has_fast_masked_stores(target), permute), Emitter(lanes)
    prefetcher = Prefetcher(memory, len(program.inputs))
    body = program.body
    module = Module(body, program.inputs, memory, prefetcher.advance)
    again, partly_cleared = Value("%again", "i1", True), partly_used(body)
    kept = lasting(body) | partly_cleared
    memory.share({column: life for column, life in lifetimes(body).items() if column not in kept})
    reuse = Reuse(program, body, memory, code, again)
    memory.high_water = HighWater(partly_cleared, memory.base, lanes)
    code.only_if(bool(partly_cleared) and code.binary("xor", "i1", again, True), partial(memory.high_water.start, code))
    is_sorted = any(column.steers for column in program.inputs)
    mover = _Mover(memory, is_sorted)
    on_demand = memory.on_demand = OnDemand(mover, words, program.inputs)

    def data(buffers: int, position: int, part: int = _DATA) -> str:
        pointer = "%frame"
        for offset in (buffers, 8 * position, part):
            pointer = code.emit(f"load ptr, ptr {code.emit(f'getelementptr i8, ptr {pointer}, i64 {offset}')}")
        return pointer

    def apply(equation: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
        arguments = [x for array in inputs for x in array.flat]
        if (needed := reuse.must_run(equation, arguments, [x[()] for x in settings])) is True:
            results = lowering.apply(equation, inputs)
            reuse.note_read(equation, arguments, [x for array in results for x in array.flat])
            return results
        code.only_if(needed, lambda: lowering.apply(equation, inputs))
        return []

    prefetcher.start(code)
    extra = len(program.inputs) + len(program.setting_types)
    worlds, in_a_run = _choose_worlds(code, data(_ARGUMENTS, extra + 2) if is_sorted else None)
    width = code.emit(f"load i64, ptr {at_offset(code, data(_ARGUMENTS, extra, _DIMENSIONS), 8)}")
    unchanged = data(_ARGUMENTS, extra + 1)
    memo = GroupMemo(code, memory, len(program.inputs), unchanged, data(_ARGUMENTS, extra), width)

    def group_of(shared_by: int) -> Group:
        numbers = memory.base(code, mover.numbers[shared_by])
        rows = [code.instruction("udiv", "i64", "i64", world, shared_by) for world in worlds]
        same = code.binary("eq", "i64", rows[0], Value(code.emit(f"load i64, ptr {numbers}"), "i64", True))
        as_before = mover.is_one_row(shared_by) and code.select("i1", again, False, same)
        code.lines.extend(f"store i64 {row.name}, ptr {at_offset(code, numbers, 8 * i)}" for i, row in enumerate(rows))
        span = code.binary("add", "i64", code.binary("sub", "i64", rows[-1], rows[0]), 1)
        return Group(
            numbers, rows[0], code.select("i64", in_a_run, lanes, span), in_a_run, as_before, unchanged, memo.flags
        )

    groups = {shared_by: group_of(shared_by) for shared_by in sorted({column.shared_by for column in program.inputs})}

    def take_in(position: int, column: Column) -> None:
        group = groups[column.shared_by]
        mover.locate(code, column, array := data(_ARGUMENTS, position))
        if column.in_place:
            memory.in_place[column] = partial(mover.rows, column)
            return
        memory.offset(column)
        memory.offset(Column((max(lanes - words(column), 0),), column.dtype))  # A mover writes a whole block.
        size = words(column) * column.dtype.itemsize
        row = code.emit(f"getelementptr [{size} x i8], ptr {array}, i64 {group.first.name}")
        span = code.binary("mul", "i64", group.rows, size)
        needed, is_spared = (True, True) if column.seldom_read or not size else reuse.must_load(column, array, group)
        if column.seldom_read:  # What the last group used, the next will likely use too.
            was_used = code.select("i1", again, False, code.binary("gt", "i32", mover.mark(code, column), 0))
            prefetcher.plan(code, was_used, row, span, size)
        else:
            prefetcher.plan(code, code.binary("xor", "i1", is_spared, True), row, span)
        code.only_if(needed, partial(on_demand.move_in, code, column))

    with memo.of(groups[1].worlds):
        for position, column in enumerate(program.inputs):
            take_in(position, column)
    settings = []
    for position, type in enumerate(map(llvm_type, program.setting_types), len(program.inputs)):
        settings.append(boxed(Value(code.emit(f"load {type}, ptr {data(_ARGUMENTS, position)}"), type, True)))
    lowering = Lowering(module, code)
    body.run(settings, boxed, apply)
    for position, column in enumerate(program.outputs):
        mover.locate(code, column, data(_RESULTS, position))
        on_demand.move_out(code, column)
    for name, function in mover.functions.items():
        module.define(name, transpose.PARAMETERS, function)
    module.define("group", ["ptr %frame", "i64 %first", "i64 %worlds", "i1 %again"], code)
    stack = f"alignstack={target.vector_bytes}"  # Otherwise spilled vectors straddle cache lines.
    width = f'"min-legal-vector-width"="{8 * target.vector_bytes}"'
    # Writable, so that the linker reserves a page of data, which also holds the addresses of libc's functions.
    needs = f"@needs = global [2 x i64] [i64 {lanes}, i64 {memory.size}]"
    *routines, entry = module.functions
    attributes = f"attributes #0 = {{ noinline nounwind {stack} {width} }}"
    return Text(attributes, memory.globals, routines, "\n".join([needs, entry, FUNCTIONS]))
