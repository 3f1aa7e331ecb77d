"""Convert MuJoCo's tendons and equality constraints."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from jointwise._model import (
    SceneSpec,
    compose,
    set_origin,
    to_matrix,
    unused_name,
)

from .unsupported import Names, Omissions, is_disabled, label, word


def add_tendons(model: Any, scene: SceneSpec, names: Names, omissions: Omissions) -> None:
    """One that exerts no force and that no sensor reads is left out, and so costs nothing."""
    pulled = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON, 0]
    sensed = model.sensor_objid[model.sensor_objtype == mujoco.mjtObj.mjOBJ_TENDON]
    for t, name in enumerate(names["tendon"]):
        forces = {
            "stiffness": 0 if is_disabled(model, "SPRING") else max(model.tendon_stiffness[t], 0),
            "damping": 0 if is_disabled(model, "DAMPER") else max(model.tendon_damping[t], 0),
            "friction_loss": 0 if is_disabled(model, "CONSTRAINT", "FRICTIONLOSS") else model.tendon_frictionloss[t],
            "armature": model.tendon_armature[t],
            "enable_limits": bool(model.tendon_limited[t]) and not is_disabled(model, "CONSTRAINT", "LIMIT"),
        }
        terms = _terms(model, t, names["joint"])
        if not (any(forces.values()) or t in pulled or t in sensed):
            continue
        if not terms and not (path := _path(model, t, names)):
            omissions.add("tendons on spools", [name])
        else:
            (lower, upper), (short, long) = model.tendon_range[t], model.tendon_lengthspring[t]
            margin = min(model.tendon_margin[t], (upper - lower) / 2)
            limits = (lower + margin, max(upper - margin, lower + margin)) if model.tendon_limited[t] else None
            spring = {"equilibrium": (short + long) / 2, "slack": (long - short) / 2}
            way = {"joints": terms, "offset": model.tendon_length0[t]} if terms else {"path": path}
            scene.add_tendon(name, **way, limits=limits, **spring, **forces)


def _path(model: Any, t: int, names: Names) -> list[Any]:
    """Empty if it has a part that is not known."""
    path: list[Any] = []
    for w in range(model.tendon_adr[t], model.tendon_adr[t] + model.tendon_num[t]):
        kind, number, value = word(mujoco.mjtWrap, model.wrap_type[w]), model.wrap_objid[w], model.wrap_prm[w]
        if kind in ("sphere", "cylinder"):
            path.append({"shape": names["geom"][number], "side": names["site"][int(value)] if value >= 0 else None})
        elif kind in ("site", "pulley"):
            path.append(names["site"][number] if kind == "site" else {"pulley": value})
        else:
            return []
    return path


def _terms(model: Any, t: int, joints: Sequence[str]) -> dict[str, float]:
    """Empty for a spatial tendon."""
    terms: dict[str, float] = {}
    for w in range(model.tendon_adr[t], model.tendon_adr[t] + model.tendon_num[t]):
        if model.wrap_type[w] == mujoco.mjtWrap.mjWRAP_JOINT:
            terms[joints[model.wrap_objid[w]]] = terms.get(joints[model.wrap_objid[w]], 0) + model.wrap_prm[w]
    return terms


def add_equalities(
    model: Any, data: Any, scene: SceneSpec, bodies: Sequence[str], joints: Sequence[str], omissions: Omissions
) -> list[str]:
    """`connect` and `weld` become joints, and `joint` and `tendon` tendons of fixed length. Gives their names."""
    names = [""] * model.neq
    for e in () if is_disabled(model, "CONSTRAINT", "EQUALITY") else range(model.neq):
        kind, name = mujoco.mjtEq(model.eq_type[e]).name.removeprefix("mjEQ_").lower(), label(model, "equality", e)
        if kind in ("connect", "weld"):
            _add_joint(model, data, scene, e, name := unused_name(scene.joints, name), bodies, kind)
            names[e] = name * (name in scene.joints)
        elif kind in ("joint", "tendon") and (terms := _coupling(model, e, joints, kind)):
            tendon = scene.add_tendon(unused_name(scene.tendons, name), terms, limits=(model.eq_data[e, 0],) * 2)
            names[e] = tendon.set(enabled=bool(model.eq_active0[e])).name
        elif model.eq_active0[e]:
            omissions.add(f"{'spatial or nonlinear ' * (kind == 'tendon')}{kind} equality constraints", [name])
    return names


def _coupling(model: Any, e: int, joints: Sequence[str], kind: str) -> dict[str, Any]:
    """The terms of first - polynomial(second), both counted from where they are at `qpos0`."""
    first, second, powers = model.eq_obj1id[e], model.eq_obj2id[e], model.eq_data[e, 1:5]
    if kind == "joint":
        other = {joints[second]: -np.trim_zeros(powers, "b")} if second >= 0 and powers.any() else {}
        return {joints[first]: 1} | other
    terms, others = _terms(model, first, joints), _terms(model, second, joints) if second >= 0 else {}
    if not terms or (second >= 0 and (powers[1:].any() or not others)):
        return {}
    return terms | {joint: terms.get(joint, 0) - powers[0] * weight for joint, weight in others.items()}


def _add_joint(model: Any, data: Any, scene: SceneSpec, e: int, name: str, bodies: Sequence[str], kind: str) -> None:
    ends, numbers = [model.eq_obj1id[e], model.eq_obj2id[e]], model.eq_data[e]
    if model.eq_objtype[e] == mujoco.mjtObj.mjOBJ_SITE:
        anchors, turns, ends = model.site_pos[ends], model.site_quat[ends], model.site_bodyid[ends].tolist()
    elif kind == "connect":
        anchors, turns = numbers[:6].reshape(2, 3), np.eye(4)[[0, 0]]
    else:
        anchors, turns = numbers[:6].reshape(2, 3)[::-1], np.stack([numbers[6:10], np.eye(4)[0]])
    frames = [
        (data.xpos[b] + to_matrix(data.xquat[b]) @ anchor, compose(data.xquat[b], turn))
        for b, anchor, turn in zip(ends, anchors, turns, strict=True)
    ]
    if not ends[0]:
        ends, frames = ends[::-1], frames[::-1]
    if ends[0] == ends[1]:
        return
    turns_freely = kind == "connect" or not numbers[10]
    a, b = (bodies[end] if end else None for end in ends)
    joint = scene.add_joint(name, "ball" if turns_freely else "fixed", a, b, frames[0][0], frame_rotation=frames[0][1])
    joint.set(enabled=bool(model.eq_active0[e]), enable_collision=True)
    set_origin(
        joint, frame_b=(frames[1][0], frames[0][1] if turns_freely else frames[1][1] / np.linalg.norm(frames[1][1]))
    )
