"""A quadruped that follows a commanded velocity over rough ground."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.ndimage import gaussian_filter

import jointwise as jw
from jointwise import Scene, Worlds
from jointwise.spatial import axes_of, from_rotation_vector

from ._props import spread, squares
from ._task import Task

QUADRUPED = Path(__file__).with_name("quadruped.xml")
_HALF_SIDE, _POINTS, _STARTS = 16.0, 257, 9.0  # It starts within so many metres of the middle, and cannot run off.
_STANCE, _SWING = np.tile(np.array([0, 0.8, -1.6], np.float32), 4), np.tile(np.array([0.2, 0.5, 0.5], np.float32), 4)
_HEIGHT = 0.31
_SCAN = np.array([(x, y) for x in (-0.2, 0, 0.2, 0.4, 0.6) for y in (-0.15, 0, 0.15)], np.float32)
_COMMANDS = np.array(
    [(0.3, -0.3, -0.6), (1.0, 0.3, 0.6)], np.float32
)  # The least and the most: ahead, left, and turning.


def rough_heights(hills: float, bumps: float, seed: int = 0) -> np.ndarray:
    """`hills` and `bumps` are the standard deviations of heights that change over metres, and from point to point."""
    random = np.random.default_rng(seed)
    smooth = gaussian_filter(random.normal(size=(_POINTS, _POINTS)), 8)
    return hills * smooth / smooth.std() + bumps * math.sqrt(3) * random.uniform(-1, 1, smooth.shape)


def rough_ground(hills: float, bumps: float, seed: int = 0) -> jw.Heightfield:
    return jw.Heightfield(rough_heights(hills, bumps, seed), _HALF_SIDE, friction=0.8, color=(0.62, 0.66, 0.52))


@dataclass(kw_only=True)
class RoughTerrain(Task):
    """The action moves each servo's target from the stance. All worlds share the ground, and start anywhere on it."""

    hills: float = 0.12
    bumps: float = 0.012
    episode_length: int = 250
    frame_skip = 4
    camera = jw.Camera(follow="trunk", distance=2, azimuth=-1.2)

    def scene(self) -> Scene:
        scene = Scene.from_file(QUADRUPED)
        scene.add_body("ground", rough_ground(self.hills, self.bumps), type="static")
        scene.add_variable("command", np.zeros(3))
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1, 1)] * len(_STANCE)

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        place, order = jax.random.split(key)
        x, y, turn = spread(place, (3,))
        rotation = from_rotation_vector(jnp.array([0, 0, math.pi * turn]))
        raised = worlds.bodies["trunk"].set(position=[_STARTS * x, _STARTS * y, 0], rotation=rotation)
        ground = jw.height_scan(raised, "trunk", _SCAN[:9], above=100).max()
        qpos = jnp.concatenate([jnp.array([_STARTS * x, _STARTS * y, ground + _HEIGHT + 0.02]), rotation, _STANCE])
        command = jax.random.uniform(order, (3,), minval=_COMMANDS[0], maxval=_COMMANDS[1])
        return worlds.set_state(qpos).actuators.set(control=_STANCE).variables.set(command=command)

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        return worlds.actuators.set(control=_STANCE + _SWING * action)

    def observe(self, worlds: Worlds) -> Array:
        trunk = worlds.bodies["trunk"]
        clearance = jnp.clip(trunk.position[2] - jw.height_scan(worlds, "trunk", _SCAN) - _HEIGHT, -1, 1)
        own = worlds.sites["imu"].gyro, trunk.local_linear_velocity, _up(worlds), worlds.variables["command"]
        legs = worlds.qpos[7:] - _STANCE, worlds.qvel[6:], worlds.actuators.control - _STANCE
        return jnp.concatenate([*own, *legs, clearance])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        command, spin = after.variables["command"], after.sites["imu"].gyro
        velocity = after.bodies["trunk"].local_linear_velocity
        return {
            "reward_velocity": jnp.exp(-squares(velocity[:2] - command[:2]) / 0.15),
            "reward_turning": 0.3 * jnp.exp(-jnp.square(spin[2] - command[2]) / 0.25),
            "reward_steady": -0.2 * jnp.square(velocity[2]) - 0.01 * squares(spin[:2]),
            "reward_smooth": -0.02 * squares(after.actuators.control - before.actuators.control),
        }

    def terminated(self, worlds: Worlds) -> Array:
        return (_up(worlds)[2] < 0.5) | (worlds.bodies["trunk"].touching() != jw.NO_BODY)


def _up(worlds: Worlds) -> Array:
    """In the trunk's axes."""
    return axes_of(worlds.bodies["trunk"].rotation)[:, 2]
