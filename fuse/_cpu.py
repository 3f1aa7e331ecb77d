"""A program as an LLVM module for this processor, with one world in each SIMD lane."""

import llvmlite.binding as llvm

from . import _transpose
from ._arrays import boxed
from ._emit import Emitter, Value, llvm_type
from ._host import Target
from ._lower import Lowering, Module
from ._memory import LaneMemory, words
from ._primitives import Column
from ._program import Program

# Byte offsets in XLA's c_api.h: XLA_FFI_CallFrame's lists of buffers, and XLA_FFI_Buffer's data.
_ARGUMENTS, _RESULTS, _DATA = 72, 112, 24


def _has_fast_masked_stores(target: Target) -> bool:
    """On AMD's processors, AVX's masked stores are microcode, and would take half of a step's time."""
    return target.name == "avx512" or not llvm.get_host_cpu_name().startswith(("znver", "bdver"))


def kernel_text(program: Program, target: Target) -> str:
    """A module with `group(scratch, frame, first world, worlds)`, and `needs`: its lanes and scratch bytes."""
    lanes = target.vector_bytes // (8 if program.wide else 4)
    module, code = Module(LaneMemory(lanes, target.vector_bytes, _has_fast_masked_stores(target))), Emitter(lanes)
    movers: dict[str, Emitter] = {}
    last = code.emit(f"sub i64 {code.emit('sub i64 %worlds, %first')}, 1")

    def data(buffers: int, position: int) -> str:
        pointer = "%frame"
        for offset in (buffers, 8 * position, _DATA):
            pointer = code.emit(f"load ptr, ptr {code.emit(f'getelementptr i8, ptr {pointer}, i64 {offset}')}")
        return pointer

    def move(column: Column, position: int, inward: bool) -> None:
        type = llvm_type(column.dtype)
        name = f"{'load' if inward else 'store'}_{8 * column.dtype.itemsize}"
        if name not in movers:
            movers[name] = _transpose.mover(lanes, type, inward)
        world = f"[{words(column) * column.dtype.itemsize} x i8]"
        array = code.emit(
            f"getelementptr {world}, ptr {data(_ARGUMENTS if inward else _RESULTS, position)}, i64 %first"
        )
        scratch = module.memory.base(code, column)
        if words(column):
            code.lines.append(f"call void @{name}(ptr {scratch}, ptr {array}, i64 {words(column)}, i64 {last})")

    # Inputs are placed and loaded in the same order, so each overwrites what the one before ran over.
    for position, column in enumerate(program.inputs):
        move(column, position, inward=True)
    settings = []
    for position, type in enumerate(map(llvm_type, program.setting_types), len(program.inputs)):
        settings.append(boxed(Value(code.emit(f"load {type}, ptr {data(_ARGUMENTS, position)}"), type, True)))
    Lowering(module, code).run(program.body, settings)
    for position, column in enumerate(program.outputs):
        move(column, position, inward=False)
    module.define("group", ["ptr %frame", "i64 %first", "i64 %worlds"], code)
    for name, mover in movers.items():
        module.define(name, _transpose.PARAMETERS, mover)
    overrun = 8 * lanes * lanes
    return "\n".join(
        [
            # Writable, so that the linker reserves a page of data, which also holds the addresses of libc's functions.
            f"@needs = global [2 x i64] [i64 {lanes}, i64 {module.memory.size + overrun}]",
            f'attributes #0 = {{ noinline nounwind "min-legal-vector-width"="{8 * target.vector_bytes}" }}',
            *module.memory.globals,
            *module.functions,
        ]
    )
