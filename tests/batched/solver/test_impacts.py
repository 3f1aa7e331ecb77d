"""A bounce passes from body to body, and a hit counts whole wherever in a step it falls."""

import numpy as np
import pytest
from rigs import G, run, watch

import jointwise as jw
from jointwise import testing

X = np.array([1.0, 0, 0])


@pytest.fixture(scope="module")
def row():
    scene = jw.Scene(gravity=(0, 0, 0))
    for i in range(5):
        scene.add_body(f"ball{i}", jw.Sphere(0.05, restitution=1, friction=0), mass=1)
    return scene.build(4)


def struck(row, movers, speed=1.0):
    places = np.outer(0.1 + np.array([0, 1e-4, 1e-3, 2e-2]), np.arange(5)) - 0.1 * (np.arange(5) < movers)
    return row.bodies.set(position=places[..., None] * X, linear_velocity=np.outer(speed * (np.arange(5) < movers), X))


@pytest.mark.parametrize("speed", [0.2, 1, 4])
@pytest.mark.parametrize("movers", [1, 2, 3])
def test_as_many_balls_leave_a_row_as_hit_it(row, movers, speed):
    speeds = run(struck(row, movers, speed), 2).bodies.linear_velocity[..., 0] / speed
    np.testing.assert_allclose(speeds, np.tile(np.arange(5) >= 5 - movers, (4, 1)), atol=0.01)


def test_a_less_bouncy_row_passes_on_what_each_collision_leaves(row):
    start = struck(row, 1).shapes.set(restitution=0.9)
    end, energies = watch(start, 1, testing.energy)
    np.testing.assert_allclose(end.bodies["ball4"].linear_velocity[:, 0], 0.95**4, rtol=0.01)
    np.testing.assert_allclose(testing.momentum(end), testing.momentum(start), atol=1e-5)
    assert np.diff(energies, axis=0).max() < 1e-5


def test_a_cradle_on_strings_swings_its_last_ball_as_high_as_its_first():
    scene = jw.Scene()
    for i, angle in enumerate([-0.5, 0, 0, 0, 0]):
        ball = jw.Sphere(0.05, restitution=1, friction=0)
        scene.add_body(f"ball{i}", ball, position=(0.1 * i + np.sin(angle), 0, -np.cos(angle)))
        scene.add_joint(f"string{i}", "hinge", f"ball{i}", anchor=(0.1 * i, 0, 0), axis=(0, 1, 0))
    angles = abs(watch(scene.build(), 1.3, lambda worlds: worlds.joints.position)[1])
    assert angles[:, 4].max() == pytest.approx(0.5, rel=0.02)
    assert angles[:, 1:4].max() < 0.02


@pytest.fixture(scope="module")
def column():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(restitution=1), type="static")
    scene.add_body("lower", jw.Sphere(0.1, restitution=1), position=(0, 0, 1.1), mass=1)
    scene.add_body("upper", jw.Sphere(0.1, restitution=1), position=(0, 0, 1.3), mass=1 / 3)
    return scene.build(2)


def test_a_ball_that_falls_on_a_heavier_one_takes_all_their_energy(column):
    heights = watch(column, 1.6, lambda worlds: worlds.bodies["upper"].position[:, 2])[1]
    np.testing.assert_allclose(heights.max(0) - 0.3, 4, rtol=0.05)


def test_a_heavy_ball_comes_to_rest_on_a_light_one(column):
    worlds = column.shapes.set(restitution=0.5).bodies["upper"].set(mass=[20, 200])
    end = run(worlds, 5)
    np.testing.assert_allclose(end.bodies.linear_velocity, 0, atol=1e-3)
    np.testing.assert_allclose(end.bodies["ground"].contact_force[:, 2], [-21 * G, -201 * G], rtol=0.01)


def thrown_at_a_plate(dt):
    """A ball of 2 kg at 5 m/s, which hits 0.2 m from the pin, at another point of the step in each world."""
    scene = jw.Scene(dt=dt, gravity=(0, 0, 0))
    scene.add_body("plate", jw.Box((0.05, 0.3, 0.3)), mass=5)
    scene.add_joint("pin", "fixed", "plate", break_impulse=100)
    scene.add_body("ball", jw.Sphere(0.05), mass=2, linear_velocity=5 * X)
    places = np.outer(-0.5 - 5 * dt * np.arange(16) / 16, X) + np.array([0, 0.2, 0])
    return scene.build(16).bodies["ball"].set(position=places)


@pytest.mark.parametrize("dt", [1 / 60, 1 / 120, 0.002])
def test_a_hit_breaks_a_joint_by_its_whole_impulse(dt):
    for name, load in (("break_impulse", 10), ("break_force", 10 / dt), ("break_torque", 2 / dt)):
        weak, strong = (
            run(thrown_at_a_plate(dt).joints["pin"].set(**{name: share * load}), 0.3).joints["pin"]
            for share in (0.98, 1.02)
        )
        assert weak.is_broken.all() and not strong.is_broken.any()
        np.testing.assert_allclose(strong.break_margin, 1 - 1 / 1.02, atol=2e-3)


@pytest.mark.parametrize("compiled", [False, True])
def test_so_does_a_slider_that_runs_into_its_limit(compiled, tmp_path):
    (path := tmp_path / "slider.xml").write_text(
        """<mujoco><option gravity="0 0 0"/><worldbody><body><joint name="rail" type="slide" range="-1 .1"/>
        <geom size=".1" mass="2"/></body></worldbody></mujoco>""",
        encoding="utf-8",
    )
    scene = jw.Scene.from_file(path, soft_contacts=False)
    scene.joints["rail"].rewirable = not compiled
    worlds = scene.build(16).set_state(-0.01 * np.arange(16)[:, None] / 16, [5.0])
    assert worlds.on_fast_path.all() == compiled
    weak, strong = (run(worlds.joints.set(break_impulse=most), 0.1).joints.is_broken for most in (9.8, 10.2))
    assert weak.all() and not strong.any()


def test_a_push_that_lasts_two_steps_is_no_greater_a_force():
    worlds = thrown_at_a_plate(1 / 120).bodies["ball"].set(enabled=False).joints["pin"].set(break_force=11)
    pushed = jw.step(jw.step(worlds, 3).bodies["plate"].set(force=10 * X), 2)
    assert not jw.step(pushed.bodies["plate"].set(force=0), 3).joints["pin"].is_broken.any()
