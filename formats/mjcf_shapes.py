"""Convert MuJoCo's geoms, and the explicit pairs of them."""

import copy
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from jointwise._model import Box, Capsule, ConvexHull, Cylinder, Heightfield, Plane, SceneSpec, Shape, Sphere

from .unsupported import Omissions, is_disabled, label

_RINGS, _SPOKES = 13, 24  # Of the hull that stands for an ellipsoid.


def shape_of(model: Any, g: int, name: str, hulls: dict[int, Any], omissions: Omissions) -> Shape | None:
    """None for a mesh that is only for show. `hulls` keeps those that were made, by mesh."""
    kind, size = mujoco.mjtGeom(model.geom_type[g]).name.removeprefix("mjGEOM_").lower(), model.geom_size[g]
    touches, material = not is_disabled(model, "CONTACT", "CONSTRAINT"), model.geom_matid[g]
    has_own_color = material < 0 or (model.geom_rgba[g, :3] != 0.5).any()
    common = {
        "position": model.geom_pos[g],
        "rotation": model.geom_quat[g],
        "friction": model.geom_friction[g, 0],
        "torsional_friction": model.geom_friction[g, 1] * (model.geom_condim[g] >= 4),
        "rolling_friction": model.geom_friction[g, 2] * (model.geom_condim[g] >= 6),
        "margin": max(model.geom_margin[g], 0),
        "color": np.clip(model.geom_rgba[g] if has_own_color else model.mat_rgba[material], 0, 1),
        "collision_type": model.geom_contype[g] * touches & 0x7FFFFFFF,
        "collision_affinity": model.geom_conaffinity[g] * touches & 0x7FFFFFFF,
        "priority": model.geom_priority[g],
        "slippery": model.geom_condim[g] == 1,
    }
    collides = (
        common["collision_type"] or common["collision_affinity"] or g in model.pair_geom1 or g in model.pair_geom2
    )
    match kind:
        case "plane":
            return Plane(name=name, **common)
        case "sphere":
            return Sphere(size[0], name=name, **common)
        case "capsule":
            return Capsule(size[0], size[1], name=name, **common)
        case "cylinder":
            return Cylinder(size[0], size[1], name=name, **common)
        case "box":
            return Box(size, name=name, **common)
        case "hfield":
            field = model.hfield(model.geom_dataid[g])
            return Heightfield(field.data.astype(float) * field.size[2], field.size[:2], name=name, **common)
        case "ellipsoid":
            if collides:
                omissions.add("ellipsoid geoms", [name], "each collides as a hull, up to 2% within it")
            return ConvexHull(_ball() * size, name=name, **common)
    if not collides:
        return None
    if kind == "sdf":
        omissions.add("sdf geoms", [name], "each collides as its convex hull")
    if (mesh := model.geom_dataid[g]) not in hulls:
        hulls[mesh] = _hull(model, mesh)
    shape = copy.deepcopy(hulls[mesh]).set(**common)
    shape._name = name
    return shape


def _ball() -> np.ndarray:
    down, around = np.meshgrid(np.linspace(0, np.pi, _RINGS)[1:-1], np.arange(_SPOKES) * (2 * np.pi / _SPOKES))
    rings = np.stack([np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)], -1)
    return np.concatenate([rings.reshape(-1, 3), [[0, 0, 1], [0, 0, -1]]])


def _hull(model: Any, mesh: int) -> ConvexHull:
    """Of the vertices that MuJoCo's own hull has, which `maxhullvert` may have thinned."""
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    if (start := model.mesh_graphadr[mesh]) >= 0:
        count = model.mesh_graph[start]
        vertices = vertices[model.mesh_graph[start + 2 + count :][:count]]
    return ConvexHull(vertices, name=label(model, "mesh", mesh))


def add_pairs(model: Any, scene: SceneSpec, geoms: Sequence[str], omissions: Omissions) -> None:
    for p in () if is_disabled(model, "CONTACT", "CONSTRAINT") else range(model.npair):
        friction = model.pair_friction[p] * (model.pair_dim[p] >= np.array([3, 3, 4, 6, 6]))
        if friction[0] != friction[1] or friction[3] != friction[4]:
            omissions.add("friction that differs by direction", [label(model, "pair", p)], "the first holds in all")
        ends = geoms[model.pair_geom1[p]], geoms[model.pair_geom2[p]]
        own = {"friction": friction[0], "torsional_friction": friction[2], "rolling_friction": friction[3]}
        scene.include_collision(*ends, margin=max(model.pair_margin[p], 0), **own)
