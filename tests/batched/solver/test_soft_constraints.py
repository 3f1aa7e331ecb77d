"""Equalities, tendons' limits and dry friction follow their `solref` and `solimp`, in both steps, as in MuJoCo."""

import jax
import mujoco
import numpy as np
import pytest
from random_models import off_the_fast_path
from rigs import G, run, watch

import jointwise as jw
from jointwise import mjx

IDLE = '<body pos="9 9 9"><joint name="idle" armature="1"/><geom size=".01" contype="0" conaffinity="0"/></body>'
TARGET = '<body name="target" mocap="true" pos="0 0 .1"/>'
HAND = '<body name="hand" pos="0 0 .1"><freejoint/><geom type="box" size=".03 .04 .03" pos=".02 0 0" mass="1"/></body>'
ARM = """<body pos="0 0 1"><joint name="a" axis="0 1 0" damping=".02" {0}/><geom fromto="0 0 0 .2 0 0" size=".02"
    type="capsule"/><body name="tip" pos=".2 0 0"><joint name="b" axis="0 1 0" damping=".01" {0}/>
    <geom fromto="0 0 0 .2 0 -.05" size=".02" type="capsule"/><site name="end" pos=".2 0 -.05"/></body></body>
    <site name="hook" pos=".4 0 1.2"/>"""
SOFT = 'solref=".06 .7" solimp=".6 .9 .02"'
BOTH = '<joint joint="a" coef="1"/><joint joint="b" coef=".5"/>'
MODELS = {  # The bodies, and the rest of the file.
    "weld": (TARGET + HAND, f'<equality><weld body1="target" body2="hand" torquescale=".3" {SOFT}/></equality>'),
    "connect": (ARM.format(""), f'<equality><connect body1="tip" anchor=".2 0 -.05" {SOFT}/></equality>'),
    "joint": (ARM.format(""), f'<equality><joint joint1="a" joint2="b" polycoef="0 -.7 0 0 0" {SOFT}/></equality>'),
    "tendon": (
        ARM.format(""),
        f'<tendon><fixed name="t">{BOTH}</fixed></tendon><equality><tendon tendon1="t" {SOFT}/></equality>',
    ),
    "tendon limit": (
        ARM.format(""),
        '<tendon><spatial range="0 .27" solreflimit=".06 .7" solimplimit=".6 .9 .02"><site site="end"/>'
        '<site site="hook"/></spatial></tendon>',
    ),
    "joint friction": (ARM.format('frictionloss="3" solimpfriction=".7 .9 .01"'), ""),
    "friction at a limit": (ARM.format('frictionloss=".1" range="-5 5" solreflimit=".1 1"'), ""),
    "tendon friction": (
        ARM.format(""),
        f'<tendon><fixed frictionloss="3" solreffriction=".05 1">{BOTH}</fixed></tendon>',
    ),
}


def model_of(bodies, rest, dt=0.0005):
    return mujoco.MjModel.from_xml_string(f"""<mujoco>
        <option timestep="{dt}" cone="elliptic" integrator="implicitfast"/>
        <worldbody>{bodies}{IDLE}</worldbody><actuator><motor name="idle" joint="idle" gear="0"/></actuator>
        {rest}</mujoco>""")


def in_both_steps(model):
    return off_the_fast_path(jw.Scene.from_mujoco(model).build(2), where=np.array([False, True]))


@pytest.mark.parametrize("name", MODELS)
def test_a_load_opens_it_as_far_and_as_fast_as_in_mujoco(name):
    model = model_of(*MODELS[name])
    data, expected = mujoco.MjData(model), []
    for _ in range(800):
        mujoco.mj_step(model, data)
        expected.append(data.qpos - model.qpos0)
    end, found = watch(in_both_steps(model), 0.4, lambda worlds: worlds.qpos - model.qpos0)
    assert end.on_fast_path.tolist() == [True, False]
    assert np.abs(expected).max() > 3e-3
    for own in found.swapaxes(0, 1):
        np.testing.assert_allclose(own, expected, atol=0.01 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["weld", "connect", "joint", "tendon limit"])
def test_its_mean_load_is_mujocos(name):
    data, expected = mujoco.MjData(model := model_of(*MODELS[name])), []
    for _ in range(800):
        mujoco.mj_step(model, data)
        expected.append(np.linalg.norm(data.efc_force[:3]))
    is_joint = name in ("weld", "connect")
    found = watch(in_both_steps(model), 0.4, lambda w: w.joints["equality0"].force if is_joint else w.tendons.force)[1]
    np.testing.assert_allclose(np.linalg.norm(found, axis=-1).mean(0), np.mean(expected), rtol=0.01)


def test_a_welded_hand_presses_on_a_table_with_mujocos_force():
    weld = '<equality><weld body1="target" body2="hand" solref=".05 1"/></equality>'
    model, depths = model_of('<geom type="plane" size="1 1 1"/>' + TARGET + HAND, weld, 0.002), (0, 0.01, 0.03)
    for depth in depths:
        data, place = mujoco.MjData(model), (0, 0, 0.03 - depth)
        data.mocap_pos[0] = place
        mujoco.mj_step(model, data, 1000)
        hand = jw.step(in_both_steps(model).bodies["target"].set(position=place), 1000).bodies["hand"]
        weight = sum(data.efc_force[contact.efc_address] for contact in data.contact)
        np.testing.assert_allclose(hand.contact_force[:, 2], weight, rtol=0.02)
        np.testing.assert_allclose(hand.position[:, 2], data.qpos[2], atol=1e-4)


TRAY = """<body name="target" mocap="true"/>
    <body name="tray"><freejoint/><geom type="box" size=".2 .2 .01" mass="1"/></body>
    <body name="cube" pos="0 0 .03"><freejoint/><geom type="box" size=".02 .02 .02" mass=".05"/></body>"""


def test_a_welded_tray_follows_its_mocap_body_in_mjx_and_carries_its_cube():
    model = model_of(TRAY, '<equality><weld body1="target" body2="tray" solref=".1 1"/></equality>', 0.002)
    path, data, ours = (
        np.outer(0.002 * (1 + np.arange(500) // 10), (1, 0, 0)),
        mujoco.MjData(model),
        mjx.put_model(model),
    )
    for data.mocap_pos[0] in path:
        mujoco.mj_step(model, data)
    end = jax.lax.scan(lambda d, x: (mjx.step(ours, d.replace(mocap_pos=x[None])), None), mjx.make_data(model), path)[0]
    assert data.qpos[7] > 0.07
    np.testing.assert_allclose(end.qpos, data.qpos, atol=5e-4)
    np.testing.assert_allclose(end.qvel[0], data.qvel[0], rtol=0.01)


def test_a_box_rises_straight_up_on_a_mocap_body():
    bodies = """<body name="platform" mocap="true"><geom type="box" size=".2 .2 .01"/></body>
        <body pos="0 0 .04"><freejoint/><geom type="box" size=".03 .03 .03"/></body>"""
    path = np.outer(1 - np.cos(np.minimum(np.arange(600) / 500, 1) * np.pi), (0, 0, 0.25))
    worlds = in_both_steps(model_of(bodies, "", 0.002))
    end = jw.rollout(worlds, len(path), lambda worlds, x: worlds.bodies["platform"].set(position=x), inputs=path)[0]
    np.testing.assert_allclose(end.qpos[:, :7], [[0, 0, 0.54, 1, 0, 0, 0]] * 2, atol=2e-3)


@pytest.fixture(scope="module")
def rigid_tray():
    model = model_of(TRAY, '<equality><weld body1="target" body2="tray"/></equality>', 0.002)
    return off_the_fast_path(jw.Scene.from_mujoco(model, soft_contacts=False).build(2), where=np.array([False, True]))


def place(worlds, pose):
    return worlds.bodies["target"].set(position=pose[0], rotation=pose[1])


def test_a_rigid_joint_passes_on_the_velocity_of_a_body_that_is_placed_in_each_step(rigid_tray):
    times = 0.002 * np.arange(1, 501)
    path, turns = (
        np.outer(times**2 / 2, (0.4, 0, 0)),
        np.c_[np.cos(times**2 / 4), 0 * times, 0 * times, np.sin(times**2 / 4)],
    )
    end = jw.rollout(rigid_tray, len(path), place, inputs=(path, turns))[0]
    for name in ("tray", "cube"):
        np.testing.assert_allclose(end.bodies[name].position[:, 0], 0.2, atol=2e-3)
        np.testing.assert_allclose(end.bodies[name].linear_velocity, [(0.4, 0, 0)] * 2, atol=5e-3)
        np.testing.assert_allclose(end.bodies[name].angular_velocity, [(0, 0, 1)] * 2, atol=0.02)
    np.testing.assert_array_equal(end.bodies["target"].position, np.float32([path[-1]] * 2))
    assert not end.bodies["target"].linear_velocity.any()


def test_a_body_that_is_placed_once_flings_nothing(rigid_tray):
    worlds = run(rigid_tray, 0.1).bodies["target"].set(position=(0.01, 0, 0))
    end, speeds = watch(worlds, 0.1, lambda worlds: worlds.bodies["tray"].linear_velocity)
    assert np.abs(speeds).max() < 0.01  # The jump would be 5 m/s.
    np.testing.assert_allclose(end.bodies["tray"].position[:, 0], 0.01, atol=1e-5)


def hanging(**properties):
    scene = jw.Scene(dt=0.002)
    scene.add_body("load", jw.Sphere(0.1), mass=3)
    scene.add_joint("hook", "fixed", "load", **properties)
    return scene


def test_a_soft_joint_that_is_built_in_code_sags_by_each_worlds_own_time_constant():
    scene, times = hanging(solref=(1, 1), solimp=(0.9, 0.9, 1, 0.5, 2)), np.array([0, 0.02, 0.05])
    worlds = jw.Scene.from_dict(scene.to_dict()).build(3).joints.set(solref=np.c_[times, times > 0][:, None])
    end = run(worlds, 1)
    np.testing.assert_allclose(end.bodies["load"].position[:, 2], -G * (1 - 0.9) * times**2, rtol=1e-3, atol=1e-7)
    np.testing.assert_allclose(end.joints["hook"].force[:, 2], 3 * G, rtol=1e-3)


def test_a_joint_that_was_built_rigid_cannot_turn_soft():
    scene = hanging(solref=(0.02, 1))
    scene.add_body("other")
    scene.add_joint("pin", "ball", "other")
    with pytest.raises(ValueError, match="was built rigid"):
        scene.build().joints["pin"].set(solref=(0.02, 1))


def test_the_sags_gradient_by_its_time_constant_is_the_closed_forms():
    model = model_of(
        TARGET + HAND.replace('pos=".02 0 0"', ""), '<equality><weld body1="target" body2="hand"/></equality>', 0.002
    )
    worlds = in_both_steps(model).joints["equality0"].set(solimp=(0.9, 0.9, 1, 0.5, 2))

    def height(time):
        solref = jax.numpy.stack([time, jax.numpy.ones(2)], 1)
        return jw.step(worlds.joints["equality0"].set(solref=solref), 300).bodies["hand"].position[:, 2].sum()

    np.testing.assert_allclose(jax.grad(height)(np.full(2, 0.03, np.float32)), -2 * G * (1 - 0.9) * 0.03, rtol=0.01)
