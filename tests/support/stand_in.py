"""Send fused kernels down the CUDA path, to a stand-in driver that runs each thread's code on the CPU."""

import ctypes
import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import jax
import llvmlite.binding as llvm
import numpy as np
import pytest

from jointwise.fuse import _cuda, _cuda_layouts, _cuda_runtime, _host, _operations

_RUN = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint, ctypes.POINTER(ctypes.c_void_p))
_REGISTERS = {"tid.x": "thread", "ctaid.x": "block", "nctaid.x": "blocks"}
_DEADLOCK = 702  # CUDA_ERROR_LAUNCH_TIMEOUT


class StandIn:
    """Scratch and shared memory start as rubbish, as they would on a GPU.

    With `on_thread(thread, scratch)`, threads run one after another, and it is called after each. `on_block()` is
    called after each warp, and `rewrite` may change the text of a module before it is compiled.
    """

    def __init__(self):
        self._folder = TemporaryDirectory()
        self.path = str(Path(self._folder.name, "libcuda.so"))
        sources = [Path(__file__).with_name(name) for name in ("stand_in_driver.c", "warp.c")]
        headers = [f"-I{folder}" for folder in (jax.ffi.include_dir(), "/usr/local/cuda/include")]
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-Werror", *headers, "-o", self.path, *sources], check=True)
        self.library, self.modules = ctypes.CDLL(self.path), {}
        self.forget_hooks()
        for name in (*_REGISTERS.values(), "counts", "ballot", "barrier"):
            llvm.add_symbol("warp_" + name, ctypes.addressof(ctypes.c_char.in_dll(self.library, name)))
        self._run = _RUN(self._launch)
        self.point("run", self._run)
        jax.ffi.register_ffi_target(_cuda_runtime.NAME, jax.ffi.pycapsule(self._entry()), platform="cpu")

    def _entry(self):
        self.point("handler", _cuda_runtime.handler().entry)
        return self.library.as_on_a_gpu

    def forget_hooks(self):
        self.on_thread, self.on_block, self.rewrite = None, lambda: None, str

    def point(self, name, function):
        ctypes.c_void_p.in_dll(self.library, name).value = ctypes.cast(function, ctypes.c_void_p).value

    def __getitem__(self, name):
        return ctypes.c_int.in_dll(self.library, name).value

    def __setitem__(self, name, value):
        ctypes.c_int.in_dll(self.library, name).value = value

    def fail(self, function, result=2):
        (ctypes.c_char * 64).in_dll(self.library, "failing").value, self["failure"] = function.encode(), result

    def restart(self):
        """A new handler with no kernel loaded, which looks for the driver again."""
        _cuda_runtime.driver.cache_clear()
        _cuda_runtime.handler.cache_clear()
        self._entry()
        self.fail("")
        for name in ("device", "loads", "unloads", "launches", "capturing"):
            self[name] = 0

    def _launch(self, image, blocks, threads, parameters):
        count = len(re.findall(rf"\.param .*{_cuda.ENTRY}_param_", image.decode()))
        values = (ctypes.c_uint64 * count)(*(ctypes.c_uint64.from_address(parameters[i]).value for i in range(count)))
        scratch = np.ctypeslib.as_array((ctypes.c_uint32 * (blocks * values[-1])).from_address(values[-3]))
        scratch[:] = 0xFFFFFFFF
        module = self.modules[image.decode()]
        engine, shared = _for_this_processor(self.rewrite(module), count), re.search(r"@shared = .*\[(\d+) x", module)
        entry, self["blocks"] = ctypes.c_void_p(engine.get_function_address("start")), blocks
        for self["block"] in range(blocks):
            if shared:
                ctypes.memset(engine.get_global_value_address("shared"), 0xFF, int(shared[1]))
            for thread in range(threads) if self.on_thread else [None]:
                mask = ctypes.c_uint32(2**threads - 1 if thread is None else 1 << thread)
                if self.library.run_warp(entry, values, mask, self["launches"] + self["block"]):
                    return _DEADLOCK
                if self.on_thread:
                    self.on_thread(thread, scratch.reshape(blocks, -1))
            self.on_block()
        return 0


@cache
def _for_this_processor(module, parameters):
    """The module that became PTX, with warp.c's variables and functions in place of the GPU's own."""
    for register, name in _REGISTERS.items():
        module = module.replace(f"call i32 @llvm.nvvm.read.ptx.sreg.{register}()", f"load i32, ptr @warp_{name}")
    module = re.sub(r"declare .*@llvm\.nvvm.*", "", module)
    module = module.replace("llvm.nvvm.bar.warp.sync", "warp_barrier").replace(
        "llvm.nvvm.vote.ballot.sync", "warp_ballot"
    )
    loads = (f"%p{i} = getelementptr i64, ptr %values, i64 {i}\n%v{i} = load i64, ptr %p{i}" for i in range(parameters))
    lines = [
        module.replace("ptx_kernel ", ""),
        *(f"@warp_{name} = external global i32" for name in (*_REGISTERS.values(), "counts")),
        "declare void @warp_barrier(i32)\ndeclare i32 @warp_ballot(i32, i1)",
        "define void @start(ptr %values) {",
        *loads,
        f"call void @{_cuda.ENTRY}({', '.join(f'i64 %v{i}' for i in range(parameters))})\nret void\n}}",
    ]
    return _host.link(_host.compile_text("\n".join(lines), _host.host(), optimise=False))


_stand_in = cache(StandIn)


@contextmanager
def through_cuda(layout=None):
    if not shutil.which("cc") or jax.default_backend() != "cpu":
        pytest.skip("The stand-in driver needs a C compiler, and JAX on the CPU.")
    driver, translate = _stand_in(), _cuda.ptx

    def remembered(module):
        driver.modules[ptx := translate(module)] = module
        return ptx

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_cuda, "ptx", remembered)
        patch.setattr(_cuda_runtime, "LIBRARY", driver.path)
        patch.setitem(_operations._RUNTIMES, "cpu", _cuda_runtime)
        patch.setattr(_cuda_runtime, "_cache", SimpleNamespace(remembered=lambda _, make: make()))  # No PTX from disk.
        patch.setattr(_cuda_layouts, "_winners", {})
        if layout:
            patch.setenv("JOINTWISE_CUDA_LAYOUT", layout)
        driver.restart()
        jax.clear_caches()
        try:
            yield driver
        finally:
            driver.forget_hooks()
            jax.clear_caches()
            _cuda_runtime.driver.cache_clear()
    assert driver["depth"] == 0, "A context was left pushed."
