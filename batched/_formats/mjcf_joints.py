"""Convert the joints of one MuJoCo body.

Several hinges and sliders become one compound joint where they fit its six axes: slides first, then hinges
about one anchor, all at right angles. Any other chain is split, with a massless body between the parts.
"""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from jointwise._model import (
    Coordinate,
    Joint,
    SceneSpec,
    Share,
    add_coordinates,
    frame_along,
    give_mass,
    set_origin,
    to_quaternion,
    unused_name,
)

from .unsupported import Omissions, is_disabled

_KINDS = {int(getattr(mujoco.mjtJoint, "mjJNT_" + kind.upper())): kind for kind in ("free", "ball", "slide", "hinge")}
_TURNS = {0: [], 1: [3], 2: [3, 5], 3: [3, 4, 5]}  # Two hinges take X and Z, so that the singular Y stays locked.
_MOST_MIDDLE_ANGLE = np.radians(80)
_ALIGNED = 1e-6


def add_joints(
    model: Any, data: Any, scene: SceneSpec, b: int, bodies: Sequence[str], names: Sequence[str], omissions: Omissions
) -> None:
    parent = bodies[model.body_parentid[b]] if model.body_parentid[b] else None
    remaining = np.flatnonzero(model.jnt_bodyid == b).tolist()
    if not remaining and scene.bodies[bodies[b]].type == "dynamic":
        weld = scene.add_joint(unused_name(scene.joints, f"{bodies[b]}_weld", names), "fixed", bodies[b], parent)
        set_origin(weld, imported=True)
    while remaining:
        count = next(n for n in range(len(remaining), 0, -1) if n == 1 or _compound(model, data, remaining[:n]))
        group, remaining = remaining[:count], remaining[count:]
        child = bodies[b]
        if remaining:
            child = unused_name(scene.bodies, f"{bodies[b]}/{names[group[-1]]}", bodies)
            carrier = scene.add_body(child, position=data.xanchor[group[-1]], rotation=data.xquat[b])
            give_mass(carrier, mass=0, inertia=np.zeros((3, 3)))
        joints = [_add_joint(model, data, scene, j, names[j], (child, parent), omissions) for j in group]
        if count > 1 and (fit := _compound(model, data, group)):
            for joint, share in zip(joints, fit[1], strict=True):
                set_origin(joint.set(anchor=data.xanchor[group[-1]], frame_rotation=to_quaternion(fit[0])), share=share)
        parent = child


def _compound(model: Any, data: Any, group: Sequence[int]) -> tuple[np.ndarray, list[Share]] | None:
    """The frame, and each joint's share of it, if these joints fit one compound."""
    kinds = [_KINDS[model.jnt_type[j]] for j in group]
    slides, hinges = list(group[: kinds.count("slide")]), list(group[kinds.count("slide") :])
    if any(kind != "hinge" for kind in kinds[len(slides) :]) or len(hinges) > 3 or len(slides) > 3:
        return None
    if any(np.abs(data.xanchor[j] - data.xanchor[hinges[0]]).max() > 1e-9 for j in hinges):
        return None
    if len(hinges) == 3:
        reach = np.abs(model.jnt_range[hinges[1]] - model.qpos0[model.jnt_qposadr[hinges[1]]]).max()
        if not _is_limited(model, hinges[1]) or reach > _MOST_MIDDLE_ANGLE:
            return None
    x = data.xaxis[(hinges or slides)[0]]
    across = [data.xaxis[j] for j in hinges[1:] + slides if abs(data.xaxis[j] @ x) < 0.5]
    y = np.cross(across[0], x) if len(hinges) == 2 and across else across[0] if across else None
    frame = frame_along(x, y)
    axes = [int(np.abs(data.xaxis[j] @ frame).argmax()) for j in slides] + _TURNS[len(hinges)]
    cosines = [data.xaxis[j] @ frame[:, axis % 3] for j, axis in zip(group, axes, strict=True)]
    if len(set(axes)) < len(axes) or min(map(abs, cosines)) < 1 - _ALIGNED**2:
        return None
    return frame, [Share(axis, 1 if cosine > 0 else -1) for axis, cosine in zip(axes, cosines, strict=True)]


def _is_limited(model: Any, j: int) -> bool:
    return bool(model.jnt_limited[j]) and not is_disabled(model, "CONSTRAINT", "LIMIT")


def _add_joint(
    model: Any, data: Any, scene: SceneSpec, j: int, name: str, ends: tuple[str, str | None], omissions: Omissions
) -> Joint:
    kind, dof, address = _KINDS[model.jnt_type[j]], model.jnt_dofadr[j], model.jnt_qposadr[j]
    stiffness = 0 if is_disabled(model, "SPRING") else model.jnt_stiffness[j]
    damping = 0 if is_disabled(model, "DAMPER") else model.dof_damping[dof]
    friction = 0 if is_disabled(model, "CONSTRAINT", "FRICTIONLOSS") else model.dof_frictionloss[dof]
    if stiffness < 0 or damping < 0:
        omissions.add("negative joint stiffness or damping", [name])
    stiffness, damping, armature = max(stiffness, 0), max(damping, 0), model.dof_armature[dof]
    joint = scene.add_joint(name, "fixed", *ends, anchor=data.xanchor[j], enable_limits=_is_limited(model, j))
    if kind in ("hinge", "slide"):
        reference = float(model.qpos0[address])
        set_origin(joint, reference=reference)
        joint.set(type="hinge" if kind == "hinge" else "slider", axis=data.xaxis[j], friction_loss=friction)
        joint.set(
            stiffness=stiffness, equilibrium=model.qpos_spring[address] - reference, damping=damping, armature=armature
        )
        if model.jnt_limited[j]:
            lower, upper = model.jnt_range[j] - reference
            margin = min(model.jnt_margin[j], (upper - lower) / 2)
            joint.set(limits=(lower + margin, max(upper - margin, lower + margin)))
    else:
        joint.set(frame_rotation=data.xquat[model.jnt_bodyid[j]], free_damping=damping, free_armature=armature)
        if kind == "free":
            joint.set(type="6dof", linear_motion="free", angular_motion="free")
        else:
            angle = min(model.jnt_range[j, 1], np.pi) if model.jnt_limited[j] else None
            joint.set(type="ball", swing_limit_y=angle, swing_limit_z=angle, twist_limit=angle)
            if joint.enable_limits:
                omissions.add("ball joint limits", [name], "they are rigid, and bound swing and twist separately")
        if stiffness or friction:
            omissions.add(f"stiffness or frictionloss on {kind} joints", [name])
    set_origin(joint, imported=True)
    add_coordinates(scene, Coordinate(kind, name))
    return joint
