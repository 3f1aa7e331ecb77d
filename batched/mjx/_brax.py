"""Brax's "mjx" backend. Its `System` is a subclass of MJX's dataclass, which is read here as a `Model` again."""

import sys
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jointwise._checks import is_traced
from jointwise._mjmodel import field_of
from jointwise.spatial import cross

from ._conversion import converted
from ._data import Data, at_start
from ._frames import OF_LOOPS, OF_TREES
from ._model import Model
from ._parameters import uses_of
from ._stepping import forward, step


@jax.tree_util.register_pytree_with_keys_class
class State(Data):
    """A `Data` that has the fields of Brax's own state too."""

    @property
    def q(self) -> Any:
        return self.qpos

    @property
    def qd(self) -> Any:
        return self.qvel

    @property
    def x(self) -> Any:
        return sys.modules["brax.base"].Transform(self.xpos[..., 1:, :], self.xquat[..., 1:, :])

    @property
    def xd(self) -> Any:
        assert self._conversion
        spin, arms = self.cvel[..., :3], self.xpos - self.subtree_com[..., self._conversion.model.body_rootid, :]
        return sys.modules["brax.base"].Motion(spin[..., 1:, :], (self.cvel[..., 3:] + cross(spin, arms))[..., 1:, :])


def serve(models: Mapping[Any, Any]) -> None:
    """If Brax is imported, step its systems that are made of these `models`. Each has what to ignore in it."""
    pipeline: Any = sys.modules.get("brax.mjx.pipeline")
    if pipeline is None or pipeline.step.__module__ == __name__:
        return
    their_init, their_step = pipeline.init, pipeline.step

    def init(system: Any, q: Any, qd: Any, act: Any = None, ctrl: Any = None, *debug: Any, **named: Any) -> Any:
        if system.mj_model is None or system.mj_model not in models:
            return their_init(system, q, qd, act, ctrl, *debug, **named)
        model, given = _model_of(system, models[system.mj_model]), {"qpos": q, "qvel": qd, "act": act, "ctrl": ctrl}
        state = State(model._conversion, **at_start(model._conversion)._parts)
        return forward(model, state.replace(**{name: value for name, value in given.items() if value is not None}))

    def advance(system: Any, state: Any, act: Any, *debug: Any, **named: Any) -> Any:
        if not isinstance(state, Data):
            return their_step(system, state, act, *debug, **named)
        return step(_model_of(system, models[system.mj_model]), state.replace(ctrl=act))

    pipeline.init, pipeline.step = init, advance


def _model_of(system: Any, ignore: Any) -> Model:
    conversion, fields = converted(system.mj_model, ignore), {}
    for name in OF_TREES.union(OF_LOOPS, *(use.reads for use in uses_of(conversion))):
        owner, _, own = name.rpartition(".")
        value, built = vars(getattr(system, owner) if owner else system).get(own), field_of(conversion.model, name)
        if value is not None and (is_traced(value) or not np.allclose(value, built, rtol=1e-6, atol=0)):
            fields[name] = value
    return Model(conversion).tree_replace(fields)
