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


def pushers(smoothing, pairs, count=1):
    """For each pair of shapes, a pusher that flies past its object. Each pair is at a height of its own."""
    scene = jw.Scene(dt=0.01, gravity=(0, 0, 0), gradient_smoothing=smoothing)
    for i, (a, b) in enumerate(pairs):
        scene.add_body(f"pusher{i}", a(), position=(-0.5, 0, 5 * i), mass=20)
        scene.add_body(f"object{i}", b(), position=(0, 0, 5 * i), mass=1, linear_damping=4)
    for a, b in itertools.combinations(scene.bodies, 2):
        if a.position[2] != b.position[2]:
            scene.exclude_collision(a, b)
    return scene.build(count)


def flown(worlds, velocity):
    pushers = worlds.bodies[list(range(0, len(worlds.bodies), 2))]
    return jw.step(pushers.set(linear_velocity=jnp.insert(velocity, 2, 0, -1)), STEPS)


def misses(worlds, velocity):
    return ((flown(worlds, velocity).bodies.position[:, 1::2, :2] - np.array([0.45, 0])) ** 2).sum(-1)


def learn(smoothing, pairs, count):
    """Normalised steps with momentum, from shots that all miss. Gives each one's miss in the end.

    As docs/gradients.md advises, a shot that hits follows the exact derivative.
    """
    exact, smooth = (pushers(own, pairs, count) for own in (0, smoothing))
    velocity = np.float32(np.outer(np.linspace(0.8, 1.8, count), (1, 0.65)))[:, None].repeat(len(pairs), 1)
    np.testing.assert_allclose(misses(exact, velocity), 0.45**2, rtol=1e-6)
    slope, step = jax.jit(jax.grad(lambda v, worlds: misses(worlds, v).sum())), 0
    for i in range(120):
        gradient = np.float64(slope(velocity, exact))
        gradient = np.where(gradient.any(-1, keepdims=True), gradient, slope(velocity, smooth))
        step = 0.8 * step + 0.2 * gradient / np.maximum(np.linalg.norm(gradient, axis=-1, keepdims=True), 1e-30)
        velocity -= 0.06 * 0.97**i * step
    return np.sqrt(misses(exact, velocity))


def test_a_pusher_that_misses_learns_only_with_smoothing():
    np.testing.assert_allclose(learn(0, [SHAPES[:1] * 2], 8), 0.45, rtol=1e-6)
    missed = learn(0.3, [SHAPES[:1] * 2], 8)
    assert missed.min() < 0.005
    assert missed.max() < 0.15


@pytest.mark.slow
def test_the_same_holds_for_every_pair_of_convex_shapes():
    """A shot can stay on a box's corner, which is a true local minimum. Two hulls meet tip to tip, and swerve."""
    pairs = list(itertools.combinations_with_replacement(SHAPES, 2))
    missed = learn(0.3, pairs, 32)
    np.testing.assert_array_less(missed.min(0), [0.055 if pair == SHAPES[5:] * 2 else 0.01 for pair in pairs])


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


@pytest.mark.parametrize("pair", [(0, 1), (4, 4)])
def test_the_exact_derivative_of_a_long_push_is_right_for_aligned_and_for_curved_shapes(pair):
    worlds = pushers(0, [[SHAPES[i] for i in pair]])

    def end(velocity):
        return jw.step(worlds.bodies["pusher0"].set(linear_velocity=velocity), STEPS).bodies["object0"].position[0]

    velocity, nudges = np.float32([0.9, 0.1, 0]), 0.003 * np.eye(3, dtype=np.float32)
    wanted = np.stack([(end(velocity + nudge) - end(velocity - nudge)) / 0.006 for nudge in nudges], 1)
    np.testing.assert_allclose(jax.jacrev(end)(velocity), wanted, atol=0.15 * abs(wanted).max())


def test_a_box_that_pushes_a_cylinder_with_its_edge_has_a_bounded_derivative():
    random, worlds = np.random.default_rng(0), pushers(0, [SHAPES[2:4]], 256)
    velocity = random.uniform((0.7, 0.1), (1.2, 0.35), (256, 1, 2)).astype(np.float32)
    assert abs(jax.grad(lambda v: misses(worlds, v).sum())(velocity)).max() < 100


@pytest.mark.parametrize("other", [1, 5])
def test_the_derivative_of_an_impact_on_an_ellipsoid_matches_finite_differences_at_any_pose(other):
    random = np.random.default_rng(0)
    turns, way = random.normal(size=(64, 2, 4)), random.normal(size=(64, 3))
    with jax.enable_x64():
        worlds = pushers(0, [[SHAPES[4], SHAPES[other]]], 64)
        worlds = worlds.bodies.set(rotation=turns / np.linalg.norm(turns, axis=-1, keepdims=True))

        def spin(shift):
            start = worlds.bodies["pusher0"].set(
                position=np.array([-0.3, 0, 0]) + shift * way, linear_velocity=(1, 0, 0)
            )
            return jw.step(start, 18).bodies["object0"].angular_velocity

        slope = np.array(jax.jvp(spin, (0.0,), (1.0,))[1])
        nudges = np.linspace(-3e-4, 3e-4, 41)
        spins = np.array([spin(nudge) for nudge in nudges])
    # A fit averages out the search's own error. Where a parabola does not fit, there is a kink and no derivative.
    fit, (residuals, *_) = np.polynomial.polynomial.polyfit(nudges, spins.reshape(41, -1), 2, full=True)
    size = np.linalg.norm(wanted := fit[1].reshape(64, 3), axis=-1) + 1
    is_smooth = np.sqrt(residuals.reshape(64, 3).sum(-1) / 41) < 0.02 * size * nudges[-1]
    errors = (np.linalg.norm(slope - wanted, axis=-1) / size)[is_smooth]
    assert (
        is_smooth.mean() > 0.8 and np.median(errors) < 0.02 and np.percentile(errors, 80) < 0.1 and errors.max() < 0.4
    )


def test_the_median_impact_of_every_pair_of_convex_shapes_has_the_derivative_of_finite_differences():
    random, pairs, count = np.random.default_rng(1), list(itertools.combinations_with_replacement(SHAPES, 2)), 256
    turns, way = random.normal(size=(count, 2 * len(pairs), 4)), random.normal(size=(count, len(pairs), 3))
    with jax.enable_x64():
        worlds = pushers(0, pairs, count).bodies.set(rotation=turns / np.linalg.norm(turns, axis=-1, keepdims=True))
        own = worlds.bodies[list(range(0, 2 * len(pairs), 2))]
        start = own.position + np.array([0.2, 0, 0]) + random.uniform(-0.03, 0.03, way.shape)

        def twist(shift):
            end = jw.step(own.set(position=start + shift * way, linear_velocity=(1, 0, 0)), 22).bodies
            return jnp.concatenate([end.linear_velocity, 0.1 * end.angular_velocity], -1)[:, 1::2]

        slope, wanted = np.array(jax.jvp(twist, (0.0,), (1.0,))[1]), np.array(twist(1e-4) - twist(-1e-4)) / 2e-4
    errors = np.linalg.norm(slope - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1)
    np.testing.assert_array_less(np.median(errors, 0), 0.02)
