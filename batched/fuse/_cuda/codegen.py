"""A program as PTX, with one thread for each world."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from .._llvm import host
from .._llvm.arrays import boxed
from .._llvm.emit import NO_UNROLLING, Element, Emitter, Value, llvm_type
from .._llvm.lifetimes import lifetimes
from .._llvm.lower import Lowering, Module
from .._llvm.memory import BATCH, WARP, ThreadMemory, at_offset, in_batches, store_if
from .._llvm.on_demand import OnDemand
from .._tracing.primitives import Column, words
from .._tracing.program import Program

ENTRY = "worlds"
SCRATCH_WORD = 4  # Bytes.
_MOST_PARAMETERS = 4096 // 8
_MOVER_PARAMETERS = ["i64 %offset", "ptr addrspace(1) %row", "i64 %first", "i64 %words", "i1 %exists"]
# The driver compiles PTX for the GPU at hand, which may be any from this one on.
_TRIPLE, _OLDEST_GPU, _PTX_VERSION = "nvptx64-nvidia-cuda", "sm_60", "+ptx70"


class Text(NamedTuple):
    module: str
    scratch_bytes: int  # Of global memory, for each warp.


def kernel_text(program: Program) -> Text:
    """Each block is one warp, and takes every nth run of 32 worlds.

    runtime.ll lists the parameters. A warp's tables lie at the end of its row of scratch, and any tape before.
    """
    count = len(program.inputs) + len(program.setting_types) + len(program.outputs)
    if count + 3 > _MOST_PARAMETERS:
        raise ValueError(
            f"A CUDA kernel can take {_MOST_PARAMETERS - 3} arrays, counting twice those that it writes, and this "
            f"one has {count}. Stack some of them."
        )
    buffers, memory = [f"ptr addrspace(1) %buffer{i}" for i in range(count)], ThreadMemory(8 if program.wide else 4)
    module = _for_one_world(program, memory, buffers)
    size = max(memory.size, memory.widest_cell)
    parameters = ", ".join([*buffers, "ptr addrspace(1) %rows", "i64 %worlds", "i64 %row_words"])
    lines = [
        # Denormal floats are flushed, as on the CPU.
        'attributes #0 = { noinline nounwind convergent "denormal-fp-math-f32"="preserve-sign" }',
        NO_UNROLLING,
        *memory.globals,
        *module.functions,
        f'define ptx_kernel void @{ENTRY}({parameters}) #0 "nvvm.maxntid"="{WARP}" "nvvm.minctasm"="1" {{',
        *_over_worlds(buffers, size, memory.number_bytes),
        "ret void\n}",
    ]
    return Text("\n".join(lines), size)


class _Mover:
    """Scratch keeps the mark of each column that has one, and the address of its row if it is seldom read."""

    least = BATCH

    def __init__(self, module: Module, memory: ThreadMemory, entry: Emitter) -> None:
        self._module, self._memory, self._entry = module, memory, entry
        self._notes: dict[Column, Column] = defaultdict(lambda: Column((3,), np.dtype(np.int32)))
        self._rows: dict[Column, str] = {}
        self._functions: set[str] = set()

    def locate(self, column: Column, array: str) -> None:
        code, size = self._entry, words(column) * column.dtype.itemsize
        row = self._rows[column] = code.emit(f"getelementptr [{size} x i8], {array}, i64 %world")
        if column.seldom_read:
            address = code.varying(code.emit(f"ptrtoint ptr addrspace(1) {row} to i64"), "i64")
            for i, half in enumerate((address, code.instruction("lshr", "i64", "i64", address, 32))):
                self._memory.store(code, "i32", code.convert("i64", "i32", half), self._place(code, column, 1 + i))

    def mark(self, code: Emitter, column: Column) -> Value:
        return self._memory.load(code, "i32", self._place(code, column, 0))

    def set_mark(self, code: Emitter, column: Column, mark: Element) -> None:
        self._memory.store(code, "i32", mark, self._place(code, column, 0))

    def move(self, code: Emitter, column: Column, first: Element, end: Element, inward: bool) -> None:
        memory, type, row = self._memory, llvm_type(column.dtype), self._row(code, column)
        if words(column) < BATCH or (words(column) <= 2 * BATCH and not column.seldom_read):
            _copy(code, memory, type, memory.base(code, column), row, words(column), inward)
            return
        if (name := f"{'load' if inward else 'store'}_{type}") not in self._functions:
            self._functions.add(name)
            function, (first_word, count) = Emitter(1), (Value(name, "i64", True) for name in ("%first", "%words"))
            cells = memory.cell(function, function.emit("getelementptr i8, ptr %scratch, i64 %offset"), first_word)
            start = function.emit(f"getelementptr {type}, ptr addrspace(1) %row, i64 %first")
            _copy(function, memory, type, cells, start, count, inward)
            self._module.define(name, _MOVER_PARAMETERS, function)
        run = ", ".join(
            f"i64 {code.operand(code.convert('i32', 'i64', x), 'i64')}"
            for x in (first, code.binary("sub", "i32", end, first))
        )
        arguments = f"i64 {memory.offset(column)}, ptr addrspace(1) {row}, {run}, i1 {'true' if inward else '%exists'}"
        code.lines.append(f"call void @{name}({memory.parameters}, {arguments})")

    def _row(self, code: Emitter, column: Column) -> str:
        if code is self._entry:
            return self._rows[column]
        halves = (self._memory.load(code, "i32", self._place(code, column, 1 + i)) for i in range(2))
        low, high = (code.emit(f"zext i32 {half.name} to i64") for half in halves)
        address = code.emit(f"add i64 {low}, {code.emit(f'shl i64 {high}, 32')}")
        return code.emit(f"inttoptr i64 {address} to ptr addrspace(1)")

    def _place(self, code: Emitter, column: Column, word: int) -> str:
        return at_offset(code, self._memory.base(code, self._notes[column]), word * self._memory.widest_cell)


def _for_one_world(program: Program, memory: ThreadMemory, buffers: Sequence[str]) -> Module:
    """The inputs are copied to scratch, where the accesses of a warp's threads coalesce."""
    module, code, body = Module(memory), Emitter(1), program.body
    mover = _Mover(module, memory, code)
    on_demand = memory.on_demand = OnDemand(mover, words)
    positions = {column: i for i, column in enumerate(program.inputs)}
    positions |= {
        column: i for i, column in enumerate(program.outputs, len(buffers) - len(program.outputs))
    }  # The same memory.
    memory.share(lifetimes(body))
    for column in program.inputs:
        mover.locate(column, buffers[positions[column]])
        on_demand.move_in(code, column)
    types = enumerate(map(llvm_type, program.setting_types), len(program.inputs))
    Lowering(module, code).run(body, [boxed(Value(code.emit(f"load {t}, {buffers[i]}"), t, True)) for i, t in types])
    for column in program.outputs:
        on_demand.move_out(code, column)
    module.define("one_world", ["i64 %world", "i1 %exists", *buffers], code)
    return module


def _copy(code: Emitter, memory: ThreadMemory, type: str, cells: str, row: str, count: Element, inward: bool) -> None:
    """Between one world's `row` of XLA's array, and its `cells` in scratch."""

    def batch(first: Element, size: int) -> None:
        def in_array(start: str, word: Element) -> str:
            return code.emit(f"getelementptr {type}, ptr addrspace(1) {start}, i64 {code.operand(word, 'i64')}")

        start, cell = in_array(row, first), memory.cell(code, cells, first)
        places = [(in_array(start, word), at_offset(code, cell, word * memory.widest_cell)) for word in range(size)]
        sources = (f"ptr addrspace(1) {array}" if inward else f"ptr {scratch}" for array, scratch in places)
        values = [code.varying(code.emit(f"load {type}, {source}"), type) for source in sources]
        for value, (array, scratch) in zip(values, places, strict=True):
            if inward:
                memory.store(code, type, value, scratch)
            else:
                store_if(code, code.varying("%exists", "i1"), type, value, array)

    in_batches(code, count, batch)


def _over_worlds(buffers: Sequence[str], size: int, apart: int) -> list[str]:
    """A warp's `size` bytes of scratch start `apart` bytes later for each of its worlds."""
    code = Emitter(1)

    def register(name: str) -> Element:
        return code.convert("i32", "i64", code.varying(code.emit(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}()"), "i32"))

    def product_plus(a: Element, b: Element, c: Element) -> Element:
        return code.binary("add", "i64", code.binary("mul", "i64", a, b), c)

    thread, warp, warps = map(register, ("tid.x", "ctaid.x", "nctaid.x"))
    row_bytes = product_plus(code.varying("%row_words", "i64"), SCRATCH_WORD, 0)
    offset = product_plus(code.binary("add", "i64", warp, 1), row_bytes, product_plus(thread, apart, -size))
    scratch = "ptr addrspace(1) " + code.emit(f"getelementptr i8, ptr addrspace(1) %rows, i64 {offset.name}")

    worlds = code.varying("%worlds", "i64")

    def run(first: Value) -> None:
        """Threads beyond the last world must vote too. They repeat that one, and write nothing."""
        own = code.binary("add", "i64", first, thread)
        world, exists = (
            code.binary("min", "i64", own, code.binary("sub", "i64", worlds, 1)),
            code.binary("lt", "i64", own, worlds),
        )
        code.lines.append(
            f"call void @one_world({', '.join([scratch, f'i64 {world.name}', f'i1 {exists.name}', *buffers])})"
        )

    code.count_up(product_plus(warp, WARP, 0), worlds, product_plus(warps, WARP, 0), run, "i64")
    return code.lines


def ptx(module: str) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=_OLDEST_GPU, features=_PTX_VERSION, opt=2)
    # A change of sign that need not flush a denormal number folds into the instruction that uses it, which does.
    return re.sub(r"\b(neg|abs)\.ftz", r"\1", host.translate(module, machine, assembly=True))
