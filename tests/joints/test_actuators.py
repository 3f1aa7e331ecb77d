"""Every kind of actuator, transmission and spatial tendon, beside MuJoCo. Each case has a limb of its own."""

import json

import jax
import mujoco
import numpy as np
import pytest
from rigs import run

import jointwise as jw

LIMB = """<body name="upper{i}" pos="0 {i} 1"><joint name="a{i}" axis="0 1 0" damping="0.3"/>
    <geom fromto="0 0 0 0.3 0 0"/><site name="near{i}" pos="0.1 0 0.06"/><site name="over{i}" pos="0.3 0 0.2"/>
    <site name="inside{i}" pos="0.3 0 0.01"/>
    <geom name="ball{i}" type="sphere" size="0.07" pos="0.3 0.01 0" mass="0"/>
    <geom name="drum{i}" type="cylinder" size="0.07" fromto="0.3 -0.1 0 0.3 0.1 0" mass="0"/>
    <body pos="0.3 0 0"><joint name="b{i}" type="{type}" axis="0 1 0" damping="0.3"/>
      <geom fromto="0 0 0 0.3 0 0"/><site name="far{i}" pos="0.2 0.02 0.04" euler="10 20 30"/></body></body>
  <site name="hook{i}" pos="0.2 {i} 1.3" euler="0 170 0"/>"""
CORD = '<spatial name="t{i}" %s><site site="near{i}"/>%s<site site="far{i}"/></spatial>'
PULL = '<motor tendon="t{i}" gear="-10"/>'
RIGID = 'solreflimit="0.0002 1" solimplimit="0.9999 0.9999 0.001"'
ACTUATORS = {
    "an integrator": ("", '<intvelocity joint="b{i}" kp="5" actrange="-0.1 0.1"/>'),
    "a filter": ("", '<general joint="b{i}" dyntype="filter" dynprm="0.1"/>'),
    "an exact filter": ("", '<general joint="b{i}" dyntype="filterexact" dynprm="0.05" actearly="true"/>'),
    "a damper": ("", '<damper joint="a{i}" kv="1" ctrlrange="0 1"/>'),
    "a cylinder": ("", '<cylinder joint="b{i}" timeconst="0.1" area="2" bias="0.1 0.2 0.1"/>'),
    "a thruster": ("", '<motor site="far{i}" gear="1 0 5 0 0.3 0"/>'),
    "a reference site": ("", '<position site="far{i}" refsite="hook{i}" kp="5" gear="1 0 1 0 0 0"/>'),
    "a slider-crank": ("", '<motor cranksite="far{i}" slidersite="hook{i}" cranklength="0.8" gear="5"/>'),
    "a ball joint": ("", '<position joint="b{i}" kp="2" gear="0.3 1 0.5"/>'),
    "a ball joint, in its parent": ("", '<motor jointinparent="b{i}" gear="0.3 1 0.5"/>'),
    "a muscle": (CORD % ("", ""), '<muscle tendon="t{i}" force="60" lengthrange="0.3 0.45"/>'),
}
TENDONS = {
    "around a sphere": (CORD % ("", '<geom geom="ball{i}" sidesite="over{i}"/>'), PULL),
    "around a cylinder": (CORD % ("", '<geom geom="drum{i}" sidesite="over{i}"/>'), PULL),
    "the shorter way round": (CORD % ("", '<geom geom="drum{i}"/>'), PULL),
    "through a ring": (CORD % ("", '<geom geom="drum{i}" sidesite="inside{i}"/>'), PULL),
    "a pulley": (CORD % ("", '<site site="over{i}"/><pulley divisor="2"/><site site="hook{i}"/>'), PULL),
    "a spring": (CORD % ('stiffness="80" damping="3" springlength="0.5"', '<site site="hook{i}"/>'), PULL),
    "a limit": (CORD % (f'range="0 0.7" {RIGID}', '<site site="hook{i}"/>'), PULL),
    "friction": (
        CORD % ('frictionloss="2" ' + RIGID.replace("limit", "friction"), '<site site="hook{i}"/>'),
        PULL,
    ),
    "a servo": (CORD % ("", '<site site="hook{i}"/>'), '<position tendon="t{i}" kp="100" kv="3"/>'),
}


def model_of(cases):
    limbs = [LIMB.format(i=i, type="ball" if "ball" in name else "hinge") for i, name in enumerate(cases)]
    tendons, actuators = ("".join(case[part].format(i=i) for i, case in enumerate(cases.values())) for part in (0, 1))
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><option timestep="0.0002"/><default><geom type="capsule" size="0.02" contype="0"/></default>
        <worldbody>{"".join(limbs)}</worldbody><tendon>{tendons}</tendon><actuator>{actuators}</actuator></mujoco>"""
    )


@pytest.mark.parametrize("cases", [ACTUATORS, TENDONS], ids=["actuators", "tendons"])
def test_they_move_their_limbs_as_in_mujoco(cases):
    model = model_of(cases)
    scene = jw.Scene.from_dict(json.loads(json.dumps(jw.Scene.from_mujoco(model).to_dict())))
    end, data = run(scene.build(1).actuators.set(control=0.7), 0.3), mujoco.MjData(model)
    model.opt.timestep, data.ctrl = 2e-5, 0.7
    mujoco.mj_step(model, data, 15_000)
    mujoco.mj_forward(model, data)
    jw.check(end)
    np.testing.assert_allclose(end.act[0], data.act, atol=2e-3)
    np.testing.assert_allclose(end.tendons.length[0], data.ten_length, atol=1e-3)
    for i, name in enumerate(cases):
        own = end.actuators[i]
        np.testing.assert_allclose(end.sites[f"far{i}"].position[0], data.site(f"far{i}").xpos, atol=1e-3, err_msg=name)
        ours, theirs = (own.length, own.velocity, own.force), data.actuator(i)
        wanted = theirs.length, theirs.velocity, theirs.force
        np.testing.assert_allclose(ours, wanted, atol=0.02, rtol=0.01, err_msg=name)


def test_adhesion_holds_what_it_holds_in_mujoco():
    model = mujoco.MjModel.from_xml_string("""<mujoco><option gravity="0 0 9.81"/><worldbody>
      <geom type="plane" size="0 0 1"/>
      <body name="pad" pos="0 0 0.0499"><freejoint/><geom type="box" size="0.1 0.1 0.05" mass="1"/></body>
      </worldbody><actuator><adhesion body="pad" ctrlrange="0 1" gain="20"/></actuator></mujoco>""")
    controls = np.array([0.3, 0.6, 1])
    end = run(jw.Scene.from_mujoco(model).build(3).actuators["actuator0"].set(control=controls), 0.5)
    for control, height in zip(controls, end.qpos[:, 2].tolist(), strict=True):
        (data := mujoco.MjData(model)).ctrl = control
        mujoco.mj_step(model, data, 250)
        assert height == pytest.approx(data.qpos[2], rel=0.1)
    np.testing.assert_allclose(end.bodies["pad"].contact_force[:, 2], (0, 12 - 9.81, 20 - 9.81), atol=0.01)


def test_a_muscle_around_a_cylinder_has_the_gradient_of_finite_differences():
    def angle(control):
        return jw.step(worlds.actuators.set(control=control[:, None]), 300).qpos[:, 1]

    cord = TENDONS["around a cylinder"][0]
    worlds = jw.Scene.from_mujoco(model_of({"": (cord, ACTUATORS["a muscle"][1])})).build(3)
    angles, back = jax.vjp(angle, np.float32([0.48, 0.5, 0.52]))
    slope = float(angles[2] - angles[0]) / 0.04
    assert abs(slope) > 0.01
    assert float(back(np.ones(3, np.float32))[0][1]) == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize("kind", ["sphere", "cylinder"])
def test_a_tendon_wraps_as_in_mujoco_wherever_its_ends_and_its_side_site_are(kind):
    count, random = 200, np.random.default_rng(0)
    points = random.normal(size=(count, 3, 3))
    points *= random.lognormal(-1.5, 0.7, (count, 3, 1)) / np.linalg.norm(points, axis=-1, keepdims=True)
    sites = "".join(f'<site name="s{i}" pos="{x} {y} {z}"/>' for i, (x, y, z) in enumerate(points.reshape(-1, 3)))
    sides = [f'sidesite="s{3 * i + 2}"' * (i % 4 > 0) for i in range(count)]
    tendons = "".join(
        f'<spatial stiffness="1"><site site="s{3 * i}"/><geom geom="g" {side}/><site site="s{3 * i + 1}"/></spatial>'
        for i, side in enumerate(sides)
    )
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><geom name="g" type="{kind}" size="0.1 1" contype="0" conaffinity="0"/>'
        f'<body><joint/><geom size="0.1" pos="0 0 5"/>{sites}</body></worldbody><tendon>{tendons}</tendon></mujoco>'
    )
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    assert 40 < np.count_nonzero(data.ten_wrapnum > 2) < 160
    lengths = jw.step(jw.Scene.from_mujoco(model).build(1)).tendons.length[0]
    np.testing.assert_allclose(lengths, data.ten_length, atol=1e-5)
