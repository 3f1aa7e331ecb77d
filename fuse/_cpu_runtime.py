"""Load kernels for this processor, and call them from XLA through the handler in _cpu_runtime.ll."""

import ctypes
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
import psutil

from . import _cache, _cpu, _ffi, _host
from ._program import Program, once_for_each_program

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


def _load(machine_code: bytes) -> _ffi.Loaded:
    engine = _host.link(machine_code)
    lanes, scratch_bytes = (ctypes.c_int64 * 2).from_address(engine.get_global_value_address("needs"))
    return _ffi.Loaded(engine.get_function_address("group"), engine.close, lanes, scratch_bytes)


@cache
def handler() -> _ffi.Handler:
    processor = _host.host().triple.split("-")[0].replace("arm64", "aarch64")
    if processor not in _FLOAT_MODES:
        raise _ffi.UnavailableError(f"it has no code for {processor} processors")
    text = _ffi.source("_cpu_blocks.ll") + _ffi.source("_cpu_runtime.ll") + _FLOAT_MODES[processor]
    return _ffi.Handler(_NAME, "cpu", text, _load, _SLOTS)


@once_for_each_program
def _compiled(program: Program) -> tuple[int, bytes]:
    target = _host.host()
    text = cache(lambda: _cpu.kernel_text(program, target))
    key = program.key or text(), target, _host.processor()
    return _ffi.hashed(_cache.remembered(key, lambda: _host.compile_text(text(), target)))


def _most_threads() -> int:
    text = os.environ.get("JOINTWISE_THREADS", "")
    if text and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"JOINTWISE_THREADS is {text!r}. Set it to a positive whole number, or unset it.")
    return min(int(text or 1 << 20), 1 << 20)


def tapes(most: int) -> list[int]:
    """The capacities to try in turn. Only the pages that get used take up memory, so one large tape serves."""
    memory = psutil.virtual_memory().total
    return [min(most, memory // 4 // _host.host().vector_bytes, 2**30)]


def run(program: Program, arrays: Sequence[jax.Array], settings: Sequence[Any], tape: int = 0) -> Sequence[jax.Array]:
    """`tape` is the numbers that each world may push."""
    hash, machine_code = _compiled(program)
    handler().load(hash, machine_code)
    attributes = {"hash": hash, "tape": tape * _host.host().vector_bytes, "threads": _most_threads()}
    integers = {name: np.int64(value) for name, value in attributes.items()}
    return _ffi.call(_NAME, program, arrays, settings, code=machine_code, **integers)
