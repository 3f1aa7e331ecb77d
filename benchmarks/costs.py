"""python costs.py ROBOT: what the CUDA kernel needs and does in each layout, as JSON. It needs ptxas, and no GPU.

The module that becomes PTX runs on the tests' stand-in for a warp, with counters in each block of its code.
"""

import ctypes
import json
import re
import sys
from pathlib import Path

import jax
import numpy as np
from arithmetic import without_dead_code
from assemble import assembled
from gpu_robots import robot
from workload import EVERY

import jointwise as jw
from jointwise.fuse import _cuda, _cuda_layouts

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from stand_in import through_cuda

WORLDS = 32
COUNTS = ("loads", "stores", "arithmetic", "global_stores", "path")  # As warp.c has them.
_KINDS = {
    "loads": r"= load ",
    "stores": r"^ +store ",
    "arithmetic": r"= f(add|sub|mul|div) |@llvm\.(fmuladd|sqrt)",
    # What needs no instruction of its own on a GPU is left out.
    "path": r"^ +(?!.*= (phi|fneg|addrspacecast|[sz]ext|trunc|\w+value) |.*llvm\.fabs"
    r"|.*getelementptr .*, i64 \d+$|br label)\S",
}


def instrumented(module: str) -> str:
    lines, pending = [], dict.fromkeys(_KINDS, 0)
    for line in without_dead_code(module).splitlines():
        for kind, pattern in _KINDS.items():
            pending[kind] += bool(re.search(pattern, line))
        if stored := re.match(r" +store .*, (ptr(?: addrspace\(\d\))? [^ ,]+), align", line):
            lines.append(f"call void @count_store({stored[1]})")
        if re.match(r" +(br|ret) |.*@llvm\.nvvm\.(bar|vote)|.*call [^@]*@(?!llvm)", line) and line.startswith(" "):
            lines += [f"call void @count(i64 {COUNTS.index(kind)}, i64 {n})" for kind, n in pending.items() if n]
            pending = dict.fromkeys(_KINDS, 0)
        lines.append(line)
    shared = re.search(r"@shared = .*\[(\d+) x", module)
    return (
        "\n".join(lines)
        + f"""
        define void @count(i64 %kind, i64 %amount) {{
          %thread = load i32, ptr @warp_thread
          %place = getelementptr [{len(COUNTS)} x i64], ptr @warp_counts, i32 %thread, i64 %kind
          atomicrmw add ptr %place, i64 %amount monotonic
          ret void
        }}
        define void @count_store(ptr %address) {{
          %number = ptrtoint ptr %address to i64
          %offset = sub i64 %number, {"ptrtoint (ptr addrspace(3) @shared to i64)" if shared else 0}
          %outside = icmp uge i64 %offset, {shared[1] if shared else 0}
          %amount = zext i1 %outside to i64
          call void @count(i64 {COUNTS.index("global_stores")}, i64 %amount)
          ret void
        }}"""
    )


def executed(worlds: jw.Worlds, layout: _cuda.CudaLayout) -> dict:
    """For one world's step, in a call of several. The path is the instructions of a warp's slowest thread."""
    totals = []
    with through_cuda(str(layout)) as driver:
        counts = np.ctypeslib.as_array((ctypes.c_int64 * len(COUNTS) * 32).in_dll(driver.library, "counts"))

        def note() -> None:
            totals.append([*counts[:, :-1].sum(0) / (32 // layout.threads), counts[:, -1].max()])
            counts[:] = 0

        counts[:], driver.rewrite, driver.on_block = 0, instrumented, note
        jax.block_until_ready(jw.step(worlds, EVERY))
    found = np.array(totals) / EVERY
    return dict(zip(COUNTS, found.mean(0), strict=True)) | {"longest_path": found[:, -1].max()}


def measure(name: str) -> dict:
    controls = robot(name).job(WORLDS)[2]
    worlds = jw.step(robot(name).worlds(WORLDS).actuators.set(control=controls[0]), EVERY).actuators.set(
        control=controls[1]
    )
    (program,) = (one.params["call"].program for one in jax.make_jaxpr(jw.step)(worlds).eqns if "call" in one.params)
    results = {}
    for layout in _cuda_layouts.candidates(program)[:2]:
        text, count = _cuda.kernel_text(program, layout), 32 // layout.threads
        sizes = {"global_bytes": text.scratch_bytes / count, "shared_bytes": text.shared_bytes / count}
        results[str(layout)] = sizes | assembled(_cuda.ptx(text.module), "sm_90") | executed(worlds, layout)
    return results


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
