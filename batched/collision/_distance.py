"""The signed distance between two convex shapes, of which one may be a plane."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jointwise.fuse import when
from jointwise.spatial import direction, dot

from ._convex import Convex, ShapeAssets
from ._geometry import NEVER, PLANE, Solid
from ._separation import Axis, along, separation


def nearest_points(
    assets: ShapeAssets, a: Array, b: Array, first: Solid, second: Solid, reach: Array
) -> tuple[Array, Array]:
    """The distance, and the nearest point of each. Beyond `reach`, they are only a bound and a guess."""
    swap, origin = assets.kind[a] == PLANE, first.center
    a, b = jnp.where(swap, b, a), jnp.where(swap, a, b)
    first, second = (jax.tree.map(partial(jnp.where, swap), *both) for both in ((second, first), (first, second)))
    own = Convex(assets, a, first._replace(center=first.center - origin))
    other = Convex(assets, b, second._replace(center=second.center - origin))

    def of_solids(_: Any) -> tuple[Axis, Array]:
        outward = direction(own.middle - other.middle, second.axes[2])[0]
        axis, witness = separation(own, other, along(own, other, outward), reach + own.radius + other.radius)
        witness = jnp.where(own.is_point, own.middle - axis.normal * axis.gap, witness)
        return axis._replace(gap=axis.gap - other.radius), witness + axis.normal * other.radius

    lowest, normal = own.farthest(-second.axes[2]), second.axes[2]
    height = dot(lowest + origin - second.center, normal)
    axis, on_b = when(assets.kind[b] != PLANE, of_solids, (Axis(height, normal), lowest - normal * height))
    distance = jnp.where(assets.kind[a] == PLANE, NEVER, axis.gap - own.radius)
    points = origin + jnp.stack([on_b + axis.normal * distance, on_b])
    return distance, jnp.where(swap, points[::-1], points)
