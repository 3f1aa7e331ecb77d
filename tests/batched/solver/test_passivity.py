"""A passive mechanism gains no energy, even where the step cannot resolve it."""

import numpy as np
import pytest
from rigs import length, watch

import jointwise as jw
from jointwise import testing

GHOST = {"collision_type": 0, "collision_affinity": 0}
COUNT = 256


@pytest.fixture(scope="module")
def mechanism():
    """Two heavy bodies on a light hub, which all tumble at random."""
    scene, random = jw.Scene(gravity=(0, 0, 0)), np.random.default_rng(0)
    scene.add_body("hub", jw.Capsule(0.02, 0.08, **GHOST), mass=0.01)
    for name, place in (("left", (-0.3, 0.1, 0.1)), ("right", (0.3, 0, -0.1))):
        scene.add_body(name, jw.Box((0.05, 0.1, 0.07), **GHOST), position=place, mass=50)
        scene.add_joint(name, "ball", name, "hub", anchor=np.array(place) / 2, axis=random.normal(size=3))
    worlds = scene.build(COUNT).joints.set(
        type=random.integers(4, size=(COUNT, 2)), enable_limits=random.random((COUNT, 2)) < 0.5
    )
    motion = random.normal(size=(2, COUNT, 3, 3))
    return worlds.bodies.set(linear_velocity=2 * motion[0], angular_velocity=10 * motion[1])


def test_a_light_hub_between_heavy_bodies_gives_them_no_energy(mechanism):
    energies = watch(mechanism, 5, testing.energy)[1]
    assert (energies / np.minimum.accumulate(energies)).max() < 1.05


def test_a_long_arm_on_it_loses_no_momentum(mechanism):
    far = mechanism.bodies["left"].set(position=(-3, 1, 1)).joints["left"].set(anchor=(-2.9, 1, 1))
    start = far.joints["left"].refresh_frames()
    momenta = watch(start, 0.1, testing.momentum)[1]
    assert (length(momenta - testing.momentum(start)) / np.sqrt(200 * testing.energy(start))).max() < 1e-3
