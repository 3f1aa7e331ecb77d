"""Explicit pairs, and contacts that follow `solref` and `solimp`."""

import json

import mujoco
import numpy as np
import pytest
from rigs import G, run, watch

import jointwise as jw

SOFT = {
    "sinks": ('type="box" size="0.1 0.1 0.1" solref="0.1 1" solimp="0.5 0.8 0.05 0.3 3"', 0.1),
    "bounces": ('size="0.1" solref="-3000 -10"', 0.3),
    "is underdamped": ('size="0.1" solref="0.03 0.2" condim="1" priority="1"', 0.2),
    "is as usual": ('type="box" size="0.1 0.1 0.1"', 0.12),
    "has a pair": ('name="paired" size="0.1"', 0.15),
}


@pytest.mark.parametrize("option", ['cone="elliptic" impratio="3" gravity="2 0 -9.81"', 'gravity="0 0 -9.81"'])
def test_soft_contacts_sink_bounce_and_creep_as_in_mujoco(option):
    bodies = (f'<body pos="0 {i} {z}"><freejoint/><geom {geom}/></body>' for i, (geom, z) in enumerate(SOFT.values()))
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option {option}/><worldbody><geom name="floor" type="plane" size="0 0 1"/>{"".join(bodies)}
        </worldbody><contact><pair geom1="floor" geom2="paired" solref="0.08 0.5"/></contact></mujoco>"""
    )
    scene = jw.Scene.from_dict(json.loads(json.dumps(jw.Scene.from_mujoco(model).to_dict())))
    ours, data, theirs = watch(scene.build(1), 1, lambda worlds: worlds.qpos[0])[1], mujoco.MjData(model), []
    for _ in range(500):
        mujoco.mj_step(model, data)
        theirs.append(data.qpos.copy())
    errors = np.abs(ours - np.array(theirs)).reshape(500, -1, 7)[..., :3].max((0, 2))
    assert errors.max() < 1e-3, dict(zip(SOFT, errors, strict=True))


@pytest.mark.parametrize("on_fast_path", [True, False])
def test_soft_rolling_friction_slows_a_ball_and_lets_it_creep_as_in_mujoco(on_fast_path):
    balls = "".join(
        f'<body pos="0 {i} .05"><freejoint/><geom size=".05" condim="6" friction="1 .02 {rolling}"/></body>'
        for i, rolling in enumerate((0.0001, 0.01))
    )
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option cone="elliptic" gravity=".3 0 -9.81"/>
        <worldbody><geom type="plane" size="0 0 1" priority="-1"/>{balls}</worldbody></mujoco>""")
    scene, data = jw.Scene.from_mujoco(model), mujoco.MjData(model)
    scene.add_body("spare", type="static", position=(0, 0, 9))
    data.qvel[[0, 4]] = 0.5, 10
    worlds = scene.build().set_state(data.qpos, data.qvel)
    end = jw.step(worlds.bodies["spare"].set(type="dynamic", where=not on_fast_path), 500)
    mujoco.mj_step(model, data, 500)
    assert end.on_fast_path == on_fast_path and data.qvel[10] > 0.1
    np.testing.assert_allclose(end.qvel[np.array([4, 10])], data.qvel[[4, 10]], rtol=0.01)


def test_a_files_own_softness_is_the_default_unless_rigid_contacts_are_asked_for():
    model = mujoco.MjModel.from_xml_path(str(jw.model_path("ant")))
    soft, rigid = jw.Scene.from_mujoco(model), jw.Scene.from_mujoco(model, soft_contacts=False)
    np.testing.assert_allclose([soft.shapes["floor"].solref, soft.joints["hip_1"].limit_solref], [(0.02, 1)] * 2)
    assert not np.any([rigid.shapes["floor"].solref, rigid.joints["hip_1"].limit_solref])


def test_restitution_and_a_scenes_softness_come_before_a_files_own_softness():
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><geom type="plane" size="0 0 1"/>
        <body pos="0 0 1.1"><freejoint/><geom name="ball" size="0.1"/></body></worldbody></mujoco>""")
    scene = jw.Scene.from_mujoco(model)
    heights = watch(scene.build(2).shapes["ball"].set(restitution=[0, 0.8]), 1, lambda worlds: worlds.qpos[:, 2])[1]
    np.testing.assert_allclose(heights[300:].max(0), [0.1, 0.1 + 0.8**2], atol=5e-3)
    scene.softness = 0.02
    assert not scene.shapes["ball"].solref.any()


@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
@pytest.mark.parametrize("noslip", [0, 10])
def test_a_block_creeps_down_a_slope_only_where_it_does_in_mujoco(cone, noslip):
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option gravity="2 0 -9" cone="{cone}" noslip_iterations="{noslip}"/><worldbody>
        <geom type="plane" size="0 0 1"/><body pos="0 0 0.02"><freejoint/><geom type="box" size="0.1 0.1 0.02"/></body>
        </worldbody></mujoco>"""
    )
    data, scene = mujoco.MjData(model), jw.Scene.from_dict(jw.Scene.from_mujoco(model).to_dict())
    mujoco.mj_step(model, data, 1000)
    assert (data.qvel[0] > 1e-4) == (noslip == 0)
    assert jw.step(scene.build(), 1000).qvel[0] == pytest.approx(data.qvel[0], rel=0.05, abs=1e-5)


SLIDING = """<mujoco><option fricmix="{}"/><worldbody><geom name="floor" type="plane" size="0 0 1" friction="0.8"/>
  <body name="block" pos="0 0 0.02"><freejoint/><geom name="foot" type="box" size="0.1 0.1 0.02" friction="0.2"/></body>
  </worldbody>{}</mujoco>"""


@pytest.mark.parametrize(("mix", "friction"), [("max", 0.8), ("min", 0.2), ("geometric", 0.4)])
def test_friction_mixes_as_the_model_says(mix, friction):
    worlds = jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(SLIDING.format(mix, ""))).build(1)
    end = run(worlds.bodies["block"].set(linear_velocity=(1, 0, 0)), 1)
    assert float(end.qpos[0, 0]) == pytest.approx(1 / (2 * friction * G), rel=0.02)


def test_a_pairs_friction_differs_by_world():
    pair = '<contact><pair name="sole" geom1="foot" geom2="floor" friction="0.6 0.6"/></contact>'
    worlds = jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(SLIDING.format("max", pair))).build(3)
    np.testing.assert_allclose(worlds.pairs["sole"].friction, 0.6)
    worlds = worlds.pairs["sole"].set(friction=np.array([0.3, 1, -1]))
    end = run(worlds.bodies["block"].set(linear_velocity=(1, 0, 0)), 1)
    np.testing.assert_allclose(end.qpos[:, 0], 1 / (2 * np.array([0.3, 1, 0.8]) * G), rtol=0.03)


def test_soft_limits_are_overrun_and_give_back_as_in_mujoco():
    limits = (
        'solreflimit="0.08 1"',
        'solreflimit="-400 -4" solimplimit="0.5 0.8 0.1"',
        'solreflimit="0.06 0.3" type="slide"',
    )
    limb = '<body pos="0 {} 1"><joint axis="0 1 -1" range="-0.2 0.2" {}/><geom size="0.1" pos="0.3 0 0"/></body>'
    limbs = "".join(limb.format(*one) for one in enumerate(limits))
    model = mujoco.MjModel.from_xml_string(f'<mujoco><compiler angle="radian"/><worldbody>{limbs}</worldbody></mujoco>')
    ours, data = watch(jw.Scene.from_mujoco(model).build(1), 1, lambda worlds: worlds.qpos[0])[1], mujoco.MjData(model)
    theirs = np.array([mujoco.mj_step(model, data) or data.qpos.copy() for _ in range(500)])
    assert (np.abs(theirs).max(0) > 0.215).all()
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
