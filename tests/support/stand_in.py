"""Send fused kernels down the CUDA path, to a stand-in driver that runs each warp's code on the CPU."""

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

from jointwise.fuse import _operations
from jointwise.fuse._cuda import codegen as cuda_codegen
from jointwise.fuse._cuda import runtime as cuda_runtime
from jointwise.fuse._llvm import host
from jointwise.fuse._llvm.emit import VOTE

_RUN = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint, ctypes.POINTER(ctypes.c_void_p))
_REGISTERS = {"tid.x": "thread", "tid.y": "number", "ntid.y": "count", "ctaid.x": "block", "nctaid.x": "blocks"}
_LAUNCH_FAILED = 719
_STORES = ("b32", "i32"), ("b32", "float"), ("b64", "i64"), ("b64", "double")
_STORE_IF = """define void @store_{0}_{1}(i1 %wanted, ptr addrspace(1) %place, {1} %held) {{
br i1 %wanted, label %store, label %end
store:
store {1} %held, ptr addrspace(1) %place
br label %end
end:
ret void
}}"""


class StandIn:
    """Scratch starts as rubbish, as it would on a GPU.

    Blocks run one after another, and `on_block(block, scratch)` is called after each.
    """

    def __init__(self):
        self._folder = TemporaryDirectory()
        self.path = str(Path(self._folder.name, "libcuda.so"))
        sources = [Path(__file__).with_name(f"stand_in_{part}.c") for part in ("driver", "warp")]
        headers = [f"-I{folder}" for folder in (jax.ffi.include_dir(), "/usr/local/cuda/include")]
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-Werror", *headers, "-o", self.path, *sources], check=True)
        self.library, self.modules = ctypes.CDLL(self.path), {}
        self.on_block = None
        for name in ("vote", "barrier", *_REGISTERS.values()):
            llvm.add_symbol("warp_" + name, ctypes.addressof(ctypes.c_int.in_dll(self.library, "warp_" + name)))
        self._run = _RUN(self._launch)
        self.point("run", self._run)
        jax.ffi.register_ffi_target(cuda_runtime.NAME, jax.ffi.pycapsule(self._entry()), platform="cpu")

    def _entry(self):
        self.point("handler", cuda_runtime.handler().entry)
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
        cuda_runtime.driver.cache_clear()
        cuda_runtime.handler.cache_clear()
        self._entry()
        self.fail("")
        for name in ("device", "loads", "unloads", "launches", "capturing"):
            self[name] = 0

    def _launch(self, image, blocks, warps, parameters):
        count = len(re.findall(rf"\.param .*{cuda_codegen.ENTRY}_param_", image.decode()))
        values = (ctypes.c_uint64 * count)(*(ctypes.c_uint64.from_address(parameters[i]).value for i in range(count)))
        scratch = np.ctypeslib.as_array((ctypes.c_uint32 * (blocks * warps * values[-1])).from_address(values[-3]))
        scratch[:] = 0xFFFFFFFF
        engine = _for_this_processor(self.modules[image.decode()], count)
        start = ctypes.c_void_p(engine.get_function_address("start"))
        self["warp_blocks"], self["warp_count"] = blocks, warps
        for block in range(blocks):
            self["warp_block"] = block
            if not self.library.run_block(start, values):
                return _LAUNCH_FAILED
            if self.on_block:
                self.on_block(block, scratch.reshape(blocks, warps, -1))
        return 0


@cache
def _for_this_processor(module, parameters):
    """The module that became PTX, with variables in place of the GPU's special registers."""
    for register, name in _REGISTERS.items():
        module = module.replace(f"call i32 @llvm.nvvm.read.ptx.sreg.{register}()", f"load i32, ptr @warp_{name}")
    module = re.sub(rf"@{VOTE}\(i32 -1,", "@warp_vote(", module)
    module = module.replace("call void @llvm.nvvm.bar.warp.sync(i32 -1)", "call i32 @warp_vote(i1 0)")
    module = module.replace("call void @llvm.nvvm.barrier0()", "call void @warp_barrier()")
    module = re.sub(
        r'call void asm sideeffect ".*?\.(\w+) \[.*"\((.*, (\w+) \S+)\)', r"call void @store_\1_\3(\2)", module
    )
    module = re.sub(r"(declare .*|call void )@llvm\.nvvm.*", "", module)
    loads = (f"%p{i} = getelementptr i64, ptr %values, i64 {i}\n%v{i} = load i64, ptr %p{i}" for i in range(parameters))
    lines = [
        module.replace("ptx_kernel ", ""),
        *(f"@warp_{name} = external global i32" for name in _REGISTERS.values()),
        "declare i32 @warp_vote(i1)\ndeclare void @warp_barrier()",
        *(_STORE_IF.format(*kind) for kind in _STORES),
        "define void @start(ptr %values) {",
        *loads,
        f"call void @{cuda_codegen.ENTRY}({', '.join(f'i64 %v{i}' for i in range(parameters))})\nret void\n}}",
    ]
    return host.link(host.compile_text("\n".join(lines), host.host(), optimise=False))


_stand_in = cache(StandIn)


@contextmanager
def through_cuda():
    if not shutil.which("cc") or jax.default_backend() != "cpu":
        pytest.skip("The stand-in driver needs a C compiler, and JAX on the CPU.")
    driver, translate = _stand_in(), cuda_codegen.ptx

    def remembered(module):
        driver.modules[ptx := translate(module)] = module
        return ptx

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cuda_codegen, "ptx", remembered)
        patch.setattr(cuda_runtime, "LIBRARY", driver.path)
        patch.setitem(_operations._RUNTIMES, "cpu", cuda_runtime)
        patch.setattr(cuda_runtime, "_cache", SimpleNamespace(remembered=lambda _, make: make()))  # No PTX from disk.
        driver.restart()
        jax.clear_caches()
        try:
            yield driver
        finally:
            driver.on_block = None
            jax.clear_caches()
            cuda_runtime.driver.cache_clear()
    assert driver["depth"] == 0, "A context was left pushed."
