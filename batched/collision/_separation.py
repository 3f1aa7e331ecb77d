"""The direction along which two convex cores are farthest apart, or overlap least.

The distance of Gilbert, Johnson and Keerthi (1988) needs cores that are apart. So those that overlap, or nearly touch,
are first moved a `margin` apart along some direction. Their nearest points then show a better direction, and a shorter
move. Each direction tried has a gap that is at most the true one, so the widest is kept.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jointwise.fuse import repeat, when
from jointwise.spatial import cross, direction, dot, ratio, vecmat

from ._convex import Convex, Core
from ._implicit import with_cylinders_derivative, with_implicit_derivative

_MOVES, _REFINEMENTS = 12, 24
_TOLERANCES = {4: 1e-3, 8: 1e-8}  # Of the margin, by the bytes in a number.


class Axis(NamedTuple):
    gap: Array
    normal: Array  # From B to A.


class _Simplex(NamedTuple):
    points: Array  # Three of A less B.
    on_b: Array
    normal: Array  # Towards its point nearest the origin,
    distance: Array  # which is this far,
    witness: Array  # and comes from this point of B.


def margin_of(a: Core, b: Core) -> Array:
    """Far enough for a precise normal, whatever the larger core's rounding."""
    return 1e-2 * jnp.minimum(a.extent, b.extent) + 1e-4 * jnp.maximum(a.extent, b.extent)


def along(a: Core, b: Core, normal: Array) -> Axis:
    return Axis(dot(a.farthest(-normal) - b.farthest(normal), normal), normal)


def wider(best: Axis, other: Axis, handicap: Array | float = 0) -> Axis:
    return _chosen(other.gap > best.gap + handicap, other, best)


def separation(a: Convex, b: Core, guess: Axis, reach: Array) -> tuple[Axis, Array]:
    """The best axis, and B's nearest point. It gives up once the gap is known to be over `reach`."""
    margin, outward = margin_of(a, b), direction(a.middle - b.middle, guess.normal)[0]

    def move(i: Array, state: tuple[Any, ...]) -> tuple[tuple[Any, ...], Array]:
        best, simplex, heading, length = state
        # Without a good guess, look where they stand first, and then move along the line of their middles.
        blind = (i == 0) & (best.gap < -margin)
        shift = heading * jnp.where(blind, 0, length)
        simplex = simplex._replace(normal=jnp.where(i == 0, best.normal, heading))
        best, last, simplex = _nearest(a, b, shift, simplex, i == 0, best, reach)
        slant = dot(last.normal, heading)
        shorter = jnp.where(slant > 1e-3, jnp.minimum(ratio(margin - last.gap, slant), length), length)
        turns = (best.gap >= -margin) | (~blind & (shorter > length - 0.1 * margin))
        aimed = ~blind & (dot(heading, best.normal) > 1 - 1e-3 * _TOLERANCES[margin.dtype.itemsize])
        done = (turns & aimed) | (best.gap > reach) | ((dot(shift, shift) == 0) & (best.gap >= margin))
        heading, length = _chosen(turns, (best.normal, jnp.maximum(margin - best.gap, 0)), (heading, shorter))
        return (best, simplex, heading, length), ~done

    far = 2 * (a.extent + b.extent) + margin
    start = _chosen(guess.gap < -margin, (outward, far), (guess.normal, jnp.maximum(margin - guess.gap, 0)))
    nothing = jnp.zeros((3, 3), margin.dtype)
    best, simplex = repeat(_MOVES, move, (guess, _Simplex(nothing, nothing, outward, margin, b.middle), *start))[:2]
    is_searched = best.gap > guess.gap

    def span(normal: Array) -> Array:
        return a.farthest(-normal) - b.farthest(normal)

    if a.is_cylinder is not False:
        on_cylinder = partial(with_cylinders_derivative, a.solid, b.farthest, b.face)
        on_polytope = a.is_cylinder & ~jnp.bool(b.is_smooth | b.is_cylinder)
        best = when(on_polytope & is_searched, lambda axis: Axis(*on_cylinder(*axis)), best)
    if a.is_smooth is not False or b.is_smooth is not False:
        curved = (a.is_smooth & b.is_smooth) | ((a.is_smooth | b.is_smooth) & is_searched)
        best = when(curved, lambda axis: Axis(*with_implicit_derivative(span, *axis)), best)
    return best, simplex.witness


def _nearest(
    a: Core, b: Core, shift: Array, simplex: _Simplex, is_first: Array, best: Axis, reach: Array
) -> tuple[Axis, Axis, _Simplex]:
    """With A moved by `shift`: the best axis so far, the last one tried, and the simplex for the next move."""
    tolerance = _TOLERANCES[shift.dtype.itemsize] * margin_of(a, b)

    def refine(i: Array, state: tuple[_Simplex, Axis, Axis]) -> tuple[tuple[_Simplex, Axis, Axis], Array]:
        old, best, _ = state
        on_b = b.farthest(old.normal)
        apart = a.farthest(-old.normal) - on_b
        tried, point = Axis(dot(apart, old.normal), old.normal), apart + shift
        seeded = _chosen(is_first & (i == 0), old._replace(points=point, on_b=on_b), old)
        new, encloses = _with_point(seeded, point, on_b)
        gains = (old.distance - dot(point, old.normal) > tolerance) & (new.distance < old.distance)
        goes_on = gains & ~(encloses & (i > 0)) & (new.distance > tolerance) & (tried.gap <= reach)
        return (_chosen(gains, new, old), wider(best, tried, tolerance), tried), goes_on

    start = simplex._replace(points=simplex.points + shift, distance=jnp.full_like(tolerance, 1e30))
    simplex, best, last = repeat(_REFINEMENTS, refine, (start, best, best))
    return best, last, simplex._replace(points=simplex.points - shift)


@jax.jit
def _with_point(old: _Simplex, point: Array, on_b: Array) -> tuple[_Simplex, Array]:
    """The nearest of the three triangles that have the new point, and whether they close around the origin."""
    first = old.points - point
    second = jnp.roll(first, -1, 0)
    upright, lengths = cross(first, second), dot(first, first)
    square, height = dot(upright, upright), dot(upright, point)
    inverse = ratio(1, square)
    proper = (square > 1e-10 * lengths * jnp.roll(lengths, -1)) & (inverse > 0)
    s, t = dot(cross(second, point), upright) * inverse, dot(cross(point, first), upright) * inverse
    inside = proper & (s >= 0) & (t >= 0) & (s + t <= 1)
    s, t = jnp.where(inside, s, jnp.clip(ratio(-dot(first, point), lengths), 0, 1)), jnp.where(inside, t, 0)
    nearest = jnp.where(inside[:, None], upright * (height * inverse)[:, None], point + first * s[:, None])
    x, y, z = dot(nearest, nearest)

    def pick(rows: Array, turn: int = 0) -> Array:
        return jnp.where((x <= y) & (x <= z), rows[turn], jnp.where(y <= z, rows[turn + 1], rows[(turn + 2) % 3]))

    points, on_bs = (
        jnp.stack([new, pick(rows), pick(rows, 1)]) for new, rows in ((point, old.points), (on_b, old.on_b))
    )
    witness = on_b + vecmat(jnp.stack([pick(s), pick(t)]), on_bs[1:] - on_b)
    encloses = proper.all() & (dot(point, old.normal) < 0) & ((height > 0).all() | (height < 0).all())
    normal, distance = direction(pick(nearest), old.normal)
    return _Simplex(points, on_bs, normal, distance, witness), encloses


def _chosen(which: Array, if_so: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.where(which, x, y), if_so, otherwise)
