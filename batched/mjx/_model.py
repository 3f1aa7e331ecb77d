"""MJX's `Model`."""

import copy
import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jointwise._checks import is_traced, suggestion

from ._conversion import Conversion, converted
from ._parameters import ALWAYS, OPTIONAL, original


class Impl(enum.Enum):
    """The value of `impl` that chooses this engine."""

    JOINTWISE = "jointwise"


def _as_in_mjx(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    with jax.core.eval_context():
        return jnp.array(value, float) if value.dtype.kind == "f" else value.copy()


class Option:
    """A model's `opt`. It reads as MuJoCo's does."""

    def __init__(self, model: "Model", replaced: dict[str, Any]) -> None:
        self._model, self._replaced = model, replaced

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = self._model._fields | self._replaced
        return found[key] if (key := "opt." + name) in found else _as_in_mjx(original(self._model._conversion, key))

    def replace(self, **fields: Any) -> "Option":
        """A copy with other values, to give to `Model.replace` as `opt`."""
        return Option(self._model, self._replaced | {"opt." + name: value for name, value in fields.items()})


@jax.tree_util.register_pytree_with_keys_class
class Model:
    """It reads as a `mujoco.MjModel` does. The fields that can differ by world are its leaves as a pytree."""

    impl = Impl.JOINTWISE

    def __init__(self, conversion: Conversion, fields: dict[str, Any] | None = None) -> None:
        self._conversion = conversion
        self._fields = {name: _as_in_mjx(original(conversion, name)) for name in ALWAYS} if fields is None else fields

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"A jointwise Model has no `{name}`.")
        if name in self._fields:
            return self._fields[name]
        if not hasattr(model := self._conversion.model, name):
            raise AttributeError(f"A Model has no field `{name}`. {suggestion(name, dir(model))}")
        return _as_in_mjx(getattr(model, name))

    @property
    def opt(self) -> Option:
        """The options."""
        return Option(self, {})

    def replace(self, **fields: Any) -> "Model":
        """A copy with other values of some fields."""
        return self.tree_replace((fields.pop("opt")._replaced if "opt" in fields else {}) | fields)

    def tree_replace(self, params: dict[str, Any]) -> "Model":
        """Likewise, with names such as "body_mass" and "opt.gravity".

        A field that cannot be traced takes a concrete value, for which the model is converted again.
        """
        traceable = {name: value for name, value in params.items() if name in (*ALWAYS, *OPTIONAL)}
        conversion, others = self._conversion, {name: params[name] for name in params.keys() - traceable.keys()}
        if others:
            conversion = converted(self._edited(others))
        return Model(conversion, self._fields | {name: _as_in_mjx(value) for name, value in traceable.items()})

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Any]:
        """For JAX."""
        names = tuple(sorted(self._fields))
        return [(jax.tree_util.GetAttrKey(name), self._fields[name]) for name in names], (self._conversion, names)

    @classmethod
    def tree_unflatten(cls, fixed: Any, leaves: Any) -> "Model":
        """For JAX."""
        return cls(fixed[0], dict(zip(fixed[1], leaves, strict=True)))

    def _edited(self, values: dict[str, Any]) -> Any:
        model = copy.copy(self._conversion.model)
        for name, value in values.items():
            owner = model.opt if name.startswith("opt.") else model
            if not hasattr(owner, own := name.removeprefix("opt.")):
                raise AttributeError(f"A Model has no field `{name}`. {suggestion(own, dir(owner))}")
            if is_traced(value) or np.shape(value) != np.shape(getattr(owner, own)):
                raise NotImplementedError(
                    f"jointwise cannot trace `{name}`, or let it differ by world. Set it in the MjModel. "
                    f"Those that it can are {', '.join(sorted((*ALWAYS, *OPTIONAL)))}."
                )
            setattr(owner, own, np.asarray(value) if np.ndim(value) else np.asarray(value).item())
        return model
