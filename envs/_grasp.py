"""A gripper lifts whichever of many generated objects it is given."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jointwise as jw
from jointwise import Scene, Worlds
from jointwise._checks import whole_number
from jointwise.spatial import axes_of, direction, from_rotation_vector, norm

from ._props import ORANGE, spread, squares
from ._task import Task

_CORNERS, _RADII = 12, (0.02, 0.04)
_STARTS, _GOAL = 0.1, 0.15  # m: from the middle, and above the floor.
_MOVES = np.array([0.02, 0.02, 0.02, 0.015, 0.015], np.float32)  # m, of each servo's target in one action.


def pebbles(count: int) -> list[jw.ConvexHull]:
    """Hulls of points on ellipsoids. A longer list starts with the same ones."""

    def pebble(seed: int) -> jw.ConvexHull:
        random = np.random.default_rng(seed)
        points = np.asarray(direction(random.normal(size=(_CORNERS, 3)), np.zeros(3))[0], float)
        return jw.ConvexHull((points - points.mean(0)) * random.uniform(*_RADII, 3), color=ORANGE, collision_affinity=3)

    return [pebble(seed) for seed in range(count)]


@dataclass(kw_only=True)
class Grasp(Task):
    """Each episode draws one of the `objects`. The action moves the hand along X, Y and Z, and closes its fingers."""

    objects: int = 100
    episode_length: int = 100
    frame_skip = 8
    camera = jw.Camera(target=(0, 0, 0.1), distance=0.8, azimuth=-1.3, elevation=0.4)

    def scene(self) -> Scene:
        scene = Scene.from_file(Path(__file__).with_name("grasp.xml"))
        scene.add_body("object", variants=pebbles(whole_number("objects", self.objects, 1, 4096)))
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1, 1)] * 4

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        choosing, placing = jax.random.split(key)
        x, y, turn = spread(placing, (3,))
        worlds = worlds.bodies["object"].set(variant=jax.random.randint(choosing, (), 0, self.objects))
        position = jnp.stack([_STARTS * x, _STARTS * y, worlds.shapes["object"].size[2]])
        rotation = from_rotation_vector(jnp.array([0, 0, math.pi * turn]))
        return worlds.bodies["object"].set(position=position, rotation=rotation)

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        servos = worlds.actuators
        moved = servos.control + _MOVES * jnp.append(action, action[3])
        return servos.set(control=jnp.clip(moved, *servos.control_range.T))

    def observe(self, worlds: Worlds) -> Array:
        hand, thing = worlds.bodies["hand"], worlds.bodies["object"]
        width = abs(axes_of(thing.rotation)[:, 0]) @ worlds.shapes["object"].size
        own = worlds.qpos, worlds.qvel, worlds.actuators.control - worlds.qpos, self._pads_touch(worlds)
        return jnp.concatenate([*own, thing.position - hand.position, thing.linear_velocity, width[None]])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        thing, is_held = after.bodies["object"].position, self._pads_touch(after).all()
        return {
            "reward_reach": 0.3 * (1 - jnp.tanh(10 * norm(thing - after.bodies["hand"].position))),
            "reward_grip": 0.2 * is_held,
            "reward_lift": is_held * jnp.clip(thing[2] / _GOAL, 0, 1),
            "reward_ctrl": -0.005 * squares(action),
        }

    def metrics(self, before: Worlds, after: Worlds) -> dict[str, Array]:
        return {"lifted": after.bodies["object"].position[2] > _GOAL * 2 / 3}

    def _pads_touch(self, worlds: Worlds) -> Array:
        return worlds.bodies[["left", "right"]].touching(["object"]) != jw.NO_BODY
