"""Tasks with joints that change at run time: a grasp, and a load that can break."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jointwise as jw
from jointwise import Scene, Worlds
from jointwise.spatial import conjugate, norm, rotate

from ._props import BLUE, GREEN, GREY, ORANGE, spread, squares
from ._task import Task

_X, _Y, _Z = np.eye(3, dtype=np.float32)
_ALONG_X = (math.sqrt(0.5), 0, math.sqrt(0.5), 0)
_FOR_SHOW: dict[str, Any] = {"collision_type": 0, "collision_affinity": 0}
_ARM_JOINTS = ["base", "shoulder", "elbow"]
_CUBE, _STAND = 0.04, (0.1, 0.1, 0.05)  # Half extents.
_CRATES = ["lower", "middle", "upper"]


@dataclass(kw_only=True)
class PickAndPlace(Task):
    """An arm with a suction tip lifts a cube from the floor, sets it on a stand, and lets go.

    The action is the speed of three joints, and suction, which is on above 0.
    """

    episode_length: int = 100
    frame_skip = 3
    camera = jw.Camera(target=(0.3, 0, 0.15), distance=1.7, azimuth=0.3, elevation=0.5)

    def scene(self) -> Scene:
        scene = Scene(dt=1 / 60)
        scene.add_body("floor", jw.Plane(color=GREY), type="static")
        scene.add_body("stand", jw.Box(_STAND, color=GREEN), type="static")
        scene.add_body("cube", jw.Box((_CUBE,) * 3, color=ORANGE), mass=0.2)
        for_show: dict[str, Any] = _FOR_SHOW | {"color": BLUE}
        scene.add_body("column", jw.Capsule(0.05, 0.25, **for_show), position=(0, 0, 0.25), mass=3)
        link = jw.Capsule(0.03, 0.2, rotation=_ALONG_X, **for_show)
        scene.add_body("upper_arm", link, position=(0.2, 0, 0.5), mass=1)
        link, tip = jw.Capsule(0.02, 0.15, position=(0, 0, 0.15), **for_show), jw.Sphere(0.03, color=BLUE)
        scene.add_body("forearm", link, tip, position=(0.4, 0, 0.2), mass=0.5)
        for name, (a, b), anchor, axis, limits in (
            ("base", ("column", None), (0, 0, 0), _Z, (-1.6, 1.6)),
            ("shoulder", ("upper_arm", "column"), (0, 0, 0.5), _Y, (-0.8, 1)),
            ("elbow", ("forearm", "upper_arm"), (0.4, 0, 0.5), _Y, (-1.4, 0.8)),
        ):
            scene.add_joint(name, "hinge", a, b, anchor, axis, enable_limits=True, limits=limits)
            scene.add_actuator(name, name, "velocity", kd=40, gain=1.2, control_range=(-1, 1), force_range=(-12, 12))
        scene.add_joint("grasp", "fixed", rewirable=True)
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1, 1)] * 4

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        """The cube and the stand are on either side of the arm."""
        side, *draws = spread(key, (5,))
        for name, height, sign, (out, around) in (("cube", _CUBE, 1, draws[:2]), ("stand", _STAND[2], -1, draws[2:])):
            angle, radius = jnp.where(side > 0, sign, -sign) * (0.55 + 0.25 * around), 0.42 + 0.08 * out
            worlds = worlds.bodies[name].set(position=[radius * jnp.cos(angle), radius * jnp.sin(angle), height])
        return worlds

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        sucking, held = action[3] > 0, worlds.joints["grasp"].is_attached
        touched = worlds.bodies["forearm"].touching(["cube"])
        worlds = worlds.joints["grasp"].attach(touched, "forearm", where=sucking & ~held)
        return worlds.joints["grasp"].detach(where=~sucking).actuators.set(control=action[:3])

    def observe(self, worlds: Worlds) -> Array:
        joints, cube, tip = worlds.joints[_ARM_JOINTS], worlds.bodies["cube"], worlds.bodies["forearm"]
        vectors = jnp.stack([cube.position - tip.position, self._goal(worlds) - cube.position, cube.linear_velocity])
        as_the_arm_faces = rotate(conjugate(worlds.bodies["column"].rotation), vectors)
        flags = worlds.joints["grasp"].is_attached, tip.touching(["cube"]) != jw.NO_BODY, self._is_placed(worlds)
        return jnp.concatenate([joints.position, joints.velocity, as_the_arm_faces.ravel(), jnp.stack(flags)])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        cube, held, placed = after.bodies["cube"].position, after.joints["grasp"].is_attached, self._is_placed(after)
        reach = 1 - jnp.tanh(4 * norm(cube + _CUBE * _Z - after.bodies["forearm"].position))
        miss = self._goal(after) - cube
        # The way there leads over the stand's edge.
        carry = 1 - jnp.tanh(2.5 * norm(miss + jnp.minimum(norm(miss[:2]), 0.1) * _Z))
        return {
            "reward_reach": 0.2 * jnp.where(held | placed, 1, reach),
            "reward_carry": (held | placed) * (0.2 + 0.6 * carry),
            "reward_placed": placed,
            "reward_ctrl": -0.01 * squares(action[:3]),
        }

    def _goal(self, worlds: Worlds) -> Array:
        return worlds.bodies["stand"].position + (_STAND[2] + _CUBE) * _Z

    def _is_placed(self, worlds: Worlds) -> Array:
        miss = abs(self._goal(worlds) - worlds.bodies["cube"].position)
        return (miss < np.array([*_STAND[:2], _CUBE], np.float32)).all() & ~worlds.joints["grasp"].is_attached


@dataclass(kw_only=True)
class Carry(Task):
    """A cart takes a swaying tower of three crates to a goal. Driving too hard breaks the joints between them.

    The action is the cart's level force. Each episode draws the joints' strength, which the policy sees.
    """

    episode_length: int = 150
    frame_skip = 3
    camera = jw.Camera(follow="cart", distance=5, elevation=0.45)

    def scene(self) -> Scene:
        scene = Scene(dt=1 / 60)
        scene.add_body("floor", jw.Plane(color=GREY), type="static")
        scene.add_body("goal", jw.Cylinder(0.5, 0.005, color=GREEN, **_FOR_SHOW), type="static")
        scene.add_body("cart", jw.Box((0.3, 0.3, 0.08), color=BLUE, **_FOR_SHOW), position=(0, 0, 0.12), mass=10)
        scene.add_joint("wheels", "6dof", "cart", linear_motion=("free", "free", "locked"), free_damping=4)
        motion = "free", "free", "locked"
        for i, (name, below) in enumerate(zip(_CRATES, ["cart", *_CRATES], strict=False)):
            crate = jw.Box((0.15,) * 3, color=ORANGE, collision_affinity=0)
            scene.add_body(name, crate, position=(0, 0, 0.35 + 0.3 * i), mass=2)
            joint = scene.add_joint(name, "6dof", name, below, anchor=(0, 0, 0.2 + 0.3 * i), angular_motion=motion)
            joint.set(angular_stiffness=150, angular_damping=3)
        return scene

    def action_range(self, scene: Scene) -> Any:
        return [(-1, 1)] * 2

    def reset(self, worlds: Worlds, key: Array) -> Worlds:
        turn, out, strength = spread(key, (3,))
        goal = (3 + out) * jnp.stack([jnp.cos(math.pi * turn), jnp.sin(math.pi * turn), 0])
        # The upper joints are weaker, but less so than their loads.
        worlds = worlds.joints[_CRATES].set(break_torque=(1 + 0.3 * strength) * np.array([12, 5.5, 1.6], np.float32))
        return worlds.bodies["goal"].set(position=goal)

    def act(self, worlds: Worlds, action: Array) -> Worlds:
        return worlds.bodies["cart"].set(force=80 * jnp.append(jnp.clip(action, -1, 1), 0))

    def observe(self, worlds: Worlds) -> Array:
        cart, joints, held = worlds.bodies["cart"], worlds.joints[_CRATES], self._held(worlds)
        loads, spins = joints.torque / joints.break_torque[:, None], worlds.bodies[_CRATES].angular_velocity
        level = [(worlds.bodies["goal"].position - cart.position)[None], cart.linear_velocity[None]]
        level += [loads * held[:, None], spins * held[:, None]]
        return jnp.concatenate([jnp.concatenate(level)[:, :2].ravel(), held, joints.break_torque[:1]])

    def reward(self, before: Worlds, action: Array, after: Worlds) -> dict[str, Array]:
        distance = norm((after.bodies["goal"].position - after.bodies["cart"].position)[:2])
        return {
            "reward_delivery": self._held(after).mean() ** 3 * (0.3 + 0.7 * jnp.exp(-distance / 1.5)),
            "reward_ctrl": -0.01 * squares(action),
        }

    def terminated(self, worlds: Worlds) -> Array:
        return ~self._held(worlds).any()

    def metrics(self, before: Worlds, after: Worlds) -> dict[str, Array]:
        return {"crates_lost": self._held(before).sum() - self._held(after).sum()}

    def _held(self, worlds: Worlds) -> Array:
        return jax.lax.cummin(worlds.joints[_CRATES].is_attached.astype(float))
