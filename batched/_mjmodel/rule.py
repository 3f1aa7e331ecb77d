"""What a rule is, and what rules share."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np

Values = dict[str, Any]  # By property, with a row for each of the model's objects of one kind.


class Fields:
    """Reads as the model does, with some fields `replaced`, and notes what is `read`. `xp` is NumPy, or JAX's.

    Whatever shapes the scene is read from the model as it was `built`.
    """

    def __init__(self, built: Any, replaced: Mapping[str, Any] | None = None, xp: Any = np) -> None:
        self.built, self._replaced, self.xp, self.read = built, replaced or {}, xp, set[str]()

    def __getattr__(self, name: str) -> Any:
        self.read.add(name)
        return self._replaced[name] if name in self._replaced else field_of(self.built, name)

    def opt(self, name: str) -> Any:
        return getattr(self, "opt." + name)

    def is_on(self, *flags: str) -> bool:
        return not is_disabled(self.built, *flags)

    def columns(self, *values: Any) -> Any:
        return self.xp.stack(self.xp.broadcast_arrays(*values), -1)

    def summed(self, into: Any, values: Any) -> Any:
        """For each row of a mask, the sum of the rows of `values` that it picks."""
        return self.xp.where(into.reshape(*into.shape, *[1] * (values.ndim - 1)), values, 0).sum(1)


class Rule(NamedTuple):
    kind: str  # MuJoCo's word for the objects, or "" for the model as a whole.
    group: str  # Ours.
    convert: Callable[[Fields], Values]
    which: Callable[[Any], Any] = lambda model: True  # For each object of the built model, whether it applies.
    soft: bool = False  # It applies only if the model's softness does.


def is_disabled(model: Any, *flags: str) -> bool:
    return any(model.opt.disableflags & int(getattr(mujoco.mjtDisableBit, "mjDSBL_" + flag)) for flag in flags)


def field_of(model: Any, name: str) -> Any:
    return getattr(model.opt, name[4:]) if name.startswith("opt.") else getattr(model, name)


def softness(m: Fields, prefix: str, solref: Any, solimp: Any, weight: Any) -> Values:
    """MuJoCo gives no weight to what cannot move."""
    return {prefix + "solref": solref, prefix + "solimp": solimp, prefix + "inverse_weight": m.xp.maximum(weight, 1e-9)}


def narrowed(m: Fields, bounds: Any, margin: Any) -> Any:
    lower, upper = bounds[:, 0], bounds[:, 1]
    lower = lower + (margin := m.xp.minimum(margin, (upper - lower) / 2))
    return m.columns(lower, m.xp.maximum(upper - margin, lower))
