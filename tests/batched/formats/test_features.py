"""Features of model files that generated models do not reach, each beside MuJoCo or a closed form."""

import os
import subprocess
import sys
import zlib
from platform import node

import mujoco
import numpy as np
import pytest

import jointwise as jw

# Each tree stands for itself, so that one scene, and one compilation, serves all of them.
MECHANISMS = mujoco.MjModel.from_xml_string("""<mujoco><option integrator="implicitfast" actuatorgroupdisable="1"/>
  <default><geom size=".05" contype="0" conaffinity="0"/></default>
  <worldbody><site name="base"/>
    <body><joint name="spring" type="ball" stiffness="100" damping="2"/><geom pos=".2 0 0" mass="1"/></body>
    <body><joint name="cone" type="ball" range="0 30" damping=".2"/><geom pos=".2 .1 0" mass="1"/></body>
    <body><joint name="ball servo" type="ball"/><geom/></body>
    <body><joint name="site servo" axis="0 1 0"/><geom/><site name="tip"/></body>
    <body><joint name="far target" type="ball" damping="1"/><geom/></body>
    <body><joint name="pair" actuatorfrcrange="-5 5" armature="1"/><geom/></body>
    <body><joint name="repelled" type="slide" axis="1 0 0"/><geom mass="1"/></body>
    <body><joint name="late" armature="1"/><geom/></body>
    <body><joint name="arm" axis="0 0 1"/><geom pos=".2 0 0" mass="2"/>
      <body pos=".4 0 0"><joint name="elbow" axis="0 1 0"/><site name="cell"/>
        <geom pos=".15 0 0" mass="2"/></body></body>
  </worldbody>
  <tendon><fixed stiffness="-4" springlength="-.1"><joint joint="repelled" coef="1"/></fixed></tendon>
  <actuator><position joint="ball servo" gear="0 1 0" kp="20" kv="2"/>
    <position site="tip" refsite="base" gear="0 0 0 0 1 0" kp="20" kv="2"/>
    <position joint="far target" gear="0 0 1" kp="5"/>
    <position joint="pair" kp="100"/><velocity joint="pair" kv="15"/><motor joint="late" delay=".101" nsample="60"/>
    <general joint="late" group="1" dyntype="integrator"/><motor joint="arm"/><motor joint="elbow"/></actuator>
  <sensor><torque site="cell"/></sensor></mujoco>""")
CONTROLS = 0.5, 0.5, 4, 1, 0, 1, 1, 2, 0.2


@pytest.fixture(scope="module")
def runs():
    """MuJoCo's, and two worlds of which the second takes the general step."""
    data, worlds = mujoco.MjData(MECHANISMS), jw.Scene.from_mujoco(MECHANISMS).build(2).actuators.set(control=CONTROLS)
    worlds = worlds.joints["late"].set(enable_collision=np.array([True, False]))
    data.ctrl = CONTROLS
    mujoco.mj_step(MECHANISMS, data, 500)
    return data, *jw.rollout(worlds, 500, record=lambda worlds: worlds.sensordata[:, 1])


@pytest.mark.parametrize("name", [MECHANISMS.joint(j).name for j in range(8)])
def test_a_joint_ends_where_it_does_in_mujoco_on_both_steps(runs, name):
    (data, worlds, _), start = runs, MECHANISMS.joint(name).qposadr[0]
    wanted = data.joint(name).qpos
    assert worlds.on_fast_path.tolist() == [True, False]
    assert abs(wanted - MECHANISMS.qpos0[start:][: len(wanted)]).max() > 0.009
    np.testing.assert_allclose(
        worlds.qpos[:, start:][:, : len(wanted)], [wanted] * 2, atol=5e-3 if name != "spring" else 2e-4
    )


def test_an_actuator_that_is_off_keeps_its_activation(runs):
    np.testing.assert_array_equal(runs[1].act, 0)


def test_a_torque_sensor_on_a_swinging_arm_reads_its_motor(runs):
    np.testing.assert_allclose(runs[2], 0.2, atol=0.004)


@pytest.mark.parametrize("soft", [True, False])
def test_a_belt_and_a_turntable_carry_what_lies_on_them(soft):
    """They meet it through the highest collision bit alone."""
    model = mujoco.MjModel.from_xml_string("""<mujoco>
      <default><geom contype="-2147483648" conaffinity="-2147483648"/></default>
      <worldbody><geom type="box" size="2 2 .1" euler="0 0 90" surfacevel=".5 0 0 0 0 0"/>
      <geom type="box" size="2 2 .1" pos="5 0 0" surfacevel="0 0 0 0 0 .5"/>
      <body pos="0 0 .2"><freejoint/><geom type="box" size=".2 .2 .1"/></body>
      <body pos="6 0 .2"><freejoint/><geom type="box" size=".2 .2 .1"/></body></worldbody></mujoco>""")
    bodies = jw.step(jw.Scene.from_mujoco(model, soft_contacts=soft).build(), 500).bodies[["body1", "body2"]]
    carried = np.cross((0, 0, 0.5), bodies.position[1] - np.array([5, 0, 0]))
    np.testing.assert_allclose(bodies.linear_velocity, [(0, 0.5, 0), carried], atol=0.01)
    np.testing.assert_allclose(bodies.angular_velocity, [(0, 0, 0), (0, 0, 0.5)], atol=0.02)


def test_a_pairs_friction_creeps_by_its_own_solref():
    model = mujoco.MjModel.from_xml_string("""<mujoco><option gravity="3 0 -9" cone="elliptic"/><worldbody>
      <geom name="floor" type="plane" size="9 9 1"/><body pos="0 0 .1"><joint type="slide" axis="1 0 0"/>
      <joint type="slide"/><geom name="ball" size=".1"/></body></worldbody>
      <contact><pair geom1="floor" geom2="ball" solreffriction=".2 1"/></contact></mujoco>""")
    mujoco.mj_step(model, data := mujoco.MjData(model), 500)
    assert jw.step(jw.Scene.from_mujoco(model).build(), 500).qvel[0] == pytest.approx(data.qvel[0], rel=0.02)


def test_rangefinders_meet_the_surfaces_that_mujocos_do():
    geoms = [
        'type="mesh" mesh="funnel" group="3"',
        'type="mesh" mesh="funnel" contype="0" conaffinity="0"',
        *(f'type="{kind}" size="1 1.5 3"' for kind in ("box", "capsule", "cylinder", "ellipsoid")),
        *(f'type="hfield" hfield="ramp" euler="{angle} 0 0"' for angle in (0, 180)),
        'type="plane" size=".01 .01 1"',
        'size=".3" material="clear" rgba="1 0 0 1"',
        'size=".3" material="red" rgba="1 0 0 0"',
    ]
    placed = "".join(f'<geom pos="{5 * i} 0 0" {geom}/>' for i, geom in enumerate(geoms))
    sites = "".join(f'<site name="s{i}" pos="{5 * i + 0.05} 0 2" zaxis="0 0 -1"/>' for i in range(len(geoms)))
    sensors = "".join(f'<rangefinder site="s{i}"/><framepos objtype="site" objname="s{i}"/>' for i in range(len(geoms)))
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><asset><material name="clear" rgba="1 1 1 0"/>
      <material name="red" rgba="1 0 0 1"/><hfield name="ramp" nrow="2" ncol="2" size="1 1 .5 .3" elevation="0 1 0 1"/>
      <mesh name="funnel" vertex="-1 -1 0  1 -1 0  1 1 0  -1 1 0  -1 -1 1  1 -1 1  1 1 1  -1 1 1  0 0 .2"
        face="0 2 1  0 3 2  0 1 5  0 5 4  1 2 6  1 6 5  2 3 7  2 7 6  3 0 4  3 4 7  4 5 8  5 6 8  6 7 8  7 4 8"/>
      </asset><worldbody>{placed}<body>{sites}</body></worldbody><sensor>{sensors}</sensor></mujoco>""")
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    np.testing.assert_allclose(jw.Scene.from_mujoco(model).build().sensordata, data.sensordata, atol=1e-4)


@pytest.mark.parametrize(
    ("lens", "pixel"),
    [
        ('sensorsize=".008 .006" focal=".004 .005"', (60, 20)),
        ('sensorsize=".008 .006" focal=".004 .005" principal=".001 .0005"', (50, 15)),
        ('projection="orthographic" fovy="2"', (55, 24)),
    ],
)
def test_a_camera_draws_a_ball_where_its_lens_projects_it(lens, pixel):
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><worldbody><geom size=".06" pos=".5 .2 0"/>
      <camera name="eye" pos="0 0 1" resolution="80 60" {lens}/></worldbody></mujoco>""")
    image = jw.capture(jw.Scene.from_mujoco(model).build(1), "eye", 80, 60)
    np.testing.assert_allclose(np.mean(np.nonzero(image.shape[0] >= 0), 1)[::-1] + 0.5, pixel, atol=0.5)
    assert image.depth.min() == pytest.approx(0.948, abs=0.01)


def urdf(tmp_path, content):
    (path := tmp_path / "robot.urdf").write_text(f'<robot name="robot">{content}</robot>')
    return jw.Scene.from_file(path)


def test_a_urdfs_effort_bounds_its_actuators_and_an_impossible_inertia_is_evened_out(tmp_path):
    with pytest.warns(jw.UnsupportedFeatureWarning, match=r"no solid has \(disc\)"):
        scene = urdf(
            tmp_path,
            """<link name="base"/><link name="disc"><inertial><mass value="1"/>
            <inertia ixx="-1" iyy="1" izz="1"/></inertial></link>
            <joint name="spin" type="revolute"><parent link="base"/><child link="disc"/><axis xyz="0 0 1"/>
            <limit lower="-3" upper="3" effort="2" velocity="1"/></joint>""",
        )
    scene.add_actuator("servo", "spin", "position", kp=100)
    assert jw.step(scene.build().actuators.set(control=2.0), 50).qvel[0] == pytest.approx(2 * 50 * scene.dt, rel=0.01)
    with pytest.raises(jw.ModelError, match="has no <link>"):
        urdf(tmp_path, "")


@pytest.mark.parametrize("corner", ["{}", "{}//1"])
def test_convex_parts_that_touch_stay_apart(tmp_path, corner):
    text = "vn 0 0 1\n"
    for i, (x, z) in enumerate(((0, 0), (2, 0), (2, 2))):
        text += f"o part{i}\n" + "".join(f"v {x + a} {b} {z + c}\n" for a in (-1, 1) for b in (-1, 1) for c in (-1, 1))
        for face in ((1, 2, 4, 3), (5, 7, 8, 6), (1, 5, 6, 2), (3, 4, 8, 7), (1, 3, 7, 5), (2, 6, 8, 4)):
            text += "f " + " ".join(corner.format(8 * i + vertex) for vertex in face) + "\n"
    (tmp_path / "step.obj").write_text(text)
    scene = urdf(
        tmp_path, '<link name="l"><collision><geometry><mesh filename="step.obj"/></geometry></collision></link>'
    )
    assert [len(shape.vertices) for shape in scene.shapes] == [8] * 3


def test_a_save_keeps_the_files_mode_and_clears_only_what_a_dead_process_left(tmp_path):
    scene, path = jw.Scene(), tmp_path / "private.npz"
    scene.add_body("ball", jw.Sphere(0.1))
    path.touch(0o600)
    dead = int(subprocess.check_output([sys.executable, "-c", "import os; print(os.getpid())"]))
    left, busy = (tmp_path / f".{zlib.crc32(node().encode())}.{pid}.0.unfinished" for pid in (dead, os.getpid()))
    left.touch()
    busy.touch()
    jw.save(path, scene.build(2))
    assert path.stat().st_mode & 0o777 == 0o600 and set(tmp_path.iterdir()) == {path, busy}


def test_a_delay_reaches_no_further_back_than_its_samples():
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><body><joint name="j"/><geom size=".1"/></body>
      </worldbody><actuator><motor joint="j" delay=".1" nsample="3"/></actuator></mujoco>""")
    data = mujoco.MjData(model)
    data.ctrl = 1
    mujoco.mj_step(model, data, 10)
    ours = jw.step(jw.Scene.from_mujoco(model).build().actuators.set(control=1), 10)
    assert data.qvel[0] > 0 and ours.qvel[0] == pytest.approx(data.qvel[0], rel=1e-4)
