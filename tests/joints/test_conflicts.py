"""Loops at singular poses, and constraints that cannot be met."""

import numpy as np
import pytest
from rigs import length, run, watch

import jointwise as jw
from jointwise import testing

GHOST = {"collision_type": 0, "collision_affinity": 0}


def directions(count):
    vectors = np.random.default_rng(0).normal(size=(count, 3))
    return vectors / length(vectors)[:, None]


@pytest.fixture(scope="module")
def arm():
    """Three hinges, stretched out, and a tip that is welded to a target."""
    scene, above = jw.Scene(dt=0.002), None
    scene.add_body("target", type="kinematic", position=(0.8, 0, 0))
    for i, axis in enumerate([(0, 0, 1), (0, 1, 0), (0, 1, 0)]):
        place = (max(0.4 * i - 0.2, 0), 0, 0)
        scene.add_body(f"link{i}", jw.Box((0.2, 0.04, 0.04), **GHOST), position=place)
        scene.add_joint(f"hinge{i}", "hinge", f"link{i}", above, anchor=(0.4 * (i == 2), 0, 0), axis=axis, damping=1)
        above = f"link{i}"
    scene.add_joint("weld", "fixed", "link2", "target", anchor=(0.8, 0, 0))
    return scene.build(32)


@pytest.mark.parametrize("kind", ["fixed", "ball"])
@pytest.mark.parametrize("far", [0.01, 0.2, 2])
def test_a_target_out_of_reach_ends_in_a_steady_compromise(arm, kind, far):
    worlds = arm.joints["weld"].set(type=kind)
    worlds = run(worlds.bodies["target"].set(position=np.array([0.8, 0, 0]) + far * directions(32)), 3)
    worlds, (places, forces) = watch(worlds, 0.1, lambda worlds: (worlds.bodies.position, worlds.joints.force))
    assert length(places - places[0]).max() < 1e-3
    assert length(forces).max() < 1e4  # The arm weighs 75 N.
    assert worlds.joints.gap[:, :3].max() < 1e-3
    if kind == "ball":
        beyond = np.maximum(length(worlds.bodies["target"].position) - 0.8, 0)
        np.testing.assert_allclose(worlds.joints["weld"].gap, beyond, atol=0.003 + 0.01 * far)


def test_a_target_that_moves_out_of_reach_flings_nothing(arm):
    worlds = arm.bodies["target"].set(linear_velocity=0.2 * directions(32))
    assert length(watch(worlds, 1, lambda worlds: worlds.bodies.linear_velocity)[1]).max() < 1


@pytest.mark.parametrize("stop", ["joint", "tendon"])
def test_a_jam_against_two_limits_builds_up_no_load_and_flings_nothing_when_it_ends(stop):
    """A telescope with a light middle is pulled on past its length, for up to two seconds, and then let go."""
    scene = jw.Scene(gravity=(0, 0, 0))
    scene.add_body("target", type="kinematic", linear_velocity=(0.3, 0, 0))
    for name, above, mass in (("middle", None, 0.1), ("end", "middle", 20)):
        scene.add_body(name, jw.Sphere(0.1, **GHOST), mass=mass)
        scene.add_joint(name, "slider", name, above, limits=(-1, 0.01), enable_limits=stop == "joint")
        if stop == "tendon":
            scene.add_tendon(name, {name: 1}, limits=(-1, 0.01))
    scene.add_joint("grip", "fixed", "end", "target")
    early = run(scene.build(1), 0.25)
    late = run(early, 1.75)
    assert length(late.joints["grip"].force) < 1.01 * length(early.joints["grip"].force)
    speeds = watch(late.joints["grip"].set(enabled=False), 0.25, lambda worlds: worlds.bodies.linear_velocity)[1]
    assert length(speeds).max() < 0.31


def test_welding_two_links_of_a_swinging_chain_adds_no_energy():
    scene = jw.Scene()
    for i in range(4):
        scene.add_body(f"link{i}", jw.Sphere(0.1), position=(0.4 * i, 0, 1), mass=1 + i)
        ends = f"link{i}", f"link{i - 1}" if i else None
        scene.add_joint(f"joint{i}", "ball" if i else "hinge", *ends, anchor=(0.4 * i - 0.2, 0, 1), axis=(0, 1, 0))
    scene.add_joint("lock", "fixed")
    worlds = run(scene.build(48).bodies["link3"].apply_impulse(6 * directions(48)), 2)
    worlds = worlds.joints["lock"].attach(np.zeros(48, int), 1 + np.arange(48) % 3)
    energies, gaps = watch(worlds, 4, lambda worlds: (testing.energy(worlds), worlds.joints.gap))[1]
    assert (energies - np.asarray(testing.energy(worlds))).max() < 3  # Of some 100 J, as without the weld.
    # The motion is chaotic. In one world in fifty the chain cracks like a whip, and opens further for that one step.
    assert gaps.max() < 0.01 and np.minimum(gaps[1:], gaps[:-1]).max() < 3e-3


def test_a_parallelogram_is_cranked_through_its_flat_poses():
    scene = jw.Scene(dt=0.002)
    scene.add_body("bar", jw.Box((0.2, 0.01, 0.01), **GHOST), position=(0.2, 0, 0.2))
    for name, x in (("left", 0), ("right", 0.4)):
        scene.add_body(name, jw.Box((0.01, 0.01, 0.1), **GHOST), position=(x, 0, 0.1))
        scene.add_joint(name, "hinge", name, anchor=(x, 0, 0), axis=(0, 1, 0))
        scene.add_joint("top_" + name, "hinge", "bar", name, anchor=(x, 0, 0.2), axis=(0, 1, 0))
    speeds = np.linspace(2, 20, 16)
    worlds = scene.build(16).joints["left"].set(max_motor_force=50, motor_speed=speeds)
    worlds, gaps = watch(worlds, 5, lambda worlds: worlds.joints.gap)
    assert gaps.max() < 2e-4
    np.testing.assert_allclose(worlds.joints["left"].position, 5 * speeds, rtol=2e-3)


def test_a_target_that_jumps_far_tears_no_joint_of_the_arm(arm):
    worlds = arm.bodies["target"].set(position=np.array([0.8, 0, 0]) + 0.5 * directions(32))
    assert watch(worlds, 0.2, lambda worlds: worlds.joints.gap[:, :3])[1].max() < 2e-3


def test_links_that_a_loop_holds_inside_each_other_do_not_pull_ever_harder():
    """The position pass cannot part them. Its pull adds inertia to the light ones, which then take more to move."""
    scene, random = jw.Scene(dt=0.002), np.random.default_rng(0)
    for i, (name, above) in enumerate({"base": None, "first": "base", "second": "first"}.items()):
        place = (0.1 * (i == 2), 0.3 * (i == 1), 0)
        scene.add_body(name, jw.Box((0.1, 0.1, 0.1)), position=place, mass=0.05 if i else 3)
        scene.add_joint(name, "ball", name, above, anchor=(0.05 * i, 0.15, 0.1 * i), axis=random.normal(size=3))
    scene.add_joint("loop", "ball", "base", None, anchor=(0.2, 0, 0))
    worlds = scene.build(256).joints.set(
        type=random.integers(4, size=(256, 4)), enable_limits=random.random((256, 4)) < 0.5
    )
    forces = watch(worlds.bodies.set(angular_velocity=random.normal(size=(256, 3, 3))), 0.2, lambda w: w.joints.force)[
        1
    ]
    assert abs(forces).max() < 1e4
