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
from ._geometry import HEIGHTFIELD, MESH, Report
from ._hulls import report_touching
from ._mesh_data import MOST_IN_LEAF
from ._separation import Axis, along, margin_of, separation, wider

_LEVEL = 1e-3  # rad
# A cell's first triangle, and its neighbours' far corners, as (column, row). The second is their mirror image.
_PATCH = np.array([[0, 0], [1, 0], [1, 1], [0, -1], [2, 1], [0, 1]], np.int32)
Visit = Callable[[Array, Callable[[], Array]], None]  # Takes the corners, and a function that gives the far ones.


def convex_on_triangle(
    a: Convex, corners: Array, far: Callable[[], Array], solid: Any, report: Report, reach: Array
) -> None:
    """All that is below a `solid` triangle is inside. Any other pushes either way."""
    b, reach = Triangle(corners), reach + a.radius
    side = jnp.where(solid, b.normal[2], dot(a.middle - corners[0], b.normal))
    up = b.normal * jnp.where(side < 0, -1, 1)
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
        buried = solid & (dot(a.middle - corners[0], up) < 0) & (sides[:, 2] * b.normal[2] >= 0).all()
        over = (matvec(sides, b.normal) >= 0).all()
        found = when(
            ~buried & a.is_point & ~over, lambda _: _from_edges(a.middle, corners, up), (flat, lowest - up * flat.gap)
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


class Grid:
    """A heightfield. Its columns go along X and its rows along Y."""

    def __init__(self, assets: ShapeAssets, shape: Array, size: Array) -> None:
        self._heights, place, self._size = assets.table.heights, assets.table.places[shape], size
        self._first, self.last = place.first, place.counts[::-1] - 1
        self.most, self.cell = assets.most(HEIGHTFIELD)[::-1], 2 * size[:2] / self.last.astype(size.dtype)

    def cell_at(self, point: Array) -> Array:
        place = jnp.floor((point[:2] + self._size[:2]) / self.cell)
        return jnp.clip(place, 0, (self.last - 1).astype(place.dtype)).astype(np.int32)

    def points(self, places: Array) -> Array:
        """At some (column, row) pairs."""
        heights = jnp.stack([self._heights[self._first + row * (self.last[0] + 1) + column] for column, row in places])
        level = places.astype(self.cell.dtype) * self.cell - self._size[:2]
        return jnp.concatenate([level, heights[:, None] * self._size[2]], 1)

    def triangles(self, cell: Array) -> Array:
        """Each anticlockwise from above."""
        a, b, c, d = self.points(cell + np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.int32))
        return jnp.stack([jnp.stack([a, b, c]), jnp.stack([a, c, d])])

    def each_near(self, lower: Array, upper: Array, visit: Visit) -> None:
        """The triangles in a box, or above it."""
        first = self.cell_at(lower)
        within = ((upper[:2] > -self._size[:2]) & (lower[:2] < self._size[:2])).all() & (lower[2] < self._size[2])
        counts = jnp.where(within, self.cell_at(upper) - first + 1, 0)

        def in_cell(cell: Array) -> None:
            both = self.triangles(cell)

            def one(i: Array) -> None:
                def far() -> Array:
                    places = cell + jnp.where(i == 0, _PATCH[3:], _PATCH[3:, ::-1])
                    inside = ((places >= 0) & (places <= self.last)).all(1)
                    return jnp.where(inside[:, None], self.points(places), corners)

                corners = jnp.where(i == 0, both[0], jnp.stack([both[1, 0], both[1, 2], both[1, 1]]))
                when(corners[:, 2].max() > lower[2], lambda: visit(corners, far))

            each(2, one)

        def in_row(y: Array) -> None:
            each(self.most[0], lambda x: in_cell(first + jnp.stack([x, y])), limit=counts[0])

        each(self.most[1], in_row, limit=counts[1])


class Tree:
    """A mesh, with its boxes within boxes."""

    def __init__(self, assets: ShapeAssets, shape: Array, size: Array) -> None:
        self._table, self._place, self._size = assets.table, assets.table.places[shape], size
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
                lambda: visit(corners, lambda: self.points(triangle, slice(3, 6))),
            )
            return nothing

        self.search(meets, one, jnp.int32(0))


def _after(node: Array) -> Array:
    """The next node, depth first, that is not below this one. 0 after the last."""
    following = node + 1
    lowest_bit = (following & -following).astype(np.float32)
    next_up = (following.astype(np.float32) / lowest_bit + 0.5).astype(np.int32)
    return jnp.where(next_up == 1, 0, next_up)
