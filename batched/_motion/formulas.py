"""Each family of paths as a function of its packed parameters (..., n), its duration and the time."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .clock import is_span

SPLINE_ROW = 8  # A point, its slope, its knot, and the width of the segment that it starts.
_MOST_FIXED = 12


def room_for(points: int) -> int:
    """How many parameters hold any path, splines of so many points too."""
    return max(_MOST_FIXED, 1 + SPLINE_ROW * points)


def _fraction(t: Array, duration: Array) -> Array:
    return t / jnp.where(is_span(duration), duration, 1)


def quadratic(parameters: Array, duration: Array, t: Array) -> Array:
    """Start, velocity, acceleration, and whether time counts in durations."""
    s = jnp.where(parameters[..., 9] > 0, _fraction(t, duration), t)[..., None]
    return parameters[..., 0:3] + s * (parameters[..., 3:6] + s / 2 * parameters[..., 6:9])


def ellipse(parameters: Array, duration: Array, t: Array) -> Array:
    """Centre, two radii, angular speed and phase."""
    angle = parameters[..., 6] + parameters[..., 5] * t
    offset = parameters[..., 3] * jnp.cos(angle), parameters[..., 4] * jnp.sin(angle), jnp.zeros_like(angle)
    return parameters[..., 0:3] + jnp.stack(offset, -1)


def bezier(parameters: Array, duration: Array, t: Array) -> Array:
    u, points = _fraction(t, duration)[..., None], jnp.split(parameters[..., :12], 4, -1)
    while len(points) > 1:  # De Casteljau's steps.
        points = [a * (1 - u) + b * u for a, b in pairwise(points)]
    return points[0]


def spline(parameters: Array, duration: Array, t: Array) -> Array:
    """The number of points, and then a row for each."""
    u, room = _fraction(t, duration), (parameters.shape[-1] - 1) // SPLINE_ROW
    parameters = parameters.reshape(*[1] * (u.ndim + 1 - parameters.ndim), *parameters.shape)
    rows = parameters[..., 1 : 1 + room * SPLINE_ROW].reshape(*parameters.shape[:-1], room, SPLINE_ROW)
    inner = (np.arange(room) > 0) & (np.arange(room) < parameters[..., :1] - 1)
    segment = (inner & (rows[..., 6] <= u[..., None])).sum(-1)[..., None, None]
    start, end = (jnp.take_along_axis(rows, segment + i, -2, "clip")[..., 0, :] for i in (0, 1))
    width = jnp.where(start[..., 7:] > 0, start[..., 7:], 1)
    s, chord = (u[..., None] - start[..., 6:7]) / width, end[..., :3] - start[..., :3]
    bulge = (1 - s) * (width * start[..., 3:6] - chord) - s * (width * end[..., 3:6] - chord)
    return start[..., :3] + s * (chord + (1 - s) * bulge)


def spline_parameters(xp: Any, points: Any, alpha: Any) -> Any:
    """Catmull-Rom's knots and slopes, over a time of 1. `xp` is NumPy or JAX's version of it."""
    first, last = 2 * points[..., :1, :] - points[..., 1:2, :], 2 * points[..., -1:, :] - points[..., -2:-1, :]
    chords = xp.diff(xp.concatenate([first, points, last], -2), axis=-2)
    squares = (chords * chords).sum(-1, keepdims=True)
    gaps = xp.maximum(squares / (squares.max(-2, keepdims=True) + 1e-30), 1e-20) ** (alpha[..., None, None] / 2)
    gaps = xp.maximum(gaps, 1e-5)  # Of the widest, so that float32 can still tell the knots of a repeated point apart.
    gaps = gaps / gaps[..., 1:-1, :].sum(-2, keepdims=True)
    (before, after), (gap_before, gap_after) = ((x[..., :-1, :], x[..., 1:, :]) for x in (chords, gaps))
    slopes = before / gap_before + after / gap_after - (before + after) / (gap_before + gap_after)
    rows = xp.concatenate([points, slopes, xp.cumsum(gap_after, -2) - gap_after, gap_after], -1)
    count = xp.full((*rows.shape[:-2], 1), points.shape[-2], rows.dtype)
    return xp.concatenate([count, rows.reshape(*rows.shape[:-2], -1)], -1)


def spring(parameters: Array, duration: Array, t: Array) -> Array:
    """Start, end, angular frequency and damping ratio. A series spans the passage through critical damping."""
    x, ratio = parameters[..., 6] * t, parameters[..., 7]
    square = x * x * (1 - ratio * ratio)
    swings, creeps = square > 0.25, square < -0.25

    small = jnp.clip(square, -0.25, 0.25)
    cosine, sinc = (sum((-small) ** n * (1 / math.factorial(2 * n + odd)) for n in range(7)) for odd in (0, 1))
    angle = jnp.sqrt(jnp.where(swings, square, 1))
    cosine, sinc = jnp.where(swings, jnp.cos(angle), cosine), jnp.where(swings, jnp.sin(angle) / angle, sinc)
    left = jnp.exp(jnp.where(creeps, 0, -ratio * x)) * (cosine + ratio * x * sinc)

    root, late = jnp.sqrt(jnp.where(creeps, ratio * ratio - 1, 1)), jnp.where(creeps, x, 0)
    fast = ratio + root
    left = jnp.where(creeps, (fast * jnp.exp(-late / fast) - jnp.exp(-late * fast) / fast) / (2 * root), left)
    return parameters[..., 3:6] + (parameters[..., 0:3] - parameters[..., 3:6]) * left[..., None]


def checked_function(owner: str, function: Any) -> Any:
    """It must be able to run under `jit`, and give a position."""
    if not callable(function):
        raise TypeError(f"{owner} needs a function of time, not {function!r}.")
    try:
        shape = jax.eval_shape(lambda t: jnp.asarray(function(t)), jnp.zeros(())).shape
    except jax.errors.JAXTypeError:
        raise TypeError(f"{owner}: {function!r} cannot be traced. Use `jax.numpy`, and no `if` on the time.") from None
    if shape != (3,):
        raise ValueError(f"{owner}: {function!r} must give a position, with shape (3,), not {shape}.")
    return function


def parametric(function: Any, parameters: Array, duration: Array, t: Array) -> Array:
    return jnp.vectorize(lambda t: jnp.asarray(function(t), t.dtype), signature="()->(n)")(t)


FAMILIES: tuple[Callable[..., Array], ...] = (quadratic, ellipse, bezier, spline, spring)
