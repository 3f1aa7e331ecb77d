import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jointwise as jw
from jointwise._worlds import stepping
from jointwise.fuse._cpu import runtime
from jointwise.testing import assert_gradient


def drive(worlds, control):
    return worlds.actuators.set(control=control)


def test_twenty_steps_of_ant_match_central_differences():
    with jax.enable_x64():
        random = np.random.default_rng(0)
        worlds = jw.step(drive(jw.Scene.from_file(jw.model_path("ant")).build(), random.uniform(-0.3, 0.3, 8)), 40)
        controls = random.uniform(-1, 1, (4, 8))
        assert jw.rollout(worlds, 20, drive, lambda worlds: worlds.contacts.valid, every=5, inputs=controls)[1].any()

        def end(controls, qvel, mass, friction):
            start = worlds.set_state(qvel=qvel).bodies["torso"].set(mass=mass).shapes.set(friction=friction)
            return jw.rollout(start, 20, drive, every=5, inputs=controls)[0].qpos

        assert_gradient(end, controls, worlds.qvel, 0.4, 0.9)


@pytest.mark.slow
def test_gradients_reach_a_kinematic_target_a_character_and_a_car():
    with jax.enable_x64():
        scene = jw.Scene(dt=1 / 60)
        scene.add_body("ground", jw.Plane(), type="static")
        scene.add_controller(scene.add_body("paddle", jw.Sphere(0.5), type="kinematic", position=(0, -5, 0.5)))
        scene.add_body("ball", jw.Sphere(0.5), position=(1.1, -4.8, 0.5), mass=1)
        scene.add_character(scene.add_body("player", jw.Capsule(0.3, 0.6), position=(0, 0, 0.9), mass=1))
        scene.add_car(scene.add_body("car", jw.Capsule(0.4, 0), position=(0, 5, 0.52), mass=100), engine_torque=5)
        worlds = scene.build()

        def end(target, forward, accelerator):
            told = worlds.controllers["paddle"].move_to(target, 0.5).characters["player"].set(forward=forward)
            told = told.cars["car"].set(accelerator=accelerator)
            return jw.step(told, 20).bodies[["ball", "player", "car"]].position[:, 0]

        arguments = np.array([1.0, -5, 0.6]), 0.3, 0.5
        assert_gradient(end, *arguments)
        assert (abs(end(*arguments) - np.array([1.1, 0, 0])) > 0.005).all()


def pendulum(backend="fused"):
    scene = jw.Scene(dt=0.01)
    scene.add_body("bob", position=(1, 0, 0))
    scene.add_actuator("motor", scene.add_joint("pivot", "hinge", "bob", anchor=(0, 0, 0), axis=(0, 1, 0)))
    return scene.build(4, backend)


def swing(controls):
    end, angles = jw.rollout(pendulum(), len(controls), drive, lambda w: w.joints.position[:, 0], inputs=controls)
    return jnp.sum(angles**2) + end.bodies.position.sum()


@pytest.mark.parametrize("steps", [36, 47])
def test_a_checkpointed_rollout_has_the_value_and_gradient_of_a_plain_scan(steps):
    def plain(controls):
        def advance(worlds, control):
            worlds = jw.step(drive(worlds, control))
            return worlds, worlds.joints.position[:, 0]

        end, angles = jax.lax.scan(advance, pendulum(), controls)
        return jnp.sum(angles**2) + end.bodies.position.sum()

    controls = np.random.default_rng(0).normal(size=(steps, 4, 1))
    for found, expected in zip(*(jax.jit(jax.value_and_grad(f))(controls) for f in (swing, plain)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_a_long_rollout_keeps_about_twice_the_root_of_its_states():
    def kept(steps):
        return jax.jit(jax.grad(swing)).lower(np.zeros((steps, 4, 1))).compile().memory_analysis().temp_size_in_bytes

    state = (kept(32) - kept(16)) / 16
    assert kept(1024) < 100 * state + 1024 * 100


@pytest.mark.parametrize("in_rollout", [False, True])
def test_a_call_whose_states_would_overflow_the_tape_is_recomputed_in_pieces(monkeypatch, in_rollout):
    def gradient():
        def angle(torque):
            driven = drive(pendulum(), torque)
            end = jw.rollout(driven, 3000, lambda w, _: w, every=3000)[0] if in_rollout else jw.step(driven, 3000)
            return end.joints.position.sum()

        return jax.grad(angle)(0.5)

    expected = gradient()
    monkeypatch.setattr(runtime, "tapes", lambda most: [min(most, 2**15)])
    jax.clear_caches()
    assert np.isfinite(expected) and np.isnan(gradient())
    monkeypatch.setattr(stepping, "_MOST_TAPED", 2**13)
    jax.clear_caches()
    np.testing.assert_allclose(gradient(), expected, rtol=1e-5)


def test_the_xla_backends_gradient_matches_the_closed_form():
    scene = jw.Scene(dt=0.01, gravity=(0, 0, 0))
    scene.add_body("ball", force=(0, 0, 1))

    def height(mass):
        return jw.step(scene.build(backend="xla").bodies["ball"].set(mass=mass), 10).bodies.position[0, 2]

    assert jax.jit(jax.grad(height))(2.0) == pytest.approx(-(0.01**2) * 55 / 4, rel=1e-4)
