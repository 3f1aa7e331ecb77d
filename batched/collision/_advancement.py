"""Follow a pair along its motion, so that it meets only what it would really hit.

Any plane that separates two convex shapes keeps them apart. The nearest one, which the finders give, may block a
motion that passes by: over an edge, or across the seam between two flush tiles. So where a point blocks, A is moved on
by conservative advancement (Mirtich, 1996), to a little inside B, and the finder is asked again. If it then gives
another normal, that plane is used. The motion is taken as straight.

A shape that rests a little inside one tile must pass on to the next, and yet a peg must stop on a rim that it overlaps
by as little. So a plane is used only if it cuts no deeper into the pair than either already lies in something else.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jointwise.fuse import Table, each, repeat, routine, when
from jointwise.spatial import dot, norm, point_velocity, ratio

from ._geometry import NEVER, PlacedShape, Point, Report
from ._pairs import MOST_POINTS

_MOST_PROBES = 6
DEPTH, _DEPTH_SHARE = 1e-3, 0.04  # m, and of A's radius. It is twice the overlap that resting contacts may keep.
_FIT = 5e-4  # Of A's radius. The finders themselves are no finer than this.
_GRAZING = 2e-3  # rad. A motion at a smaller angle to a plane slides along it.
_LEAST_TRAVEL = 2e-6  # m in a step.
_SAME_NORMAL = 1 - 5e-6  # A cosine.
Find = Callable[[Array, Report], None]  # Runs a pair's finder, with A moved by some shift.


class _Blocking(NamedTuple):
    """Of a probe's points, the one that stops the motion soonest."""

    time: Array  # In steps from that probe until it is `depth` inside. `NEVER` if there is none.
    normal: Array
    gap: Array


class Advancement:
    """It keeps the points that are found for a pair where it stands, and those of its last probe."""

    def __init__(self) -> None:
        vector, self._most = Table.field(3), int(MOST_POINTS.max())
        self._points = Table.empty((2, self._most), (vector, vector, Table.field()))
        self._counts = Table.empty(2, Table.field(dtype=int))
        self._blocking = Table.empty((), _Blocking(Table.field(), vector, Table.field()))

    def search(self, a: PlacedShape, b: PlacedShape, edged: bool, find: Find, report: Callable) -> None:
        """Call `report(point)` for each. Over an `edged` B, A is followed far enough to cross a seam."""
        travel = a.motion[:3] - point_velocity(b.motion, a.center - b.center)
        length, margin = norm(travel), a.margin + b.margin
        depth = jnp.minimum(DEPTH, _DEPTH_SHARE * a.radius)
        latest = 1 + jnp.where(edged & (length > 10 * _LEAST_TRAVEL), ratio(jnp.sqrt(4 * a.radius * depth), length), 0)

        def probe(number: Array, state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
            time, _, first_normal, first_gap, closing = state
            found = self._probe(jnp.minimum(number, 1), travel, time, margin, depth, find)
            approach, blocks = -dot(found.normal, travel), found.time < NEVER
            first_normal, first_gap = jax.tree.map(
                partial(jnp.where, number == 0), (found.normal, found.gap), (first_normal, first_gap)
            )
            turned = ~blocks | (dot(found.normal, first_normal) < _SAME_NORMAL)
            hit = (number > 0) & blocks & (found.gap < -depth / 2)
            # From inside, one more probe goes back to where they first touch, which has the true normal.
            touching = jnp.maximum(time + ratio(found.gap, approach), 0)
            following = jnp.where(hit, touching, jnp.minimum(time + found.time, latest))
            goes_on = jnp.where(number == 0, found.gap < approach, turned & ~closing & (hit | (time < latest)))
            goes_on &= blocks & (number < _MOST_PROBES - 1)
            return (jnp.where(goes_on, following, time), (number > 0) & turned, first_normal, first_gap, hit), goes_on

        zero = jnp.zeros_like(length)
        start = zero, jnp.bool(False), jnp.zeros_like(travel), zero, jnp.bool(False)
        time, adopted, _, first_gap, _ = repeat(_MOST_PROBES, probe, start)

        def deepest(k: Array, so_far: Array) -> Array:
            _, normal, gap = self._points[1, k]
            return jnp.minimum(so_far, gap + jnp.maximum(-time * dot(normal, travel), 0) - margin)

        allowed = 2 * jnp.maximum(a.sunk, b.sunk) + _FIT * a.radius - jnp.minimum(first_gap, 0)
        adopted &= each(self._most, deepest, zero, limit=jnp.where(adopted, self._counts[1], 0)) > -allowed
        shift = travel * jnp.where(adopted, time, 0)

        def report_point(k: Array) -> None:
            position, normal, gap = when(adopted, lambda _: self._points[1, k], self._points[0, k])
            closed = -dot(normal, shift)
            # Beyond where they pass each other, a plane does not separate them as they stand.
            separates = ~adopted | (closed >= 0) | (gap + closed - margin > jnp.minimum(first_gap, 0) - depth)
            when(separates, lambda: report(Point(position, normal, gap + closed, shift)))

        each(self._most, report_point, limit=jnp.where(adopted, self._counts[1], self._counts[0]))

    def _probe(self, which: Array, travel: Array, time: Array, margin: Array, depth: Array, find: Find) -> _Blocking:
        least_approach = jnp.maximum(_GRAZING * norm(travel), _LEAST_TRAVEL)

        @routine
        def keep(position: Array, normal: Array, gap: Array) -> None:
            count, approach = self._counts[which], -dot(normal, travel)
            self._points[which, count] = position, normal, gap
            self._counts[which] = jnp.minimum(count + 1, self._most)
            own = _Blocking(ratio(gap - margin + depth, approach), normal, gap - margin)
            when((approach > least_approach) & (own.time < self._blocking.time[()]), lambda: self._set(own))

        self._counts[which] = 0
        self._set(_Blocking(NEVER, 0, 0))  # type: ignore[arg-type]
        find(travel * time, lambda wanted, *point: when(wanted, lambda: keep(*point)))
        return self._blocking[()]

    def _set(self, blocking: _Blocking) -> None:
        self._blocking[()] = blocking
