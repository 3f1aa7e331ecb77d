"""Convert MuJoCo's actuators. One that cannot be converted stays, doing nothing, so that controls keep their places."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from jointwise._model import Actuator, SceneSpec

from .unsupported import Omissions, is_disabled, label


def add_actuators(
    model: Any, scene: SceneSpec, joints: Sequence[str], tendons: dict[int, str], omissions: Omissions
) -> None:
    """`tendons` has the names of the fixed ones, by number."""
    count = getattr(model, "nactuator", model.nu)
    if count != model.nu:
        omissions.add("actuators with no control or several", (), "all actuators are left out")
        return
    names = [label(model, "actuator", u) for u in range(count)]
    for u, name in enumerate(names):
        given = model.actuator(u).name
        actuator = scene.actuators._add(
            Actuator(given or scene.actuators._unused(name, set(names) - {name} | _named(model, name)))
        )
        if model.actuator_ctrllimited[u] and not is_disabled(model, "CLAMPCTRL"):
            actuator.set(control_range=model.actuator_ctrlrange[u])
        if obstacle := _obstacle(model, u, tendons):
            omissions.add(obstacle, [name], "they do nothing")
        elif not is_disabled(model, "ACTUATION") and not (
            0 <= model.actuator_group[u] < 31 and model.opt.disableactuator >> model.actuator_group[u] & 1
        ):
            _connect(model, u, actuator, scene, joints, tendons, omissions)


def _named(model: Any, name: str) -> set[str]:
    return {name} if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_ACTUATOR, name) >= 0 else set()


def _word(kinds: Any, value: int) -> str:
    return kinds(value).name.partition("_")[2].lower()


def _obstacle(model: Any, u: int, tendons: dict[int, str]) -> str | None:
    transmission = _word(mujoco.mjtTrn, model.actuator_trntype[u])
    gain, bias = _word(mujoco.mjtGain, model.actuator_gaintype[u]), _word(mujoco.mjtBias, model.actuator_biastype[u])
    dynamics = _word(mujoco.mjtDyn, model.actuator_dyntype[u])
    if transmission == "tendon":
        if model.actuator_trnid[u, 0] not in tendons:
            return "actuators on spatial tendons"
    elif transmission not in ("joint", "jointinparent"):
        return f"actuators with a {transmission} transmission"
    elif (kind := _word(mujoco.mjtJoint, model.jnt_type[model.actuator_trnid[u, 0]])) not in ("hinge", "slide"):
        return f"actuators on {kind} joints"
    if gain != "fixed" and not (gain == "affine" and not model.actuator_gainprm[u, 1:3].any()):
        return f"actuators with {gain} gain"
    if bias not in ("none", "affine") or (bias == "affine" and (model.actuator_biasprm[u, 1:3] > 0).any()):
        return f"actuators with {'positive feedback' if bias == 'affine' else bias + ' bias'}"
    return f"actuators with {dynamics} dynamics" if dynamics not in ("none", "filter", "filterexact") else None


def _connect(
    model: Any,
    u: int,
    actuator: Actuator,
    scene: SceneSpec,
    joints: Sequence[str],
    tendons: dict[int, str],
    omissions: Omissions,
) -> None:
    j, gear, gain = model.actuator_trnid[u, 0], model.actuator_gear[u, 0], model.actuator_gainprm[u, 0]
    affine = model.actuator_biastype[u] == mujoco.mjtBias.mjBIAS_AFFINE
    bias, kp, kd = model.actuator_biasprm[u, :3] * (1, -1, -1) + 0.0 if affine else (0, 0, 0)
    kind = "position" if kp else "velocity" if kd else "force"
    on_tendon = model.actuator_trntype[u] == mujoco.mjtTrn.mjTRN_TENDON
    driven, prefix = (scene.tendons[tendons[j]], "tendon") if on_tendon else (scene.joints[joints[j]], "jnt")
    actuator.set(
        **{"tendon" if on_tendon else "joint": driven},
        kind=kind,
        gear=gear,
        kp=kp,
        kd=kd,
        bias=bias,
        gain=gain / (kp or kd or 1),
    )
    if model.actuator_dyntype[u] != mujoco.mjtDyn.mjDYN_NONE:
        omissions.add("actuators with filter dynamics", [actuator.name], "controls act at once")
    if model.actuator_forcelimited[u]:
        actuator.set(force_range=model.actuator_forcerange[u])
    if getattr(model, prefix + "_actfrclimited")[j] and gear:
        if len(_sharing(model, u)) > 1:
            omissions.add("actuatorfrcrange with several actuators", [driven.name], "it bounds each separately")
        most = getattr(model, prefix + "_actfrcrange")[j] / (1 if on_tendon else gear)
        actuator.set(force_range=np.clip(actuator.force_range, *np.sort(most)))
    for name in ("armature", "damping"):
        if hasattr(model, "actuator_" + name) and not (name == "damping" and is_disabled(model, "DAMPER")):
            driven.set(**{name: getattr(driven, name) + getattr(model, "actuator_" + name)[u] * gear * gear})


def _sharing(model: Any, u: int) -> np.ndarray:
    """The actuators that drive what this one does."""
    kinds = np.where(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINTINPARENT, 0, model.actuator_trntype)
    return np.flatnonzero((kinds == kinds[u]) & (model.actuator_trnid[:, 0] == model.actuator_trnid[u, 0]))
