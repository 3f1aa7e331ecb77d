"""Every kind of sensor, beside MuJoCo's."""

import json
import re

import jax
import mujoco
import numpy as np
import pytest
from rigs import G

import jointwise as jw

ROBOT = """<mujoco><option timestep="0.0002" magnetic="0.1 -0.4 0.2"/><compiler angle="radian"/>
  <default><geom type="capsule" size="0.03" contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1"/><geom name="crate" type="box" size="0.2 0.3 0.1" pos="1 0 0.5"/>
    <site name="post" pos="0.3 0 1.5" euler="0.1 0.2 0.3"/><site name="room" type="box" size="2 2 2"/>
    <camera name="eye" pos="0 -2 1" euler="1.5 0 0" resolution="64 48"/>
    <body name="base" pos="0 0 1"><freejoint/><geom name="trunk" type="sphere" size="0.1"/>
      <site name="down" pos="0.02 0 0" euler="3 0.1 0"/>
      <body name="arm" pos="0.2 0 0" euler="0.2 0.1 0"><joint name="ball" type="ball"/>
        <geom name="bone" fromto="0 0 0 0.3 0 0.1"/><site name="wrist" pos="0.05 0.02 0" euler="0.5 0 1"/>
        <body name="hand" pos="0.3 0 0.1"><joint name="hinge" axis="0 -1 0" ref="0.1" stiffness="2" armature="0.01"/>
          <joint name="slide" type="slide" axis="1 0 0"/>
          <geom fromto="0 0 0 0.1 0.1 0"/><site name="imu" pos="0.1 0 0.05" euler="0.3 0.2 0.1"/>
  </body></body></body></worldbody>
  <tendon><fixed name="fixed"><joint joint="hinge" coef="0.5"/><joint joint="slide" coef="-2"/></fixed>
    <spatial name="cord" stiffness="3" springlength="0.1"><site site="post"/><site site="imu"/></spatial></tendon>
  <actuator><position name="servo" joint="hinge" kp="2" gear="1.5"/><motor name="winch" tendon="fixed"/></actuator>
  <sensor>{}</sensor></mujoco>"""
FRAMES = 'objtype="site" objname="imu"', 'objtype="body" objname="arm"', 'objtype="geom" objname="bone"'
RELATIVE = 'objtype="xbody" objname="hand" reftype="site" refname="down"'
OF_STATE = [
    *(f'{kind} site="imu"' for kind in ("gyro", "velocimeter", "magnetometer")),
    *(f'{kind} joint="hinge"' for kind in ("jointpos", "jointvel")),
    *(f'{kind} joint="ball"' for kind in ("ballquat", "ballangvel")),
    *(f'{kind} tendon="{name}"' for kind in ("tendonpos", "tendonvel") for name in ("fixed", "cord")),
    *(f'{kind} actuator="{name}"' for kind in ("actuatorpos", "actuatorvel") for name in ("servo", "winch")),
    *(f'{kind} body="arm"' for kind in ("subtreecom", "subtreelinvel", "subtreeangmom")),
    *(
        f"frame{kind} {frame}"
        for kind in ("pos", "quat", "xaxis", "yaxis", "zaxis", "linvel", "angvel")
        for frame in (*FRAMES, RELATIVE)
    ),
    *(f'{kind} geom1="trunk" geom2="crate" cutoff="3"' for kind in ("distance", "normal", "fromto")),
    'distance body1="arm" geom2="floor" cutoff="3"',
    'rangefinder site="down"',
    'gyro site="imu" cutoff="0.3"',
    'insidesite site="room" objtype="site" objname="imu"',
    'camprojection site="imu" camera="eye"',
    "e_kinetic",
    "e_potential",
    "clock",
]
OF_STEP = [
    *(f'{kind} site="{site}"' for kind in ("accelerometer", "force", "torque") for site in ("imu", "wrist")),
    *(f"{kind} {FRAMES[0]}" for kind in ("framelinacc", "frameangacc")),
    'actuatorfrc actuator="servo"',
    'jointactuatorfrc joint="hinge"',
    'tendonactuatorfrc tendon="fixed"',
]


def model_of(text, sensors):
    return mujoco.MjModel.from_xml_string(text.format("".join(f"<{one}/>" for one in sensors)))


def compare(model, sensors, ours, theirs, **tolerance):
    for s, sensor in enumerate(sensors):
        own = slice(model.sensor_adr[s], model.sensor_adr[s] + model.sensor_dim[s])
        sign = np.sign(ours[own] @ theirs[own]) if "quat" in sensor else 1
        np.testing.assert_allclose(ours[own] * sign, theirs[own], err_msg=sensor, **tolerance)


@pytest.fixture(scope="module")
def robot():
    model, random = model_of(ROBOT, OF_STATE + OF_STEP), np.random.default_rng(0)
    scene = jw.Scene.from_dict(json.loads(json.dumps(jw.Scene.from_mujoco(model).to_dict())))
    qpos, qvel = model.qpos0 + random.uniform(-0.2, 0.2, (3, model.nq)), random.normal(size=(3, model.nv))
    return model, jw.step(scene.build(3).set_state(qpos, qvel).actuators.set(control=0.4), 20)


def test_sensors_read_as_mujocos(robot):
    model, worlds = robot
    data, count = mujoco.MjData(model), model.sensor_adr[len(OF_STATE)]
    # A step leaves the bodies' mean velocities, which fit the joints of half a step ago. Posing them again mends that.
    of_state = np.asarray(worlds.set_state(worlds.qpos, worlds.qvel).sensordata)
    for i, ours in enumerate(np.asarray(worlds.sensordata)):
        data.qpos, data.qvel, data.ctrl, data.time = worlds.qpos[i], worlds.qvel[i], 0.4, worlds.time[i]
        mujoco.mj_forward(model, data)
        compare(model, OF_STATE, of_state[i], data.sensordata, atol=1e-4, rtol=1e-4)
        # Forces and accelerations are means over the last step.
        ours = np.concatenate([data.sensordata[:count], ours[count:]])
        compare(model, OF_STATE + OF_STEP, ours, data.sensordata, atol=0.03, rtol=0.01)


RESTING = """<mujoco><compiler angle="radian"/><default><geom solimp="0.9999 0.9999 0.001"/></default><worldbody>
  <geom name="floor" type="plane" size="0 0 1"/>
  <body name="ball" pos="0 0 0.1"><freejoint/><geom name="ball" size="0.1" mass="2"/>
    <site name="sole" size="0.03" pos="0 0 -0.1"/><site name="crown" size="0.03" pos="0 0 0.1"/></body>
  <body name="stool" pos="0 2 0.05"><freejoint/><geom size="0.05" mass="1" pos="0.2 0 0" condim="1" priority="1"/>
    <geom size="0.05" mass="3" pos="0 0.2 0" condim="1" priority="1"/>
    <geom size="0.05" mass="2" condim="1" priority="1"/></body>
  <body pos="1 0 1"><joint name="j" axis="0 1 0" range="-1 0.1" damping="0.1"/><geom size="0.1" pos="0.3 0 0"/></body>
  <body pos="2 0 1"><joint name="k" type="slide" damping="1"/><geom size="0.1"/></body></worldbody>
  <tendon><fixed name="t" range="-0.1 1"><joint joint="k" coef="2"/></fixed></tendon><sensor>{}</sensor></mujoco>"""
OF_REST = [
    'touch site="sole"',
    'touch site="crown"',
    'touch site="sole" cutoff="5"',
    'contact geom1="ball" geom2="floor" num="2" data="found force torque dist pos normal tangent"',
    'contact geom1="floor" data="force normal" reduce="maxforce"',
    *(f'contact body1="stool" num="{num}" data="found force pos" reduce="maxforce"' for num in (1, 2, 4)),
    'contact subtree1="ball" data="found force pos" reduce="netforce"',
    'contact site="crown"',
    *(f'jointlimit{part} joint="j"' for part in ("pos", "vel", "frc")),
    *(f'tendonlimit{part} tendon="t"' for part in ("pos", "vel", "frc")),
]


def test_sensors_of_contacts_and_limits_read_as_mujocos():
    model = model_of(RESTING, OF_REST)
    mujoco.mj_step(model, data := mujoco.MjData(model), 1000)
    worlds = jw.step(jw.Scene.from_mujoco(model).build(1), 1000)
    compare(model, OF_REST, np.asarray(worlds.sensordata[0]), data.sensordata, atol=2e-3, rtol=1e-3)


def test_every_kind_is_compared():
    from jointwise._sensors import SENSOR_KINDS

    assert {sensor.split()[0] for sensor in OF_STATE + OF_STEP + OF_REST} == SENSOR_KINDS.keys() - {
        "user",
        "tactile",
        "force_grid",
    }


def weighed():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("ball", jw.Sphere(0.1), position=(0, 0, 0.1), mass=2)
    scene.add_site("skin", "ball", size=(0.11, 0, 0))
    return scene


def test_a_sensor_that_is_made_in_code_differs_by_world_and_has_a_gradient():
    def reading(mass):
        return jw.step(worlds.bodies["ball"].set(mass=mass), 12).sensors["scale"].value[:, 0]

    (scene := weighed()).add_sensor("scale", "touch", site="skin")
    worlds, masses = scene.build(2), np.float32([1, 3])
    values, back = jax.vjp(reading, masses)
    np.testing.assert_allclose(values, masses * G, rtol=1e-3)
    np.testing.assert_allclose(back(np.ones(2, np.float32))[0], G, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("gyroscope", {"site": "skin"}, "Did you mean 'gyro'"),
        ("gyro", {}, "needs `site`"),
        ("gyro", {"sight": "skin"}, "no option 'sight'"),
        ("gyro", {"site": "skinn"}, "Sensor 'faulty'.*Did you mean 'skin'"),
    ],
)
def test_a_bad_sensor_is_refused(kind, options, cause):
    with pytest.raises((ValueError, TypeError), match=re.compile(cause)):
        (scene := weighed()).add_sensor("faulty", kind, **options)
        scene.build()


def test_a_limits_force_leaves_out_dry_friction_as_it_presses_rebounds_and_rests():
    model = mujoco.MjModel.from_xml_string("""<mujoco><option timestep="2e-4"/><worldbody><body>
      <joint name="j" type="slide" range="-.01 1" frictionloss="3" solreflimit=".05 .3"/><geom size=".1" mass="1"/>
      </body></worldbody><sensor><jointlimitfrc joint="j"/></sensor></mujoco>""")
    data, theirs, speeds = mujoco.MjData(model), [], []
    for _ in range(50):
        mujoco.mj_step(model, data, 100)
        theirs.append(data.sensordata[0])
        speeds.append(data.qvel[0])
    ours = jw.rollout(jw.Scene.from_mujoco(model).build(), 5000, record=lambda own: own.sensordata[0], every=100)[1]
    assert max(speeds) > 0.01 and theirs[-1] > 8
    np.testing.assert_allclose(ours, theirs, atol=0.3)
