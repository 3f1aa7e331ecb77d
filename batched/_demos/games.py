"""Scenes with scripted bodies, characters and cars."""

from math import cos, radians, sin

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Scene, paths
from jointwise._model import Box, Capsule, Plane
from jointwise._viewer import Camera
from jointwise._worlds import Worlds
from jointwise.spatial import norm

from .demo import Demo, add_box, at

_X, _Y, _Z = np.eye(3, dtype=np.float32)
_SHOT = 3  # s


def _ground() -> Scene:
    scene = Scene(dt=1 / 60)
    scene.add_body("ground", Plane(), type="static")
    return scene


def _add_player(scene: Scene, x: float) -> None:
    scene.add_character(scene.add_body("player", Capsule(0.3, 0.6), position=(x, 0, 0.9), mass=70))


def enemy() -> Scene:
    scene = _ground()
    _add_player(scene, -2)
    scene.add_controller(scene.add_body("enemy", Box((0.3, 0.3, 0.9)), type="kinematic", position=(0, 0, 0.9), mass=70))
    return scene


def patrol(worlds: Worlds) -> Worlds:
    """Towards the player at 1.5 m/s."""
    return worlds.controllers["enemy"].follow_path(paths.Linear((0, 0, 0.9), (-15, 0, 0.9), 10))


def shoot(worlds: Worlds, impulse: Array, where: Array) -> Worlds:
    worlds = worlds.bodies["enemy"].set_body_type("dynamic", where=where)
    worlds = worlds.bodies["enemy"].apply_impulse(impulse, worlds.bodies["enemy"].position + _Z / 2, where=where)
    return worlds.controllers["enemy"].cancel(where=where)


def _meet_the_enemy(worlds: Worlds, strength: Array) -> Worlds:
    worlds = worlds.characters["player"].set(forward=jnp.where(worlds.time < _SHOT, 1.0, 0.0))
    return shoot(worlds, 350 * strength[:, None] * _Y, where=at(worlds, _SHOT))


def _observe_enemy(worlds: Worlds) -> dict[str, Array]:
    enemy, player = worlds.bodies["enemy"], worlds.bodies["player"]
    return {
        "shot": enemy.is_dynamic,
        "player's x, m": player.position[:, 0],
        "enemy's x, m": enemy.position[:, 0],
        "enemy's y, m": enemy.position[:, 1],
        "enemy's height, m": enemy.position[:, 2],
    }


def platforms() -> Scene:
    scene = _ground()
    _add_player(scene, 0)
    add_box(scene, "ledge", (4, 4, 2), (9, 0, 1))
    scene.add_controller(scene.add_body("lift", Box((1, 1, 0.075)), type="kinematic", position=(2, 0, 0.075)))
    scene.add_controller(scene.add_body("carousel", Box((1, 1, 0.1)), type="kinematic", position=(2, -5, 0.5)))
    add_box(scene, "crate", (0.4, 0.4, 0.4), (2, -5, 0.8), mass=5)
    return scene


def _start_carousel(worlds: Worlds, strength: np.ndarray) -> Worlds:
    return worlds.controllers["carousel"].follow_path(paths.Circular((0, -5, 0.5), 2, strength / 4), loop=True)


def _cross_by_the_lift(worlds: Worlds, strength: Array) -> Worlds:
    """The player steps onto the lift, which carries it up to the ledge, and steps off there."""
    route = paths.Bezier((2, 0, 0.075), (2, 0, 2), (4, 0, 1.925), (5.99, 0, 1.925), 3)
    worlds = worlds.controllers["lift"].follow_path(route, where=at(worlds, 2))
    goal = jnp.where(worlds.time < 5, worlds.bodies["lift"].position[:, 0], 9)
    return worlds.characters["player"].set(forward=(goal - worlds.bodies["player"].position[:, 0]) / 2)


def _observe_platforms(worlds: Worlds) -> dict[str, Array]:
    bodies = worlds.bodies
    return {
        "player's x, m": bodies["player"].position[:, 0],
        "player's height, m": bodies["player"].position[:, 2],
        "on a floor": worlds.characters["player"].is_on_floor,
        "crate's slip, m": norm((bodies["crate"].position - bodies["carousel"].position)[:, :2]),
    }


def car() -> Scene:
    scene, half = _ground(), radians(-5) / 2
    add_box(scene, "ramp", (4, 3, 0.2), (8, 0, 0.05), rotation=(cos(half), 0, sin(half), 0))
    scene.add_car(add_box(scene, "car", (4, 1.8, 0.8), (0, 0, 0.8), mass=1500), wheel_radius=0.33, wheel_width=0.2)
    return scene


def _drive(worlds: Worlds, strength: Array) -> Worlds:
    """Over the ramp, round a bend, and to a stop."""
    time, rolling = worlds.time, worlds.bodies["car"].local_linear_velocity[:, 0] > 0.2
    accelerator = jnp.where(time < 4, strength, jnp.where((time > 7) & rolling, -1, 0))
    steering = jnp.where((time > 4.5) & (time < 7), 0.1, 0)
    return worlds.cars["car"].set(accelerator=accelerator, steering=steering, hand_brake=(time > 7) & ~rolling)


def _observe_car(worlds: Worlds) -> dict[str, Array]:
    body, car = worlds.bodies["car"], worlds.cars["car"]
    return {
        "x, m": body.position[:, 0],
        "y, m": body.position[:, 1],
        "speed, m/s": norm(body.linear_velocity[:, :2]),
        "steering, rad": car.steering_angle,
        "on a floor": car.is_on_floor,
    }


DEMOS = (
    Demo(
        "enemy",
        "a kinematic enemy walks a path and blocks the player, until it is shot and tumbles",
        enemy,
        8,
        _observe_enemy,
        start=lambda worlds, _: patrol(worlds),
        control=_meet_the_enemy,
        camera=Camera(follow="player", distance=8, azimuth=-1.2),
    ),
    Demo(
        "platforms",
        "a character rides a lift to a ledge, and a crate rides a carousel",
        platforms,
        8,
        _observe_platforms,
        start=_start_carousel,
        control=_cross_by_the_lift,
    ),
    Demo("car", "a car takes a ramp and a bend, and stops", car, 10, _observe_car, control=_drive),
)
