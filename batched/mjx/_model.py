"""MJX's `Model`."""

import copy
import enum
from typing import Any

import jax
import numpy as np

from jointwise._checks import is_traced, suggestion
from jointwise._mjmodel import field_of

from ._conversion import Conversion, as_in_mjx, converted
from ._parameters import ALWAYS, is_traceable, outgrown, room_for


class Impl(enum.Enum):
    """The value of `impl` that chooses this engine."""

    JOINTWISE = "jointwise"


class Option:
    """A model's `opt`. It reads as MuJoCo's does."""

    def __init__(self, model: "Model", replaced: dict[str, Any]) -> None:
        self._model, self._replaced = model, replaced

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = self._model._fields | self._replaced
        return found[key] if (key := "opt." + name) in found else self._model._conversion.field(key)

    def replace(self, **fields: Any) -> "Option":
        """A copy with other values, to give to `Model.replace` as `opt`."""
        return Option(self._model, self._replaced | {"opt." + name: value for name, value in fields.items()})


@jax.tree_util.register_pytree_with_keys_class
class Model:
    """It reads as a `mujoco.MjModel` does. The fields that can differ by world are its leaves as a pytree."""

    __slots__ = ("_conversion", "_fields")
    impl = Impl.JOINTWISE

    def __init__(self, conversion: Conversion, fields: dict[str, Any] | None = None) -> None:
        self._conversion = conversion
        self._fields = {name: conversion.field(name) for name in ALWAYS} if fields is None else fields

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"A jointwise Model has no `{name}`.")
        if name in self._fields:
            return self._fields[name]
        if not hasattr(model := self._conversion.model, name):
            raise AttributeError(f"A Model has no field `{name}`. {suggestion(name, dir(model))}")
        return self._conversion.field(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._conversion, self._fields)

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        """The fields of MJX's own dataclass, from which Brax makes a subclass of that."""
        from mujoco.mjx._src import io

        return dict(vars(io.put_model(self._conversion.model, impl="jax").tree_replace(self._fields)))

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
        conversion, model = self._conversion, self._conversion.model
        for name in params:
            owner, own = (model.opt, name[4:]) if name.startswith("opt.") else (model, name)
            if not hasattr(owner, own):
                raise AttributeError(f"A Model has no field `{name}`. {suggestion(own, dir(owner))}")
        leaves = {name: as_in_mjx(value) for name, value in params.items() if is_traceable(model, name)}
        fixed, fields = {name: params[name] for name in params.keys() - leaves.keys()}, self._fields | leaves
        plain = {name: np.asarray(value) for name, value in leaves.items() if _is_plain(model, name, value)}
        if outgrown(conversion, plain, np):
            fixed |= plain
        if fixed or not room_for(conversion, fields) <= conversion.room:
            edited = converted(self._edited(fixed), conversion.ignore, conversion.room | room_for(conversion, fields))
            return Model(edited, fields)
        return Model(conversion, fields)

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
            if not _is_plain(model, name, value):
                raise NotImplementedError(
                    f"`{name}` shapes the code of the step, so it cannot be traced or differ by world. Give it one "
                    "concrete value, or set it in the MjModel."
                )
            owner = model.opt if name.startswith("opt.") else model
            setattr(owner, name.removeprefix("opt."), np.asarray(value) if np.ndim(value) else np.asarray(value).item())
        return model


def _is_plain(model: Any, name: str, value: Any) -> bool:
    """It is concrete, and for one world."""
    return value is not None and not is_traced(value) and np.shape(value) == np.shape(field_of(model, name))
