"""How deep a point lies in a convex shape or under a plane."""

import jax.numpy as jnp
from jax import Array

from jointwise.fuse import each, when
from jointwise.spatial import dot, norm, ratio

from ._convex import ShapeAssets
from ._geometry import BOX, CYLINDER, ELLIPSOID, HULL, NEVER, PLANE, ROUND


def depth_in(assets: ShapeAssets, shape: Array, point: Array, size: Array) -> Array:
    """The point is in the shape's own axes. Outside, and for terrain, the depth is zero."""
    kind, (radius, half, _) = assets.kind[shape], size

    def in_round(_: Array) -> Array:
        from_core = norm(jnp.append(point[:2], point[2] - jnp.clip(point[2], -half, half)))
        in_cylinder = jnp.minimum(radius - norm(point[:2]), half - jnp.abs(point[2]))
        return jnp.where(kind == CYLINDER, in_cylinder, radius - from_core)

    def in_ellipsoid(_: Array) -> Array:
        """To first order in the depth."""
        level, slope = norm(point / size), norm(point / (size * size))
        return jnp.where(slope > 0, ratio(level * (1 - level), slope), size.min())

    def in_hull(_: Array) -> Array:
        place = assets.place(shape)

        def nearer(i: Array, least: Array) -> Array:
            plane = assets.table.planes[place.first_face + i]
            outward = plane[:3] / size
            depth = ratio(plane[3] - dot(outward, point), norm(outward))
            return jnp.where(norm(outward) > 0, jnp.minimum(least, depth), least)

        return each(len(assets.meshes.planes), nearer, jnp.full_like(radius, NEVER), limit=place.counts[1])

    depth = jnp.where(kind == PLANE, -point[2], jnp.where(kind == BOX, (size - jnp.abs(point)).min(), 0))
    depth = when(jnp.stack([kind == one for one in ROUND]).any(), in_round, depth)
    depth = when(ELLIPSOID in assets.kinds and kind == ELLIPSOID, in_ellipsoid, depth)
    is_near_hull = HULL in assets.kinds and (kind == HULL) & (jnp.abs(point) < size).all()
    return jnp.maximum(when(is_near_hull, in_hull, depth), 0)
