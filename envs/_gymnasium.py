"""A task as a Gymnasium `VectorEnv`, and as a single `Env`."""

import secrets
from typing import Any, NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from jax import Array

from jointwise import Worlds, render
from jointwise._checks import choose, suggestion, whole_number
from jointwise._devices import require_memory
from jointwise._views import topology_of
from jointwise._worlds import usual_batch

from ._arrays import Arrays
from ._episodes import Episodes, Moment, made_usable
from ._restarts import begun_again

_MODES = {name: mode for mode in AutoresetMode for name in (mode.value.lower(), mode.name.lower())}
_MOST_PICTURES = 16


class _Batch(NamedTuple):
    moment: Moment
    steps: Array
    ended: Array  # And has not been reset.


class Transition(NamedTuple):
    """One step of all worlds, in JAX's arrays."""

    observation: Any
    reward: Array
    terminated: Array
    truncated: Array
    metrics: dict[str, Array]
    running: Array  # Whether the metrics are of the episode that is now running.
    final: Any  # The observation before any reset, if that comes in the same step.


class VectorEnv(gymnasium.vector.VectorEnv):
    """World `i` takes the seed `seed + i`, and gives what a single `Env` with that seed gives."""

    def __init__(
        self,
        episodes: Episodes,
        count: int | None,
        mode: Any,
        array: str,
        most_steps: int | None,
        render_mode: str | None,
    ) -> None:
        self.num_envs = count = usual_batch() if count is None else whole_number("num_envs", count, 1, 2**31 - 1)
        require_memory(self.num_envs, episodes.start)
        if not isinstance(mode, AutoresetMode) and str(mode).lower() not in _MODES:
            names = [one.name.lower() for one in AutoresetMode]
            raise ValueError(f"There is no `autoreset_mode` {mode!r}. {suggestion(mode, names)}")
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"`render_mode` must be 'rgb_array' or None, not {render_mode!r}.")
        self._mode = mode if isinstance(mode, AutoresetMode) else _MODES[mode.lower()]
        self.max_episode_steps = most_steps and whole_number("max_episode_steps", most_steps, 1, 2**31 - 1)
        self._episodes, self._arrays = episodes, Arrays(array)
        self._batch: Any = None
        self.task, self.dt, self.render_mode = episodes.task, episodes.dt, render_mode
        self.action_range = episodes.action_range
        self.metadata = {"autoreset_mode": self._mode, "render_modes": ["rgb_array"], "render_fps": round(1 / self.dt)}
        boxes = jax.tree.map(lambda x: spaces.Box(-np.inf, np.inf, x.shape, x.dtype), episodes.observation)
        self.single_observation_space = spaces.Dict(boxes) if isinstance(boxes, dict) else boxes
        self.single_action_space = spaces.Box(*episodes.action_range.T.astype(np.float32))
        self.observation_space = batch_space(self.single_observation_space, count)
        self.action_space = batch_space(self.single_action_space, count)
        self._stepped, self._was_reset = (jax.jit(f, donate_argnums=0) for f in (self._step_all, self._reset_some))
        self._observed = jax.jit(lambda worlds, keys: made_usable(jax.vmap(episodes.observe)(worlds, keys)))

    def __reduce__(self) -> tuple[Any, ...]:
        """As with Gymnasium's own MuJoCo tasks, a copy has the same settings, and needs a `reset`."""
        settings = self.num_envs, self._mode, self._arrays.kind, self.max_episode_steps, self.render_mode
        return VectorEnv, (self._episodes, *settings), {"spec": self.spec}

    @property
    def worlds(self) -> Worlds:
        """A copy of the running worlds. Assign changed ones to go on from those."""
        return jax.tree.map(jnp.copy, self._running("Reading `worlds`").moment.worlds)

    @worlds.setter
    def worlds(self, worlds: Worlds) -> None:
        batch = self._running("Writing `worlds`")
        if not isinstance(worlds, Worlds) or topology_of(worlds) != topology_of(batch.moment.worlds):
            raise TypeError("`worlds` must be this env's own, such as `env.worlds.bodies.set(...)` gives.")
        if worlds.num_worlds != self.num_envs:
            raise ValueError(f"This env has {self.num_envs} worlds, not {worlds.num_worlds}.")
        moment = batch.moment._replace(
            worlds=jax.tree.map(jnp.copy, worlds), observation=self._observed(worlds, batch.moment.key)
        )
        self._batch = batch._replace(moment=moment)

    @property
    def elapsed_steps(self) -> Array:
        """Of each world's episode. Assign others to spread the time limits out."""
        return jnp.copy(self._running("Reading `elapsed_steps`").steps)

    @elapsed_steps.setter
    def elapsed_steps(self, steps: Any) -> None:
        batch = self._running("Writing `elapsed_steps`")
        if np.shape(steps) != (self.num_envs,):
            raise ValueError(f"`elapsed_steps` must have shape ({self.num_envs},), not {np.shape(steps)}.")
        self._batch = batch._replace(steps=jnp.array(steps, np.int32))

    def set_state(self, qpos: Any, qvel: Any) -> Any:
        """Put an imported model at these coordinates, and return the observation."""
        self.worlds = self.worlds.set_state(self._arrays.take(qpos), self._arrays.take(qvel))
        return self._arrays.give(jax.tree.map(jnp.copy, self._running("`set_state`").moment.observation))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        for name in (options or {}).keys() - {"reset_mask"}:
            raise ValueError(f"`reset` has no option {name!r}. The only one is 'reset_mask'.")
        mask, seeds = np.ones(self.num_envs, bool), self._seeds(seed)
        if options:
            self._running("A reset with a mask")
            mask = np.asarray(self._arrays.take(options["reset_mask"]))
            if mask.shape != (self.num_envs,) or mask.dtype != bool:
                raise ValueError(f"'reset_mask' must be {self.num_envs} booleans, not {mask.dtype} {mask.shape}.")
        super().reset(seed=seeds[0] if np.ndim(seed) == 0 else None)
        if self._batch is None:
            seeds = [secrets.randbits(64) if one is None else one for one in seeds]
            self._batch = self._blank()
        keys = np.array([divmod((one or 0) % 2**64, 2**32) for one in seeds], np.uint32)
        seeded = np.array([one is not None for one in seeds])
        self._batch, observation, metrics = self._was_reset(self._batch, mask, seeded & mask, keys)
        return self._arrays.give(observation), self._arrays.info(metrics, mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        step, arrays = self.advance(actions), self._arrays
        observation, reward, terminated, truncated = arrays.give(step[:4])
        info = arrays.info(step.metrics, step.running)
        if self._mode is AutoresetMode.SAME_STEP and not step.running.all():
            info |= arrays.final_info(step.final, step.metrics, ~step.running)
        return observation, arrays.as_reward(reward), terminated, truncated, info

    def advance(self, actions: Any, clipped: bool = False) -> Transition:
        """`step`, for adapters. The actions may be `clipped` to their range."""
        batch, actions = self._running("`step`"), self._arrays.take(actions)
        if actions.shape != self.action_space.shape or actions.dtype.kind not in "fiub":
            shape = self.action_space.shape
            raise ValueError(f"The actions must be numbers with shape {shape}, not {actions.dtype} {actions.shape}.")
        if self._mode is AutoresetMode.DISABLED and batch.ended.any():
            first = int(batch.ended.argmax())
            raise gymnasium.error.ResetNeeded(
                f"The episode of world {first} has ended. Call `reset(options={{'reset_mask': ended}})` first."
            )
        actions = actions.clip(*self.action_range.T.astype(self._episodes.dtype)) if clipped else actions
        self._batch, step = self._stepped(batch, actions.astype(self._episodes.dtype))
        return step

    def render(self) -> tuple[np.ndarray, ...] | None:
        """Pictures of the first 16 worlds."""
        if self.render_mode is None:
            return None
        worlds = self._running("`render`").moment.worlds
        return tuple(render(worlds, self.task.camera, world=i) for i in range(min(self.num_envs, _MOST_PICTURES)))

    def _running(self, what: str) -> _Batch:
        if self._batch is None:
            raise gymnasium.error.ResetNeeded(f"{what} needs a call of `reset()` first.")
        return self._batch

    def _seeds(self, seed: Any) -> list[int | None]:
        if np.ndim(seed) == 0:
            first = None if seed is None else whole_number("seed", seed, 0, 2**128)
            return [None if first is None else int(first) + i for i in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"A list of seeds needs one for each of the {self.num_envs} worlds, not {len(seed)}.")
        return [None if one is None else int(whole_number("seed", one, 0, 2**128)) for one in seed]

    def _blank(self) -> Any:
        key, count = np.zeros(2, np.uint32), np.zeros((), np.int32)
        one = _Batch(Moment(self._episodes.start, self._episodes.observation, key, key), count, count > 0)  # type: ignore[arg-type]
        return jax.tree.map(lambda x: jnp.array(np.zeros((self.num_envs, *x.shape), x.dtype)), one)

    def _restart(self, batch: _Batch, where: Array, kept: Any = None) -> _Batch:
        moment = begun_again(self._episodes, batch.moment, where, kept)
        return _Batch(moment, jnp.where(where, 0, batch.steps), batch.ended & ~where)

    def _reset_some(self, batch: _Batch, where: Array, seeded: Array, keys: Array) -> tuple[Any, ...]:
        moment, pairs = batch.moment, jax.vmap(jax.random.split)(keys)
        key, world_key = choose(seeded, (pairs[:, 0], pairs[:, 1]), (moment.key, moment.world_key))
        kept = jax.vmap(self._episodes.carried_over)(moment.worlds, key)
        kept = choose(seeded, {name: self._episodes.start.variables[name] for name in kept}, kept)
        batch = self._restart(batch._replace(moment=moment._replace(key=key, world_key=world_key)), where, kept)
        metrics = jax.vmap(self._episodes.own_metrics)(batch.moment.worlds, batch.moment.worlds, batch.moment.key)
        return batch, batch.moment.observation, metrics

    def _step_all(self, batch: _Batch, actions: Array) -> tuple[_Batch, Transition]:
        moment, (reward, terminated, metrics) = jax.vmap(self._episodes.advance)(batch.moment, actions)
        steps, waited, final = batch.steps + 1, batch.ended, None
        truncated = steps >= self.max_episode_steps if self.max_episode_steps else jnp.zeros_like(terminated)
        ended, valid = terminated | truncated, jnp.ones_like(terminated)
        if self._mode is AutoresetMode.NEXT_STEP:
            moment = moment._replace(key=choose(waited, batch.moment.key, moment.key))
            kept = jax.vmap(self._episodes.carried_over)(batch.moment.worlds, moment.key)  # Of the episode's last step.
            batch, valid = self._restart(_Batch(moment, steps, ended), waited, kept), ~waited
            reward, terminated, truncated = jnp.where(waited, 0, reward), terminated & valid, truncated & valid
        elif self._mode is AutoresetMode.SAME_STEP:
            batch, valid, final = self._restart(_Batch(moment, steps, ended), ended), ~ended, moment.observation
        else:
            batch = _Batch(moment, steps, ended)
        return batch, Transition(batch.moment.observation, reward, terminated, truncated, metrics, valid, final)


class SingleEnv(gymnasium.Env):
    """One world, for `gymnasium.make`, which adds the registered time limit."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, episodes: Episodes, render_mode: str | None, most_steps: int | None = None) -> None:
        self._vector = vector = VectorEnv(episodes, 1, AutoresetMode.DISABLED, "numpy", most_steps, render_mode)
        self.observation_space, self.action_space = vector.single_observation_space, vector.single_action_space
        self.task, self.dt, self.render_mode = vector.task, vector.dt, render_mode
        self.metadata = self.metadata | {"render_fps": vector.metadata["render_fps"]}

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            SingleEnv,
            (self._vector._episodes, self.render_mode, self._vector.max_episode_steps),
            {"spec": self.spec},
        )

    @property
    def worlds(self) -> Worlds:
        return _first(self._vector.worlds)

    def set_state(self, qpos: Any, qvel: Any) -> Any:
        """Put an imported model at these coordinates, and return the observation."""
        return _first(self._vector.set_state(qpos, qvel))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self._vector.reset(seed=seed)
        return _first(observation), _plain(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if np.shape(action) != self.action_space.shape:
            raise ValueError(f"The action must have shape {self.action_space.shape}, not {np.shape(action)}.")
        batch = self._vector._running("`step`")  # As in Gymnasium's own tasks, it can go on after its end.
        self._vector._batch = batch._replace(ended=jnp.zeros_like(batch.ended))
        observation, reward, terminated, truncated, info = self._vector.step(np.asarray(action)[None])
        return _first(observation), float(reward[0]), bool(terminated[0]), bool(truncated[0]), _plain(info)

    def render(self) -> Any:
        return (self._vector.render() or [None])[0]


def _first(tree: Any) -> Any:
    return jax.tree.map(lambda x: x[0], tree)


def _plain(info: dict[str, Any]) -> dict[str, Any]:
    return {name: values[0] for name, values in info.items() if "_" + name in info}
