"""Contacts of convex shapes with meshes and heightfields, one triangle at a time, in the terrain's own axes.

A triangle by itself has edges to catch on. Where its neighbour rises above the plane of such a contact, the edge is no
real one, and the triangle's own normal is used.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import each, repeat, when
from jointwise.spatial import cross, direction, dot, matvec, ratio, row_of

from ._convex import Convex, ShapeAssets, Triangle
from ._geometry import MESH, Report
from ._hulls import report_touching
from ._mesh_data import MOST_IN_LEAF
from ._separation import Axis, along, margin_of, separation, wider

_LEVEL = 1e-3  # rad
# It takes the corners, a function that gives the far ones, and the way out of the solid behind, or None for a mesh.
Visit = Callable[[Array, Callable[[], Array], Array | None], None]


def convex_on_triangle(
    a: Convex,
    corners: Array,
    far: Callable[[], Array],
    outward: Array | None,
    side: Callable,
    report: Report,
    reach: Array,
) -> None:
    """All that is behind a triangle with an `outward` is inside. Any other pushes either way.

    `side(normal)` says how much further along its normal the shape counts as being, for the choice of the way.
    """
    b, reach, solid = Triangle(corners), reach + a.radius, outward is not None
    outward = b.normal if outward is None else outward.astype(reach.dtype)
    facing = dot(b.normal, outward) if solid else dot(a.middle - corners[0], b.normal) + side(b.normal)
    up = b.normal * jnp.where(facing < 0, -1, 1)
    lowest = a.farthest(-up)
    flat = Axis(dot(lowest - corners[0], up), up)

    def beside(i: Array, best: Axis) -> Axis:
        return wider(best, along(a, b, direction(cross(row_of(b.edges, i), b.normal), up)[0]))

    def by_search(found: tuple[Axis, Array]) -> tuple[Axis, Array]:
        guess = each(3, beside, flat)
        return when(guess.gap < reach, lambda _: separation(a, b, guess, reach), (guess, found[1]))

    def touching(axis: Axis, witness: Array) -> None:
        on_face = dot(axis.normal, up) > 1 - _LEVEL**2 / 2
        ridge = when(~on_face, lambda _: _is_ridge(corners, far(), up, axis.normal, margin_of(a, b)), jnp.bool(False))
        on_edge = ridge & ~(solid & (dot(axis.normal, up) < 0))
        gap = jnp.where(on_face | on_edge, axis.gap, jnp.minimum(axis.gap, a.radius))
        report_touching(a, b, Axis(gap, jnp.where(on_edge, axis.normal, up)), witness, report, on_face | on_edge)

    def near() -> None:
        sides = cross(b.edges, a.middle - corners)
        behind, over = dot(a.middle - corners[0], up) < 0, (matvec(sides, b.normal) >= 0).all()
        buried = behind & (matvec(sides, outward) * dot(b.normal, outward) >= 0).all()
        found = when(
            ~buried & a.is_point & (behind | ~over),
            lambda _: _from_edges(a.middle, corners, up),
            (flat, lowest - up * flat.gap),
        )
        axis, witness = when(~buried & ~a.is_point, by_search, found)
        when(axis.gap < reach, lambda: touching(axis, witness))

    when((flat.gap < reach) & (b.twice_area > 1e-6 * b.extent**2), near)


@jax.jit
def _from_edges(point: Array, corners: Array, up: Array) -> tuple[Axis, Array]:
    """To a point that is not over the triangle, and the nearest point on that."""
    edges, offsets = jnp.roll(corners, -1, 0) - corners, point - corners
    offsets -= edges * jnp.clip(ratio(dot(offsets, edges), dot(edges, edges)), 0, 1)[:, None]
    x, y, z = dot(offsets, offsets)
    offset = jnp.where((x <= y) & (x <= z), offsets[0], jnp.where(y <= z, offsets[1], offsets[2]))
    normal, distance = direction(offset, up)
    return Axis(distance, normal), point - offset


@jax.jit
def _is_ridge(corners: Array, far: Array, up: Array, normal: Array, margin: Array) -> Array:
    """At the corner or edge that the normal picks out: whether a neighbour falls away, and none rises along it."""
    edges, heights = jnp.roll(corners, -1, 0) - corners, matvec(corners, normal)
    wings = far - corners
    wings = direction(wings - edges * ratio(dot(wings, edges), dot(edges, edges))[:, None], 0 * wings)[0]
    top = heights > heights.max() - 1e-2 * margin
    both = top & jnp.roll(top, -1)
    checked = jnp.where(both.any(), both, top | jnp.roll(top, -1))
    falls = (matvec(wings, up) < -_LEVEL) | (dot(wings, wings) == 0)
    return (checked & falls).any() & ~(checked & (matvec(wings, normal) > _LEVEL)).any()


class Tree:
    """A mesh, with its boxes within boxes."""

    def __init__(self, assets: ShapeAssets, shape: Array, size: Array) -> None:
        self._table, self._place, self._size = assets.table, assets.place(shape), size
        self._most_leaves = assets.most(MESH)[0]

    def search(self, meets: Callable, visit: Callable, carry: Any) -> Any:
        """`carry = visit(triangle, carry)` in each leaf whose boxes all have `meets(lower, upper, carry)`."""
        leaves, in_leaf = self._place.counts

        def next_leaf(_: Array, state: tuple[Array, Any]) -> tuple[tuple[Array, Any], Array]:
            node, carry = state

            def descend(_: Array, node: Array) -> tuple[Array, Array]:
                hit = meets(*(self._table.nodes[self._place.first_node + node] * self._size), carry)
                found = hit & (node >= leaves)
                node = jnp.where(found, node, jnp.where(hit, 2 * node, _after(node)))
                return node, ~found & (node > 0)

            node = repeat(2 * self._most_leaves, descend, node)
            first = self._place.first_face + (node - leaves) * in_leaf
            carry = each(MOST_IN_LEAF, lambda i, carry: visit(first + i, carry), carry, limit=(node > 0) * in_leaf)
            return (_after(node), carry), _after(node) > 0

        return repeat(self._most_leaves, next_leaf, (jnp.int32(1), carry))[1]

    def points(self, triangle: Array, part: slice = slice(3)) -> Array:
        return (
            jnp.stack([self._table.points[self._place.first + i] for i in self._table.triangles[triangle][part]])
            * self._size
        )

    def each_near(self, lower: Array, upper: Array, visit: Visit) -> None:
        def meets(low: Array, high: Array, _: Any = None) -> Array:
            return ((low <= upper) & (high >= lower)).all()

        def one(triangle: Array, nothing: Array) -> Array:
            corners = self.points(triangle)
            when(
                meets(corners.min(0), corners.max(0)),
                lambda: visit(corners, lambda: self.points(triangle, slice(3, 6)), None),
            )
            return nothing

        self.search(meets, one, jnp.int32(0))


def _after(node: Array) -> Array:
    """The next node, depth first, that is not below this one. 0 after the last."""
    following = node + 1
    lowest_bit = (following & -following).astype(np.float32)
    next_up = (following.astype(np.float32) / lowest_bit + 0.5).astype(np.int32)
    return jnp.where(next_up == 1, 0, next_up)
