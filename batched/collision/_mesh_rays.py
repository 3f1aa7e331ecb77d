"""Where a ray first enters a hull, a mesh or a heightfield. All is in the shape's own axes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import each, repeat, when
from jointwise.spatial import cross, direction, dot, ratio

from ._convex import ShapeAssets
from ._geometry import HEIGHTFIELD, NEVER, PLANE
from ._grid import Grid
from ._terrain import Tree

_SEAM = 1e-5  # Of a triangle. Each reaches this far over its edges, so that no ray slips between two.
Entry = tuple[Array, Array, Array]  # The distance, the normal, and whether it starts inside.


def enter_hull(assets: ShapeAssets, shape: Array, origin: Array, heading: Array, size: Array) -> Entry:
    place = assets.place(shape)

    def clip(i: Array, so_far: tuple[Array, ...]) -> tuple[Array, ...]:
        near, far, normal, inside = so_far
        plane = assets.table.planes[place.first_face + i]
        outward = plane[:3] / size
        height, closing = dot(outward, origin) - plane[3], -dot(outward, heading)
        distance = height / jnp.where(closing < 0, jnp.minimum(closing, -1e-12), jnp.maximum(closing, 1e-12))
        enters = (closing >= 0) & (distance > near)
        far = jnp.where(closing < 0, jnp.minimum(far, distance), far)
        return jnp.where(enters, distance, near), far, jnp.where(enters, outward, normal), inside & (height < 0)

    def search(nothing: tuple[Array, ...]) -> tuple[Array, ...]:
        return each(
            len(assets.meshes.planes), clip, (-nothing[0], -nothing[1], heading, jnp.bool(True)), limit=place.counts[1]
        )

    never, (first, last) = jnp.full((), NEVER, origin.dtype), _through_box(origin, heading, -size, size)
    near, far, normal, inside = when(first <= last, search, (never, -never, heading, jnp.bool(False)))
    return jnp.where(near <= far, near, NEVER), direction(normal, heading)[0], inside


def enter_mesh(assets: ShapeAssets, shape: Array, origin: Array, heading: Array, size: Array) -> Entry:
    return *hit_triangle(assets, shape, origin, heading, size)[:2], jnp.bool(False)


def hit_triangle(
    assets: ShapeAssets, shape: Array, origin: Array, heading: Array, size: Array
) -> tuple[Array, Array, Array]:
    """The distance, the normal, and the row among the mesh's own `triangles`. Either side of one is hit."""
    tree = Tree(assets, shape, size)

    def meets(lower: Array, upper: Array, best: tuple[Array, ...]) -> Array:
        first, last = _through_box(origin, heading, lower, upper)
        return first <= jnp.minimum(last, best[0])

    def visit(i: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
        distance, normal = _nearer(best[:2], tree.points(i) - origin, heading)
        return distance, normal, jnp.where(distance < best[0], i, best[2])

    distance, normal, row = tree.search(meets, visit, (jnp.full((), NEVER, origin.dtype), heading, jnp.int32(0)))
    return distance, direction(normal, heading)[0], row - assets.place(shape).first_face


def enter_heightfield(assets: ShapeAssets, shape: Array, origin: Array, heading: Array, size: Array) -> Entry:
    """It walks the cells under the ray (Amanatides and Woo, 1987). The field has no sides."""
    grid, (first, last) = Grid(assets, shape, size), _through_box(origin, heading, -size, size)
    forward, speed = heading[:2] >= 0, jnp.maximum(jnp.abs(heading[:2]), 1e-12)

    def visit(_: Array, state: tuple[Array, tuple[Array, Array]]) -> tuple[tuple[Array, tuple[Array, Array]], Array]:
        cell, best = state
        for corners in grid.triangles(cell):
            best = _nearer(best, corners - origin, heading)
        walls = (cell + forward).astype(size.dtype) * grid.cell - size[:2] - origin[:2]
        x, y = leaving = jnp.where(forward, walls, -walls) / speed
        cell += jnp.stack([x <= y, x > y]) * jnp.where(forward, np.int32(1), np.int32(-1))
        return (cell, best), (best[0] == NEVER) & (leaving.min() < last) & ((cell >= 0) & (cell < grid.last)).all()

    def walk(nothing: tuple[Array, Array]) -> tuple[Array, Array]:
        return repeat(sum(grid.most), visit, (grid.cell_at(origin + heading * first), nothing))[1]

    distance, normal = when(first <= last, walk, (jnp.full((), NEVER, origin.dtype), heading))
    from_below = (distance < NEVER) & (normal[2] < 0)
    return jnp.where(from_below, NEVER, distance), direction(normal, heading)[0], from_below


def enter_drawn(
    assets: ShapeAssets,
    kind: int,
    enter: Callable,
    shape: Array,
    origin: Array,
    heading: Array,
    size: Array,
    drawn_size: Array,
) -> Entry:
    """What `enter` gives for a shape as drawn: a plane ends, a heightfield has sides, and none is met from inside."""
    distance, normal, inside = enter(shape, origin, heading, size)
    distance = jnp.where(inside, NEVER, distance)
    if kind == PLANE:
        beyond = (drawn_size > 0) & (jnp.abs(origin + heading * distance) > drawn_size)
        return jnp.where(beyond[:2].any(), NEVER, distance), normal, inside
    if kind == HEIGHTFIELD:
        wall, outward = _enter_side(assets, shape, origin, heading, size, drawn_size[2])
        return jnp.minimum(wall, distance), jnp.where(wall < distance, outward, normal), inside & (wall == NEVER)
    return distance, normal, inside


def _enter_side(
    assets: ShapeAssets, shape: Array, origin: Array, heading: Array, size: Array, base: Array
) -> tuple[Array, Array]:
    """The distance and the normal of a heightfield's side or bottom, which is `base` below its origin."""
    grid, lower = Grid(assets, shape, size), jnp.stack([-size[0], -size[1], -base])
    speed = jnp.where(heading < 0, jnp.minimum(heading, -1e-12), jnp.maximum(heading, 1e-12))
    one, other = (lower - origin) / speed, (size - origin) / speed
    near, far = jnp.minimum(one, other), jnp.maximum(one, other).min()
    distance, (x, y, _) = near.max(), near == near.max()
    point, normal = origin + heading * distance, jnp.where(jnp.stack([x, y & ~x, ~x & ~y]), -jnp.sign(speed), 0)
    up, ground = jnp.array([0, 0, 1], origin.dtype), (jnp.full((), NEVER, origin.dtype), heading)
    within = jnp.concatenate([jnp.clip(point[:2], -size[:2], size[:2]), point[2:]])
    for corners in grid.triangles(grid.cell_at(within)):
        ground = _nearer(ground, corners - within, up)
    is_wall = (distance > 0) & (distance <= far) & (normal[2] <= 0) & (ground[0] < NEVER)
    return jnp.where(is_wall, distance, NEVER), normal


@jax.jit
def _through_box(origin: Array, heading: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The stretch of the ray within a box, which is widened by more than rounding."""
    slack = _SEAM * (jnp.abs(lower) + jnp.abs(upper) + jnp.abs(origin)).max()
    inverse = 1 / jnp.where(heading < 0, jnp.minimum(heading, -1e-12), jnp.maximum(heading, 1e-12))
    one, other = (lower - slack - origin) * inverse, (upper + slack - origin) * inverse
    return jnp.maximum(jnp.minimum(one, other).max(), 0), jnp.maximum(one, other).min()


@jax.jit
def _nearer(best: tuple[Array, Array], corners: Array, heading: Array) -> tuple[Array, Array]:
    """The distance and the normal, facing the ray and of any length, of this triangle or of the best so far."""
    edges = jnp.roll(corners, -1, 0) - corners
    normal = cross(edges[0], edges[1])
    side = jnp.where(dot(normal, heading) > 0, -1, 1)
    closing = -side * dot(normal, heading)
    distance = ratio(-side * dot(normal, corners[0]), closing)
    shares = dot(cross(edges, heading * distance - corners), normal)
    slack = _SEAM * (dot(normal, normal) + 0.1 * distance * jnp.abs(normal).max() * jnp.abs(edges).max())
    wins = (closing > 1e-18) & (shares >= -slack).all() & (distance >= 0) & (distance < best[0])
    return jnp.where(wins, distance, best[0]), jnp.where(wins, normal * side, best[1])
