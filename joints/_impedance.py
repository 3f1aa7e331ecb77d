"""MuJoCo's soft constraint, from `solref` and `solimp`. Its manual derives this under "Solver parameters".

    v' + R λ >= v + h (-b v - k d r)        R = w (1 - d) / d

r is the gap, v and v' are the opening speeds before and after the step, and λ is the impulse. The impedance d grows
with the overlap, and w is the inverse weight of what the constraint holds.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jointwise.spatial import ratio

_LEAST, _MOST = 1e-4, 0.9999  # Of an impedance, as in MuJoCo.
_MOST_POWER = 6


class SoftLaw(NamedTuple):
    least_speed: Array
    kept: Array  # The part of a speed that the damper alone lets last to the end of the step.
    compliance: Array  # R


def soft_law(solref: Array, solimp: Array, weight: Array, gap: Array, v: Array, h: Array) -> SoftLaw:
    d, most = _impedance(solimp, -gap), jnp.clip(solimp[1], _LEAST, _MOST)
    time, standard = jnp.maximum(solref[0], 2 * h), solref[0] > 0
    k = jnp.where(standard, ratio(1, jnp.square(time * solref[1])), -solref[0]) / (most * most)
    b = jnp.where(standard, 2 / time, -solref[1]) / most
    return SoftLaw(v - h * (b * v + k * d * gap), 1 - h * b, weight * (1 - d) / d)


def _impedance(solimp: Array, depth: Array) -> Array:
    (least, most, _, middle, _), width, power = jnp.clip(solimp, _LEAST, _MOST), solimp[2], solimp[4]
    x = jnp.where(width > 0, jnp.clip(ratio(depth, width), 0, 1), middle)
    below = x <= middle
    y = jnp.where(below, x, 1 - x)
    base = y / jnp.where(below, middle, 1 - middle)
    for i in range(1, _MOST_POWER):  # Exact for whole powers, since a GPU's kernel has no other.
        y *= 1 + (base - 1) * jnp.clip(power - i, 0, 1)
    return least + (most - least) * jnp.where(below, y, 1 - y)
