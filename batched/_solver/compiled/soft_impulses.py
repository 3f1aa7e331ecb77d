"""The impulse λ at which a soft contact's sweeps would rest, and the matrix G by which it falls as the velocity grows.

A row that is stiffer than `LEAST_COMPLIANCE` is softened about its present impulse, which it then still gives at the
same velocity. That is a proximal step (Rockafellar, 1976), and repeating it leads to the stiff row's own solution.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import LEAST_COMPLIANCE
from jointwise.joints import VELOCITY_PASS
from jointwise.spatial import cross, direction, dot, outer, ratio, symmetric

from ..contact_rows import ContactRow
from ..spin_friction import SpinRow


class SoftRow(NamedTuple):
    velocity: Array  # Less that at which it has no impulse.
    stiffness: Array  # Along the normal, and across it.


def soft_force_row(row: ContactRow) -> SoftRow:
    assert row.compliance is not None
    velocity = row.velocity - row.normal * row.least_speeds[VELOCITY_PASS]
    return _softened(velocity, row.compliance, jnp.stack([row.normal_mass, row.tangent_mass]), row.normal, row.impulse)


def soft_spin_row(row: SpinRow, normal: Array, impulse: Array) -> SoftRow:
    assert row.compliance is not None
    return _softened(row.spin, row.compliance[::-1], row.masses[::-1], normal, impulse)


@jax.jit
def force_impulse(row: SoftRow, change: Array, normal: Array, friction: Array) -> tuple[Array, Array]:
    """Within a round cone."""
    (along, across), (opening, sliding) = row.stiffness, _parts(row.velocity + change, normal)
    (way, slip), pressing = direction(-sliding, 0 * normal), -along * opening
    sticks, share = across * slip < friction * pressing, ratio(across, across + friction * friction * along)
    size = jnp.where(sticks, pressing, jnp.maximum(pressing + friction * along * slip, 0) * share)
    grip = jnp.where(sticks, across, ratio(friction * size, slip))
    edge = normal + jnp.where(sticks, 0, friction * way)
    slope = outer(edge, edge) * (along * jnp.where(sticks, 1, share * (size > 0))) + grip * _held(normal, way, sticks)
    return normal * size - grip * sliding, symmetric(slope)


@jax.jit
def spin_impulse(row: SoftRow, change: Array, normal: Array, most: Array) -> tuple[Array, Array]:
    """With `most` held, which bounds the rolling impulse and the torsional one."""
    twisting, rolling = _parts(row.velocity + change, normal)
    way, rate = direction(rolling, 0 * normal)
    speeds = jnp.stack([jnp.abs(twisting), rate])
    sticks = row.stiffness * speeds < most[::-1]
    along, across = jnp.where(sticks, row.stiffness, ratio(most[::-1], speeds))
    slope = (along * sticks[0]) * outer(normal, normal) + across * _held(normal, way, sticks[1])
    return -normal * (along * twisting) - across * rolling, symmetric(slope)


def _softened(velocity: Array, compliance: Array, masses: Array, normal: Array, impulse: Array) -> SoftRow:
    added, (along, across) = jnp.maximum(ratio(LEAST_COMPLIANCE, masses) - compliance, 0), _parts(impulse, normal)
    return SoftRow(velocity - normal * (added[0] * along) - added[1] * across, ratio(1, compliance + added))


def _parts(vector: Array, normal: Array) -> tuple[Array, Array]:
    along = dot(vector, normal)
    return along, vector - normal * along


def _held(normal: Array, way: Array, sticks: Array) -> Array:
    """The projection onto both tangents, or the one across the `way` that it slips. Rounding leaves this one convex."""
    across = cross(normal, way)
    return jnp.where(sticks, np.eye(3, dtype=way.dtype) - outer(normal, normal), outer(across, across))
