"""Convert a compiled MuJoCo model into a scene, posed at its reference configuration."""

from itertools import chain, combinations, product
from typing import Any

import mujoco
import numpy as np

from jointwise._checks import ModelError
from jointwise._model import (
    Heightfield,
    Keyframe,
    Plane,
    SceneSpec,
    Shape,
    add_coordinates,
    extras_of,
    give_mass,
    let_softness_win,
    to_matrix,
)
from jointwise._schema import SITE_SHAPES

from . import mjcf_actuators, mjcf_cameras, mjcf_couplings, mjcf_joints, mjcf_sensors, mjcf_shapes, mjcf_softness
from .options import Options
from .unsupported import Names, Omissions, is_disabled, label, survey, word

Visuals = dict[str, list[Shape]]  # By body.
# Static bodies. They would collide only if made dynamic, and pairs of more are too many to list.
_MOST_KEPT_APART = 200


def convert(model: Any, scene: SceneSpec, source: str, options: Options, visuals: Visuals | None = None) -> Names:
    """Gives the scene's name for each of the model's objects, or "" if it has none. Only a URDF has `visuals`."""
    if not isinstance(model, mujoco.MjModel):
        raise TypeError(
            f"`from_mujoco` needs a mujoco.MjModel, not {type(model).__name__}. For a path, use `from_file`."
        )
    omissions = Omissions(source)
    try:
        names = _fill(scene, model, options, visuals, omissions)
    except ValueError as error:
        raise ModelError(f"{source} cannot be simulated. {error}") from None
    omissions.warn()
    return names


def _fill(scene: SceneSpec, model: Any, options: Options, visuals: Visuals | None, omissions: Omissions) -> Names:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    scene.dt = model.opt.timestep
    scene.friction_mix = word(mujoco.mjtFricMix, model.opt.fricmix)
    scene.gravity = (0, 0, 0) if is_disabled(model, "GRAVITY") else model.opt.gravity
    if _has_passive_forces(model):
        scene.fluid_density, scene.fluid_viscosity = max(model.opt.density, 0), max(model.opt.viscosity, 0)
        scene.wind = model.opt.wind
    add_coordinates(scene)
    counts = {kind: getattr(model, "n" + kind) for kind in ("body", "geom", "site", "tendon", "sensor", "key", "light")}
    counts |= {"joint": model.njnt, "camera": model.ncam, "actuator": model.nactuator}
    names = {kind: _unique_names(model, kind, count) for kind, count in counts.items()}
    bodies, geoms, joints = names["body"], names["geom"], names["joint"]
    converter = mjcf_shapes.ShapeConverter(model, geoms, options.decompose, omissions)
    for b in range(0 if model.body_geomnum[0] or 0 in model.site_bodyid or model.nbody == 1 else 1, model.nbody):
        own = range(model.body_geomadr[b], model.body_geomadr[b] + model.body_geomnum[b])
        shapes = [shape for g in own for shape in converter.shapes(g)]
        if shown := (visuals or {}).get(bodies[b], []):
            shapes = [shape.set(hidden=True) for shape in shapes] + shown
        _add_body(model, data, scene, b, bodies[b], shapes, omissions)
    for b in range(1, model.nbody):
        mjcf_joints.add_joints(model, data, scene, b, bodies, joints, omissions)
    _filter_collisions(model, scene, bodies, is_urdf=visuals is not None)
    converter.add_pairs(scene)
    for s, name in enumerate(names["site"]):
        shape = word(mujoco.mjtGeom, model.site_type[s])
        zone = {"shape": shape, "size": model.site_size[s]} if shape in SITE_SHAPES else {}
        scene.add_site(name, bodies[model.site_bodyid[s]], model.site_pos[s], model.site_quat[s], **zone)
    mjcf_couplings.add_tendons(model, scene, names, omissions)
    names["equality"] = mjcf_couplings.add_equalities(model, data, scene, bodies, joints, omissions)
    if visuals is None if options.soft_contacts is None else options.soft_contacts:  # A URDF has no softness to follow.
        mjcf_softness.soften_constraints(model, scene, names)
        mjcf_softness.soften(model, scene, converter, omissions)
        if options.soft_contacts is None:
            let_softness_win(scene)
    mjcf_actuators.add_actuators(model, scene, names, omissions)
    mjcf_sensors.add_sensors(model, scene, names, omissions)
    for k, name in enumerate(names["key"]):
        extras_of(scene).keyframes[name] = _keyframe(model, k, scene, bodies, joints)
    mjcf_cameras.add_cameras(model, scene, names, omissions)
    survey(model, omissions)
    return names | {"pair": [converter.pairs[p][0].name if converter.pairs.get(p) else "" for p in range(model.npair)]}


def _has_passive_forces(model: Any) -> bool:
    return not (is_disabled(model, "SPRING") and is_disabled(model, "DAMPER"))


def _unique_names(model: Any, kind: str, count: int) -> list[str]:
    given = {getattr(model, kind)(i).name for i in range(count)}
    names = []
    for i in range(count):
        name = label(model, kind, i)
        while not getattr(model, kind)(i).name and name in given:
            name += "_"
        names.append(name)
    return names


def _add_body(
    model: Any, data: Any, scene: SceneSpec, b: int, name: str, shapes: list[Shape], omissions: Omissions
) -> None:
    moves = model.body_weldid[b] or model.body_mocapid[model.body_rootid[b]] >= 0
    kind = "kinematic" if model.body_mocapid[b] >= 0 else "dynamic" if moves else "static"
    if kind == "dynamic" and any(isinstance(shape, Plane | Heightfield) and not shape.visual for shape in shapes):
        kind = "kinematic"
        omissions.add("planes or height fields on bodies that move", [name], "those bodies are kinematic")
    body = scene.add_body(
        name,
        *shapes,
        type=kind,
        position=data.xpos[b],
        rotation=data.xquat[b],
        gravity_scale=1 - model.body_gravcomp[b] * _has_passive_forces(model),
    )
    turn = to_matrix(model.body_iquat[b])
    inertia = turn * model.body_inertia[b] @ turn.T
    give_mass(body, mass=model.body_mass[b], inertia=inertia, center_of_mass=model.body_ipos[b])


def _keyframe(model: Any, k: int, scene: SceneSpec, bodies: list[str], joints: list[str]) -> Keyframe:
    def named(names: Any, parts: Any) -> tuple[tuple[str, tuple[float, ...]], ...]:
        return tuple((name, tuple(part.tolist())) for name, part in zip(names, parts, strict=False))

    poses = np.hstack([model.key_mpos[k].reshape(-1, 3), model.key_mquat[k].reshape(-1, 4)])
    active = [actuator for actuator in scene.actuators if actuator.dynamics != "none"]
    starts = model.actuator_actadr[[scene.actuators.index(actuator) for actuator in active]]
    mocap = np.flatnonzero(model.body_mocapid >= 0)
    return Keyframe(
        qpos=named(joints, np.split(model.key_qpos[k], model.jnt_qposadr[1:])),
        qvel=named(joints, np.split(model.key_qvel[k], model.jnt_dofadr[1:])),
        control=named(scene.actuators.names, model.key_ctrl[k][:, None]),
        activation=named([one.name for one in active], model.key_act[k][starts, None]),
        poses=named([bodies[b] for b in mocap], poses[model.body_mocapid[mocap]]),
    )


def _filter_collisions(model: Any, scene: SceneSpec, names: list[str], is_urdf: bool) -> None:
    """MuJoCo skips pairs within a welded group, and between a group and its parent unless that is the world.

    A URDF's fixed base is a parent like any other, and a floating link has none.
    Where one joint joins the two bodies, that joint does the skipping, so that they collide once it breaks.
    """
    joints: dict[frozenset[str | None], list[Any]] = {}
    for joint in scene.joints:
        joint.set(enable_collision=True)
        joints.setdefault(frozenset((joint.body_a, joint.body_b)), []).append(joint)
    groups: dict[int, list[str]] = {}
    for body in np.flatnonzero(model.body_geomnum).tolist():
        groups.setdefault(model.body_weldid[body], []).append(names[body])
    for weld, own in groups.items():
        parent = 0 if is_disabled(model, "FILTERPARENT") else model.body_weldid[model.body_parentid[weld]]
        floats = is_urdf and model.body_dofnum[weld] == 6
        skips_parent = bool(weld) and not floats and (parent or (is_urdf and model.body_parentid[weld]))
        if not weld and len(own) > _MOST_KEPT_APART:
            continue
        for a, b in chain(combinations(own, 2), product(groups.get(parent, ()) if skips_parent else (), own)):
            for joint in joints.get(frozenset((a, b)), ()):
                joint.set(enable_collision=False)
            if frozenset((a, b)) not in joints:
                scene.exclude_collision(a, b)
    for signature in model.exclude_signature.tolist():
        if model.body_geomnum[ends := list(divmod(signature, 1 << 16))].all():
            scene.exclude_collision(*(names[end] for end in ends))
