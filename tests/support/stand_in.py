"""Send fused kernels down the CUDA path, to a stand-in driver that runs each thread's code on the CPU."""

import ctypes
import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np
import pytest

from jointwise.fuse import _cuda, _cuda_runtime, _host, _operations

_RUN = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint, ctypes.POINTER(ctypes.c_void_p))
_REGISTERS = ("tid.x", "ctaid.x", "nctaid.x")


class StandIn:
    """`on_thread(thread, scratch)` is called after each thread. Scratch starts as rubbish, as it would on a GPU."""

    def __init__(self):
        self._folder = TemporaryDirectory()
        self.path = str(Path(self._folder.name, "libcuda.so"))
        source, headers = (
            Path(__file__).with_name("stand_in_driver.c"),
            [jax.ffi.include_dir(), "/usr/local/cuda/include"],
        )
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-Werror", *(f"-I{h}" for h in headers), "-o", self.path, source], check=True
        )
        self.library, self.modules, self.on_thread = ctypes.CDLL(self.path), {}, None
        self._run = _RUN(self._launch)
        self.point("run", self._run)
        jax.ffi.register_ffi_target(_cuda_runtime.NAME, jax.ffi.pycapsule(self._entry()), platform="cpu")

    def _entry(self):
        self.point("handler", _cuda_runtime.handler().entry)
        return self.library.as_on_a_gpu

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
        for name in ("device", "loads", "unloads", "launches"):
            self[name] = 0

    def _launch(self, image, blocks, threads, parameters):
        count = len(re.findall(rf"\.param .*{_cuda.ENTRY}_param_", image.decode()))
        values = [ctypes.c_uint64.from_address(parameters[i]) for i in range(count)]
        scratch = np.ctypeslib.as_array((ctypes.c_uint32 * (blocks * values[-1].value)).from_address(values[-3].value))
        scratch[:] = 0xFFFFFFFF
        engine = _for_this_processor(self.modules[image.decode()])
        function = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * count)(engine.get_function_address(_cuda.ENTRY))
        registers = (ctypes.c_int32 * 3).from_address(engine.get_global_value_address("registers"))
        for block, thread in np.ndindex(blocks, threads):
            registers[:] = thread, block, blocks
            function(*values)
            if self.on_thread:
                self.on_thread(thread, scratch.reshape(blocks, -1))
        return 0


@cache
def _for_this_processor(module):
    """The module that became PTX, with variables in place of the thread's special registers."""
    for i, name in enumerate(_REGISTERS):
        load = f"load i32, ptr getelementptr (i32, ptr @registers, i64 {i})"
        module = module.replace(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}()", load)
    module = module.replace("ptx_kernel ", "") + "\n@registers = global [3 x i32] zeroinitializer"
    return _host.link(_host.compile_text(module, _host.host(), optimise=False))


_stand_in = cache(StandIn)


@contextmanager
def through_cuda():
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
        driver.restart()
        jax.clear_caches()
        try:
            yield driver
        finally:
            driver.on_thread = None
            jax.clear_caches()
            _cuda_runtime.driver.cache_clear()
    assert driver["depth"] == 0, "A context was left pushed."
