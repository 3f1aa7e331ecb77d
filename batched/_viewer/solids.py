"""The shapes that a page draws: the scene's own, its cars' wheels, and a visor on each character's front."""

from typing import Any

import jax
import numpy as np
from PIL import Image

from jointwise._model import LOOKS, Scenery, Texture, Topology, faces_of
from jointwise._schema import PROPERTIES, CarArrays
from jointwise._solver import WHEELS, Bounds, wheel_mount
from jointwise.collision import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    HEIGHTFIELD,
    HULL,
    MESH,
    PLANE,
    ROUND,
    SPHERE,
    MeshData,
)

from .frames import Frames, drawn_points
from .packing import Channel

_NAMES = {PLANE: "plane", SPHERE: "sphere", CAPSULE: "capsule", BOX: "box", CYLINDER: "cylinder"}
_NAMES |= {ELLIPSOID: "ellipsoid", HULL: "hull", MESH: "mesh", HEIGHTFIELD: "heightfield"}
_MOST_SIDE = 512  # Of a texture, so that a page stays small.


def shown(scenery: Scenery) -> np.ndarray:
    """Whether each shape is drawn at first. Hidden ones stand in for a body that has no others."""
    return ~scenery.hidden | (scenery.collides & ~np.isin(scenery.body, scenery.body[~scenery.hidden]))


def listed(topology: Topology) -> tuple[list[dict[str, Any]], list[dict[str, Any]], dict[str, Channel]]:
    """What never changes of each shape, wheel, visor and part, and the distinct meshes, for a `size` of 1."""
    scenery, constants = topology.scenery, dict(topology.shape_constants)
    looks = {
        name: np.reshape(constants[name], (-1, *PROPERTIES["shapes"][name].shape))[scenery.holder] for name in LOOKS
    }
    looks |= topology.variants.values if topology.variants else {}
    arrays: dict[str, Channel] = {}
    numbers: dict[tuple[MeshData, MeshData], int] = {}

    def number_of(mesh: MeshData, sized_as: MeshData) -> int:
        (vertices, faces), size = mesh.triangles, abs(sized_as.triangles[0]).max(0)
        if (key := (mesh, sized_as)) not in numbers:
            number, vertices = numbers.setdefault(key, len(numbers)), vertices / np.where(size > 0, size, 1)
            arrays[f"vertices{number}"] = Channel(vertices, 1e-5 * float(np.ptp(vertices, axis=0).max()) or 1)
            arrays[f"faces{number}"] = Channel(faces)
            if mesh.texcoords is not None and scenery.textures:
                arrays[f"texcoords{number}"] = Channel(mesh.texcoords.reshape(-1, 2), 1e-4)
        return numbers[key]

    parts, shapes, first_drawn = [{"color": color} for color in looks["color"].round(3).tolist()], [], 0
    for p, (s, mesh) in enumerate(zip(scenery.holder, scenery.meshes, strict=True)):
        if (t := int(looks["texture"][p])) >= 0:
            texture, repeat = scenery.textures[t], looks["texture_repeat"][p].tolist()
            arrays[f"texture{t}"] = arrays.get(f"texture{t}") or _texels(texture)
            parts[p]["texture"] = {
                "number": t,
                "repeat": repeat,
                "isCube": texture.cube,
                "faces": len(faces_of(texture)),
            }
            parts[p]["texture"] |= {
                "isUniform": bool(scenery.texture_uniform[s]),
                "drawnSize": scenery.drawn_size[s].tolist(),
            }
        if mesh and scenery.first_height[s] >= 0:
            points = drawn_points(scenery, s)
            mesh = MeshData(HEIGHTFIELD, mesh.points.reshape(-1, 3)[points], mesh.faces)
            parts[p]["firstHeight"], first_drawn = first_drawn, first_drawn + points.size
        if mesh:
            parts[p] |= {"mesh": number_of(mesh, mesh), "surface": number_of(scenery.surfaces[p] or mesh, mesh)}
    for s, is_shown in enumerate(shown(scenery).tolist()):
        shape = {"body": int(scenery.body[s]), "kind": _NAMES[scenery.kind[s]], "collides": bool(scenery.collides[s])}
        shapes.append(shape | {"isShown": is_shown} | parts[s])
    dark, layout = {"color": [0.2, 0.21, 0.24, 1], "keepsColor": True}, topology.layout
    shapes += [dark | {"kind": "cylinder", "body": body} for body in np.repeat(layout.cars, 4).tolist()]
    shapes += [dark | {"kind": "box", "body": body} for body in layout.characters.tolist()]
    return shapes, parts if topology.variants else [], arrays


def _texels(texture: Texture) -> Channel:
    """A cube's faces stand one above another."""
    faces = [Image.fromarray(face) for face in faces_of(texture)]
    for face in faces:
        face.thumbnail((_MOST_SIDE, _MOST_SIDE))
    return Channel(np.vstack(list(map(np.asarray, faces))))


def every_shape(groups: Any, axis: int) -> dict[str, np.ndarray]:
    """The poses, sizes and any parts of the shapes that may collide, and then of the visual ones."""
    own = [groups[group] for group in ("shapes", "visuals") if group in groups]
    return {name: np.concatenate([group[name] for group in own], axis) for name in own[0]}


def placed(topology: Topology, frames: Frames) -> dict[str, np.ndarray]:
    """The `position`, `rotation` and `size` of each shape, wheel and visor, relative to its body."""
    parts = [every_shape(frames, 2)]
    parts += [_wheels(topology, frames)] if len(topology.layout.cars) else []
    parts += [_visors(topology, frames)] if len(topology.layout.characters) else []
    return {name: np.concatenate([part[name] for part in parts], 2) for name in ("position", "rotation", "size")}


def bounds(topology: Topology, shapes: dict[str, np.ndarray], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper corners of a box around each of these shapes, in its body's axes."""
    position, rotation, size = (shapes[name][..., numbers, :] for name in ("position", "rotation", "size"))
    kind = topology.scenery.kind[numbers, None]
    has_round_ends = (kind == SPHERE) | (kind == CAPSULE)
    half = np.where(np.isin(kind, ROUND), size[..., [0, 0, 1]] * np.where(has_round_ends, (0, 0, 1), 1), size)
    reach = has_round_ends * size[..., :1] + sum(abs(rotated(rotation, half * axis)) for axis in np.eye(3))
    return position - reach, position + reach


def rotated(quaternion: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """JAX would compile for each shape of array, and SciPy would refuse the quaternions of a diverged world."""
    twice = 2 * np.cross(quaternion[..., 1:], vector)
    return vector + quaternion[..., :1] * twice + np.cross(quaternion[..., 1:], twice)


def _around(topology: Topology, frames: Frames, bodies: np.ndarray) -> Any:
    """The `Bounds` of each of these bodies' solid shapes."""
    layout = topology.layout
    boxes = [
        bounds(topology, frames["shapes"], np.flatnonzero((layout.shape_body == b) & layout.shape_solid))
        for b in bodies
    ]
    return Bounds._make(np.stack([pick(box[end], 2) for box in boxes], 2) for end, pick in enumerate((np.min, np.max)))


def _visors(topology: Topology, frames: Frames) -> dict[str, np.ndarray]:
    lower, upper = _around(topology, frames, topology.layout.characters)
    rotation = np.broadcast_to(np.eye(4)[0], (*lower.shape[:-1], 4))
    return {
        "position": lower + (upper - lower) * (0.95, 0.5, 0.8),
        "rotation": rotation,
        "size": (upper - lower) * (0.15, 0.3, 0.03),
    }


def _wheels(topology: Topology, frames: Frames) -> dict[str, np.ndarray]:
    own, around = frames["cars"], _around(topology, frames, topology.layout.cars)
    position, heading = map(np.array, _mounts(CarArrays(**own), around))
    radius, travel = own["wheel_radius"][..., None], own["suspension_range"]
    position[..., 2] -= np.clip(own["suspension_lengths"], radius * travel[..., :1], radius * travel[..., 1:])
    # A quarter turn about X lays the cylinder across the car, and a turn about Z steers it.
    turn = np.arctan2(heading[..., 1], heading[..., 0]) / 2
    rotation = np.stack([np.cos(turn), np.cos(turn), np.sin(turn), np.sin(turn)], -1) / np.sqrt(2)
    # A little wider, or its face would flicker in that of a chassis that it is flush with.
    size = np.stack([radius, own["wheel_width"][..., None] / 2 + radius / 50, 0 * radius], -1)
    wheels = {"position": position, "rotation": rotation, "size": np.broadcast_to(size, position.shape)}
    return {name: x.reshape(*x.shape[:2], -1, x.shape[-1]) for name, x in wheels.items()}


@jax.jit
@jax.vmap  # Over frames,
@jax.vmap  # worlds
@jax.vmap  # and cars.
def _mounts(own: CarArrays, around: Bounds) -> tuple[jax.Array, jax.Array]:
    return jax.vmap(wheel_mount, (None, None, 0))(own, around, WHEELS.astype(np.float32))
