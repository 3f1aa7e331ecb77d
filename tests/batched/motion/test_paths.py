import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from jointwise import paths

ORIGIN, POINTS = (0, 0, 0), [(0, 0, 0), (1, 0, 0), (1, 4, 0), (-2, 3, 1), (0, 0, 2)]
KINDS = {
    "linear": lambda: paths.Linear((1, 2, 3), (2, 0, -1), 2),
    "parabolic": lambda: paths.Parabolic((1, 2, 3), (1, 0, 4), (0.5, 1, -3)),
    "ballistic": lambda: paths.Ballistic(ORIGIN, (2, 0, 9.81)),
    "circular": lambda: paths.Circular((1, 2, 3), 2, -1.5, 0.3),
    "elliptical": lambda: paths.Elliptical((1, 2, 3), 3, 1, 2),
    "bezier": lambda: paths.Bezier(*POINTS[:4], 2),
    "catmull-rom": lambda: paths.CatmullRom(POINTS, 3),
    "spring": lambda: paths.DampedSpring((1, 2, 3), ORIGIN, 0.5, 0.3),
    "parametric": lambda: paths.Parametric(lambda t: jnp.array([t, jnp.sin(t), t**3]), 2),
}


def close(actual, expected, atol=1e-5):
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=1e-6)


def test_known_values():
    close(paths.Linear(ORIGIN, (2, 0, 0), 1).position([-1, 2])[:, 0], [-2, 4])
    assert paths.Parabolic(ORIGIN, (1, 0, 0), ORIGIN).duration == np.inf
    assert paths.Ballistic(ORIGIN, (1, 0, -1)).duration == paths.Circular(ORIGIN, 1, 0).duration == np.inf
    close([KINDS["ballistic"]().duration, *KINDS["ballistic"]().position(1)], [2, 2, 0, 4.905])
    ellipse = paths.Elliptical(ORIGIN, 3, 1, np.pi)
    close([ellipse.position(0.5), ellipse.velocity(0.5)], [(0, 1, 0), (-3 * np.pi, 0, 0)])
    bezier = paths.Bezier(ORIGIN, (0, 1, 0), (1, 1, 0), (1, 0, 0), 2)
    close([bezier.position(1), bezier.velocity(1)], [(0.5, 0.75, 0), (0.75, 0, 0)])
    assert np.isnan(paths.Circular(ORIGIN, 1, 1, duration=np.nan).duration)


def test_catmull_rom():
    close(paths.CatmullRom(POINTS[:3], 3).position([0, 1, 3]), POINTS[:3])
    close(paths.CatmullRom(POINTS[1:3], 2).velocity([-1, 0, 0.3, 2, 3]), [(0, 2, 0)] * 5)
    for points in ([ORIGIN, (1, 0, 0), (1, 0, 0), (1, 1, 0)], [ORIGIN] * 3):
        for path in (paths.CatmullRom(points, 1), jax.jit(lambda p: paths.CatmullRom(p, 1, 1.0))(np.float32(points))):
            assert np.abs(path.position(np.linspace(0, 1, 101))).max() < 1.2
            assert np.isfinite(path.acceleration(np.linspace(0, 1, 101))).all()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([0, 0.5, 1]))
def test_catmull_rom_matches_barry_and_goldmans_pyramid(seed, alpha):
    points = np.random.default_rng(seed).normal(size=(5, 3))
    p = np.array([2 * points[0] - points[1], *points, 2 * points[-1] - points[-2]])
    knots = np.cumsum([0, *np.linalg.norm(np.diff(p, axis=0), axis=1) ** alpha])
    for t in np.linspace(-0.1, 2.1, 12):
        s = knots[1] + t / 2 * (knots[-2] - knots[1])
        i = np.clip(np.searchsorted(knots, s) - 2, 0, 3)
        k, level = knots[i : i + 4], p[i : i + 4]
        for spans in ([(0, 1), (1, 2), (2, 3)], [(0, 2), (1, 3)], [(1, 2)]):
            level = [
                level[j] + (level[j + 1] - level[j]) * (s - k[a]) / (k[b] - k[a]) for j, (a, b) in enumerate(spans)
            ]
        close(paths.CatmullRom(points, 2, alpha).position(t), level[0], atol=1e-4)


def test_a_spring_solves_its_equation_at_any_damping():
    ratios, times = np.array([0, 0.3, 0.999, 1, 1.001, 3, 50]), np.linspace(0, 3, 61)
    springs = paths.DampedSpring((1, 0, 0), ORIGIN, 1, ratios)
    left, w = np.asarray(springs.position(times[:, None]))[..., 0].T, 2 * np.pi
    for ratio, found in zip(ratios, left, strict=True):
        exact = solve_ivp(
            lambda _, y, r=ratio: [y[1], -2 * r * w * y[1] - w * w * y[0]],
            (0, 3),
            [1, 0],
            "LSODA",
            times,
            rtol=1e-9,
            atol=1e-10,
        )
        close(found, exact.y[0])
    close(springs.duration[np.array([0, 3, 5])], [np.inf, 0.6366, 4 / (w * (3 - np.sqrt(8)))], atol=1e-4)
    close([springs.position(springs.duration[3])[3, 0], left[0, 10]], [0.0916, -1], atol=1e-4)
    slope = jax.vmap(jax.grad(lambda r: paths.DampedSpring((1, 0, 0), ORIGIN, 1, r).position(0.4)[0]))(ratios[2:5])
    close(slope, (w * 0.4) ** 3 / 3 * np.exp(-w * 0.4), atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_velocity_and_acceleration_are_the_derivatives_inside_and_outside(kind):
    with jax.enable_x64():
        path, step = KINDS[kind](), 1e-5
        t = float(path.duration) * np.linspace(-0.31, 1.43, 15)
        for function, slope in ((path.position, path.velocity), (path.velocity, path.acceleration)):
            close(slope(t), (function(t + step) - function(t - step)) / (2 * step), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: paths.Linear(ORIGIN, ORIGIN, 0), "Linear: `duration` must be finite and above 0, not 0"),
        (lambda: paths.Bezier(*POINTS[:4], np.inf), "`duration` must be finite"),
        (lambda: paths.Linear(ORIGIN, (1, 2), 1), r"`end` must have shape \(3,\)"),
        (lambda: paths.Circular(ORIGIN, np.nan, 1), "Circular: `radius` must be finite, not nan"),
        (lambda: paths.Circular(ORIGIN, [1, 2], [1, 2, 3]), "do not match"),
        (lambda: paths.CatmullRom([ORIGIN], 1), "two or more points"),
        (lambda: paths.CatmullRom(POINTS, 1, -1), "`alpha` must be"),
        (lambda: paths.DampedSpring(ORIGIN, ORIGIN, 0, 1), "`frequency` must be"),
        (lambda: paths.Parametric(lambda t: t, 1), r"must give a position, with shape \(3,\)"),
        (lambda: paths.Parametric(lambda t: (np.sin(t), 0, 0), 1), "cannot be traced"),
    ],
)
def test_a_bad_path_is_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
