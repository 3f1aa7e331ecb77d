"""I2RT's YAM arm picks up a cube by friction alone, and sets it on a stand."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

import jointwise as jw
from jointwise import Scene, Worlds
from jointwise.spatial import axes_of, norm

from ._packaged import add_servo, from_mjlab
from ._props import GREEN, GREY, ORANGE, spread, squares
from ._randomization import Randomization, Vary
from ._task import Task

_CUBE, _STAND, _OPEN = 0.018, (0.05, 0.05, 0.015), 0.0375  # Half extents, and half the fingers' widest gap.
_LOWEST, _HIGHEST = np.array([[0.18, -0.18, 0.015], [0.36, 0.18, 0.14]], np.float32)  # Of the grip.
_STRIDE = 0.015  # m, the most that an action moves the target.
_SHOULDER, _UPPER_ARM, _FOREARM = (0.02, 0.104), 0.264, (0.245, 0.06)  # Outwards and up, from the model's file.
_WRIST = (0.044, 0.236)  # From the grip, along X and Z, since the hand does not turn with the base.


@dataclass(kw_only=True)
class Yam(Task):
    """The action moves the target of the grip in X, Y and Z, and closes the fingers below 0. The hand points down.

    After an episode that failed, the next may start with the fingers around the cube.
    """

    episode_length: int = 80
    frame_skip = 4
    camera = jw.Camera(target=(0.2, 0, 0.12), distance=1, azimuth=0.6, elevation=0.4)
    randomization = Randomization(per_episode=[Vary("bodies.mass", scale=(0.5, 2), items="cube")])

    def model(self) -> Any:
        """The robot, the cube and the stand as a `mujoco.MjModel`. Of the robot, only the finger pads collide."""
        import mujoco

        spec, kinds = from_mjlab("i2rt_yam", "yam.xml"), mujoco.mjtGeom
        spec.option.timestep = 0.01
        for number in range(1, 7):
            add_servo(spec, f"joint{number}", *((200, 12, 28, 0.032) if number < 4 else (30, 1.5, 10, 0.0018)))
        add_servo(spec, "left_finger", 600, 60, 20, 2.6)
        for geom in spec.geoms:
            geom.contype, geom.conaffinity = 0, geom.name.endswith("f_down4_collision")
        for body in spec.bodies[1:]:
            body.gravcomp = 1
        spec.body("link_6").add_site(name="grip", pos=(0, -_WRIST[0], 0.127))
        spec.worldbody.add_geom(type=kinds.mjGEOM_PLANE, size=(0, 0, 1), rgba=(*GREY[:3], 1))
        stand, cube = spec.worldbody.add_body(name="stand", mocap=True), spec.worldbody.add_body(name="cube")
        stand.add_geom(type=kinds.mjGEOM_BOX, size=_STAND, rgba=(*GREEN[:3], 1))
        cube.add_geom(type=kinds.mjGEOM_BOX, size=(_CUBE,) * 3, rgba=(*ORANGE[:3], 1))
        cube.add_freejoint()
        return spec.compile()

    def scene(self) -> Scene:
        scene = Scene.from_mujoco(self.model())
        scene.add_variable("target", np.zeros(3))
        scene.add_variable("is_helped", False)
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1, 1)] * 4

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        (*hand, side), (out, across, *stand) = spread(key, (2, 4))
        side = jnp.where(side > 0, 1, -1)
        cube = jnp.stack([0.27 + 0.05 * out, side * (0.08 + 0.04 * across), _CUBE])
        target = np.array([0.27, 0, 0.11]) + np.array([0.05, 0.1, 0.02]) * jnp.stack(hand)
        target = jnp.where(worlds.variables["is_helped"], cube, target)
        qpos = jnp.concatenate([angles := _angles(target), np.array([_OPEN, -_OPEN]), cube, np.eye(4)[0]])
        place = [0.27 + 0.05 * stand[0], -side * (0.09 + 0.03 * stand[1]), _STAND[2]]
        worlds = worlds.set_state(qpos).bodies["stand"].set(position=place).variables.set(target=target)
        return worlds.actuators.set(control=jnp.append(angles, _OPEN))

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        target = jnp.clip(worlds.variables["target"] + _STRIDE * action[:3], _LOWEST, _HIGHEST)
        control = jnp.append(_angles(target), _OPEN * (action[3] + 1) / 2)
        return worlds.variables.set(target=target).actuators.set(control=control)

    def curriculum(self, worlds: Worlds, key: Array) -> dict[str, Array]:  # type: ignore[override]
        return {"is_helped": ~_is_placed(worlds) & (spread(key, ()) > 0)}

    def observe(self, worlds: Worlds) -> Array:
        grip, cube = worlds.sites["grip"].position, worlds.bodies["cube"]
        hand = grip, worlds.variables["target"] - grip, worlds.qpos[6:7], worlds.actuators.control[6:]
        return jnp.concatenate([*hand, cube.position - grip, _to_goal(worlds), axes_of(cube.rotation)[0]])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        cube, placed, way = after.bodies["cube"].position, _is_placed(after), _to_goal(after)
        reach, gap = norm(cube - after.sites["grip"].position), after.qpos[6]
        # Fingers that merely lie beside the cube must earn nothing, or a policy never learns that it can lift.
        holds = (reach < 0.025) & (abs(gap - _CUBE) < 0.005) & (after.actuators.control[6] < _CUBE / 2)
        over = jnp.minimum(norm(way[:2]) / 2, 0.03)  # It must go up before it goes across.
        height, across = jnp.maximum(1 - abs(way[2] + over) / 0.07, 0), jnp.maximum(1 - norm(way[:2]) / 0.3, 0)
        carried = 0.5 + 1.5 * height + 2 * across * (way[2] < 0.005)
        return {
            "reward_reach": 1 - jnp.tanh(reach / 0.06) * ~placed,
            "reward_carry": jnp.where(placed, 4, carried * holds),
            "reward_release": 2 * placed * after.actuators.control[6] / _OPEN,
            "reward_effort": -0.02 * squares(action[:3]),
        }

    def metrics(self, before: Worlds, after: Worlds) -> dict[str, Array]:
        return {"placed": _is_placed(after) & (after.qpos[6] > _CUBE + 0.005)}


def _to_goal(worlds: Worlds) -> Array:
    return worlds.bodies["stand"].position + np.array([0, 0, _STAND[2] + _CUBE]) - worlds.bodies["cube"].position


def _is_placed(worlds: Worlds) -> Array:
    way = _to_goal(worlds)
    return (norm(way[:2]) < 0.03) & (abs(way[2]) < 0.01)


def _angles(grip: Array) -> Array:
    """The six joints' angles that put the grip there, by the law of cosines."""
    wrist, forearm = grip + np.array([_WRIST[0], 0, _WRIST[1]], np.float32), math.hypot(*_FOREARM)
    turn, out, up = jnp.arctan2(wrist[1], wrist[0]), norm(wrist[:2]) - _SHOULDER[0], wrist[2] - _SHOULDER[1]
    square = out**2 + up**2
    lift = jnp.arccos((square + _UPPER_ARM**2 - forearm**2) / (2 * _UPPER_ARM * jnp.sqrt(square)))
    shoulder = math.pi - jnp.arctan2(up, out) - lift
    elbow = jnp.arccos((_UPPER_ARM**2 + forearm**2 - square) / (2 * _UPPER_ARM * forearm)) - math.atan2(*_FOREARM[::-1])
    return jnp.stack([turn, shoulder, elbow, shoulder - elbow - math.pi / 2, 0, turn])
