"""One-sided constraints, and the exact solve of one rate under its limits, motor and friction."""

import jax
import jax.numpy as jnp
from jax import Array

RECOVERY = 0.6  # The part of an overlap that one step removes.
MOST_RECOVERY_SPEED = 5.0  # m/s or rad/s
SETTLED_SPEED = 1e-5  # m/s or rad/s. A sweep that changes no speed by more has settled.


@jax.jit
def least_speeds(gap: Array, noise: Array, slop: Array | float, h: Array) -> tuple[Array, Array]:
    """How fast a gap must open at least: for the kept twist, and for the one that moves poses.

    An open gap may close within the step. Only the second twist removes an overlap, so that adds no energy.
    `noise` is the rounding error of the gap, which must not turn into speed. An overlap of `slop` is left alone.
    """
    closing = -jnp.maximum(gap - noise, 0) / h
    return closing, closing + jnp.clip(-RECOVERY * (gap + noise + slop) / h, 0, MOST_RECOVERY_SPEED)


@jax.jit
def position_noise(position: Array) -> Array:
    return 2 * jnp.finfo(position.dtype).eps * (1 + jnp.abs(position).max())


@jax.jit
def driven_rate(unforced: Array, speed: Array, by_motor: Array, by_friction: Array) -> Array:
    """The rate that a motor and dry friction leave, given how much each can change it within the step.

    It minimises (r - unforced)² / 2 + by_motor |r - speed| + by_friction |r|.
    """
    between = jnp.clip(
        unforced + jnp.where(speed < 0, -1, 1) * (by_motor - by_friction), jnp.minimum(speed, 0), jnp.maximum(speed, 0)
    )
    return jnp.clip(between, unforced - (by_motor + by_friction), unforced + (by_motor + by_friction))
