"""A program as PTX, with one world in each thread."""

from collections.abc import Sequence
from typing import NamedTuple

import llvmlite.binding as llvm

from . import _host
from ._arrays import boxed
from ._emit import Element, Emitter, Value, llvm_type
from ._lower import Lowering, Module
from ._memory import WARP, ThreadMemory, words
from ._primitives import Column
from ._program import Program

ENTRY = "worlds"
SCRATCH_WORD = 4  # Bytes.
_MOST_PARAMETERS = 4096 // 8
_MOVER_PARAMETERS = ["i64 %offset", "ptr addrspace(1) %array", "i64 %world", "i64 %words"]
# The driver compiles PTX for the GPU at hand, which may be any from this one on.
_TRIPLE, _OLDEST_GPU, _PTX_VERSION = "nvptx64-nvidia-cuda", "sm_60", "+ptx70"


class Text(NamedTuple):
    module: str
    scratch_bytes: int  # For each warp.


def kernel_text(program: Program) -> Text:
    """Each block is one warp, and takes every nth run of 32 worlds. _cuda_runtime.ll lists the parameters.

    A warp's tables lie at the end of its row of scratch, and any tape before them.
    """
    memory = ThreadMemory(8 if program.wide else 4)
    module, code = Module(memory), Emitter(1)
    movers: set[str] = set()
    first_result = len(program.inputs) + len(program.setting_types)
    buffers = [f"ptr addrspace(1) %buffer{i}" for i in range(first_result + len(program.outputs))]
    if len(buffers) + 3 > _MOST_PARAMETERS:
        raise ValueError(
            f"A CUDA kernel can take {_MOST_PARAMETERS - 3} arrays, counting twice those that it writes, and this "
            f"one has {len(buffers)}. Stack some of them."
        )

    def move(column: Column, position: int, inward: bool) -> None:
        type = llvm_type(column.dtype)
        if (name := f"{'load' if inward else 'store'}_{type}") not in movers:
            movers.add(name)
            module.define(name, _MOVER_PARAMETERS, _mover(memory, type, inward))
        arguments = f"i64 {memory.offset(column)}, {buffers[position]}, i64 %world, i64 {words(column)}"
        if words(column):
            code.lines.append(f"call void @{name}({module.scratch}, {arguments})")

    for position, column in enumerate(program.inputs):
        move(column, position, inward=True)
    types = enumerate(map(llvm_type, program.setting_types), len(program.inputs))
    settings = [boxed(code.varying(code.emit(f"load {type}, {buffers[i]}"), type)) for i, type in types]
    Lowering(module, code).run(program.body, settings)
    for position, column in enumerate(program.outputs, first_result):
        move(column, position, inward=False)
    module.define("one_world", ["i64 %world", *buffers], code)

    size = max(memory.size, memory.widest_cell)
    parameters = ", ".join([*buffers, "ptr addrspace(1) %rows", "i64 %worlds", "i64 %row_words"])
    return Text(
        "\n".join(
            [
                # Denormal floats are flushed, as on the CPU.
                'attributes #0 = { noinline nounwind "denormal-fp-math-f32"="preserve-sign" }',
                *memory.globals,
                *module.functions,
                f'define ptx_kernel void @{ENTRY}({parameters}) #0 "nvvm.maxntid"="{WARP}" {{',
                *_over_worlds(buffers, size, memory.number_bytes),
                "ret void\n}",
            ]
        ),
        size,
    )


def _mover(memory: ThreadMemory, type: str, inward: bool) -> Emitter:
    """Copies one world's row between XLA's array and the column at an offset in scratch."""
    code = Emitter(1)
    row = code.emit(f"getelementptr {type}, ptr addrspace(1) %array, i64 {code.emit('mul i64 %world, %words')}")

    def move_word(word: Value, address: str) -> None:
        places = (
            "ptr addrspace(1) " + code.emit(f"getelementptr {type}, ptr addrspace(1) {row}, i64 {word.name}"),
            "ptr " + address,
        )
        source, target = places if inward else places[::-1]
        code.lines.append(f"store {type} {code.emit(f'load {type}, {source}')}, {target}")

    memory.each_word(
        code, code.emit("getelementptr i8, ptr %scratch, i64 %offset"), code.varying("%words", "i64"), move_word
    )
    return code


def _over_worlds(buffers: Sequence[str], size: int, number_bytes: int) -> list[str]:
    code = Emitter(1)

    def register(name: str) -> Element:
        return code.convert("i32", "i64", code.varying(code.emit(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}()"), "i32"))

    def product_plus(a: Element, b: Element, c: Element) -> Element:
        return code.binary("add", "i64", code.binary("mul", "i64", a, b), c)

    thread, warp, warps = map(register, ("tid.x", "ctaid.x", "nctaid.x"))
    worlds, row_bytes = code.varying("%worlds", "i64"), product_plus(code.varying("%row_words", "i64"), SCRATCH_WORD, 0)
    offset = product_plus(code.binary("add", "i64", warp, 1), row_bytes, product_plus(thread, number_bytes, -size))
    scratch = code.emit(f"getelementptr i8, ptr addrspace(1) %rows, i64 {offset.name}")

    def turn(carry: Sequence[Value]) -> tuple[str, list[Element]]:
        arguments = ", ".join([f"ptr addrspace(1) {scratch}", f"i64 {carry[0].name}", *buffers])
        code.lines.append(f"call void @one_world({arguments})")
        following = product_plus(warps, WARP, carry[0])
        return code.binary("lt", "i64", following, worlds).name, [following]

    first = product_plus(warp, WARP, thread)
    any_world = code.binary("lt", "i64", first, worlds).name
    code.branch(any_world, [], [], lambda: code.repeat([("i64", True)], [first], turn)[1:])
    return code.lines


def ptx(module: str) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=_OLDEST_GPU, features=_PTX_VERSION, opt=2)
    return _host.translate(module, machine, assembly=True)
