"""What each type lets its bodies do."""

import numpy as np
import pytest
from rigs import HEADINGS, G, length, quaternion, rotation_of, run, same, watch, world
from scipy.spatial.transform import Rotation

import jointwise as jw
from jointwise.testing import energy

pytestmark = pytest.mark.parametrize("rewirable", [False, True], ids=["tree", "rewirable"])


def one_joint(rewirable, kind, dt=1 / 60, g=0, position=(0, 0, 0), mass=10, **joint):
    scene = jw.Scene(dt=dt, gravity=(0, 0, -g))
    scene.add_body("a", position=position, mass=mass, inertia=(0.1, 0.1, 0.1))
    scene.add_joint("joint", kind, "a", rewirable=rewirable, **joint)
    return scene


def test_a_ball_pinned_to_the_world_stays_there(rewirable):
    worlds = one_joint(rewirable, "ball", g=G, position=(5.5, 3.5, 2), anchor=(5, 3, 2)).build()
    _, (anchor, body) = watch(worlds, 5, lambda w: (w.joints["joint"].anchor, w.bodies["a"].position))
    assert length(anchor - (5, 3, 2)).max() < 1e-3
    assert body[:, 2].min() < 1.35


def test_signs(rewirable):
    scene = one_joint(rewirable, "hinge", axis=(0, 0, 1), motor_speed=1, max_motor_force=1e3)
    scene.joints["joint"].set(
        angular_motion=("locked", "locked", "free"), angular_stiffness=10, angular_equilibrium=0.5
    )
    worlds = scene.build(6).joints["joint"].set(type=["hinge", "slider", "6dof"] * 2, enable_collision=np.arange(6) > 2)
    end = run(worlds, 5)
    np.testing.assert_allclose(end.bodies["a"].angular_velocity[::3], [[0, 0, 1]] * 2, atol=1e-5)
    np.testing.assert_allclose(end.bodies["a"].linear_velocity[1::3], [[0, 0, 1]] * 2, atol=1e-5)
    np.testing.assert_allclose(end.joints["joint"].angular_offset[2::3], [[0, 0, 0.5]] * 2, atol=1e-3)
    frame_z = np.cross(scene.joints["joint"].axis, scene.joints["joint"].secondary_axis)
    np.testing.assert_allclose(rotation_of(end.bodies["a"].rotation[2]).as_rotvec()[0], frame_z / 2, atol=1e-3)


@pytest.mark.parametrize("dt", [1 / 60, 1 / 240])
def test_a_brake_holds_up_to_its_force(rewirable, dt):
    worlds = one_joint(rewirable, "slider", dt, G, axis=(0, 0, 1)).build(3)
    joint = run(worlds.joints["joint"].set(max_motor_force=[0, 150, 50]), 1).joints["joint"]
    np.testing.assert_allclose(joint.velocity, [-G, 0, -4.81], atol=1e-3)
    assert abs(joint.position[1]) < 1e-5


def test_a_limit_wins_over_a_motor_and_a_spring_and_equal_bounds_lock(rewirable):
    worlds = one_joint(rewirable, "hinge", enable_limits=True).build(5)
    worlds = worlds.joints["joint"].set(
        limits=[(-1, 0.5), (-1, 0.5), (0, 0), (0.3, 0.3), (-1, 0.5)],
        motor_speed=[3, 0, 3, 0, 0],
        max_motor_force=[1e4, 0, 1e4, 0, 0],
        stiffness=[0, 1e4, 0, 0, 10],
        equilibrium=[0, -2, 0, 0, 0.2],
        damping=1,
    )
    np.testing.assert_allclose(run(worlds, 3).joints["joint"].position, [0.5, -1, 0, 0.3, 0.2], atol=3e-4)


def test_hinge_limits_may_be_wider_than_a_half_turn(rewirable):
    worlds = one_joint(rewirable, "hinge", enable_limits=True, limits=(-4, 15), damping=0.2).build(2)
    end, angle = watch(worlds.bodies["a"].set(torque=[[2, 0, 0], [-2, 0, 0]]), 4, lambda w: w.joints["joint"].position)
    np.testing.assert_allclose([angle[-1], [angle[:, 0].max(), angle[:, 1].min()]], [[15, -4]] * 2, atol=1e-3)
    assert (
        rotation_of(end.bodies["a"].rotation) * Rotation.from_rotvec([[-15, 0, 0], [4, 0, 0]])
    ).magnitude().max() < 1e-3


def test_a_6dof_sets_each_axis_apart(rewirable):
    """World k frees axis k, and world 6 + k limits it. All six axes are pushed."""
    motion = np.concatenate([2 * np.eye(6, dtype=int), np.eye(6, dtype=int), np.ones((1, 6), int)])
    limits = np.array([[-1, 0.1], [-1, 0.2], [-1, 0.3]])
    worlds = one_joint(rewirable, "6dof", 0.002, linear_limits=limits, angular_limits=limits / 2).build(13)
    worlds = worlds.joints["joint"].set(linear_motion=motion[:, :3], angular_motion=motion[:, 3:])
    springs = {"linear_stiffness": 1, "angular_stiffness": 0.01, "angular_damping": 0.01}
    worlds = worlds.joints["joint"].set(**springs, where=np.arange(13) == 12)
    joint = run(worlds.bodies["a"].set(force=(20, 20, 20), torque=(0.2, 0.2, 0.2)), 1).joints["joint"]
    stops = np.array([0.1, 0.2, 0.3, 0.05, 0.1, 0.15])
    expected = np.concatenate([1.002 * np.eye(6), np.diag(stops), stops[None]])
    np.testing.assert_allclose(np.concatenate([joint.linear_offset, joint.angular_offset], -1), expected, atol=2e-4)


@pytest.mark.parametrize("degrees", [10, 60, 90, 120, 150, 170])
def test_a_ball_stops_at_any_swing_and_reads_it(rewirable, degrees):
    swing, axes = np.radians(degrees), np.stack([0 * HEADINGS, np.cos(HEADINGS), np.sin(HEADINGS)], 1)
    limits = {"enable_limits": True, "swing_limit_y": swing, "swing_limit_z": swing, "twist_limit": 0.3}
    scene = one_joint(rewirable, "ball", 0.002, position=(0.1, 0, 0), anchor=(0, 0, 0), free_damping=0.4, **limits)
    worlds = scene.build(16).bodies["a"].set(torque=axes)
    end, offsets = watch(worlds, 3, lambda w: w.joints["joint"].angular_offset)
    assert length(offsets[..., 1:]).max() < swing + np.radians(0.2)
    np.testing.assert_allclose(offsets[-1], swing * axes, atol=2e-3)
    np.testing.assert_allclose(rotation_of(end.bodies["a"].rotation).as_rotvec(), swing * axes, atol=2e-3)
    np.testing.assert_allclose(end.joints["joint"].torque, -axes, atol=5e-3)
    assert end.joints.gap.max() < 1e-6


def test_a_ball_reads_swing_and_twist_and_stops_a_twist_at_any_swing(rewirable):
    random, sizes = np.random.default_rng(0), np.radians(np.linspace(0, 170, 16))
    swings, twists = (
        sizes[:, None] * np.stack([0 * sizes, np.cos(HEADINGS), np.sin(HEADINGS)], 1),
        random.uniform(-1, 1, 16),
    )
    turns = Rotation.from_rotvec(swings) * Rotation.from_rotvec(np.outer(twists, (1, 0, 0)))
    limits = {"enable_limits": True, "swing_limit_y": np.pi, "swing_limit_z": np.pi, "twist_limit": 1.2}
    worlds = one_joint(rewirable, "ball", 0.002, **limits).build(16).bodies["a"].set(rotation=quaternion(turns))
    np.testing.assert_allclose(worlds.joints["joint"].angular_offset, swings + np.outer(twists, (1, 0, 0)), atol=1e-4)
    spun = worlds.bodies["a"].set(angular_velocity=3 * turns.apply((1, 0, 0)))
    _, (twist, total) = watch(spun, 1, lambda w: (w.joints["joint"].angular_offset[:, 0], energy(w)))
    np.testing.assert_allclose(twist.max(0), 1.2, atol=np.radians(0.2))
    assert (total < np.asarray(energy(spun)) * 1.001).all()


def test_jointed_bodies_collide_only_when_told_to_or_once_it_lets_go(rewirable):
    scene = jw.Scene(dt=1 / 60, gravity=(0, 0, 0))
    scene.add_body("a", jw.Box((0.5, 0.5, 0.5)), position=(0.8, 0, 0), force=(0, 0, 1))
    scene.add_body("b", jw.Box((0.5, 0.5, 0.5)))
    scene.add_joint("joint", "slider", "a", "b", rewirable=rewirable)
    worlds = scene.build(4).joints["joint"].set(enable_collision=[0, 1, 0, 0], break_force=[np.inf, np.inf, 0, np.inf])
    end, touched = watch(worlds.joints["joint"].set(enabled=[1, 1, 1, 0]), 1, lambda w: w.contacts.valid.any(-1))
    assert touched.any(0).tolist() == [False, True, True, True]
    np.testing.assert_allclose(end.bodies.position[:, 0, 0] - end.bodies.position[:, 1, 0], [0.8, 1, 1, 1], atol=2e-3)


def test_worlds_of_different_types_and_thresholds_match_single_runs(rewirable):
    settings = [(kind, threshold) for kind in jw.JOINT_TYPES for threshold in (120.0, np.inf)]
    rig = {"g": G, "position": (0.5, 0.5, 0), "anchor": (0, 0, 0)}
    kinds, thresholds = zip(*settings, strict=True)
    together = run(
        one_joint(rewirable, "fixed", **rig).build(10).joints["joint"].set(type=kinds, break_force=thresholds), 1
    )
    assert 0 < together.joints.is_broken.sum() < 5
    for i, (kind, threshold) in enumerate(settings):
        alone = run(one_joint(rewirable, kind, break_force=threshold, **rig).build(), 1)
        assert same(world(together, i)._data.bodies, alone._data.bodies)
