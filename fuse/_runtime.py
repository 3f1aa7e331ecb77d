"""Load compiled kernels, and call them from XLA through the handler in _runtime.ll.

A call carries its own machine code, so an executable stays valid however long it lives. Only the most
recently loaded kernels are kept in memory; the handler has any other loaded again when it is called.
"""

import ctypes
import hashlib
import os
import threading
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any
from weakref import WeakKeyDictionary

import jax
import llvmlite.binding as llvm
import numpy as np

from . import _cpu
from ._program import Program

_HANDLER = "jointwise_kernel"
_SLOTS = 64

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


class _Slot(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("hash", "calls", "group", "lanes", "scratch_bytes")]


def _link(machine_code: bytes) -> Any:
    # Code reaches its constants by 32-bit offsets. Only llvmlite's own memory manager keeps them in one block.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _cpu.machine(_cpu.host()), use_lmm=True)
    engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    return engine


class _Registry:
    def __init__(self) -> None:
        target = _cpu.host()
        text = resources.files(__package__).joinpath("_runtime.ll").read_text()
        float_mode = _FLOAT_MODES[target.triple.split("-")[0].replace("arm64", "aarch64")]
        self._runtime = _link(_cpu.compile_text(text + float_mode, target, optimise=False))
        address = self._runtime.get_global_value_address
        self._slots = (_Slot * _SLOTS).from_address(address("slots"))
        self._publish = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.POINTER(_Slot), ctypes.c_int64)(address("publish"))
        self._engines: list[Any] = [None] * _SLOTS
        self._turn, self._lock = 0, threading.Lock()
        self._reload = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(
            lambda hash, start, length: self.load(hash, ctypes.string_at(start, length))
        )
        ctypes.c_void_p.from_address(address("load_kernel")).value = ctypes.cast(self._reload, ctypes.c_void_p).value
        handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address("handler"))
        jax.ffi.register_ffi_target(_HANDLER, jax.ffi.pycapsule(handler), platform="cpu")

    def load(self, hash: int, machine_code: bytes) -> bool:
        """Put a kernel in place of the oldest one that is not running. False if all of them are."""
        with self._lock:
            if any(slot.hash == hash for slot in self._slots):
                return True
            for _ in range(_SLOTS):
                place, self._turn = self._turn, (self._turn + 1) % _SLOTS
                slot = self._slots[place]
                retired = slot.hash
                if self._publish(slot, 0):
                    self._publish(slot, retired)
                    continue
                engine = self._engines[place] = _link(machine_code)
                slot.group = engine.get_function_address("group")
                slot.lanes, slot.scratch_bytes = (ctypes.c_int64 * 2).from_address(
                    engine.get_global_value_address("needs")
                )
                self._publish(slot, hash)
                return True
            return False


_registry = cache(_Registry)
_compiling = threading.Lock()
_compiled: WeakKeyDictionary[Program, tuple[int, bytes]] = WeakKeyDictionary()


def _most_threads() -> int:
    text = os.environ.get("JOINTWISE_THREADS", "")
    if text and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"JOINTWISE_THREADS is {text!r}. Set it to a positive whole number, or unset it.")
    return min(int(text or 1 << 20), 1 << 20)


def run(program: Program, arrays: Sequence[jax.Array], settings: Sequence[Any]) -> Sequence[jax.Array]:
    with _compiling:
        if program not in _compiled:
            machine_code = _cpu.compile_text(_cpu.kernel_text(program, _cpu.host()), _cpu.host())
            digest = hashlib.blake2b(machine_code, digest_size=8).digest()
            _compiled[program] = int.from_bytes(digest, "little") >> 1 | 1, machine_code
        hash, machine_code = _compiled[program]
        _registry().load(hash, machine_code)
    results = [jax.ShapeDtypeStruct((len(arrays[0]), *column.shape), column.dtype) for column in program.outputs]
    shared = [np.asarray(value, dtype) for value, dtype in zip(settings, program.setting_types, strict=True)]
    with jax.enable_x64(program.wide):
        in_place = {program.inputs.index(column): i for i, column in enumerate(program.outputs)}
        call = jax.ffi.ffi_call(_HANDLER, results, input_output_aliases=in_place)
        return call(*arrays, *shared, hash=np.int64(hash), object=machine_code, threads=np.int64(_most_threads()))
