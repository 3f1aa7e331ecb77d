"""`qpos` and `qvel` are the whole state of motion, in both steps."""

import mujoco
import numpy as np
import pytest
from rigs import length

import jointwise as jw
from jointwise import testing

LINK = '<body pos=".3 0 0"><joint axis="0 1 0"/><geom type="capsule" fromto="0 0 0 .3 0 0" size=".04"/>'


@pytest.fixture(scope="module", params=[1, 3], ids=["compiled", "general"])
def tumbling(request):
    """Fresh worlds, the same ones in motion, and MuJoCo's `qvel` 300 steps later."""
    links = request.param
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option gravity="0 0 0"/><default><geom contype="0"/></default>
      <worldbody><body><freejoint/><geom type="box" size=".1 .1 .05"/>{LINK * links}<site name="tip"/>
      {"</body>" * (links + 1)}</worldbody>
      <sensor><velocimeter site="tip"/><accelerometer site="tip"/><force site="tip"/></sensor></mujoco>""")
    fresh, data = jw.Scene.from_mujoco(model).build(), mujoco.MjData(model)
    data.qvel = [0, 0, 0, 0, 1, 5, *[1, -2, 1][:links]]
    start = fresh.set_state(qvel=data.qvel.copy())
    assert start.on_fast_path == (links == 1)
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_RK4
    mujoco.mj_step(model, data, 300)
    return fresh, start, data.qvel


def test_writing_them_back_changes_no_motion_and_no_sensor(tumbling):
    plain = jw.step(tumbling[1], 300)
    written = jw.rollout(tumbling[1], 300, lambda worlds, _: worlds.set_state(worlds.qpos, worlds.qvel))[0]
    np.testing.assert_allclose(written.qvel, plain.qvel, atol=1e-3)
    np.testing.assert_allclose(plain.set_state(plain.qpos, plain.qvel).sensordata, plain.sensordata, atol=1e-3)


def test_they_alone_carry_the_motion_into_fresh_worlds(tumbling):
    """The momentum that `qvel` shows is half a step old, as in MuJoCo, and the bodies turn by 0.01 rad in a step."""
    fresh, start, expected = tumbling
    end = jw.rollout(start, 300, lambda worlds, _: fresh.set_state(worlds.qpos, worlds.qvel))[0]
    assert length(testing.momentum(end) - testing.momentum(start)) < 0.02 * length(testing.momentum(start))
    assert length(end.qvel - expected) < 0.02 * length(expected)
