"""MJX's interface on this engine. Import it in place of `mujoco.mjx`, or call `register`. See docs/mjx.md."""

import inspect
from typing import Any

from . import _register
from ._data import Data
from ._fields import Contact
from ._io import get_data, get_data_into, get_state, make_data, put_data, put_model, set_state, state_size
from ._model import Impl, Model, Option
from ._stepping import forward, inverse, kinematics, step
from ._support import apply_ft, contact_force, full_m, id2name, is_sparse, jac, mul_m, name2id, ray, xfrc_accumulate

__all__ = [
    "Contact",
    "Data",
    "Impl",
    "Model",
    "Option",
    "apply_ft",
    "contact_force",
    "forward",
    "full_m",
    "get_data",
    "get_data_into",
    "get_state",
    "id2name",
    "inverse",
    "is_sparse",
    "jac",
    "kinematics",
    "make_data",
    "mul_m",
    "name2id",
    "put_data",
    "put_model",
    "ray",
    "register",
    "set_state",
    "state_size",
    "step",
    "xfrc_accumulate",
]
# Every field is worked out when it is read. So a stage of MJX either has nothing left to do, or needs a step's forces.
_OF_MOTION = (
    "com_pos com_vel camlight crb factor_m tendon tendon_armature tendon_bias transmission subtree_vel passive rne"
)
_OF_FORCES = "collision make_constraint solve fwd_position fwd_actuation fwd_acceleration"
_STAGES: dict[str, Any] = dict.fromkeys([*_OF_MOTION.split(), "fwd_velocity", "sensor_pos", "sensor_vel"], kinematics)
_STAGES |= dict.fromkeys(_OF_FORCES.split(), forward) | dict.fromkeys(("euler", "implicit", "rungekutta4"), step)
_STAGES |= dict.fromkeys(("rne_postconstraint", "sensor_acc"), lambda m, d: d)


def register(default: bool = False) -> None:
    """Make `impl="jointwise"` work in `mujoco.mjx`. Its other values of `impl` work as before.

    With `default`, so does a call that names no `impl`, as Brax's do. Where warp-lang is not installed, so does
    `impl="warp"`.
    Call it before any `from mujoco.mjx import step`, since such a name keeps the function that it had.
    """
    _register.install(_STAGES | {name: globals()[name] for name in __all__}, default)


def __getattr__(name: str) -> Any:
    """MJX's enums and its `_src` are its own."""
    if name in _STAGES:
        return _STAGES[name]
    if name.startswith("__"):
        raise AttributeError(name)
    from mujoco import mjx

    return _register.unsupported(name) if inspect.isfunction(found := getattr(mjx, name)) else found
