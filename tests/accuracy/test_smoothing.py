"""Derivatives that see contacts and breaks ahead."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigs import same

import jointwise as jw

CORNERS = 0.1 * np.array([*np.eye(3), *-np.eye(3)])
SHAPES = (
    lambda: jw.Sphere(0.1),
    lambda: jw.Capsule(0.08, 0.05),
    lambda: jw.Box((0.08, 0.08, 0.08)),
    lambda: jw.Cylinder(0.1, 0.08),
    lambda: jw.Ellipsoid((0.1, 0.09, 0.08)),
    lambda: jw.ConvexHull(1.2 * CORNERS),
)
STEPS = 80


def pushers(smoothing, pairs):
    """For each pair of shapes, a pusher that flies past its object. Each pair is at a height of its own."""
    scene = jw.Scene(dt=0.01, gravity=(0, 0, 0), gradient_smoothing=smoothing)
    for i, (a, b) in enumerate(pairs):
        scene.add_body(f"pusher{i}", a(), position=(-0.5, 0, 5 * i), mass=20)
        scene.add_body(f"object{i}", b(), position=(0, 0, 5 * i), mass=1, linear_damping=4)
    return scene.build(1)


def flown(worlds, velocity):
    start = worlds.bodies[list(range(0, len(worlds.bodies), 2))].set(
        linear_velocity=jnp.pad(velocity, ((0, 0), (0, 1)))
    )
    return jw.step(start, STEPS)


def misses(worlds, velocity):
    return ((flown(worlds, velocity).bodies.position[0, 1::2, :2] - np.array([0.45, 0])) ** 2).sum(-1)


def learn(worlds):
    """Adam on each pusher's velocity. Gives the least distance from its goal that each object came to."""
    velocity = np.tile(np.float32([0.8, 0.5]), (len(worlds.bodies) // 2, 1))
    slope = jax.jit(jax.grad(lambda v: (lambda each: (each.sum(), each))(misses(worlds, v)), has_aux=True))
    mean = square = 0
    best = np.inf
    for i in range(1, 201):
        gradient, each = map(np.asarray, slope(velocity))
        mean, square, best = 0.7 * mean + 0.3 * gradient, 0.95 * square + 0.05 * gradient**2, np.minimum(best, each)
        velocity = velocity - 0.03 * 0.99**i * mean / (np.sqrt(square / (1 - 0.95**i)) + 1e-12)
    return np.sqrt(best)


def test_a_pusher_that_misses_learns_only_with_smoothing():
    pair = [SHAPES[0:3:2]]
    assert learn(pushers(0, pair)) == pytest.approx(0.45)
    assert learn(pushers(0.3, pair)) < 0.03


def test_the_same_holds_for_every_pair_of_convex_shapes():
    worlds = pushers(0.3, list(itertools.combinations_with_replacement(SHAPES, 2)))
    np.testing.assert_allclose(misses(worlds, np.tile([0.8, 0.5], (21, 1))), 0.45**2, rtol=1e-6)
    assert learn(worlds).max() < 0.05


def test_the_motion_is_the_same_to_the_bit_also_under_a_derivative():
    exact, smooth = (pushers(smoothing, [SHAPES[0:3:2]]) for smoothing in (0, 0.3))
    for velocity in np.float32([[[0.8, 0.5]], [[1, 0.1]]]):
        wanted = flown(exact, velocity).bodies.position
        assert same(flown(smooth, velocity).bodies.position, wanted)
        assert same(jax.vjp(lambda v: flown(smooth, v).bodies.position, velocity)[0], wanted)


def test_the_derivative_fades_out_with_the_gap():
    worlds = pushers(0.3, [(SHAPES[0], SHAPES[0])])

    def push(gap):
        moved = worlds.bodies["pusher0"].set(position=jnp.array([-0.2 - gap, 0, 0]))
        return jw.step(moved).bodies["object0"].linear_velocity[0, 0]

    slopes = np.array([-jax.grad(push)(gap) for gap in (0.02, 0.1, 0.2, 0.29, 0.31)])
    assert (np.diff(slopes) < 0).all() and slopes[-2] < 0.01 * slopes[0] and slopes[-1] == 0


def test_the_break_margin_is_that_of_the_peak_load_and_has_its_derivative():
    scene = jw.Scene(gradient_smoothing=0.01)
    scene.add_body("weight", jw.Sphere(0.1), mass=2)
    scene.add_joint("hook", "fixed", "weight", break_force=50)
    worlds = scene.build(1)

    def margin(mass):
        pulled = jw.step(worlds.bodies["weight"].set(mass=mass, force=(0, 0, -10)), 5)
        return jw.step(pulled.bodies["weight"].set(force=0), 5).joints["hook"].break_margin[0]

    value, slope = jax.value_and_grad(margin)(2.0)
    np.testing.assert_allclose([value, slope], [1 - (2 * 9.81 + 10) / 50, -9.81 / 50], rtol=1e-3)
    assert margin(5.0) < 0


@pytest.mark.parametrize("pair", [(0, 1), (4, 4), (4, 5)])
def test_the_exact_derivative_of_a_long_push_is_right_for_aligned_and_for_curved_shapes(pair):
    worlds = pushers(0, [[SHAPES[i] for i in pair]])

    def end(velocity):
        return jw.step(worlds.bodies["pusher0"].set(linear_velocity=velocity), STEPS).bodies["object0"].position[0]

    velocity, nudges = np.float32([0.9, 0.1, 0]), 0.003 * np.eye(3, dtype=np.float32)
    wanted = np.stack([(end(velocity + nudge) - end(velocity - nudge)) / 0.006 for nudge in nudges], 1)
    np.testing.assert_allclose(jax.jacrev(end)(velocity), wanted, atol=0.15 * abs(wanted).max())
