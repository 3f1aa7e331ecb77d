"""A muscle, with the curves that MuJoCo's documentation gives for force against length and against velocity."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jointwise.spatial import ratio

from ._servos import Output


def muscle(actuator: Any, drive: Array, length: Array, velocity: Array) -> Output:
    """docs/joints.md lists the `parameters`. A muscle only pulls, so its force is negative."""
    shortest, longest, peak, l_min, l_max, v_max, passive_peak, fv_max, least, most = actuator.parameters[:10]
    rest = ratio(most - least, longest - shortest)
    stretch, speed = shortest + ratio(length - least, rest), ratio(velocity, rest * v_max)
    # From 0 at the ends of the active range to 1 at the rest length, by two parabolas on each side.
    x = jnp.maximum(jnp.where(stretch < 1, ratio(stretch - l_min, 1 - l_min), ratio(l_max - stretch, l_max - 1)), 0)
    by_length = jnp.where(x < 0.5, 2 * x * x, 1 - 2 * (1 - x) ** 2)
    lengthening = fv_max - ratio(jnp.maximum(fv_max - 1 - speed, 0) ** 2, fv_max - 1)
    by_velocity = jnp.where(speed < 0, jnp.maximum(speed + 1, 0) ** 2, lengthening)
    y = ratio(2 * jnp.maximum(stretch - 1, 0), l_max - 1)
    passive = passive_peak * jnp.where(y < 1, y * y / 2, y - 0.5)
    return Output(actuator.bias - actuator.gain * drive * peak * by_length * by_velocity - passive)
