"""MJX's interface on this engine. Import it in place of `mujoco.mjx`, or call `register`. See docs/mjx.md."""

import inspect
from typing import Any

from . import _register
from ._data import Data
from ._fields import Contact
from ._io import get_data, get_data_into, get_state, make_data, put_data, put_model, set_state, state_size
from ._model import Impl, Model, Option
from ._stepping import forward, kinematics, step
from ._support import apply_ft, contact_force, full_m, id2name, is_sparse, jac, mul_m, name2id, ray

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
]
# Every field is worked out when it is read, so these stages of MJX have nothing left to do.
_STAGES = dict.fromkeys(("com_pos", "com_vel", "camlight", "crb", "tendon", "transmission", "subtree_vel"), kinematics)
_STAGES |= {"rne_postconstraint": lambda m, d: d}


def register() -> None:
    """Make `impl="jointwise"` work in `mujoco.mjx`. Its other values of `impl` work as before.

    Call it before any `from mujoco.mjx import step`, since such a name keeps the function that it had.
    """
    _register.install(_STAGES | {name: globals()[name] for name in __all__})


def __getattr__(name: str) -> Any:
    """MJX's enums and its `_src` are its own."""
    if name in _STAGES:
        return _STAGES[name]
    if name.startswith("__"):
        raise AttributeError(name)
    from mujoco import mjx

    return _register.unsupported(name) if inspect.isfunction(found := getattr(mjx, name)) else found
