"""Off, waiting, attached and broken, and the captures between them."""

from itertools import permutations

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import G, length, run, same, watch, world

import jointwise as jw

rewirable_or_not = pytest.mark.parametrize("rewirable", [False, True])


def make_scene(rewirable=False, **joint):
    scene = jw.Scene(dt=1 / 60)
    for name, kind, x in (("a", "dynamic", 1), ("b", "static", 0), ("c", "dynamic", 2), ("d", "static", 3)):
        scene.add_body(name, type=kind, position=(x, 0, 5), mass=10, inertia=(1, 1, 1))
    scene.add_joint("joint", **({"body_a": "a", "body_b": "b", "rewirable": rewirable} | joint))
    return scene


def status(worlds):
    joint = worlds.joints["joint"]
    states = [name for name in ("attached", "waiting", "broken") if getattr(joint, "is_" + name)]
    return " and ".join(states) or "off"


def assert_holds_its_pose(worlds, body="a"):
    end = run(worlds, 0.5)
    assert status(end) == "attached"
    np.testing.assert_allclose(end.bodies[body].position, worlds.bodies[body].position, atol=1e-5)
    np.testing.assert_allclose([end.joints.linear_offset, end.joints.angular_offset], 0, atol=1e-5)


def test_a_name_a_handle_and_a_number_give_the_same_joint():
    scene = make_scene(body_a=None, body_b=None)
    worlds, a, b = scene.build(), scene.bodies["a"], scene.bodies["b"]
    by_name = worlds.joints["joint"].set(body_a="a", body_b="b")
    assert same(by_name, worlds.joints[scene.joints["joint"]].set(body_a=a, body_b=b))
    assert same(by_name, worlds.joints["joint"].set(body_a=0, body_b=1))
    assert same(by_name, worlds.joints["joint"].attach(a, b))
    assert scene.joints["joint"].set(body_a=a).body_a == a
    assert_holds_its_pose(by_name)


def test_the_former_a_has_no_say():
    worlds = make_scene(True).build().joints["joint"].set(body_a="c")
    assert_holds_its_pose(worlds.bodies["a"].set(enabled=False), "c")
    assert float(run(worlds, 1).bodies["a"].linear_velocity[2]) == pytest.approx(-G, rel=1e-5)


@rewirable_or_not
@pytest.mark.parametrize("body", "ab")
def test_a_joint_waits_for_its_bodies(rewirable, body):
    scene = make_scene(rewirable)
    scene.bodies[body].set(enabled=False)
    worlds = run(scene.build(), 0.2)
    assert status(worlds) == "waiting"
    for view, name, enabled, expected in (
        ("joints", "joint", False, "off"),
        ("joints", "joint", True, "waiting"),
        ("bodies", body, True, "waiting"),
    ):
        worlds = getattr(worlds, view)[name].set(enabled=enabled)
        assert status(worlds) == expected
    worlds = worlds.bodies["a"].set(position=(4, 4, 4), rotation=(0.6, 0.8, 0, 0))
    assert status(jw.step(worlds)) == "attached"
    assert_holds_its_pose(worlds)


@rewirable_or_not
def test_a_body_that_is_disabled_and_comes_back_between_two_steps_is_not_pulled_back(rewirable):
    worlds = make_scene(rewirable).build().bodies["a"].set(enabled=False)
    assert_holds_its_pose(worlds.bodies["a"].set(enabled=True, position=(7, 0, 0)))


@rewirable_or_not
@pytest.mark.parametrize("order", list(permutations(["a", "b", "joint"])), ids="-".join)
def test_things_are_disabled_and_enabled_in_any_order(rewirable, order):
    def switch(worlds, name, enabled):
        return (worlds.joints if name == "joint" else worlds.bodies)[name].set(enabled=enabled)

    worlds = make_scene(rewirable, break_force=1e6).build().bodies["b"].set_body_type("dynamic")
    worlds = worlds.bodies["b"].apply_impulse((0, 30, 0))
    for name in order:
        before = switch(run(worlds, 0.1), name, False)
        worlds = run(before, 0.5)
        assert not (worlds.joints.just_broke | worlds.joints.is_broken | worlds.joints.is_attached).any()
        gained = np.outer(worlds.bodies.enabled[:2], (0, 0, -G / 2))
        np.testing.assert_allclose(
            (worlds.bodies.linear_velocity - before.bodies.linear_velocity)[:2], gained, atol=1e-4
        )
    for name in order:
        worlds = switch(worlds, name, True)
    assert_holds_its_pose(worlds.bodies["b"].set_body_type("static"))


@pytest.mark.parametrize(
    "rearm",
    [
        lambda joint: joint.refresh_frames(),
        lambda joint: joint.set(enabled=False).joints["joint"].set(enabled=True),
        lambda joint: joint.set(type="6dof"),
        lambda joint: joint.set(body_b="d"),
        lambda joint: joint.set(body_a=None).joints["joint"].set(body_a="a"),
        lambda joint: joint.attach("a", "b"),
    ],
)
def test_each_way_of_rearming_holds_the_current_pose(rearm):
    broken = run(make_scene(True, break_force=90).build().bodies["a"].set(torque=(1, 2, 3)), 0.5)
    stronger = run(broken.joints["joint"].set(break_force=np.inf).bodies["a"].set(enabled=False), 0.1)
    stronger = run(stronger.bodies["a"].set(enabled=True), 0.1)
    assert status(stronger) == "broken"
    mended = rearm(stronger.joints["joint"])
    assert status(mended) == "attached"
    assert same(mended._data.bodies, stronger._data.bodies)
    assert_holds_its_pose(mended.bodies["a"].set(linear_velocity=0, angular_velocity=0))


@rewirable_or_not
def test_a_moved_frame_waits_for_the_next_capture(rewirable):
    worlds = make_scene(rewirable, type="hinge", anchor=(0, 0, 5), axis=(0, 1, 0)).build()
    moved = run(worlds.joints["joint"].set(anchor=(1, 1, 6), axis=(1, 0, 0)), 0.3)
    assert same(moved._data.bodies, run(worlds, 0.3)._data.bodies)
    assert moved.joints["joint"].position > 0.3
    by_command = moved.joints["joint"].refresh_frames()
    by_waiting = moved.bodies["b"].set(enabled=False).bodies["b"].set(enabled=True)
    assert float(by_command.joints["joint"].position) == pytest.approx(0, abs=1e-6)
    for start in (by_command, by_waiting):
        end, path = watch(start, 1, lambda w: w.bodies["a"].position)
        assert np.ptp(path[:, 0]) < 1e-5 < 0.5 < np.ptp(path[:, 1])
        assert np.ptp(length(path - (1, 1, 6))) < 1e-4
        # That capture used the written pose up, so the frame travels with A again.
        np.testing.assert_allclose(end.bodies["a"].set(position=path[-1] + 1).joints.anchor[0], (2, 2, 7), atol=1e-4)


def test_a_new_a_starts_with_its_own_anchor_and_the_last_one_keeps_its_copy():
    worlds = make_scene(True, type="hinge", anchor=(1, 0, 6), axis=(0, 1, 0)).build().joints["joint"].detach()
    assert status(worlds) == "off"
    joint = worlds.bodies["a"].set(position=(1, 1, 5), rotation=(0, 0, 0, 1)).joints["joint"]
    for body, anchor, axis in (("a", (1, 1, 6), (0, -1, 0)), ("c", (2, 0, 5), (0, 1, 0))):
        again = joint.attach(body).joints["joint"]
        np.testing.assert_allclose([again.anchor, again.axis], [anchor, axis], atol=1e-6)
    spare = make_scene(body_a=None, anchor=(0, 0, 9)).build().joints["joint"]
    np.testing.assert_allclose(spare.attach("c").joints["joint"].anchor, (0, 0, 9))
    np.testing.assert_allclose(joint.attach("a").joints["joint"].set(body_a="c").joints.anchor[0], (1, 1, 6), atol=1e-6)


@rewirable_or_not
@pytest.mark.parametrize("kind", jw.JOINT_TYPES)
def test_a_joint_between_bodies_that_cannot_move_does_nothing(rewirable, kind):
    worlds = make_scene(rewirable, type=kind, break_force=0, motor_speed=1, max_motor_force=5).build()
    end = run(worlds.bodies["a"].set(type="kinematic", linear_velocity=(0, 1, 0)), 1)
    assert status(end) == "attached"
    assert all(np.isfinite(x).all() for x in jax.tree.leaves([end._data.bodies, end._data.joint_state]))
    np.testing.assert_allclose(end.bodies["a"].position, (1, 1, 5), atol=1e-5)
    assert not end.joints.force.any()
    # It has kept its frames.
    back = run(end.bodies["a"].set(type="dynamic", linear_velocity=0).joints["joint"].set(break_force=np.inf), 1)
    assert float(back.bodies["a"].position[1]) == pytest.approx(0, abs=1e-4)


OPERATIONS = [
    lambda w, where: w.joints["joint"].attach("c", "a", anchor=(1.5, 0, 5), where=where),
    lambda w, where: w.joints["joint"].attach("a", where=where),
    lambda w, where: w.joints["joint"].detach(where=where),
    lambda w, where: w.joints["joint"].refresh_frames(where=where),
    lambda w, where: w.joints["joint"].set(type="hinge", axis=(0, 1, 0), break_force=np.inf, where=where),
    lambda w, where: w.joints["joint"].set(type="ball", break_force=50, where=where),
    lambda w, where: w.joints["joint"].set(enabled=~w.joints["joint"].enabled, where=where),
    lambda w, where: w.bodies["a"].set(enabled=~w.bodies["a"].enabled, where=where),
    lambda w, where: w.bodies["a"].set_body_type("static", where=where),
]
JITTED = [jax.jit(operation) for operation in OPERATIONS]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(JITTED), st.lists(st.booleans(), min_size=3, max_size=3)), max_size=8))
def test_each_world_goes_its_own_way_through_any_operations(program):
    worlds = make_scene(True).build(3)
    alone = [worlds] * 3  # Each is three copies of one world's history.
    for operation, where in program:
        changed = operation(worlds, np.array(where))
        kept = ~np.array(where)
        assert same(world(changed, kept), world(worlds, kept))
        worlds = run(changed, 0.1)
        alone = [run(operation(one, np.full(3, where[i])), 0.1) for i, one in enumerate(alone)]
        assert worlds.joints.gap.max() < 1e-3
    for i, one in enumerate(alone):
        assert same(world(worlds, i), world(one, 0))
    assert all(operation._cache_size() <= 1 for operation in JITTED)
