"""A program as PTX, with one thread for each world."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import llvmlite.binding as llvm

from .._llvm import ffi, host
from .._llvm.arrays import boxed
from .._llvm.emit import NO_UNROLLING, Element, Emitter, Value, llvm_type
from .._llvm.lifetimes import lifetimes
from .._llvm.lower import Lowering, Module
from .._llvm.on_demand import OnDemand
from .._tracing.primitives import Column, touched, words
from .._tracing.program import Program
from .memory import GLOBAL, SHARED, SLOT, WARP, ThreadMemory
from .rows import Mover, copy_rows, find_strides, slot_field, special_register

ENTRY = "worlds"
BLOCK = 4  # The most warps in one. meetings.ll has this number too.
SCRATCH_WORD = 4  # Bytes.
_MOST_PARAMETERS = 4096 // 8
# The driver compiles PTX for the GPU at hand, which may be any from this one on.
_TRIPLE, _OLDEST_GPU, _PTX_VERSION = "nvptx64-nvidia-cuda", "sm_60", "+ptx70"


class Text(NamedTuple):
    module: str
    scratch_bytes: int  # Of global memory, for each warp.


def kernel_text(program: Program) -> Text:
    """Each warp takes every nth run of worlds.

    runtime.ll lists the parameters. A warp's tables lie at the end of its row of scratch, and any tape before.
    """
    count = len(program.inputs) + len(program.setting_types) + len(program.outputs)
    if count + 3 > _MOST_PARAMETERS:
        raise ValueError(
            f"A CUDA kernel can take {_MOST_PARAMETERS - 3} arrays, counting twice those that it writes, and this "
            f"one has {count}. Stack some of them."
        )
    buffers = [f"{GLOBAL} %buffer{i}" for i in range(count)]
    memory = ThreadMemory(8 if program.wide else 4, program.inputs, touched(program.body)[1])
    settings = buffers[len(program.inputs) : count - len(program.outputs)]
    module = _for_one_world(program, memory, settings)
    size = max(memory.size, memory.widest_cell)
    operands = dict(zip(program.inputs, buffers, strict=False))
    results = dict(zip(program.outputs, buffers[count - len(program.outputs) :], strict=True))
    entry = _over_worlds(module, memory, operands, results, settings, size)
    parameters = ", ".join([*buffers, f"{GLOBAL} %rows", "i64 %worlds", "i64 %row_words"])
    lines = [
        # Denormal floats are flushed, as on the CPU.
        'attributes #0 = { noinline nounwind convergent "denormal-fp-math-f32"="preserve-sign" }',
        NO_UNROLLING,
        f"@slots = internal addrspace(3) global [{BLOCK * len(program.inputs)} x {SLOT}] undef, align 16",
        ffi.source(__package__, "meetings.ll"),
        *memory.globals,
        *module.functions,
        f'define ptx_kernel void @{ENTRY}({parameters}) #0 "nvvm.maxntid"="{WARP},{BLOCK}" "nvvm.minctasm"="1" {{',
        *entry,
        "ret void\n}",
    ]
    return Text("\n".join(lines), size)


def _for_one_world(program: Program, memory: ThreadMemory, settings: Sequence[str]) -> Module:
    """The arrays that it writes are copied to scratch, where the accesses of a warp's threads coalesce."""
    code, body = Emitter(1), program.body
    module = Module(body, program.inputs, memory)
    moved = [column for column in program.inputs if column not in memory.in_place]
    memory.on_demand = on_demand = OnDemand(Mover(module, memory), words, moved)
    memory.share(lifetimes(body))
    find_strides(module, memory, code)
    for column in moved:
        on_demand.move_in(code, column)
    given = zip(map(llvm_type, program.setting_types), settings, strict=True)
    Lowering(module, code).run(body, [boxed(Value(code.emit(f"load {t}, {place}"), t, True)) for t, place in given])
    for column in program.outputs:
        on_demand.move_out(code, column)
    module.define("one_world", settings, code)
    return module


def _over_worlds(
    module: Module,
    memory: ThreadMemory,
    operands: dict[Column, str],
    results: dict[Column, str],
    settings: Sequence[str],
    size: int,
) -> list[str]:
    """A warp's tables take `size` bytes."""
    code, arrays = Emitter(1), (operands | results).values()

    def product_plus(a: Element, b: Element, c: Element, type: str = "i32") -> Element:
        return code.binary("add", type, code.binary("mul", type, a, b), c)

    lane, own, in_block, block, blocks = (
        special_register(code, name) for name in ("tid.x", "tid.y", "ntid.y", "ctaid.x", "nctaid.x")
    )
    warp, warps = product_plus(block, in_block, own), code.binary("mul", "i32", blocks, in_block)
    row_bytes = product_plus(code.varying("%row_words", "i64"), SCRATCH_WORD, 0, "i64")
    within = code.convert("i32", "i64", product_plus(lane, memory.number_bytes, -size))
    offset = product_plus(code.convert("i32", "i64", code.binary("add", "i32", warp, 1)), row_bytes, within, "i64")
    last = code.binary("sub", "i32", code.convert("i64", "i32", code.varying("%worlds", "i64")), 1)
    code.lines += [
        f"%global = getelementptr i8, {GLOBAL} %rows, i64 {offset.name}",
        f"%slots = getelementptr [{len(arrays)} x {SLOT}], {SHARED} @slots, i32 {own.name}",
        "call void @start_block()",
    ]
    code.lines.append(f"store i32 {last.name}, {slot_field(code, 0, 2)}")
    for slot, array in enumerate(arrays):
        code.lines.append(f"store {array}, {slot_field(code, slot, 0)}")

    def exists(first: Element) -> str:
        return code.any_lane(code.binary("le", "i32", first, last))

    def in_turns(body: Callable[[str], None]) -> None:
        def turn(carry: Sequence[Value]) -> tuple[str, list[Element]]:
            """Threads beyond the last world must vote too. They repeat that one."""
            world = code.intrinsic("smin", "i32", code.binary("add", "i32", carry[0], lane), last)
            body(memory.parameters.replace("%world", world.name))
            following = product_plus(warps, WARP, carry[0])
            return exists(following), [following]

        first = product_plus(warp, WARP, 0)
        code.only_if(code.varying(exists(first), "i1"), lambda: code.repeat([("i32", False)], [first], turn))

    def copy_all(given: str) -> None:
        for column, result in results.items():
            copy_rows(module, code, given, column, operands[column], result)

    in_turns(copy_all)  # In a loop of its own, so that no register keeps these addresses.
    in_turns(lambda given: code.lines.append(f"call void @one_world({', '.join([given, *settings])})"))
    return code.lines


def ptx(module: str) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=_OLDEST_GPU, features=_PTX_VERSION, opt=2)
    # A change of sign that need not flush a denormal number folds into the instruction that uses it, which does.
    return re.sub(r"\b(neg|abs)\.ftz", r"\1", host.translate(module, machine, assembly=True))
