"""Vectors and small matrices. Products multiply and sum, because a GPU's matrix units round too coarsely."""

from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

TINY = 1e-30
_MOST_IN_REGISTERS = 36  # Numbers, as in a kernel's 6 x 6 matrices.
_LEAST_DIVISOR = 1e-18  # In float32. A derivative divides by its square, and what decays to rest passes through here.


def _summed(terms: Array, axis: int) -> Array:
    """XLA gives a large array's reductions to a library, which on a CPU is ten times too slow for a short axis."""
    if terms.size <= _MOST_IN_REGISTERS or not 0 < terms.shape[axis] <= 4:
        return terms.sum(axis)
    return reduce(jnp.add, jnp.unstack(terms, axis=axis))


@jax.jit
def dot(a: Array, b: Array) -> Array:
    return _summed(a * b, -1)


@jax.jit
def cross(a: Array, b: Array) -> Array:
    (ax, ay, az), (bx, by, bz) = jnp.unstack(a, axis=-1), jnp.unstack(b, axis=-1)
    return jnp.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], -1)


@jax.jit
def plus_cross(base: Array, a: Array, b: Array) -> Array:
    """`base + cross(a, b)`, in an order that a kernel does in two multiply-adds for each number."""
    (x, y, z), (ax, ay, az), (bx, by, bz) = (jnp.unstack(vector, axis=-1) for vector in (base, a, b))
    return jnp.stack([x + ay * bz - az * by, y + az * bx - ax * bz, z + ax * by - ay * bx], -1)


@jax.jit
def outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


@jax.jit
def matvec(matrix: Array, vector: Array) -> Array:
    return _summed(matrix * vector[..., None, :], -1)


@jax.jit
def vecmat(vector: Array, matrix: Array) -> Array:
    """The rows of the matrix, weighted by the vector and summed."""
    return _summed(vector[..., None] * matrix, -2)


@jax.jit
def matmul(a: Array, b: Array) -> Array:
    return _summed(a[..., None] * b[..., None, :, :], -2)


@jax.jit
def row_of(matrix: Array, i: Array) -> Array:
    """A kernel's small arrays are registers, which cannot be indexed by a traced number."""
    return jnp.where((jnp.arange(len(matrix)) == i)[:, None], matrix, 0).sum(0, matrix.dtype)


@jax.jit
def skew(vector: Array) -> Array:
    """The matrix of `cross(vector, ·)`."""
    return cross(np.eye(3, dtype=vector.dtype), vector)


@jax.jit
def ratio(above: Array | float, below: Array) -> Array:
    """`above / below` for a positive `below`, and otherwise zero, with a finite derivative."""
    positive = below > (TINY if jnp.result_type(below) == np.float64 else _LEAST_DIVISOR)
    return jnp.where(positive, above / jnp.where(positive, below, 1), 0)


@jax.jit
def norm(vector: Array) -> Array:
    """The length, whose derivative at the zero vector is zero."""
    square = dot(vector, vector)
    return jnp.where(square < TINY, 0, lax.sqrt(jnp.where(square < TINY, 1, square)))


@jax.jit
def direction(vector: Array, fallback: Array) -> tuple[Array, Array]:
    """The unit vector, or `fallback` where there is none, and the length."""
    length = norm(vector)
    return jnp.where(length[..., None] > 1e-12, vector * ratio(1, length)[..., None], fallback), length


@jax.jit
def first_tangent(normal: Array) -> Array:
    """As MuJoCo chooses it: the nearest to Y or, if the normal is near that, to Z."""
    _, y, z = np.eye(3, dtype=normal.dtype)
    hint = jnp.where(jnp.abs(normal[..., 1:2]) < 0.5, y, z)
    return direction(hint - normal * dot(normal, hint)[..., None], hint)[0]


@jax.jit
def trace(matrix: Array) -> Array:
    """Of the first three rows and columns, which for a 6 x 6 matrix are its linear part."""
    return matrix[0, 0] + matrix[1, 1] + matrix[2, 2]


@jax.jit
def symmetric(lower: Array) -> Array:
    """A matrix from its lower triangle, so that a kernel never computes the rest."""
    return jnp.where(np.tri(len(lower), dtype=bool), lower, lower.T)


@jax.jit
def solve_3x3(matrix: Array, vector: Array) -> Array:
    """By Cramer's rule. It is zero unless the determinant is positive."""
    scale = ratio(1, trace(matrix))
    x, y, z = matrix * scale
    adjugate = jnp.stack([cross(y, z), cross(z, x), cross(x, y)])
    return vecmat(vector, adjugate) * ratio(scale, dot(x, adjugate[0]))


@jax.jit
def invert_symmetric(matrix: Array, rounding: float = 0) -> Array:
    """Invert a positive semi-definite matrix by the sweep operator. A direction with no pivot gets zeros.

    A pivot is at least `rounding` units in the last place of its entry, since a smaller one is noise.
    """
    size, noise = len(matrix), rounding * jnp.finfo(matrix.dtype).eps
    least = [noise * matrix[k, k] for k in range(size)]
    for k, here in enumerate(np.eye(size, dtype=bool)):
        column = jnp.where(np.arange(size) < k, matrix[k], matrix[:, k])  # Only the lower triangle is read.
        pivot = ratio(1, jnp.maximum(column[k], least[k]))
        edge = jnp.where(here, -pivot, column * pivot)
        matrix = jnp.where(here[:, None], edge, jnp.where(here, edge[:, None], matrix - outer(edge, column)))
    return -symmetric(matrix)


def differential(value: Array) -> Array:
    """Zero, with the value's derivative."""
    return value - lax.stop_gradient(value)
