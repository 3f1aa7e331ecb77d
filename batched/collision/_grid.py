"""A heightfield's triangles: those of its surface, of its sides, and of its bottom if it has one."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import each, when

from ._convex import ShapeAssets
from ._geometry import HEIGHTFIELD, NEVER
from ._terrain import Visit

# A cell's first triangle, and its neighbours' far corners, as (column, row). The second is their mirror image.
_PATCH = np.array([[0, 0], [1, 0], [1, 1], [0, -1], [2, 1], [0, 1]], np.int32)
_TOP, _BOTTOM = 0, 3  # Between these come the sides that face along X and along Y.


class Grid:
    """Its columns go along X and its rows along Y."""

    def __init__(self, assets: ShapeAssets, shape: Array, size: Array) -> None:
        self._height, place, self._size = partial(assets.height, shape), assets.place(shape), size
        self.last, self._base = place.counts[::-1] - 1, assets.table.bases[shape]
        self.most, self.cell = assets.most(HEIGHTFIELD)[::-1], 2 * size[:2] / self.last.astype(size.dtype)

    def cell_at(self, point: Array) -> Array:
        place = jnp.floor((point[:2] + self._size[:2]) / self.cell)
        return jnp.clip(place, 0, (self.last - 1).astype(place.dtype)).astype(np.int32)

    def points(self, places: Array) -> Array:
        """At some (column, row) pairs."""
        heights = jnp.stack([self._height(row * (self.last[0] + 1) + column) for column, row in places])
        level = places.astype(self.cell.dtype) * self.cell - self._size[:2]
        return jnp.concatenate([level, heights[:, None] * self._size[2]], 1)

    def triangles(self, cell: Array) -> Array:
        """Each anticlockwise from above."""
        a, b, c, d = self.points(cell + np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.int32))
        return jnp.stack([jnp.stack([a, b, c]), jnp.stack([a, c, d])])

    def each_near(self, lower: Array, upper: Array, visit: Visit) -> None:
        """The triangles in a box, or above it. The box's middle says which faces its shape can meet."""
        middle, first, last = (lower + upper) / 2, self.cell_at(lower), self.cell_at(upper)
        bottom, side = jnp.where(self._base > 0, -self._base, -NEVER), jnp.where(middle < 0, -1, 1)
        within = (upper[:2] > -self._size[:2]) & (lower[:2] < self._size[:2])
        within = within.all() & (lower[2] < self._size[2]) & (upper[2] > bottom)
        depths = self._size[:2] - jnp.abs(middle[:2])
        is_at_edge = (depths < (upper - middle)[:2]).any() | (middle[2] < bottom)

        def faces_met(_: Array) -> Array:
            is_under, sunk = middle[2] < bottom, self.triangles(self.cell_at(middle))[..., 2].min() - middle[2]
            is_in_side = ~is_under & (depths.min() >= 0) & (depths.min() < sunk)
            sides = (depths < 0) | (is_in_side & (depths == depths.min()))
            return jnp.stack([~is_under & ~is_in_side, *sides, is_under])

        met = when(within & is_at_edge, faces_met, np.arange(4) == _TOP)

        def on_face(face: Array) -> None:
            across, is_top = np.arange(1, 4) == face, face == _TOP
            start = jnp.where(across[:2], jnp.where(side[:2] < 0, 0, self.last), first)
            counts = jnp.where(
                (met & (np.arange(4) == face)).any(), jnp.where(across[:2] | across[2], 1, last - first + 1), 0
            )
            outward = jnp.where(is_top, np.array([0, 0, 1]), jnp.where(across, jnp.append(side[:2], -1), 0))

            def in_cell(cell: Array) -> None:
                def of_rim(i: Array, _: Any) -> Array:
                    lowest = jnp.maximum(lower[2] - (upper - lower).max(), bottom)
                    quad = when(face == _BOTTOM, lambda _: self._bottom(), self._side(cell, across[1::-1], lowest))
                    a, b, c, d, beyond, before = quad
                    return jnp.where(i == 0, jnp.stack([a, b, c, a, beyond, d]), jnp.stack([a, c, d, b, c, before]))

                def one(i: Array) -> None:
                    def far_on_top(_: Array) -> Array:
                        places = cell + jnp.where(i == 0, _PATCH[3:], _PATCH[3:, ::-1])
                        inside = ((places >= 0) & (places <= self.last)).all(1)
                        return jnp.where(inside[:, None], self.points(places), corners)

                    own = jnp.where(i == 0, both[0], jnp.stack([both[1, 0], both[1, 2], both[1, 1]]))
                    corners, far = jnp.split(when(~is_top, lambda _: of_rim(i, _), jnp.concatenate([own, own])), 2)
                    reaches = corners[:, 2].max() > lower[2]
                    when(reaches, lambda: visit(corners, lambda: when(is_top, far_on_top, far), outward))

                both = self.triangles(jnp.minimum(cell, self.last - 1))
                each(2, one)

            def in_row(y: Array) -> None:
                each(self.most[0], lambda x: in_cell(start + jnp.stack([x, y])), limit=counts[0])

            each(self.most[1], in_row, limit=counts[1])

        each(len(met), on_face, limit=jnp.where(within, jnp.where(is_at_edge, len(met), 1), 0))

    def _side(self, place: Array, along: Array, lowest: Array) -> Array:
        """A quad's corners, and the far corners beyond its second edge and its last. With no neighbour, the edge's."""
        step = along.astype(np.int32)
        a, b = self.points(jnp.minimum(jnp.stack([place, place + step]), self.last))
        d, c = (jnp.append(corner[:2], jnp.minimum(corner[2], lowest)) for corner in (a, b))
        run, number = jnp.append((b - a)[:2], 0), (place * step).sum()
        return jnp.stack([a, b, c, d, b + run * (number + 1 < (self.last * step).sum()), d - run * (number > 0)])

    def _bottom(self) -> Array:
        """Likewise."""
        signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [1, -1], [-1, 1]], self._size.dtype)
        return jnp.concatenate([signs * self._size[:2], jnp.full((6, 1), -self._base)], 1)
