"""`Task`: what a learning problem is, written for one world."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jax import Array

from jointwise import Camera, Scene, Worlds

from ._randomization import Randomization


class Task:
    """Subclass it, and write `scene`, `observe` and `reward`. The other methods have defaults.

    Every method but `scene` and `action_range` is traced by JAX, and gets one world with no batch axis. What an episode
    must remember, such as a goal, goes in the scene's variables. A traced method that has a parameter named `key` gets
    a fresh random key there.
    """

    frame_skip: int = 1  # Steps of the scene for each action.
    episode_length: int = 1000  # Actions, after which an episode is truncated.
    randomization: Randomization | None = None
    camera: Camera | None = None  # For pictures and replays.

    def scene(self) -> Scene:
        """The world that every episode starts from."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `scene(self)` that returns a `jw.Scene`.")

    def action_range(self, scene: Scene) -> Any:
        """A lower and an upper bound for each number of an action. By default the actuators', or ±1 for no bound."""
        ranges = np.array([actuator.control_range for actuator in scene.actuators], float).reshape(-1, 2)
        return np.where(np.isfinite(ranges).all(-1, keepdims=True), ranges, (-1, 1))

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        """Draw an episode's start. `worlds` is as the scene was built."""
        return worlds

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        """Apply an action before the steps. By default it is the actuators' controls."""
        return worlds.actuators.set(control=action)

    def apply_rules(self, worlds: Worlds) -> Worlds:
        """React to what happened, after each of the `frame_skip` steps."""
        return worlds

    def after_step(self, before: Worlds, action: Array, after: Worlds) -> Worlds:
        """Write the task's own state, such as a command or a history, before it is observed and rewarded."""
        return after

    def curriculum(self, worlds: Worlds) -> Mapping[str, Any]:
        """Variables that the next episode starts with, given the world at the end of this one."""
        return {}

    def observe(self, worlds: Worlds) -> Array | Mapping[str, Array]:
        """What the policy sees: an array, or a dict of arrays. Parts named "privileged..." are for a critic alone."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `observe(self, worlds)`.")

    def reward(self, before: Worlds, action: Array, after: Worlds) -> Any:
        """A number, or a dict of terms, which are added up and also reported one by one."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `reward(self, before, action, after)`.")

    def terminated(self, worlds: Worlds) -> Any:
        """Whether the episode has ended, other than by its length."""
        return False

    def metrics(self, before: Worlds, after: Worlds) -> Mapping[str, Any]:
        """More numbers to report. At a reset, `before` is `after`."""
        return {}


def for_policy(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an observation's parts that are not privileged."""
    if not (seen := {name: part for name, part in parts.items() if not name.startswith("privileged")}):
        raise ValueError("Every part of the observation is privileged, so the policy would see nothing. Rename one.")
    return seen
