"""A training run on disk, and the policy in it. docs/learning.md gives the format."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._formats import read_archive, write_archive

from ._episodes import from_unit_range

VERSION = 1
FILE = "checkpoint.npz"
_FORMAT = "jointwise checkpoint"
_NEEDED = ("normalizer/mean", "normalizer/std", "action_range", "policy/hidden_0/kernel")


class Checkpoint(NamedTuple):
    run: dict[str, Any]  # The task, the settings, and the curve so far.
    arrays: dict[str, np.ndarray]


def write(folder: Path, checkpoint: Checkpoint) -> None:
    """An interruption leaves the last one whole."""
    write_archive(folder / FILE, {"format": _FORMAT, "version": VERSION} | checkpoint.run, checkpoint.arrays)


def read(path: str | os.PathLike) -> Checkpoint:
    path = Path(path).expanduser()
    path = path / FILE if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(f"There is no checkpoint at {path}. Give the folder that `jointwise train` wrote.")
    damaged = f"{path} is damaged, or is not from `jointwise train`. Move it away, or use another folder."
    run, arrays = read_archive(path, _FORMAT, VERSION, damaged)
    if not all(name in arrays for name in _NEEDED):
        raise ValueError(damaged)
    return Checkpoint({key: value for key, value in run.items() if key != "version"}, arrays)


class Policy:
    """From observations, one or a batch, to the most likely actions, in the task's own range as Gymnasium takes them.

    It needs only JAX, and works inside `jit`.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays, self._act = arrays, jax.jit(self._forward)

    def __call__(self, observation: Any) -> Array:
        if np.shape(observation)[-1:] != (size := self._arrays["normalizer/mean"].shape):
            raise ValueError(f"The policy takes observations of {size[0]} numbers, not shape {np.shape(observation)}.")
        return self._act(observation)

    def _forward(self, observation: Array) -> Array:
        arrays, layer = self._arrays, 0
        x = (observation - arrays["normalizer/mean"]) / arrays["normalizer/std"]
        while (name := f"policy/hidden_{layer}/") + "kernel" in arrays:
            x = (jax.nn.silu(x) if layer else x) @ arrays[name + "kernel"] + arrays[name + "bias"]
            layer += 1
        return from_unit_range(jnp.tanh(x[..., : len(arrays["action_range"])]), arrays["action_range"])


def load_policy(path: str | os.PathLike) -> Policy:
    """From the folder that `jointwise train` wrote, or the checkpoint in it."""
    return Policy(read(path).arrays)
