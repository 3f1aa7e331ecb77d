"""Fit a job to its device: how many worlds to step, and how to lay them on a GPU."""

import os
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jointwise._checks import whole_number
from jointwise._devices import default_device, platform_of, problem_on
from jointwise._solver import step_kernel, step_settings

from .worlds import Worlds, require_concrete

_LEAST_WORLDS = 256  # With fewer, nobody is waiting for the GPU.
_WARM_UP, _STEPS = 20, 5
_CPU_BATCH, _ACCELERATOR_BATCH = 1024, 4096
_CHECKED_TEAM = "16:4"  # Two teams to a warp, with tables both on the chip and off it.


def usual_batch() -> int:
    """A number of worlds that keeps one device busy."""
    return _CPU_BATCH if default_device().platform == "cpu" else _ACCELERATOR_BATCH


def tune(worlds: Worlds, num_worlds: int | None = None, *, thorough: bool = False) -> dict[str, float | str]:
    """Time the CUDA kernel's layouts on these worlds, or on `num_worlds` copies of one, and keep the fastest.

    Returns each layout's steps a second, or why it cannot be used. Only a `thorough` trial has more than two. The
    winner serves this scene from then on, in later processes too, for batches within four times this size.
    """
    topology, device = require_concrete(worlds, "tune")._topology, default_device()
    if platform_of(device) != "cuda" or worlds.backend != "fused":
        raise ValueError("Only the fused backend on an NVIDIA GPU has layouts to choose from.")
    if topology.controllers:
        raise ValueError("A scene with controllers is not tuned. Name its layout in JOINTWISE_CUDA_LAYOUT.")
    if len(worlds._batch) != (num_worlds is None):
        raise ValueError("`tune` needs a batch of worlds, or else one world and `num_worlds`.")
    if problem := problem_on(device, _CHECKED_TEAM):
        raise ValueError(f"Only one thread a world can be used on this GPU. A team was tried, and {problem}.")
    data = worlds._data
    if num_worlds is not None:
        count = whole_number("num_worlds", num_worlds, 1, 2**31 - 1)
        data = jax.tree.map(lambda x: jnp.broadcast_to(x, (count, *x.shape)), data)
    kernel, count = step_kernel(topology.layout), len(data.world["errors"])
    # Worlds that are all alike would flatter one thread a world, whose warps wait whenever their worlds differ.
    lower, upper = np.clip(data.actuators["control_range"], -1, 1).transpose(2, 0, 1)
    controls = jnp.asarray(np.random.default_rng(0).uniform(lower, upper), data.actuators["control"].dtype)
    (data,) = kernel(data | {"actuators": data.actuators | {"control": controls}}, settings=_settings(worlds, _WARM_UP))
    timings = kernel.try_layouts(data, settings=_settings(worlds, _STEPS), thorough=thorough)
    return {one.layout: count * _STEPS / one.seconds if one.seconds else one.problem for one in timings}


def tune_once(one: Worlds, count: int) -> None:
    """For `count` copies of one world, unless there is nothing to choose or a trial has already chosen."""
    if count < _LEAST_WORLDS or one.backend != "fused" or one._topology.controllers:
        return
    if platform_of(default_device()) != "cuda" or os.environ.get("JOINTWISE_CUDA_LAYOUT"):
        return
    if problem_on(default_device(), _CHECKED_TEAM):
        return
    if not step_kernel(one._topology.layout).tried_layout(one._data, worlds=count, settings=_settings(one, _STEPS)):
        print(
            f"jointwise: timing the GPU's layouts for {count:,} worlds of this scene, once.",
            file=sys.stderr,
            flush=True,
        )
        with jax.ensure_compile_time_eval():
            tune(one, count)


def _settings(worlds: Worlds, steps: int) -> tuple[Any, ...]:
    topology = worlds._topology
    return step_settings(topology.layout, steps, topology.substeps, topology.dt, topology.iterations)
