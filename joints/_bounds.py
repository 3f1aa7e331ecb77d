"""One-sided constraints, and the exact solve of one degree of freedom under its limits, motor and friction."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import MOST_RECOVERY_SPEED, RECOVERY
from jointwise.fuse import when
from jointwise.spatial import ratio

VELOCITY_PASS, POSITION_PASS = range(2)  # The values of a `phase`.


@jax.jit
def least_speeds(gap: Array, noise: Array, slop: Array | float, h: Array) -> tuple[Array, Array]:
    """How fast a gap must open at least: in the velocity pass, and in the position pass.

    An open gap may close within the step. Only the position pass removes an overlap, so that adds no energy.
    `noise` is the rounding error of the gap, which must not turn into speed. An overlap of `slop` is left alone.
    """
    closing = -jnp.maximum(gap - noise, 0) / h
    most = MOST_RECOVERY_SPEED * jnp.maximum(-gap, 1)
    return closing, closing + jnp.clip(-RECOVERY * (gap + noise + slop) / h, 0, most)


@jax.jit
def soft_speeds(
    gap: Array, opening: Array, rigid: tuple[Array, Array], softness: Array, h: Array
) -> tuple[Array, Array, Array]:
    """Like `least_speeds`, where an overlap follows a critically damped spring with the time constant `softness`.

    As that falls below the step, they become the `rigid` ones. Also gives the part of the step that is spent yielding.
    """
    ahead, overlap, share = jnp.maximum(gap, 0), jnp.minimum(gap, 0), jnp.minimum(2 * softness / h, 1)
    speed, softness = jnp.where(gap > 0, jnp.minimum(opening, -ahead / h), opening), jnp.maximum(softness, h / 2)
    inside = jnp.maximum(h - ratio(ahead, -speed), 0)
    x, drift = inside / softness, speed + overlap / softness
    soft = (speed - drift * x) * decay(x), ((overlap + drift * inside) * decay(x) - gap) / h
    of_velocity, of_position = (own * share + hard * (1 - share) for own, hard in zip(soft, rigid, strict=True))
    return of_velocity, of_position, inside / h * share


def decay(x: Array) -> Array:
    """Nearly exp(-x), which a GPU's kernel lacks."""
    return 1 / (1 + x * (1 + x / 2 * (1 + x / 3)))


@jax.jit
def position_noise(position: Array) -> Array:
    return 2 * jnp.finfo(position.dtype).eps * (1 + jnp.abs(position).max())


class Drive(NamedTuple):
    """A motor and dry friction, each with the most impulse that it can give."""

    speed: Array
    motor: Array
    friction: Array
    creep: Array | None  # Of soft friction: the speed that it asks for, and its compliance.


def yielding_share(response: Array, compliance: Array | None) -> Array | None:
    """The part of its excess speed that a soft constraint takes away."""
    return None if compliance is None else ratio(response, response + compliance)


def bounded_velocity(
    unforced: Array, response: Array, drive: Callable[[], Drive], is_driven: Any, speeds: Array, share: Array | None
) -> Array:
    """What a motor, friction and limits leave. The limits allow `speeds`, and are soft if they have a `share`."""
    velocity = when(is_driven, lambda own: _driven(own, response, drive()), unforced, masked=False)
    within = jnp.clip(velocity, *speeds)
    if share is None:
        return within

    def against_limit(_: Array) -> Array:
        return _driven(unforced + (within - unforced) * share, response * (1 - share), drive())

    return when(
        is_driven is not False and is_driven & (within != velocity),
        against_limit,
        velocity + (within - velocity) * share,
    )


@jax.jit
def _driven(unforced: Array, response: Array, drive: Drive) -> Array:
    """Friction never reverses the order of two velocities, so the motor's full effort each way bounds the result."""
    ends, most = unforced + response * drive.motor * np.array([-1, 1], unforced.dtype), response * drive.friction
    wanted = -ends if drive.creep is None else (drive.creep[0] - ends) * ratio(response, response + drive.creep[1])
    return jnp.clip(drive.speed, *(ends + jnp.clip(wanted, -most, most)))
