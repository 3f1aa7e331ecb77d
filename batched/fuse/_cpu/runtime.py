"""Load kernels for this processor, and call them from XLA through the handler in runtime.ll."""

import ctypes
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax import lax

from .. import _cache
from .._llvm import ffi, host, parts
from .._tracing.program import Program, once_for_each_program
from . import codegen

_NAME = "jointwise_kernel"
_SLOTS = 32

# Threads may differ in how they treat denormal numbers, and a world's result must not depend on its thread.
_FLOAT_MODES = {
    "x86_64": """
define internal i64 @flush_denormals() {
  %place = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %place)
  %narrow = load i32, ptr %place
  %mode = zext i32 %narrow to i64
  %flushing = or i64 %mode, 32832
  call void @set_float_mode(i64 %flushing)
  ret i64 %mode
}
define internal void @set_float_mode(i64 %mode) {
  %place = alloca i64
  store i64 %mode, ptr %place
  call void @llvm.x86.sse.ldmxcsr(ptr %place)
  ret void
}""",
    "aarch64": """
define internal i64 @flush_denormals() {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  %flushing = or i64 %mode, 16777216
  call void @set_float_mode(i64 %flushing)
  ret i64 %mode
}
define internal void @set_float_mode(i64 %mode) {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}""",
}


def _load(machine_code: bytes) -> ffi.Loaded:
    engine = parts.link_parts(machine_code)
    lanes, scratch_bytes = (ctypes.c_int64 * 2).from_address(engine.get_global_value_address("needs"))
    return ffi.Loaded(engine.get_function_address("group"), engine.close, lanes, scratch_bytes)


@cache
def handler() -> ffi.Handler:
    processor = host.host().triple.split("-")[0].replace("arm64", "aarch64")
    if processor not in _FLOAT_MODES:
        raise ffi.UnavailableError(f"it has no code for {processor} processors")
    text = ffi.source(__package__, "blocks.ll") + ffi.source(__package__, "runtime.ll") + _FLOAT_MODES[processor]
    return ffi.Handler(_NAME, "cpu", text, _load, _SLOTS)


@once_for_each_program
def _compiled(program: Program) -> tuple[int, bytes]:
    target = host.host()
    text = cache(lambda: codegen.kernel_text(program, target))
    key = program.key or text(), target, host.processor()
    return ffi.hashed(_cache.remembered(key, lambda: parts.compile_parts(text(), target, _cores())))


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, _most_threads())


def _most_threads() -> int:
    text = os.environ.get("JOINTWISE_THREADS", "")
    if text and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"JOINTWISE_THREADS is {text!r}. Set it to a positive whole number, or unset it.")
    return min(int(text or 1 << 20), 1 << 20)


def tapes(most: int) -> list[int]:
    """The capacities to try in turn. Only the pages that get used take up memory, so one large tape serves."""
    memory = psutil.virtual_memory().total
    return [min(most, memory // 4 // host.host().vector_bytes, 2**30)]


def _order(program: Program, arrays: Sequence[jax.Array]) -> list[jax.Array]:
    """The worlds, with those that are alike side by side. A group pays for each branch that any of its lanes takes."""
    count = len(arrays[0])
    keys = [array.reshape(count, -1) for array, column in zip(arrays, program.inputs, strict=True) if column.steers]
    if not keys:
        return []

    def sort() -> jax.Array:
        numbers = jnp.concatenate([key.astype(np.uint32) for key in keys], 1)
        weights = np.random.default_rng(0).integers(1 << 32, size=numbers.shape[1], dtype=np.uint32)
        return jnp.argsort((numbers * weights).sum(1, np.uint32)).astype(np.int32)

    alike = jnp.stack([(key == key[:1]).all() for key in keys]).all()
    return [lax.cond(alike, lambda: lax.iota(np.int32, count), sort)]


def run(
    program: Program,
    arrays: Sequence[jax.Array],
    settings: Sequence[Any],
    tape: int = 0,
    memo: Any = None,
    unchanged: Any = (),
) -> Sequence[jax.Array]:
    """`tape` is the numbers that each world may push. A `memo` holds for the `unchanged` inputs, and is returned."""
    hash, machine_code = _compiled(program)
    handler().load(hash, machine_code)
    attributes = {"hash": hash, "tape": tape * host.host().vector_bytes, "threads": _most_threads()}
    integers = {name: np.int64(value) for name, value in attributes.items()}
    flags = np.array([unchanged or [False] * len(arrays)])
    extra = [flags if memo is None else memo, flags, *_order(program, arrays)]
    return ffi.call(
        _NAME, program, arrays, settings, extra=extra, updates=memo is not None, code=machine_code, **integers
    )
