"""Tendons, equalities, sites and keyframes, beside MuJoCo with nearly rigid constraints and a short step."""

import json

import jax
import mujoco
import numpy as np
import pytest
from rigs import G, run

import jointwise as jw

RIGID = 'solref="0.0005 1" solimp="0.9999 0.9999 0.001"'
ARM = """<mujoco><option timestep="0.0005"/><compiler angle="radian"/>
  <default><geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0" contype="0" conaffinity="0"/>
    <joint axis="0 1 0" damping="0.02"/></default>
  <worldbody>
    <site name="hook" pos="0.6 0 1"/>
    <body name="marker" mocap="true" pos="0 1 1"/>
    <body name="upper" pos="0 0 1"><joint name="a" ref="0.2"/><geom/>
      <body name="lower" pos="0.3 0 0"><joint name="b" axis="0 -1 0"/><geom/>
        <site name="imu" pos="0.2 0 0.05" euler="0.3 0.2 0.1"/>
        <body name="hand" pos="0.3 0 0" euler="0 1 0"><joint name="c"/><geom/></body></body></body>
    <body name="other" pos="0 0.5 1"><joint name="d" type="slide" axis="1 0 1"/><geom/></body>
  </worldbody>{}
</mujoco>"""
PAIR = '<joint joint="a" coef="0.5"/><joint joint="d" coef="-2"/>'
STIFF_LIMIT = RIGID.replace('="', 'limit="')
CASES = {
    "geared joints": f'<equality><joint joint1="b" joint2="a" polycoef="0 -0.5 0 0 0" {RIGID}/></equality>',
    "a polynomial": f'<equality><joint joint1="d" joint2="a" polycoef="0 0.1 0.2 -0.1 0.02" {RIGID}/></equality>',
    "a spring": f'<tendon><fixed stiffness="30" damping="0.5" springlength="0 0.3">{PAIR}</fixed></tendon>',
    "a limit": f'<tendon><fixed range="-0.2 0.5" {STIFF_LIMIT}>{PAIR}</fixed></tendon>',
    "a servo": f"""<tendon><fixed name="t" armature="0.1">{PAIR.replace('"d"', '"c"')}</fixed></tendon>
        <actuator><position tendon="t" kp="40" kv="2" gear="1.5"/></actuator>""",
    "coupled tendons": f"""<tendon><fixed name="t">{PAIR}</fixed><fixed name="u"><joint joint="c" coef="1"/></fixed>
        </tendon><equality><tendon tendon1="t" tendon2="u" polycoef="0 2 0 0 0" {RIGID}/></equality>""",
    "a connect": f'<equality><connect body1="hand" body2="other" anchor="0.3 0 0" {RIGID}/></equality>',
    "a weld": f'<equality><weld body1="hand" body2="other" anchor="0.1 0 0" {RIGID}/></equality>',
}


def load(extra=""):
    model = mujoco.MjModel.from_xml_string(ARM.format(extra))
    return model, jw.Scene.from_mujoco(model)


def in_mujoco(model, seconds, control=0.3):
    model.opt.timestep, data = 5e-5, mujoco.MjData(model)
    data.ctrl = control
    mujoco.mj_step(model, data, round(seconds / 5e-5))
    return data


@pytest.mark.parametrize("case", CASES)
def test_coupled_joints_move_as_in_mujoco(case):
    model, scene = load(CASES[case])
    assert jw.Scene.from_dict(json.loads(json.dumps(scene.to_dict()))).to_dict() == scene.to_dict()
    end, data = run(scene.build(1).actuators.set(control=0.3), 0.4), in_mujoco(model, 0.4)
    jw.check(end)
    assert np.abs(data.qpos - in_mujoco(load()[0], 0.4).qpos).max() > 0.2
    np.testing.assert_allclose(end.qpos[0], data.qpos, atol=0.01)
    np.testing.assert_allclose(end.actuators.force[0], data.actuator_force, atol=0.1)
    if case in ("a spring", "a limit", "a servo"):
        np.testing.assert_allclose(end.tendons.length[0], data.ten_length, atol=0.005)
        np.testing.assert_allclose(end.tendons.velocity[0], data.ten_velocity, atol=0.05)


@pytest.mark.parametrize("soft", [False, True])
def test_a_weld_pulls_a_body_to_its_relative_pose(soft):
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><body name="target" mocap="true" pos="0 0 1"/>
      <body name="box" pos="0.1 0 0.9"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body></worldbody>
      <equality><weld body1="target" body2="box" relpose="0 0.05 0 0.96 0.28 0 0"/></equality></mujoco>""")
    scene = jw.Scene()
    scene.add_scene(jw.Scene.from_dict(jw.Scene.from_mujoco(model, soft_contacts=soft).to_dict()), position=(1, 0, 0))
    end, data = run(scene.build(1), 0.5), mujoco.MjData(model)
    mujoco.mj_step(model, data, 500)
    np.testing.assert_allclose(end.qpos[0], (1, 0.05, data.qpos[2] if soft else 1, 0.96, 0.28, 0, 0), atol=1e-4)


def pulley(**tendon):
    """Two weights on one rope."""
    scene = jw.Scene(dt=0.002)
    for name, mass, x in (("heavy", 3, 0), ("light", 1, 1)):
        scene.add_body(name, mass=mass, position=(x, 0, 0))
        scene.add_joint(name, "slider", name, axis=(0, 0, 1))
    scene.add_tendon("rope", {"heavy": 1, "light": 1}, **tendon)
    return scene


@pytest.mark.parametrize("backend", ["fused", pytest.param("xla", marks=pytest.mark.slow)])
def test_atwoods_machine_has_its_tension_until_the_rope_is_cut(backend):
    worlds = pulley(limits=(0, 0)).build(3, backend).tendons.set(enabled=False, where=np.array([False, True, False]))
    end = jw.step(worlds.tendons.set(limits=(0, 5), where=np.array([False, False, True])), 100)
    np.testing.assert_allclose(end.tendons["rope"].force, (1.5 * G, 0, 1.5 * G), atol=1e-2)
    np.testing.assert_allclose(end.joints["light"].velocity, np.array([0.5, -1, 0.5]) * G * 0.2, rtol=1e-3)
    np.testing.assert_allclose(end.joints["light"].force[0], (0, 0, 1.5 * G), atol=1e-2)


def test_a_tendons_friction_takes_its_force_and_has_a_gradient():
    def speed(friction):
        return jw.step(worlds.tendons.set(friction_loss=friction), 50).joints["heavy"].velocity[0]

    worlds = pulley().build(1)
    np.testing.assert_allclose(jax.value_and_grad(speed)(6.0), ((2 - G) * 0.1, 0.1 / 3), rtol=1e-3)


def test_the_imu_reads_as_mujocos():
    model, scene = load('<sensor><gyro site="imu"/><accelerometer site="imu"/></sensor>')
    data, worlds = mujoco.MjData(model), scene.build(1)
    np.testing.assert_allclose(worlds.sites["hook"].accelerometer[0], (0, 0, G), atol=1e-6)
    end = run(worlds, 0.3)
    data.qpos, data.qvel = end.qpos[0], end.qvel[0]
    mujoco.mj_forward(model, data)
    imu = end.sites["imu"]
    np.testing.assert_allclose(imu.position[0], data.site("imu").xpos, atol=1e-5)
    np.testing.assert_allclose(imu.gyro[0], data.sensordata[:3], atol=1e-4)
    assert np.linalg.norm(data.sensordata[3:]) > 3
    np.testing.assert_allclose(imu.accelerometer[0], data.sensordata[3:], atol=0.15)
    with pytest.raises(TypeError, match="local_position"):
        imu.set(position=(0, 0, 0))


def test_a_keyframe_holds_in_a_larger_scene():
    key = '<key name="bent" qpos="0.1 0.2 0.3 0.4" qvel="1 2 3 4" ctrl="0.7" mpos="1 2 3"/>'
    arm = load(f'<actuator><motor joint="b"/></actuator><keyframe>{key}</keyframe>')[1]
    scene = jw.Scene()
    for prefix, x in (("left/", 0), ("right/", 5)):
        scene.add_scene(jw.Scene.from_dict(arm.to_dict()), prefix, position=(x, 0, 0))
    worlds = scene.build(2).set_keyframe("right/bent", where=np.array([True, False]))
    np.testing.assert_allclose(worlds.qpos, [[0.2, 0, 0, 0, 0.1, 0.2, 0.3, 0.4], [0.2, 0, 0, 0] * 2], atol=1e-6)
    np.testing.assert_allclose(worlds.qvel[0], [0, 0, 0, 0, 1, 2, 3, 4], atol=1e-5)
    np.testing.assert_allclose(worlds.actuators.control, [[0, 0.7], [0, 0]])
    np.testing.assert_allclose(worlds.bodies["right/marker"].position, [[6, 2, 3], [5, 1, 1]])
    with pytest.raises(ValueError, match="Did you mean 'left/bent'"):
        worlds.set_keyframe("left/bnt")


@pytest.mark.parametrize(
    ("joints", "cause"),
    [({}, "must be a dict"), ({"heavy": np.nan}, "finite coefficient"), ({"hevy": 1}, "Did you mean 'heavy'")],
)
def test_a_bad_tendon_is_refused(joints, cause):
    scene = pulley()
    with pytest.raises((ValueError, TypeError), match=cause):
        scene.add_tendon("other", joints)
        scene.build()
