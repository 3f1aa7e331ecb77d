"""A task as a `VecEnv` of Stable-Baselines3."""

from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ._gymnasium import VectorEnv
from ._task import for_policy


class Sb3Env(VecEnv):
    """`gymnasium` is the `VectorEnv` that it steps. All worlds share its attributes and methods.

    Stable-Baselines3 shows its critic just what its policy sees, so the privileged parts are left out.
    """

    def __init__(self, env: VectorEnv) -> None:
        self.gymnasium, space = env, env.single_observation_space
        space = spaces.Dict(for_policy(space.spaces)) if isinstance(space, spaces.Dict) else space
        super().__init__(env.num_envs, space, env.single_action_space)
        self.metadata["render_fps"] = env.metadata["render_fps"]

    def reset(self) -> Any:
        if any(self._options):
            raise ValueError("These environments take no options at a reset.")
        observation = self.gymnasium.reset(seed=self._seeds)[0]
        self._reset_seeds()
        return _seen(observation)

    def step_async(self, actions: np.ndarray) -> None:
        self._step = self.gymnasium.advance(actions)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        step = jax.tree.map(np.array, self._step)
        done, final = step.terminated | step.truncated, _seen(step.final)
        columns = step.metrics | {"TimeLimit.truncated": step.truncated & ~step.terminated}
        infos = [
            dict(zip(columns, row, strict=True)) for row in zip(*(x.tolist() for x in columns.values()), strict=True)
        ]
        for i in np.flatnonzero(done):
            infos[i]["terminal_observation"] = jax.tree.map(lambda x, i=i: x[i].copy(), final)
        return _seen(step.observation), step.reward, done, infos

    def close(self) -> None:
        self.gymnasium.close()

    def get_images(self) -> Any:
        return self.gymnasium.render()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.gymnasium, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._require_all(indices)
        setattr(self.gymnasium, attr_name, value)

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any) -> list[Any]:
        self._require_all(indices)
        return [getattr(self.gymnasium, method_name)(*arguments, **keywords)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * len(list(self._get_indices(indices)))

    def _require_all(self, indices: Any) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(
                "All worlds are one environment, so leave out `indices`. `gymnasium.worlds` can change some."
            )


def _seen(observation: Any) -> Any:
    return for_policy(observation) if isinstance(observation, dict) else observation
