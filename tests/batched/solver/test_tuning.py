"""What the solver's tuned constants are for, where no other test shows it. benchmarks/ablate.py has the whole list."""

import runpy
from pathlib import Path

import jax
import mujoco
import numpy as np
import pytest
from rigs import run, watch

import jointwise as jw
from jointwise import _tuning, testing

ROOT = Path(__file__).parents[3]


def imported(text, count=1, **options):
    return jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(f"<mujoco>{text}</mujoco>"), **options).build(count)


@pytest.fixture(scope="module")
def balls():
    scene = jw.Scene(dt=1 / 120, gravity=(0, 0, 0))
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("ball", jw.Sphere(0.1), position=(0, 0, 0.1), mass=1)
    scene.add_body("other", jw.Sphere(0.1), position=(5, 0, 1), mass=100)
    return scene.build(1)


def height(worlds):
    return worlds.bodies["ball"].position[0, 2]


def test_a_deep_overlap_is_removed_at_a_bounded_speed(balls):
    assert height(jw.step(balls.bodies["ball"].set(position=(0, 0, -0.5)))) == pytest.approx(-0.5 + 5 / 120, abs=1e-4)


def test_a_slight_overlap_is_left_alone(balls):
    assert height(run(balls.bodies["ball"].set(position=(0, 0, 0.0997)), 1)) == pytest.approx(0.0997, abs=1e-6)


def test_a_ball_that_is_knocked_into_the_ground_does_not_sink_in(balls):
    worlds = balls.bodies["ball"].set(position=(0, 0, 0.102))
    worlds = worlds.bodies["other"].set(position=(0, 0, 0.302), linear_velocity=(0, 0, -1))
    assert watch(worlds, 0.1, height)[1].min() > 0.099


def test_a_very_slow_impact_does_not_bounce(balls):
    worlds = balls.shapes.set(restitution=1).bodies["ball"].set(position=(0, 0, 0.101), linear_velocity=(0, 0, -0.005))
    assert height(run(worlds, 1)) == pytest.approx(0.1, abs=1e-4)


ARM = """<option gravity="0 0 0"/><compiler angle="radian"/><worldbody><body name="arm" euler=".3 .5 .7">
  <joint range="-3 1"/><geom size=".1" pos=".2 0 0"/></body></worldbody>"""


def test_a_limit_that_is_barely_passed_is_left_alone():
    assert run(imported(ARM, 16, soft_contacts=False).set_state([1.00005]), 1).qpos[0, 0] == pytest.approx(
        1.00005, abs=1e-5
    )


def test_a_body_that_is_turned_off_its_hinge_takes_the_general_step():
    worlds = imported(ARM, 16, soft_contacts=False)
    turned = worlds.bodies["arm"].set(
        rotation=jw.spatial.multiply(worlds.bodies["arm"].rotation, np.float32([0.96, 0.28, 0, 0]))
    )
    assert worlds.on_fast_path.all() and not turned.on_fast_path.any()


LINKAGE = """<option gravity="0 0 0"/><default><joint axis="0 1 0" armature=".001"/>
  <geom size=".02" contype="0" conaffinity="0"/></default>
  <worldbody><body><joint name="crank"/><geom pos="0 0 .1"/><body pos="0 0 .2"><joint/><geom pos=".3 0 .2"/>
  <site name="left" pos=".6 0 .4"/></body></body>
  <body pos=".6 0 0"><joint/><geom pos="0 0 .3"/><site name="right" pos="0 0 .6"/></body></worldbody>
  <equality><connect site1="left" site2="right"/><connect site1="left" site2="right"/></equality>
  <actuator><velocity joint="crank" kv="10"/></actuator>"""


def test_a_fast_linkage_with_redundant_rows_stays_on_the_compiled_step():
    speeds = np.array([5, 20, 40, 60, 80])
    worlds = run(imported(LINKAGE, 5).actuators.set(control=speeds[:, None]), 0.2)
    end, fast = watch(worlds, 1, lambda worlds: worlds.on_fast_path)
    assert fast.all()
    np.testing.assert_allclose((end.qpos - worlds.qpos)[:, 0], speeds, rtol=0.05)


def test_adhesion_holds_across_a_hairline_gap():
    ceiling = '<geom type="box" size="1 1 .1" pos="0 0 1.2"/>'
    ball = '<body name="ball" pos="0 0 .9999"><freejoint/><geom size=".1" mass="1"/></body>'
    sticks = '<actuator><adhesion body="ball" ctrlrange="0 1" gain="30"/></actuator>'
    worlds = imported(f"<worldbody>{ceiling}{ball}</worldbody>{sticks}", soft_contacts=False)
    assert height(run(worlds.actuators.set(control=1), 0.5)) == pytest.approx(1, abs=1e-3)


def test_a_car_that_starts_past_its_stops_rises_gently():
    scene = jw.Scene(dt=1 / 60)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_car(scene.add_body("car", jw.Box((2, 0.9, 0.4)), position=(0, 0, 0.41), mass=1500), wheel_radius=0.5)
    worlds = scene.build(1).cars.set(suspension_range=(0.6, 0.7), suspension_frequency=0)
    heights = watch(worlds, 2, lambda worlds: worlds.bodies["car"].position[0, 2])[1]
    assert np.diff(heights).max() * 60 < 0.55 and heights[-1] > 0.69


def test_a_ball_that_is_forced_into_the_ground_builds_up_no_load():
    scene = jw.Scene(dt=1 / 120)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("ball", jw.Sphere(0.5), position=(0, 0, 0.5), mass=1)
    scene.add_body("press", type="kinematic", linear_velocity=(0, 0, -0.2))
    scene.add_joint("grip", "fixed")
    worlds = scene.build().joints["grip"].attach("ball", "press")
    forces = watch(worlds, 2, lambda worlds: worlds.bodies["ball"].contact_force[2])[1]
    assert forces[-1] == pytest.approx(forces[120], rel=0.01)


def test_an_arm_at_rest_keeps_its_bits():
    elbow = '<body pos=".3 0 0" euler="4 5 0"><joint axis="3 1 1"/><geom size=".1" pos=".2 0 0"/></body></body>'
    start = imported(ARM.replace("</body>", elbow), 64).set_state(np.random.default_rng(0).uniform(-3, 1, (64, 2)))
    first = jw.step(start)
    later = jw.step(first, 1000)
    np.testing.assert_array_equal(later.bodies.rotation, first.bodies.rotation)
    assert not any(np.isnan(array).any() for array in jax.tree.leaves(later))


def test_a_slow_wobble_keeps_its_energy():
    wobbling = '<body pos=".3 0 0"><joint axis="0 1 0"/><geom size=".03" pos=".2 0 0"/></body>'
    hub = f'<body><joint/><geom size=".1" pos=".05 0 0" mass="3"/>{wobbling}</body>'
    worlds = imported(f'<option gravity="0 0 0"/><worldbody>{hub}</worldbody>').set_state([0, 0.1], [40, 0])
    assert abs(testing.energy(run(worlds, 10)) / testing.energy(worlds) - 1) < 3e-4


def test_a_body_that_is_spun_up_within_a_step_turns_by_a_bounded_angle(balls):
    spun = jw.step(balls.bodies["other"].set(torque=(0, 0, 1e5)))
    np.testing.assert_allclose(spun.bodies["other"].rotation[0], [np.cos(0.75), 0, 0, np.sin(0.75)], atol=1e-4)


def test_an_arm_that_turns_by_radians_in_a_step_takes_the_general_step():
    worlds = imported(ARM, 16, soft_contacts=False).joints.set(enable_limits=False).set_state(qvel=[1000])
    assert not worlds.on_fast_path.any()
    assert jw.step(worlds).qpos[0, 0] == pytest.approx(2, rel=0.02)


def test_a_light_joint_that_a_heavy_one_nudges_into_its_limit_stops_there():
    """They are geared together, and at rest when the step starts."""
    scene = jw.Scene(dt=0.01, gravity=(0, 0, 0))
    for y, (name, mass) in enumerate({"light": 1, "heavy": 1000}.items()):
        scene.add_body(name, jw.Sphere(0.1), position=(0, y, 0), mass=mass)
        scene.add_joint(name, "slider", name, None, limits=(-1, 0.0005), enable_limits=name == "light")
    scene.add_tendon("gears", {"light": 1, "heavy": -1}, limits=(0, 0))
    end = jw.step(scene.build().bodies["heavy"].set(force=(2e4, 0, 0)))
    np.testing.assert_allclose(end.joints.position, 0.0005, atol=1e-5)


def test_a_ball_that_is_knocked_to_the_end_of_its_rope_stops_there():
    scene = jw.Scene(dt=1 / 120, gravity=(0, 0, 0))
    scene.add_body("ball", jw.Sphere(0.1), position=(0.995, 0, 0), mass=1)
    scene.add_body("other", jw.Sphere(0.1), position=(0.795, 0, 0), mass=1, linear_velocity=(4, 0, 0))
    scene.add_site("top", scene.add_body("hook", type="static"))
    scene.add_site("eye", "ball")
    scene.add_tendon("rope", path=["top", "eye"], limits=(0, 1))
    assert watch(scene.build(), 0.1, lambda worlds: worlds.bodies["ball"].position[0])[1].max() < 1.001


def test_the_list_of_ablations_is_whole_and_its_tests_exist(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    script = runpy.run_path(str(ROOT / "benchmarks" / "ablate.py"))
    assert sorted(script["ABLATIONS"]) == sorted(filter(str.isupper, vars(_tuning)))
    for _, test in script["ABLATIONS"].values():
        file, name = test.split("::")
        assert f"def {name}" in (ROOT / "tests" / file).read_text(encoding="utf-8")


def test_a_limit_just_beyond_a_cranks_reach_yields_and_the_loop_stays_closed():
    scene, tip = jw.Scene(gravity=(0, 0, 0)), 0.2 * np.array([np.cos(0.3), np.sin(0.3), 0])
    end = np.array([tip[0] + np.sqrt(0.5**2 - tip[1] ** 2), 0, 0])
    for name, place in (("crank", tip / 2), ("rod", (tip + end) / 2), ("piston", end)):
        scene.add_body(name, position=place)
    scene.add_joint("piston", "slider", "piston", axis=(1, 0, 0), enable_limits=True)
    for name, ends, anchor in (("crank", [None], 0 * tip), ("rod", ["crank"], tip), ("rod", ["piston"], end)):
        scene.add_joint(f"{name} on {ends[0]}", "hinge", name, *ends, anchor=anchor, axis=(0, 0, 1))
    lower = 0.7 - end[0] + np.linspace(1e-3, 4e-3, 4)
    worlds = scene.build(4).joints["piston"].set(limits=np.stack([lower, np.ones(4)], -1))
    assert watch(run(worlds, 1), 1, lambda worlds: worlds.joints.gap)[1].max() < 2e-4


def test_a_needle_falls_at_any_angle_and_gains_no_energy():
    """Its true inertia about its own axis is below the rounding of the others. Even given that, it stays finite."""
    scene, turns = jw.Scene(dt=1 / 240), np.random.default_rng(0).normal(size=(1024, 4))
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("needle", jw.Capsule(1e-4, 0.5), position=(0, 0, 0.6))
    worlds = scene.build(1024).bodies["needle"].set(rotation=turns / np.linalg.norm(turns, axis=1, keepdims=True))
    assert (watch(worlds, 2, testing.energy)[1] / testing.energy(worlds)).max() < 1.05
    mass = scene.bodies["needle"].mass
    end = jw.step(worlds.bodies["needle"].set(inertia=mass * np.diag([1 / 12, 1 / 12, 5e-9])), 480)
    assert abs(end.bodies["needle"].position[:, 2]).max() < 0.5


def arm_energies(joint, fastest):
    """Of an arm whose motors are off, as shares of what it starts with."""
    link, random = '<geom type="capsule" size=".02" fromto="0 0 0 .3 0 0" contype="0"/>', np.random.default_rng(0)
    text = f"""<option timestep=".01" gravity="0 0 0"/><default><joint {joint}/></default><worldbody>
      <body><joint name="a"/>{link}<body pos=".3 0 0"><joint axis="0 1 0"/><joint/>{link}</body></body>
      </worldbody><actuator><motor joint="a"/></actuator>"""
    speeds = random.normal(size=(512, 3)) * np.geomspace(2, fastest, 512)[:, None]
    worlds = imported(text, 512).set_state(random.uniform(-1.4, 1.4, (512, 3)), speeds)
    return jw.rollout(worlds, 200, record=testing.energy)[1] / testing.energy(worlds)


@pytest.mark.parametrize("joint", ['damping="1e-4"', 'armature="1e-4"'])
def test_a_trace_of_damping_or_armature_does_not_let_a_robot_gain_energy(joint):
    assert arm_energies(joint, 15).max() < 1.05


def test_a_damped_robot_whose_velocity_terms_do_not_settle_is_not_flung():
    assert arm_energies('damping="0.01"', 60).max() < 3


def test_a_heavy_block_that_lands_on_light_cubes_stops_bobbing():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(), type="static")
    for i in range(5):
        scene.add_body(f"{i}", jw.Box((0.1, 0.1, 0.1)), position=(0, 0, 0.1 + 0.2 * i + 0.05 * (i == 4)), mass=1)
    worlds = scene.build(64).bodies["4"].set(mass=np.geomspace(200, 700, 64), linear_velocity=(0, 0, -1))
    speeds = watch(run(worlds, 2.5), 0.5, lambda worlds: worlds.bodies["4"].linear_velocity)[1]
    assert np.median(abs(speeds).max((0, 2))) < 0.015
