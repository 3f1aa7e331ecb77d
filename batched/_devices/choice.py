"""Turn the backend that was asked for into the one that runs."""

from functools import cache
from typing import Any

import jax
import numpy as np

from jointwise._checks import BackendWarning, warn
from jointwise.fuse import fusing_problem

from . import verdicts

BACKENDS = ("auto", "fused", "xla")


def default_device() -> Any:
    with jax.ensure_compile_time_eval():
        return next(iter(jax.device_put(np.zeros(())).devices()))


def platform_of(device: Any) -> str:
    """JAX calls both NVIDIA's and AMD's "gpu"."""
    if device.platform != "gpu":
        return device.platform
    return "cuda" if "cuda" in device.client.platform_version.lower() else "rocm"


def choose_backend(asked: str, device: Any) -> str:
    platform = platform_of(device)
    if asked == "fused" and platform not in ("cpu", "cuda"):
        raise ValueError(f"The fused backend runs on CPUs and NVIDIA GPUs, and JAX uses {platform}. Use backend='xla'.")
    if asked == "xla" or platform not in ("cpu", "cuda"):
        return "xla"
    problem = fusing_problem(platform)
    if not problem and (asked, platform) == ("auto", "cuda"):
        problem = verdicts.problem_on(device)
    if problem:
        _warn_once(problem)
    return "xla" if problem else "fused"


@cache
def _warn_once(problem: str) -> None:
    warn(
        f"The slower xla backend runs in place of the fused one, because {problem}. `jointwise doctor` checks "
        "again, and backend='xla' silences this.",
        BackendWarning,
    )
