"""Helpers for building and watching small scenes."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.spatial.transform import Rotation

import jointwise as jw

G = 9.81
HEADINGS = np.arange(16) * np.pi / 8 + 0.1


def quaternion(rotation):
    return rotation.as_quat(scalar_first=True)


def rotation_of(quaternions):
    return Rotation.from_quat(np.asarray(quaternions, float).reshape(-1, 4), scalar_first=True)


def length(vectors):
    return np.linalg.norm(np.asarray(vectors, float), axis=-1)


def watch(worlds, seconds, record, every=1, control=None):
    """The worlds at the end, and the records as float64. No world may be flagged."""
    steps = round(seconds / worlds.dt / every) * every
    worlds, records = jw.rollout(worlds, steps, control, record, every=every)
    jw.check(worlds)
    return worlds, jax.tree.map(lambda x: np.asarray(x, float), records)


def run(worlds, seconds):
    worlds = jw.step(worlds, round(seconds / worlds.dt))
    jw.check(worlds)
    return worlds


def _rotate(q, v):
    return v + 2 * jnp.cross(q[..., 1:], jnp.cross(q[..., 1:], v) + q[..., :1] * v)


def _motion(worlds):
    bodies = worlds.bodies
    velocity = bodies.linear_velocity + jnp.cross(bodies.angular_velocity, bodies.com_position - bodies.position)
    spin_momentum = _rotate(bodies.rotation, (bodies.inertia * bodies.local_angular_velocity[..., None, :]).sum(-1))
    return (
        jnp.where(bodies.is_dynamic, bodies.mass, 0),
        velocity,
        jnp.where(bodies.is_dynamic[..., None], spin_momentum, 0),
    )


def energy(worlds):
    mass, velocity, spin_momentum = _motion(worlds)
    potential = -(worlds.bodies.com_position * worlds.gravity[..., None, :]).sum(-1)
    spinning = (spin_momentum * worlds.bodies.angular_velocity).sum(-1) / 2
    return (mass * ((velocity**2).sum(-1) / 2 + potential) + spinning).sum(-1)


def momentum(worlds):
    mass, velocity, _ = _motion(worlds)
    return (mass[..., None] * velocity).sum(-2)


def angular_momentum(worlds):
    """About the common centre of mass."""
    mass, velocity, spin_momentum = _motion(worlds)
    center = (mass[..., None] * worlds.bodies.com_position).sum(-2) / mass.sum(-1, keepdims=True)
    return (
        jnp.cross(worlds.bodies.com_position - center[..., None, :], mass[..., None] * velocity) + spin_momentum
    ).sum(-2)


class Placement:
    """Where a rig stands. The awkward one is tilted, 50 m out and moving, which brings out rounding noise."""

    def __init__(self, awkward):
        self.turn = Rotation.from_rotvec([0.5, -0.3, 0.8] if awkward else [0, 0, 0])
        self.origin = np.array([30.0, -38.0, 12.0]) * awkward
        self.velocity = np.array([0.7, 0.4, -0.3]) * awkward

    def point(self, *point):
        return self.origin + self.vector(*point)

    def vector(self, *vector):
        return self.turn.apply(np.array(vector, float))

    def body(self, *position, turn=None):
        rotation = quaternion(self.turn if turn is None else self.turn * turn)
        return {"position": self.point(*position), "rotation": rotation, "linear_velocity": self.velocity}

    def scene(self, dt, g=G):
        """With a kinematic body, "base", to hang things from."""
        scene = jw.Scene(dt=dt, gravity=self.vector(0, 0, -g))
        scene.add_body("base", type="kinematic", **self.body(0, 0, 0))
        return scene


PLACEMENTS = [Placement(False), Placement(True)]


def chain(links, dt, direction, length=1.0, ball=False):
    """Ball-jointed links of 1 kg from the world's origin, perhaps with a 672 kg sphere at the end."""
    scene, direction, above = jw.Scene(dt=dt), np.array(direction, float), None
    for i in range(links):
        link = scene.add_body(
            f"link{i}", position=direction * length * (i + 0.5), mass=1, inertia=[0.1 * length**2] * 3
        )
        scene.add_joint(f"joint{i}", "ball", link, above, anchor=direction * length * i)
        above = link
    if ball:
        scene.add_body("ball", position=direction * (links + 8), mass=672, inertia=[0.4 * 672 * 64] * 3)
        scene.add_joint("hook", "ball", "ball", above, anchor=direction * links)
    return scene


def same(a, b):
    """Bit for bit."""
    return all(np.array_equal(x, y, equal_nan=True) for x, y in zip(*map(jax.tree.leaves, (a, b)), strict=True))


def world(worlds, number):
    return jax.tree.map(lambda x: jax.device_put(np.asarray(x)[number]), worlds)


def on_xla(scene, worlds):
    return jax.tree.unflatten(jax.tree.structure(scene.build(backend="xla")), jax.tree.leaves(worlds))
