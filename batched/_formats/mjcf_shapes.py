"""Convert MuJoCo's geoms, and the explicit pairs of them."""

import copy
from collections.abc import Sequence
from itertools import product
from typing import Any

import mujoco
import numpy as np

from jointwise._model import (
    Box,
    Capsule,
    ContactPair,
    ConvexHull,
    Cylinder,
    Ellipsoid,
    Heightfield,
    Mesh,
    Plane,
    SceneSpec,
    Shape,
    Sphere,
    give_surface,
    name_shape,
)

from .meshes import TOLERANCE, decomposed
from .unsupported import Omissions, is_disabled, label, word


class ShapeConverter:
    """`made` has each geom's shapes, and `pairs` each explicit pair's. A mesh that is cut up gives several."""

    def __init__(self, model: Any, names: Sequence[str], decompose: bool, omissions: Omissions) -> None:
        self._model, self._names, self._decompose, self._omissions = model, names, decompose, omissions
        self._hulls: dict[int, list[ConvexHull]] = {}
        self._meshes: dict[int, Mesh | None] = {}
        self.made: dict[int, list[str]] = {}
        self.pairs: dict[int, list[ContactPair]] = {}

    def shapes(self, g: int) -> list[Shape]:
        shapes, properties = self._bare(g), _properties(self._model, g)
        for i, shape in enumerate(shapes):
            name_shape(shape, self._names[g] + f"/{i + 1}" * (i > 0))
            shape.set(**properties)
        self.made[g] = [shape.name for shape in shapes]
        return shapes

    def add_pairs(self, scene: SceneSpec) -> None:
        model = self._model
        for p in () if is_disabled(model, "CONTACT", "CONSTRAINT") else range(model.npair):
            friction = model.pair_friction[p] * (model.pair_dim[p] >= np.array([3, 3, 4, 6, 6]))
            if friction[3] != friction[4]:
                outcome = "the first holds in all"
                self._omissions.add("rolling friction that differs by direction", [label(model, "pair", p)], outcome)
            if model.pair_gap[p] > 0 and mujoco.mjtTrn.mjTRN_BODY in model.actuator_trntype:
                self._omissions.add("a pair's gap", [label(model, "pair", p)], "adhesion reaches across its geoms' own")
            own = {"friction": friction[0], "torsional_friction": friction[2], "rolling_friction": friction[3]}
            own |= {"lateral_friction": friction[1]} if friction[0] != friction[1] else {}
            own["margin"] = max(model.pair_margin[p], 0)
            ends = product(self.made[model.pair_geom1[p]], self.made[model.pair_geom2[p]])
            self.pairs[p] = [
                scene.include_collision(a, b, name=None if i else model.pair(p).name or None, **own)
                for i, (a, b) in enumerate(ends)
            ]

    def _bare(self, g: int) -> list[Shape]:
        model, name = self._model, self._names[g]
        kind, size = word(mujoco.mjtGeom, model.geom_type[g]), model.geom_size[g]
        match kind:
            case "plane":
                return [Plane(name=name, drawn_size=(*size[:2], 0))]
            case "sphere":
                return [Sphere(size[0], name=name)]
            case "capsule":
                return [Capsule(size[0], size[1], name=name)]
            case "cylinder":
                return [Cylinder(size[0], size[1], name=name)]
            case "box":
                return [Box(size, name=name)]
            case "hfield":
                field = model.hfield(model.geom_dataid[g])
                heights = field.data.astype(float) * field.size[2]
                return [Heightfield(heights, field.size[:2], name=name, drawn_size=(0, 0, field.size[3]))]
            case "ellipsoid":
                return [Ellipsoid(size, name=name)]
        if not collides(model)[g]:
            return [copy.deepcopy(drawn).set(visual=True)] if (drawn := self._drawn(model.geom_dataid[g])) else []
        if kind == "sdf" and not self._decompose:
            self._omissions.add("sdf geoms", [name], "each collides as its convex hull. Try `decompose=True`")
        if (mesh := model.geom_dataid[g]) not in self._hulls:
            self._hulls[mesh] = _parts(model, mesh) if self._decompose else [_hull(model, mesh)]
        hulls = [copy.deepcopy(hull) for hull in self._hulls[mesh]]
        is_concave = len(hulls) == 1 and len(hulls[0].vertices) < model.mesh_vertnum[mesh]
        if is_concave and not _is_hidden(model, g) and (drawn := self._drawn(mesh)):
            give_surface(hulls[0], drawn)
        return [*hulls]

    def _drawn(self, mesh: int) -> Mesh | None:
        if mesh not in self._meshes:
            try:
                self._meshes[mesh] = Mesh(*_triangles(self._model, mesh), name=label(self._model, "mesh", mesh))
            except ValueError as error:
                self._meshes[mesh] = None
                self._omissions.add_broken_visual(str(error))
        return self._meshes[mesh]


def collides(model: Any) -> np.ndarray:
    paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return (paired | ((model.geom_contype | model.geom_conaffinity) != 0)) & (
        not is_disabled(model, "CONTACT", "CONSTRAINT")
    )


def _properties(model: Any, g: int) -> dict[str, Any]:
    touches, material = not is_disabled(model, "CONTACT", "CONSTRAINT"), model.geom_matid[g]
    has_own_color = material < 0 or (model.geom_rgba[g, :3] != 0.5).any()
    return {
        "position": model.geom_pos[g],
        "rotation": model.geom_quat[g],
        "friction": model.geom_friction[g, 0],
        "torsional_friction": model.geom_friction[g, 1] * (model.geom_condim[g] >= 4),
        "rolling_friction": model.geom_friction[g, 2] * (model.geom_condim[g] >= 6),
        "adhesion_range": max(model.geom_gap[g], 0),
        "margin": max(model.geom_margin[g], 0),
        "color": np.clip(model.geom_rgba[g] if has_own_color else model.mat_rgba[material], 0, 1),
        "collision_type": model.geom_contype[g] * touches & 0x7FFFFFFF,
        "collision_affinity": model.geom_conaffinity[g] * touches & 0x7FFFFFFF,
        "hidden": _is_hidden(model, g),
        "priority": model.geom_priority[g],
        "slippery": model.geom_condim[g] == 1,
    }


def _is_hidden(model: Any, g: int) -> bool:
    """MuJoCo's viewers and renderers show the groups 0 to 2, and models put their collision shapes in others."""
    return bool(model.geom_group[g] > 2)


def _triangles(model: Any, mesh: int) -> tuple[np.ndarray, np.ndarray]:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return vertices, model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]


def _hull(model: Any, mesh: int) -> ConvexHull:
    """Of the vertices that MuJoCo's own hull has, which `maxhullvert` may have thinned."""
    vertices = _triangles(model, mesh)[0]
    if (start := model.mesh_graphadr[mesh]) >= 0:
        count = model.mesh_graph[start]
        vertices = vertices[model.mesh_graph[start + 2 + count :][:count]]
    return ConvexHull(vertices, name=label(model, "mesh", mesh))


def _parts(model: Any, mesh: int) -> list[ConvexHull]:
    name = label(model, "mesh", mesh)
    return [ConvexHull(points, name=name) for points in decomposed(*_triangles(model, mesh), TOLERANCE, name)]
