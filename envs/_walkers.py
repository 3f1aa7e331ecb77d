"""Gymnasium's v5 tasks in which a robot gets somewhere."""

import os
from dataclasses import dataclass
from math import inf
from typing import Any

import jax.numpy as jnp
from jax import Array

from jointwise import Camera, Worlds
from jointwise._mechanics import actuator_forces
from jointwise.spatial import norm

from ._props import squares
from ._standard import Standard, between, cfrc_ext, jittered, robot_masses

_MOST_SPEED = 10  # That Hopper and Walker2d observe.


@dataclass(kw_only=True)
class _Walker(Standard):
    reset_noise_scale: float = 0.1
    exclude_current_positions_from_observation: bool = True
    camera = Camera(follow="torso", distance=4)
    _normal_speeds, _level_axes = False, 2

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        return jittered(worlds, key, self.reset_noise_scale, self._normal_speeds)

    def observe(self, worlds: Worlds) -> Array:
        hidden = self._level_axes * self.exclude_current_positions_from_observation
        return jnp.concatenate([worlds.qpos[hidden:], *map(jnp.ravel, self._also_observed(worlds))])

    def metrics(self, before: Worlds, after: Worlds) -> dict[str, Array]:
        place, velocity = after.qpos[: self._level_axes], self._velocity(before, after)
        metrics = {"x_position": place[0], "x_velocity": velocity[0]}
        if self._level_axes == 2:
            metrics |= {"y_position": place[1], "y_velocity": velocity[1], "distance_from_origin": norm(place)}
        return metrics

    def _also_observed(self, worlds: Worlds) -> list[Array]:
        return [worlds.qvel]

    def _place(self, worlds: Worlds) -> Array:
        return worlds.qpos[: self._level_axes]

    def _velocity(self, before: Worlds, after: Worlds) -> Array:
        return self.rate(self._place(before), self._place(after), after)


@dataclass(kw_only=True)
class _Runner(_Walker):
    forward_reward_weight: float = 1
    ctrl_cost_weight: float = 0.001

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        forward = self.forward_reward_weight * self._velocity(before, after)[0]
        return {"reward_forward": forward, "reward_ctrl": -self.ctrl_cost_weight * squares(action)}


@dataclass(kw_only=True)
class _Upright(_Runner):
    healthy_reward: float = 1
    terminate_when_unhealthy: bool = True

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        return super().reward(before, action, after) | {"reward_survive": self.healthy_reward * self._is_healthy(after)}

    def terminated(self, worlds: Worlds) -> Array:
        return ~self._is_healthy(worlds) & self.terminate_when_unhealthy

    def _is_healthy(self, worlds: Worlds) -> Array:
        raise NotImplementedError


@dataclass(kw_only=True)
class Swimmer(_Runner):
    xml_file: str | os.PathLike = "swimmer.xml"
    frame_skip: int = 4
    ctrl_cost_weight: float = 1e-4
    camera = Camera(follow="mid", distance=5, elevation=0.9)


@dataclass(kw_only=True)
class HalfCheetah(_Runner):
    xml_file: str | os.PathLike = "half_cheetah.xml"
    ctrl_cost_weight: float = 0.1
    _normal_speeds, _level_axes = True, 1


@dataclass(kw_only=True)
class Walker2d(_Upright):
    xml_file: str | os.PathLike = "walker2d_v5.xml"
    frame_skip: int = 4
    reset_noise_scale: float = 0.005
    healthy_z_range: tuple[float, float] = (0.8, 2)
    healthy_angle_range: tuple[float, float] = (-1, 1)
    _level_axes = 1

    def _also_observed(self, worlds: Worlds) -> list[Array]:
        return [jnp.clip(worlds.qvel, -_MOST_SPEED, _MOST_SPEED)]

    def _is_healthy(self, worlds: Worlds) -> Array:
        return between(worlds.qpos[1], self.healthy_z_range) & between(worlds.qpos[2], self.healthy_angle_range)


@dataclass(kw_only=True)
class Hopper(Walker2d):
    xml_file: str | os.PathLike = "hopper.xml"
    healthy_z_range: tuple[float, float] = (0.7, inf)
    healthy_angle_range: tuple[float, float] = (-0.2, 0.2)
    healthy_state_range: tuple[float, float] = (-100, 100)

    def _is_healthy(self, worlds: Worlds) -> Array:
        state = jnp.concatenate([worlds.qpos[2:], worlds.qvel])
        return super()._is_healthy(worlds) & between(state, self.healthy_state_range).all()


@dataclass(kw_only=True)
class Ant(_Upright):
    xml_file: str | os.PathLike = "ant.xml"
    softness: float | None = 0.02  # The file's own counts on RK4. With a first-order step it flips far more often.
    ctrl_cost_weight: float = 0.5
    contact_cost_weight: float = 5e-4
    main_body: int | str = 1
    healthy_z_range: tuple[float, float] = (0.2, 1)
    contact_force_range: tuple[float, float] = (-1, 1)
    include_cfrc_ext_in_observation: bool = True
    _normal_speeds = True

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        cost = self.contact_cost_weight * squares(self._contact_forces(after))
        return super().reward(before, action, after) | {"reward_contact": -cost}

    def _also_observed(self, worlds: Worlds) -> list[Array]:
        return [worlds.qvel] + [self._contact_forces(worlds)] * self.include_cfrc_ext_in_observation

    def _contact_forces(self, worlds: Worlds) -> Array:
        return jnp.clip(cfrc_ext(worlds), *self.contact_force_range)

    def _place(self, worlds: Worlds) -> Array:
        return worlds.bodies[self.main_body].position[:2]

    def _is_healthy(self, worlds: Worlds) -> Array:
        return (self.healthy_z_range[0] <= worlds.qpos[2]) & (worlds.qpos[2] <= self.healthy_z_range[1])


@dataclass(kw_only=True)
class _Person(_Walker):
    reset_noise_scale: float = 0.01
    include_cinert_in_observation: bool = True
    include_cvel_in_observation: bool = True
    include_qfrc_actuator_in_observation: bool = True
    include_cfrc_ext_in_observation: bool = True

    def _also_observed(self, worlds: Worlds) -> list[Array]:
        masses = robot_masses(worlds)
        center = masses.center_of_mass()
        return [
            worlds.qvel,
            *[masses.cinert(center)] * self.include_cinert_in_observation,
            *[masses.cvel(center)] * self.include_cvel_in_observation,
            *[actuator_forces(worlds)[6:]] * self.include_qfrc_actuator_in_observation,
            *[cfrc_ext(worlds)] * self.include_cfrc_ext_in_observation,
        ]

    def _place(self, worlds: Worlds) -> Array:
        return robot_masses(worlds).center_of_mass()[:2]

    def _impact_cost(self, worlds: Worlds, weight: float, bounds: Any) -> Array:
        return jnp.clip(weight * squares(cfrc_ext(worlds)), *bounds)


@dataclass(kw_only=True)
class Humanoid(_Person, _Upright):
    xml_file: str | os.PathLike = "humanoid.xml"
    reset_noise_scale: float = 0.01
    forward_reward_weight: float = 1.25
    ctrl_cost_weight: float = 0.1
    contact_cost_weight: float = 5e-7
    contact_cost_range: tuple[float, float] = (-inf, 10)
    healthy_reward: float = 5
    healthy_z_range: tuple[float, float] = (1, 2)

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        cost = self._impact_cost(after, self.contact_cost_weight, self.contact_cost_range)
        return super().reward(before, action, after) | {"reward_contact": -cost}

    def _is_healthy(self, worlds: Worlds) -> Array:
        return between(worlds.qpos[2], self.healthy_z_range)


@dataclass(kw_only=True)
class HumanoidStandup(_Person):
    xml_file: str | os.PathLike = "humanoidstandup.xml"
    uph_cost_weight: float = 1
    ctrl_cost_weight: float = 0.1
    impact_cost_weight: float = 5e-7
    impact_cost_range: tuple[float, float] = (-inf, 10)

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Any]:
        return {
            "reward_linup": self.uph_cost_weight * after.qpos[2] / after.dt,
            "reward_quadctrl": -self.ctrl_cost_weight * squares(action),
            "reward_impact": -self._impact_cost(after, self.impact_cost_weight, self.impact_cost_range),
            "reward_survive": 1,
        }
