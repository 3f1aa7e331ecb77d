"""The bridge to XLA's foreign function interface, which the CPU's and CUDA's runtimes share.

A call carries its own code, so an executable stays valid however long it lives. Only the most recently loaded
kernels are kept in memory; the handler has any other loaded again when it is called.
"""

import ctypes
import hashlib
import re
import threading
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from .._tracing.program import Program
from . import host

_MESSAGE_BYTES = 1024
_COMMAND_BUFFER_COMPATIBLE = 1  # The trait that lets XLA capture a call in a CUDA graph.
_handlers: list["Handler"] = []  # XLA keeps their addresses for good.

# The fields that the handlers rely on, after each struct's size. A dot is any one field; more may follow the last.
_STRUCTS = {
    "Api_Version": ". major_version minor_version",
    "Api": ". api_version . Error_Create . Error_Destroy . Stream_Get . . . . . . "
    "ThreadPool_Schedule ThreadPool_NumThreads",
    "Args": ". size types args",
    "Rets": ". size types rets",
    "Attrs": ". size types names attrs",
    "Buffer": ". dtype data rank dims",
    "CallFrame": ". api ctx stage args rets attrs",
    "Error_Create_Args": ". message errc",
    "Error_Destroy_Args": ". error",
    "Metadata": "api_version traits",
    "Stream_Get_Args": ". ctx stream",
    "ThreadPool_NumThreads_Args": ". ctx num_threads",
    "ThreadPool_Schedule_Args": ". ctx task data",
}
_MAY_GROW = ("Api", "Buffer", "CallFrame", "Metadata")  # XLA allocates these, and none lies inside another.


class UnavailableError(RuntimeError):
    """Fused kernels cannot run here. The message says why, as a clause."""


def known_version() -> tuple[int, int]:
    """The version of the FFI that jaxlib's header declares, if its structs are laid out as the handlers expect."""
    try:
        text = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
    except OSError as error:
        raise UnavailableError(f"jaxlib's FFI header cannot be read ({error})") from None
    text = re.sub(r"//.*", "", text)
    found = (re.search(rf"#define XLA_FFI_API_{part} (\d+)", text) for part in ("MAJOR", "MINOR"))
    major, minor = (int(match[1]) if match else -1 for match in found)
    if major != 0 or minor < 0:
        raise UnavailableError(f"XLA's FFI has version {major}.{minor}, and only versions 0.x are known")
    for name, expected in _STRUCTS.items():
        body = re.search(rf"struct XLA_FFI_{name} \{{(.*?)\}}", text, re.DOTALL)
        fields = [field.removeprefix("XLA_FFI_") for field in re.findall(r"(\w+)\)?;", body[1] if body else "")]
        pattern = "struct_size " + expected.replace(".", r"\w+") + r"( \w+)*" * (name in _MAY_GROW)
        if not re.fullmatch(pattern, " ".join(fields)):
            raise UnavailableError(f"XLA's FFI {major}.{minor} has an unknown layout of XLA_FFI_{name}")
    return major, minor


class Loaded(NamedTuple):
    function: int
    unload: Callable[[], None]
    lanes: int = 0
    scratch_bytes: int = 0


class _Slot(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("key", "calls", "function", "lanes", "scratch_bytes")]


class Handler:
    """A registered FFI target. `text` defines its `execute`, and `load` makes a kernel's code ready to run."""

    def __init__(
        self, name: str, platform: str, text: str, load: Callable[[bytes], Loaded], slots: int, in_graphs: bool = False
    ) -> None:
        sized = f"""
            @slots = global [{slots} x %Slot] zeroinitializer
            @slot_count = constant i64 {slots}
            @minor_version = constant i32 {known_version()[1]}
            @traits = constant i32 {_COMMAND_BUFFER_COMPATIBLE * in_graphs}
        """
        self._engine = host.link(
            host.compile_text(source(__package__, "ffi.ll") + sized + text, host.host(), optimise=False)
        )
        address = self._engine.get_global_value_address
        self._slots = (_Slot * slots).from_address(address("slots"))
        self._publish = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.POINTER(_Slot), ctypes.c_int64)(address("publish"))
        self._load, self._turn, self._lock = load, 0, threading.Lock()
        self._loaded: dict[int, Loaded] = {}
        self._linked: list[Any] = []
        reload = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
        self.provide("load_kernel", reload(self._reload))
        self.entry = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address("handler"))
        _handlers.append(self)
        try:
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(self.entry), platform=platform)
        except Exception as error:
            raise UnavailableError(f"XLA refused its FFI handler ({error})") from error

    def provide(self, name: str, function: Any) -> None:
        """Set one of the handler's function pointers."""
        self._linked.append(function)
        place = ctypes.c_void_p.from_address(self._engine.get_global_value_address(name))
        place.value = ctypes.cast(function, ctypes.c_void_p).value

    def flag(self, name: str) -> ctypes.c_bool:
        return ctypes.c_bool.from_address(self._engine.get_global_value_address(name))

    def load(self, key: int, code: bytes) -> None:
        """Put a kernel in place of the oldest one that is not running."""
        with self._lock:
            if any(slot.key == key for slot in self._slots):
                return
            for _ in self._slots:
                place, self._turn = self._turn, (self._turn + 1) % len(self._slots)
                slot = self._slots[place]
                retired = slot.key
                if self._publish(slot, 0):
                    self._publish(slot, retired)
                    continue
                if place in self._loaded:
                    self._loaded.pop(place).unload()
                loaded = self._loaded[place] = self._load(code)
                slot.function, slot.lanes, slot.scratch_bytes = loaded.function, loaded.lanes, loaded.scratch_bytes
                self._publish(slot, key)
                return
            raise RuntimeError(f"all {len(self._slots)} places for kernels are in use")

    def _reload(self, key: int, start: int, length: int, message: int) -> int:
        try:
            self.load(key, ctypes.string_at(start, length))
        except BaseException as error:  # Nothing can be raised through XLA's frames, not even an interrupt.
            write_message(message, f"jointwise could not load a kernel: {error or type(error).__name__}")
            return 0
        return 1


def write_message(address: int, text: str) -> None:
    data = text.encode("ascii", "replace")[: _MESSAGE_BYTES - 1] + b"\0"
    ctypes.memmove(address, data, len(data))


def source(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


def hashed(code: bytes) -> tuple[int, bytes]:
    """The hash is odd, so that it is never the key of an empty slot, even mixed with an aligned address."""
    return int.from_bytes(hashlib.blake2b(code, digest_size=8).digest(), "little") >> 1 | 1, code


def call(
    name: str,
    program: Program,
    arrays: Sequence[jax.Array],
    settings: Sequence[Any],
    *scratch: Any,
    extra: Sequence[Any] = (),
    updates: bool = False,
    **attributes: Any,
) -> Sequence[jax.Array]:
    """Its arguments are the inputs, the settings and `extra`. Its results are the outputs, in place, and `scratch`.

    If it `updates` the first of `extra`, that follows the outputs.
    """
    shared = [np.asarray(value, dtype) for value, dtype in zip(settings, program.setting_types, strict=True)]
    arguments: list[Any] = [*arrays, *shared, *extra]
    written = [*map(program.inputs.index, program.outputs), *[len(arrays) + len(shared)] * updates]
    results = [jax.ShapeDtypeStruct(arguments[i].shape, arguments[i].dtype) for i in written]
    in_place = {argument: i for i, argument in enumerate(written)}
    with jax.enable_x64(program.wide):
        function = jax.ffi.ffi_call(name, [*results, *scratch], input_output_aliases=in_place)
        return function(*arguments, **attributes)[: len(results)]
