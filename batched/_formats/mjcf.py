"""Convert a compiled MuJoCo model into a scene, posed at its reference configuration."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np

from .._errors import ModelError
from .._model import rotations
from .._model.fittings import Keyframe
from .._model.shapes import Box, Capsule, Cylinder, Plane, Shape, Sphere
from . import mjcf_actuators, mjcf_couplings, mjcf_joints
from .unsupported import Omissions, is_disabled, label, survey

if TYPE_CHECKING:
    from .._model.scene import Scene


def convert(model: Any, scene: "Scene", source: str) -> "Scene":
    if not isinstance(model, mujoco.MjModel):
        raise TypeError(
            f"`from_mujoco` needs a mujoco.MjModel, not {type(model).__name__}. For a path, use `from_file`."
        )
    omissions = Omissions(source)
    try:
        _fill(scene, model, omissions)
    except ValueError as error:
        raise ModelError(f"{source} cannot be simulated. {error}") from None
    omissions.warn()
    return scene


def _fill(scene: "Scene", model: Any, omissions: Omissions) -> None:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    scene.dt, scene.friction_mix = model.opt.timestep, "max"
    scene.gravity = (0, 0, 0) if is_disabled(model, "GRAVITY") else model.opt.gravity
    if not (is_disabled(model, "PASSIVE") or (is_disabled(model, "SPRING") and is_disabled(model, "DAMPER"))):
        scene.fluid_density, scene.fluid_viscosity = max(model.opt.density, 0), max(model.opt.viscosity, 0)
        scene.wind = model.opt.wind
    scene._coordinates = []
    bodies = _unique_names(model, "body", model.nbody)
    geoms, joints = _unique_names(model, "geom", model.ngeom), _unique_names(model, "joint", model.njnt)
    for b in range(0 if model.body_geomnum[0] or 0 in model.site_bodyid or model.nbody == 1 else 1, model.nbody):
        shapes = [_shape(model, g, geoms[g], omissions) for g in np.flatnonzero(model.geom_bodyid == b).tolist()]
        _add_body(model, data, scene, b, bodies[b], [shape for shape in shapes if shape])
    for b in range(1, model.nbody):
        mjcf_joints.add_joints(model, data, scene, b, bodies, joints, omissions)
    _filter_collisions(model, scene, bodies)
    for s, name in enumerate(_unique_names(model, "site", model.nsite)):
        scene.add_site(name, bodies[model.site_bodyid[s]], model.site_pos[s], model.site_quat[s])
    tendons = mjcf_couplings.add_tendons(model, scene, _unique_names(model, "tendon", model.ntendon), joints, omissions)
    mjcf_couplings.add_equalities(model, data, scene, bodies, joints, omissions)
    mjcf_actuators.add_actuators(model, scene, joints, tendons, omissions)
    for k, name in enumerate(_unique_names(model, "key", model.nkey)):
        scene._keyframes[name] = _keyframe(model, k, scene, bodies, joints)
    survey(model, omissions)


def _unique_names(model: Any, kind: str, count: int) -> list[str]:
    given = {getattr(model, kind)(i).name for i in range(count)}
    names = []
    for i in range(count):
        name = label(model, kind, i)
        while not getattr(model, kind)(i).name and name in given:
            name += "_"
        names.append(name)
    return names


def _add_body(model: Any, data: Any, scene: "Scene", b: int, name: str, shapes: list[Shape]) -> None:
    kind = "kinematic" if model.body_mocapid[b] >= 0 else "static" if model.body_weldid[b] == 0 else "dynamic"
    if kind == "dynamic" and any(isinstance(shape, Plane) for shape in shapes):
        kind = "kinematic"
    body = scene.add_body(
        name,
        *shapes,
        type=kind,
        position=data.xpos[b],
        rotation=data.xquat[b],
        gravity_scale=1 - model.body_gravcomp[b],
    )
    turn = rotations.matrix(model.body_iquat[b])
    # Set directly, because a link may have no mass of its own.
    body._given = {
        "mass": np.array(model.body_mass[b]),
        "inertia": turn * model.body_inertia[b] @ turn.T,
        "center_of_mass": model.body_ipos[b].copy(),
    }


def _shape(model: Any, g: int, name: str, omissions: Omissions) -> Shape | None:
    kind, size = mujoco.mjtGeom(model.geom_type[g]).name.removeprefix("mjGEOM_").lower(), model.geom_size[g]
    touches = not is_disabled(model, "CONTACT", "CONSTRAINT")
    material = model.geom_matid[g]
    common = {
        "name": name,
        "position": model.geom_pos[g],
        "rotation": model.geom_quat[g],
        "friction": model.geom_friction[g, 0],
        "margin": max(model.geom_margin[g], 0),
        "color": np.clip(
            model.mat_rgba[material] if material >= 0 and (model.geom_rgba[g, :3] == 0.5).all() else model.geom_rgba[g],
            0,
            1,
        ),
        "collision_type": model.geom_contype[g] * touches & 0x7FFFFFFF,
        "collision_affinity": model.geom_conaffinity[g] * touches & 0x7FFFFFFF,
        "priority": model.geom_priority[g],
        "slippery": model.geom_condim[g] == 1,
    }
    match kind:
        case "plane":
            return Plane(**common)
        case "sphere":
            return Sphere(size[0], **common)
        case "capsule":
            return Capsule(size[0], size[1], **common)
        case "cylinder":
            return Cylinder(size[0], size[1], **common)
        case "box":
            return Box(size, **common)
    if not (common["collision_type"] or common["collision_affinity"]):
        return None
    if kind in ("hfield", "sdf"):
        omissions.add(f"{kind} geoms", [name], "nothing collides with them")
        return None
    omissions.add(f"{kind} geoms", [name], "each collides as its bounding box")
    center, half_extents = np.split(model.geom_aabb[g], 2)
    common["position"] = model.geom_pos[g] + rotations.matrix(model.geom_quat[g]) @ center
    return Box(np.maximum(half_extents, 1e-6), **common)


def _keyframe(model: Any, k: int, scene: "Scene", bodies: list[str], joints: list[str]) -> Keyframe:
    def named(names: Any, parts: Any) -> tuple[tuple[str, tuple[float, ...]], ...]:
        return tuple((name, tuple(part.tolist())) for name, part in zip(names, parts, strict=False))

    poses = np.hstack([model.key_mpos[k].reshape(-1, 3), model.key_mquat[k].reshape(-1, 4)])
    mocap = np.flatnonzero(model.body_mocapid >= 0)
    return Keyframe(
        qpos=named(joints, np.split(model.key_qpos[k], model.jnt_qposadr[1:])),
        qvel=named(joints, np.split(model.key_qvel[k], model.jnt_dofadr[1:])),
        control=named(scene.actuators.names, model.key_ctrl[k][:, None]),
        poses=named([bodies[b] for b in mocap], poses[model.body_mocapid[mocap]]),
    )


def _filter_collisions(model: Any, scene: "Scene", names: list[str]) -> None:
    """MuJoCo skips pairs within a welded group, and between a group and its parent unless that is the world.

    Where one joint joins the two bodies, that joint does the skipping, so that they collide once it breaks.
    """
    weld, parent = model.body_weldid, model.body_weldid[model.body_parentid[model.body_weldid]]
    excluded = {frozenset((signature >> 16, signature & 0xFFFF)) for signature in model.exclude_signature.tolist()}
    joints: dict[frozenset[str | None], list[Any]] = {}
    for joint in scene.joints:
        joint.set(enable_collision=True)
        joints.setdefault(frozenset((joint.body_a, joint.body_b)), []).append(joint)
    for a, b in combinations(np.flatnonzero(model.body_geomnum).tolist(), 2):
        related = weld[a] and weld[b] and (weld[a] == parent[b] or weld[b] == parent[a])
        apart = weld[a] == weld[b] or (related and not is_disabled(model, "FILTERPARENT"))
        between = joints.get(frozenset((names[a], names[b])), []) if apart else []
        if frozenset((a, b)) in excluded or (apart and not between):
            scene.exclude_collision(names[a], names[b])
        for joint in between:
            joint.set(enable_collision=False)
