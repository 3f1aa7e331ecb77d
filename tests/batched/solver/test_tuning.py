"""What the solver's tuned constants are for, where no other test shows it. benchmarks/ablate.py has the whole list."""

import runpy
from pathlib import Path

import mujoco
import numpy as np
import pytest
from rigs import run, watch

import jointwise as jw
from jointwise import _tuning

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


def test_the_list_of_ablations_is_whole_and_its_tests_exist(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    script = runpy.run_path(str(ROOT / "benchmarks" / "ablate.py"))
    assert sorted([*script["ABLATIONS"], *script["UNPROVEN"]]) == sorted(filter(str.isupper, vars(_tuning)))
    for _, test in script["ABLATIONS"].values():
        file, name = test.split("::")
        assert f"def {name}" in (ROOT / "tests" / file).read_text(encoding="utf-8")
