"""The derivative of a contact's normal that was found by a search. Through the search itself, it would be noise."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise.fuse import each
from jointwise.spatial import cross, differential, direction, dot, matmul, matvec, norm, ratio, row_of, vecmat

from ._geometry import Solid

_TILTS = {4: 1e-2, 8: 1e-3}  # rad, which is more than the error of a normal, by the bytes in a number.
_CORNERS = np.array([(1, 1), (1, -1), (-1, 1), (-1, -1)])


def with_implicit_derivative(span: Callable[[Array], Array], gap: Array, normal: Array) -> tuple[Array, Array]:
    """The same gap and normal. `span(n)` leads from B's farthest point along n to A's farthest against it.

    The normal n makes the gap g(n) greatest, so its derivative is -(d²g/dn²)⁻¹ d(dg/dn). Both are taken as central
    differences over a small tilt, which also sees a flat face or an edge as a very gentle curve. One tangent must lie
    along such an edge, or the difference across it would jump from one end to the other.
    """
    normal, tilt = lax.stop_gradient(normal), _TILTS[normal.dtype.itemsize]
    tangents, signs = lax.stop_gradient(_tangents(span, normal, tilt)), jnp.asarray(_CORNERS, normal.dtype)

    def visit(i: Array, corners: Array) -> Array:
        return jnp.where(
            (jnp.arange(4) == i)[:, None], span(normal + tilt * vecmat(row_of(signs, i), tangents)), corners
        )

    corners = each(4, visit, jnp.zeros((4, 3), normal.dtype))
    gaps = dot(corners, normal + tilt * vecmat(signs, tangents))
    flat = lax.stop_gradient(matvec(tangents, corners))
    # Across an edge, each end counts by how near it is to the point of contact.
    ahead, behind = flat[:2, 0].sum(), flat[2:, 0].sum()
    share = jnp.clip(ratio(-behind, ahead - behind), 0, 1)
    weights = signs.T * jnp.stack([jnp.full(4, 0.5), jnp.repeat(jnp.stack([share, 1 - share]), 2)])
    slope, curvature = matvec(weights, gaps), matmul(weights, flat)
    # Turning a unit vector also shortens its old part. Overlap must not make the whole vanish.
    shortening = 2 * tilt * jnp.maximum(lax.stop_gradient(gap), -abs(curvature[1, 1]) / (4 * tilt))
    turn = vecmat(_solved(shortening * np.eye(2, dtype=normal.dtype) - curvature, slope), tangents)
    # The gap changes as it does at the point of contact, which may lie between the corners.
    place = _solved(matmul(signs.T, flat).T, -flat.sum(0))
    at_contact = vecmat(1 + matvec(signs, place), corners) / 4
    return lax.stop_gradient(gap) + differential(dot(at_contact, normal)), normal + differential(turn)


def with_cylinders_derivative(
    cylinder: Solid, farthest: Callable[[Array], Array], face: Callable[[Array], Any], gap: Array, normal: Array
) -> tuple[Array, Array]:
    """The same gap and normal, where A is a cylinder and B is a polytope with these farthest points and faces.

    Its cap, side or rim meets a face, an edge or a vertex. Most such pairs have a normal in closed form.
    """
    found, normal, tilt = normal, lax.stop_gradient(normal), _TILTS[normal.dtype.itemsize]
    axis, (radius, half, _), corner = cylinder.axes[2], cylinder.size, farthest(normal)
    edge, length = direction(_longest_move(farthest, normal, tilt), 0 * normal)
    (around, sine), arm = direction(cross(axis, normal), normal), cylinder.center - corner

    def facing(way: Array) -> Array:
        return way * jnp.sign(lax.stop_gradient(dot(way, normal)))

    def off(line: Array, way: Array) -> Array:
        return direction(way - line * dot(line, way), normal)[0]

    # A rim on an edge takes one step of Newton's method, about the edge, from the normal that was found.
    start = off(edge, normal)
    turned, bend = cross(edge, start), radius * ratio(dot(cross(edge, normal), around) ** 2, sine)
    slope = dot(arm - radius * off(axis, start) - half * facing(axis), turned)
    on_rim = start + turned * differential(slope) * lax.stop_gradient(ratio(1, jnp.maximum(gap + bend, bend / 2)))
    (crossing, slant), upright = direction(cross(axis, edge), normal), facing(face(normal)[1])
    on_side = jnp.where(slant > tilt, facing(crossing), facing(off(axis, arm)))
    is_cap, is_side = sine < tilt, jnp.abs(dot(axis, normal)) < tilt
    exact = jnp.where(is_cap, facing(axis), jnp.where(is_side, on_side, jnp.where(length > 0, on_rim, found)))
    exact = jnp.where(norm(upright - normal) < tilt, upright, exact)
    reach = radius * norm(cross(axis, exact)) * ~is_cap + half * dot(facing(axis), exact) * ~is_side
    return lax.stop_gradient(gap) + differential(dot(arm, exact) - reach), normal + differential(exact)


def _solved(matrix: Array, vector: Array) -> Array:
    (xx, xy), (yx, yy) = matrix
    return jnp.stack([yy * vector[0] - xy * vector[1], xx * vector[1] - yx * vector[0]]) * ratio(1, xx * yy - xy * yx)


def _tangents(span: Callable[[Array], Array], normal: Array, tilt: float) -> Array:
    """The first is the way in which a tilt moves the span furthest."""
    longest = _longest_move(span, normal, tilt)
    first = direction(longest - normal * dot(normal, longest), _any_tangent(normal))[0]
    return jnp.stack([first, cross(normal, first)])


def _any_tangent(normal: Array) -> Array:
    return direction(cross(normal, jnp.where(jnp.abs(normal[0]) < 0.6, *np.eye(3, dtype=normal.dtype)[:2])), normal)[0]


def _longest_move(point: Callable[[Array], Array], normal: Array, tilt: float) -> Array:
    """Of a farthest point, as the normal tilts. On a polytope that is an edge, or zero."""

    def visit(i: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        way, last, longest = state
        own = point(normal + tilt * way)
        longest = jnp.where((i > 0) & (dot(own - last, own - last) > dot(longest, longest)), own - last, longest)
        return 0.75**0.5 * cross(normal, way) - way / 2, own, longest  # A third of a turn on.

    return each(3, visit, (_any_tangent(normal), 0 * normal, 0 * normal))[2]
