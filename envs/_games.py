"""Tasks with scripted bodies: platforms to cross, and targets that turn dynamic."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

import jointwise as jw
from jointwise import Scene, Worlds
from jointwise.spatial import direction, norm, rotate

from ._props import BLUE, GREEN, GREY, ORANGE, spread, squares
from ._task import Task

_Z = np.array([0, 0, 1], np.float32)
_PLATFORMS, _FAR_EDGE = {"near": 3.5, "far": 6.5}, 8.5  # Their places along X.
_TARGETS = ["first", "second", "third"]
_LEAST_HIT = 1.5  # m/s that a target takes from the ball, to be knocked loose.


@dataclass(kw_only=True)
class Platforms(Task):
    """A character jumps across a gap by two platforms that swing from side to side.

    The action is forward, sideways, and jump, which is pressed above 0.
    """

    episode_length: int = 150
    frame_skip = 3
    camera = jw.Camera(target=(5, 0, 0), distance=13, azimuth=-2, elevation=0.55)

    def scene(self) -> Scene:
        scene = Scene(dt=1 / 30)
        for name, x, color in (("start", 0, GREY), ("goal", _FAR_EDGE + 1.5, GREEN)):
            scene.add_body(name, jw.Box((1.5, 3, 0.2), color=color), type="static", position=(x, 0, -0.2))
        for name in _PLATFORMS:
            scene.add_controller(scene.add_body(name, jw.Box((1, 1, 0.2), color=ORANGE), type="kinematic"), 2)
        player = scene.add_body("player", jw.Capsule(0.25, 0.5, color=BLUE), mass=70)
        speeds = {"max_forward_speed": 3, "max_sideways_speed": 3, "sideways_acceleration": 12}
        scene.add_character(player, jump_height=0.8, jump_sustain_time=0, **speeds)
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1, 1)] * 3

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        (x, y), *draws = spread(key, (3, 2))
        for (name, place), (phase, pace) in zip(_PLATFORMS.items(), draws, strict=True):
            path = jw.paths.Elliptical((place, 0, -0.2), 0.1, 2.5, 0.8 + 0.3 * pace, math.pi * phase)
            worlds = worlds.bodies[name].set(position=path.position(0), linear_velocity=path.velocity(0))
            worlds = worlds.controllers[name].follow_path(path, loop=True)
        return worlds.bodies["player"].set(position=[0.5 * x, y, 0.75])

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        return worlds.characters["player"].set(forward=action[0], sideways=action[1], jump=action[2] > 0)

    def observe(self, worlds: Worlds) -> Array:
        player, platforms = worlds.bodies["player"], worlds.bodies[list(_PLATFORMS)]
        level = jnp.concatenate([platforms.position - player.position, platforms.linear_velocity])[:, :2]
        flags = jnp.stack([worlds.characters["player"].is_on_floor, worlds.characters["player"].jump])
        return jnp.concatenate([player.position, player.linear_velocity, level.ravel(), flags])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        progress = after.bodies["player"].position[0] - before.bodies["player"].position[0]
        return {
            "reward_progress": progress,
            "reward_fall": -1.0 * self._fell(after),
            "reward_goal": 10 * self._arrived(after),
        }

    def terminated(self, worlds: Worlds) -> Array:
        return self._fell(worlds) | self._arrived(worlds)

    def _fell(self, worlds: Worlds) -> Array:
        return worlds.bodies["player"].position[2] < 0

    def _arrived(self, worlds: Worlds) -> Array:
        return (worlds.bodies["player"].position[0] > _FAR_EDGE) & worlds.characters["player"].is_on_floor


@dataclass(kw_only=True)
class KnockDown(Task):
    """A ball rams three targets that patrol on circles. A hard hit turns one dynamic, and it tumbles.

    The action is the ball's level force.
    """

    episode_length: int = 150
    frame_skip = 3
    camera = jw.Camera(target=(0, 0, 0), distance=11, elevation=0.7)

    def scene(self) -> Scene:
        scene = Scene(dt=1 / 30)
        scene.add_body("floor", jw.Plane(color=GREY), type="static")
        scene.add_body("ball", jw.Sphere(0.35, color=BLUE), position=(0, 0, 0.35), mass=10, linear_damping=1)
        for name in _TARGETS:
            target = jw.Capsule(0.2, 0.5, color=ORANGE, collision_affinity=0)
            scene.add_controller(scene.add_body(name, target, type="kinematic", mass=3, angular_damping=1), 2)
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1, 1)] * 2

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        turn, *draws = spread(key, (1 + len(_TARGETS), 2))
        for i, (name, (phase, pace)) in enumerate(zip(_TARGETS, draws, strict=True)):
            angle = math.pi * turn[0] + math.tau * i / len(_TARGETS)
            center = jnp.stack([2.5 * jnp.cos(angle), 2.5 * jnp.sin(angle), 0.7])
            path = jw.paths.Circular(center, 1, jnp.where(pace > 0, 0.5, -0.5) + pace / 2, math.pi * phase)
            worlds = worlds.bodies[name].set(position=path.position(0), linear_velocity=path.velocity(0))
            worlds = worlds.controllers[name].follow_path(path, loop=True)
        return worlds

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        return worlds.bodies["ball"].set(force=100 * jnp.append(jnp.clip(action, -1, 1), 0))

    def apply_rules(self, worlds: Worlds) -> Worlds:
        """A kinematic target has stopped the ball as a wall would. It takes a share of that blow."""
        targets = worlds.bodies[_TARGETS]
        blow = targets.contact_force_from("ball") * worlds.dt / worlds.bodies["ball"].mass
        hit = targets.is_kinematic & (norm(blow) > _LEAST_HIT)
        worlds = targets.set_body_type("dynamic", where=hit).controllers[_TARGETS].cancel(where=hit)
        return worlds.bodies[_TARGETS].apply_impulse(blow * targets.mass[:, None], targets.position + _Z / 2, where=hit)

    def observe(self, worlds: Worlds) -> Array:
        """The targets that still patrol come first, the nearest ahead of the others."""
        ball, targets = worlds.bodies["ball"], worlds.bodies[_TARGETS]
        offsets, standing = (targets.position - ball.position)[:, :2], targets.is_kinematic[:, None]
        heading, distance = direction(offsets, np.zeros(2, np.float32))
        rows = jnp.concatenate([heading, distance[:, None], targets.linear_velocity[:, :2], standing], -1) * standing
        order = jnp.argsort(jnp.where(targets.is_kinematic, distance, jnp.inf))
        return jnp.concatenate([ball.linear_velocity[:2], rows[order].ravel()])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        standing = before.bodies[_TARGETS].is_kinematic

        def distance(worlds: Worlds) -> Array:
            offsets = worlds.bodies[_TARGETS].position - worlds.bodies["ball"].position
            return jnp.where(standing.any(), jnp.where(standing, norm(offsets[:, :2]), 1e3).min(), 0)

        return {
            "reward_approach": 0.2 * (distance(before) - distance(after)),
            "reward_knocked": 5 * (self._down(after) - self._down(before)),
            "reward_ctrl": -0.002 * squares(action),
        }

    def terminated(self, worlds: Worlds) -> Array:
        return self._down(worlds) == len(_TARGETS)

    def _down(self, worlds: Worlds) -> Array:
        return (rotate(worlds.bodies[_TARGETS].rotation, _Z)[:, 2] < 0.5).sum()
