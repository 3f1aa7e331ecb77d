import jax.numpy as jnp
import numpy as np
import pytest
from rigs import HEADINGS, PLACEMENTS, G, length, run, watch

import jointwise as jw

ALONG = np.stack([np.cos(HEADINGS), np.sin(HEADINGS), 0 * HEADINGS], 1)
ACROSS = np.cross([0, 0, 1], ALONG)
grounds = pytest.mark.parametrize("ground", ["plane", "box"])


def on_ground(shape, height, dt=0.002, ground="plane", type="static", **material):
    scene = jw.Scene(dt=dt)
    floor = jw.Plane(**material) if ground == "plane" else jw.Box((20, 20, 0.5), position=(0, 0, -0.5), **material)
    scene.add_body("ground", floor, type=type)
    scene.add_body("body", shape.set(**material), position=(0, 0, height), mass=1)
    return scene


def the_box(**options):
    return on_ground(jw.Box((0.1, 0.1, 0.05)), 0.05, **options)


def sloped(worlds, degrees):
    return worlds.set(gravity=G * (np.sin(np.radians(degrees)) * ALONG - [0, 0, np.cos(np.radians(degrees))]))


@grounds
def test_a_box_sticks_below_its_friction_angle(ground):
    end = run(sloped(the_box(ground=ground).build(16), 25), 10)
    assert length(end.bodies["body"].position - np.array([0, 0, 0.05])).max() < 1e-4


@grounds
@pytest.mark.parametrize(("degrees", "acceleration"), [(28, 0.274658), (30, 0.657145)])
def test_a_box_slides_straight_downhill(ground, degrees, acceleration):
    box = run(sloped(the_box(ground=ground).build(16), degrees), 2).bodies["body"]
    np.testing.assert_allclose(length(box.linear_velocity) / 2, acceleration, rtol=0.01)
    assert np.abs((box.position * ACROSS).sum(1) / (box.position * ALONG).sum(1)).max() < np.radians(0.2)


def test_a_box_sticks_on_a_tilted_plane_far_from_the_origin():
    place = PLACEMENTS[1]
    scene = place.scene(0.002)
    scene.gravity = place.vector(G * np.sin(np.radians(25)), 0, -G * np.cos(np.radians(25)))
    scene.add_body("ground", jw.Plane(), type="static", **place.body(0, 0, 0))
    scene.add_body("box", jw.Box((0.1, 0.1, 0.05)), mass=1, **place.body(0, 0, 0.05)).set(linear_velocity=0)
    box = run(scene.build(), 10).bodies["box"]
    assert length(box.position - place.point(0, 0, 0.05)) < 1e-4
    np.testing.assert_allclose(box.contact_force, -np.array(scene.gravity), atol=0.005 * G)


@grounds
def test_friction_is_the_same_in_all_directions(ground):
    end = run(the_box(ground=ground).build(16).bodies["body"].set(linear_velocity=2 * ALONG), 1).bodies["body"].position
    distance = (end * ALONG).sum(1)
    np.testing.assert_allclose(distance, 0.407747, atol=0.003)
    assert np.ptp(distance) < 5e-4
    assert np.abs((end * ACROSS).sum(1)).max() < 5e-4


def slip(ball):
    return length(ball.linear_velocity + np.cross(ball.angular_velocity, [0, 0, -0.1]))


@grounds
def test_a_sphere_rolls_down_a_slope(ground):
    ball = run(sloped(on_ground(jw.Sphere(0.1), 0.1, ground=ground).build(16), 20), 1).bodies["body"]
    np.testing.assert_allclose(length(ball.linear_velocity), 2.396584, rtol=0.002)
    assert slip(ball).max() < 1e-3


def test_a_sliding_sphere_starts_to_roll():
    worlds = on_ground(jw.Sphere(0.1), 0.1, friction=0.2).build(16).bodies["body"].set(linear_velocity=2 * ALONG)
    assert slip(run(worlds, 0.288).bodies["body"]).min() > 0.01
    for seconds in (0.294, 1):
        ball = run(worlds, seconds).bodies["body"]
        np.testing.assert_allclose(length(ball.linear_velocity), 1.428571, rtol=0.002)
        assert slip(ball).max() < 1e-3


def test_slab_under_rolling_balls():
    scene = jw.Scene(dt=0.001, friction_mix="min")
    scene.add_body("ground", jw.Plane(friction=0.4), type="static")
    scene.add_body("slab", jw.Box((10, 10, 0.5), friction=0.8), position=(0, 0, 0.5), mass=10)
    for i, j in np.ndindex(5, 5):
        scene.add_body(f"ball{i}{j}", jw.Sphere(0.5, friction=0.8), position=(2 * i - 4, 2 * j - 4, 1.5), mass=1)
    pulls = np.array([[0, 1, 0], [0.5, np.sqrt(0.75), 0]])
    velocity = np.asarray(run(scene.build(2).bodies["slab"].set(force=150 * pulls), 4).bodies.linear_velocity)[:, 1:]
    np.testing.assert_allclose(length(velocity), [[2.954] + [0.844] * 25] * 2, rtol=0.005)
    assert (length(np.cross(velocity, pulls[:, None])) / length(velocity)).max() < np.radians(0.2)


@grounds
def test_bounces_lose_what_restitution_says(ground):
    worlds = on_ground(jw.Sphere(0.1), 1.1, 0.001, ground, restitution=0.8).build(16)
    height = watch(worlds, 2.2, lambda w: w.bodies["body"].position[0, 2] - 0.1)[1]
    peaks = height[1:-1][(height[1:-1] > height[:-2]) & (height[1:-1] >= height[2:])]
    np.testing.assert_allclose(peaks[:3], (0.64, 0.4096, 0.262144), atol=0.01)


def test_head_on_collision():
    scene = jw.Scene(dt=0.001, gravity=(0, 0, 0))
    scene.add_body("light", jw.Sphere(0.1, restitution=0.5), mass=1, linear_velocity=(2, 0, 0))
    scene.add_body("heavy", jw.Sphere(0.1, restitution=0.5), mass=3, position=(0.5, 0, 0))
    np.testing.assert_allclose(run(scene.build(), 0.5).bodies.linear_velocity, [[-0.25, 0, 0], [0.75, 0, 0]], atol=1e-3)


def test_a_perfectly_bouncy_sphere_stays_at_rest():
    worlds = on_ground(jw.Sphere(0.1), 0.1, 0.001, restitution=1).build(16)
    assert watch(worlds, 10, lambda w: w.bodies["body"].position[0, 2])[1].max() < 0.1 + 1e-4


def test_a_perfectly_bouncy_sphere_keeps_its_height_at_a_long_step():
    worlds = on_ground(jw.Sphere(0.1), 1.1, 1 / 120, restitution=1).build(16)
    height = watch(worlds, 20, lambda w: w.bodies["body"].position[0, 2])[1]
    assert height[-200:].max() == pytest.approx(1.1, abs=1e-3)


def test_a_box_that_lands_flat_bounces_straight_up():
    worlds = on_ground(jw.Box((0.1, 0.2, 0.3)), 1.3, restitution=0.5).build(16)
    end, height = watch(worlds, 0.8, lambda w: w.bodies["body"].position[0, 2])
    assert height[240:].max() == pytest.approx(0.55, abs=2e-3)
    assert length(end.bodies["body"].angular_velocity).max() < 0.01


def test_a_bounce_is_timed_within_its_step():
    scene = on_ground(jw.Sphere(0.1), 1, 1 / 480, restitution=1, friction=0)
    scene.gravity = (0, 0, 0)
    heights = np.linspace(0.99, 1.01, 16)
    worlds = scene.build(16).bodies["body"].set(position=np.outer(heights, [0, 0, 1]), linear_velocity=(2, 0, -2))
    np.testing.assert_allclose(run(worlds, 1).bodies["body"].position[:, 2], 2.2 - heights, atol=1e-4)


def test_heavy_block_on_light_cubes():
    scene = jw.Scene(dt=0.002)
    scene.add_body("ground", jw.Plane(friction=0.6), type="static")
    for name, x in (("left", -9), ("right", 9)):
        scene.add_body(name, jw.Box((0.5, 0.5, 0.5), friction=0.6), position=(x, 0, 0.5), mass=1)
    scene.add_body("block", jw.Box((10, 0.5, 1), friction=0.6), position=(0, 0, 2), mass=400)
    start = scene.build()
    end = run(start, 5)
    assert length(end.bodies.position - start.bodies.position).max() < 0.005
    assert length(end.bodies.linear_velocity).max() < 0.005
    np.testing.assert_allclose(end.bodies[["left", "right"]].contact_force_from("ground")[:, 2], 1971.81, rtol=0.01)


def test_stack_of_fifteen_boxes():
    scene = jw.Scene(dt=0.002)
    scene.add_body("ground", jw.Plane(friction=0.3), type="static")
    for i in range(15):
        position = (0.01 if i % 2 else -0.01, 0.01 if i // 2 % 2 else -0.01, 0.55 + 1.1 * i)
        scene.add_body(f"box{i}", jw.Box((0.5, 0.5, 0.5), friction=0.3), position=position, mass=1)
    end = run(scene.build(), 10)
    top = end.bodies["box14"].position
    assert float(top[2]) == pytest.approx(14.5, abs=0.015)
    assert length(top[:2] - scene.bodies["box14"].position[:2]) < 0.02
    assert length(end.bodies.linear_velocity).max() < 0.005
    assert float(end.bodies["ground"].contact_force[2]) == pytest.approx(-147.15, rel=0.01)


def lag(worlds):
    return worlds.bodies["ground"].position[0] - worlds.bodies["body"].position[0]


@grounds
def test_a_platform_that_jumps_into_motion_drags_its_load(ground):
    end = run(the_box(ground=ground, type="kinematic").build().bodies["ground"].set(linear_velocity=(1, 0, 0)), 1)
    assert float(lag(end)) == pytest.approx(0.101937, abs=0.002)
    np.testing.assert_allclose(end.bodies.linear_velocity, [[1, 0, 0]] * 2, atol=1e-3)
    np.testing.assert_allclose(end.bodies["ground"].position, (1, 0, 0), atol=1e-5)


def test_a_swaying_platform_carries_its_load():
    def sway(worlds, i):
        speed = 0.1 * np.pi * jnp.sin(np.pi * (i + 0.5) * 0.002)
        return worlds.bodies["ground"].set(linear_velocity=(speed, 0, 0))

    worlds = the_box(ground="box", type="kinematic").build()
    _, (slipped, x) = watch(worlds, 10, lambda w: (lag(w), w.bodies["ground"].position[0]), control=sway)
    assert np.abs(slipped).max() < 5e-4
    np.testing.assert_allclose(x, 0.1 * (1 - np.cos(np.pi * 0.002 * np.arange(1, 5001))), atol=1e-5)


def test_a_rising_platform_adds_to_the_weight():
    def lift(worlds, i):
        return worlds.bodies["ground"].set(linear_velocity=(0, 0, 2 * (i + 1) * 0.002))

    worlds = the_box(ground="box", type="kinematic").build()
    force = watch(worlds, 1, lambda w: w.bodies["body"].contact_force[2], control=lift)[1]
    np.testing.assert_allclose(force[5:], 11.81, rtol=0.005)


def test_a_block_of_any_weight_stays_on_a_light_cube():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("cube", jw.Box((0.1, 0.1, 0.1)), position=(0, 0, 0.1), mass=1)
    scene.add_body("block", jw.Box((0.1, 0.1, 0.1)), position=(0.02, 0.01, 0.3), mass=1)
    masses = np.array([10, 100, 300, 1000, 3000])
    start = scene.build(5).bodies["block"].set(mass=masses, inertia=masses[:, None, None] * np.eye(3) * 0.02 / 3)
    block = run(start, 10).bodies["block"]
    assert np.linalg.norm(block.position - start.bodies["block"].position, axis=1).max() < 0.01
    np.testing.assert_allclose(block.contact_force[:, 2], G * masses, rtol=0.01)
