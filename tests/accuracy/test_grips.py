"""Parts that are held by friction alone, and bounces that must add no energy."""

import jax.numpy as jnp
import numpy as np
import pytest
from rigs import length, rotation_of, run, watch

import jointwise as jw
from jointwise import testing


def pinch(shape, half_width, softness=0):
    scene = jw.Scene(dt=0.002, softness=softness)
    scene.add_body("part", shape.set(friction=0.7), position=(0, 0, 1), mass=0.045)
    for name, side in (("left", 1), ("right", -1)):
        pad = jw.Box((0.012, 0.004, 0.012), friction=0.7)
        scene.add_body(name, pad, position=(0, side * (half_width + 0.004), 1), mass=0.05)
        scene.add_joint(name, "slider", name, axis=(0, -side, 0))
        scene.add_actuator(name, name, control=12)
    return scene.build(3)


def test_a_pinched_rod_does_not_creep():
    worlds = pinch(jw.Capsule(0.012, 0.05, rotation=(0.5**0.5, 0, 0.5**0.5, 0)), 0.012)
    worlds = run(worlds.bodies["part"].set(position=[(0, 0, 1), (0.02, 0, 1), (0.035, 0, 1)]), 1)
    assert length(run(worlds, 20).bodies["part"].position - worlds.bodies["part"].position).max() < 2e-6


@pytest.fixture(scope="module")
def soft_pinch():
    return pinch(jw.Box((0.02, 0.02, 0.02)), 0.02, softness=0.02)


def test_a_softly_pinched_cube_does_not_turn_when_it_is_shaken(soft_pinch):
    def shake(worlds, step):
        return worlds.set(gravity=np.array([5.0, 0, 3]) * jnp.sin(0.02 * step) - np.array([0, 0, 9.81]))

    worlds = soft_pinch.bodies["part"].set(position=(0.002, 0, 0.996), mass=[0.03, 0.1, 0.2])
    turns = watch(worlds, 6, lambda worlds: worlds.bodies["part"].rotation, control=shake)[1]
    assert np.degrees(rotation_of(turns).magnitude().max()) < 1


def test_a_softness_of_zero_is_rigid(soft_pinch):
    def turned(worlds):
        worlds = run(worlds, 0.2).bodies["part"].set(angular_velocity=np.outer([1, 10, 100], (0, 1, 0)))
        return rotation_of(run(worlds, 0.2).bodies["part"].rotation).magnitude()

    rigid = turned(pinch(jw.Box((0.02, 0.02, 0.02)), 0.02))
    np.testing.assert_allclose(turned(soft_pinch.set(softness=0)), rigid, atol=1e-3)


def test_a_box_that_bounces_on_its_corners_gains_little_energy():
    scene, turns = jw.Scene(dt=1 / 60), np.random.default_rng(1).normal(size=(64, 4))
    scene.add_body("ground", jw.Plane(friction=0), type="static")
    scene.add_body("box", jw.Box((0.1, 0.1, 0.1), restitution=1), position=(0, 0, 1), mass=1)
    worlds = scene.build(64).bodies["box"].set(rotation=turns / length(turns)[:, None])
    assert (watch(worlds, 10, testing.energy)[1] / testing.energy(worlds)).max() < 1.1
