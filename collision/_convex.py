"""Any convex shape as a core, which is known by its farthest points and its faces, and a radius around that."""

from collections.abc import Callable
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import cross, direction, dot, matvec, norm, ratio, vecmat

from ._cylinders import facing_piece, farthest
from ._geometry import CAPSULE, CYLINDER, ELLIPSOID, SPHERE, Solid
from ._mesh_data import CORNERS, MeshTables

_AROUND = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(CORNERS) * (2 * np.pi / CORNERS)])
_NO_SCORE = -1e30


class Core(Protocol):
    middle: Array  # A point inside.
    extent: Array  # About its largest distance from there.
    is_smooth: Array | bool  # It has no faces and no corners, so it touches at one point.

    def farthest(self, toward: Array) -> Array: ...

    def face(self, toward: Array) -> tuple[Array, Array]:
        """The corners of the face that looks most nearly this way, and its normal, which is zero for a line."""
        ...


class ShapeAssets:
    """The scene's `MeshTables` as tables, and each shape's kind."""

    def __init__(self, kinds: np.ndarray, meshes: MeshTables) -> None:
        self.kinds, self.meshes, self.kind, self.table = kinds, meshes, Table.constant(kinds), Table.constant(meshes)

    def most(self, *kinds: int) -> list[int]:
        """The largest `counts` among shapes of these kinds."""
        return self.meshes.places.counts[np.isin(self.kinds, kinds)].max(0).tolist()


class Convex:
    def __init__(self, assets: ShapeAssets, shape: Array, solid: Solid) -> None:
        kind, self._table, self._solid = assets.kind[shape], assets.table, solid
        self._place, self._most = assets.table.places[shape], (len(assets.meshes.vertices), len(assets.meshes.planes))
        self.is_point, rounded = kind == SPHERE, (kind == SPHERE) | (kind == CAPSULE)
        self._is_cylinder = (kind == CYLINDER) if CYLINDER in assets.kinds else False
        self.is_smooth = (kind == ELLIPSOID) if ELLIPSOID in assets.kinds else False
        self.radius = jnp.where(rounded, solid.size[0], 0)
        self._scale = jnp.where(rounded, solid.size[1], solid.size)
        self.middle, self.extent = self._placed(self._place.middle), norm(solid.size)

    def farthest(self, toward: Array) -> Array:
        local = matvec(self._solid.axes, toward) * self._scale

        def compare(i: Array, best: tuple[Array, Array]) -> tuple[Array, Array]:
            vertex = self._table.vertices[self._place.first + i]
            wins = (score := dot(vertex, local)) > best[0]
            return jnp.where(wins, score, best[0]), jnp.where(wins, vertex, best[1])

        start = jnp.full((), _NO_SCORE, local.dtype), local
        point = self._placed(each(self._most[0], compare, start, limit=self._place.counts[0])[1])
        point = when(self.is_smooth, lambda _: self._placed(direction(local, 0 * local)[0]), point)
        return when(self._is_cylinder, lambda _: self._solid.center + farthest(self._solid, toward, False), point)

    def each_vertex(self, toward: Array, body: Callable[[Array], None]) -> None:
        """A smooth shape has one: its farthest point this way."""

        def visit(i: Array) -> None:
            vertex = self._placed(self._table.vertices[self._place.first + i])
            body(when(self.is_smooth, lambda _: self.farthest(toward), vertex))

        each(self._most[0], visit, limit=self._place.counts[0])

    def face(self, toward: Array) -> tuple[Array, Array]:
        def of_cylinder(_: object) -> tuple[Array, Array]:
            piece = facing_piece(self._solid, toward)
            spokes = jnp.where(piece.is_disc, _AROUND, np.sign(_AROUND)).astype(toward.dtype) * piece.extents
            return piece.center + vecmat(spokes, piece.sides), jnp.where(piece.is_disc, self._solid.axes[2], 0)

        face, normal = self._best_face(toward, 0)
        return when(self._is_cylinder, of_cylinder, (self._placed(self._table.polygons[face]), normal))

    def normal_towards(self, point: Array) -> Array:
        """Of the face that the point is farthest beyond. Zero if it has none."""
        return self._best_face(point - self._solid.center, 1)[1]

    def _placed(self, unit: Array) -> Array:
        return self._solid.center + vecmat(unit * self._scale, self._solid.axes)

    def _best_face(self, vector: Array, is_point: int) -> tuple[Array, Array]:
        shrink = ratio(1, self._scale)
        local, first = matvec(self._solid.axes, vector), self._place.first_face

        def compare(i: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
            plane = self._table.planes[first + i]
            normal = plane[:3] * shrink
            height = dot(normal, local) - is_point * plane[3]
            score = ratio(height * jnp.abs(height), dot(normal, normal))
            return tuple(jnp.where(score > best[0], *both) for both in zip((score, i, normal), best, strict=True))

        start = jnp.full((), _NO_SCORE, local.dtype), jnp.int32(0), local
        _, face, normal = each(self._most[1], compare, start, limit=self._place.counts[1])
        return first + face, vecmat(direction(normal, 0 * normal)[0], self._solid.axes)


class Triangle:
    is_smooth: Array | bool = False

    def __init__(self, corners: Array) -> None:
        self.corners, self.edges = corners, jnp.roll(corners, -1, 0) - corners
        self.middle, self.extent = corners.sum(0) / 3, norm(self.edges).max()
        self.normal, self.twice_area = direction(cross(self.edges[0], self.edges[1]), corners[0] * 0)

    def farthest(self, toward: Array) -> Array:
        a, b, c = matvec(self.corners, toward)
        return jnp.where((a >= b) & (a >= c), self.corners[0], jnp.where(b >= c, self.corners[1], self.corners[2]))

    def face(self, toward: Array) -> tuple[Array, Array]:
        return self.corners, self.normal
