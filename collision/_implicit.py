"""The derivative of a contact's normal that was found by a search. Through the search itself, it would be noise."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise.fuse import each
from jointwise.spatial import cross, differential, direction, dot, matvec, outer, ratio, vecmat

_TILT = 0.01  # rad, which is more than the error of a normal.


def with_implicit_derivative(span: Callable[[Array], Array], gap: Array, normal: Array) -> tuple[Array, Array]:
    """The same gap and normal. `span(n)` leads from B's farthest point along n to A's farthest against it.

    The normal n makes the gap g(n) greatest, so its derivative is -(d²g/dn²)⁻¹ d(dg/dn). Both are taken as central
    differences over a small tilt, which also sees a flat face or an edge as a very gentle curve.
    """
    normal = lax.stop_gradient(normal)
    first = direction(cross(normal, jnp.where(jnp.abs(normal[0]) < 0.6, *np.eye(3, dtype=normal.dtype)[:2])), normal)[0]
    tangents = jnp.stack([first, cross(normal, first)])

    def tilt(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        way = jnp.where(jnp.arange(2) == i // 2, 1 - 2 * (i % 2), 0).astype(normal.dtype)
        tilted = normal + _TILT * vecmat(way, tangents)
        apart = span(tilted)
        return sums[0] + way * dot(apart, tilted), sums[1] + outer(way, matvec(tangents, apart))

    slope, curvature = each(4, tilt, (jnp.zeros(2, normal.dtype), jnp.zeros((2, 2), normal.dtype)))
    # Turning a unit vector also shortens its old part. Overlap must not make the whole vanish.
    stiffness = lax.stop_gradient(2 * _TILT * jnp.maximum(gap, 0) * np.eye(2, dtype=normal.dtype) - curvature)
    (xx, xy), (yx, yy) = stiffness  # Along an edge it is not symmetric.
    turn = vecmat(jnp.stack([yy * slope[0] - xy * slope[1], xx * slope[1] - yx * slope[0]]), tangents)
    turn *= ratio(1, xx * yy - xy * yx)
    return lax.stop_gradient(gap) + differential(dot(span(normal), normal)), normal + differential(turn)
