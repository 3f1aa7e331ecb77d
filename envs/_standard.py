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


def about_the_center(worlds: Worlds) -> dict[str, Array]:
    """The robot's centre of mass, and MuJoCo's quantities of its bodies about that."""
    own = slice(int(worlds.bodies.names[0] == "world"), None)
    masses, bodies = Masses(*(x[own] for x in masses_of(worlds))), worlds.bodies[own]
    center = masses.center_of_mass()
    forces = masses.cfrc(center, bodies.contact_force, bodies.contact_torque)
    return {"center": center, "cinert": masses.cinert(center), "cvel": masses.cvel(center), "cfrc_ext": forces}
