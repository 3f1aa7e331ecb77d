"""A task that is learned from a camera's images."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

import jointwise as jw
from jointwise import Scene, Worlds

from ._props import BLUE, GREY, ORANGE, spread, squares
from ._task import Task

_HEIGHT, _REACH = 2.5, 0.6  # Of the camera; and of the tray, from the middle.


@dataclass(kw_only=True)
class Catch(Task):
    """A tray must stay under a ball that drifts down. The action is the tray's velocity.

    The policy knows its tray, and sees the ball only in a depth image from above. Without `pixels`, it is told the
    ball's position instead.
    """

    pixels: bool = True
    side: int = 20  # Of the image.
    episode_length: int = 40
    frame_skip = 3
    camera = jw.Camera(target=(0, 0, 0.5), distance=3)

    def scene(self) -> Scene:
        scene = Scene(dt=1 / 60, gravity=(0, 0, -1))
        scene.add_body("floor", jw.Plane(color=GREY), type="static")
        scene.add_body("tray", jw.Box((0.15, 0.15, 0.02), color=BLUE), type="kinematic", position=(0, 0, 0.03))
        scene.add_body("ball", jw.Sphere(0.1, color=ORANGE), mass=0.1, linear_damping=1)
        scene.add_camera("above", position=(0, 0, _HEIGHT), fovy=0.8)
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1.5, 1.5)] * 2

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        place, drift, tray = spread(key, (3, 2))
        worlds = worlds.bodies["tray"].set(position=jnp.append(_REACH * tray, 0.03))
        return worlds.bodies["ball"].set(
            position=jnp.append(0.4 * place, 1.2), linear_velocity=jnp.append(0.3 * drift, 0)
        )

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        return worlds.bodies["tray"].set(linear_velocity=jnp.append(action, 0))

    def observe(self, worlds: Worlds) -> dict[str, Array]:
        ball, seen = worlds.bodies["ball"], {"tray": worlds.bodies["tray"].position[:2]}
        seen["privileged_ball"] = jnp.concatenate([ball.position, ball.linear_velocity])
        if not self.pixels:
            return seen | {"ball": ball.position}
        return seen | {"depth": _HEIGHT - jnp.minimum(jw.capture(worlds, "above", self.side, self.side).depth, _HEIGHT)}

    def reward(self, before: Worlds, action: Array, after: Worlds) -> Array:
        return jnp.exp(-squares((after.bodies["ball"].position - after.bodies["tray"].position)[:2]) / 0.15**2)
