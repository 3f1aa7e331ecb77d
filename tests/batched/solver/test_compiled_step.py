"""The step that is compiled for a scene's structure: against the general step, MuJoCo and finite differences."""

from functools import cache

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_models import in_motion, off_the_fast_path, random_model

import jointwise as jw
from jointwise import testing

MODELS = {
    "plain": (0, (), True),
    "loose": (1, ("loop", "loose", "adhesion"), True),
    "wet": (2, ("coupling", "fluid", "fixed_base"), True),
    "carried": (3, ("cable", "spin_friction", "mocap"), True),
    "rigid": (4, ("loop", "cable", "coupling"), False),
}
COUNT, STEPS = 16, 80
seeds = st.integers(0, 2**31)
quickly = settings(max_examples=8, deadline=None, derandomize=True, database=None)


@cache
def generated(name):
    seed, features, soft = MODELS[name]
    model = random_model(seed, features)
    return model, in_motion(model, seed, COUNT, soft, iterations=50)


def pushed(name, seed):
    """Other controls, and a force on every body."""
    worlds, random = generated(name)[1], np.random.default_rng(seed)
    worlds = worlds.actuators.set(control=random.uniform(0, 1, worlds.actuators.control.shape))
    return worlds.bodies.set(force=5 * random.normal(size=worlds.bodies.force.shape))


def sizes(x):
    return np.linalg.norm(np.reshape(x, (COUNT, -1)), axis=1)


def assert_close(found, expected, scale, share):
    """A contact that begins a step sooner in one step than in the other may part a world or two."""
    errors = sizes(found - expected) / np.median(sizes(scale))
    assert np.median(errors) < share
    assert np.sort(errors)[-3] < 5 * share


def assert_same_bits(found, expected, found_at=..., expected_at=...):
    for name in ("qpos", "qvel"):
        np.testing.assert_array_equal(getattr(found, name)[found_at], getattr(expected, name)[expected_at])
    np.testing.assert_array_equal(found.joints.force[found_at], expected.joints.force[expected_at])


@pytest.mark.parametrize("name", MODELS)
@quickly
@given(seed=seeds)
def test_the_two_steps_agree_on_motion_and_loads(name, seed):
    start = pushed(name, seed)
    compiled, general = jw.step(start, STEPS), jw.step(off_the_fast_path(start), STEPS)
    assert (compiled.on_fast_path.all(), general.on_fast_path.any()) == (True, False)
    assert_close(compiled.qvel, general.qvel, general.qvel - start.qvel, 0.03)
    for group, reading in (("joints", "force"), ("joints", "torque"), ("tendons", "force")):
        found, expected = (getattr(getattr(worlds, group), reading) for worlds in (compiled, general))
        if expected.size:
            assert_close(found, expected, expected, 0.05)
    assert_close(compiled.actuators.force[:, 1:], general.actuators.force[:, 1:], general.actuators.force, 0.01)


@pytest.mark.parametrize("name", ["plain", "loose", "rigid"])
@quickly
@given(seed=seeds, joint=st.sampled_from(["joint1_0", "joint2_0", "joint3_0"]))
def test_the_two_steps_agree_across_a_break(name, seed, joint):
    start, half = pushed(name, seed), np.arange(COUNT) % 2 == 0
    start = start.joints[joint].set(break_force=np.where(half, 0.01, 1e6))
    mixed, general = jw.step(start, STEPS), jw.step(off_the_fast_path(start), STEPS)
    np.testing.assert_array_equal(mixed.joints[joint].is_broken, half)
    np.testing.assert_array_equal(mixed.on_fast_path, ~half)
    found, expected, before = (worlds.bodies.linear_velocity for worlds in (mixed, general, start))
    assert_close(found, expected, expected - before, 0.03)
    assert mixed.reset(generated(name)[1]).on_fast_path.all()


def test_it_follows_mujoco():
    (model, start), expected = generated("plain"), []
    for i in range(COUNT):
        data = mujoco.MjData(model)
        data.qpos, data.qvel, data.act = start.qpos[i], start.qvel[i], start.act[i]
        data.ctrl = start.actuators.control[i]
        mujoco.mj_step(model, data, STEPS)
        expected.append(data.qvel.copy())
    assert_close(jw.step(start, STEPS).qvel, np.array(expected), np.array(expected) - start.qvel, 0.01)


@pytest.mark.parametrize("name", ["plain", "rigid"])
def test_a_worlds_bits_depend_on_no_other_worlds_path_and_on_no_grouping_of_steps(name):
    start, others = pushed(name, 0), np.arange(COUNT) % 3 == 0
    mixed = jw.step(off_the_fast_path(start, others), 12)
    assert_same_bits(mixed, jw.step(start, 12), ~others, ~others)
    assert_same_bits(mixed, jw.step(off_the_fast_path(start), 12), others, others)
    assert_same_bits(mixed, jw.step(jw.step(jw.step(off_the_fast_path(start, others), 1), 4), 7))


@pytest.mark.parametrize(
    "change",
    [
        lambda worlds, where: worlds.bodies["body3"].set_body_type("static", where=where),
        lambda worlds, where: worlds.bodies["body3"].set(enabled=False, where=where),
        lambda worlds, where: worlds.bodies["body3"].set(position=(0, 0, 1), where=where),
        lambda worlds, where: worlds.joints["joint1_0"].set(enabled=False, where=where),
        lambda worlds, where: worlds.joints["joint1_0"].set(type="slider", where=where),
        lambda worlds, where: worlds.joints["joint1_0"].set(enable_collision=True, where=where),
        lambda worlds, where: worlds.joints[0].set(linear_stiffness=(0, 0, 100), where=where),
        lambda worlds, where: worlds.joints[0].set(linear_motion=("free", "free", "limited"), where=where),
        lambda worlds, where: worlds.shapes.set(rolling_friction=0.01, where=where),
    ],
)
def test_a_world_that_changes_leaves_inside_one_jit_and_returns_with_a_reset(change):
    start, changed = generated("plain")[1], np.arange(COUNT) < 3

    @jax.jit
    def run(worlds, where):
        worlds = change(worlds, where)
        return worlds.on_fast_path, jw.step(worlds)

    on_fast_path, after = run(start, changed)
    np.testing.assert_array_equal(on_fast_path, ~changed)
    assert_same_bits(after, run(off_the_fast_path(start), changed)[1], slice(3), slice(3))
    assert after.reset(start, where=changed).on_fast_path.all()
    assert not after.errors.any()


def test_what_randomisers_write_stays_on_it_and_takes_effect():
    start, random = generated("plain")[1], np.random.default_rng(0)

    def scaled(x):
        return x * random.uniform(0.7, 1.4, x.shape[:2]).reshape(*x.shape[:2], *[1] * (x.ndim - 2))

    bodies, shapes, joints = start.bodies[1:], start.shapes, start.joints
    worlds = bodies.set(mass=scaled(bodies.mass), center_of_mass=scaled(bodies.center_of_mass))
    worlds = worlds.bodies[1:].set(inertia=scaled(bodies.inertia))
    worlds = worlds.shapes.set(friction=scaled(shapes.friction), size=scaled(shapes.size))
    worlds = worlds.joints.set(armature=scaled(joints.armature), damping=scaled(joints.damping))
    worlds = worlds.actuators.set(kp=scaled(start.actuators.kp), gear=scaled(start.actuators.gear))
    compiled, general = jw.step(worlds, STEPS), jw.step(off_the_fast_path(worlds), STEPS)
    assert compiled.on_fast_path.all()
    assert_close(compiled.qvel, general.qvel, general.qvel - jw.step(start, STEPS).qvel, 0.03)


@pytest.mark.parametrize("name", ["plain", "wet", "rigid"])
def test_writing_the_coordinates_back_changes_nothing(name):
    start = pushed(name, 0)
    expected = jw.step(start, STEPS)
    found, _ = jw.rollout(start, STEPS, lambda worlds, _: worlds.set_state(worlds.qpos, worlds.qvel))
    assert_close(found.qvel, expected.qvel, expected.qvel - start.qvel, 1e-3)
    np.testing.assert_array_equal(found.set_state(found.qpos, found.qvel).joints.force, found.joints.force)
    assert not found.set_state(found.qpos + 0.1).joints["joint1_0"].force.any()


@pytest.mark.parametrize("seed", range(3))
def test_a_tumbling_mechanism_keeps_its_energy_and_momentum(seed):
    model = random_model(seed, dt=0.001)
    for name in ("dof_damping", "dof_frictionloss", "dof_armature", "jnt_stiffness", "jnt_limited"):
        getattr(model, name)[:] = 0
    model.opt.gravity, model.actuator_gear[:], model.geom_conaffinity[:] = 0, 0, 0
    velocities = np.random.default_rng(seed).normal(size=(COUNT, model.nv))
    start = jw.Scene.from_mujoco(model).build(COUNT).set_state(qvel=velocities)
    end = jw.step(start, 2000)
    assert end.on_fast_path.all()
    np.testing.assert_allclose(testing.energy(end), testing.energy(start), rtol=0.02)
    assert_close(testing.momentum(end), testing.momentum(start), testing.momentum(start), 0.005)


@pytest.mark.parametrize("welded", [False, True])
def test_a_thing_that_tumbles_fast_beside_a_robot_keeps_its_energy(welded):
    part = '<body pos="0.05 0.02 0"><geom size="0.03"/></body>' * welded
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <option timestep="0.008" gravity="0 0 0"/>
          <worldbody>
            <body pos="0 0 -9"><joint name="arm"/><geom size="0.5" contype="0" conaffinity="0"/></body>
            <body><freejoint/><geom type="box" size="0.05 0.1 0.2"/>{part}</body>
          </worldbody>
          <actuator><position joint="arm" kp="100"/></actuator>
        </mujoco>""")
    spins = np.random.default_rng(0).normal(size=(COUNT, 3))
    spins *= np.linspace(15, 40, COUNT)[:, None] / sizes(spins)[:, None]
    start = jw.Scene.from_mujoco(model).build(COUNT).set_state(qvel=np.pad(spins, ((0, 0), (4, 0))))
    end = jw.step(start, 1000)
    assert end.on_fast_path.all()
    np.testing.assert_allclose(testing.energy(end), testing.energy(start), rtol=0.01 if welded else 1e-3)
    if not welded:
        assert_close(*(testing.angular_momentum(worlds) for worlds in (end, start, start)), 1e-3)


@pytest.mark.parametrize("soft", [False, True])
def test_a_body_that_turns_freely_still_meets_the_limits_of_its_slides(soft):
    body = '<body><joint type="slide" axis="0 0 1" range="-0.5 0"/><joint type="ball"/><geom size="0.1"/></body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{body}</worldbody></mujoco>")
    assert jw.step(jw.Scene.from_mujoco(model, soft_contacts=soft).build(), 1000).qpos[0] == pytest.approx(
        -0.5, abs=1e-3
    )


def test_a_world_that_gets_nan_is_flagged_and_harms_no_other():
    start, bad = pushed("plain", 0), np.arange(COUNT) == 5
    huge = start.bodies["body3"].set(force=(3e38, 3e38, 3e38), where=bad)
    found = jw.step(huge, STEPS)
    np.testing.assert_array_equal(found.diverged, bad)
    assert_same_bits(found, jw.step(start, STEPS), ~bad, ~bad)


def test_a_world_that_runs_out_of_contacts_is_flagged_and_harms_no_other():
    scene = jw.Scene.from_file(jw.model_path("ant"))
    scene.max_contacts = 2
    start = scene.build(2)
    found, both_high = (
        jw.step(start.set_state(start.qpos.at[:, 2].set(jnp.array(heights))), 3) for heights in ([0.05, 5], [5.0, 5])
    )
    assert found.on_fast_path.all()
    assert found.errors.tolist() == [jw.Error.CONTACT_OVERFLOW, 0]
    assert_same_bits(found, both_high, 1, 1)


@pytest.mark.parametrize("name", ["plain", pytest.param("rigid", marks=pytest.mark.slow)])
def test_its_gradients_match_finite_differences(name):
    seed, features, soft = MODELS[name]
    with jax.enable_x64():
        start = in_motion(random_model(seed, features), seed, COUNT, soft)
        weights = np.random.default_rng(0).normal(size=start.qvel.shape[1:])

        @jax.jit
        def losses(x):
            worlds = start.actuators.set(control=start.actuators.control + x[:, :1])
            worlds = worlds.bodies["body3"].set(mass=start.bodies["body3"].mass + x[:, 1])
            worlds = worlds.shapes.set(friction=start.shapes.friction + x[:, 2:3])
            worlds = jw.step(worlds.set_state(start.qpos, start.qvel + x[:, 3:] * weights), 10)
            return worlds.qvel @ weights + 0.01 * worlds.joints.force.sum((1, 2))

        at = np.full((COUNT, 4), 1e-3)  # With the old friction, a sliding contact's warm start is on its cone: a kink.
        found = jax.jit(jax.grad(lambda x: losses(x).sum()))(at)
        ahead, behind = (
            np.stack([(losses(at + nudge * way) - losses(at)) / nudge for way in np.eye(4)], 1)
            for nudge in (1e-6, -1e-6)
        )
        assert start.on_fast_path.all()
    # Where a contact opens or slips within the nudge, the derivative is that of one side.
    at_kink, nearer = (
        ~np.isclose(ahead, behind, 2e-3, 2e-4),
        np.where(abs(found - ahead) < abs(found - behind), ahead, behind),
    )
    assert at_kink.mean() < 0.1
    np.testing.assert_allclose(found, np.where(at_kink, nearer, (ahead + behind) / 2), rtol=1e-3, atol=1e-4)
