"""One-sided constraints, and the exact solve of one degree of freedom under its limits, motor and friction."""

import jax
import jax.numpy as jnp
from jax import Array

from jointwise.spatial import ratio

VELOCITY_PASS, POSITION_PASS = range(2)  # The values of a `phase`.
RECOVERY = 0.6  # The part of an overlap that one step removes.
MOST_RECOVERY_SPEED = 5.0  # m/s or rad/s, and that for each metre or radian of a deeper overlap.
SETTLED_SPEED = 1e-5  # m/s or rad/s. A sweep that changes no speed by more has settled.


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
    lasting, moving = (own * share + hard * (1 - share) for own, hard in zip(soft, rigid, strict=True))
    return lasting, moving, inside / h * share


def decay(x: Array) -> Array:
    """Nearly exp(-x), which a GPU's kernel lacks."""
    return 1 / (1 + x * (1 + x / 2 * (1 + x / 3)))


@jax.jit
def position_noise(position: Array) -> Array:
    return 2 * jnp.finfo(position.dtype).eps * (1 + jnp.abs(position).max())


@jax.jit
def driven_velocity(unforced: Array, speed: Array, by_motor: Array, by_friction: Array) -> Array:
    """The velocity that a motor and dry friction leave, given how much each can change it within the step.

    It minimises (r - unforced)² / 2 + by_motor |r - speed| + by_friction |r|.
    """
    between = jnp.clip(
        unforced + jnp.where(speed < 0, -1, 1) * (by_motor - by_friction), jnp.minimum(speed, 0), jnp.maximum(speed, 0)
    )
    return jnp.clip(between, unforced - (by_motor + by_friction), unforced + (by_motor + by_friction))
