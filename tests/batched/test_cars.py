import numpy as np
import pytest
from rigs import G, length, quaternion, rotation_of, run, watch
from scipy.spatial.transform import Rotation

import jointwise as jw

GRIP = np.sqrt(1.2 * 0.5)
either_step = pytest.mark.parametrize("dt", [1 / 60, 1 / 240])


def parked(dt=1 / 60):
    """Four worlds."""
    scene = jw.Scene(dt=dt)
    scene.add_body("ground", jw.Box((900, 900, 0.5)), type="kinematic", position=(0, 0, -0.5))
    scene.add_car(scene.add_body("car", jw.Box((0.5, 0.25, 0.15)), position=(0, 0, 0.3), mass=1500))
    return run(scene.build(4), 3)


def told(worlds, **inputs):
    return worlds.cars["car"].set(**inputs)


def rolling(worlds, speed):
    return worlds.bodies["car"].set(linear_velocity=np.outer(np.broadcast_to(speed, 4), (1, 0, 0)))


def speed(worlds):
    return worlds.bodies["car"].local_linear_velocity[:, 0]


def uprightness(worlds):
    _, x, y, _ = worlds.bodies["car"].rotation.T
    return 1 - 2 * (x * x + y * y)


@either_step
def test_it_rests_halfway_along_its_springs_and_bounces_at_their_frequency(dt):
    worlds = parked(dt)
    np.testing.assert_allclose(worlds.cars["car"].suspension_lengths, 0.125, atol=1e-4)
    np.testing.assert_allclose(worlds.bodies["car"].position, [(0, 0, 0.275)] * 4, atol=1e-4)
    assert worlds.cars["car"].is_on_floor.all()
    nudged = told(worlds, suspension_damping=0).bodies["car"].apply_impulse((0, 0, -150))
    height = watch(nudged, 2, lambda w: w.bodies["car"].position[0, 2])[1] - 0.275
    assert np.diff(np.flatnonzero(np.diff(height > 0))).mean() * 2 * dt == pytest.approx(1 / 1.5, rel=0.03)


def test_a_hard_landing_ends_on_the_stops():
    dropped = parked().bodies["car"].set(position=np.outer([0.5, 1, 3, 9], (0, 0, 1)))
    end, (height, floor) = watch(dropped, 4, lambda w: (w.bodies["car"].position[:, 2], w.cars["car"].is_on_floor))
    assert not floor[0].any()
    np.testing.assert_allclose(height.min(0), 0.25, atol=2e-3)
    np.testing.assert_allclose(end.bodies["car"].position[:, 2], 0.275, atol=1e-3)


def test_steering_moves_at_its_rates_and_recentres_at_once():
    worlds = told(parked(), steering=[1, 0.3, -1, 0.3])
    np.testing.assert_allclose(jw.step(worlds).cars["car"].steering_angle[::2], [0.0407, -0.0407], atol=1e-4)
    held = run(worlds, 2)
    np.testing.assert_allclose(held.cars["car"].steering_angle, [1.222, 0.3666, -1.222, 0.3666], atol=1e-4)
    np.testing.assert_allclose(
        jw.step(told(held, steering=[0, 0, 1, 0.3])).cars["car"].steering_angle, [0, 0, 0.0407, 0.3666], atol=1e-4
    )


@either_step
def test_it_accelerates_as_its_engine_or_its_grip_allows(dt):
    """With all wheels driven; with the front ones, which lose load; in reverse; and with a weak engine."""
    worlds = told(parked(dt), suspension_frequency=6)  # So that it hardly pitches.
    worlds = told(worlds, accelerator=[1, 1, -0.5, 1], back_wheel_drive=[True, False, True, False])
    _, speeds = watch(told(worlds, engine_torque=[4500, 4500, 4500, 50]), 2.5, speed)
    used, gearing = 0.85 * GRIP, 2.66 / 0.1
    expected = [
        used * G,
        used * G * 0.4 / (0.8 + used * 0.275),
        -used * G / 2,
        50 * gearing / (1500 + 0.5 * gearing**2),
    ]
    np.testing.assert_allclose(speeds[-1] - speeds[-1 - round(1 / dt)], expected, rtol=0.03)


def test_it_shifts_up_to_its_top_speed():
    end, gears = watch(
        told(parked(), accelerator=[1, 1, -1, -1], max_engine_speed=100), 12, lambda w: w.cars["car"].gear
    )
    np.testing.assert_allclose(speed(end), [10 / 0.74] * 2 + [-10 / 2.9] * 2, rtol=1e-3)
    np.testing.assert_allclose(end.cars["car"].engine_speed, 100, rtol=1e-3)
    assert (np.unique(gears[:, 0]).tolist(), np.unique(gears[:, 2]).tolist()) == ([1, 2, 3, 4, 5], [-1])


def test_accelerating_against_the_travel_brakes_and_then_drives():
    worlds = told(rolling(parked(), [10, -10, 10, 10]), accelerator=[-1, 1, 0, 0], hand_brake=[0, 0, 1, 0])
    _, speeds = watch(worlds, 5, speed)
    np.testing.assert_allclose(speeds[59, :2], np.array([1, -1]) * (10 - 0.85 * GRIP * G), atol=0.1)
    assert speeds[-1, 0] < -3 < 3 < speeds[-1, 1]
    np.testing.assert_allclose(speeds[-1, 2:], [0, 10], atol=1e-3)


@either_step
def test_it_turns_on_the_circle_that_its_wheels_give_and_slides_without_rolling_over(dt):
    worlds = told(rolling(parked(dt), [1, 1, -1, 25]), steering=[0.2, -0.5, 0.3, 1])
    end, upright = watch(worlds, 2, uprightness)
    curvature = end.bodies["car"].angular_velocity[:, 2] / speed(end)
    np.testing.assert_allclose(curvature[:3], np.tan(end.cars["car"].steering_angle[:3]) / 0.8, rtol=0.03)
    assert (np.abs(speed(end)[:3]) > 0.75).all()
    assert upright.min() > 0.98


def test_the_hand_brake_holds_on_a_slope_and_the_ground_carries_it():
    turn, worlds = Rotation.from_euler("y", 12, degrees=True), parked()
    tilted = told(worlds.set(gravity=turn.apply((0, 0, -G))), hand_brake=[True, True, False, False])
    settled = run(tilted, 2)
    end = run(settled, 5)
    assert length(end.bodies["car"].position - settled.bodies["car"].position)[:2].max() < 1e-3
    np.testing.assert_allclose(speed(end)[2:], -7 * G * np.sin(np.radians(12)), rtol=0.01)
    carried = run(told(worlds, hand_brake=True).bodies["ground"].set(linear_velocity=(1, 0.5, 0.5)), 3)
    np.testing.assert_allclose(carried.bodies["car"].linear_velocity, [(1, 0.5, 0.5)] * 4, atol=0.01)


def test_it_tilts_no_further_than_its_limit():
    flying = told(parked(), max_tilt=[0.5, np.pi / 2, np.pi / 2, np.pi]).set(gravity=(0, 0, 0))
    flying = flying.bodies["car"].set(position=(0, 0, 5), angular_velocity=[(3, 0, 0), (3, 0, 0), (0, 3, 0), (3, 0, 0)])
    np.testing.assert_allclose(
        np.arccos(watch(flying, 1, uprightness)[1].min(0)), [0.5, np.pi / 2, np.pi / 2, 3], atol=0.01
    )


def test_its_wheels_push_back_on_what_it_drives_on():
    raft = parked().shapes["ground"].set(half_extents=(30, 30, 0.5)).set(gravity=(0, 0, -G))
    raft = raft.bodies["ground"].set(
        type="dynamic", mass=1e5, inertia=(3e7,) * 3, gravity_scale=0, force=(0, 0, 1500 * G)
    )
    turned = raft.bodies["car"].set(rotation=quaternion(Rotation.from_euler("z", 30, degrees=True)))
    end = run(told(turned, accelerator=1), 1)
    assert speed(end).min() > 2
    np.testing.assert_allclose((end.bodies.mass[..., None] * end.bodies.linear_velocity).sum(1)[:, :2], 0, atol=1)
    np.testing.assert_allclose(rotation_of(end.bodies["car"].rotation).as_rotvec()[:, 2], np.radians(30), atol=0.01)


@pytest.mark.parametrize("is_sprung", [True, False], ids=["weighbridge", "board"])
def test_its_whole_weight_reaches_what_it_stands_on(is_sprung):
    scene, decks = jw.Scene(), np.array([5.0, 50, 200, 2000])
    scene.add_body("deck", jw.Box((3, 1.5, 0.1)), position=(0, 0, -0.1))
    scene.add_car(scene.add_body("car", jw.Box((2, 0.9, 0.4)), position=(0, 0, 0.8), mass=1500), wheel_radius=0.33)
    if is_sprung:
        scene.add_joint("spring", "slider", "deck", axis=(0, 0, 1), stiffness=2e5, damping=2e4)
    else:
        scene.add_body("ground", jw.Plane(), type="static", position=(0, 0, -0.2))
    end = run(scene.build(4).bodies["deck"].set(mass=decks), 10)
    below = -2e5 * end.joints["spring"].position if is_sprung else -end.bodies["ground"].contact_force[:, 2]
    np.testing.assert_allclose(below, (1500 + decks) * G, rtol=2e-3)
    np.testing.assert_allclose(end.bodies["car"].contact_force, [(0, 0, 1500 * G)] * 4, atol=30)
    np.testing.assert_allclose(end.bodies["deck"].contact_force_from("car")[:, 2], -1500 * G, rtol=2e-3)
    np.testing.assert_allclose(end.cars["car"].suspension_lengths, 1.25 * 0.33, atol=2e-3)


def test_it_drives_a_raft_backwards_with_its_own_momentum():
    scene, rafts = jw.Scene(friction_mix="min"), np.array([100.0, 500, 1500, 5000])
    scene.add_body("water", jw.Plane(friction=0), type="static", position=(0, 0, -0.2))
    scene.add_body("raft", jw.Box((60, 1.5, 0.1)), position=(0, 0, -0.1))
    scene.add_car(scene.add_body("car", jw.Box((2, 0.9, 0.4)), position=(0, 0, 0.8), mass=1500), wheel_radius=0.33)
    end = run(told(run(scene.build(4).bodies["raft"].set(mass=rafts), 2), accelerator=0.3), 1)
    assert speed(end).min() > 0.3
    np.testing.assert_allclose(end.bodies["raft"].linear_velocity[:, 0] * rafts, -1500 * speed(end), rtol=0.01)
