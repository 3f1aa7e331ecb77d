"""Whole robots at work."""

import jax
import mujoco
import numpy as np
import pytest
from rigs import G, length, run

import jointwise as jw
from jointwise.envs._terrain import QUADRUPED

FINGER = """<body name="{0}" pos="0 {1}0.06 -0.09"><joint name="{0}" type="slide" axis="0 {1}1 0" range="-0.05 0"/>
  <geom type="{2}" size="0.02 0.008 0.05" mesh="pad" mass="0.1" friction="0.8"/></body>"""
PAD = " ".join(f"{x} {y} {z}" for x in (-0.02, 0.02) for y in (-0.008, 0.008) for z in (-0.05, 0.05))
ARM = """<mujoco><compiler angle="radian"/><option timestep="0.004"/><asset><mesh name="pad" vertex="{pad}"/></asset>
  <default><joint axis="0 1 0" armature="0.05"/><position kp="3000" kv="150"/></default>
  <worldbody><geom type="plane" size="1 1 1" friction="0.8"/>
    <body name="box" pos="0.5 0 0.03"><freejoint/>
      <geom type="box" size="0.03 0.03 0.03" mass="0.5" friction="0.8"/></body>
    <body pos="0 0 0.15"><joint name="shoulder"/><geom type="capsule" size="0.02" fromto="0 0 0 0.5 0 0"/>
      <body pos="0.5 0 0"><joint name="wrist"/><geom type="box" size="0.03 0.07 0.02"/>{fingers}</body></body>
  </worldbody>
  <tendon><fixed name="grip"><joint joint="left" coef="0.5"/><joint joint="right" coef="0.5"/></fixed></tendon>
  <equality><joint joint1="left" joint2="right"/></equality>
  <actuator><position joint="shoulder"/><position joint="wrist"/><motor tendon="grip"/></actuator>
</mujoco>"""


@pytest.mark.parametrize("pad", ["box", "mesh"])
def test_a_gripper_lifts_a_box_by_friction_and_holds_it_unless_it_grips_too_lightly(pad):
    fingers = (FINGER.format("left", "", pad) + FINGER.format("right", "-", pad)).replace(
        ' mesh="pad"' * (pad == "box"), ""
    )
    model = mujoco.MjModel.from_xml_string(ARM.format(pad=PAD, fingers=fingers))
    scene = jw.Scene.from_mujoco(model, soft_contacts=False)  # Soft friction creeps, as it does in MuJoCo.
    forces = 0.5 * G / 0.8 * np.array([4, 1.5, 0.8])  # Of both fingers together. At 1, friction just bears the box.
    worlds = run(scene.build(3).actuators[2].set(control=-forces), 0.5)

    def lift(worlds, i):
        angle = 0.25 * (1 - jax.numpy.cos(np.pi * i / 500))
        return worlds.actuators[:2].set(control=[-angle, angle])

    lifted = run(jw.rollout(worlds, 500, lift)[0], 0.5)
    end = run(lifted, 10)
    np.testing.assert_allclose(end.bodies["box"].position[:, 2], (0.27, 0.27, 0.03), atol=0.005)
    assert length(end.bodies["box"].position - lifted.bodies["box"].position)[:2].max() < 1e-3
    np.testing.assert_allclose(end.bodies["box"].contact_force_from("left")[:2, 1], -forces[:2] / 2, rtol=0.05)


@pytest.mark.parametrize(
    ("roughness", "noslip", "bar"), [(0, 0, 0.005), (0.02, 0, 0.005), (0, 10, 0.002), (0.04, 10, 0.002)]
)
def test_a_quadruped_stands_at_mujocos_height(roughness, noslip, bar):
    """Without its no-slip pass, MuJoCo's feet creep apart, and faster on slopes."""
    spec, random = mujoco.MjSpec.from_file(str(QUADRUPED)), np.random.default_rng(0)
    if roughness:
        spec.add_hfield(name="h", nrow=40, ncol=40, size=(4, 4, roughness, 1), userdata=random.random(1600))
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_HFIELD, contype=1, hfieldname="h", pos=(0, 0, -roughness))
    else:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, contype=1, size=(1, 1, 1))
    spec.option.noslip_iterations = noslip
    model = spec.compile()
    data, starts = mujoco.MjData(model), np.tile(model.key_qpos, (8, 1))
    starts[:, :2] = random.uniform(-3, 3, (8, 2))
    end = run(jw.Scene.from_mujoco(model).build(8).set_keyframe("stand").set_state(starts), 3)
    assert np.abs(end.qvel).max() < 0.02
    for start, height in zip(starts, end.qpos[:, 2], strict=True):
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qpos = start
        mujoco.mj_step(model, data, 600)
        assert height == pytest.approx(data.qpos[2], abs=bar)
