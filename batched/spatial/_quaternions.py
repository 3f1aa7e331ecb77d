"""Unit quaternions, (w, x, y, z)."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ._vectors import cross, dot, norm, plus_cross


@jax.jit
def multiply(a: Array, b: Array) -> Array:
    (aw, ax, ay, az), (bw, bx, by, bz) = jnp.unstack(a, axis=-1), jnp.unstack(b, axis=-1)
    return jnp.stack(
        [
            aw * bw - ax * bx - ay * by - az * bz,
            aw * bx + ax * bw + ay * bz - az * by,
            aw * by - ax * bz + ay * bw + az * bx,
            aw * bz + ax * by - ay * bx + az * bw,
        ],
        -1,
    )


def conjugate(rotation: Array) -> Array:
    return rotation * np.array([1, -1, -1, -1], rotation.dtype)


@jax.jit
def rotate(rotation: Array, vector: Array) -> Array:
    w, axis = jnp.split(rotation, [1], -1)
    twice = 2 * cross(axis, vector)
    return plus_cross(vector + w * twice, axis, twice)


@jax.jit
def axes_of(rotation: Array) -> Array:
    """The rotated X, Y and Z axes, as rows. `matvec` by it goes into the frame, and `vecmat` out of it."""
    w, x, y, z = jnp.unstack(rotation, axis=-1)
    x2, y2, z2 = x + x, y + y, z + z
    xx, yy, zz, xy, xz, yz, wx, wy, wz = x * x2, y * y2, z * z2, x * y2, x * z2, y * z2, w * x2, w * y2, w * z2
    entries = [1 - yy - zz, xy + wz, xz - wy, xy - wz, 1 - xx - zz, yz + wx, xz + wy, yz - wx, 1 - xx - yy]
    return jnp.stack(entries, -1).reshape(*w.shape, 3, 3)


@jax.jit
def from_axes(axes: Array) -> Array:
    """The inverse of `axes_of`, from the best-conditioned row of 4 q qᵀ."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = (jnp.unstack(row, axis=-1) for row in jnp.unstack(axes, axis=-2))
    rows = [
        (1 + xx + yy + zz, yz - zy, zx - xz, xy - yx),
        (yz - zy, 1 + xx - yy - zz, xy + yx, zx + xz),
        (zx - xz, xy + yx, 1 - xx + yy - zz, yz + zy),
        (xy - yx, zx + xz, yz + zy, 1 - xx - yy + zz),
    ]
    best, largest = jnp.stack(rows[0], -1), rows[0][0]
    for i, row in enumerate(rows[1:], 1):
        best, largest = jnp.where((row[i] > largest)[..., None], jnp.stack(row, -1), best), jnp.maximum(row[i], largest)
    return best / jnp.sqrt(dot(best, best))[..., None]


@jax.jit(static_argnums=1)
def from_rotation_vector(vector: Array, longest: float = math.tau) -> Array:
    """By power series, which is smooth at zero and right to rounding up to the `longest` turn."""
    square = dot(vector, vector)[..., None] / 4
    rounding = jnp.finfo(vector.dtype).eps / 4
    terms = [n for n in reversed(range(20)) if (longest / 2) ** (2 * n) / math.factorial(2 * n) > rounding]
    weights = [np.array([1, *[0.5 / (2 * n + 1)] * 3]) * (-1) ** n / math.factorial(2 * n) for n in terms]
    series = jnp.zeros(4, vector.dtype)
    for weight in weights:
        series = series * square + weight.astype(vector.dtype)
    return series * jnp.concatenate([jnp.ones_like(square), vector], -1)


@jax.jit
def to_rotation_vector(rotation: Array) -> Array:
    """The inverse of `from_rotation_vector`, by the shorter way round."""
    w, axis = jnp.split(jnp.where(rotation[..., :1] < 0, -rotation, rotation), [1], -1)
    small = dot(axis, axis)[..., None] < 1e-12
    sine = jnp.where(small, 1, norm(axis)[..., None])
    return axis * jnp.where(small, 2, 2 * jnp.arctan2(sine, w) / sine)


@jax.jit
def cosine_and_sine(angle: Array) -> Array:
    """By the series above, which a kernel runs in all lanes at once."""
    wrapped = angle - math.tau * jnp.round(angle / math.tau)
    return from_rotation_vector(2 * wrapped[..., None] * np.array([1, 0, 0], wrapped.dtype))[..., :2]
