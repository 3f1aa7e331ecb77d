"""A program as an LLVM module for this processor, with one world in each SIMD lane."""

from typing import Any

import numpy as np

from . import _reuse, _transpose
from ._arrays import boxed
from ._emit import Emitter, Value, llvm_type
from ._host import Target, processor
from ._lifetimes import lifetimes
from ._lower import Lowering, Module
from ._memory import LaneMemory, words
from ._prefetch import Prefetcher
from ._primitives import Column
from ._program import Program

# Byte offsets in XLA's c_api.h: XLA_FFI_CallFrame's lists of buffers, and XLA_FFI_Buffer's data.
_ARGUMENTS, _RESULTS, _DATA = 72, 112, 24


def _has_fast_masked_stores(target: Target) -> bool:
    """On AMD's processors, AVX's masked stores are microcode, and would take half of a step's time."""
    return target.name == "avx512" or not processor().startswith(("znver", "bdver"))


def kernel_text(program: Program, target: Target) -> str:
    """A module with `group(scratch, frame, first world, worlds, again)`, and `needs`: its lanes and scratch bytes."""
    lanes = target.vector_bytes // (8 if program.wide else 4)
    memory, code = LaneMemory(lanes, target.vector_bytes, _has_fast_masked_stores(target)), Emitter(lanes)
    prefetcher = Prefetcher(memory, len(program.inputs))
    module = Module(memory, prefetcher.advance)
    body = program.body
    lasting = _reuse.lasting(body)
    memory.share({column: life for column, life in lifetimes(body).items() if column not in lasting})
    reuse = _reuse.Reuse(program, body, memory, code, Value("%again", "i1", True))
    movers: dict[str, Emitter] = {}
    last = code.emit(f"sub i64 {code.emit('sub i64 %worlds, %first')}, 1")

    def data(buffers: int, position: int) -> str:
        pointer = "%frame"
        for offset in (buffers, 8 * position, _DATA):
            pointer = code.emit(f"load ptr, ptr {code.emit(f'getelementptr i8, ptr {pointer}, i64 {offset}')}")
        return pointer

    def move(column: Column, position: int, inward: bool) -> None:
        type, short = llvm_type(column.dtype), words(column) < lanes
        name = f"{'load' if inward else 'store'}_{8 * column.dtype.itemsize}{'_short' * short}"
        if name not in movers:
            movers[name] = _transpose.mover(lanes, type, inward, short)
        world = f"[{words(column) * column.dtype.itemsize} x i8]"
        array = code.emit(
            f"getelementptr {world}, ptr {data(_ARGUMENTS if inward else _RESULTS, position)}, i64 %first"
        )
        scratch = module.memory.base(code, column)
        if inward:
            prefetcher.plan(code, position, array, lanes * words(column) * column.dtype.itemsize)
        if words(column):
            call = f"call void @{name}(ptr {scratch}, ptr {array}, i64 {words(column)}, i64 {last})"
            code.only_if(not inward or reuse.must_load(column, array, last), lambda: code.lines.append(call))

    def apply(equation: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
        needed = reuse.must_run(equation, [x for array in inputs for x in array.flat], [x[()] for x in settings])
        if needed is True:
            return lowering.apply(equation, inputs)
        code.only_if(needed, lambda: lowering.apply(equation, inputs))
        return []

    prefetcher.start(code)
    for position, column in enumerate(program.inputs):
        memory.offset(column)
        memory.offset(Column((max(lanes - words(column), 0),), column.dtype))  # A mover writes a whole block.
        move(column, position, inward=True)
    settings = []
    for position, type in enumerate(map(llvm_type, program.setting_types), len(program.inputs)):
        settings.append(boxed(Value(code.emit(f"load {type}, ptr {data(_ARGUMENTS, position)}"), type, True)))
    lowering = Lowering(module, code)
    body.run(settings, boxed, apply)
    for position, column in enumerate(program.outputs):
        move(column, position, inward=False)
    module.define("group", ["ptr %frame", "i64 %first", "i64 %worlds", "i1 %again"], code)
    for name, mover in movers.items():
        module.define(name, _transpose.PARAMETERS, mover)
    stack = f"alignstack={target.vector_bytes}"  # Otherwise spilled vectors straddle cache lines.
    width = f'"min-legal-vector-width"="{8 * target.vector_bytes}"'
    return "\n".join(
        [
            # Writable, so that the linker reserves a page of data, which also holds the addresses of libc's functions.
            f"@needs = global [2 x i64] [i64 {lanes}, i64 {memory.size}]",
            f"attributes #0 = {{ noinline nounwind {stack} {width} }}",
            *module.memory.globals,
            *module.functions,
            _reuse.FUNCTIONS,
        ]
    )
