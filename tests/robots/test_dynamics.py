"""`jw.dynamics`, beside MuJoCo."""

import jax
import mujoco
import numpy as np
import pytest
from models import body_names, load, random_state
from rigs import length

import jointwise as jw


@pytest.mark.parametrize("name", ["humanoid", "odd_joints"])
def test_the_equations_of_motion_are_mujocos(name):
    model, random = load(name), np.random.default_rng(0)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    (qpos, qvel), qacc, body = random_state(model, random, 3), random.normal(size=(3, model.nv)), model.nbody - 4
    worlds, data = jw.Scene.from_mujoco(model).build(3).set_state(qpos, qvel), mujoco.MjData(model)
    found = {
        "mass_matrix": jw.dynamics.mass_matrix(worlds),
        "bias_force": jw.dynamics.bias_force(worlds),
        "jacobian": jw.dynamics.jacobian(worlds, body_names(model)[body - 1]),
        "inverse_dynamics": jw.dynamics.inverse_dynamics(worlds, qacc),
    }
    for i in range(3):
        data.qpos, data.qvel, data.qacc = qpos[i], qvel[i], qacc[i]
        mujoco.mj_inverse(model, data)
        matrix, jacobian = np.zeros((model.nv, model.nv)), np.zeros((6, model.nv))
        for row, unit in zip(matrix, np.eye(model.nv), strict=True):
            mujoco.mj_mulM(model, data, row, unit)
        mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], body)
        for (function, ours), theirs in zip(
            found.items(), (matrix, data.qfrc_bias, jacobian, data.qfrc_inverse), strict=True
        ):
            np.testing.assert_allclose(ours[i], theirs, atol=1e-5 * np.abs(theirs).max(), err_msg=function)


@pytest.fixture(scope="module")
def arm():
    return jw.Scene.from_file(jw.model_path("pusher")).build(16)


def test_inverse_kinematics_reaches_what_it_can_and_keeps_the_limits(arm):
    hinges = [name for name in arm.joints.names if name.endswith("_joint")]
    limits = np.asarray(arm.joints[hinges].limits[0])
    qpos = np.array(arm.qpos)
    qpos[:, :7] = limits.mean(1) + np.random.default_rng(0).uniform(-0.25, 0.25, (16, 7)) * np.ptp(limits, axis=1)
    hand = arm.set_state(qpos).bodies["r_wrist_roll_link"]
    targets = np.array(hand.position)
    targets[0] = 5, 0, 0
    start = arm.set_state(np.pad(limits.mean(1), (0, 4)))
    found = jax.jit(jw.dynamics.inverse_kinematics, static_argnums=1)(
        start, "r_wrist_roll_link", targets, hand.rotation
    )
    reached = length(arm.set_state(found.qpos).bodies["r_wrist_roll_link"].position - targets)
    assert reached[1:].max() < 1e-3 and found.error[1:].max() < 2e-3
    assert found.error[0] >= reached[0] > 3
    assert (found.qpos[:, :7] >= limits[:, 0] - 1e-6).all() and (found.qpos[:, :7] <= limits[:, 1] + 1e-6).all()


def test_bad_arguments_are_refused(arm):
    with pytest.raises(ValueError, match="no site or body named 'tips'"):
        jw.dynamics.jacobian(arm, "tips")
    with pytest.raises(ValueError, match="shape of `qvel`"):
        jw.dynamics.inverse_dynamics(arm, np.zeros(3))
