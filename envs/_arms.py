"""Gymnasium's v5 tasks with a fixed base: two pendulums on a cart, and two arms."""

import math
import os
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Camera, Worlds
from jointwise.spatial import dot, norm, rotate

from ._props import spread, squares
from ._standard import Standard, jittered

_TIP = np.array([0, 0, 0.6], np.float32)  # Of the upper pole, in its own axes.
_AT_LIMIT = 1e-4  # m
_TRIES = 32  # For a start of Pusher's object, of which 62% are far enough from the goal.


@dataclass(kw_only=True)
class InvertedPendulum(Standard):
    xml_file: str | os.PathLike = "inverted_pendulum.xml"
    frame_skip: int = 2
    reset_noise_scale: float = 0.01
    camera = Camera(target=(0, 0, 0.3), distance=3)

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        return jittered(worlds, key, self.reset_noise_scale, normal_speeds=False)

    def observe(self, worlds: Worlds) -> Array:
        return jnp.concatenate([worlds.qpos, worlds.qvel])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        return {"reward_survive": ~self.terminated(after)}

    def terminated(self, worlds: Worlds) -> Array:
        return abs(worlds.qpos[1]) > 0.2


@dataclass(kw_only=True)
class InvertedDoublePendulum(Standard):
    xml_file: str | os.PathLike = "inverted_double_pendulum.xml"
    reset_noise_scale: float = 0.1
    healthy_reward: float = 10
    camera = Camera(target=(0, 0, 0.5), distance=4)

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        return jittered(worlds, key, self.reset_noise_scale, normal_speeds=True)

    def observe(self, worlds: Worlds) -> Array:
        angles, rest = worlds.qpos[1:], jnp.append(worlds.qvel, self._limit_force(worlds))
        return jnp.concatenate([worlds.qpos[:1], jnp.sin(angles), jnp.cos(angles), jnp.clip(rest, -10, 10)])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        (x, _, height), (_, lower, upper) = self._tip(after), after.qvel
        return {
            "reward_survive": self.healthy_reward * ~self.terminated(after),
            "distance_penalty": -0.01 * x**2 - (height - 2) ** 2,
            "velocity_penalty": -1e-3 * lower**2 - 5e-3 * upper**2,
        }

    def terminated(self, worlds: Worlds) -> Array:
        return self._tip(worlds)[2] <= 1

    def _tip(self, worlds: Worlds) -> Array:
        pole = worlds.bodies["pole2"]
        return pole.position + rotate(pole.rotation, _TIP)

    def _limit_force(self, worlds: Worlds) -> Array:
        """What is left of the slider's load along its axis without the motor and the damper."""
        slider, motor, place = worlds.joints["slider"], worlds.actuators[0], worlds.qpos[0]
        left = dot(slider.force, slider.axis) - motor.gear * motor.force + slider.damping * worlds.qvel[0]
        at_limit = (place < slider.limits[0] + _AT_LIMIT) | (place > slider.limits[1] - _AT_LIMIT)
        return jnp.where(at_limit & (worlds.time > 0), left, 0)


@dataclass(kw_only=True)
class Reacher(Standard):
    xml_file: str | os.PathLike = "reacher.xml"
    frame_skip: int = 2
    episode_length: int = 50
    reward_dist_weight: float = 1
    reward_control_weight: float = 1
    camera = Camera(target=(0, 0, 0), distance=1, elevation=1.1)

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        angles, speeds, (area, turn) = spread(key, (3, 2))
        goal = 0.2 * jnp.sqrt((area + 1) / 2) * jnp.stack([jnp.cos(math.pi * turn), jnp.sin(math.pi * turn)])
        return worlds.set_state(jnp.concatenate([0.1 * angles, goal]), jnp.pad(0.005 * speeds, (0, 2)))

    def observe(self, worlds: Worlds) -> Array:
        angles, goal = jnp.split(worlds.qpos, [2])
        miss = _offset(worlds, "fingertip", "target")[:2]
        return jnp.concatenate([jnp.cos(angles), jnp.sin(angles), goal, worlds.qvel[:2], miss])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        return {
            "reward_dist": -self.reward_dist_weight * norm(_offset(after, "fingertip", "target")),
            "reward_ctrl": -self.reward_control_weight * squares(action),
        }


@dataclass(kw_only=True)
class Pusher(Standard):
    xml_file: str | os.PathLike = "pusher_v5.xml"
    episode_length: int = 100
    reward_near_weight: float = 0.5
    reward_dist_weight: float = 1
    reward_control_weight: float = 0.1
    camera = Camera(target=(0.3, -0.3, -0.2), distance=2.2, azimuth=0.6, elevation=0.7)

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        first, second = jax.random.split(key)
        places = jax.random.uniform(first, (_TRIES, 2), minval=np.array([-0.3, -0.2]), maxval=np.array([0, 0.2]))
        place = places[jnp.argmax(norm(places) > 0.17)]
        return worlds.set_state(jnp.pad(place, (7, 2)), jnp.pad(0.005 * spread(second, (7,)), (0, 4)))

    def observe(self, worlds: Worlds) -> Array:
        places = worlds.bodies[["tips_arm", "object", "goal"]].position
        return jnp.concatenate([worlds.qpos[:7], worlds.qvel[:7], places.ravel()])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        return {
            "reward_dist": -self.reward_dist_weight * norm(_offset(after, "object", "goal")),
            "reward_ctrl": -self.reward_control_weight * squares(action),
            "reward_near": -self.reward_near_weight * norm(_offset(after, "object", "tips_arm")),
        }


def _offset(worlds: Worlds, body: str, origin: str) -> Array:
    return worlds.bodies[body].position - worlds.bodies[origin].position
