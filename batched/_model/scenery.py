"""What cameras and pages draw of a scene: every shape, those that are only for show too, and the lights."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jointwise._schema import CAMERA_MODES
from jointwise.collision import HULL, MESH, SPHERE, MeshData, ShapeAssets, gather
from jointwise.joints import Forest

from .cameras import Light, MountedCamera
from .items import number_of
from .scene import SceneSpec

MOST_GEOMETRY_BYTES = 256 << 20
_MOST_PLANES = 64  # A hull that has more faces is drawn as a mesh, whose tree is faster.


class Lens(NamedTuple):
    """The fixed properties of a camera that shape its rays."""

    pixel_aspect: float = 1.0
    principal_point: tuple[float, ...] = (0.0, 0.0)
    orthographic_height: float = 0.0


class Mount(NamedTuple):
    """How a camera or a light is held."""

    body: int  # -1 is the world.
    mode: int  # Among `CAMERA_MODES`.
    focus: tuple[int, ...] = ()  # The body that it tracks or turns towards, and for a centre of mass those below it.
    directional: bool = False
    lens: Lens = Lens()


@dataclass(frozen=True, eq=False)
class Scenery:
    """Each array has a row for every shape. Scenes with equal sceneries share their cameras' kernels."""

    body: np.ndarray
    kind: np.ndarray
    collides: np.ndarray
    hidden: np.ndarray
    drawn_size: np.ndarray
    meshes: tuple[MeshData | None, ...]
    surfaces: tuple[MeshData | None, ...]  # What is drawn in place of a hull.

    def shown(self, collision: bool) -> np.ndarray:
        return self.collides if collision else ~self.hidden

    def drawn(self, collision: bool) -> tuple[tuple[MeshData | None, ...], np.ndarray]:
        """Each shape's mesh data, and the `size` of that as a multiple of the shape's."""
        meshes = tuple(
            own if collision else other or own for own, other in zip(self.meshes, self.surfaces, strict=True)
        )
        scales = [np.ones(3) if a is b else a.size / b.size for a, b in zip(meshes, self.meshes, strict=True)]  # type: ignore[union-attr]
        return meshes, np.reshape(scales, (-1, 3))

    @cached_property
    def digest(self) -> bytes:
        arrays = (array.tobytes() for array in (self.body, self.kind, self.collides, self.hidden, self.drawn_size))
        meshes = (mesh.digest if mesh else b"-" for mesh in (*self.meshes, *self.surfaces))
        return hashlib.blake2b(b"".join([*arrays, *meshes])).digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scenery) and self.digest == other.digest


def scenery_of(scene: SceneSpec, bodies: dict[str, int]) -> Scenery:
    shapes, paired = list(scene.shapes), {name for pair in scene.pairs for name in pair.shapes}
    distinct: dict[bytes, MeshData] = {}

    def once(mesh: MeshData | None) -> MeshData | None:
        return mesh and distinct.setdefault(mesh.digest, mesh)

    return Scenery(
        body=np.array([bodies[shape.body or ""] for shape in shapes], int),
        kind=np.array([shape._kind for shape in shapes], int),
        collides=np.array([shape._is_solid or shape.name in paired for shape in shapes], bool),
        hidden=np.array([shape.hidden for shape in shapes], bool),
        drawn_size=np.reshape([shape.drawn_size for shape in shapes], (-1, 3)),
        meshes=tuple(once(shape._mesh) for shape in shapes),
        surfaces=tuple(once(shape._surface) for shape in shapes),
    )


def mount_of(item: MountedCamera | Light, bodies: dict[str, int], forest: Forest) -> Mount:
    body = -1 if item.body is None else number_of(item.body, bodies, "bodies", item)
    if isinstance(item, Light):
        return Mount(body, CAMERA_MODES.index("track" if item.tracks else "fixed"), (body,), item.directional)
    lens = Lens(item.pixel_aspect, tuple(item.principal_point.tolist()), item.orthographic_height)
    mount, key = (
        Mount(body, CAMERA_MODES.index(item.mode), lens=lens),
        "target" if item.mode.startswith("target") else "body",
    )
    if item.mode == "fixed":
        return mount
    if (name := getattr(item, key)) is None and item.mode == "trackcom":
        return mount._replace(focus=tuple(range(len(bodies))))
    if name is None:
        raise ValueError(f"{item} has the mode {item.mode!r}, so it needs a `{key}`.")
    focus = [number_of(name, bodies, "bodies", item)]
    if item.mode.endswith("com"):
        place = int(np.flatnonzero(forest.order == focus[0])[0])
        focus = forest.order[place : forest.subtree_ends[place]].tolist()
    return mount._replace(focus=tuple(focus))


def assets_of(scenery: Scenery, collision: bool, shown: np.ndarray) -> ShapeAssets:
    """The mesh data to cast rays at. Shapes that are not `shown` have none."""
    as_mesh: dict[MeshData, MeshData] = {}

    def drawn(mesh: MeshData | None) -> MeshData | None:
        if mesh is None or mesh.kind != HULL or len(mesh.faces) <= _MOST_PLANES:
            return mesh
        return as_mesh.setdefault(mesh, MeshData(MESH, mesh.points, mesh.faces))

    meshes = [drawn(mesh) if wanted else None for mesh, wanted in zip(scenery.drawn(collision)[0], shown, strict=True)]
    kinds = np.array([mesh.kind if mesh else kind for mesh, kind in zip(meshes, scenery.kind, strict=True)])
    require_room(meshes)
    return ShapeAssets(kinds := np.where(shown, kinds, SPHERE), gather(kinds, meshes))


def require_room(meshes: Iterable[MeshData | None]) -> None:
    """They become constants of a kernel, in which each distinct one is stored once."""
    if (total := sum(mesh.stored_bytes for mesh in set(meshes) if mesh)) > MOST_GEOMETRY_BYTES:
        raise ValueError(
            f"The scene's hulls, meshes and heightfields would take {total >> 20:,} MB, and at most "
            f"{MOST_GEOMETRY_BYTES >> 20} MB can be stored. Simplify them, or let worlds share parts of one terrain."
        )
