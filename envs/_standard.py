"""What Gymnasium's MuJoCo tasks share. Their options have Gymnasium's names and defaults."""

import os
from dataclasses import dataclass
from pathlib import Path

import jax
from jax import Array

from jointwise import Scene, Worlds, model_path
from jointwise._mechanics import Masses, masses_of

from ._props import spread
from ._task import Task


@dataclass(kw_only=True)
class Standard(Task):
    xml_file: str | os.PathLike = ""  # A path, or one of Gymnasium's files.
    frame_skip: int = 5
    episode_length: int = 1000
    softness: float | None = None  # In place of the file's own. A policy that learns at 0 fails in MuJoCo.

    def scene(self) -> Scene:
        path = Path(self.xml_file).expanduser()
        path = path if path.parent.name or path.exists() else model_path(path.stem)
        scene = Scene.from_file(path, soft_contacts=None if self.softness is None else False)
        scene.softness = self.softness or 0
        return scene

    def rate(self, before: Array, after: Array, worlds: Worlds) -> Array:
        """For each second of an action."""
        return (after - before) / (self.frame_skip * worlds.dt)


def jittered(worlds: Worlds, key: Array, scale: float, normal_speeds: bool) -> Worlds:
    qpos, qvel, (first, second) = worlds.qpos, worlds.qvel, jax.random.split(key)
    speeds = jax.random.normal(second, qvel.shape) if normal_speeds else spread(second, qvel.shape)
    return worlds.set_state(qpos + scale * spread(first, qpos.shape), qvel + scale * speeds)


def between(value: Array, bounds: tuple[float, float]) -> Array:
    return (bounds[0] < value) & (value < bounds[1])


def robot_masses(worlds: Worlds) -> Masses:
    return Masses(*(x[_robot(worlds)] for x in masses_of(worlds)))


def cfrc_ext(worlds: Worlds) -> Array:
    """As in MuJoCo, about the robot's centre of mass."""
    masses, bodies = robot_masses(worlds), worlds.bodies[_robot(worlds)]
    return masses.cfrc(masses.center_of_mass(), bodies.contact_force, bodies.contact_torque)


def _robot(worlds: Worlds) -> slice:
    return slice(int(worlds.bodies.names[0] == "world"), None)
