"""Convert MuJoCo's actuators. One that cannot be converted stays, doing nothing, so that controls keep their places."""

from typing import Any

import mujoco
import numpy as np

from jointwise._model import (
    Actuator,
    SceneSpec,
    add_item,
)
from jointwise.joints import DYNAMICS

from .unsupported import Names, Omissions, is_disabled, word


def add_actuators(model: Any, scene: SceneSpec, names: Names, omissions: Omissions) -> None:
    if len(names["actuator"]) != model.nu:
        omissions.add("actuators with no control or several", (), "all actuators are left out")
        return
    for u, name in enumerate(names["actuator"]):
        actuator = add_item(scene.actuators, Actuator(name))
        if model.actuator_ctrllimited[u] and not is_disabled(model, "CLAMPCTRL"):
            actuator.set(control_range=model.actuator_ctrlrange[u])
        if obstacle := _obstacle(model, u, scene, names):
            omissions.add(obstacle, [name], "they do nothing")
            continue
        actuator.set(**_dynamics(model, u))
        is_off = 0 <= model.actuator_group[u] < 31 and model.opt.disableactuator >> model.actuator_group[u] & 1
        if not (is_disabled(model, "ACTUATION") or is_off):
            actuator.set(**_transmission(model, u, names), **_force_law(model, u))
            actuator.set(force_range=model.actuator_forcerange[u] if model.actuator_forcelimited[u] else None)
            if "wrench" not in actuator.transmission and (actuator.joint or actuator.tendon):
                _share_with_driven(model, u, actuator, scene, omissions)


def _words(model: Any, u: int) -> tuple[str, str, str, str]:
    enums = {"trn": mujoco.mjtTrn, "dyn": mujoco.mjtDyn, "gain": mujoco.mjtGain, "bias": mujoco.mjtBias}
    transmission, dynamics, gain, bias = (
        word(kinds, getattr(model, f"actuator_{key}type")[u]) for key, kinds in enums.items()
    )
    return transmission, dynamics, gain, bias


def _obstacle(model: Any, u: int, scene: SceneSpec, names: Names) -> str | None:
    transmission, dynamics, gain, bias = _words(model, u)
    if transmission not in ("joint", "jointinparent", "tendon", "site", "slidercrank", "body"):
        return f"actuators with a {transmission} transmission"
    if transmission == "tendon" and names["tendon"][model.actuator_trnid[u, 0]] not in scene.tendons:
        return "actuators on tendons that are left out"
    if dynamics not in DYNAMICS or model.actuator_actnum[u] > 1 or model.actuator_plugin[u] >= 0:
        return f"actuators with {dynamics} dynamics or a plugin"
    curves = [prm[u, [0, 1, 5]] for prm in (model.actuator_gainprm, model.actuator_biasprm)]
    is_muscle = gain == "muscle" and (bias == "none" or (bias == "muscle" and np.array_equal(*curves)))
    if not is_muscle and (gain not in ("fixed", "affine") or bias not in ("none", "affine")):
        return f"actuators with {gain} gain and {bias} bias"
    return None


def _dynamics(model: Any, u: int) -> dict[str, Any]:
    if (dynamics := _words(model, u)[1]) == "none":
        return {}
    own = {"dynamics": dynamics, "early_activation": bool(model.actuator_actearly[u])}
    own |= {"activation_range": model.actuator_actrange[u] if model.actuator_actlimited[u] else None}
    return own | {"time_constants": np.maximum(model.actuator_dynprm[u, :3], 0)}


def _transmission(model: Any, u: int, names: Names) -> dict[str, Any]:
    transmission, (first, second), gear = _words(model, u)[0], model.actuator_trnid[u], model.actuator_gear[u]
    if transmission == "body":
        return {"body": names["body"][first]}
    if transmission == "tendon":
        return {"tendon": names["tendon"][first], "gear": gear[0]}
    if transmission in ("site", "slidercrank"):
        sites = {"site": names["site"][first], "reference_site": names["site"][second] if second >= 0 else None}
        crank = {"rod_length": model.actuator_cranklength[u], "gear": gear[0]}
        return sites | ({"wrench": gear} if transmission == "site" else crank)
    kind, joint = word(mujoco.mjtJoint, model.jnt_type[first]), {"joint": names["joint"][first]}
    if kind in ("hinge", "slide"):
        return joint | {"gear": gear[0]}
    return joint | {"wrench": gear if kind == "free" else [0, 0, 0, *gear[:3]], "in_parent": transmission != "joint"}


def _force_law(model: Any, u: int) -> dict[str, Any]:
    _, _, gain_type, bias_type = _words(model, u)
    gain, bias = model.actuator_gainprm[u], model.actuator_biasprm[u] * (bias_type != "none")
    if gain_type == "muscle":
        peak, passive = (prm[2] if prm[2] >= 0 else prm[3] / max(model.actuator_acc0[u], 1e-15) for prm in (gain, bias))
        own = *gain[:2], peak, *gain[4:7], passive * bias[7], gain[8], *model.actuator_lengthrange[u]
        return {"kind": "muscle", "parameters": own}
    gain = gain[:3] * (1, gain_type == "affine", gain_type == "affine")
    if gain[1:].any() or (bias[1:3] > 0).any():
        return {"kind": "affine", "parameters": (*gain, *bias[:3], 0, 0, 0, 0)}
    kp, kd = 0.0 - bias[1:3]
    kind = "position" if kp else "velocity" if kd else "force"
    return {"kind": kind, "kp": kp, "kd": kd, "bias": bias[0], "gain": gain[0] / (kp or kd or 1)}


def _share_with_driven(model: Any, u: int, actuator: Actuator, scene: SceneSpec, omissions: Omissions) -> None:
    """Its joint or tendon may bound its force, and takes its armature and damping."""
    j, gear = model.actuator_trnid[u, 0], actuator.gear
    driven, prefix = (
        (scene.tendons[actuator.tendon], "tendon") if actuator.tendon else (scene.joints[actuator.joint or ""], "jnt")
    )
    if getattr(model, prefix + "_actfrclimited")[j] and gear:
        if len(_sharing(model, u)) > 1:
            omissions.add("actuatorfrcrange with several actuators", [driven.name], "it bounds each separately")
        most = getattr(model, prefix + "_actfrcrange")[j] / (1 if actuator.tendon else gear)
        actuator.set(force_range=np.clip(actuator.force_range, *np.sort(most)))
    for name in ("armature", "damping"):
        if not (name == "damping" and is_disabled(model, "DAMPER")):
            driven.set(**{name: getattr(driven, name) + getattr(model, "actuator_" + name)[u] * gear * gear})


def _sharing(model: Any, u: int) -> np.ndarray:
    """The actuators that drive what this one does."""
    kinds = np.where(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINTINPARENT, 0, model.actuator_trntype)
    return np.flatnonzero((kinds == kinds[u]) & (model.actuator_trnid[:, 0] == model.actuator_trnid[u, 0]))
