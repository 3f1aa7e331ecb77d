"""How an actuator's activation follows its control."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jointwise.spatial import ratio

DYNAMICS = ("none", "integrator", "filter", "filterexact", "muscle")
NO_DYNAMICS, INTEGRATOR, _FILTER, _FILTER_EXACT, _MUSCLE = range(5)


def next_activation(dynamics: Array, actuator: Any, control: Array, h: Array) -> Array:
    """`actuator` is its row of `ActuatorArrays`."""
    time = jnp.maximum(actuator.time_constants[0], 1e-9)
    span = jnp.where(dynamics == _FILTER_EXACT, time * _settled(h / time), h)
    return jnp.clip(
        actuator.activation + span * activation_rate(dynamics, actuator, control), *actuator.activation_range
    )


def activation_rate(dynamics: Array, actuator: Any, control: Array) -> Array:
    now, (rise, fall, width) = actuator.activation, actuator.time_constants
    # A muscle that is more active rises more slowly and falls faster (Millard et al., 2013).
    excess, pace = jnp.clip(control, 0, 1) - now, 0.5 + 1.5 * jnp.clip(now, 0, 1)
    x = jnp.where(width > 0, jnp.clip(ratio(excess, width) + 0.5, 0, 1), excess > 0)
    rising = x * x * x * (10 + x * (6 * x - 15))
    by_muscle = excess / jnp.maximum(rising * rise * pace + (1 - rising) * fall / pace, 1e-9)
    by_filter = (control - now) / jnp.maximum(rise, 1e-9)
    return jnp.where(dynamics == INTEGRATOR, control, jnp.where(dynamics == _MUSCLE, by_muscle, by_filter))


def _settled(x: Array) -> Array:
    """1 - exp(-x), by a short series and then doubling, since a GPU's kernel has no exponential."""
    x = jnp.minimum(x, 20) / 256
    share = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4)))
    for _ in range(8):
        share *= 2 - share
    return share
