"""Where a ray first enters a shape."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import each, when
from jointwise.spatial import direction, dot, matvec, ratio, vecmat

from ._convex import ShapeAssets
from ._geometry import BOX, CAPSULE, CYLINDER, ELLIPSOID, HEIGHTFIELD, HULL, MESH, NEVER, PLANE, SPHERE, Solid
from ._mesh_rays import enter_heightfield, enter_hull, enter_mesh

_UP = np.array([0, 0, 1], np.float32)


class Hit(NamedTuple):
    distance: Array
    normal: Array
    shape: Array  # -1 for a miss.


def first_hit(
    assets: ShapeAssets,
    shapes: np.ndarray,
    solid: Callable[[Array], Solid],
    allowed: Callable[[Array], Array],
    origin: Array,
    heading: Array,
    reach: Array,
    from_inside: bool = False,
) -> Hit:
    """The nearest hit along a unit `heading`, within `reach`, on one of `shapes`.

    A ray leaves a shape that it starts in unseen. If that counts, `from_inside`, it hits at once and with no normal.
    """

    def try_shape(enter: Callable, shape: Array, best: Hit) -> Hit:
        def nearer(best: Hit) -> Hit:
            center, axes, size = solid(shape)
            distance, normal, inside = enter(shape, matvec(axes, origin - center), matvec(axes, heading), size)
            distance, normal = jnp.where(inside, 0 if from_inside else NEVER, distance), jnp.where(inside, 0, normal)
            wins = (
                (distance >= 0)
                & (distance < NEVER)
                & ((distance < best.distance) | ((best.shape < 0) & (distance == reach)))
            )
            hit = Hit(distance, vecmat(normal, axes), shape)
            return jax.tree.map(lambda new, old: jnp.where(wins, new, old), hit, best)

        return when(allowed(shape), nearer, best)

    best = Hit(reach, jnp.zeros_like(origin), jnp.int32(-1))
    for own, enter in entries(assets, shapes):
        best = each(own, partial(try_shape, enter), best)
    return best


def entries(assets: ShapeAssets, shapes: np.ndarray) -> Iterator[tuple[np.ndarray, Callable]]:
    """The shapes in groups that share a function of (shape, origin, heading, size), all in the shape's own axes.

    That gives the distance in lengths of the heading, the normal, and whether the ray starts inside.
    """
    for kinds, enter in (_OF_PRIMITIVES | _OF_MESH_DATA).items():
        if len(own := shapes[np.isin(assets.kinds[shapes], kinds)]):
            yield own, partial(enter, assets) if kinds in _OF_MESH_DATA else partial(_of_any_shape, enter)


def _of_any_shape(enter: Callable, _: Array, *ray: Array) -> tuple[Array, Array, Array]:
    return enter(*ray)


@jax.jit
def _enter_plane(origin: Array, heading: Array, _: Array) -> tuple[Array, Array, Array]:
    distance = jnp.where(heading[2] < -1e-12, ratio(origin[2], -heading[2]), NEVER)
    return distance, jnp.asarray(_UP, origin.dtype), origin[2] < 0


@jax.jit
def _enter_rounded(origin: Array, heading: Array, size: Array) -> tuple[Array, Array, Array]:
    radius, half = size[:2]

    def from_core(point: Array) -> Array:
        return point - _UP * jnp.clip(point[2], -half, half)

    side = _enter_round(origin[:2], heading[:2], radius)
    side = jnp.where(jnp.abs(origin[2] + heading[2] * side) <= half, side, NEVER)
    top, bottom = (_enter_round(origin - _UP * height, heading, radius) for height in (half, -half))
    distance = jnp.minimum(side, jnp.minimum(top, bottom))
    normal = direction(from_core(origin + heading * jnp.where(distance < NEVER, distance, 0)), _UP)[0]
    return distance, normal, dot(from_core(origin), from_core(origin)) < radius * radius


@jax.jit
def _enter_cylinder(origin: Array, heading: Array, size: Array) -> tuple[Array, Array, Array]:
    radius, half = size[:2]
    side = _enter_round(origin[:2], heading[:2], radius)
    side = jnp.where(jnp.abs(origin[2] + heading[2] * side) <= half, side, NEVER)
    up = jnp.where(origin[2] < 0, -_UP, _UP).astype(origin.dtype)
    cap = ratio(dot(origin, up) - half, -dot(heading, up))
    passing = (origin + heading * cap)[:2]
    cap = jnp.where(
        (dot(origin, up) >= half) & (dot(heading, up) < -1e-12) & (dot(passing, passing) <= radius**2), cap, NEVER
    )
    outward = direction((origin + heading * jnp.where(side < NEVER, side, 0)) * (1 - _UP), _UP)[0]
    inside = (dot(origin[:2], origin[:2]) < radius**2) & (dot(origin, up) < half)
    return jnp.minimum(side, cap), jnp.where(cap < side, up, outward), inside


@jax.jit
def _enter_ellipsoid(origin: Array, heading: Array, size: Array) -> tuple[Array, Array, Array]:
    origin, heading = origin / size, heading / size
    distance = _enter_round(origin, heading, jnp.ones_like(size[0]))
    normal = direction((origin + heading * jnp.where(distance < NEVER, distance, 0)) / size, _UP)[0]
    return distance, normal, dot(origin, origin) < 1


def _enter_round(origin: Array, heading: Array, radius: Array) -> Array:
    """For a circle or a sphere. Going by way of the closest approach keeps a far, small one exact."""
    square = dot(heading, heading)
    closest = ratio(-dot(origin, heading), square)
    passing = origin + heading * closest
    slack = ratio(radius * radius - dot(passing, passing), square)
    distance = closest - jnp.sqrt(jnp.where(slack > 0, slack, 1))
    return jnp.where((slack > 0) & (distance >= 0), distance, NEVER)


@jax.jit
def _enter_box(origin: Array, heading: Array, size: Array) -> tuple[Array, Array, Array]:
    sign, speed = jnp.where(heading < 0, -1, 1), jnp.maximum(jnp.abs(heading), 1e-12)
    near, far = (-sign * origin - size) / speed, (size - sign * origin) / speed
    distance = near.max()
    x, y, _ = near == distance
    normal = jnp.where(jnp.stack([x, y & ~x, ~x & ~y]), -sign, 0).astype(origin.dtype)
    return jnp.where(distance <= far.min(), distance, NEVER), normal, (jnp.abs(origin) < size).all()


# For some kinds of shape, a function of (origin, heading, size) in the shape's axes: (distance, normal, starts inside).
_OF_PRIMITIVES: dict[tuple[int, ...], Callable] = {
    (PLANE,): _enter_plane,
    (SPHERE, CAPSULE): _enter_rounded,
    (BOX,): _enter_box,
    (CYLINDER,): _enter_cylinder,
    (ELLIPSOID,): _enter_ellipsoid,
}
# These take the meshes and the shape's number first.
_OF_MESH_DATA: dict[tuple[int, ...], Callable] = {
    (HULL,): enter_hull,
    (MESH,): enter_mesh,
    (HEIGHTFIELD,): enter_heightfield,
}
