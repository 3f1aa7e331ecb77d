import numpy as np
import pytest
from rigs import HEADINGS, PLACEMENTS, G, add_four_bar, chain, length, quaternion, rotation_of, run, watch
from scipy.spatial.transform import Rotation

import jointwise as jw
from jointwise.testing import energy

placements = pytest.mark.parametrize("place", PLACEMENTS, ids=["upright", "awkward"])


def pendulum(place, dt, **properties):
    scene = place.scene(dt)
    scene.add_body("bob", jw.Sphere(0.05), mass=1, **place.body(1, 0, 0))
    scene.add_joint("pivot", "hinge", "bob", "base", place.origin, place.vector(0, 1, 0), **properties)
    return scene


def test_large_angle_pendulum():
    worlds = pendulum(PLACEMENTS[0], 0.001).build()
    _, (angle, total, gap) = watch(worlds, 7.5, lambda w: (w.joints.position[0], energy(w), w.joints.gap[0]))
    below = angle - np.pi / 2
    i = np.flatnonzero((below[:-1] < 0) & (below[1:] >= 0))
    np.testing.assert_allclose(np.diff(i - below[i] / (below[i + 1] - below[i])) * 0.001, 2.369026, rtol=1e-3)
    assert np.abs(np.diff(total[i])).max() < 0.005 * G
    assert gap.max() < 1e-4


def spring_rig(g=0.0, iterations=4):
    """World k has axis k free."""
    scene = jw.Scene(dt=0.001, gravity=(0, 0, 0), iterations=iterations)
    scene.add_body("mass", mass=1, inertia=(0.1, 0.1, 0.1))
    gains = {"linear_stiffness": 100, "linear_damping": 2, "angular_stiffness": 10, "angular_damping": 0.2}
    scene.add_joint("spring", "6dof", "mass", **gains)
    motion = np.where(np.eye(6), "free", "locked")
    worlds = scene.build(6).joints["spring"].set(linear_motion=motion[:, :3], angular_motion=motion[:, 3:])
    return worlds.set(gravity=-g * np.eye(6, 3))


def offsets(worlds):
    return worlds.joints["spring"].linear_offset, worlds.joints["spring"].angular_offset


def test_damped_spring_on_each_axis():
    turns = quaternion(Rotation.from_rotvec(0.1 * np.eye(6)[:, 3:]))
    worlds = spring_rig().bodies["mass"].set(position=0.1 * np.eye(6, 3), rotation=turns)
    found = np.concatenate(watch(worlds, 2, offsets)[1], -1)
    t, w = 0.001 * np.arange(1, 2001), np.sqrt(99)
    exact = 0.1 * np.exp(-t) * (np.cos(w * t) + np.sin(w * t) / w)
    assert np.abs(np.diagonal(found, axis1=1, axis2=2) - exact[:, None]).max() < 0.002
    assert np.abs(found * (1 - np.eye(6))).max() < 1e-5


@pytest.mark.parametrize("iterations", [1, 4, 16])
def test_spring_sag(iterations):
    np.testing.assert_allclose(np.diag(offsets(run(spring_rig(G, iterations), 10))[0]), -0.0981, rtol=1e-3)


def rotor(**properties):
    scene = jw.Scene(dt=0.002)
    scene.add_body("rotor", mass=1, inertia=(0.3, 0.3, 0.5))
    scene.add_joint("shaft", "hinge", "rotor", axis=(0, 0, 1), **properties)
    return scene


def test_motor_free_drive_and_brake():
    worlds = rotor().build(3).joints["shaft"].set(max_motor_force=[0, 2, 2], motor_speed=[0, 10, 0])
    worlds = worlds.bodies["rotor"].set(angular_velocity=np.outer([10, 0, 10], [0, 0, 1]))
    _, (angle, speed, torque) = watch(
        worlds, 4, lambda w: (w.joints.position[:, 0], w.joints.velocity[:, 0], w.joints.torque[:, 0, 2])
    )
    t = 0.002 * np.arange(1, 2001)
    np.testing.assert_allclose(
        speed, np.stack([10 + 0 * t, np.minimum(4 * t, 10), np.maximum(10 - 4 * t, 0)], 1), atol=0.005
    )
    assert abs(np.argmax(speed[:, 1] > 10 - 1e-3) + 1 - 1250) <= 2
    assert abs(np.argmax(speed[:, 2] < 1e-3) + 1 - 1250) <= 2
    assert angle[-1, 2] == pytest.approx(12.5, abs=0.02)
    assert speed[:, 1].max() < 10 + 1e-3
    assert speed[:, 2].min() > -1e-3
    assert np.abs(torque).max() < 2 * 1.0001


def test_armature_damping_and_friction_loss():
    joint = rotor().build(4).joints["shaft"]
    worlds = joint.set(armature=[1.5, 0, 0, 0], damping=[0, 0.25, 0, 0], friction_loss=[0, 0, 0.4, 1.1])
    speed = run(worlds.bodies["rotor"].set(torque=(0, 0, 1)), 1).joints["shaft"].velocity
    np.testing.assert_allclose(speed, [1 / 2, 4 * (1 - np.exp(-0.5)), 0.6 / 0.5, 0], rtol=1e-3, atol=1e-6)


def test_a_rotor_on_a_skew_axis_keeps_its_speed():
    scene = rotor()
    scene.bodies["rotor"].set(inertia=[[0.3, 0, 0.1], [0, 0.1, 0.05], [0.1, 0.05, 0.25]], angular_velocity=(0, 0, 10))
    shaft = run(scene.build(), 20).joints["shaft"]
    assert float(shaft.velocity) == pytest.approx(10, rel=1e-3)
    assert float(shaft.position) == pytest.approx(200, rel=1e-3)


@placements
@pytest.mark.parametrize("dt", [0.001, 0.002, 0.008])
def test_the_motor_cap_is_a_force(place, dt):
    scene, up = place.scene(dt), place.vector(0, 0, 1)
    scene.add_body("load", mass=1, **place.body(0, 0, 0))
    scene.add_joint("lift", "slider", "load", "base", axis=up, motor_speed=1)
    worlds = scene.build(2).joints["lift"].set(max_motor_force=[5, 20])
    _, (speed, force) = watch(worlds, 0.4, lambda w: (w.joints.velocity[:, 0], w.joints.force[:, 0] @ up))
    assert speed[-1, 0] / 0.4 == pytest.approx(-4.81, rel=1e-3)
    np.testing.assert_allclose(force[:, 0], 5, rtol=1e-3)
    reached = np.argmax(speed[:, 1] > 1 - 1e-4)
    assert abs((reached + 1) * dt - 0.098135) <= dt
    np.testing.assert_allclose(force[reached + 1 :, 1], G, rtol=1e-3)


@placements
def test_hinge_limit(place):
    worlds = pendulum(place, 0.002, enable_limits=True, limits=(-1, np.radians(30))).build()
    end, angle = watch(worlds, 2, lambda w: w.joints.position[0])
    assert np.degrees(angle.max()) < 30.2
    assert np.degrees(angle[-1]) == pytest.approx(30, abs=0.05)
    assert float(end.joints.torque[0] @ place.vector(0, -1, 0)) == pytest.approx(8.495709, rel=0.005)


def ball_rig(place, g):
    scene = place.scene(0.002, g)
    scene.add_body("bob", jw.Sphere(0.05), mass=1, **place.body(0, 0, 1))
    limits = {"swing_limit_y": np.radians(30), "swing_limit_z": np.radians(30), "twist_limit": np.radians(20)}
    scene.add_joint("ball", "ball", "bob", "base", place.origin, place.vector(0, 0, 1), enable_limits=True, **limits)
    return scene


@placements
def test_cone_limit_at_every_heading(place):
    lean = Rotation.from_rotvec(np.radians(5) * np.stack([-np.sin(HEADINGS), np.cos(HEADINGS), 0 * HEADINGS], 1))
    start = {"position": place.origin + (place.turn * lean).apply([0, 0, 1]), "rotation": quaternion(place.turn * lean)}
    end, turns = watch(ball_rig(place, G).build(16).bodies["bob"].set(**start), 2, lambda w: w.bodies["bob"].rotation)
    arms = (place.turn.inv() * rotation_of(turns)).apply([0, 0, 1]).reshape(-1, 16, 3)
    angle = np.degrees(np.arccos(arms[..., 2]))
    assert angle.max() < 30.2
    np.testing.assert_allclose(angle[-1], 30, atol=0.05)
    np.testing.assert_allclose(length(end.joints["ball"].torque), 4.905, rtol=0.005)
    assert np.abs(np.angle((arms[-1, :, 0] + 1j * arms[-1, :, 1]) * np.exp(-1j * HEADINGS), deg=True)).max() < 1


@placements
def test_twist_limit(place):
    worlds = ball_rig(place, 0).build(16).bodies["bob"].set(torque=place.vector(0, 0, 0.01))
    end, twist = watch(worlds, 2, lambda w: w.joints["ball"].angular_offset[0, 0])
    assert np.degrees(twist.max()) < 20.2
    assert np.degrees(twist[-1]) == pytest.approx(20, abs=0.05)
    assert float(end.joints["ball"].torque[0] @ place.vector(0, 0, -1)) == pytest.approx(0.01, rel=0.005)


@placements
@pytest.mark.parametrize("order", ["ABCD", "DCBA"])
def test_four_bar_loop(place, order):
    scene = add_four_bar(place.scene(0.002), place, order)
    _, (angles, gaps) = watch(scene.build(), 10, lambda w: (w.joints[["A", "D"]].position, w.joints.gap))
    rocker = np.degrees(angles[:, 1]) + 108.629
    np.testing.assert_allclose(rocker[124::125].reshape(10, 4), [[109.730, 136.469, 137.803, 108.629]] * 10, atol=0.05)
    np.testing.assert_allclose([rocker.min(), rocker.max()], [101.415, 141.375], atol=0.05)
    assert gaps.max() < 1e-4


def test_heavy_ball_hangs_from_a_light_chain():
    _, (load, gap) = watch(
        chain(40, 0.002, (0, 0, -1), ball=True).build(), 2, lambda w: (w.joints.force[0, 2], w.joints.gap)
    )
    np.testing.assert_allclose(load, 712 * G, rtol=1e-3)
    assert gap.max() < 1e-5


def test_heavy_ball_hangs_still_at_a_long_step():
    worlds = chain(40, 1 / 120, (0, 0, -1), ball=True).build()
    worlds = worlds.bodies["link20"].set(angular_velocity=(1e-4, 2e-4, 0))
    assert np.abs(watch(worlds, 10, lambda w: w.bodies.linear_velocity)[1]).max() < 1e-3


def test_heavy_ball_swings_on_a_light_chain():
    assert watch(chain(40, 0.002, (1, 0, 0), ball=True).build(), 5, lambda w: w.joints.gap)[1].max() < 1e-3
