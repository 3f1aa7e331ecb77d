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
from jointwise.fuse import Table
from jointwise.joints import VELOCITY_PASS
from jointwise.spatial import cross, direction, first_tangent, matvec, outer, ratio, symmetric, vecmat

from ..contact_rows import ContactRow
from ..friction_cones import split_pyramid
from ..spin_friction import SpinRow


class SoftRow(NamedTuple):
    """Its directions are MuJoCo's: the normal and two tangents, along and perhaps about them.

    Along each, a speed is times the coefficient of friction, and an impulse is over it. The cone is then regular.
    """

    axes: Array
    friction: Array  # By direction.
    speeds: Array  # Less those at which it has no impulse.
    stiffness: Array  # Of an elliptic cone: along the normal, and across it. Of a pyramid: each direction's edges'.
    pressing: Array | None  # Of a pyramid: the speed that softening adds to each direction's edges.

    def from_world(self, velocities: list[Array]) -> Array:
        return jnp.concatenate([matvec(self.axes, velocity) for velocity in velocities]) * self.friction

    def to_world(self, impulse: Array) -> list[Array]:
        return [vecmat(block, self.axes) for block in (impulse * self.friction).reshape(-1, 3)]

    def slope_in_world(self, slope: Array) -> Array:
        for _ in range(2):
            slope = jnp.stack([jnp.concatenate(self.to_world(row)) for row in slope]).T
        return symmetric(slope)

    def law(self, change: Array) -> tuple[Array, Array]:
        """λ and G, at this change of its speeds."""
        return (_in_ellipsoid if self.pressing is None else _in_pyramid)(self, self.speeds + change)


def soft_fields(size: int, is_pyramidal: bool) -> SoftRow:
    own, edges = Table.field(size), Table.field(size - 1)
    return SoftRow(Table.field(3, 3), own, own, *((edges, edges) if is_pyramidal else (Table.field(2), None)))


def soft_row(row: ContactRow, spin: tuple[SpinRow, Array, Array] | None) -> SoftRow:
    """With its row of spin, if it has one: that, its friction and its impulse."""
    assert row.compliance is not None
    tangent = first_tangent(row.normal) if row.tangent is None else row.tangent
    axes = jnp.stack([row.normal, tangent, cross(row.normal, tangent)])
    velocity = row.velocity - row.normal * row.least_speeds[VELOCITY_PASS]
    blocks = [(velocity, row.impulse, jnp.stack([1, row.friction]), jnp.stack([row.normal_mass, row.tangent_mass]))]
    if spin:
        blocks.append((spin[0].spin, spin[2], spin[1][::-1], spin[0].masses[::-1]))
    velocities, impulses, *pairs = zip(*blocks, strict=True)
    speeds, impulse = (jnp.concatenate([matvec(axes, x) for x in own]) for own in (velocities, impulses))
    friction, masses = (jnp.concatenate([jnp.append(x, x[1]) for x in own]) for own in pairs)
    speeds, impulse, least = speeds * friction, ratio(impulse, friction), ratio(LEAST_COMPLIANCE * friction**2, masses)
    if row.tangent is None:
        compliance = jnp.stack([row.compliance[0], row.compliance[1] * row.friction**2])
        added = jnp.maximum(jnp.stack([least[0], least[1:].max()]) - compliance, 0)
        speeds -= jnp.where(np.arange(len(speeds)) == 0, *added) * impulse
        return SoftRow(axes, friction, speeds, ratio(1, compliance + added), None)
    used = (friction[1:] > 0) | (np.arange(len(speeds) - 1) < 2)
    count, zero = used.sum(), jnp.zeros_like(row.friction)
    added = jnp.maximum(jnp.maximum(least[0] * count, least[1:].max()) - row.compliance[0] * count, 0)
    parts, mean = split_pyramid(impulse[0], jnp.abs(impulse[1:]), zero, 0 * impulse[1:], used), impulse[0] / count
    speeds -= added * jnp.append(mean, impulse[1:])
    stiffness = jnp.where(used, ratio(0.5, row.compliance[0] * count + added), 0)
    return SoftRow(axes, friction, speeds, stiffness, added * (parts - mean))


@jax.jit
def _in_ellipsoid(row: SoftRow, speeds: Array) -> tuple[Array, Array]:
    (along, across), (way, slip) = row.stiffness, direction(-speeds[1:], 0 * speeds[1:])
    pressing = -along * speeds[0]
    sticks, share = across * slip < pressing, ratio(across, across + along)
    size = jnp.where(sticks, pressing, jnp.maximum(pressing + along * slip, 0) * share)
    grip, way = jnp.where(sticks, across, ratio(size, slip)), jnp.where(sticks, 0, way)
    edge, held = jnp.append(1, way), jnp.pad(np.eye(len(way), dtype=way.dtype) - outer(way, way), (1, 0))
    slope = outer(edge, edge) * (along * jnp.where(sticks, 1, share * (size > 0))) + grip * held
    return jnp.append(size, -grip * speeds[1:]), slope


@jax.jit
def _in_pyramid(row: SoftRow, speeds: Array) -> tuple[Array, Array]:
    assert row.pressing is not None
    edges = row.pressing - speeds[0] + jnp.stack([-speeds[1:], speeds[1:]])
    slopes = jnp.where(edges > 0, row.stiffness, 0)
    (forth, back), both, tilt = slopes * edges, slopes.sum(0), slopes[0] - slopes[1]
    below = jnp.concatenate([tilt[:, None], jnp.where(np.eye(len(both), dtype=bool), both, 0)], 1)
    slope = jnp.concatenate([jnp.append(both.sum(), tilt)[None], below])
    return jnp.append((forth + back).sum(), forth - back), slope
