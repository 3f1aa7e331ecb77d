"""A warp's work on its worlds' rows of XLA's arrays: it compares them, and moves them to and from scratch.

Here each thread takes one word of all the warp's worlds, so that the accesses to an array coalesce.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np

from .._llvm.emit import Element, Emitter, Value
from .._llvm.lower import Module
from .._tracing.primitives import Column, words
from .memory import GLOBAL, SHARED, SLOT, WARP, ThreadMemory

_MOVED_AT_ONCE, _COMPARED_AT_ONCE = 64, 128  # Loads that a thread starts before it waits for the first.


def special_register(code: Emitter, name: str) -> Value:
    return code.varying(code.emit(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}()"), "i32")


def slot_field(code: Emitter, slot: Element, field: int) -> str:
    return f"{SHARED} " + code.emit(
        f"getelementptr {SLOT}, {SHARED} %slots, i32 {code.operand(slot, 'i32')}, i32 {field}"
    )


def meet(code: Emitter) -> None:
    """What each thread has written so far, the others now see."""
    code.lines.append("call void @llvm.nvvm.bar.warp.sync(i32 -1)")


class _Rows:
    """Threads beyond the last world repeat that one. Each row is `shared_by` so many worlds."""

    def __init__(self, code: Emitter, shared_by: int) -> None:
        self._code, self.thread = code, special_register(code, "tid.x")
        first = code.binary("and", "i32", code.varying("%world", "i32"), -WARP)
        last = code.varying(code.emit(f"load i32, {slot_field(code, 0, 2)}"), "i32")
        worlds = [code.binary("min", "i32", code.binary("add", "i32", first, k), last) for k in range(WARP)]
        self.worlds = [code.instruction("udiv", "i32", "i32", world, shared_by) for world in worlds]

    def words(self, slot: Element, count: Element, word: Element, size: int, worlds: Sequence[Element]) -> list[str]:
        """The addresses of one word of each row. A row has `count` words of `size` bytes."""
        code = self._code

        def wide(x: Element) -> str:
            return code.pure(f"zext i32 {code.operand(x, 'i32')} to i64", "i64", False).name

        array, stride = code.emit(f"load {GLOBAL}, {slot_field(code, slot, 0)}"), code.binary("mul", "i32", count, size)
        start = code.emit(f"getelementptr [{size} x i8], {GLOBAL} {array}, i64 {wide(word)}")
        offsets = (code.emit(f"mul i64 {wide(world)}, {wide(stride)}") for world in worlds)
        return [f"{GLOBAL} " + code.emit(f"getelementptr i8, {GLOBAL} {start}, i64 {offset}") for offset in offsets]


def find_strides(module: Module, memory: ThreadMemory, entry: Emitter) -> None:
    """Where all a warp's worlds have the same row as the batch's first, they read that one: the stride is zero.

    Most properties are the same in all worlds, and they then take next to no room in the caches.
    """
    code = Emitter(1)
    runs: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
    for column, slot in (pair for pair in memory.in_place.items() if not pair[0].in_place):
        size = min(column.dtype.itemsize, 4)
        count = words(column) * column.dtype.itemsize // size
        runs[size, column.shared_by] += [(slot, first, count) for first in range(0, count, WARP)]
    meet(code)
    for column, slot in memory.in_place.items():
        stride = words(column) * column.dtype.itemsize if column.in_place else 0  # Comparing would read it all.
        code.lines.append(f"store i32 {stride}, {slot_field(code, slot, 1)}")
    for (size, shared_by), own in runs.items():
        if own:
            _compare(code, memory, _Rows(code, shared_by), size, np.array(own, np.int32))
    module.define("find_strides", [], code)
    entry.lines.append(f"call void @find_strides({memory.parameters})")


def _compare(code: Emitter, memory: ThreadMemory, rows: _Rows, size: int, runs: np.ndarray) -> None:
    """Each of the `runs` is a slot, a first word, and the words of a row."""
    table, type = Column(runs.shape, runs.dtype, constant=runs), f"i{8 * size}"
    at_once = min(_COMPARED_AT_ONCE // WARP, len(runs))

    def load(run: Element) -> tuple[Element, Element, list[Value]]:
        slot, first, count = memory.read(code, None, [table], [run])[0]
        word = code.binary(
            "min", "i32", code.binary("add", "i32", first, rows.thread), code.binary("sub", "i32", count, 1)
        )
        places = rows.words(slot, count, word, size, [0, *rows.worlds])
        return slot, count, [code.varying(code.emit(f"load {type}, {place}"), type) for place in places]

    def several(first: Element) -> None:
        loaded = [load(code.binary("add", "i32", first, i)) for i in range(at_once)]
        meet(code)
        for slot, count, (usual, *values) in loaded:
            changes = (code.instruction("xor", type, type, usual, value) for value in values)
            changed = reduce(lambda a, b: code.instruction("or", type, type, a, b), changes)
            differs = code.varying(code.any_lane(code.binary("ne", type, changed, 0)), "i1")
            place, stride = slot_field(code, slot, 1), code.binary("mul", "i32", count, size)
            stride = code.select("i32", differs, code.varying(code.emit(f"load i32, {place}"), "i32"), stride)
            code.lines.append(f"store i32 {code.operand(stride, 'i32')}, {place}")

    code.count_up(0, len(runs), at_once, several)


def copy_rows(module: Module, caller: Emitter, given: str, column: Column, source: str, target: str) -> None:
    """From an operand to its result, if they are two arrays. XLA parts them where it fuses a call with a slice."""
    size = column.dtype.itemsize
    if (name := f"copy_{size}") not in module.routines:
        code, module.routines[name] = Emitter(1), name
        rows, count = _Rows(code, 1), code.varying("%count", "i32")
        first = code.convert("i32", "i64", rows.worlds[0])
        start = code.binary("mul", "i64", first, code.convert("i32", "i64", count))
        worlds = code.binary("add", "i32", code.binary("sub", "i32", rows.worlds[-1], rows.worlds[0]), 1)
        last = code.binary("sub", "i32", code.binary("mul", "i32", worlds, count), 1)

        def turn(carry: Sequence[Value]) -> tuple[str, list[Element]]:
            word = code.binary(
                "add", "i64", start, code.convert("i32", "i64", code.binary("min", "i32", carry[0], last))
            )
            there, here = (
                code.emit(f"getelementptr i{8 * size}, {GLOBAL} {array}, i64 {word.name}")
                for array in ("%source", "%target")
            )
            code.lines.append(f"store i{8 * size} {code.emit(f'load i{8 * size}, {GLOBAL} {there}')}, {GLOBAL} {here}")
            following = code.binary("add", "i32", carry[0], WARP)
            return code.any_lane(code.binary("le", "i32", following, last)), [following]

        code.repeat([("i32", False)], [rows.thread], turn)
        module.define(name, [f"{GLOBAL} %source", f"{GLOBAL} %target", "i32 %count"], code)
    call = f"call void @{name}({given}, {source}, {target}, i32 {words(column)})"
    apart = Value(caller.emit(f"icmp ne {source}, {target.split()[-1]}"), "i1", True)
    caller.only_if(apart if words(column) else False, lambda: caller.lines.append(call))


class Mover:
    """Scratch keeps the mark of each column that has one."""

    least = WARP

    def __init__(self, module: Module, memory: ThreadMemory) -> None:
        self._module, self._memory = module, memory
        self._marks: dict[Column, Column] = defaultdict(lambda: Column((), np.dtype(np.int32)))
        self._functions: set[str] = set()

    def mark(self, code: Emitter, column: Column) -> Value:
        return self._memory.load(code, "i32", self._memory.base(code, self._marks[column]))

    def set_mark(self, code: Emitter, column: Column, mark: Element) -> None:
        self._memory.store(code, "i32", mark, self._memory.base(code, self._marks[column]))

    def move(self, code: Emitter, column: Column, first: Element, end: Element, inward: bool) -> None:
        memory, size = self._memory, column.dtype.itemsize
        if (name := f"{'load' if inward else 'store'}_{size}_{column.shared_by}") not in self._functions:
            self._functions.add(name)
            self._define(name, size, column.shared_by, inward)
        given = ", ".join(f"i32 {code.operand(x, 'i32')}" for x in (memory.slots[column], words(column), first, end))
        code.lines.append(f"call void @{name}({memory.parameters}, i64 {memory.offset(column)}, {given})")
        code.accesses.end()

    def _define(self, name: str, size: int, shared_by: int, inward: bool) -> None:
        code, memory, names = Emitter(1), self._memory, ("%slot", "%count", "%first", "%end")
        rows, (slot, count, first, end) = _Rows(code, shared_by), (code.varying(name, "i32") for name in names)
        in_array, in_scratch = (f"<{WARP} x i{8 * n}>" for n in (size, memory.number_bytes))
        type, at_once = f"i{8 * size}", _MOVED_AT_ONCE // WARP
        cells = code.emit(f"getelementptr i8, {GLOBAL} %global, i64 %offset")
        back = code.binary("mul", "i32", rows.thread, -memory.number_bytes)
        cells = code.emit(f"getelementptr i8, {GLOBAL} {cells}, i32 {back.name}")

        def places(start: Element) -> tuple[str, list[str]]:
            word = code.binary(
                "min", "i32", code.binary("add", "i32", start, rows.thread), code.binary("sub", "i32", end, 1)
            )
            cell = code.emit(f"getelementptr {in_scratch}, {GLOBAL} {cells}, i32 {word.name}")
            return f"{GLOBAL} {cell}, align 16", rows.words(slot, count, word, size, rows.worlds)

        def load(cell: str, row_words: list[str]) -> str:
            """As the destination wants it."""
            if not inward:
                vector = code.emit(f"load {in_scratch}, {cell}")
                vector = vector if in_array == in_scratch else code.emit(f"trunc {in_scratch} {vector} to {in_array}")
                return vector
            vector = "poison"
            for k, place in enumerate(row_words):
                vector = code.emit(
                    f"insertelement {in_array} {vector}, {type} {code.emit(f'load {type}, {place}')}, i32 {k}"
                )
            return vector if in_array == in_scratch else code.emit(f"zext {in_array} {vector} to {in_scratch}")

        def store(cell: str, row_words: list[str], vector: str) -> None:
            if inward:
                code.lines.append(f"store {in_scratch} {vector}, {cell}")
                return
            for k, place in reversed(list(enumerate(row_words))):
                code.lines.append(f"store {type} {code.emit(f'extractelement {in_array} {vector}, i32 {k}')}, {place}")

        def turn(carry: Sequence[Value]) -> tuple[str, list[Element]]:
            runs = [places(code.binary("add", "i32", carry[0], i * WARP)) for i in range(at_once)]
            for run, vector in zip(runs, [load(*run) for run in runs], strict=True):
                store(*run, vector)
            following = code.binary("add", "i32", carry[0], at_once * WARP)
            return code.any_lane(code.binary("lt", "i32", following, end)), [following]

        meet(code)
        code.repeat([("i32", False)], [first], turn)
        meet(code)
        self._module.define(name, ["i64 %offset", *(f"i32 {name}" for name in names)], code)
