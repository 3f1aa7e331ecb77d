import numpy as np
import pytest
from rigs import run

import jointwise as jw


def sunk_balls(depths, max_contacts):
    scene = jw.Scene(max_contacts=max_contacts)
    scene.add_body("ground", jw.Plane(), type="static")
    for i in range(6):
        scene.add_body(f"ball{i}", jw.Sphere(0.1))
    positions = np.stack([np.tile(np.arange(6), (len(depths), 1)), 0 * depths, 0.1 - depths], -1)
    return scene.build(len(depths)).bodies[1:].set(position=positions)


def test_a_full_buffer_keeps_the_deepest_and_flags_that_world():
    depths = np.random.default_rng(0).uniform(0.001, 0.05, (20, 6))
    depths[0, :3] = -1
    depths[1, :3] = -0.008  # Near enough to be considered, but they would not touch in this step.
    worlds = jw.step(sunk_balls(depths, 3))
    np.testing.assert_allclose(np.sort(worlds.contacts.depth), np.sort(depths)[:, 3:], atol=1e-6)
    np.testing.assert_array_equal(worlds.errors, [0, 0] + [jw.Error.CONTACT_OVERFLOW] * 18)
    with pytest.raises(jw.SimulationError, match=r"world 2 \(and 17 more.*max_contacts"):
        jw.check(worlds)


def test_contacts_report_place_and_force():
    worlds = run(sunk_balls(np.array([[0, -50, -50, 0, -50, -50.0]]), None), 0.5)
    contacts, valid = worlds.contacts, np.asarray(worlds.contacts.valid[0])
    assert (contacts.body_a[0][valid].tolist(), contacts.body_b[0][valid].tolist()) == ([1, 4], [0, 0])
    assert (contacts.body_a[0][~valid] == jw.NO_BODY).all()
    np.testing.assert_allclose(contacts.position[0][valid], [[0, 0, 0], [3, 0, 0]], atol=1e-5)
    np.testing.assert_allclose(contacts.normal[0][valid], [[0, 0, 1]] * 2)
    np.testing.assert_allclose(contacts.force[0][valid, 2], 9.81 * 4 / 3 * np.pi, rtol=1e-4)


def test_layers_and_masks_follow_the_type():
    scene = jw.Scene()
    scene.add_body("ground", jw.Box((1, 1, 0.5), position=(0, 0, -0.5)), type="static")
    scene.add_body("ball", jw.Sphere(0.1), position=(0, 0, 0.1))
    cases = [  # The ground's type, layers and whether it is enabled; the ball's masks; whether it holds the ball.
        ("static", 17, True, 17, True),
        ("static", 17, True, 16, False),
        ("kinematic", 17, True, 16, True),
        ("kinematic", 1, True, 17, False),
        ("static", 2, True, 17, False),
        ("static", 17, False, 17, False),
    ]
    kind, layers, enabled, masks, holds = zip(*cases, strict=True)
    worlds = (
        scene.build(6).bodies["ground"].set(type=kind, layers=layers, enabled=enabled).bodies["ball"].set(masks=masks)
    )
    np.testing.assert_array_equal(run(worlds, 0.5).bodies["ball"].position[:, 2] > 0.09, holds)


def test_jointed_bodies_collide_only_if_asked_or_once_parted():
    scene = jw.Scene(gravity=(0, 0, 0))
    for name, x in (("a", 0.15), ("b", 0)):
        scene.add_body(name, jw.Box((0.1, 0.1, 0.1)), position=(x, 0, 0))
    scene.add_joint("rail", "slider", "a", "b")
    end = run(scene.build(3).joints["rail"].set(enable_collision=[False, True, False], enabled=[True, True, False]), 1)
    np.testing.assert_allclose(end.joints["rail"].position, [0, 0.05, 0.05], atol=1e-3)
    assert np.abs(end.bodies.linear_velocity).max() < 1e-6  # Removing an overlap gives no speed.


@pytest.mark.parametrize(("mix", "friction"), [("geometric", 0.4), ("max", 0.8), ("min", 0.2), ("mean", 0.5)])
def test_friction_mixes(mix, friction):
    scene = jw.Scene(friction_mix=mix)
    scene.add_body("ground", jw.Plane(friction=0.8), type="static")
    scene.add_body("puck", jw.Box((0.2, 0.2, 0.02), friction=0.2), position=(0, 0, 0.02), linear_velocity=(5, 0, 0))
    assert float(run(scene.build(), 0.5).bodies["puck"].linear_velocity[0]) == pytest.approx(
        5 - friction * 4.905, abs=0.01
    )
