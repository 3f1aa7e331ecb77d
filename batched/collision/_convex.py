"""Any convex shape as a core, which is known by its farthest points and its faces, and a radius around that."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise.fuse import Table, each, when
from jointwise.spatial import cross, direction, dot, matvec, norm, ratio, vecmat

from ._cylinders import facing_piece, farthest
from ._geometry import CAPSULE, CYLINDER, ELLIPSOID, HEIGHTFIELD, SPHERE, Solid
from ._hull_tables import BLOCK, CORNERS, RUN, cell_of
from ._mesh_data import MeshTables

_AROUND = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(CORNERS) * (2 * np.pi / CORNERS)])
_NO_SCORE = -1e30
_MOST_GUESSED = 4  # Blocks of faces, the largest first. A search soon finds the normal of a small one.

_Face = tuple[Array, ...]  # Its score, its number and its normal.


class Core(Protocol):
    middle: Array  # A point inside.
    extent: Array  # About its largest distance from there.
    is_smooth: Array | bool  # It has no faces and no corners, so it touches at one point.
    is_cylinder: Array | bool

    def farthest(self, toward: Array) -> Array: ...

    def face(self, toward: Array) -> tuple[Array, Array]:
        """The corners of the face that looks most nearly this way, and its normal, which is zero for a line."""
        ...


class ShapeAssets:
    """The scene's `MeshTables` as tables, and each shape's kind.

    `own` has the world's own geometry, if there is any: `shapes.part`, and `terrain.heights`.
    """

    def __init__(self, kinds: np.ndarray, meshes: MeshTables, own: Table) -> None:
        self.kinds, self.meshes, self.kind, self.table = kinds, meshes, Table.constant(kinds), Table.constant(meshes)
        self.plane_blocks, self._own = Table.constant(meshes.planes.reshape(-1, BLOCK, 4)), own

    def place(self, shape: Array) -> Any:
        """Its row of `Place`."""
        return self.table.places[self._own.shapes.part[shape] if "part" in self._own.shapes else shape]

    def height(self, shape: Array, point: Array) -> Array:
        """Of a heightfield, within ±1."""
        is_own = self.meshes.first_height[np.flatnonzero(self.kinds == HEIGHTFIELD)] >= 0
        shared = self.table.heights[self.table.places.first[shape] + point]
        if not is_own.any():
            return shared
        first = self.table.first_height[shape]
        own = self._own.terrain.heights[first + point]
        return own if is_own.all() else jnp.where(first >= 0, own, shared)

    def most(self, *kinds: int) -> list[int]:
        """The largest `counts` among shapes of these kinds."""
        return self.meshes.places.counts[np.isin(self.meshes.places.kind, kinds)].max(0).tolist()


class Convex:
    def __init__(self, assets: ShapeAssets, shape: Array, solid: Solid) -> None:
        kind, self._table, self.solid = assets.kind[shape], assets.table, solid
        self._place, self._meshes = assets.place(shape), assets.meshes
        self._is_mapped = self._place.side > 0 if assets.meshes.places.side.any() else np.False_
        self._plane_blocks = assets.plane_blocks
        self.is_point, rounded = kind == SPHERE, (kind == SPHERE) | (kind == CAPSULE)
        self.is_cylinder = (kind == CYLINDER) if CYLINDER in assets.kinds else False
        self.is_smooth = (kind == ELLIPSOID) if ELLIPSOID in assets.kinds else False
        self.radius = jnp.where(rounded, solid.size[0], 0)
        self._scale = jnp.where(rounded, solid.size[1], solid.size)
        self.middle, self.extent = self._placed(self._place.middle), norm(solid.size)

    def farthest(self, toward: Array) -> Array:
        local = matvec(self.solid.axes, toward) * self._scale
        point = self._placed(self._support(local)[0])
        point = when(self.is_smooth, lambda _: self._placed(direction(local, 0 * local)[0]), point)
        return when(self.is_cylinder, lambda _: self.solid.center + farthest(self.solid, toward, False), point)

    def each_vertex_beyond(self, toward: Array, least: Array, body: Callable[[Array], None]) -> None:
        """Those whose product with `toward` is over `least`. A smooth shape has one: its farthest point this way."""
        local, place = matvec(self.solid.axes, toward) * self._scale, self._place
        needed = least - dot(self.solid.center, toward)

        def visit(first: Array, i: Array) -> None:
            unit = when(self.is_smooth, lambda _: direction(local, 0 * local)[0], self._table.vertices[first + i])
            when(dot(unit, local) > needed, lambda: body(self._placed(unit)))

        def visit_run(r: Array) -> None:
            (middle, extents), left = self._table.runs[place.first_run + r], place.counts[0] - r * RUN
            reaches = (dot(middle, local) + dot(extents, jnp.abs(local)) > needed) | self.is_smooth
            when(reaches, lambda: each(RUN, partial(visit, place.first + r * RUN), limit=left))

        each(len(self._meshes.runs), visit_run, limit=lax.div(place.counts[0] + RUN - 1, np.int32(RUN)))

    def face(self, toward: Array) -> tuple[Array, Array]:
        def of_cylinder(_: object) -> tuple[Array, Array]:
            piece = facing_piece(self.solid, toward)
            spokes = jnp.where(piece.is_disc, _AROUND, np.sign(_AROUND)).astype(toward.dtype) * piece.extents
            return piece.center + vecmat(spokes, piece.sides), jnp.where(piece.is_disc, self.solid.axes[2], 0)

        local = matvec(self.solid.axes, toward)

        def in_fan(best: _Face) -> _Face:
            first, count = self._table.fans[self._support(local * self._scale)[1]]

            def compare(i: Array, best: _Face) -> _Face:
                face = self._place.first_face + self._table.fan_faces[self._place.first_fan_face + first + i]
                return self._better(best, face, self._table.planes[face], local, 0)

            return each(int(self._meshes.fans[:, 1].max()), compare, best, limit=count)

        best = self._among_blocks(
            local, 0, len(self._plane_blocks), jnp.where(self._is_mapped, 0, self._place.counts[1])
        )
        _, face, normal = when(self._is_mapped, in_fan, best)
        normal = self._outward(normal)
        return when(self.is_cylinder, of_cylinder, (self._placed(self._table.polygons[face]), normal))

    def normal_towards(self, point: Array) -> Array:
        """Of the large face that the point is farthest beyond. Zero if it has none."""
        local = matvec(self.solid.axes, point - self.solid.center)
        return self._outward(self._among_blocks(local, 1, _MOST_GUESSED, self._place.counts[1])[2])

    def _support(self, local: Array) -> tuple[Array, Array]:
        """The farthest vertex, before it is scaled, and its place among all the blocks'."""
        place, local = self._place, lax.stop_gradient(local)
        cell = when(self._is_mapped, lambda _: cell_of(local, place.side), jnp.int32(0))
        first, count = self._table.cells[place.first_cell + cell]

        def compare(i: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
            block = place.first_block + first + i
            for k, vertex in enumerate(self._table.blocks[block]):
                found = dot(vertex, local), vertex, block * BLOCK + k
                best = tuple(jnp.where(found[0] > best[0], *both) for both in zip(found, best, strict=True))
            return best

        start = jnp.full((), _NO_SCORE, local.dtype), local, jnp.int32(0)
        return each(int(self._meshes.cells[:, 1].max()), compare, start, limit=count)[1:]

    def _placed(self, unit: Array) -> Array:
        return self.solid.center + vecmat(unit * self._scale, self.solid.axes)

    def _outward(self, normal: Array) -> Array:
        return vecmat(direction(normal, 0 * normal)[0], self.solid.axes)

    def _among_blocks(self, local: Array, is_point: int, most: int, faces: Array) -> _Face:
        def compare(i: Array, best: _Face) -> _Face:
            for k, plane in enumerate(self._plane_blocks[first + i]):
                best = self._better(best, (first + i) * BLOCK + k, plane, local, is_point)
            return best

        first, count = (lax.div(x, np.int32(BLOCK)) for x in (self._place.first_face, faces))
        return each(most, compare, (jnp.full((), _NO_SCORE, local.dtype), jnp.int32(0), local), limit=count)

    def _better(self, best: _Face, face: Array, plane: Array, local: Array, is_point: int) -> _Face:
        normal = plane[:3] * ratio(1, self._scale)
        height = dot(normal, local) - is_point * plane[3]
        score = ratio(height * jnp.abs(height), dot(normal, normal))
        return tuple(jnp.where(score > best[0], *both) for both in zip((score, face, normal), best, strict=True))


class Triangle:
    is_smooth: Array | bool = False
    is_cylinder: Array | bool = False

    def __init__(self, corners: Array) -> None:
        self.corners, self.edges = corners, jnp.roll(corners, -1, 0) - corners
        self.middle, self.extent = corners.sum(0) / 3, norm(self.edges).max()
        self.normal, self.twice_area = direction(cross(self.edges[0], self.edges[1]), corners[0] * 0)

    def farthest(self, toward: Array) -> Array:
        a, b, c = matvec(self.corners, toward)
        return jnp.where((a >= b) & (a >= c), self.corners[0], jnp.where(b >= c, self.corners[1], self.corners[2]))

    def face(self, toward: Array) -> tuple[Array, Array]:
        return self.corners, self.normal
