"""Three ragdolls from one template, and a pointer that grabs them."""

from math import cos, radians, sin
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Scene
from jointwise._viewer import Camera
from jointwise._worlds import Worlds

from .demo import Demo, add_box, add_projectiles, at
from .pointer import add_pointer, drag, press, release

_X, _Y, _Z = np.eye(3, dtype=np.float32)
_STARTS = {"left/": ((-2.2, 0, 0.8), 35), "middle/": ((0, 0, 1.5), 0), "right/": ((2.2, 0, 1.0), -40)}  # With yaws.
_PRESS, _LIFTED, _RELEASE = 3, 5, 6  # s


def template() -> Scene:
    """A T-pose that faces -Y, with its feet at the origin."""
    scene = Scene()

    def part(name: str, size: Any, center: Any, mass: float) -> None:
        add_box(scene, name, size, center, mass=mass, linear_damping=0.05, angular_damping=0.1)

    def ball(name: str, a: str, b: str, anchor: Any, x: Any, y: Any, *degrees: float) -> None:
        limits = dict(zip(("swing_limit_y", "swing_limit_z", "twist_limit"), np.radians(degrees), strict=True))
        scene.add_joint(name, "ball", a, b, anchor, x, y).set(enable_limits=True, **limits)

    def hinge(name: str, a: str, b: str, anchor: Any, x: Any, degrees: float) -> None:
        scene.add_joint(name, "hinge", a, b, anchor, x, enable_limits=True, limits=sorted((0, radians(degrees))))

    part("pelvis", (0.34, 0.2, 0.2), (0, 0, 0.9), 8)
    part("torso", (0.36, 0.22, 0.46), (0, 0, 1.26), 10)
    part("head", (0.22, 0.24, 0.24), (0, 0, 1.66), 3)
    ball("spine", "torso", "pelvis", (0, 0, 1.02), _Z, -_X, 20, 20, 15)
    ball("neck", "head", "torso", (0, 0, 1.52), _Z, -_X, 35, 35, 60)
    for side, s in (("left", 1), ("right", -1)):
        thigh, shin, arm, forearm = (f"{side}_{name}" for name in ("thigh", "shin", "upper_arm", "forearm"))
        part(thigh, (0.13, 0.13, 0.38), (0.11 * s, 0, 0.6), 4)
        part(shin, (0.12, 0.12, 0.38), (0.11 * s, 0, 0.2), 2.5)
        part(arm, (0.28, 0.12, 0.12), (0.36 * s, 0, 1.4), 1.5)
        part(forearm, (0.28, 0.11, 0.11), (0.66 * s, 0, 1.4), 1)
        ball(f"{side}_hip", thigh, "pelvis", (0.11 * s, 0, 0.8), -_Z, _X, 30, 70, 20)
        hinge(f"{side}_knee", shin, thigh, (0.11 * s, 0, 0.4), _X, 140)
        ball(f"{side}_shoulder", arm, "torso", (0.21 * s, 0, 1.4), s * _X, s * _Z, 80, 80, 30)
        hinge(f"{side}_elbow", forearm, arm, (0.51 * s, 0, 1.4), _Z, -140 * s)
    return scene


def ragdolls() -> Scene:
    scene, ragdoll = Scene(dt=1 / 120), template()
    add_box(scene, "floor", (24, 12, 1), (0, 0, -0.5))
    add_box(scene, "block", (1.4, 0.9, 0.7), (0, 0, 0.35))
    for prefix, (position, yaw) in _STARTS.items():
        scene.add_scene(ragdoll, prefix, position, (cos(radians(yaw / 2)), 0, 0, sin(radians(yaw / 2))))
    add_pointer(scene)
    add_projectiles(scene, 1, radius=0.2, mass=10)
    return scene


def spin(worlds: Worlds, seed: int = 0) -> Worlds:
    pelvises = worlds.bodies[[prefix + "pelvis" for prefix in _STARTS]]
    spins = np.random.default_rng(seed).uniform(-1, 1, pelvises.angular_velocity.shape) * (1.5, 1.5, 1)
    return pelvises.set(angular_velocity=spins)


def _lift_by_a_forearm(worlds: Worlds, strength: Array) -> Worlds:
    above = worlds.bodies["left/left_forearm"].position + 3 * _Z
    worlds = press(worlds, above, -_Z, where=at(worlds, _PRESS))[0]
    rise = jnp.where(worlds.time < _LIFTED - worlds.dt / 2, strength * worlds.dt, 0)
    return release(drag(worlds, worlds.bodies["mouse pointer"].position + rise[:, None] * _Z), at(worlds, _RELEASE))


def _observe(worlds: Worlds) -> dict[str, Array]:
    grab = worlds.joints["mouse grab"]
    return {
        "grabbed": grab.is_attached,
        "forearm's height, m": worlds.bodies["left/left_forearm"].position[:, 2],
        "grip's lift, N": grab.force[:, 2],
        "widest gap, mm": 1e3 * worlds.joints.gap.max(-1),
    }


DEMO = Demo(
    "ragdolls",
    "three clones of one template fall, and one is grabbed, lifted and let go",
    ragdolls,
    8,
    _observe,
    start=lambda worlds, _: spin(worlds),
    control=_lift_by_a_forearm,
    camera=Camera(target=(0, 0, 1.1), distance=6.5, azimuth=-1.4, elevation=0.3),
    shot_speed=30,
)
