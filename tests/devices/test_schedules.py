"""The sweep by levels, on the fused backend, which agrees with xla and compiles sooner."""

import numpy as np
import pytest
from rigs import G, run, same, watch

import jointwise as jw


def test_each_backend_has_its_own_schedule_unless_told_otherwise():
    scene = jw.Scene()
    scene.add_body("ball")
    assert [scene.build(backend=name).schedule for name in ("fused", "xla")] == ["tour", "levels"]
    assert scene.build(backend="xla", schedule="tour").with_backend("fused", "auto").schedule == "tour"
    assert scene.build(backend="xla").with_backend("fused").schedule == "levels"
    with pytest.raises(ValueError, match=r"no schedule 'level'. Did you mean 'levels'"):
        scene.build(schedule="level")


@pytest.mark.parametrize(("name", "most_gap"), [("ant", 2e-3), ("humanoid", 2e-4)])
def test_robots_meet_the_bars_for_gaps_and_penetration(name, most_gap):
    worlds = jw.Scene.from_file(jw.model_path(name)).build(256, "fused", schedule="levels")
    controls = np.random.default_rng(0).uniform(-1, 1, (200, *worlds.actuators.control.shape))
    end, (gaps, depths) = jw.rollout(
        worlds,
        1000,
        lambda w, control: w.actuators.set(control=control * w.actuators.control_range[..., 1]),
        lambda w: (w.joints.gap.max(-1), w.contacts.depth.max(-1)),
        every=5,
        inputs=controls,
    )
    jw.check(end)
    assert np.percentile(gaps, 99) < most_gap
    assert np.percentile(depths, 99) < 5e-3


@pytest.mark.parametrize("legs", [2, 3, 8])
def test_any_number_of_branches_share_a_weight_and_stay_still(legs):
    """Rigid legs push on a heavy hub and on nothing else, which is the worst case for solving them side by side."""
    scene = jw.Scene(dt=0.002)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("hub", position=(0, 0, 0.3), mass=10, inertia=(1, 1, 1))
    for i, angle in enumerate(np.arange(legs) * 2 * np.pi / legs):
        foot = jw.Sphere(0.02, collision_affinity=0)
        scene.add_body(f"foot{i}", foot, position=(0.1 * np.cos(angle), 0.1 * np.sin(angle), 0.02), mass=0.1)
        scene.add_joint(f"leg{i}", "fixed", f"foot{i}", "hub")
    end, (lifts, heights) = watch(
        scene.build(backend="fused", schedule="levels"),
        2,
        lambda w: (w.bodies[2:].contact_force[:, 2], w.bodies["hub"].position[2]),
    )
    np.testing.assert_allclose(lifts[-100:], G * (10 / legs + 0.1), rtol=0.01)
    assert np.abs(heights - 0.3).max() < 1e-3
    assert np.abs(end.bodies.linear_velocity).max() < 1e-3


def test_loose_bodies_do_not_depend_on_the_schedule_even_when_the_buffer_overflows():
    scene = jw.Scene(dt=0.004, max_contacts=5)
    scene.add_body("ground", jw.Plane(), type="static")
    for i in range(4):
        scene.add_body(f"ball{i}", jw.Sphere(0.1), position=(0.19 * i, 0, 0.1 - 0.002 * i))
    start = scene.build(3, "fused").bodies["ball1"].set(enabled=np.array([True, True, False]))
    tour, levels = (jw.step(start.with_backend("fused", schedule)) for schedule in ("tour", "levels"))
    assert levels.errors.tolist() == [jw.Error.CONTACT_OVERFLOW] * 2 + [0]
    assert same(tour.contacts.body_a, levels.contacts.body_a)
    np.testing.assert_allclose(levels.bodies.position, tour.bodies.position, atol=1e-6)


def test_a_chain_that_lies_on_itself_comes_to_rest():
    scene, lying = jw.Scene(dt=0.002), (0.5**0.5, 0, 0.5**0.5, 0)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("lower", jw.Box((0.2, 0.2, 0.05)), position=(0, 0, 0.05), mass=1)
    scene.add_body("upper", jw.Capsule(0.05, 0.15), position=(0, 0, 0.16), rotation=lying, mass=5)
    scene.add_joint("lid", "hinge", "upper", "lower", anchor=(-0.3, 0, 0.15), axis=(0, 1, 0), enable_collision=True)
    end = run(scene.build(backend="fused", schedule="levels"), 2)
    assert end.contacts.depth.max() < 1e-3
    assert np.abs(end.bodies.linear_velocity).max() < 1e-3
    assert float(end.bodies["lower"].contact_force_from("ground")[2]) == pytest.approx(6 * G, rel=0.01)
