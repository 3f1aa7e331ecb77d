"""Connect MuJoCo's actuators. One that is ignored stays, doing nothing, so that controls keep their places."""

from typing import Any

import mujoco
import numpy as np

from jointwise._mjmodel import acts, has_one_gear
from jointwise._model import (
    Actuator,
    SceneSpec,
    add_item,
)
from jointwise.joints import DYNAMICS, INTERPOLATIONS

from .unsupported import Names, Omissions, word


def add_actuators(model: Any, scene: SceneSpec, names: Names, omissions: Omissions) -> list[str]:
    """Gives the names of those that work."""
    if (model.actuator_ctrlnum != 1).any() or (model.actuator_outnum != 1).any():
        omissions.refuse("actuator", ["some have no control or several, so all are left out"])
        return [""] * model.nactuator
    working, is_on, is_geared = [], acts(model), has_one_gear(model)
    for u, name in enumerate(names["actuator"]):
        actuator, obstacle = add_item(scene.actuators, Actuator(name)), _obstacle(model, u, scene, names)
        working.append("" if obstacle else name)
        if obstacle:
            omissions.refuse("actuator", [f"{name}, with {obstacle}"])
            continue
        dynamics, (samples, interpolation) = _words(model, u)[1], model.actuator_history[u]
        actuator.set(**_transmission(model, u, names, is_geared[u]), dynamics=dynamics)
        actuator.set(early_activation=bool(model.actuator_actearly[u]) and dynamics != "none")
        if samples > 0:
            actuator.set(max_delay=samples * model.opt.timestep, interpolation=INTERPOLATIONS[interpolation])
        if not is_on[u]:  # Its activation stays as it is.
            actuator.set(gain=0, **{} if dynamics == "none" else {"dynamics": "integrator", "control_range": (0, 0)})
    return working


def _words(model: Any, u: int) -> tuple[str, str, str, str]:
    enums = {"trn": mujoco.mjtTrn, "dyn": mujoco.mjtDyn, "gain": mujoco.mjtGain, "bias": mujoco.mjtBias}
    transmission, dynamics, gain, bias = (
        word(kinds, getattr(model, f"actuator_{key}type")[u]) for key, kinds in enums.items()
    )
    return transmission, dynamics, gain, bias


def _obstacle(model: Any, u: int, scene: SceneSpec, names: Names) -> str | None:
    transmission, dynamics, gain, bias = _words(model, u)
    if transmission not in ("joint", "jointinparent", "tendon", "site", "slidercrank", "body"):
        return f"a {transmission} transmission"
    if transmission == "tendon" and names["tendon"][model.actuator_trnid[u, 0]] not in scene.tendons:
        return "a tendon that is left out"
    if dynamics not in DYNAMICS or model.actuator_actnum[u] > 1 or model.actuator_plugin[u] >= 0:
        return f"{dynamics} dynamics or a plugin"
    curves = [prm[u, [0, 1, 5]] for prm in (model.actuator_gainprm, model.actuator_biasprm)]
    is_muscle = gain == "muscle" and (bias == "none" or (bias == "muscle" and np.array_equal(*curves)))
    if not is_muscle and (gain not in ("fixed", "affine") or bias not in ("none", "affine")):
        return f"{gain} gain and {bias} bias"
    return None


def _transmission(model: Any, u: int, names: Names, has_one_gear: bool) -> dict[str, Any]:
    transmission, (first, second), gear = _words(model, u)[0], model.actuator_trnid[u], model.actuator_gear[u]
    if transmission in ("body", "tendon"):
        return {transmission: names[transmission][first]}
    if transmission in ("site", "slidercrank"):
        sites = {"site": names["site"][first], "reference_site": names["site"][second] if second >= 0 else None}
        return sites | ({"wrench": gear} if transmission == "site" else {"rod_length": model.actuator_cranklength[u]})
    wrench = gear if word(mujoco.mjtJoint, model.jnt_type[first]) == "free" else [0, 0, 0, *gear[:3]]
    return {"joint": names["joint"][first]} | (
        {} if has_one_gear else {"wrench": wrench, "in_parent": transmission != "joint"}
    )
