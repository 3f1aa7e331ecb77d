"""The geometry of hulls, meshes and heightfields, which all worlds share.

Points are stored within ±1, and a shape's `size` scales them, so that can differ by world.
"""

import hashlib
import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ._geometry import BOX, CAPSULE, CYLINDER, ELLIPSOID, HEIGHTFIELD, HULL, MESH, SPHERE
from ._hull_tables import BLOCK, CORNERS, bounds, hull_tables, in_blocks, one_cell, padded

MOST_IN_LEAF = 4


class MeshData:
    """One shape's points. A heightfield's are a grid of them, and it has no `faces` here. It never changes."""

    def __init__(self, kind: int, points: np.ndarray, faces: np.ndarray, texcoords: np.ndarray | None = None) -> None:
        self.kind, self.points, self.faces, self.texcoords = kind, points, faces, texcoords
        self.size = np.abs(points).reshape(-1, 3).max(0)

    def __deepcopy__(self, memo: Any) -> "MeshData":
        return self

    @cached_property
    def digest(self) -> bytes:
        parts = np.array([self.kind, *self.points.shape]), self.points, self.faces, self.texcoords
        return hashlib.blake2b(b"".join(part.tobytes() for part in parts if part is not None)).digest()

    @property
    def stored_bytes(self) -> int:
        """About what its tables take, in single precision."""
        if self.kind == HEIGHTFIELD:
            return 4 * self.points[..., 2].size
        return 12 * len(self.points) + (100 + 12 * CORNERS if self.kind == HULL else 56) * len(self.faces)

    @cached_property
    def triangles(self) -> tuple[np.ndarray, np.ndarray]:
        if self.kind != HEIGHTFIELD:
            return self.points, self.faces
        rows, columns, _ = self.points.shape
        first = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
        return self.points.reshape(-1, 3), (first + np.array([0, 1, columns + 1, 0, columns + 1, columns])).reshape(
            -1, 3
        )

    @cached_property
    def tables(self) -> dict[str, np.ndarray]:
        """Its rows of `MeshTables`."""
        if self.kind == HEIGHTFIELD:
            return {"heights": self.unit_points[..., 2].ravel()}
        if self.kind == HULL:
            return hull_tables(self.unit_points, self.faces, _neighbours(self.faces)[0])
        return self._tree[0]

    @property
    def unit_points(self) -> np.ndarray:
        return self.points / np.where(self.size > 0, self.size, 1)

    @property
    def stored_faces(self) -> np.ndarray:
        """For each of a mesh's rows of `triangles`, its number among `faces`."""
        return self._tree[1]

    @cached_property
    def _tree(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        return _mesh_tables(self.unit_points, self.faces)


class Place(NamedTuple):
    """Where each shape's rows are. A heightfield counts its rows and columns, and a mesh its leaves and their size."""

    first: np.ndarray  # Vertex, height, or point of a mesh.
    first_face: np.ndarray  # Plane or triangle.
    first_node: np.ndarray
    counts: np.ndarray  # (shapes, 2): for a hull, its vertices and faces.
    middle: np.ndarray  # A point inside a hull.
    first_run: np.ndarray
    first_cell: np.ndarray
    first_block: np.ndarray
    first_fan_face: np.ndarray
    side: np.ndarray  # Of a hull's cube map, in cells. Zero if it has none.
    kind: np.ndarray


class MeshTables(NamedTuple):
    places: Place
    vertices: np.ndarray
    planes: np.ndarray  # (faces, 4): the outward normal, and its product with the face's points.
    polygons: np.ndarray  # (faces, CORNERS, 3), in order around each. One with fewer repeats its last.
    runs: np.ndarray  # `_hull_tables` explains these five.
    cells: np.ndarray
    blocks: np.ndarray
    fans: np.ndarray
    fan_faces: np.ndarray
    heights: np.ndarray
    points: np.ndarray
    triangles: np.ndarray  # (triangles, 6): the corners, and across each edge the far corner of its neighbour.
    nodes: np.ndarray  # (nodes, 2, 3): the bounds of a complete binary tree, whose root is node 1.
    bases: np.ndarray  # For each shape: how far a heightfield reaches below its origin, or 0 for without end.
    first_height: np.ndarray  # For each shape: where its heights start among the world's own, or -1 if they are here.


def hull_of(points: np.ndarray, most: int = 8) -> MeshData:
    """Raises ValueError if the points have no volume, or if over `most` of them are on its surface."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(points, qhull_options=f"TA{most}")  # It stops once it has added that many.
    except QhullError:
        raise ValueError("its vertices lie in one plane, so it has no volume. Give it some thickness") from None
    if len(hull.vertices) > most:
        raise ValueError(f"over {most:,} of its vertices are on its surface. Simplify the mesh")
    if len(hull.vertices) < len(points):  # So that its own vertices give the same hull again, to the last bit.
        return hull_of(points[np.sort(hull.vertices)], most)
    a, b, c = points[hull.simplices].swapaxes(0, 1)
    inward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(1) < 0
    return MeshData(HULL, points, np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices))


def gather(kinds: np.ndarray, meshes: Sequence[MeshData | None], always: bool = False) -> MeshTables:
    """Each distinct mesh is stored once. With any, or `always`, boxes and capsules' cores are hulls too."""
    shapes = {"vertices": (3,), "planes": (4,), "polygons": (CORNERS, 3), "heights": (), "points": (3,)}
    shapes |= {"nodes": (2, 3), "runs": (2, 3), "blocks": (BLOCK, 3)}
    of_integers = {"triangles": (6,), "cells": (2,), "fans": (2,), "fan_faces": ()}
    parts = {
        name: [np.zeros((0, *row), np.int32 if name in of_integers else float)]
        for name, row in (shapes | of_integers).items()
    }
    lengths, known = dict.fromkeys(parts, 0), {}

    def add(kind: int, mesh: MeshData | None) -> list[Any]:
        tables = mesh.tables if mesh else _primitive_tables(kind)
        own, face = {MESH: ("points", "triangles"), HEIGHTFIELD: ("heights",) * 2}.get(kind, ("vertices", "planes"))
        counts, middle = (len(tables[own]), len(tables[face])), np.zeros(3)
        if mesh and kind == HEIGHTFIELD:
            counts = mesh.points.shape[:2]
        elif kind == MESH:
            counts = len(tables["nodes"]) // 2, 2 * len(tables[face]) // len(tables["nodes"])
        else:
            middle = tables["vertices"].mean(0)
        place = [lengths[own], lengths[face], lengths["nodes"], counts, middle]
        place += [*(lengths[name] for name in ("runs", "cells", "blocks", "fan_faces"))]
        place += [math.isqrt(len(tables.get("cells", ())) // 6), kind]
        for name, rows in tables.items():
            parts[name].append(rows)
            lengths[name] += len(rows)
        return place

    places, always = [], always or ELLIPSOID in kinds
    for kind, mesh in zip(kinds.tolist(), meshes, strict=True) if always or any(meshes) else ():
        if (key := mesh.digest if mesh else kind) not in known:
            known[key] = add(kind, mesh)
        places.append(known[key])
    columns = map(np.array, zip(*places, strict=True)) if places else [np.zeros(0, int)] * len(Place._fields)
    tables = {name: np.concatenate(rows) for name, rows in parts.items()}
    return MeshTables(Place(*columns), **tables, bases=np.zeros(len(kinds)), first_height=np.full(len(kinds), -1))


def _primitive_tables(kind: int) -> dict[str, np.ndarray]:
    if kind == BOX:
        return hull_of(np.array(list(itertools.product((-1.0, 1.0), repeat=3)))).tables
    ends = np.array([[0, 0, -1.0], [0, 0, 1.0]])[: 2 if kind in (CAPSULE, CYLINDER) else 1] * (
        kind not in (SPHERE, ELLIPSOID)
    )
    faces = {"planes": np.zeros((BLOCK, 4)), "polygons": in_blocks(padded(ends)[None])}
    return {"vertices": ends, "runs": bounds(ends), **faces, **one_cell(ends)}


def _neighbours(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Across each edge, from a corner to the next: another triangle, and its far corner. If none, the edge's own."""
    starts, ends = faces.ravel().astype(np.int64), np.roll(faces, -1, 1).ravel().astype(np.int64)
    keys = np.minimum(starts, ends) << 32 | np.maximum(starts, ends)
    order, twin = np.argsort(keys, kind="stable"), np.arange(len(keys))
    same = keys[order[1:]] == keys[order[:-1]]
    twin[order[1:][same]], twin[order[:-1][same]] = order[:-1][same], order[1:][same]
    far = np.where(twin == np.arange(len(keys)), starts, np.roll(faces, -2, 1).ravel()[twin])
    return (twin // 3).reshape(-1, 3), far.reshape(-1, 3)


def _mesh_tables(points: np.ndarray, faces: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Equal points are merged, since STL and its like repeat them. Some triangles come twice, to fill the tree."""
    points, merged = np.unique(points, axis=0, return_inverse=True)
    faces = merged.ravel()[faces]
    faces = faces[kept := np.sort(np.unique(np.sort(faces, 1), axis=0, return_index=True)[1])]
    triangles = np.hstack([faces, _neighbours(faces)[1]])
    depth = max(int(np.ceil(np.log2(len(faces) / MOST_IN_LEAF))), 0)
    total = -(-len(faces) // 2**depth) << depth
    order, centers = np.arange(total) * len(faces) // total, points[faces].mean(1).astype(np.float32)
    for level in range(depth):
        order = order.reshape(2**level, -1)
        own = centers[order]
        along = np.take_along_axis(own, np.ptp(own, axis=1).argmax(1)[:, None, None], 2)[..., 0]
        order = np.take_along_axis(order, np.argpartition(along, order.shape[1] // 2, 1), 1)
    corners = points[faces[order.ravel()]].reshape(2**depth, -1, 3)
    levels = [np.stack([corners.min(1), corners.max(1)], 1)]
    for _ in range(depth):
        twins = levels[0].reshape(-1, 4, 3)
        levels.insert(0, np.stack([twins.min(1), twins.max(1)], 1))
    tables = {"points": points, "triangles": triangles[order.ravel()], "nodes": np.concatenate([levels[0], *levels])}
    return tables, kept[order.ravel()]
