"""`jointwise doctor`: show the devices and versions, check the fused backend, and time both backends."""

import sys
import time
from collections import Counter
from typing import Any

import jax

from jointwise import _self_check as self_check
from jointwise._devices import default_device, driver_of, platform_of, run_self_check, versions
from jointwise._worlds import step
from jointwise.fuse import fusing_problem, instruction_set

_STEPS, _SECONDS = 10, 1.0


def run(count: int) -> dict[str, Any]:
    device = default_device()
    platform = platform_of(device)
    problem = fusing_problem(platform) if platform in ("cpu", "cuda") else f"it does not run on {platform}"
    can_fuse = not problem
    if can_fuse:
        print("checking the fused backend", file=sys.stderr, flush=True)
        problem = run_self_check(device).problem
    return {
        "versions": versions(),
        "platform": platform,
        "devices": dict(Counter(one.device_kind for one in jax.devices(device.platform))),
        "hosts": jax.process_count(),
        "instruction_set": instruction_set(),
        "driver": driver_of(device) if platform == "cuda" else None,
        "fused_problem": problem or None,
        "auto": "fused" if not problem or (can_fuse and platform == "cpu") else "xla",
        "worlds": count,
        # A kernel that failed in the child is not run in this process.
        "timings": {backend: _timed(backend, count) for backend in (("xla",) if problem else ("fused", "xla"))},
    }


def _timed(backend: str, count: int) -> dict[str, float]:
    print(f"timing the {backend} backend", file=sys.stderr, flush=True)
    worlds, began = self_check.varied(self_check.leg().build(count, backend)), time.perf_counter()
    worlds = jax.block_until_ready(step(worlds, _STEPS))
    first_seconds, calls, began = time.perf_counter() - began, 0, time.perf_counter()
    while (seconds := time.perf_counter() - began) < _SECONDS:
        worlds, calls = jax.block_until_ready(step(worlds, _STEPS)), calls + 1
    return {"first_call_seconds": first_seconds, "steps_per_second": calls * count * _STEPS / seconds}


def as_text(report: dict[str, Any]) -> str:
    devices = ", ".join(f"{count} x {kind}" for kind, count in report["devices"].items())
    reference = "the CPU" if report["platform"] == "cuda" else "xla"
    rows = {
        "versions": ", ".join(f"{name} {version}" for name, version in report["versions"].items()),
        "devices": f"{devices} ({report['platform']})" + f", on {report['hosts']} hosts" * (report["hosts"] > 1),
        "instruction set": report["instruction_set"],
        "CUDA driver": report["driver"],
        "fused backend": f"not fit: {report['fused_problem']}"
        if report["fused_problem"]
        else f"agrees with {reference}",
        "auto chooses": report["auto"],
    }
    for backend, timing in report["timings"].items():
        rows[f"{backend} speed"] = (
            f"{timing['steps_per_second']:,.0f} steps/s of a small rig in {report['worlds']:,} worlds, "
            f"after a first call of {timing['first_call_seconds']:.1f} s"
        )
    return "\n".join(f"{label:18}{value}" for label, value in rows.items() if value)
