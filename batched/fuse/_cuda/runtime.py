"""Load PTX through the CUDA driver, and launch it from XLA through the handler in runtime.ll."""

import ctypes
import os
import zlib
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_void_p
from functools import cache
from typing import Any

import jax
import numpy as np
from jax import lax

from .. import _cache
from .._llvm import ffi
from .._tracing.program import Program, once_for_each_program
from . import codegen
from .memory import WARP

NAME = "jointwise_cuda_kernel"
LIBRARY = "libcuda.so.1"
_SLOTS = 512  # A kernel takes one on each device.
_MOST_WARPS = 2048  # Twice what an H100 holds at once of a kernel that uses all its registers.
_MOST_SCRATCH_BYTES = 4 << 30
_TAPES = (1 << 17, 1 << 20, 1 << 24)
_JIT_ERROR_LOG_BUFFER, _JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 5, 6
_CAPTURE_MODE_RELAXED = 2
_NATIVE = (
    "cuCtxGetCurrent",
    "cuCtxPushCurrent_v2",
    "cuCtxPopCurrent_v2",
    "cuLaunchKernel",
    "cuStreamGetCtx",
    "cuStreamIsCapturing",
)


class Driver:
    def __init__(self, library: str) -> None:
        try:
            self._library = ctypes.CDLL(library)
            self.native = {name: getattr(self._library, name) for name in _NATIVE}
        except (OSError, AttributeError) as error:
            raise ffi.UnavailableError(f"the CUDA driver cannot be loaded ({error})") from None

    def version(self) -> str:
        number = c_int()
        self._call("cuDriverGetVersion", byref(number))
        return f"{number.value // 1000}.{number.value % 1000 // 10}"

    def load(self, packed: bytes, captured: ctypes.c_bool) -> ffi.Loaded:
        """Into the current context, which the handler has made that of XLA's stream.

        Once any launch has been `captured`, nothing is unloaded any more: a graph may launch it at any time.
        """
        context, module, function, log = c_void_p(), c_void_p(), c_void_p(), ctypes.create_string_buffer(600)
        options = (c_int * 2)(_JIT_ERROR_LOG_BUFFER, _JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        values = (c_void_p * 2)(ctypes.addressof(log), len(log))
        self._call("cuCtxGetCurrent", byref(context))
        mode = c_int(_CAPTURE_MODE_RELAXED)  # Loading allocates memory, which a capture would otherwise forbid.
        self._call("cuThreadExchangeStreamCaptureMode", byref(mode))
        try:
            self._call("cuModuleLoadDataEx", byref(module), zlib.decompress(packed), 2, options, values, log=log)
        finally:
            self._call("cuThreadExchangeStreamCaptureMode", byref(mode))

        def unload() -> None:
            if captured.value:
                return
            self._call("cuCtxPushCurrent_v2", context)
            try:
                self._call("cuCtxSynchronize")  # A launch may still be queued.
                self._call("cuModuleUnload", module)
            finally:
                self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

        try:
            self._call("cuModuleGetFunction", byref(function), module, codegen.ENTRY.encode())
        except RuntimeError:
            unload()
            raise
        return ffi.Loaded(function.value or 0, unload)

    def failure(self, function: str, result: int) -> str:
        name = c_char_p()
        self._library.cuGetErrorName(result, byref(name))
        return f"{function} failed with {name.value.decode() if name.value else f'error {result}'}"

    def _call(self, function: str, *arguments: Any, log: Any = None) -> None:
        if result := getattr(self._library, function)(*arguments):
            details = f" ({log.value.decode(errors='replace').strip()})" if log is not None and log.value else ""
            raise RuntimeError(self.failure(function, result) + details)


@cache
def driver() -> Driver:
    return Driver(LIBRARY)


def cuda_driver_version() -> str:
    """The newest CUDA that the driver supports, or why that is not known."""
    try:
        return f"CUDA {driver().version()}"
    except RuntimeError as error:
        return str(error)


@cache
def handler() -> ffi.Handler:
    """It can be made with no driver, so that a step can be lowered for a GPU on a machine that has none."""

    def report_failure(function: bytes, result: int, message: int) -> None:
        cause = missing or driver().failure(function.decode(), result)
        ffi.write_message(message, f"jointwise could not launch a kernel: {cause}. Try backend='xla'.")

    def load(code: bytes) -> ffi.Loaded:
        return driver().load(code, made.flag("captured"))

    in_graphs = os.environ.get("JOINTWISE_CUDA_GRAPHS", "").lower() != "off"
    made, missing = ffi.Handler(NAME, "CUDA", ffi.source(__package__, "runtime.ll"), load, _SLOTS, in_graphs), ""
    made.provide("report_failure", ctypes.CFUNCTYPE(None, c_char_p, c_int, c_void_p)(report_failure))
    try:
        for name, function in driver().native.items():
            made.provide(name, function)
    except ffi.UnavailableError as error:
        missing = str(error)
    return made


@once_for_each_program
def _compiled(program: Program) -> tuple[int, bytes, int]:
    """The hash, the packed PTX, and a warp's bytes of scratch."""

    def translated() -> bytes:
        text = codegen.kernel_text(program)
        return text.scratch_bytes.to_bytes(8) + zlib.compress(codegen.ptx(text.module).encode())

    entry = _cache.remembered(("ptx", program.key), translated) if program.key else translated()
    return *ffi.hashed(entry[8:]), int.from_bytes(entry[:8])


def tapes(most: int) -> list[int]:
    """The capacities to try in turn. A longer tape leaves room for fewer warps, and seldom does any world need it."""
    return sorted({min(most, cells) for cells in _TAPES})


def _multiprocessors() -> int:
    """Warps share a block only once they would share one of these anyway. With no GPU here, it is an H100's."""
    return getattr(jax.local_devices()[0], "core_count", 132)


def run(program: Program, arrays: Sequence[jax.Array], settings: Sequence[Any], tape: int = 0) -> Sequence[jax.Array]:
    """`tape` is the numbers that each world may push. Where scratch would be too large, warps take several turns."""
    handler()
    hash, code, table_bytes = _compiled(program)
    row_bytes = table_bytes + tape * WARP * (8 if program.wide else 4)
    warps = min(-(-len(arrays[0]) // WARP), _MOST_WARPS, max(_MOST_SCRATCH_BYTES // row_bytes, 1))
    in_block = min(-(-warps // _multiprocessors()), codegen.BLOCK)
    scratch = jax.ShapeDtypeStruct((-(-warps // in_block), in_block, row_bytes // codegen.SCRATCH_WORD), np.uint32)
    # XLA would fuse the call with a slice that feeds it or that it fills, and every result would then be a copy.
    arrays = [lax.optimization_barrier(array) for array in arrays]
    return lax.optimization_barrier(ffi.call(NAME, program, arrays, settings, scratch, code=code, hash=np.int64(hash)))
