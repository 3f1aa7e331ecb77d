import warnings

import mujoco
import numpy as np
import pytest
from models import body_motion, body_names, load, random_state
from rigs import G, length, rotation_of, run

import jointwise as jw


def convert(model):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jw.UnsupportedFeatureWarning)
        return jw.Scene.from_mujoco(model)


@pytest.mark.parametrize("name", [*jw.model_names(), "odd_joints"])
def test_coordinates_mean_what_they_do_in_mujoco(name):
    model = load(name)
    worlds, data = convert(model).build(4), mujoco.MjData(model)
    np.testing.assert_allclose(worlds.qpos[0], model.qpos0, atol=1e-6)
    qpos, qvel = random_state(model, np.random.default_rng(0), 4)
    worlds = worlds.set_state(qpos, qvel)
    np.testing.assert_allclose(worlds.qpos, qpos, atol=1e-5)
    np.testing.assert_allclose(worlds.qvel, qvel, atol=2e-5)
    bodies = worlds.bodies[body_names(model)]
    for i in range(4):
        data.qpos, data.qvel = qpos[i], qvel[i]
        position, rotation, velocity, spin = body_motion(model, data)
        np.testing.assert_allclose(bodies.position[i], position, atol=1e-5)
        assert (rotation_of(bodies.rotation[i]) * rotation_of(rotation).inv()).magnitude().max() < 1e-5
        np.testing.assert_allclose(bodies.linear_velocity[i], velocity, atol=2e-5)
        np.testing.assert_allclose(bodies.angular_velocity[i], spin, atol=2e-5)
        np.testing.assert_allclose(bodies.com_position[i], data.xipos[1:], atol=1e-5)


@pytest.mark.parametrize("name", ["ant", "humanoid", "odd_joints"])
def test_flight_under_constant_controls_converges_to_mujoco(name):
    model, random = load(name), np.random.default_rng(1)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    scene, qvel = convert(model), 0.5 * random.normal(size=model.nv)
    control = random.uniform(-1, 1, model.nu) * (0.05 if name == "humanoid" else 1)

    def in_mujoco(dt, integrator):
        model.opt.timestep, model.opt.integrator, data = dt, integrator, mujoco.MjData(model)
        data.qvel, data.ctrl = qvel, control
        mujoco.mj_step(model, data, round(0.24 / dt))
        return body_motion(model, data)[0], data.actuator_force

    (truth, forces), errors = in_mujoco(1e-4, mujoco.mjtIntegrator.mjINT_RK4), []
    for scene.dt in (0.004, 0.002, 0.001, 0.0005):
        end = run(scene.build(1).set_state(model.qpos0, qvel).actuators.set(control=control), 0.24)
        errors.append(length(end.bodies[body_names(model)].position[0] - truth).max())
    assert (np.array(errors[1:]) < 0.6 * np.array(errors[:-1])).all(), errors
    assert errors[-1] < 1.2 * length(in_mujoco(0.0005, mujoco.mjtIntegrator.mjINT_EULER)[0] - truth).max()
    np.testing.assert_allclose(end.actuators.force[0], forces, atol=0.01)


@pytest.mark.parametrize(("name", "count"), [("ant", 13), ("humanoid", 126), ("hopper", 7), ("half_cheetah", 8)])
def test_the_same_pairs_can_collide(name, count):
    layout = convert(load(name)).build()._topology.layout
    assert (layout.pairs.listed.bond < 0).sum() == count


def test_contacts_are_found_where_mujoco_finds_them():
    model = load("humanoid")
    data, (qpos, _) = mujoco.MjData(model), random_state(model, np.random.default_rng(2), 64)
    qpos[:, 2] = 0.7
    worlds = jw.step(convert(model).build(64).set_state(qpos))
    contacts, total = worlds.contacts, 0
    for i, found in enumerate(zip(*map(np.asarray, (contacts.shape_a, contacts.shape_b, contacts.depth)), strict=True)):
        data.qpos = qpos[i]
        mujoco.mj_forward(model, data)
        theirs, ours = np.zeros((2, model.ngeom, model.ngeom))
        np.maximum.at(theirs, tuple(np.sort(data.contact.geom, 1).T), data.contact.includemargin - data.contact.dist)
        np.maximum.at(ours, tuple(np.sort(found[:2], 0)), found[2])
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
        total += data.ncon
    assert total > 200


@pytest.mark.parametrize("name", ["ant", "half_cheetah"])
def test_a_dropped_robot_rests_near_mujocos_height(name):
    model = load(name)
    model.geom_solimp[:, :2] = model.jnt_solimp[:, :2] = 0.999  # As rigid as ours.
    data = mujoco.MjData(model)
    data.qpos = np.clip(model.qpos0, *_limits(model))
    start = data.qpos.copy()
    mujoco.mj_step(model, data, 300)
    end = run(convert(model).build(1).set_state(start), 300 * model.opt.timestep)
    assert float(end.bodies["torso"].position[0, 2]) == pytest.approx(data.body("torso").xpos[2], abs=0.005)
    weight = -G * model.body_mass.sum()
    assert float(end.bodies["world"].contact_force[0, 2]) == pytest.approx(weight, rel=0.01)


def _limits(model):
    limits = np.tile([-np.inf, np.inf], (model.nq, 1))
    limited = model.jnt_limited.astype(bool)
    limits[model.jnt_qposadr[limited]] = model.jnt_range[limited]
    return limits.T
