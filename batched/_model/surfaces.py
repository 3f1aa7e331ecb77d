"""Shapes that are given by points: convex hulls, meshes and heightfields."""

from typing import Any, Self

import numpy as np

from jointwise._checks import POSITIVE, Property, Rule
from jointwise.collision import HEIGHTFIELD, HULL, MESH, MeshData, hull_of

from .shapes import Shape

MOST_POINTS, MOST_HULL_VERTICES, MOST_TRIANGLES, MOST_HEIGHTS = 3_000_000, 20_000, 1_000_000, 4097**2
MOST_WRITABLE_HEIGHTS = 1025**2
_LEAST_HEIGHT = 1e-3  # m, for the unit of level ground.
_VERTICES = Property("vertices", (0.0, 0.0, 0.0), "m", "")


class Surface(Shape):
    """All worlds share its points. Its `size` is their largest distance along each axis, and a new one scales them."""

    _mesh: MeshData

    def set(self, **properties: Any) -> Self:
        super().set(**properties)
        if (mesh := self._mesh) and (self.size != mesh.size).any():
            scale = self.size / np.where(mesh.size > 0, mesh.size, 1)
            points, drawn = mesh.points * scale, self._surface
            self._surface = drawn and MeshData(MESH, drawn.points * scale, drawn.faces, drawn.texcoords)
            scaled = (
                hull_of(points, MOST_HULL_VERTICES)
                if mesh.kind == HULL
                else MeshData(mesh.kind, points, mesh.faces, mesh.texcoords)
            )
            self._mesh, self._values["size"] = scaled, scaled.size
        return self

    def _start(self, mesh: MeshData, properties: dict[str, Any]) -> None:
        self._mesh, self._values["size"] = mesh, mesh.size
        self.set(**properties)

    @property
    def _points(self) -> np.ndarray:
        return self._mesh.points.copy()

    def _rows(self, row: Property, given: Any, most: int) -> np.ndarray:
        array = row.as_array(str(self), self._at_most(row.name, given, 3 * most, f"{most:,} rows"))
        if not isinstance(array, np.ndarray) or array.ndim != 2 or array.shape[1] != 3 or not len(array):
            raise ValueError(f"{self}: `{row.name}` must be concrete, with shape (n, 3), not {array.shape}.")
        if not (valid := row.valid(array)).all():
            raise row.refusal(str(self), array[~valid][0])
        return array.astype(row.kind)

    def _at_most(self, name: str, given: Any, numbers: int, limit: str) -> Any:
        """Refuse before anything is copied."""
        if getattr(given, "size", len(given) if isinstance(given, list | tuple) else 0) > numbers:
            raise ValueError(f"{self}: `{name}` can have at most {limit}. Simplify it, or cut it into several shapes.")
        return given


class ConvexHull(Surface):
    """The smallest convex solid around some points. Only those on its surface stay as `vertices`.

    Cameras and pages draw its `surface`, if it is given a `Mesh` for that, and it still collides as its hull.
    """

    _kind = HULL

    def __init__(
        self, vertices: Any, *, name: str | None = None, surface: "Mesh | None" = None, **properties: Any
    ) -> None:
        super().__init__(name, {})
        if not isinstance(surface, Mesh | None):
            raise TypeError(f"{self}: `surface` must be a Mesh, not {type(surface).__name__}.")
        self._surface = None if surface is None else surface._mesh
        points = self._rows(_VERTICES, vertices, MOST_POINTS)
        try:
            mesh = hull_of(points, MOST_HULL_VERTICES)
        except ValueError as error:
            raise ValueError(f"{self} cannot be made: {error}.") from None
        self._start(mesh, properties)

    @property
    def vertices(self) -> np.ndarray:
        """The points on its surface, as rows."""
        return self._points

    def _unit_mass(self) -> tuple[float, np.ndarray, np.ndarray]:
        inside = self._points.mean(0)
        corners = (self._points - inside)[self._mesh.faces]
        volumes, sums = np.linalg.det(corners) / 6, corners.sum(1)
        volume, center = volumes.sum(), volumes @ sums / 4 / volumes.sum()
        spread = np.einsum("t,tki,tkj->ij", volumes, corners, corners) + np.einsum("t,ti,tj->ij", volumes, sums, sums)
        spread = spread / 20 - volume * np.outer(center, center)
        return volume, inside + center, spread.trace() * np.eye(3) - spread


class Mesh(Surface):
    """Triangles, as rows of three numbers of `vertices`. Both sides of each collide.

    Its body must be static, unless the mesh is `visual`. `texcoords` place a texture: (across, down) from its top
    left corner to (1, 1), for each vertex or for each corner of each face.
    """

    _kind = MESH

    def __init__(
        self, vertices: Any, faces: Any, *, name: str | None = None, texcoords: Any = None, **properties: Any
    ) -> None:
        super().__init__(name, {})
        count = len(points := self._rows(_VERTICES, vertices, MOST_POINTS))
        numbers = Rule(
            f"whole numbers below {count}, the number of vertices", lambda x: (x >= 0) & (x < count) & (x % 1 == 0)
        )
        corners = self._rows(Property("faces", (0, 0, 0), "", "", numbers), faces, MOST_TRIANGLES)
        if texcoords is not None:
            shapes = (count, 2), (len(corners), 3, 2)
            if (shape := np.shape(texcoords)) not in shapes:
                raise ValueError(f"{self}: `texcoords` must have shape {shapes[0]} or {shapes[1]}, not {shape}.")
            texcoords = Property("texcoords", np.broadcast_to(0.0, shape), "", "").checked(str(self), texcoords)
            texcoords = texcoords[corners] if texcoords.ndim == 2 else texcoords
        self._start(MeshData(MESH, points, corners, texcoords), properties)

    @property
    def texcoords(self) -> np.ndarray | None:
        """(faces, 3, 2), or None if it has none."""
        return None if self._mesh.texcoords is None else self._mesh.texcoords.copy()

    @property
    def vertices(self) -> np.ndarray:
        """Its points, as rows."""
        return self._points

    @property
    def faces(self) -> np.ndarray:
        """Three numbers of `vertices` for each triangle."""
        return self._mesh.faces.copy()


class Heightfield(Surface):
    """All that is below a grid of `heights`, in metres, with a row for each Y and a column for each X.

    `size` is its half extents along X and Y, about its origin. Its body cannot be dynamic. If it is `writable`,
    each world has its own heights.
    """

    _kind = HEIGHTFIELD

    def __init__(
        self, heights: Any, size: Any, *, name: str | None = None, writable: bool = False, **properties: Any
    ) -> None:
        super().__init__(name, {})
        self._writable = bool(Property("writable", False, "", "").checked(str(self), writable))
        most = MOST_WRITABLE_HEIGHTS if writable else MOST_HEIGHTS
        row, sides = Property("heights", 0.0, "m", ""), Property("size", (1.0, 1.0), "m", "", POSITIVE)
        grid = row.as_array(str(self), self._at_most("heights", heights, most, f"{most:,} numbers"))
        if not isinstance(grid, np.ndarray) or grid.ndim != 2 or min(grid.shape) < 2:
            raise ValueError(
                f"{self}: `heights` must be concrete, with at least 2 rows and 2 columns, not {grid.shape}."
            )
        self._at_most("heights", grid, most, f"{most:,} numbers")
        if not (valid := row.valid(grid)).all():
            raise row.refusal(str(self), grid[~valid][0])
        x, y = sides.checked(str(self), (size, size) if np.ndim(size) == 0 else size)
        level = np.meshgrid(np.linspace(-x, x, grid.shape[1]), np.linspace(-y, y, grid.shape[0]), copy=False)
        self._start(MeshData(HEIGHTFIELD, np.stack([*level, grid], -1), np.zeros((0, 3), int)), properties)

    @property
    def heights(self) -> np.ndarray:
        """With a row for each Y and a column for each X."""
        return self._points[..., 2]

    @property
    def writable(self) -> bool:
        """Whether each world has its own heights."""
        return self._writable


def in_units(xp: Any, heights: Any) -> tuple[Any, Any]:
    """Grids as flat rows within ±1, and their unit. That is a power of two, so they read back as they were written."""
    flat = heights.reshape(*heights.shape[:-2], -1)
    unit = xp.ldexp(xp.ones((), flat.dtype), xp.frexp(xp.maximum(abs(flat).max(-1), _LEAST_HEIGHT))[1])
    return flat / unit[..., None], unit
