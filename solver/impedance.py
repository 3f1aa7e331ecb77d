"""MuJoCo's soft contact, from `solref` and `solimp`. Its manual derives this under "Solver parameters".

    v' + R λ >= v + h (-b v - k d r)        R = w (1 - d) / d

r is the gap, v and v' are the opening speeds before and after the step, and λ is the normal impulse. The impedance d
grows with the overlap, and w is the two bodies' inverse weight. Friction obeys the same law, with no spring.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jointwise.spatial import ratio

from .layout import FrictionCone

_LEAST, _MOST = 1e-4, 0.9999  # Of an impedance, as in MuJoCo.
_MOST_POWER = 6


class SoftLaw(NamedTuple):
    least_speed: Array
    kept: Array  # The part of a slip that friction lets last to the end of the step.
    compliance: Array  # R, along the normal and across it.


def soft_law(
    solref: Array, solimp: Array, weight: Array, friction: Array, cone: FrictionCone, gap: Array, v: Array, h: Array
) -> SoftLaw:
    d, most = _impedance(solimp, -gap), jnp.clip(solimp[1], _LEAST, _MOST)
    time, standard = jnp.maximum(solref[0], 2 * h), solref[0] > 0
    k = jnp.where(standard, ratio(1, jnp.square(time * solref[1])), -solref[0]) / (most * most)
    b = jnp.where(standard, 2 / time, -solref[1]) / most

    normal = weight * (1 - d) / d
    across = normal / cone.impedance_ratio
    if cone.is_pyramidal:  # Its four edges act side by side.
        across *= 1 + friction * friction
        normal = jnp.where(friction > 0, across * friction * friction / 2, normal)
    return SoftLaw(v - h * (b * v + k * d * gap), 1 - h * b, jnp.stack([normal, across]))


def mixed_solref(a: Array, b: Array) -> Array:
    """The mean of two time constants. A stiffness, which is negative, wins, and of two the greater."""
    return jnp.where((a[0] > 0) & (b[0] > 0), (a + b) / 2, jnp.minimum(a, b))


def _impedance(solimp: Array, depth: Array) -> Array:
    (least, most, _, middle, _), width, power = jnp.clip(solimp, _LEAST, _MOST), solimp[2], solimp[4]
    x = jnp.where(width > 0, jnp.clip(ratio(depth, width), 0, 1), middle)
    below = x <= middle
    y = jnp.where(below, x, 1 - x)
    base = y / jnp.where(below, middle, 1 - middle)
    for i in range(1, _MOST_POWER):  # Exact for whole powers, since a GPU's kernel has no other.
        y *= 1 + (base - 1) * jnp.clip(power - i, 0, 1)
    return least + (most - least) * jnp.where(below, y, 1 - y)
