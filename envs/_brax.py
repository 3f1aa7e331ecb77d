"""A task as a Brax environment, and the wrapper that Brax's trainers put around it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brax.envs.base import Env, State, Wrapper
from brax.envs.wrappers.training import EpisodeWrapper
from jax import Array

from jointwise import Worlds
from jointwise._checks import is_traced
from jointwise._devices import serve_brax_trainers

from ._episodes import Episodes, Moment, from_unit_range
from ._restarts import restarted


class BraxEnv(Env):
    """Actions run from -1 to 1. `pipeline_state` is the world, and `sys` is the world that resets start from."""

    def __init__(self, episodes: Episodes) -> None:
        self._episodes, self._world_key = episodes, None
        self.task, self.sys, self.dt = episodes.task, episodes.start, episodes.dt
        self.episode_length = episodes.task.episode_length

    @property
    def observation_size(self) -> Any:
        seen = self._episodes.observation
        return {name: part.shape for name, part in seen.items()} if isinstance(seen, dict) else seen.shape[-1]

    @property
    def action_size(self) -> int:
        serve_brax_trainers()  # Each asks for this before it needs that.
        return len(self._episodes.action_range)

    @property
    def backend(self) -> str:
        return "jointwise"

    def reset(self, rng: Array) -> State:
        if (key := _raw(rng)).shape != (2,):
            raise ValueError(f"`reset` takes one key, not shape {np.shape(rng)}. For many, use `envs.wrap` or `vmap`.")
        moment, zero = self._episodes.begin(self.sys, key, self._world_key), jnp.zeros((), self._episodes.dtype)
        metrics, info = dict.fromkeys(self._episodes.metric_names, zero), {"key": moment.key}
        state = State(moment.worlds, moment.observation, zero, zero, metrics, info | {"world_key": moment.world_key})
        return state if is_traced(key) else jax.tree.map(jnp.copy, state)  # It may be donated.

    def step(self, state: State, action: Array) -> State:
        _require_shape(action, (self.action_size,))
        moment = Moment(state.pipeline_state, state.obs, state.info["key"], state.info["world_key"])
        scaled = from_unit_range(jnp.asarray(action), self._episodes.action_range.astype(self._episodes.dtype))
        moment, outcome = self._episodes.advance(moment, scaled)
        return state.replace(
            pipeline_state=moment.worlds,
            obs=moment.observation,
            reward=outcome.reward,
            done=outcome.terminated.astype(self._episodes.dtype),
            metrics=state.metrics | outcome.metrics,
            info=state.info | {"key": moment.key},
        )

    @contextmanager
    def _starting_from(self, sys: Worlds, world_key: Any) -> Iterator[None]:
        """`reset` takes only a key, and the user's own wrappers may stand between."""
        usual, (self.sys, self._world_key) = (self.sys, self._world_key), (sys, world_key)
        try:
            yield
        finally:
            self.sys, self._world_key = usual


def wrap(env: Env, episode_length: int | None, action_repeat: int, randomization_fn: Callable | None) -> Wrapper:
    if not isinstance(getattr(env, "unwrapped", None), BraxEnv):
        raise TypeError(f"`wrap` needs what `envs.make` or `envs.to_brax` gives, not {type(env).__name__}.")
    batched = _Batched(env, randomization_fn)
    length = env.unwrapped.episode_length if episode_length is None else episode_length
    return _FreshResets(EpisodeWrapper(batched, length, action_repeat), batched)


class _Batched(Wrapper):
    def __init__(self, env: Env, randomization_fn: Callable | None) -> None:
        super().__init__(env)
        self._randomize = randomization_fn
        self._starts = randomization_fn(env.unwrapped.sys) if randomization_fn else (env.unwrapped.sys, None)
        self._redraws = self._can_redraw()

    def reset(self, rng: Array) -> State:
        if (keys := _raw(rng)).ndim != 2:
            raise ValueError("A wrapped env's `reset` takes a key for each world: use `jax.random.split(key, count)`.")
        return self._reset_each(self._starts[0], self._starts[1], keys, None)

    def reset_some(self, numbers: Array, keys: tuple[Array, Array, Any]) -> State:
        """`keys` are each world's own, its lasting one, and the variables that its curriculum keeps."""
        starts, axes = self._redrawn(keys[0]) if self._redraws else self._starts

        def pick(axis: int | None, part: Any) -> Any:
            return part if axis is None else jax.tree.map(lambda x: jnp.take(x, numbers, axis), part)

        picked = jax.tree.map(pick, axes, starts, is_leaf=lambda axis: axis is None)
        return self._reset_each(picked, axes, *jax.tree.map(lambda x: x[numbers], keys))

    def step(self, state: State, action: Array) -> State:
        """While an action is repeated, an episode that has ended stays ended, and earns no more."""
        _require_shape(action, (*state.done.shape, self.action_size))
        after = jax.vmap(self.env.step)(state, action)
        return after.replace(done=jnp.maximum(after.done, state.done), reward=after.reward * (1 - state.done))

    def _reset_each(self, starts: Worlds, axes: Any, keys: Array, world_keys: Array | None, kept: Any = None) -> State:
        def reset(start: Worlds, key: Array, world_key: Array | None, kept: Any) -> State:
            with self.env.unwrapped._starting_from(start.variables.set(**kept or {}), world_key):
                return self.env.reset(key)

        return jax.vmap(reset, (axes, 0, 0, 0))(starts, keys, world_keys, kept)

    def _redrawn(self, keys: Array) -> tuple[Worlds, Any]:
        assert self._randomize
        unrelated = jax.vmap(lambda key: jax.random.fold_in(key, 0x7FFFFFFF))(keys)
        return self._randomize(self.env.unwrapped.sys, rng=unrelated)

    def _can_redraw(self) -> bool:
        """Brax's trainers bind the keys with `partial`, so they can be replaced, if JAX can trace the function."""
        if not isinstance(self._randomize, partial) or "rng" not in self._randomize.keywords:
            return False
        try:
            jax.eval_shape(lambda keys: self._redrawn(keys)[0], _raw(self._randomize.keywords["rng"]))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            return False
        return True


class _FreshResets(Wrapper):
    def __init__(self, env: Env, batched: _Batched) -> None:
        super().__init__(env)
        self._batched = batched

    def reset(self, rng: Array) -> State:
        state = self.env.reset(_raw(rng))
        ending = {"final_obs": jax.tree.map(jnp.copy, state.obs), "time_out": jnp.zeros_like(state.info["truncation"])}
        return state.replace(info=state.info | ending)

    def step(self, state: State, action: Array) -> State:
        info = state.info | {"steps": jnp.where(state.done, 0, state.info["steps"])}
        state = self.env.step(state.replace(done=jnp.zeros_like(state.done), info=info), action)
        kept = jax.vmap(self.env.unwrapped._episodes.carried_over)(state.pipeline_state, state.info["key"])
        keys = state.info["key"], state.info["world_key"], kept

        def fresh(numbers: Array, keys: tuple[Array, Array, Any]) -> Any:
            new = self._batched.reset_some(numbers, keys)
            return new.pipeline_state, new.obs, new.info["key"]

        worlds, obs, key = restarted((state.pipeline_state, state.obs, keys[0]), state.done > 0, fresh, keys)
        ending = {"key": key, "final_obs": state.obs, "time_out": state.info["truncation"]}
        return state.replace(pipeline_state=worlds, obs=obs, info=state.info | ending)


def _raw(rng: Array) -> Array:
    return (
        jax.random.key_data(rng)
        if jax.dtypes.issubdtype(jnp.asarray(rng).dtype, jax.dtypes.prng_key)
        else jnp.asarray(rng)
    )


def _require_shape(action: Any, shape: tuple[int, ...]) -> None:
    if np.shape(action) != shape:
        raise ValueError(f"The action must have shape {shape}, not {np.shape(action)}.")
