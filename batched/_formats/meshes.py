"""Read mesh files, and cut a mesh into the convex parts with which a body that moves can collide."""

import codecs
import io
import os
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any, cast

import numpy as np
from scipy import spatial

from jointwise._checks import POSITIVE, ModelError, Property
from jointwise._model import MOST_POINTS, ConvexHull, Mesh, Texture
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
    (mesh,) = _read(file, lambda scene: [scene.to_mesh()], None)
    if not 4 <= len(mesh.vertices) <= MOST_POINTS:
        raise ValueError(f"The mesh {file} has {len(mesh.vertices):,} vertices. It needs from 4 to {MOST_POINTS:,}.")
    return np.asarray(mesh.vertices), np.asarray(mesh.faces)


def read_colored_parts(file: Path, warn: Callable[[str], None]) -> list[tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    """The vertices and faces of each of a file's materials, with the properties that give a `Mesh` its look.

    `warn` is told of each material file or image that is missing.
    """
    import trimesh

    by_look: dict[Any, list[Any]] = {}

    def with_looks(scene: Any) -> list[Any]:
        return [(_look(one.visual), one) for one in scene.dump() if isinstance(one, trimesh.Trimesh) and len(one.faces)]

    for key, mesh in _read(file, with_looks, _resolver(file, warn)):
        by_look.setdefault(key, []).append(mesh)
    if not by_look:
        raise ValueError(f"The mesh {file} has no triangles.")
    parts = []
    for (color, texture, is_mapped), own in by_look.items():
        look: dict[str, Any] = {"color": color and np.divide(color, 255), "texture": texture}
        if is_mapped:  # Files count upwards from the image's bottom.
            look["texcoords"] = np.concatenate([mesh.visual.uv[:, :2] for mesh in own]) * (1, -1) + (0, 1)
        parts.append((*trimesh.util.append_faces([mesh.vertices for mesh in own], [mesh.faces for mesh in own]), look))
    return parts


def _look(visual: Any) -> tuple[tuple[int, ...] | None, Texture | None, bool]:
    """The colour, the texture, and whether it has texture coordinates."""
    material, uv = getattr(visual, "material", visual), getattr(visual, "uv", None)
    is_mapped = uv is not None and len(uv) == len(visual.mesh.vertices) and bool(np.isfinite(uv).all())
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    # Where a file has no image, trimesh makes up one of 2 x 2 pixels.
    if is_mapped and image and (image.format or image.size != (2, 2)):
        tint = getattr(material, "baseColorFactor", None)
        return (255,) * 3 if tint is None else tuple(tint[:3]), Texture(np.asarray(image.convert("RGB"))), True
    color = getattr(material, "main_color", None)
    return tuple(color[:3]) if getattr(visual, "defined", False) and color is not None else None, None, is_mapped


def _resolver(file: Path, warn: Callable[[str], None]) -> Any:
    """trimesh's own looks only below the mesh's folder, and its readers pass over what it cannot find."""
    from trimesh.resolvers import FilePathResolver

    class Resolver(FilePathResolver):
        def __init__(self) -> None:
            self.parent, self.file_path, self.file_name = str(file.parent), str(file), file.name

        def get(self, name: str) -> bytes:
            given = PureWindowsPath(name.strip())  # It takes either kind of slash.
            for path in (file.parent / given.as_posix(), file.parent / given.name):
                if path.is_file() and path.stat().st_size <= _MOST_BYTES:
                    return path.read_bytes()
            warn(f"The mesh {file} names {name.strip()}, which is missing or over {_MOST_BYTES >> 20} MB.")
            raise FileNotFoundError(name)

    return Resolver()


def _read(file: Path, take: Callable[[Any], list[Any]], materials: Any) -> list[Any]:
    """`materials` finds the files of those, or is None if they are not wanted."""
    import trimesh

    if not file.is_file():
        raise ValueError(f"There is no mesh file {file}. Check the path.")
    if file.stat().st_size > _MOST_BYTES:
        raise ValueError(f"The mesh {file} is over {_MOST_BYTES >> 20} MB. Simplify it.")
    kind, resolver = file.suffix[1:].lower(), materials or trimesh.resolvers.FilePathResolver(str(file))
    raw = file.read_bytes().removeprefix(codecs.BOM_UTF8)
    # An OBJ file's own vertices tell its parts apart, also where those touch.
    options: Any = {"process": False, "maintain_order": True} if kind == "obj" and materials is None else {}
    try:
        scene = trimesh.load_scene(io.BytesIO(raw), kind, resolver, skip_materials=materials is None, **options)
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
