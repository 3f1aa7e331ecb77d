"""Helpers for building and watching small scenes."""

import jax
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


def rocker_tip(crank):
    pin = 0.1 * np.exp(1j * crank)
    across = pin - 0.4
    return 0.4 + 0.3 * across / abs(across) * np.exp(
        -1j * np.arccos((0.09 + abs(across) ** 2 - 0.35**2) / (0.6 * abs(across)))
    )


def add_four_bar(scene, place, order="ABCD"):
    corners = dict(zip("ABCD", [0j, 0.1 + 0j, rocker_tip(0.0), 0.4 + 0j], strict=True))
    for name, (start, end) in {"crank": "AB", "coupler": "BC", "rocker": "DC"}.items():
        middle, span = (corners[start] + corners[end]) / 2, corners[end] - corners[start]
        pose = place.body(middle.real, 0, middle.imag, turn=Rotation.from_rotvec([0, -np.angle(span), 0]))
        scene.add_body(name, mass=1, inertia=np.array([1e-4, 1, 1]) * abs(span) ** 2 / 12, **pose)
    ends = {"A": ("crank", "base"), "B": ("crank", "coupler"), "C": ("coupler", "rocker"), "D": ("rocker", "base")}
    for name in order:
        scene.add_joint(
            name, "hinge", *ends[name], place.point(corners[name].real, 0, corners[name].imag), place.vector(0, -1, 0)
        )
    scene.joints["A"].set(motor_speed=2 * np.pi, max_motor_force=1e4)
    return scene


def same(a, b):
    """Bit for bit."""
    return all(np.array_equal(x, y, equal_nan=True) for x, y in zip(*map(jax.tree.leaves, (a, b)), strict=True))


def world(worlds, number):
    return jax.tree.map(lambda x: jax.device_put(np.asarray(x)[number]), worlds)
