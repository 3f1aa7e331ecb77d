import jax
import numpy as np
import pytest
from rigs import G, length, quaternion, rotation_of, run, watch
from scipy.spatial.transform import Rotation

import jointwise as jw

RADIUS, HALF = 0.15, 0.25
LYING, ACROSS = (quaternion(Rotation.from_rotvec(np.pi / 2 * axis)) for axis in np.eye(3)[:2])
SUPPORTS = {
    "plane": jw.Plane(),
    "box": jw.Box((2, 2, 0.5), position=(0, 0, -0.5)),
    "cylinder": jw.Cylinder(2, 0.5, position=(0, 0, -0.5)),
}


def on(support, shape=None):
    scene = jw.Scene(dt=0.002)
    scene.add_body("support", SUPPORTS[support], type="static")
    scene.add_body("can", shape or jw.Cylinder(RADIUS, HALF), mass=2)
    return scene


@pytest.mark.parametrize("support", SUPPORTS)
def test_it_stands_lies_and_rolls_as_a_solid_cylinder_does(support):
    """Worlds: upright, lying, sliding until it rolls at two thirds of its speed, and rolling down a slope."""
    worlds = (
        on(support)
        .build(4)
        .bodies["can"]
        .set(
            position=np.outer([HALF, RADIUS, RADIUS, RADIUS], (0, 0, 1)),
            rotation=[(1, 0, 0, 0), LYING, LYING, LYING],
            linear_velocity=np.outer([0, 0, 1.5, 0], (1, 0, 0)),
        )
    )
    can = run(worlds.set(gravity=(1.5, 0, -G), where=np.arange(4) == 3), 1).bodies["can"]
    np.testing.assert_allclose(can.position[:, 2], [HALF, RADIUS, RADIUS, RADIUS], atol=6e-4)
    np.testing.assert_allclose(can.linear_velocity, np.outer([0, 0, 1, 1], (1, 0, 0)), atol=0.01)
    np.testing.assert_allclose(can.contact_force[:, 2], 2 * G, rtol=0.01)


@pytest.mark.parametrize("support", SUPPORTS)
def test_dropped_any_way_up_it_ends_on_a_cap_or_its_side(support):
    worlds = (
        on(support)
        .build(64)
        .bodies["can"]
        .set(position=(0, 0, 0.4), rotation=quaternion(Rotation.random(64, rng=0)), angular_damping=3)
    )
    end, depths = watch(worlds, 4, lambda w: w.contacts.depth.max(-1))
    upright = abs(rotation_of(end.bodies["can"].rotation).apply((0, 0, 1))[:, 2]) > 0.5
    np.testing.assert_allclose(end.bodies["can"].position[:, 2], np.where(upright, HALF, RADIUS), atol=1e-3)
    assert 5 < upright.sum() < 59
    assert depths.max() < 2e-3


@pytest.mark.parametrize("support", ["box", "cylinder"])
def test_it_tips_over_an_edge_only_once_its_centre_is_beyond(support):
    overhangs, heights = np.tile([-0.03, 0.03], 2), np.repeat([HALF, RADIUS], 2)
    worlds = (
        on(support)
        .build(4)
        .bodies["can"]
        .set(position=np.stack([2 + overhangs, 0 * heights, heights], 1), rotation=[(1, 0, 0, 0)] * 2 + [ACROSS] * 2)
    )
    fallen = heights - run(worlds, 1.5).bodies["can"].position[:, 2]
    assert (abs(fallen[::2]) < 1e-3).all()
    assert (fallen[1::2] > 0.2).all()


@pytest.mark.parametrize(
    "shape", [jw.Box((0.05, 0.05, 0.05)), jw.Capsule(0.05, 0.3, rotation=LYING)], ids=["box", "capsule"]
)
def test_small_things_rest_anywhere_on_a_cap(shape):
    angles = np.arange(8.0)
    places = np.stack([1.97 * np.cos(angles), 1.97 * np.sin(angles), np.full(8, 0.05)], 1)
    end = run(on("cylinder", shape).build(8).bodies["can"].set(position=places), 1)
    assert length(end.bodies["can"].position - places).max() < 1e-3


def test_its_mass_is_a_solid_cylinders_and_it_needs_a_length():
    body = jw.Scene().add_body("can", jw.Cylinder(1, 1.5, density=2))
    np.testing.assert_allclose(body.inertia, 6 * np.pi * np.diag([1, 1, 0.5]))
    with pytest.raises(ValueError, match="a cylinder's half length"):
        jw.Cylinder(1, 0)


@pytest.mark.slow
def test_soft_cylinders_in_a_fluid_step_alike_on_both_backends_and_have_the_right_gradient():
    scene = on("box")
    scene.softness, scene.fluid_density = 0.02, 500
    scene.add_body("other", jw.Box((0.1, 0.1, 0.1)), type="static", position=(0.249, 0, 0.1))
    with jax.enable_x64():
        turns = [(1, 0, 0, 0), quaternion(Rotation.from_rotvec([0.02, 0.01, 0.3]))]
        start = scene.build(2, "fused").bodies["can"].set(position=(0, 0, HALF - 0.001), rotation=turns)

        def velocity(given):
            return jw.step(start.bodies["can"].set(linear_velocity=given), 3).bodies["can"].linear_velocity

        given = np.array([0.5, 0.2, -0.3])
        jw.testing.assert_backends_agree(start.bodies["can"].set(linear_velocity=given))
        jw.testing.assert_gradient(lambda given: velocity(given)[1].sum(), given)
        assert np.isfinite(jax.grad(lambda given: velocity(given).sum())(0 * given)).all()
