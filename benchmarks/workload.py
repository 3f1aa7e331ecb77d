"""The job that every engine runs: a robot from its start, with fresh random controls every few steps."""

import os

import numpy as np

MODELS = ("ant", "humanoid")
WORLDS, STEPS, EVERY = 4096, 1000, 5
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def random_controls(control_range: np.ndarray, steps: int, worlds: int) -> np.ndarray:
    """Uniform over each control's range, with shape (groups of steps, worlds, controls)."""
    lower, upper = np.asarray(control_range, np.float32).T
    return lower + (upper - lower) * np.random.default_rng(0).random((steps // EVERY, worlds, len(lower)), np.float32)
