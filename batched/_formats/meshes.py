"""Read mesh files, and cut a mesh into the convex parts with which a body that moves can collide."""

import codecs
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from scipy import spatial

from jointwise._checks import POSITIVE, ModelError, Property
from jointwise._model import MOST_POINTS, ConvexHull, Mesh
from jointwise.fuse import remembered

TOLERANCE = 0.05
MOST_PARTS = 256
_MOST_BYTES = 256 << 20
_CONVEX = 0.95  # A part that fills this much of its hull counts as convex.


def convex_parts(
    mesh: str | os.PathLike | Mesh, *, tolerance: float = TOLERANCE, **properties: Any
) -> list[ConvexHull]:
    """Hulls that together have the shape of a mesh file or a `Mesh`, for a concave body that moves.

    Parts that are convex already stay as they are. CoACD cuts the others until none is more concave than `tolerance`,
    which is a part of the mesh's size. That takes seconds, so the result is cached. Each hull gets the `properties`.
    """
    tolerance = Property("tolerance", 1.0, "", "", POSITIVE).checked("`convex_parts`", tolerance).item()
    source = str(mesh)
    try:
        vertices, faces = (mesh.vertices, mesh.faces) if isinstance(mesh, Mesh) else read_mesh(Path(mesh).expanduser())
        parts = decomposed(vertices, faces, tolerance, source)
    except ValueError as error:
        raise ModelError(str(error)) from None
    name = properties.pop("name", None)
    return [ConvexHull(points, name=name and f"{name}_{i}", **properties) for i, points in enumerate(parts)]


def read_mesh(file: Path) -> tuple[np.ndarray, np.ndarray]:
    (mesh,) = _read(file, lambda scene: [scene.to_mesh()], materials=False)
    if not 4 <= len(mesh.vertices) <= MOST_POINTS:
        raise ValueError(f"The mesh {file} has {len(mesh.vertices):,} vertices. It needs from 4 to {MOST_POINTS:,}.")
    return np.asarray(mesh.vertices), np.asarray(mesh.faces)


def read_colored_parts(file: Path) -> list[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """The vertices and faces of each of a file's materials, with its colour if it has one."""
    import trimesh

    by_color: dict[Any, list[Any]] = {}
    for mesh in _read(file, lambda scene: scene.dump(), materials=True):
        if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces):
            color = getattr(getattr(mesh.visual, "material", mesh.visual), "main_color", None)
            key = tuple(color[:3]) if getattr(mesh.visual, "defined", False) and color is not None else None
            by_color.setdefault(key, []).append((mesh.vertices, mesh.faces))
    if not by_color:
        raise ValueError(f"The mesh {file} has no triangles.")
    parts = {color: trimesh.util.append_faces(*zip(*own, strict=True)) for color, own in by_color.items()}
    return [(*part, color and np.divide(color, 255)) for color, part in parts.items()]


def _read(file: Path, take: Callable[[Any], list[Any]], materials: bool) -> list[Any]:
    import trimesh

    if not file.is_file():
        raise ValueError(f"There is no mesh file {file}. Check the path.")
    if file.stat().st_size > _MOST_BYTES:
        raise ValueError(f"The mesh {file} is over {_MOST_BYTES >> 20} MB. Simplify it.")
    kind, resolver = file.suffix[1:].lower(), trimesh.resolvers.FilePathResolver(str(file))
    raw = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    # An OBJ file's own vertices tell its parts apart, also where those touch.
    options: Any = {"process": False, "maintain_order": True} if kind == "obj" and not materials else {}
    try:
        scene = trimesh.load_scene(io.BytesIO(raw), kind, resolver, skip_materials=not materials, **options)
        return take(scene.convert_units("meters") if scene.units else scene)
    except Exception as error:  # Each of its readers fails in its own way.
        raise ValueError(f"The mesh {file} cannot be read ({error}). Save it as STL, OBJ, PLY or COLLADA.") from None


def given_parts(vertices: np.ndarray, faces: np.ndarray) -> list[np.ndarray]:
    """The points of each part if all are convex, and otherwise nothing."""
    pieces = _pieces(vertices, faces)
    return [piece.vertices for piece in pieces] if len(pieces) <= MOST_PARTS and all(map(_is_convex, pieces)) else []


def decomposed(vertices: np.ndarray, faces: np.ndarray, tolerance: float, source: str) -> list[np.ndarray]:
    if parts := given_parts(vertices, faces):
        return parts

    def cut() -> bytes:
        import coacd

        coacd.set_log_level("off")
        found = coacd.run_coacd(coacd.Mesh(vertices, faces), max(tolerance, 0.01), MOST_PARTS, seed=0)
        np.savez(content := io.BytesIO(), *(points for points, _ in found))
        return content.getvalue()

    if not _has_volume(vertices):
        raise ValueError(f"The mesh {source} is flat, so it has no convex parts. Give it some thickness.")
    key = "convex parts", vertices.astype(float).tobytes(), faces.astype(int).tobytes(), tolerance
    with np.load(io.BytesIO(remembered(key, cut))) as stored:
        return [points for points in stored.values() if _has_volume(points)]


def _pieces(vertices: np.ndarray, faces: np.ndarray) -> list[Any]:
    """As the file's own vertices join them. Where those leave them open, as in STL, equal vertices are one."""
    import trimesh

    mesh = trimesh.Trimesh(vertices, faces, process=False)
    if not mesh.is_watertight:
        mesh.merge_vertices()
    groups = trimesh.graph.connected_components(mesh.face_adjacency, nodes=np.arange(len(faces)), engine="scipy")
    return (
        [mesh] * (MOST_PARTS + 1) if len(groups) > MOST_PARTS else list(cast(list, mesh.submesh(groups, repair=False)))
    )


def _is_convex(piece: Any) -> bool:
    if not _has_volume(piece.vertices):
        return False
    corners = (piece.vertices - piece.vertices.mean(0))[piece.faces]
    return (
        abs(np.linalg.det(corners).sum()) / 6 > _CONVEX * spatial.ConvexHull(piece.vertices, qhull_options="QJ").volume
    )


def _has_volume(points: np.ndarray) -> bool:
    return len(points) > 3 and np.linalg.matrix_rank(points - points.mean(0), rtol=1e-5) == 3
