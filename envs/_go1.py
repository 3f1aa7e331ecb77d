"""Unitree's Go1 follows velocity commands over rough ground, from what a real one can sense."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jointwise as jw
from jointwise import Scene, Worlds
from jointwise.spatial import axes_of, from_rotation_vector, norm

from ._packaged import add_servo, from_mjlab
from ._props import spread, squares
from ._randomization import Randomization, Vary
from ._task import Task
from ._terrain import rough_heights

_LEGS = ("FR", "FL", "RR", "RL")
_CALVES = [f"{leg}_calf" for leg in _LEGS]
_HALF_SIDE, _STARTS, _HEIGHT = 16.0, 6.0, 0.29
_UNDER = np.array([(x, y) for x in (-0.2, 0, 0.2) for y in (-0.15, 0.15)], np.float32)
_FASTEST = np.array([1.0, 0.5, 1.0], np.float32)  # Ahead, to the left, and turning.
_COMMAND_SECONDS = 4
_NOISE = np.repeat([0.1, 0.03, 0, 0.02, 0.7, 0], [3, 3, 3, 12, 12, 12])


@dataclass(kw_only=True)
class Go1(Task):
    """The action is each servo's target, as an offset from `STANCE` in units of `SWING`.

    The policy sees the trunk's angular velocity and the upward direction in the trunk's axes, the command, the joints'
    offsets from the stance, their velocities, and its last action. Commands get faster as it learns to follow them.
    """

    STANCE = np.array([[0.1 * side, 0.9, -1.8] for side in (1, -1, 1, -1)], np.float32).ravel()
    SWING = 0.5

    hills: float = 0.1
    bumps: float = 0.008
    episode_length: int = 500
    frame_skip = 4
    camera = jw.Camera(follow="trunk", distance=1.8, azimuth=-1.2)
    randomization = Randomization(
        per_episode=[
            Vary("bodies.mass", scale=(0.85, 1.25), items="trunk"),
            Vary("shapes.friction", between=(0.5, 1.2), together=True),
            Vary("actuators.kp", scale=(0.85, 1.15)),
        ],
        push_impulse=8,
        push_interval=4,
        observation_noise={"state": _NOISE},
    )

    def model(self) -> Any:
        """The robot and its ground as a `mujoco.MjModel`, in which a policy can be tried. Only the feet collide."""
        import mujoco

        spec, heights = from_mjlab("unitree_go1", "go1.xml"), rough_heights(self.hills, self.bumps)
        spec.option.timestep = 0.005
        for leg in _LEGS:
            for part, most, armature in (("hip", 23.7, 0.004), ("thigh", 23.7, 0.004), ("calf", 35.55, 0.009)):
                add_servo(spec, f"{leg}_{part}_joint", 35, 0.8, most, armature)
        for geom in spec.geoms:
            geom.contype, geom.conaffinity = 0, "foot" in geom.name
        size = _HALF_SIDE, _HALF_SIDE, max(np.ptp(heights), 1e-3), 0.1
        spec.add_hfield(name="ground", size=size, nrow=len(heights), ncol=len(heights), userdata=heights.ravel())
        ground = spec.worldbody.add_geom(name="ground", type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="ground")
        ground.pos, ground.rgba = (0, 0, heights.min()), (0.62, 0.66, 0.52, 1)
        return spec.compile()

    def scene(self) -> Scene:
        scene = Scene.from_mujoco(self.model())
        for name, size in (("command", 3), ("action", 12), ("air_time", 4)):
            scene.add_variable(name, np.zeros(size))
        scene.add_variable("level", 0.6)
        scene.add_variable("tracking", 0.0)
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1, 1)] * len(self.STANCE)

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        placing, bending, commanding = jax.random.split(key, 3)
        place, turn = jnp.split(spread(placing, (3,)), [2])
        rotation = from_rotation_vector(jnp.append(jnp.zeros(2), math.pi * turn))
        raised = worlds.bodies["trunk"].set(position=jnp.append(_STARTS * place, 0), rotation=rotation)
        height = jw.height_scan(raised, "trunk", _UNDER, above=100).max() + _HEIGHT + 0.02
        qpos = jnp.concatenate([_STARTS * place, height[None], rotation, self.STANCE + 0.1 * spread(bending, (12,))])
        worlds = worlds.set_state(qpos).actuators.set(control=self.STANCE)
        return worlds.variables.set(command=_command(worlds, commanding))

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        return worlds.actuators.set(control=self.STANCE + self.SWING * action)

    def after_step(self, before: Worlds, action: Array, after: Worlds, key: Array) -> Worlds:  # type: ignore[override]
        (luck, commanding), own, seconds = jax.random.split(key), after.variables, self.frame_skip * after.dt
        changes = jax.random.uniform(luck) < seconds / _COMMAND_SECONDS
        return own.set(
            command=jnp.where(changes, _command(after, commanding), own["command"]),
            action=action,
            air_time=jnp.where(_touches(after), 0, own["air_time"] + seconds),
            tracking=own["tracking"] + _tracking(before, after) / self.episode_length,
        )

    def curriculum(self, worlds: Worlds) -> dict[str, Array]:
        change = jnp.where(worlds.variables["tracking"] > 0.6, 0.1, -0.05)
        return {"level": jnp.clip(worlds.variables["level"] + change, 0.6, 1)}

    def observe(self, worlds: Worlds) -> dict[str, Array]:
        trunk, own = worlds.bodies["trunk"], worlds.variables
        axes, qvel = axes_of(trunk.rotation), worlds.qvel
        sensed = qvel[3:6], axes[:, 2], own["command"], worlds.qpos[7:] - self.STANCE, qvel[6:], own["action"]
        hidden = trunk.local_linear_velocity, own["air_time"], _clearance(worlds)[None]
        return {"state": jnp.concatenate(sensed), "privileged_state": jnp.concatenate(hidden)}

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        own, trunk, spin = before.variables, after.bodies["trunk"], after.qvel[3:6]
        landed = _touches(after) & (own["air_time"] > 0) & (norm(own["command"]) > 0.05)
        return {
            "reward_velocity": 1.5 * _tracking(before, after),
            "reward_turning": 0.7 * jnp.exp(-jnp.square(spin[2] - own["command"][2]) / 0.25),
            "reward_steady": -0.5 * jnp.square(trunk.linear_velocity[2]) - 0.02 * squares(spin[:2]),
            "reward_upright": -2 * squares(axes_of(trunk.rotation)[:2, 2]) - 10 * (_clearance(after) - _HEIGHT) ** 2,
            "reward_stride": 2 * jnp.where(landed, jnp.minimum(own["air_time"], 0.35) - 0.15, 0).sum(),
            "reward_smooth": -0.02 * squares(action - own["action"]) - 1e-4 * squares(after.actuators.force),
            "reward_stance": -0.1 * squares(after.qpos[7:] - self.STANCE),
        }

    def terminated(self, worlds: Worlds) -> Array:
        return (axes_of(worlds.bodies["trunk"].rotation)[2, 2] < 0.5) | (_clearance(worlds) < 0.15)

    def metrics(self, before: Worlds, after: Worlds) -> dict[str, Array]:
        return {
            "velocity_error": norm(after.bodies["trunk"].local_linear_velocity[:2] - before.variables["command"][:2])
        }


def _command(worlds: Worlds, key: Array) -> Array:
    """One in ten is to stand still."""
    draw = spread(key, (4,))
    return jnp.where(draw[3] > 0.8, 0, worlds.variables["level"] * _FASTEST * draw[:3])


def _tracking(before: Worlds, after: Worlds) -> Array:
    return jnp.exp(-squares(after.bodies["trunk"].local_linear_velocity[:2] - before.variables["command"][:2]) / 0.15)


def _touches(worlds: Worlds) -> Array:
    return norm(worlds.bodies[_CALVES].contact_force) > 1


def _clearance(worlds: Worlds) -> Array:
    """Of the trunk over the lowest foot, along the trunk's Z, so that a slope does not change it."""
    trunk = worlds.bodies["trunk"]
    return ((trunk.position - worlds.sites[list(_LEGS)].position) * axes_of(trunk.rotation)[2]).sum(-1).max()
