import mujoco
import numpy as np
import pytest
from rigs import G, run

import jointwise as jw

MODEL = """
<mujoco><option timestep="0.0002" density="{}" viscosity="{}" wind="1 -0.5 0.2" integrator="RK4"/><worldbody>
  <body euler="10 20 30"><freejoint/><geom type="box" size="0.1 0.2 0.3" pos="0.1 0 0.2" euler="40 0 70"/></body>
</worldbody></mujoco>
"""


@pytest.mark.parametrize("fluid", [(1000, 0), (0, 30)])
def test_a_tumbling_box_is_dragged_as_in_mujoco(fluid):
    model = mujoco.MjModel.from_xml_string(MODEL.format(*fluid))
    data = mujoco.MjData(model)
    data.qvel = 3, -2, 1, 4, 5, -6
    worlds = jw.Scene.from_dict(jw.Scene.from_mujoco(model).to_dict()).build().set_state(data.qpos, data.qvel)
    mujoco.mj_step(model, data, 2500)
    np.testing.assert_allclose(run(worlds, 0.5).qvel, data.qvel, atol=0.01)


def test_any_viscosity_gives_its_terminal_speed():
    scene, viscosity = jw.Scene(fluid_viscosity=1), np.array([10, 1e3])
    scene.add_body("cube", jw.Box((0.1, 0.1, 0.1)), mass=1)
    end = run(scene.build(2).set(fluid_viscosity=viscosity), 2)
    np.testing.assert_allclose(end.bodies["cube"].linear_velocity[:, 2], -G / (3 * np.pi * 0.2 * viscosity), rtol=1e-3)


def test_a_scene_with_no_fluid_cannot_get_one():
    scene = jw.Scene()
    scene.add_body("ball")
    assert scene.build().fluid_density == 0
    with pytest.raises(ValueError, match="built with a `fluid_density`"):
        scene.build().set(wind=(1, 0, 0))
