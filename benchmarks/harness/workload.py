"""The job that every engine runs: a robot from its start, with fresh random controls every few steps."""

import os
import resource
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

import numpy as np

MODELS = ("ant", "humanoid")
WORLDS, STEPS, EVERY = 4096, 1000, 5
GRADIENT_STEPS = 100
BENCHMARKS = Path(__file__).parents[1]
SAVED = BENCHMARKS / "scenes"
HAS_MUJOCO = bool(find_spec("mujoco") and find_spec("gymnasium"))
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def with_benchmarks(environment: Mapping[str, str]) -> dict[str, str]:
    """An environment in which a child process finds these modules."""
    paths = [*filter(None, [environment.get("PYTHONPATH")]), str(BENCHMARKS)]
    return {**environment, "PYTHONPATH": os.pathsep.join(paths)}


def random_controls(control_range: np.ndarray, steps: int, worlds: int) -> np.ndarray:
    """Uniform over each control's range, with shape (groups of steps, worlds, controls)."""
    lower, upper = np.asarray(control_range, np.float32).T
    return lower + (upper - lower) * np.random.default_rng(0).random((steps // EVERY, worlds, len(lower)), np.float32)


def model_file(name: str) -> str:
    return str(Path(find_spec("gymnasium").origin).parent / "envs" / "mujoco" / "assets" / f"{name}.xml")


def scene_of(name: str) -> object:
    """From Gymnasium's file or, on a machine that cannot read that, from what `run.py --save-scenes` left."""
    import jointwise as jw

    saved = SAVED / f"{name}.json"
    if not HAS_MUJOCO and not saved.exists():
        raise SystemExit(f"Install mujoco and gymnasium, or bring {SAVED} from `run.py --save-scenes` elsewhere.")
    return jw.Scene.from_file(model_file(name) if HAS_MUJOCO else saved)


def peak_bytes() -> int:
    """Of the GPU if JAX uses one, or else of this process."""
    import jax

    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", resident)
