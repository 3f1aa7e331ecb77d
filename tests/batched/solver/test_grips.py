"""Parts that are held by friction alone, and bounces that must add no energy."""

import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from rigs import length, rotation_of, run, watch

import jointwise as jw
from jointwise import testing


def pinch(shape, half_width, softness=0):
    scene = jw.Scene(dt=0.002, softness=softness)
    scene.add_body("part", shape.set(friction=0.7), position=(0, 0, 1), mass=0.045)
    for name, side in (("left", 1), ("right", -1)):
        pad = jw.Box((0.012, 0.004, 0.012), friction=0.7)
        scene.add_body(name, pad, position=(0, side * (half_width + 0.004), 1), mass=0.05)
        scene.add_joint(name, "slider", name, axis=(0, -side, 0))
        scene.add_actuator(name, name, control=12)
    return scene.build(3)


def test_a_pinched_rod_does_not_creep():
    worlds = pinch(jw.Capsule(0.012, 0.05, rotation=(0.5**0.5, 0, 0.5**0.5, 0)), 0.012)
    worlds = run(worlds.bodies["part"].set(position=[(0, 0, 1), (0.02, 0, 1), (0.035, 0, 1)]), 1)
    assert length(run(worlds, 20).bodies["part"].position - worlds.bodies["part"].position).max() < 2e-6


@pytest.fixture(scope="module")
def soft_pinch():
    return pinch(jw.Box((0.02, 0.02, 0.02)), 0.02, softness=0.02)


def test_a_softly_pinched_cube_does_not_turn_when_it_is_shaken(soft_pinch):
    def shake(worlds, step):
        return worlds.set(gravity=np.array([5.0, 0, 3]) * jnp.sin(0.02 * step) - np.array([0, 0, 9.81]))

    worlds = soft_pinch.bodies["part"].set(position=(0.002, 0, 0.996), mass=[0.03, 0.1, 0.2])
    turns = watch(worlds, 6, lambda worlds: worlds.bodies["part"].rotation, control=shake)[1]
    assert np.degrees(rotation_of(turns).magnitude().max()) < 1


def test_a_softness_of_zero_is_rigid(soft_pinch):
    def turned(worlds):
        worlds = run(worlds, 0.2).bodies["part"].set(angular_velocity=np.outer([1, 10, 100], (0, 1, 0)))
        return rotation_of(run(worlds, 0.2).bodies["part"].rotation).magnitude()

    rigid = turned(pinch(jw.Box((0.02, 0.02, 0.02)), 0.02))
    np.testing.assert_allclose(turned(soft_pinch.set(softness=0)), rigid, atol=1e-3)


def test_a_box_that_bounces_on_its_corners_gains_little_energy():
    scene, turns = jw.Scene(dt=1 / 60), np.random.default_rng(1).normal(size=(64, 4))
    scene.add_body("ground", jw.Plane(friction=0), type="static")
    scene.add_body("box", jw.Box((0.1, 0.1, 0.1), restitution=1), position=(0, 0, 1), mass=1)
    worlds = scene.build(64).bodies["box"].set(rotation=turns / length(turns)[:, None])
    assert (watch(worlds, 10, testing.energy)[1] / testing.energy(worlds)).max() < 1.1


def linkage_gripper(mass):
    """Each finger is a four-bar. One servo closes both, by a tendon, on a floating cube."""
    finger = """<body euler="0 0 {turn}"><body pos=".03 0 0"><geom fromto="0 0 0 .03 0 .05"/>
        <joint name="drive{i}" range="0 .8" armature=".005" damping=".1"/>
        <body name="pad{i}" pos=".03 0 .05"><joint/><geom fromto="0 0 0 -.02 0 .01"/><geom type="box" pos="-.02 0 .035"
          size=".004 .011 .02" mass=".004" contype="1" priority="1" friction=".7" solref=".004 1"/></body></body>
        <body name="rocker{i}" pos=".01 0 .01"><joint/><geom fromto="0 0 0 .03 0 .05"/></body></body>"""
    pins = "".join(f'<connect body1="rocker{i}" body2="pad{i}" anchor=".03 0 .05"/>' for i in range(2))
    return mujoco.MjModel.from_xml_string(f"""<mujoco><compiler angle="radian"/>
        <option gravity="0 0 0" cone="elliptic" impratio="10"/>
        <default><joint axis="0 -1 0" armature=".001"/><equality solref=".005 1" solimp=".95 .99 .001"/>
          <geom type="capsule" size=".003" mass=".015" contype="0" conaffinity="0"/></default>
        <worldbody>{finger.format(i=0, turn=0)}{finger.format(i=1, turn=np.pi)}<body name="cube" pos="0 0 .095">
          <freejoint/><geom type="box" size=".02 .02 .02" mass="{mass}" conaffinity="1"/></body></worldbody>
        <equality><joint joint1="drive0" joint2="drive1"/>{pins}</equality>
        <tendon><fixed name="both"><joint joint="drive0" coef=".5"/><joint joint="drive1" coef=".5"/></fixed></tendon>
        <actuator><position tendon="both" kp="100" kv="10" forcerange="-5 5"/></actuator></mujoco>""")


@pytest.mark.parametrize("how", ["soft", "rigid", "rigid, in the general step"])
def test_a_linkage_gripper_holds_light_and_heavy_cubes(how):
    """Rigid contacts need more `iterations` for 1 g, which is under a thousandth of what the fingers seem to weigh."""
    for mass, iterations in ((0.001, 4 if how == "soft" else 16), (0.005, 4), (0.01, 4), (0.03, 4), (0.3, 4)):
        scene = jw.Scene.from_mujoco(linkage_gripper(mass), soft_contacts=how == "soft")
        scene.add_body("spare", type="static")
        scene.iterations = iterations
        start = scene.build().actuators.set(control=0.8).bodies["spare"].set(type="dynamic", where="general" in how)
        end = run(run(start, 1).set(gravity=(0, -9.81, 0)), 1)
        assert end.on_fast_path == ("general" not in how)
        assert length(end.bodies["cube"].position - start.bodies["cube"].position) < 3e-3
