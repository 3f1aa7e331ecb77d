"""One step of a kinematic controller, on arrays with any leading axes. It knows nothing of physics."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jointwise._checks import expand
from jointwise._schema import MOVE
from jointwise.spatial import Pose, conjugate, from_rotation_vector, multiply, norm, rotate, to_rotation_vector

from . import clock, formulas

CHANNELS = ("translation", "rotation")
Arrays = dict[str, Any]  # Some of `ControllerArrays`.


class Motion(NamedTuple):
    """Where a step leaves the body, and its velocity over that step. Each means something only if its channel wrote."""

    pose: Pose
    linear_velocity: Array
    angular_velocity: Array
    wrote: Array  # For each channel.


def advance_controller(
    state: Arrays, pose: Pose, dt: Array, runs: Any, functions: Sequence[Callable]
) -> tuple[Arrays, Motion]:
    """The arrays that change, and the motion. `dt` is split as a clock is. Where it `runs` not, commands are frozen."""
    moves, turns = (state[f"{channel}_active"] & runs for channel in CHANNELS)
    translate = partial(_translate, dt=dt, live=moves, functions=functions)
    moved, position, velocity = _if_any("translation", moves, translate, state, pose.position)
    turned, rotation, spin = _if_any("rotation", turns, partial(_turn, dt=dt), state, pose.rotation)
    return moved | turned, Motion(Pose(position, rotation), velocity, spin, jnp.stack([moves, turns], -1))


def _if_any(name: str, live: Array, step: Callable, state: Arrays, place: Array) -> tuple[Arrays, Array, Array]:
    """Step one channel where it is `live`. If that is nowhere, skip the work."""
    own = {part: state[f"{name}_{part}"] for part in ("active", "started", "start", "clock")}
    idle = own, place, jnp.zeros_like(place[..., :3])
    own, place, speed = lax.cond(
        live.any(), lambda: jax.tree.map(partial(_where, live), step(state, place), idle), lambda: idle
    )
    return {f"{name}_{part}": array for part, array in own.items()}, place, speed


def _where(mask: Array, a: Any, b: Array) -> Array:
    return jnp.where(expand(mask, b.ndim), a, b)


def _translate(
    state: Arrays, position: Array, dt: Array, live: Array, functions: Sequence[Callable]
) -> tuple[Arrays, Array, Array]:
    start = _where(state["translation_started"], state["translation_start"], position)
    now = clock.add(state["translation_clock"], dt)
    duration = state["translation_duration"]
    is_move = state["kind"] == MOVE
    ends, h = clock.is_span(duration[..., 0]), dt[..., :1]
    span = _where(ends, duration, jnp.ones_like(duration))
    reached = clock.has_reached(now, duration)
    done, wraps = reached & (is_move | (ends & ~state["loop"])), reached & ends & state["loop"] & ~is_move
    now = _where(wraps, clock.add(now, -jnp.maximum(jnp.floor(now[..., :1] / span[..., :1]), 1) * span), now)
    t = jnp.where(done, duration[..., 0], jnp.maximum(now[..., 0], 0))

    target = state["parameters"][..., :3]
    sample = (
        _where(done, target, start + (t / span[..., 0])[..., None] * (target - start)),
        (target - start) / span[..., :1],
    )

    def follow(formula: Callable, chosen: Array, sample: tuple[Array, Array]) -> tuple[Array, Array]:
        # The others get harmless numbers, since a NaN that is only masked would still reach a gradient.
        parameters = _where(chosen, state["parameters"], jnp.zeros_like(state["parameters"]))
        times = jnp.where(chosen, jnp.stack([t, t - h[..., 0] / 2]), 1)
        points, slopes = jax.jvp(partial(formula, parameters, duration[..., 0]), (times,), (jnp.ones_like(times),))
        return _where(chosen, points[0], sample[0]), _where(chosen, slopes[1], sample[1])

    declared: list[Callable] = [partial(formulas.parametric, function) for function in functions]
    for kind, formula in enumerate([*formulas.FAMILIES, *declared]):
        chosen = live & (state["kind"] == kind)
        sample = lax.cond(chosen.any(), partial(follow, formula, chosen), lambda sample: sample, sample)
    new, slope = sample
    size = 1 + jnp.abs(new).max(-1) + jnp.abs(start).max(-1) * is_move + norm(slope) * t
    return (
        {"active": ~done, "started": True, "start": start, "clock": now},
        new,
        _steadied(new - position, slope, size, h),
    )


def _turn(state: Arrays, rotation: Array, dt: Array) -> tuple[Arrays, Array, Array]:
    start, target = _where(state["rotation_started"], state["rotation_start"], rotation), state["rotation_target"]
    now, duration = clock.add(state["rotation_clock"], dt), state["rotation_duration"]
    done, span = clock.has_reached(now, duration), jnp.where(duration[..., :1] > 0, duration[..., :1], 1)
    arc = to_rotation_vector(multiply(conjugate(start), target))
    new = _where(done, target, multiply(start, from_rotation_vector(arc * jnp.minimum(now[..., :1] / span, 1))))
    turn = to_rotation_vector(multiply(new, conjugate(rotation)))
    return (
        {"active": ~done, "started": True, "start": start, "clock": now},
        new,
        _steadied(turn, rotate(start, arc) / span, 1 + norm(arc), dt[..., :1]),
    )


def _steadied(step: Array, slope: Array, size: Array, h: Array) -> Array:
    """A step's motion over its time. Where the formula's own `slope` agrees to the rounding of `size`, that instead.

    Differences of rounded positions would shake whatever the body carries.
    """
    agrees = jnp.abs(step - slope * h).max(-1) <= 4 * jnp.finfo(step.dtype).eps * size
    return _where(agrees, slope, jnp.where(h > 0, step / jnp.where(h > 0, h, 1), 0))
