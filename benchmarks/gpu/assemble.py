"""Put every robot's and demo's CUDA kernel through ptxas, and print what each needs, as JSON.

Run `python -m gpu.assemble`.
"""

import json
import os
import re
import subprocess
import tempfile
import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import jax

import jointwise as jw
from jointwise._demos import DEMOS
from jointwise.fuse._llvm import ffi

GPUS = ("sm_80", "sm_90")


def kernels(function: Callable, worlds: jw.Worlds) -> list[str]:
    """The PTX of each kernel that a function of some worlds would launch. It needs no GPU."""
    with patch.object(ffi, "call", wraps=ffi.call) as call:
        jax.jit(lambda worlds: function(worlds)).trace(worlds).lower(lowering_platforms=("cuda",))
    return list(dict.fromkeys(zlib.decompress(one.kwargs["code"]).decode() for one in call.call_args_list))


def assembled(ptx: str, gpu: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = ["ptxas", "--verbose", "--warning-as-error", "-arch", gpu, "kernel.ptx", "-o", "elf.o"]
        log = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
        code = subprocess.check_output(["size", "-A", "elf.o"], cwd=folder, text=True)
    stack = re.search(r"(\d+) bytes cumulative stack", log)
    return {
        "registers": int(re.search(r"Used (\d+) registers", log)[1]),
        "stack": int(stack[1]) if stack else 0,
        "spilled": sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
        "instructions": sum(map(int, re.findall(r"\.text\S* +(\d+)", code))) // 16,
    }


def readings(worlds: jw.Worlds) -> tuple:
    worlds = jw.step(worlds)
    return worlds, worlds.joints.position, jw.raycast(worlds, (0, 0, 1), (0, 0, -1))


def gradient(worlds: jw.Worlds) -> jax.Array:
    return jax.grad(lambda gravity: jw.step(worlds.set(gravity=gravity)).bodies.position.sum())(worlds.gravity)


def main() -> None:
    warnings.simplefilter("ignore", jw.UnsupportedFeatureWarning)
    scenes = {name: jw.Scene.from_file(jw.model_path(name)) for name in jw.model_names()}
    scenes |= {f"demo {name}": demo.scene() for name, demo in DEMOS.items()}
    found = {name: kernels(readings, scene.build(32, "fused")) for name, scene in scenes.items()}
    found["gradient of ant"] = kernels(gradient, scenes["ant"].build(32, "fused"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {name: [pool.submit(assembled, ptx, gpu) for ptx in own for gpu in GPUS] for name, own in found.items()}
    print(json.dumps({name: [job.result() for job in own] for name, own in jobs.items()}))


if __name__ == "__main__":
    main()
