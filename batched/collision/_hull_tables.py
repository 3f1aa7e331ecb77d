"""The tables of one convex hull: its faces, and what spares a search of a fine one from reading all its points.

Directions are sorted into the square *cells* of a cube map. Each cell lists, in *blocks*, the vertices that are
farthest along any of its directions. A vertex's *fan* is the faces that meet in it.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.spatial import ratio

CORNERS = 6  # Of a face, for finding contacts. One with more keeps those that span the most area.
BLOCK, RUN = 8, 32  # Vertices or faces that are read at once, and vertices that share a bounding box.
_MOST_UNMAPPED = 32  # Vertices. Up to here, reading them all is as fast as a cube map.
_FLAT = 1e-4  # Triangles whose planes differ by less are one face.
_SQUARE = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


def hull_tables(points: np.ndarray, triangles: np.ndarray, across: np.ndarray) -> dict[str, np.ndarray]:
    """`across` has each triangle's three neighbours."""
    planes, groups = _faces(points, triangles, across.tolist())
    members = [np.unique(triangles[group]) for group in groups]
    polygons = [
        padded(points[triangles[group[0]]] if len(group) == 1 else _outline(points[own], plane[:3]))
        for group, own, plane in zip(groups, members, planes, strict=True)
    ]
    order = _by_place(points, np.arange(len(points)))
    tables = {"vertices": points[order], "runs": bounds(points[order])}
    tables |= {"planes": in_blocks(planes), "polygons": in_blocks(np.array(polygons))}
    if len(points) <= _MOST_UNMAPPED:
        return tables | one_cell(points)
    cells, listed = _cube_map(points)
    fans, fan_faces = _fans(points, planes, members)
    return tables | {"cells": cells, "blocks": points[listed], "fans": fans[listed.ravel()], "fan_faces": fan_faces}


@jax.jit
def cell_of(toward: Array, side: Array) -> Array:
    x, y, z = jnp.abs(toward)
    axis = jnp.where((x >= y) & (x >= z), 0, jnp.where(y >= z, 1, 2))
    turned = jnp.where(axis == 0, toward, jnp.where(axis == 1, jnp.roll(toward, -1), jnp.roll(toward, -2)))
    across = (ratio(turned[1:], jnp.abs(turned[0])) + 1) * (side.astype(toward.dtype) / 2)
    u, v = jnp.clip(across.astype(np.int32), 0, side - 1)
    return (((2 * axis + (turned[0] < 0)) * side + u) * side + v).astype(np.int32)


def one_cell(points: np.ndarray) -> dict[str, np.ndarray]:
    """For all directions. Such a hull has no fans, since its faces are few too."""
    blocks = in_blocks(points).reshape(-1, BLOCK, 3)
    return {"cells": np.array([[0, len(blocks)]]), "blocks": blocks, "fans": np.zeros((BLOCK * len(blocks), 2), int)}


def in_blocks(rows: np.ndarray) -> np.ndarray:
    return padded(rows, -(-len(rows) // BLOCK) * BLOCK)


def padded(rows: np.ndarray, count: int = CORNERS) -> np.ndarray:
    """With copies of the last."""
    return rows[np.minimum(np.arange(count), len(rows) - 1)]


def bounds(points: np.ndarray) -> np.ndarray:
    """The middle and the half extents of each run."""
    lower, upper = (extreme.reduceat(points, np.arange(0, len(points), RUN)) for extreme in (np.minimum, np.maximum))
    return np.stack([upper + lower, upper - lower], 1) / 2


def _faces(points: np.ndarray, triangles: np.ndarray, across: list[list[int]]) -> tuple[np.ndarray, list[list[int]]]:
    """Their planes and triangles, the largest first. A face is a triangle with all others that lie in its plane."""
    a, b, c = points[triangles].swapaxes(0, 1)
    normals = np.cross(b - a, c - a)
    areas = np.linalg.norm(normals, axis=1)
    normals /= np.maximum(areas, 1e-300)[:, None]
    heights, others = (normals * a).sum(1), triangles[across]

    def in_plane(seed: Any, triangle: Any, corners: np.ndarray) -> Any:
        depths = heights[seed][..., None] - (points[corners] * normals[seed][..., None, :]).sum(-1)
        return (depths.max(-1) < _FLAT) & ((normals[triangle] * normals[seed]).sum(-1) >= 0)

    spreads = in_plane(np.arange(len(a))[:, None], across, others).any(1).tolist()
    free, groups = [True] * len(a), []
    for seed in np.argsort(-areas, kind="stable").tolist():
        if free[seed] and areas[seed] >= 1e-12:
            groups.append(group := [seed])
            free[seed] = False
            for triangle in group if spreads[seed] else ():
                for other in across[triangle]:
                    if free[other] and in_plane(seed, other, triangles[other]):
                        free[other] = False
                        group.append(other)
    groups.sort(key=lambda group: -sum(areas[triangle] for triangle in group))
    seeds = [group[0] for group in groups]
    return np.column_stack([normals[seeds], heights[seeds]]), groups


def _outline(corners: np.ndarray, normal: np.ndarray) -> np.ndarray:
    from scipy.spatial import ConvexHull

    corners = corners[ConvexHull(np.delete(corners, np.abs(normal).argmax(), 1)).vertices]
    while len(corners) > CORNERS:
        ears = np.cross(np.roll(corners, 1, 0) - corners, np.roll(corners, -1, 0) - corners)
        corners = np.delete(corners, np.abs(ears @ normal).argmin(), 0)
    return corners


def _by_place(points: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """An order in which each run is compact."""
    if len(chosen) <= RUN:
        return chosen
    chosen = chosen[np.argsort(points[chosen, np.ptp(points[chosen], axis=0).argmax()], kind="stable")]
    return np.concatenate([_by_place(points, part) for part in np.split(chosen, [-(-len(chosen) // (2 * RUN)) * RUN])])


def _cube_map(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's first block and their number, and each block's vertices.

    Face 2k looks along axis k and face 2k + 1 against it. Cells are halved until there is one for every few vertices. A
    vertex is dropped from one where a single other is as far along all four of its corners.
    """
    face, vertex = np.indices((6, len(points))).reshape(2, -1)
    place, side = np.zeros((len(face), 2), int), 1
    turned = np.stack([np.roll(points, -(k // 2), 1) * ((-1) ** k, 1, 1) for k in range(6)])
    while True:
        cell = (face * side + place[:, 0]) * side + place[:, 1]
        order = np.argsort(cell, kind="stable")
        cell, face, vertex, place = cell[order], face[order], vertex[order], place[order]
        own, starts = turned[face, vertex], np.flatnonzero(np.diff(cell, prepend=-1))
        scores = own[:, :1] + (((place[:, None] + _SQUARE) * (2 / side) - 1) @ own[:, 1:, None])[..., 0]
        kept = np.ones(len(cell), bool)
        for score in (*scores.T, scores.sum(1)):
            is_best = score == np.maximum.reduceat(score, starts)[cell]
            best = np.maximum.reduceat(np.where(is_best, np.arange(len(cell)), 0), starts)[cell]
            kept &= (scores > scores[best]).any(1) | (best == np.arange(len(cell)))
        cell, face, vertex, place = cell[kept], face[kept], vertex[kept], place[kept]
        if 6 * side * side * 4 >= len(points):
            break
        face, vertex, side = face.repeat(4), vertex.repeat(4), 2 * side
        place = (2 * place[:, None] + _SQUARE).reshape(-1, 2)
    sizes = np.bincount(cell)
    counts = -(-sizes // BLOCK)
    firsts, owner = np.cumsum(counts) - counts, np.repeat(np.arange(len(sizes)), counts * BLOCK)
    within = np.minimum(np.arange(len(owner)) - BLOCK * firsts[owner], sizes[owner] - 1)
    return np.stack([firsts, counts], 1), vertex[(np.cumsum(sizes) - sizes)[owner] + within].reshape(-1, BLOCK)


def _fans(points: np.ndarray, planes: np.ndarray, members: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's first entry and their number, and the entries. A vertex of slivers alone gets the nearest face."""
    vertex, face = np.concatenate(members), np.repeat(np.arange(len(members)), list(map(len, members)))
    alone = np.setdiff1d(np.arange(len(points)), vertex)
    nearest = (points[alone] @ planes[:, :3].T - planes[:, 3]).argmax(1)
    vertex, face = np.append(vertex, alone), np.append(face, nearest)
    counts = np.bincount(vertex)
    return np.stack([np.cumsum(counts) - counts, counts], 1), face[np.argsort(vertex, kind="stable")]
