"""Grab and drag bodies: a spare ball joint to a kinematic anchor."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Scene
from jointwise._model import Sphere
from jointwise._worlds import Worlds, raycast
from jointwise.spatial import direction

from .demo import fire

_X = np.eye(3, dtype=np.float32)[0]


def add_pointer(scene: Scene) -> None:
    scene.add_body("mouse pointer", Sphere(0.05), type="kinematic", masks=0, enabled=False)
    scene.add_joint("mouse grab", "ball")


def grab(worlds: Worlds, body: Any, point: Any, where: Any = None) -> Worlds:
    worlds = worlds.bodies["mouse pointer"].set(enabled=True, position=point, linear_velocity=0, where=where)
    return worlds.joints["mouse grab"].attach(body, "mouse pointer", anchor=point, where=where)


def press(worlds: Worlds, origin: Any, heading: Any, where: Any = True) -> tuple[Worlds, Array]:
    """Grab the dynamic body that a ray hits first, or else fire along it. Also returns the distance of the hit."""
    hit = raycast(worlds, origin, heading, exclude="mouse pointer")
    grabs = worlds.bodies[hit.body].is_dynamic
    worlds = grab(worlds, hit.body, hit.position, where & grabs)
    return fire(worlds, origin, 30 * direction(jnp.asarray(heading, float), _X)[0], where & ~grabs), hit.distance


def drag(worlds: Worlds, target: Any, steps: int = 1) -> Worlds:
    """Give the pointer the velocity that takes it to `target` in so many steps, so that a body can be thrown."""
    pointer = worlds.bodies["mouse pointer"]
    return pointer.set(linear_velocity=(target - pointer.position) / (steps * worlds.dt), where=pointer.enabled)


def release(worlds: Worlds, where: Any = None) -> Worlds:
    return worlds.joints["mouse grab"].detach(where=where).bodies["mouse pointer"].set(enabled=False, where=where)
