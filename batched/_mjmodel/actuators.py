"""The rules for actuators."""

from typing import Any

import mujoco
import numpy as np

from jointwise.joints import ACTUATOR_KINDS

from .rule import Fields, Rule, Values, is_disabled

_FIXED, _AFFINE, _MUSCLE = range(3)  # `mjtGain`, and `mjtBias`, whose first is none.
_TRANSMISSIONS = mujoco.mjtTrn


def acts(model: Any) -> np.ndarray:
    group = model.actuator_group
    is_off = (group >= 0) & (group < 31) & (model.opt.disableactuator >> np.clip(group, 0, 30) & 1 == 1)
    return ~is_off & (not is_disabled(model, "ACTUATION"))


def has_one_gear(model: Any) -> np.ndarray:
    """Any other's six are its `wrench`, which is fixed."""
    kind = model.actuator_trntype
    on_joint = np.isin(kind, (_TRANSMISSIONS.mjTRN_JOINT.value, _TRANSMISSIONS.mjTRN_JOINTINPARENT.value))
    is_single = np.append(model.jnt_type >= mujoco.mjtJoint.mjJNT_SLIDE.value, False)[
        np.where(on_joint, model.actuator_trnid[:, 0], -1)
    ]
    return is_single | np.isin(kind, (_TRANSMISSIONS.mjTRN_TENDON.value, _TRANSMISSIONS.mjTRN_SLIDERCRANK.value))


def _laws(model: Any) -> np.ndarray:
    """A scene's own servos have no negative gains, so one that is built with those is affine."""
    has_bias, gain = model.actuator_biastype != _FIXED, model.actuator_gaintype
    is_affine = (gain == _AFFINE) | (has_bias & (model.actuator_biasprm[:, 1:3] > 0).any(1))
    return np.select(
        [~acts(model), gain == _MUSCLE, is_affine, has_bias], ["off", "muscle", "affine", "servo"], "force"
    )


def _bias(m: Fields) -> Any:
    return m.actuator_biasprm * (m.built.actuator_biastype != _FIXED)[:, None]


def _servo(m: Fields) -> Values:
    xp, (constant, kp, kd) = m.xp, (0.0 - m.actuator_biasprm[:, :3]).T
    force, position, velocity = (ACTUATOR_KINDS.index(name) for name in ("force", "position", "velocity"))
    kind = xp.where(kp != 0, position, xp.where(kd != 0, velocity, force))
    scale = xp.where(kp != 0, kp, xp.where(kd != 0, kd, 1))
    return {"kind": kind, "kp": kp, "kd": kd, "bias": 0.0 - constant, "gain": m.actuator_gainprm[:, 0] / scale}


def _affine(m: Fields) -> Values:
    gain = m.actuator_gainprm[:, :3] * ((m.built.actuator_gaintype == _AFFINE)[:, None] | (np.arange(3) == 0))
    kind = np.full(len(gain), ACTUATOR_KINDS.index("affine"))
    return {"kind": kind, "parameters": m.columns(*gain.T, *_bias(m)[:, :3].T, 0.0, 0.0, 0.0, 0.0)}


def _muscle(m: Fields) -> Values:
    gain, bias = m.actuator_gainprm.T, _bias(m).T
    peak, passive = (m.xp.where(x[2] >= 0, x[2], x[3] / m.xp.maximum(m.actuator_acc0, 1e-15)) for x in (gain, bias))
    own = m.columns(*gain[:2], peak, *gain[4:7], passive * bias[7], gain[8], *m.actuator_lengthrange.T)
    return {"kind": np.full(len(own), ACTUATOR_KINDS.index("muscle")), "parameters": own}


def _delay(m: Fields) -> Values:
    """MuJoCo reaches no further back than its samples do."""
    return {"delay": m.xp.minimum(m.actuator_delay, m.built.actuator_history[:, 0] * m.opt("timestep"))}


def _rule(convert: Any, which: Any) -> Rule:
    return Rule("actuator", "actuators", convert, which)


def _clamps(model: Any) -> np.ndarray:
    """One that is off and has an activation keeps its control at zero."""
    return (
        model.actuator_ctrllimited
        & (acts(model) | (model.actuator_dyntype == 0))
        & (not is_disabled(model, "CLAMPCTRL"))
    )


RULES = (
    _rule(lambda m: {"gain": m.actuator_gainprm[:, 0]}, lambda model: _laws(model) == "force"),
    _rule(_servo, lambda model: _laws(model) == "servo"),
    _rule(_affine, lambda model: _laws(model) == "affine"),
    _rule(_muscle, lambda model: _laws(model) == "muscle"),
    _rule(lambda m: {"gear": m.actuator_gear[:, 0]}, has_one_gear),
    Rule("control", "actuators", lambda m: {"control_range": m.actuator_ctrlrange}, _clamps),
    _rule(lambda m: {"force_range": m.actuator_forcerange}, lambda model: model.actuator_forcelimited & acts(model)),
    _rule(lambda m: {"activation_range": m.actuator_actrange}, lambda model: model.actuator_actlimited),
    _rule(
        lambda m: {"time_constants": m.xp.maximum(m.actuator_dynprm[:, :3], 0)},
        lambda model: model.actuator_dyntype != 0,
    ),
    _rule(_delay, lambda model: model.actuator_history[:, 0] > 0),
)
