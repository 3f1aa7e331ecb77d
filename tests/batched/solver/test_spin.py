"""Fast spin, and the friction that stops it."""

import jax
import mujoco
import numpy as np
import pytest
from rigs import G, length, run, watch

import jointwise as jw
from jointwise import testing

GHOST = {"collision_type": 0, "collision_affinity": 0}


def conserved(worlds):
    return testing.angular_momentum(worlds), testing.energy(worlds)


def test_a_free_body_keeps_its_angular_momentum_and_energy_at_any_spin():
    scene, random = jw.Scene(dt=0.002, gravity=(0, 0, 0)), np.random.default_rng(0)
    scene.add_body("body", jw.Box((0.1, 0.2, 0.3)))
    axes, squares = random.normal(size=(32, 3)), 10 ** random.uniform(-4, -1, (32, 3))
    spin = axes / length(axes)[:, None] * np.geomspace(10, 300, 32)[:, None]
    worlds = scene.build(32).bodies["body"].set(angular_velocity=spin, inertia=squares.sum(1, keepdims=True) - squares)
    (momentum, energy), (momenta, energies) = conserved(worlds), watch(worlds, 5, conserved, 10)[1]
    assert (length(momenta - momentum) / length(momentum)).max() < 5e-3
    assert abs(energies / energy - 1).max() < 5e-3


def test_a_rotor_on_a_floating_body_keeps_their_momentum_and_a_gyroscope_precesses():
    scene = jw.Scene(dt=0.002, gravity=(0, 0, 0))
    scene.add_body("base", jw.Box((0.1, 0.15, 0.05), **GHOST), mass=2)
    scene.add_body("rotor", jw.Cylinder(0.1, 0.01, **GHOST), position=(0, 0, 0.1), mass=1)
    scene.add_joint("bearing", "hinge", "rotor", "base", anchor=(0, 0, 0), axis=(0, 0, 1))
    tumble = np.outer([0.5, 2, 5, 2], (1, 0.3, 0))
    worlds = scene.build(4).bodies["base"].set(angular_velocity=tumble, mass=[2, 2, 2, 0.1])
    worlds = worlds.bodies["rotor"].set(
        angular_velocity=tumble + np.array([0, 0, 300]), linear_velocity=np.cross(tumble, (0, 0, 0.1))
    )
    (momentum, energy), (momenta, energies) = conserved(worlds), watch(worlds, 5, conserved, 10)[1]
    assert (length(momenta - momentum) / length(momentum)).max() < 0.02
    assert abs(energies / energy - 1).max() < 1e-3

    spin = np.array([100.0, 200, 300, 400])
    precession = G * 0.1 / (0.005 * spin)  # m g r / (I ω), exact for a level axis.
    worlds = scene.build(4).bodies["base"].set_body_type("static").joints["bearing"].set(type="ball")
    worlds = worlds.set(gravity=(-G, 0, 0)).bodies["rotor"]
    worlds = worlds.set(
        angular_velocity=np.c_[precession, 0 * spin, spin], linear_velocity=np.outer(precession, (0, -0.1, 0))
    )
    places = watch(worlds, 5, lambda worlds: worlds.bodies["rotor"].position, 10)[1]
    np.testing.assert_allclose(np.unwrap(np.arctan2(-places[..., 1], places[..., 2]), axis=0)[-1], 5 * precession, 2e-3)
    assert abs(places[..., 0]).max() < 1e-3


@pytest.fixture(scope="module")
def balls():
    scene = jw.Scene(dt=0.002)
    scene.add_body("ground", jw.Plane(friction=1), type="static")
    scene.add_body("ball", jw.Sphere(0.05, friction=1), position=(0, 0, 0.05), mass=1)
    return scene.build(3)


def test_rolling_and_torsional_friction_slow_a_ball_as_their_closed_forms_say(balls):
    friction = np.array([0, 1e-3, 2e-3])
    worlds = balls.shapes["ball"].set(rolling_friction=friction, torsional_friction=friction / 2)
    worlds = run(worlds.bodies["ball"].set(linear_velocity=(1, 0, 0), angular_velocity=(0, 20, 30)), 1)
    ball = worlds.bodies["ball"]
    np.testing.assert_allclose(ball.linear_velocity[:, 0], 1 - friction * G / (1.4 * 0.05), atol=2e-3)
    np.testing.assert_allclose(ball.angular_velocity[:, 2], 30 - friction / 2 * G / (0.4 * 0.05**2), atol=0.02)
    np.testing.assert_allclose(ball.contact_torque[:, 2], -friction / 2 * G, atol=1e-5)


def test_rolling_friction_holds_a_ball_on_a_slope_up_to_its_limit(balls):
    slope = np.array([0.1, 0.19, 0.21])  # It holds up to 0.01 m / 0.05 m.
    worlds = balls.shapes["ground"].set(rolling_friction=0.01).set(gravity=np.c_[G * slope, 0 * slope, 0 * slope - G])
    travel = run(worlds, 2).bodies["ball"].position[:, 0]
    np.testing.assert_allclose(travel, [0, 0, 0.01 * G / 1.4 * 2], atol=2e-3)


def test_rolling_friction_has_the_gradient_of_its_closed_form(balls):
    def speed(friction):
        worlds = balls.shapes["ball"].set(rolling_friction=friction)
        worlds = worlds.bodies["ball"].set(linear_velocity=(1, 0, 0), angular_velocity=(0, 20, 0))
        return jw.step(worlds, 100).bodies["ball"].linear_velocity[0, 0]

    assert jax.grad(speed)(1e-3) == pytest.approx(-0.2 * G / (1.4 * 0.05), rel=0.02)


@pytest.mark.parametrize(("condim", "expected"), [(3, (0, 0)), (4, (0.02, 0)), (6, (0.02, 0.01))])
def test_condim_says_which_frictions_are_imported(condim, expected):
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/>
        <body><freejoint/><geom name="ball" size=".05" condim="{condim}" friction="1 .02 .01"/></body></worldbody>
        <contact><pair geom1="floor" geom2="ball" condim="{condim}" friction="1 1 .02 .01 .01"/></contact></mujoco>""")
    scene = jw.Scene.from_dict(jw.Scene.from_mujoco(model).to_dict())
    assert (scene.shapes["ball"].torsional_friction, scene.shapes["ball"].rolling_friction) == expected
    assert (scene.pairs["ball/floor"].torsional_friction, scene.pairs["ball/floor"].rolling_friction) == expected
