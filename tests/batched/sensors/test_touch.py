"""Maps of a touch: `tactile` beside MuJoCo's, and `force_grid` beside statics."""

import jax
import mujoco
import numpy as np
import pytest
from rigs import G

import jointwise as jw
from jointwise import testing

FINGER = """<mujoco><option gravity="0 0 0" timestep="1e-6"/>
  <asset><mesh name="skin" builtin="wedge" params="9 7 30 25 0" scale=".1 .1 .1"/>
    <mesh name="block" vertex="-.2 -.2 -.1  .2 -.2 -.1  -.2 .2 -.1  .2 .2 -.1
                               -.2 -.2 .1  .2 -.2 .1  -.2 .2 .1  .2 .2 .1"/>
  </asset>
  <worldbody>
    <body pos="0 0 1" euler="5 -8 20"><freejoint/><geom size=".1"/>
      <body><geom name="pad" type="mesh" mesh="skin" contype="0" conaffinity="0" mass="0"/><geom size=".01"/></body>
    </body>
    {}
  </worldbody>
  <sensor><tactile geom="pad" mesh="skin"/></sensor></mujoco>"""
BELOW = '<body pos="0.01 0 0.81"><freejoint/><geom {}/></body>'
OTHERS = {
    "plane": '<geom type="plane" size="0 0 1" pos="0 0 0.91"/>',
    "sphere": BELOW.format('size=".1"'),
    "capsule": BELOW.format('type="capsule" size=".1 .2" euler="90 0 0"'),
    "cylinder": BELOW.format('type="cylinder" size=".1 .2" euler="90 0 0"'),
    "ellipsoid": BELOW.format('type="ellipsoid" size=".2 .15 .1"'),
}


def sensed(other):
    model = mujoco.MjModel.from_xml_string(FINGER.format(other))
    data = mujoco.MjData(model)
    data.qvel = np.random.default_rng(0).normal(size=model.nv)
    worlds = jw.step(jw.Scene.from_mujoco(model).build().set_state(qvel=data.qvel))
    data.qpos, data.qvel = worlds.qpos, worlds.qvel
    mujoco.mj_forward(model, data)
    return np.reshape(worlds.sensordata, (3, -1)), data.sensordata.reshape(3, -1)


@pytest.mark.parametrize("name", OTHERS)
def test_tactile_is_mujocos(name):
    ours, theirs = sensed(OTHERS[name])
    assert 3 < (theirs[0] > 0).sum() < 60 and theirs[1:].max() > 0.1
    np.testing.assert_allclose(ours, theirs, atol=2e-6)


@pytest.mark.parametrize("block", ['type="box" size=".2 .2 .1"', 'type="mesh" mesh="block"'])
def test_under_a_flat_face_it_is_as_under_a_plane(block):
    np.testing.assert_allclose(sensed(BELOW.format(block))[0][0], sensed(OTHERS["plane"])[1][0], atol=2e-6)


def desk():
    scene = jw.Scene(dt=0.002, gravity=(1, -2, -G))
    scene.add_body("pad", jw.Box((0.2, 0.1, 0.01)), type="static")
    scene.add_body("block", jw.Box((0.02, 0.02, 0.005)), position=(0.053, -0.021, 0.015), mass=2)
    scene.add_site("skin", "pad", position=(0, 0, 0.01), shape="box", size=(0.2, 0.1, 0.004))
    scene.add_sensor("map", "force_grid", site="skin", resolution=(8, 5))
    scene.add_sensor("depth", "tactile", geom="pad", points=[(0.05, -0.02, 0.012), (0, 0, 0.012)])
    return scene


def test_a_grid_adds_up_to_the_load_and_its_centre_of_pressure():
    grid = np.reshape(jw.step(desk().build(), 100).sensors["map"].value, (3, 5, 8))
    np.testing.assert_allclose(grid.sum((1, 2)), [2 * G, 2, -4], atol=1e-3)
    x, y = np.meshgrid(0.05 * (np.arange(8) - 3.5), 0.04 * (np.arange(5) - 2))
    centre = [np.average(place, weights=grid[0]) for place in (x, y)]
    np.testing.assert_allclose(centre, [0.053 + 0.005 / G, -0.021 - 0.01 / G], atol=5e-5)


def test_both_have_derivatives():
    with jax.enable_x64():
        worlds = jw.step(desk().build(), 20)

        def felt(shift):
            moved = worlds.bodies["block"].set(position=worlds.bodies["block"].position + shift)
            values = jw.step(moved).sensordata
            return values @ np.random.default_rng(0).normal(size=len(values))

        assert worlds.sensors["depth"].value[:2].tolist() == pytest.approx([0.002, 0], abs=1e-4)
        testing.assert_gradient(felt, np.array([1e-3, 1e-3, -1e-4]))


def test_bad_options_are_named():
    for kind, options, cause in [
        ("force_grid", {"site": "skin", "resolution": 4}, "two counts"),
        ("force_grid", {"site": "skin", "resolution": (4, 1000)}, "from 1 to 256"),
        ("tactile", {"geom": "pad", "points": (0, 0, 0)}, r"shape \(n, 3\)"),
        ("tactile", {"geom": "pad", "points": [(0, 0, 0)], "tangents": (1, 0, 0)}, r"shape \(1, 2, 3\)"),
    ]:
        scene = desk()
        scene.add_sensor("bad", kind, **options)
        with pytest.raises(ValueError, match=f"Sensor 'bad'.*{cause}"):
            scene.build()
