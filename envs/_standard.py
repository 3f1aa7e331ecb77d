"""What Gymnasium's MuJoCo tasks share. Their options have Gymnasium's names and defaults."""

import os
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Scene, Worlds, model_path
from jointwise.spatial import axes_of, cross, dot, matmul, outer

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


class AboutTheCenter:
    """MuJoCo's quantities of the robot's bodies: in world axes, about their joint centre of mass, angular first."""

    def __init__(self, worlds: Worlds) -> None:
        self._bodies = bodies = worlds.bodies[int(worlds.bodies.names[0] == "world") :]
        self.center = (bodies.mass[:, None] * bodies.com_position).sum(0) / bodies.mass.sum()
        self._arms = bodies.com_position - self.center

    def cinert(self) -> Array:
        mass, arms, axes = self._bodies.mass[:, None], self._arms, axes_of(self._bodies.rotation)
        own = jax.vmap(lambda axes, inertia: matmul(axes.T, matmul(inertia, axes)))(axes, self._bodies.inertia)
        shifted = dot(arms, arms)[:, None, None] * np.eye(3, dtype=arms.dtype) - jax.vmap(outer)(arms, arms)
        inertia = own + mass[..., None] * shifted
        parts = [inertia[:, i, j, None] for i, j in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))]
        return jnp.concatenate([*parts, mass * arms, mass], -1)

    def cvel(self) -> Array:
        spin = self._bodies.angular_velocity
        return jnp.concatenate(
            [spin, self._bodies.linear_velocity + cross(spin, self.center - self._bodies.position)], -1
        )

    def cfrc_ext(self) -> Array:
        force = self._bodies.contact_force
        return jnp.concatenate([self._bodies.contact_torque + cross(self._arms, force), force], -1)
