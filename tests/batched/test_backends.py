import jax
import numpy as np
import pytest
from rigs import on_xla

import jointwise as jw


def humanoids():
    scene = jw.Scene.from_file(jw.model_path("humanoid"))
    worlds = scene.build(8).actuators.set(control=np.random.default_rng(0).uniform(-0.1, 0.1, (8, 17)))
    return scene, jw.step(worlds, 400).bodies["left_lower_arm"].set_body_type("static", where=np.arange(8) == 0)


def boxes_and_balls():
    scene = jw.Scene(dt=0.004)
    scene.add_body("table", jw.Box((2, 2, 0.1)), type="static")
    scene.add_body("box", jw.Box((0.3, 0.2, 0.1)), position=(0, 0, 0.2))
    scene.add_body("capsule", jw.Capsule(0.1, 0.1, restitution=0.3), position=(0, 0, 0.55), rotation=(0.8, 0.6, 0, 0))
    worlds = scene.build(8).bodies["box"].set(angular_velocity=np.random.default_rng(0).normal(size=(8, 3)))
    return scene, jw.step(worlds, 60)


def drivers():
    """A character meets a moving stair, and a car takes a bend."""
    scene = jw.Scene(dt=1 / 60)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_controller(
        scene.add_body(
            "stair", jw.Capsule(0.05, 2), type="kinematic", position=(0.5, 0, 0.05), rotation=(0.5**0.5, 0.5**0.5, 0, 0)
        )
    )
    scene.add_character(scene.add_body("player", jw.Capsule(0.3, 0.6), position=(0, 0, 0.9), mass=1))
    scene.add_car(scene.add_body("car", jw.Capsule(0.4, 0), position=(0, 5, 0.52), mass=100), accelerator=1, steering=1)
    worlds = scene.build(8).characters["player"].set(forward=np.linspace(0, 0.4, 8))
    return scene, jw.step(worlds.controllers["stair"].move_to((0, 0, 0.05), 5), 15)


@pytest.mark.parametrize("make", [humanoids, boxes_and_balls, drivers])
def test_the_backends_agree_to_rounding_over_a_step(make):
    scene, worlds = make()
    fused, plain = jw.step(worlds), jw.step(on_xla(scene, worlds))
    assert (fused.backend, plain.backend) == ("fused", "xla")
    assert fused.contacts.valid.any(1).all()
    np.testing.assert_allclose(plain.bodies.position, fused.bodies.position, atol=2e-6)
    np.testing.assert_allclose(plain.bodies.rotation, fused.bodies.rotation, atol=1e-5)
    np.testing.assert_allclose(plain.bodies.linear_velocity, fused.bodies.linear_velocity, atol=2e-4)
    np.testing.assert_allclose(plain.bodies.contact_force, fused.bodies.contact_force, rtol=1e-3, atol=0.1)


def test_gradients_through_a_fused_step_match_central_differences():
    """A sphere slides on a plane, with no spin and at the identity rotation, where careless code gives NaN."""
    with jax.enable_x64():
        scene = jw.Scene(dt=0.002)
        scene.add_body("ground", jw.Plane(), type="static")
        scene.add_body("ball", jw.Sphere(0.1), position=(0, 0, 0.1 - 1e-4), linear_velocity=(2, 0, 0))
        worlds = scene.build()

        def travel(x):
            pushed = worlds.shapes["ball"].set(friction=x[0]).bodies["ball"].set(mass=x[1], force=(3, 0, 0))
            return jw.step(pushed, 20).bodies["ball"].position[0]

        x = np.array([0.3, 2.0])
        differences = [(travel(x + e) - travel(x - e)) / 2e-6 for e in 1e-6 * np.eye(2)]
        np.testing.assert_allclose(jax.jit(jax.grad(travel))(x), differences, rtol=1e-5)
