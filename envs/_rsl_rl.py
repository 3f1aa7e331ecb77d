"""A task as a `VecEnv` of rsl_rl."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from jax import Array
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from ._arrays import Arrays
from ._gymnasium import Transition, VectorEnv
from ._task import for_policy


class RslRlEnv(VecEnv):
    """`gymnasium` is the `VectorEnv` that it steps."""

    def __init__(self, env: VectorEnv, seed: int | None, cfg: dict[str, Any]) -> None:
        self.gymnasium, self.cfg, self._arrays = env, cfg, Arrays("torch")
        self.num_envs, self.num_actions = env.num_envs, len(env.action_range)
        self.max_episode_length = env.max_episode_steps or 2**31 - 1
        self.reset(seed)
        self.device = self.episode_length_buf.device

    def reset(self, seed: int | None = None) -> tuple[TensorDict, dict[str, Any]]:
        self._observations = self._as_tensors(_groups(self.gymnasium.reset(seed=seed)[0]))
        self._read_lengths()
        return self._observations, {}

    def get_observations(self) -> TensorDict:
        return self._observations

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        """rsl_rl's policies are not bounded, so actions are clipped to their range. Its runner writes the lengths."""
        env, take = self.gymnasium, self._arrays.take
        env.elapsed_steps = take(self.episode_length_buf)
        observation, final, *others = _results(env.advance(take(actions), clipped=True))
        reward, done, time_outs, log = self._arrays.give(others)
        self._observations = self._as_tensors(observation)
        self._read_lengths()
        return (
            self._observations,
            reward,
            done,
            {"time_outs": time_outs, "final_obs": self._as_tensors(final), "log": log},
        )

    def _read_lengths(self) -> None:
        self.episode_length_buf = self._arrays.give(self.gymnasium.elapsed_steps).long()

    def _as_tensors(self, groups: dict[str, Array]) -> TensorDict:
        return TensorDict(self._arrays.give(groups), batch_size=[self.num_envs])


@jax.jit
def _results(step: Transition) -> tuple[Any, ...]:
    log = {f"/{name}": value.mean() for name, value in step.metrics.items()}
    ends = step.terminated | step.truncated, step.truncated & ~step.terminated
    return _groups(step.observation), _groups(step.final), step.reward.astype(np.float32), *ends, log


def _groups(observation: Any) -> dict[str, Array]:
    """ "policy" has the vectors that are not privileged, side by side, and "critic" has them all.

    An image is a group of its own, with its channels first.
    """
    parts = observation if isinstance(observation, dict) else {"state": observation}
    parts = {name: jnp.asarray(parts[name], np.float32) for name in sorted(parts)}
    images = {name: jnp.moveaxis(x, -1, 1) for name, x in parts.items() if x.ndim == 4}
    vectors = {name: x.reshape(len(x), -1) for name, x in parts.items() if name not in images}
    groups = {"policy": [x for name, x in vectors.items() if name in for_policy(parts)], "critic": [*vectors.values()]}
    return images | {name: jnp.concatenate(own, 1) for name, own in groups.items() if own}
