"""What cameras and pages draw of a scene: every shape, those that are only for show too, and the lights."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import CAMERA_MODES, NO_PART, Changes
from jointwise.collision import HULL, MESH, SPHERE, MeshData, MeshTables, ShapeAssets, gather
from jointwise.fuse import Table
from jointwise.joints import Forest

from .cameras import Light, MountedCamera
from .items import number_of
from .scene import SceneSpec
from .surfaces import Heightfield
from .textures import Texture
from .variants import every_part

LOOKS = ("color", "texture", "texture_repeat")  # They have arrays only where something can draw their changes.
MOST_GEOMETRY_BYTES = 256 << 20
_MOST_PLANES = 64  # A hull that has more faces is drawn as a mesh, whose tree is faster.


class Lens(NamedTuple):
    """The fixed properties of a camera that shape its rays."""

    pixel_aspect: float = 1.0
    principal_point: tuple[float, ...] = (0.0, 0.0)
    orthographic_height: float = 0.0


class Beam(NamedTuple):
    """The fixed properties of a light that shape its rays."""

    directional: bool = False
    cutoff: float = np.pi
    exponent: float = 0.0
    casts_shadows: bool = True
    target_com: bool = False


class Mount(NamedTuple):
    """How a camera or a light is held."""

    body: int  # -1 is the world.
    mode: int  # Among `CAMERA_MODES`.
    focus: tuple[int, ...] = ()  # The body that it tracks or turns towards, and for a centre of mass those below it.
    beam: Beam = Beam()
    lens: Lens = Lens()
    target: tuple[int, ...] = ()  # Likewise, what a light turns towards.


@dataclass(frozen=True, eq=False)
class Scenery:
    """Its arrays have a row for every shape, and from `holder` on for `every_part`.

    Scenes with equal sceneries share their cameras' kernels.
    """

    body: np.ndarray
    kind: np.ndarray
    collides: np.ndarray
    hidden: np.ndarray
    drawn_size: np.ndarray
    texture_uniform: np.ndarray
    first_height: np.ndarray  # Among the writable ones, or -1.
    holder: np.ndarray  # The shape that stands for it.
    meshes: tuple[MeshData | None, ...]
    surfaces: tuple[MeshData | None, ...]  # What is drawn in place of a hull.
    textures: tuple[Texture, ...]

    def shown(self, collision: bool) -> np.ndarray:
        return self.collides if collision else ~self.hidden

    def drawn(self, collision: bool) -> tuple[tuple[MeshData | None, ...], np.ndarray]:
        """Each part's mesh data, and the `size` of that as a multiple of the part's."""
        meshes = tuple(
            own if collision else other or own for own, other in zip(self.meshes, self.surfaces, strict=True)
        )
        scales = [np.ones(3) if a is b else a.size / b.size for a, b in zip(meshes, self.meshes, strict=True)]  # type: ignore[union-attr]
        return meshes, np.reshape(scales, (-1, 3))

    def as_drawn(self, collision: bool, size: Array, own: Changes) -> tuple[Array, Any]:
        """The shapes' sizes as they are drawn, and whether each is there. `own` is the worlds' own geometry."""
        scales, part = jnp.asarray(self.drawn(collision)[1], size.dtype), own["shapes"].get("part")
        return (size * scales, True) if part is None else (size * scales[part], part != NO_PART)

    def tables(self, used: np.ndarray, meshes: Sequence[MeshData | None], always: bool = False) -> MeshTables:
        """Of these `meshes`, one for each part. Only the shapes that are `used` have any."""
        meshes = [mesh if used[s] else None for mesh, s in zip(meshes, self.holder, strict=True)]
        own = np.where(used, self.kind, SPHERE)[self.holder]
        kinds = np.array([mesh.kind if mesh else kind for mesh, kind in zip(meshes, own, strict=True)], int)
        require_room(meshes)
        count = np.flatnonzero(used[self.holder]).max(initial=-1) + 1  # So that visual shapes change no layout.
        first_height = np.where(used, self.first_height, -1)[:count]
        return gather(kinds[:count], meshes[:count], always)._replace(first_height=first_height)

    @cached_property
    def digest(self) -> bytes:
        arrays = (own.tobytes() for own in vars(self).values() if isinstance(own, np.ndarray))
        meshes = (mesh.digest if mesh else b"-" for mesh in (*self.meshes, *self.surfaces))
        return hashlib.blake2b(b"".join([*arrays, *meshes, *(one._digest for one in self.textures)])).digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scenery) and self.digest == other.digest


def scenery_of(scene: SceneSpec, bodies: dict[str, int]) -> Scenery:
    shapes, paired = list(scene.shapes), {name for pair in scene.pairs for name in pair.shapes}
    distinct: dict[bytes, MeshData] = {}
    parts = every_part(shapes)
    counts = np.array([one.heights.size if isinstance(one, Heightfield) and one.writable else 0 for one in shapes], int)

    def once(mesh: MeshData | None) -> MeshData | None:
        return mesh and distinct.setdefault(mesh.digest, mesh)

    return Scenery(
        body=np.array([bodies[shape.body or ""] for shape in shapes], int),
        kind=np.array([shape._kind for shape in shapes], int),
        collides=np.array([shape._is_solid or shape.name in paired for shape in shapes], bool),
        hidden=np.array([shape.hidden for shape in shapes], bool),
        drawn_size=np.reshape([shape.drawn_size for shape in shapes], (-1, 3)),
        texture_uniform=np.array([shape.texture_uniform for shape in shapes], bool),
        first_height=np.where(counts > 0, counts.cumsum() - counts, -1),
        holder=np.array([s for s, _ in parts], int),
        meshes=tuple(once(part._mesh) for _, part in parts),
        surfaces=tuple(once(part._surface) for _, part in parts),
        textures=scene.textures,
    )


def mount_of(item: MountedCamera | Light, bodies: dict[str, int], forest: Forest) -> Mount:
    body = -1 if item.body is None else number_of(item.body, bodies, "bodies", item)
    if isinstance(item, Light):
        target = -1 if item.target is None else number_of(item.target, bodies, "bodies", item)
        aim = () if target < 0 else _subtree(forest, target) if item.target_com else (target,)
        beam = Beam._make(getattr(item, name) for name in Beam._fields)
        return Mount(body, CAMERA_MODES.index("track" if item.tracks else "fixed"), (body,), beam, target=aim)
    lens = Lens(item.pixel_aspect, tuple(item.principal_point.tolist()), item.orthographic_height)
    mount = Mount(body, CAMERA_MODES.index(item.mode), lens=lens)
    key = "target" if item.mode.startswith("target") else "body"
    if item.mode == "fixed":
        return mount
    if (name := getattr(item, key)) is None and item.mode == "trackcom":
        return mount._replace(focus=tuple(range(len(bodies))))
    if name is None:
        raise ValueError(f"{item} has the mode {item.mode!r}, so it needs a `{key}`.")
    focus = number_of(name, bodies, "bodies", item)
    return mount._replace(focus=_subtree(forest, focus) if item.mode.endswith("com") else (focus,))


def _subtree(forest: Forest, body: int) -> tuple[int, ...]:
    place = int(np.flatnonzero(forest.order == body)[0])
    return tuple(forest.order[place : forest.subtree_ends[place]].tolist())


def assets_of(scenery: Scenery, collision: bool, shown: np.ndarray, own: Table) -> ShapeAssets:
    """The mesh data to cast rays at. Shapes that are not `shown` have none. `own` is the world's own geometry."""
    parts = list(zip(scenery.holder.tolist(), scenery.drawn(collision)[0], strict=True))
    fine = {s for s, mesh in parts if mesh and (mesh.kind == MESH or len(mesh.faces) > _MOST_PLANES)}
    as_mesh = {mesh: MeshData(MESH, mesh.points, mesh.faces) for s, mesh in parts if s in fine and mesh.kind == HULL}  # type: ignore[union-attr]
    meshes = [as_mesh.get(mesh, mesh) if s in fine and mesh else mesh for s, mesh in parts]
    kinds = np.where(np.isin(np.arange(len(shown)), list(fine)), MESH, scenery.kind)
    return ShapeAssets(np.where(shown, kinds, SPHERE), scenery.tables(shown, meshes), own)


def require_room(meshes: Iterable[MeshData | None]) -> None:
    """They become constants of a kernel, in which each distinct one is stored once."""
    if (total := sum(mesh.stored_bytes for mesh in set(meshes) if mesh)) > MOST_GEOMETRY_BYTES:
        raise ValueError(
            f"The scene's hulls, meshes and heightfields would take {total >> 20:,} MB, and at most "
            f"{MOST_GEOMETRY_BYTES >> 20} MB can be stored. Simplify them, or let worlds share parts of one terrain."
        )
