import numpy as np
import pytest
from rigs import length, quaternion, rotation_of, run, watch
from scipy.spatial.transform import Rotation

import jointwise as jw
from jointwise._demos import games

SHAPES = {"capsule": jw.Capsule(0.3, 0.6), "box": jw.Box((0.3, 0.3, 0.9))}
COUNT = 8
either_shape = pytest.mark.parametrize("shape", SHAPES)
either_step = pytest.mark.parametrize("dt", [1 / 60, 1 / 240])


def course(shape="capsule", dt=1 / 60):
    """Ground, two blocks that are out of the way until they are placed, and a player that has landed."""
    scene = jw.Scene(dt=dt)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("block", jw.Box((5, 5, 0.5)), type="kinematic", position=(0, 0, -9))
    scene.add_body("second", jw.Box((5, 5, 0.5)), type="kinematic", position=(0, 0, -9))
    scene.add_character(scene.add_body("player", SHAPES[shape], position=(0, 0, 0.9), mass=70))
    return run(scene.build(COUNT), 0.1)


def each_world(*values):
    return np.array([values[i % len(values)] for i in range(COUNT)])


def told(worlds, **inputs):
    return worlds.characters["player"].set(**inputs)


def track(worlds):
    body, own = worlds.bodies["player"], worlds.characters["player"]
    return {
        "feet": body.position - np.array([0, 0, 0.9]),
        "velocity": body.linear_velocity,
        "floor": own.is_on_floor,
        "jumping": own.is_jumping,
        "falling": own.is_falling,
    }


def sloped(worlds, degrees, block="block"):
    """A ramp that rises from the ground at x = 1."""
    turn = Rotation.from_euler("y", -np.array(degrees, float)[:, None], degrees=True)
    return worlds.bodies[block].set(
        position=turn.apply((4.5, 0, -0.5)) + np.array([1, 0, 0]), rotation=quaternion(turn)
    )


@either_shape
def test_speeds_follow_their_accelerations_and_their_ellipse(shape):
    forward, sideways = each_world(1, 0, 1, -0.5, 7), each_world(0, 1, 1, 0, 0)
    end, seen = watch(told(course(shape), forward=forward, sideways=sideways), 1, track)
    root = np.sqrt(0.5)
    tops = each_world((6, 0, 0), (0, 4, 0), (6 * root, 4 * root, 0), (-3, 0, 0), (6, 0, 0))
    np.testing.assert_allclose(seen["velocity"][29:], np.broadcast_to(tops, (31, COUNT, 3)), atol=1e-3)
    np.testing.assert_allclose(seen["velocity"][14, :2], [(3, 0, 0), (0, 2, 0)], atol=1e-3)
    assert seen["floor"].all()
    assert np.abs(seen["feet"][..., 2]).max() < 1e-3
    slowing = told(end, forward=each_world(0, 0, 0, 0, -1), forward_deceleration=2, sideways=0)
    np.testing.assert_allclose(run(slowing, 0.25).bodies["player"].linear_velocity[::4, 0], [5.5, 3], atol=1e-3)


def test_it_goes_where_it_heads_and_stays_upright():
    yaws = np.linspace(-3, 3, COUNT)
    worlds = told(told(course(), heading_follows_yaw=each_world(True, False)), yaw=yaws, forward=1)
    end = run(worlds.bodies["player"].apply_angular_impulse((50, 50, 50)), 1)
    np.testing.assert_allclose(
        end.bodies["player"].linear_velocity[:, :2], 6 * np.stack([np.cos(yaws), np.sin(yaws)], 1), atol=1e-3
    )
    np.testing.assert_allclose(end.characters["player"].yaw, yaws, atol=1e-5)
    np.testing.assert_allclose(
        rotation_of(end.bodies["player"].rotation).as_rotvec(), np.outer(yaws * each_world(1, 0), (0, 0, 1)), atol=1e-5
    )


@either_step
def test_a_held_jump_peaks_at_its_height_and_needs_a_fresh_press(dt):
    def press(worlds, step):
        return told(worlds, jump=(step == 0) | each_world(True, False, True))

    _, seen = watch(told(course(dt=dt), jump_height=each_world(2, 2, 5)), 4, track, control=press)
    heights = seen["feet"][..., 2]
    np.testing.assert_allclose(heights.max(0)[[0, 2]], [2, 5], atol=0.01)
    assert 1 < heights[:, 1].max() < 1.2
    assert seen["velocity"][:, 2, 2].min() == pytest.approx(-7, abs=1e-4)
    assert (np.diff(seen["floor"], axis=0) != 0).sum(0).tolist() == [1] * COUNT
    assert (seen["floor"] + seen["jumping"] + seen["falling"] == 1).all()
    assert (seen["jumping"] == (seen["velocity"][..., 2] > 1e-4)).all()
    assert heights.min() > -1e-3


@either_shape
@either_step
def test_it_climbs_low_steps_and_not_high_ones(shape, dt):
    """The last two are a wall of two low bricks, and a flight of two stairs."""
    heights = np.array([0.15, 0.3, 0.15, 0.199, 0.22, 0.001, 0.15, 0.15])
    worlds = course(shape, dt).bodies["block"].set(position=np.outer(heights, (0, 0, 1)) + np.array([6, 0, -0.5]))
    worlds = worlds.bodies["second"].set(position=[(0, 0, -9)] * 6 + [(6, 0, 0.225), (6.3, 0, -0.2)])
    worlds = worlds.shapes["second"].set(half_extents=(5, 5, 0.075), where=np.arange(COUNT) == 6)
    end, seen = watch(told(worlds, forward=[1, 1, 0.2, 1, 1, 1, 1, 1], yaw=[0, 0, 0, 0.3, 0, 0, 0, 0]), 1.5, track)
    np.testing.assert_allclose(seen["feet"][-1, :, 2], [0.15, 0, 0.15, 0.199, 0, 0.001, 0, 0.3], atol=2e-3)
    assert (seen["feet"][-1, :, 0] > 1.3).tolist() == [True, False, True, True, False, True, False, True]
    assert seen["floor"].all()
    tangent_error = (6 * dt) ** 2 / (2 * 0.3)  # For one step, a round foot follows the tangent of an edge.
    assert (seen["feet"][..., 2].max(0) < seen["feet"][-1, :, 2] + 1e-3 + tangent_error).all()
    _, back = watch(told(end, forward=-1), 3, track)
    assert back["floor"].all()
    np.testing.assert_allclose(back["feet"][-1, :, 2], 0, atol=1e-3)


@either_shape
@either_step
def test_it_walks_up_and_down_slopes_and_stands_on_them_but_steep_ones_are_walls(shape, dt):
    degrees = np.array([10, 30, 45, 49, 51, 60, 80, 89])
    up, seen = watch(told(sloped(course(shape, dt), degrees), forward=0.7), 1, track)
    assert seen["floor"].all()
    assert (seen["feet"][-1, :4, 0] > 3).all()
    assert seen["feet"][:, 4:, 2].max() < 0.01
    stopped = run(told(up, forward=0), 0.5)
    assert length(run(stopped, 2).bodies["player"].position - stopped.bodies["player"].position).max() < 1e-3
    _, down = watch(told(stopped, forward=-1), 1.5, track)
    assert down["floor"].all()
    np.testing.assert_allclose(down["feet"][-1, :, 2], 0, atol=1e-3)


@either_step
def test_it_slides_off_a_steep_slope_whatever_it_does(dt):
    worlds = sloped(course(dt=dt), each_world(55, 70)).bodies["player"].set(position=(1.6, 0, 4.5))
    end = run(told(worlds, forward=each_world(0, 0, 1, 1)), 3)
    np.testing.assert_allclose(end.bodies["player"].position[:, 2], 0.9, atol=2e-3)


@either_shape
def test_it_moves_and_turns_with_a_platform(shape):
    velocity, spin = each_world((2, 1, 0), (0, 0, 3), (0, 0, -2), (0, 0, 0)), each_world(0, 0, 0, 1.0)
    worlds = course(shape).bodies["block"].set(position=(0, 0, 9.5)).bodies["player"].set(position=(3, 0, 10.9))
    worlds = run(worlds, 0.1).bodies["block"].set(linear_velocity=velocity, angular_velocity=np.outer(spin, (0, 0, 1)))
    end, seen = watch(worlds, 2, track)
    expected = np.stack([3 * np.cos(2 * spin), 3 * np.sin(2 * spin), 10 + 0 * spin], 1) + 2 * velocity
    np.testing.assert_allclose(seen["feet"][-1], expected, atol=2e-3)
    np.testing.assert_allclose(end.characters["player"].yaw, 2 * spin, atol=1e-3)
    assert seen["floor"].all()


def test_it_pushes_with_its_mass_times_its_acceleration_and_takes_a_kick():
    """A crate of 300 kg needs 1470 N, and one of 30 kg a tenth of that. The player has 840."""
    worlds = course().shapes["block"].set(half_extents=(1, 1, 0.5))
    worlds = worlds.bodies["block"].set(type="dynamic", position=(1.301, 0, 0.5), mass=each_world(300, 30))
    pushed = run(told(worlds, forward=1), 0.5).bodies["block"]
    np.testing.assert_allclose(pushed.linear_velocity[:2, 0], [0, 0.5 * (840 - 15 * 9.81) / 100], atol=0.1)
    _, seen = watch(course().bodies["player"].apply_impulse((-420, 0, 280)), 1.5, track)
    np.testing.assert_allclose([seen["feet"][-1, 0, 0], seen["feet"][:, 0, 2].max()], [-1.5, 0.8], atol=0.06)


def test_only_a_character_that_allows_it_is_pushed_by_another():
    scene = jw.Scene(dt=1 / 60)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_character(scene.add_body("player", SHAPES["capsule"], position=(0, 0, 0.9)), forward=1)
    scene.clone("player", "other ", (1, 0, 0)).characters["player"].set(forward=0, forward_deceleration=4)
    end = run(scene.build(2).characters["other player"].set(can_be_pushed=[True, False]), 2)
    assert end.bodies["other player"].position[0, 0] > 5
    np.testing.assert_allclose(end.bodies[1:].position[1, :, 0], [0.4, 1], atol=2e-3)


def test_the_enemy_blocks_the_player_until_it_is_shot():
    walking = told(games.patrol(games.enemy().build(3)), forward=1)
    worlds, positions = watch(walking, 2, lambda w: w.bodies[["enemy", "player"]].position[0, :, 0])
    assert (positions[:, 0] - positions[:, 1]).min() > 0.598
    np.testing.assert_allclose(positions[:, 0], -1.5 * np.arange(1, 121) / 60, atol=1e-5)
    before = worlds.bodies["enemy"]
    shot = games.shoot(told(worlds, forward=0), np.array([0, 350, 0]), np.array([True, False, False]))
    shot = shot.bodies["enemy"].apply_impulse((0, 350, 0), where=[False, True, False])
    np.testing.assert_allclose(
        shot.bodies["enemy"].linear_velocity - before.linear_velocity, np.outer([1, 0, 0], (0, 5, 0)), atol=1e-5
    )
    enemy = run(shot, 5).bodies["enemy"]
    assert length(enemy.linear_velocity[0]) < 1e-3
    assert length(enemy.position[0] - before.position[0]) > 1
    assert enemy.position[0, 2] < 0.5
    np.testing.assert_allclose(enemy.position[1:], [(-10.5, 0, 0.9)] * 2, atol=1e-5)


@either_shape
def test_far_from_the_origin_it_keeps_its_pace_over_lips_and_up_stairs(shape):
    """Rounding then decides on which side of an edge a ray falls. A box meets a skewed stair with one corner."""
    scene, random, far, count = jw.Scene(dt=1 / 60), np.random.default_rng(0), np.array([300, -200, 40]), 256
    scene.add_body("ground", jw.Box((50, 50, 0.5)), type="static", position=far - (0, 0, 0.5))
    scene.add_body("block", jw.Box((5, 5, 0.5)), type="kinematic", position=far - (0, 0, 9))
    scene.add_character(scene.add_body("player", SHAPES[shape], position=np.add(far, (0, 0, 0.9)), mass=70))
    heights = random.uniform(0, 0.002 if shape == "box" else 0.199, count)
    worlds = (
        run(scene.build(count), 0.1)
        .bodies["block"]
        .set(
            position=np.add(far, (6.7, 0, -0.5)) + np.outer(heights, (0, 0, 1)),
            rotation=quaternion(Rotation.from_euler("z", random.uniform(-0.3, 0.3, (count, 1)))),
        )
    )
    seen = watch(told(worlds, forward=10 ** random.uniform(-1, 0, count)), 6, track)[1]
    speeds = length(seen["velocity"][40:, :, :2])
    assert (speeds.min(0) / speeds.max(0)).min() > (0.7 if shape == "box" else 0.95)
