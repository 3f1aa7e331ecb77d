"""A task's episodes in one world, which is what the adapters share."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import jointwise as jw
from jointwise import Worlds
from jointwise._checks import whole_number
from jointwise._views import replaced, state_of
from jointwise._worlds import require_worlds, scan_changes

from ._randomization import Randomization, Randomizer
from ._task import Task

_LARGEST = 1e10  # A trainer squares what it is given, so anything larger counts as diverged too.
_HOOKS = ("act", "apply_rules", "after_step", "curriculum", "observe", "reward", "terminated", "metrics")
_RESERVED = ("reward", "diverged")


class Moment(NamedTuple):
    worlds: Worlds
    observation: Any
    key: Array  # Raw data, which `where` and scatters can handle.
    world_key: Array  # It stays the same from episode to episode.


class Outcome(NamedTuple):
    reward: Array
    terminated: Array
    metrics: dict[str, Array]  # The reward's terms, the task's own metrics, and "diverged".


class Episodes:
    differentiates_forces = True  # Those of contacts, where a task reads them.

    def __init__(self, task: Task, randomization: Randomization | None, backend: str) -> None:
        self.task, self.name, scene = task, type(task).__name__, task.scene()
        if not isinstance(scene, jw.Scene):
            raise TypeError(f"`{self.name}.scene` must return a `jw.Scene`, not {type(scene).__name__}.")
        self._settings = randomization, backend
        self._keyed = {name for name in _HOOKS if "key" in inspect.signature(getattr(task, name)).parameters}
        self._frame_skip = whole_number("frame_skip", task.frame_skip, 1, 100_000)
        self.dt, self.action_range = scene.dt * self._frame_skip, self._checked_range(task.action_range(scene))
        scene, settings = copy.deepcopy(scene), randomization or task.randomization or Randomization()
        self._randomizer = Randomizer(settings, scene, self.action_range, self.dt)
        self.start = scene.build(backend=backend)
        self.dtype = self.start.gravity.dtype
        self._randomizer.check(self.start)
        # Tracing now reports a faulty task where it is made, and not from deep inside a trainer.
        moment = jax.eval_shape(self.begin, self.start, jax.ShapeDtypeStruct((2,), np.uint32))
        action = jax.ShapeDtypeStruct((len(self.action_range),), self.dtype)
        self.observation = moment.observation
        jax.eval_shape(self.carried_over, moment.worlds, moment.key)
        self.metric_names = tuple(jax.eval_shape(self.advance, moment, action)[1].metrics)

    def __reduce__(self) -> tuple[Any, ...]:
        return Episodes, (self.task, *self._settings)

    def begin(self, start: Worlds, key: Array, world_key: Array | None = None, kept: Any = None) -> Moment:
        """`kept` are the variables that `carried_over` gave."""
        following, own, varying, placing, blurring = jax.random.split(_typed(key), 5)
        world_key = jax.random.key_data(own) if world_key is None else world_key
        worlds = self._randomizer.vary(start.variables.set(**kept or {}), varying, _typed(world_key))
        worlds = self._randomizer.hold(self._returned("reset", self.task.reset(worlds, placing)))
        observation = self._randomizer.blur(self.observe(worlds, key), blurring)
        return Moment(worlds, made_usable(observation), jax.random.key_data(following), world_key)

    def advance(self, moment: Moment, action: Array) -> tuple[Moment, Outcome]:
        """A world that diverges, or gets an action that is not finite, ends with its last observation and no reward."""
        before, key = moment.worlds, moment.key
        pushing = blurring = own = key
        if self._randomizer.draws_each_step or self._keyed:
            following, pushing, blurring = jax.random.split(_typed(key), 3)
            key = jax.random.key_data(following)
        action = _with_finite_gradient(jnp.asarray(action, self.dtype))
        sound = _is_usable(action)
        action = jnp.where(sound, action, 0)
        worlds = self._randomizer.delayed(
            self._randomizer.push(before, pushing), action, lambda *both: self._changed("act", own, *both)
        )
        worlds = self._step(worlds, own)
        if not self.differentiates_forces:
            worlds = replaced(worlds, {"contacts": dict(lax.stop_gradient(state_of(worlds).contacts))})
        worlds = self._changed("after_step", own, before, action, worlds)
        observation = self._randomizer.blur(self.observe(worlds, own), blurring)
        reward, metrics = self._score(before, action, worlds, own)
        sound &= ~worlds.diverged & _is_usable(observation) & _is_usable(jnp.stack([reward, *metrics.values()]))
        reward, metrics = jax.tree.map(lambda x: jnp.where(sound, x, 0), (reward, metrics))
        observation = jax.tree.map(lambda new, old: jnp.where(sound, new, old), observation, moment.observation)
        terminated = self._number("terminated", self._call("terminated", own, worlds)) != 0
        outcome = Outcome(reward, terminated | ~sound, metrics | {"diverged": (~sound).astype(self.dtype)})
        return Moment(worlds, observation, key, moment.world_key), outcome

    def carried_over(self, worlds: Worlds, key: Array) -> dict[str, Array]:
        """The variables that the task's curriculum gives the next episode. A world that has diverged keeps its own."""
        if not isinstance(given := self._call("curriculum", key, worlds), Mapping):
            raise TypeError(f"`{self.name}.curriculum` must return a dict of variables, not {type(given).__name__}.")
        written = worlds.variables.set(**given, where=~worlds.diverged)
        return {name: written.variables[name] for name in given}

    def observe(self, worlds: Worlds, key: Array) -> Any:
        seen = self._call("observe", key, worlds)
        if seen is None:
            raise TypeError(f"`{self.name}.observe` must return an array or a dict of arrays, not None.")
        if isinstance(seen, Mapping):
            return {name: jnp.atleast_1d(jnp.asarray(part, self.dtype)) for name, part in seen.items()}
        return jnp.atleast_1d(jnp.asarray(seen, self.dtype))

    def own_metrics(self, before: Worlds, after: Worlds, key: Array) -> dict[str, Array]:
        return {name: self._number("metrics", x) for name, x in self._call("metrics", key, before, after).items()}

    def _call(self, hook: str, key: Array, *arguments: Any) -> Any:
        if hook not in self._keyed:
            return getattr(self.task, hook)(*arguments)
        # The numbers lie far from those that `split` uses, so no hook's key is one of that's.
        return getattr(self.task, hook)(*arguments, key=jax.random.fold_in(_typed(key), 2**30 + _HOOKS.index(hook)))

    def _changed(self, hook: str, key: Array, *arguments: Any) -> Worlds:
        return self._returned(hook, self._call(hook, key, *arguments))

    def _step(self, worlds: Worlds, key: Array) -> Worlds:
        if type(self.task).apply_rules is Task.apply_rules:
            return jw.step(worlds, self._frame_skip)

        def step(worlds: Worlds, _: None, number: Array) -> tuple[Worlds, None, None]:
            own = jax.random.key_data(jax.random.fold_in(_typed(key), 2**29 + number))
            return self._changed("apply_rules", own, jw.step(worlds)), None, None

        return replaced(worlds, scan_changes(worlds, step, np.arange(self._frame_skip), self._frame_skip)[0])

    def _score(self, before: Worlds, action: Array, after: Worlds, key: Array) -> tuple[Array, dict[str, Array]]:
        given = self._call("reward", key, before, action, after)
        terms = {name: self._number("reward", x) for name, x in given.items()} if isinstance(given, Mapping) else {}
        reward = self._number("reward", sum(terms.values()) if isinstance(given, Mapping) else given)
        metrics = terms | self.own_metrics(before, after, key)
        for name in metrics.keys() & _RESERVED:
            raise ValueError(f"{self.name} reports a number named {name!r}, which is reserved. Choose another name.")
        return reward, metrics

    def _number(self, method: str, value: Any) -> Array:
        if value is None or np.shape(value) != ():
            given = "None" if value is None else f"shape {np.shape(value)}"
            raise ValueError(f"`{self.name}.{method}` gets one world, and must give single numbers, not {given}.")
        return jnp.asarray(value, self.dtype)

    def _returned(self, method: str, worlds: Any) -> Worlds:
        return require_worlds(worlds, f"What `{self.name}.{method}` returns")

    def _checked_range(self, given: Any) -> np.ndarray:
        bounds = np.asarray(given, float)
        if not bounds.size:
            raise ValueError(f"{self.name} has no actions. Add actuators, or write `action_range` and `act`.")
        if bounds.shape[1:] != (2,) or not np.isfinite(bounds).all() or (bounds[:, 0] > bounds[:, 1]).any():
            raise ValueError(f"`{self.name}.action_range` must give a finite (lower, upper) for each action: {given}.")
        return bounds


def from_unit_range(action: Any, bounds: np.ndarray) -> Any:
    low, high = bounds.T
    return (high + low) / 2 + (high - low) / 2 * action


def _typed(key: Array) -> Array:
    return jax.random.wrap_key_data(key, impl="threefry2x32")


def made_usable(observation: Any) -> Any:
    return jax.tree.map(lambda x: jnp.where(abs(x) < _LARGEST, x, 0), observation)


def _is_usable(tree: Any) -> Array:
    return jnp.stack([(abs(x) < _LARGEST).all() for x in jax.tree.leaves(tree)]).all()


def _with_finite_gradient(action: Array) -> Array:
    """The identity. Its reverse derivative drops what a diverged world sends back, which would ruin a shared policy.

    It is written as a linear solve because, unlike `custom_vjp`, that leaves forward mode working.
    """
    return lax.custom_linear_solve(lambda x: x, action, lambda _, x: x, lambda _, x: jnp.where(jnp.isfinite(x), x, 0))
