"""Advance worlds, and check them."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jointwise._checks import CAUSES, Error, SimulationError, whole_number
from jointwise._devices import default_device, platform_of
from jointwise._schema import READING, STATE, WARM_START, Changes
from jointwise._solver import convex_pairs, step_kernel, step_settings
from jointwise._views import batch_of, replaced, run_kernel, state_of, topology_of
from jointwise.fuse import Memo

from .sampling import keeps_samples, step_and_sample
from .scanning import followed_by, scan_changes
from .scripting import step_scripted
from .smoothing import step_smoothly
from .worlds import Worlds, on_this_host, require_concrete, require_worlds

_MOST_STEPS = 2**31 - 1
_MOST_BODY_STEPS = 2**24  # In one launch: half a second of the general step on an H100.
_FULL_GPU = 16_384  # Worlds. Fewer take about as long.
_MOST_TAPED = 2**22  # Numbers of a world's states, in one launch: a quarter of the longest tape on a GPU.


def step(worlds: Worlds, steps: int = 1) -> Worlds:
    """Advance every world by `steps` times `dt`. `steps` is static. It is compiled on first use, also outside `jit`."""
    topology = topology_of(require_worlds(worlds))
    steps = whole_number("steps", steps, 0, _MOST_STEPS // topology.substeps)
    if topology.gradient_smoothing and len(convex_pairs(topology.layout)) and steps:
        return replaced(worlds, step_smoothly(worlds, steps, _step))
    return _step(worlds, steps)


def step_alike(worlds: Worlds, alike: Changes, holds: jax.Array) -> Worlds:
    """One step. If `holds`, all worlds are known to agree in these arrays of theirs, which spares comparing them."""
    if not _takes_memo(worlds):
        return step(worlds)
    unknown = jax.tree.map(lambda _: 0, state_of(worlds))
    repeats = jnp.broadcast_to(holds, (*batch_of(worlds), len(jax.tree.leaves(unknown))))
    return _launch(worlds, 1, Memo(repeats, (unknown.replace(alike),)))[0]


def _takes_memo(worlds: Worlds) -> bool:
    topology = topology_of(worlds)
    is_plain = not (topology.controllers or topology.gradient_smoothing or keeps_samples(worlds))
    return platform_of(default_device()) == "cpu" and is_plain


def _step(worlds: Worlds, steps: int) -> Worlds:
    if keeps_samples(worlds):
        return replaced(worlds, step_and_sample(worlds, steps, _step_physics))
    return _step_physics(worlds, steps)


def _step_physics(worlds: Worlds, steps: int) -> Worlds:
    if topology_of(worlds).controllers:
        return replaced(worlds, step_scripted(worlds, steps))
    most = _longest_launch(worlds)
    return _launch(worlds, steps)[0] if steps <= most else replaced(worlds, _in_launches(worlds, steps, most))


def _launch(worlds: Worlds, steps: int, memo: Memo | None = None) -> tuple[Worlds, Any]:
    """Also gives the next memo's array."""
    topology = topology_of(worlds)
    settings = step_settings(topology.layout, steps, topology.substeps, topology.dt, topology.iterations)
    state, *kept = run_kernel(worlds, step_kernel(topology.layout), settings=settings, memo=memo)
    return Worlds(topology, state), kept[0] if kept else None


def _longest_launch(worlds: Worlds) -> int:
    """In steps. A reverse derivative tapes a launch's states."""
    topology, axes = topology_of(worlds), len(batch_of(worlds))
    taped = jax.tree.leaves(state_of(worlds).with_role(STATE, WARM_START, READING))
    most = _MOST_TAPED // sum(math.prod(array.shape[axes:]) for array in taped) // topology.substeps
    return max(min(most, steps_in_launch(worlds)), 1)


def steps_in_launch(worlds: Worlds) -> int:
    """Of each world, at most. A display's GPU kills a kernel after some seconds."""
    if platform_of(default_device()) != "cuda":
        return _MOST_STEPS
    topology = topology_of(worlds)
    bodies = max(worlds.num_worlds or 1, _FULL_GPU) * max(topology.layout.bodies, 1)
    return max(_MOST_BODY_STEPS // bodies // topology.substeps, 1)


@jax.jit(static_argnums=(1, 2))
def _in_launches(worlds: Worlds, steps: int, most: int) -> Changes:
    def launches(worlds: Worlds, size: int, count: int) -> Changes:
        return scan_changes(worlds, lambda worlds, *_: (*_launch(worlds, size), None), None, count)[0]

    changed = launches(worlds, most, steps // most)
    return followed_by(changed, launches(replaced(worlds, changed), steps % most, 1)) if steps % most else changed


# XLA takes a fifth of the time to compile this way on a CPU, which matters more than speed for a few steps.
step_once = jax.jit(step, compiler_options={"xla_backend_optimization_level": 0})


def rollout(
    worlds: Worlds,
    steps: int,
    control: Callable[[Worlds, Any], Worlds] | None = None,
    record: Callable[[Worlds], Any] | None = None,
    *,
    every: int = 1,
    inputs: Any = None,
) -> tuple[Worlds, Any]:
    """Take `steps` steps in groups of `every`, and return the worlds and the records, time first.

    `control(worlds, x)` runs before each group, `x` being that group's slice of `inputs`, or else its number.
    `record(worlds)` runs after each. As with `jit`, each pair of functions is traced once.
    """
    most = _MOST_STEPS // topology_of(require_worlds(worlds)).substeps
    steps, every = whole_number("steps", steps, 0, _MOST_STEPS), whole_number("every", every, 1, most)
    if steps % every:
        raise ValueError(f"`steps` must be a multiple of `every`, and {steps} is not one of {every}.")
    for leaf in jax.tree.leaves(inputs):
        if np.shape(leaf)[:1] != (steps // every,):
            raise ValueError(
                f"`inputs` needs a slice for each of the {steps // every} groups of steps on its first axis, "
                f"but has shape {np.shape(leaf)}."
            )
    if control is None and record is None:
        return step(worlds, steps), None
    changed, records = _rollout(worlds, inputs, steps // every, every, _Identity(control), _Identity(record))
    return replaced(worlds, changed), records


class _Identity:
    """Lets any callable, hashable or not, be a static argument."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __hash__(self) -> int:
        return id(getattr(self.function, "__self__", self.function))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and hash(self) == hash(other) and self.function == other.function


@jax.jit(static_argnums=(2, 3, 4, 5))
def _rollout(
    worlds: Worlds, inputs: Any, groups: int, every: int, control: _Identity, record: _Identity
) -> tuple[Any, Any]:
    """Returns only the arrays that changed, since `jit` would copy the others."""

    def advance(worlds: Worlds, repeats: Any, x: Any) -> tuple[Worlds, Any, Any]:
        memo = Memo(repeats, (state_of(worlds),))
        if control.function:
            worlds = require_worlds(control.function(worlds, x), "What `control` returns")
        worlds, repeats = (step(worlds, every), None) if repeats is None else _launch(worlds, every, memo)
        return worlds, repeats, record.function(worlds) if record.function else None

    unknown = jnp.zeros((*batch_of(worlds), len(jax.tree.leaves(worlds))), bool)
    takes_memo = _takes_memo(worlds) and every <= _longest_launch(worlds)
    inputs = lax.iota(np.int32, groups) if inputs is None else inputs
    return scan_changes(worlds, advance, inputs, groups, unknown if takes_memo else None)


def check(worlds: Worlds) -> None:
    """Raise `SimulationError` if any world has an error flag, naming the worlds and the causes."""
    errors, lines = on_this_host(require_concrete(worlds, "check", "worlds.errors").errors).ravel(), []
    for error in Error:
        if len(flagged := np.flatnonzero(errors & int(error))):
            others = (
                f" (and {len(flagged) - 1:,} more: {', '.join(map(str, flagged[1:6]))}{', ...' * (len(flagged) > 6)})"
            )
            lines.append(f"{error.name} in world {flagged[0]}{others if len(flagged) > 1 else ''}: {CAUSES[error]}.")
    if lines:
        raise SimulationError("\n".join(lines))
