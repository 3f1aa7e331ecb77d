"""Six small rigs, which between them use every type of joint."""

from math import pi, radians

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Scene
from jointwise._viewer import Camera
from jointwise._worlds import Worlds
from jointwise.spatial import norm

from .demo import Demo, add_box, add_projectiles, at, fire

_X, _Y, _Z = np.eye(3, dtype=np.float32)


def _floor() -> Scene:
    scene = Scene(dt=1 / 60)
    add_box(scene, "floor", (26, 10, 1), (0, 0, -0.5), restitution=0.4)
    return scene


def door() -> Scene:
    scene = _floor()
    add_box(scene, "post", (0.25, 0.25, 3), (-10.5, 0, 1.5))
    add_box(scene, "door", (1.6, 0.12, 2.4), (-9.55, 0, 1.45), mass=20)
    scene.add_joint("hinge", "hinge", "door", "post", (-10.35, 0, 1.45), _Z, enable_limits=True, limits=(0, 1.92))
    return scene


def _push_door(worlds: Worlds, strength: Array) -> Worlds:
    torque = 40 * strength * jnp.where(worlds.time < 2.5, 1, -1)
    return worlds.bodies["door"].set(torque=torque[:, None] * _Z)


def windmill() -> Scene:
    scene = _floor()
    add_box(scene, "pole", (0.25, 0.25, 4), (-5.5, 0, 1.5))
    add_box(scene, "rotor", (3.5, 0.15, 0.35), (-5.5, -0.3, 3.5), mass=10)
    scene.add_joint("axle", "hinge", "rotor", "pole", axis=-_Y, motor_speed=pi / 2, max_motor_force=100)
    return scene


def chain(links: int = 6) -> Scene:
    scene, above = _floor(), None
    limits = {"swing_limit_y": radians(60), "swing_limit_z": radians(5), "twist_limit": radians(10)}
    for i in range(links):
        link = add_box(scene, f"link{i}", (0.18, 0.18, 0.5), (-2, 0, 4.75 - 0.5 * i), mass=2)
        scene.add_joint(f"ball{i}", "ball", link, above, (-2, 0, 5 - 0.5 * i), -_Z, _X).set(
            enable_limits=True, **limits
        )
        above = link
    return scene


def _observe_chain(worlds: Worlds) -> dict[str, Array]:
    _, towards_y, towards_x = jnp.unstack(jnp.degrees(jnp.abs(worlds.joints.angular_offset).max(-2)), axis=-1)
    return {
        "most lean along X, °": towards_x,
        "along Y, °": towards_y,
        "widest gap, mm": 1e3 * worlds.joints.gap.max(-1),
    }


def patrol() -> Scene:
    scene = _floor()
    add_box(scene, "platform", (0.8, 0.6, 0.25), (1.5, 0, 0.35), mass=10)
    scene.add_joint(
        "rail", "slider", "platform", enable_limits=True, limits=(-2, 2), motor_speed=1.5, max_motor_force=400
    )
    return scene


def _reverse_patrol(worlds: Worlds, strength: Array) -> Worlds:
    outward = (worlds.time + worlds.dt / 2) % 6 < 3
    return worlds.joints["rail"].set(motor_speed=strength * jnp.where(outward, 1.5, -1.5))


def spring() -> Scene:
    scene = _floor()
    add_box(scene, "crate", (0.7, 0.7, 0.7), (5, 0, 3.5), mass=5)
    joint = scene.add_joint("spring", "6dof", "crate", linear_motion=("locked", "locked", "free"))
    joint.set(linear_stiffness=80 * _Z, linear_damping=8 * _Z, linear_equilibrium=(0, 0, -1.2))
    return scene


def wall() -> Scene:
    scene = _floor()
    for i in range(4):
        add_box(scene, f"block{i}", (0.7, 0.7, 0.7), (8.5, 0, 0.35 + 0.7 * i), mass=8)
    for i in range(3):
        scene.add_joint(f"weld{i}", "fixed", f"block{i + 1}", f"block{i}", (8.5, 0, 0.7 + 0.7 * i), break_impulse=60)
    add_projectiles(scene, 2, radius=0.25, mass=15)
    return scene


def _shoot_wall(worlds: Worlds, strength: Array) -> Worlds:
    return fire(worlds, (8.5, -0.8, 1.75), 35 * strength[:, None] * _Y, where=at(worlds, 1))


def _observe_wall(worlds: Worlds) -> dict[str, Array]:
    broken = worlds.joints.is_broken
    marked = jnp.pad(broken, ((0, 0), (0, 1))) | jnp.pad(broken, ((0, 0), (1, 0)))
    return {
        "broken joints": broken.sum(-1),
        "marked blocks": marked.sum(-1),
        "largest load, N": norm(worlds.joints.force).max(-1),
    }


def _observe_axis(worlds: Worlds, unit: str) -> dict[str, Array]:
    return {f"position, {unit}": worlds.joints.position[:, 0], f"velocity, {unit}/s": worlds.joints.velocity[:, 0]}


DEMOS = (
    Demo(
        "door",
        "a hinge with limits, pushed open and then shut",
        door,
        5,
        lambda worlds: _observe_axis(worlds, "rad"),
        control=_push_door,
        camera=Camera(target=(-10, 0.3, 1.4), distance=6.5, azimuth=-0.7, elevation=0.45),
    ),
    Demo(
        "windmill",
        "a hinge with a motor",
        windmill,
        5,
        lambda worlds: _observe_axis(worlds, "rad"),
        start=lambda worlds, strength: worlds.joints["axle"].set(motor_speed=strength * pi / 2),
        camera=Camera(target=(-5.5, 0, 2.6), distance=9, azimuth=-1.2, elevation=0.15),
    ),
    Demo(
        "chain",
        "ball joints that swing 60° one way and 5° the other",
        chain,
        5,
        _observe_chain,
        start=lambda worlds, strength: worlds.bodies["link5"].apply_impulse(np.outer(strength, (8, -8, 0))),
    ),
    Demo(
        "patrol",
        "a slider whose motor drives it from stop to stop",
        patrol,
        9,
        lambda worlds: _observe_axis(worlds, "m"),
        control=_reverse_patrol,
    ),
    Demo(
        "spring",
        "a crate on a 6dof joint's damped spring",
        spring,
        10,
        lambda worlds: {"offset, m": worlds.joints.linear_offset[:, 0, 2], "force, N": worlds.joints.force[:, 0, 2]},
        start=lambda worlds, strength: worlds.bodies["crate"].set(mass=5 * strength),
    ),
    Demo(
        "wall",
        "fixed joints that a projectile breaks",
        wall,
        4,
        _observe_wall,
        control=_shoot_wall,
        camera=Camera(target=(8.5, 0.6, 1.3), distance=7, azimuth=-0.9, elevation=0.2),
        shot_speed=35,
    ),
)
