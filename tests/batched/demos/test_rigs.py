import numpy as np
import pytest
from rigs import length, run, watch

import jointwise as jw
from jointwise._demos import DEMOS, rigs
from jointwise._demos.demo import fire


def play(name, seconds, record):
    """The demo's first world."""
    demo, strength = DEMOS[name], np.ones(1, np.float32)
    start = demo.start(demo.scene().build(1), strength)
    return watch(start, seconds, lambda w: record(w)[0], control=lambda w, _: demo.control(w, strength))[1]


def test_the_door_stops_at_both_limits():
    worlds = rigs.door().build(2).bodies["door"].apply_impulse([[0, 60, 0], [0, -60, 0]], (-8.9, 0, 1.45))
    _, angle = watch(worlds, 3, lambda w: w.joints["hinge"].position)
    np.testing.assert_allclose([angle[-1], angle.max(0)], [[1.92, 0]] * 2, atol=2e-3)
    assert angle.min() > -2e-3
    swung = play("door", 5, lambda w: w.joints["hinge"].position)
    np.testing.assert_allclose([swung.max(), swung[-1]], [1.92, 0], atol=2e-3)


def test_the_windmill_turns_a_thousand_times_without_drift():
    np.testing.assert_allclose(play("windmill", 2, lambda w: w.joints["axle"].velocity)[29:], np.pi / 2, rtol=1e-4)
    start = run(rigs.windmill().build(), 1)
    end = run(start, 4000)
    assert float(end.joints["axle"].position - start.joints["axle"].position) == pytest.approx(2000 * np.pi, abs=5e-3)
    np.testing.assert_allclose(end.bodies["rotor"].position, (-5.5, -0.3, 3.5), atol=1e-5)
    np.testing.assert_allclose(end.joints["axle"].angular_offset[1:], 0, atol=1e-5)


def degrees_outside_the_cone(offsets, swing_y, swing_z):
    """Along the line to the cone's centre, which is never less than the shortest way."""
    size = np.hypot(offsets[..., 2] / swing_y, offsets[..., 1] / swing_z)
    return np.degrees(length(offsets[..., 1:]) * (1 - 1 / np.maximum(size, 1)))


def test_the_chain_keeps_to_its_cones():
    offsets = play("chain", 10, lambda w: w.joints.angular_offset)
    assert np.degrees(np.abs(offsets[..., 2]).max()) > 30
    assert degrees_outside_the_cone(offsets[29:], *np.radians([60, 5])).max() < 2
    assert np.degrees(np.abs(offsets[29:, :, 0]).max()) < 12


def test_a_pushed_link_leans_as_far_as_its_cone_allows():
    worlds = rigs.chain(1).build(2).bodies["link0"].set(force=[[200, 0, 0], [0, 200, 0]], linear_damping=2)
    arm = np.asarray(run(worlds, 5).bodies["link0"].position) - (-2, 0, 5)
    np.testing.assert_allclose(np.degrees(np.arctan2(arm[:, :2], -arm[:, 2:])), [[60, 0], [0, 5]], atol=0.1)


def test_the_patrol_goes_from_stop_to_stop():
    offset = play("patrol", 6, lambda w: w.bodies["platform"].position) - (1.5, 0, 0.35)
    np.testing.assert_allclose(offset[[119, 353], 0], [2, -2], atol=1e-3)
    assert np.abs(offset[:, 1:]).max() < 1e-5


def test_the_spring_rings_and_settles():
    height = play("spring", 10, lambda w: w.bodies["crate"].position)[:, 2]
    lows = 1 + np.flatnonzero((height[1:-1] < height[:-2]) & (height[1:-1] <= height[2:]))
    assert (lows[3] - lows[0]) / 3 / 60 == pytest.approx(1.6, rel=0.03)
    assert height.min() > 0.35
    assert height[-1] == pytest.approx(1.687, abs=0.01)


def test_the_wall_breaks_only_under_a_fast_projectile():
    worlds = run(rigs.wall().build(3), 5)
    worlds = fire(worlds, (8.5, -0.7, 1.75), np.outer([0, 2, 35], (0, 1, 0)), where=[False, True, True])
    events, heard, hit = jw.Events(), [], np.zeros(3, bool)
    events.on("break", lambda *call: heard.append(call))
    for _ in range(300):
        events.dispatch(worlds := jw.step(worlds))
        hit |= np.asarray(worlds.bodies["projectile0"].touching(["block1", "block2"])) != jw.NO_BODY
    jw.check(worlds)
    assert hit.tolist() == [False, True, True]
    assert worlds.joints.is_broken.any(-1).tolist() == [False, False, True]
    assert sorted(heard) == [(2, name) for name in worlds.joints.names if worlds.joints[name].is_broken[2]]
