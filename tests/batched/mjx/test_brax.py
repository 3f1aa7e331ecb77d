"""Brax's own environments, with jointwise as MJX's default."""

import jax
import mujoco
import numpy as np
import pytest

from jointwise import mjx


def test_braxs_hopper_is_stepped_by_jointwise_and_moves_as_in_mujoco():
    envs = pytest.importorskip("brax.envs")
    mjx.register(default=True)
    try:
        env, action = envs.get_environment("hopper", backend="mjx"), np.full(3, 0.1, np.float32)
    finally:
        mjx.register()
    state, step, model = jax.jit(env.reset)(jax.random.key(0)), jax.jit(env.step), env.sys.mj_model
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = state.pipeline_state.q, state.pipeline_state.qd, action
    for _ in range(25):
        state = step(state, action)
    mujoco.mj_step(model, data, round(25 * float(env.dt) / model.opt.timestep))
    assert state.pipeline_state.worlds.time == pytest.approx(0.2)
    np.testing.assert_allclose(state.pipeline_state.q, data.qpos, atol=0.02)
    np.testing.assert_allclose(state.pipeline_state.x.pos, data.xpos[1:], atol=0.02)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, 1, twist := np.zeros(6), 0)
    np.testing.assert_allclose(state.pipeline_state.xd.vel[0], twist[3:], atol=0.1)
