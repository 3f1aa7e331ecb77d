import numpy as np
import pytest
from rigs import G, length, run, watch

import jointwise as jw
from jointwise.testing import angular_momentum, energy, momentum


def test_free_fall():
    scene = jw.Scene(dt=0.002)
    scene.add_body("ball", jw.Sphere(0.1), position=(0, 0, 10))
    ball = run(scene.build(), 1).bodies["ball"]
    assert float(ball.linear_velocity[2]) == pytest.approx(-G, abs=1e-4)
    assert 10 - float(ball.position[2]) == pytest.approx(G * 0.002**2 * 500 * 501 / 2, abs=1e-4)


def test_slow_motion_far_from_the_origin_is_not_lost():
    scene = jw.Scene(dt=0.002, gravity=(0, 0, 0))
    scene.add_body("ball", jw.Sphere(0.1), position=(1000, 0, 0), linear_velocity=(0.001, 0, 0))
    assert float(run(scene.build(), 10).bodies["ball"].position[0]) == pytest.approx(1000.01, abs=1e-4)


def test_tumbling_box_keeps_momentum_and_flips_on_time():
    scene = jw.Scene(dt=0.001, gravity=(0, 0, 0))
    scene.add_body("box", jw.Box((0.05, 0.2, 0.45)), mass=10, angular_velocity=(0.1, 5, 0.1))
    np.testing.assert_allclose(np.diag(scene.bodies["box"].inertia), (0.808333, 0.683333, 0.141667), atol=1e-6)
    _, (spin_momentum, total, spin) = watch(
        scene.build(), 10, lambda w: (angular_momentum(w), energy(w), w.bodies["box"].local_angular_velocity[1])
    )
    assert length(spin_momentum - (0.080833, 3.416667, 0.014167)).max() < 0.005 * 3.417652
    np.testing.assert_allclose(total, 8.546417, rtol=1e-3)
    flips = (np.flatnonzero(np.diff(np.sign(spin))) + 1.5) * 0.001
    np.testing.assert_allclose(flips, (1.166, 4.194, 7.223), atol=0.02)


def test_fast_tumble_keeps_energy():
    scene = jw.Scene(dt=1 / 120, gravity=(0, 0, 0))
    scene.add_body("capsule", jw.Capsule(0.05, 0.3))
    axes = np.array([[0.6, 0, 0.8], [0.96, 0, 0.28], [0.1, 0.1, 0.99]])
    worlds = scene.build(9).bodies["capsule"].set(angular_velocity=np.concatenate([axes * 5, axes * 20, axes * 50]))
    _, total = watch(worlds, 10, energy)
    np.testing.assert_allclose(total / np.asarray(energy(worlds)), 1, atol=1e-3)


def test_a_body_turns_about_its_centre_of_mass():
    scene = jw.Scene(dt=0.002, gravity=(0, 0, 0))
    inertia = [[0.5, 0.1, 0.05], [0.1, 0.4, -0.08], [0.05, -0.08, 0.3]]
    scene.add_body("body", mass=2, inertia=inertia, center_of_mass=(0.3, -0.2, 0.1), angular_velocity=(1, 2, 3))
    start = scene.build()
    end = run(start, 2)
    np.testing.assert_allclose(momentum(end), momentum(start), atol=1e-4)
    np.testing.assert_allclose(end.bodies.com_position - start.bodies.com_position, [momentum(start)], atol=2e-4)
    np.testing.assert_allclose(angular_momentum(end), angular_momentum(start), atol=3e-3)


def test_damping_gravity_scale_and_held_forces():
    scene = jw.Scene(dt=0.002)
    scene.add_body("body", mass=2, inertia=(0.5, 0.5, 0.5), linear_velocity=(1, 0, 0), angular_velocity=(0, 0, 2))
    body = scene.build(2).bodies["body"]
    worlds = body.set(linear_damping=[1.5, 0], angular_damping=[0.5, 0], gravity_scale=[0, 0.5])
    end = run(worlds.bodies["body"].set(force=(0, 4, 0), torque=(0, 0, 1), where=[False, True]), 1).bodies["body"]
    np.testing.assert_allclose(end.linear_velocity, [[np.exp(-1.5), 0, 0], [1, 2, -G / 2]], atol=2e-4)
    np.testing.assert_allclose(end.angular_velocity[:, 2], [2 * np.exp(-0.5), 4], atol=2e-4)


def test_welded_bodies_tumble_as_one():
    """Each part's gyroscopic term is taken at the spin that the weld leaves it, or the pair would lose energy."""
    parts = [jw.Box((0.4, 0.05, 0.1), position=(0.2, 0, 0)), jw.Box((0.05, 0.3, 0.05), position=(-0.2, 0.3, 0.1))]
    whole, welded = (jw.Scene(dt=0.002, gravity=(0, 0, 0)) for _ in range(2))
    whole.add_body("a", *parts, angular_velocity=(4, 7, -5))
    for name, part in zip("ab", parts, strict=True):
        welded.add_body(name, part, angular_velocity=(4, 7, -5))
    welded.add_joint("weld", "fixed", "b", "a")
    start = welded.build()
    assert float(energy(run(start, 10)) / energy(start)) == pytest.approx(1, abs=2e-3)
    np.testing.assert_allclose(
        run(start, 1).bodies["a"].position, run(whole.build(), 1).bodies["a"].position, atol=2e-3
    )
