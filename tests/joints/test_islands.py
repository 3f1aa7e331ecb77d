"""Loops that cannot move each other are solved apart, and those that come to share a body are solved together."""

import numpy as np
import pytest
from rigs import run

import jointwise as jw

CORNERS = np.array([(0, 0, 0), (0.2, 0, -0.4), (0.7, 0, -0.4), (0.5, 0, 0)])


def linkages(*numbers):
    """Four-bars on one static frame. Each has its own masses, and the second has a tendon and a limit too."""
    scene = jw.Scene(dt=0.002)
    scene.add_body("frame", type="static", mass=2, inertia=(1, 1, 1))
    for i in numbers:
        corners, names = CORNERS + np.array([0, i, 0]), ["frame", *(f"{part}{i}" for part in "abc"), "frame"]
        for k in range(3):
            scene.add_body(names[k + 1], position=corners[k : k + 2].mean(0), mass=1 + i * k, inertia=[0.02] * 3)
        for k in range(4):
            scene.add_joint(f"pin{k}_{i}", "hinge", *sorted(names[k : k + 2]), anchor=corners[k], axis=(0, 1, 0))
        if i == 1:
            scene.add_tendon("spring", {"pin0_1": 1, "pin1_1": 0.5}, stiffness=3, limits=(-0.2, 0.2))
    return scene


@pytest.fixture(scope="module")
def four():
    scene = linkages(0, 1, 2, 3)
    scene.add_joint("tie", "ball")
    return scene.build(3)


@pytest.mark.parametrize("i", [1, 3])
def test_each_moves_as_it_does_alone(four, i):
    names = [f"{part}{i}" for part in "abc"]
    together, alone = run(four, 0.5), run(linkages(i).build(3), 0.5)
    assert np.abs(alone.bodies[names].position - four.bodies[names].position).max() > 0.02
    np.testing.assert_allclose(together.bodies[names].position, alone.bodies[names].position, atol=1e-5)
    np.testing.assert_allclose(together.joints[f"pin3_{i}"].force, alone.joints[f"pin3_{i}"].force, atol=0.02)


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_islands_that_join_in_some_worlds_close_all_their_loops(four, backend):
    worlds = four.with_backend(backend).joints["tie"].attach("b0", "b1", where=np.array([True, False, False]))
    worlds = worlds.bodies["frame"].set(type="dynamic", gravity_scale=-4, where=np.array([False, True, False]))
    end = run(worlds, 0.3)
    assert end.joints.gap.max() < 1e-4
    assert np.linalg.norm(end.joints["tie"].force[0]) > 0.1
    np.testing.assert_array_equal(end.bodies["b3"].position[0], end.bodies["b3"].position[2])
    assert np.abs(end.bodies["frame"].position[1]).max() > 0.01
