"""Contacts of convex hulls: with planes, and with any convex shape."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise.fuse import Table, each, when
from jointwise.spatial import cross, direction, dot, matvec, norm, ratio, row_of

from ._convex import Convex, Core
from ._geometry import Report, Solid
from ._separation import Axis, along, margin_of, separation, wider

_SLACK = 0.02  # Of the margin. A corner this near a face's edge is over the face.
_MOST_REPORTED = 8  # Vertices, before only the outermost count. A fine hull that sinks in has hundreds under a plane.
_WAYS = np.array([(x, y, -1) for x in (-1, 0, 1) for y in (-1, 0, 1)])  # In the plane's axes.


def hull_on_plane(a: Convex, plane: Solid, report: Report, reach: Array) -> None:
    normal, count = plane.axes[2], Table.zeros((), Table.field(dtype=int))
    outermost = Table.empty((), (Table.field(len(_WAYS)), Table.field(len(_WAYS), 3)))

    def report_vertex(vertex: Array) -> None:
        gap = dot(vertex - plane.center, normal)
        report(True, vertex - normal * (gap / 2), normal, gap)

    def keep_if_outermost(vertex: Array) -> None:
        best, vertices = outermost[()]
        scores = matvec(_WAYS.astype(vertex.dtype), matvec(plane.axes, lax.stop_gradient(vertex)))
        wins = (scores > best) | (count[()] == _MOST_REPORTED)
        outermost[()] = jnp.where(wins, scores, best), jnp.where(wins[:, None], vertex, vertices)

    def visit(vertex: Array) -> None:
        when(count[()] < _MOST_REPORTED, partial(report_vertex, vertex))
        when(count[()] >= _MOST_REPORTED, partial(keep_if_outermost, vertex))
        count.add((), 1)

    a.each_vertex_beyond(-normal, -(dot(plane.center, normal) + reach), visit)
    left = jnp.where(count[()] > _MOST_REPORTED, len(_WAYS), 0)
    each(len(_WAYS), lambda i: report_vertex(row_of(outermost[()][1], i)), limit=left)


def convex_on_hull(a: Convex, b: Convex, report: Report, reach: Array) -> None:
    outward = direction(a.middle - b.middle, jnp.eye(3, dtype=reach.dtype)[2])[0]
    between, handicap = along(a, b, outward), 1e-5 * a.extent

    def by_faces() -> None:
        normals = jnp.stack([b.normal_towards(a.middle), -a.normal_towards(b.middle)])

        def guess(i: Array, best: Axis) -> Axis:
            normal = row_of(normals, i)
            return wider(best, along(a, b, jnp.where(dot(normal, normal) > 0.5, normal, outward)), handicap)

        first = wider(each(2, guess, Axis(jnp.full_like(reach, -1e30), outward)), between, handicap)
        when(first.gap < reach + a.radius, partial(near, first))

    def near(first: Axis) -> None:
        axis, witness = separation(a, b, first, reach + a.radius)
        when(axis.gap < reach + a.radius, lambda: report_touching(a, b, axis, witness, report))

    when(between.gap < reach + a.radius, by_faces)


def report_touching(a: Convex, b: Core, axis: Axis, witness: Array, report: Report, exact: Array | bool = True) -> None:
    """The corners of the overlap of the faces that meet along an axis, and B's nearest point if it is nearer than all.

    If the axis is not `exact`, there is no such point, and corners that seem deeper than its gap are left out.
    """
    normal, slack = axis.normal, _SLACK * margin_of(a, b)

    def report_on_b(wanted: Array, on_b: Array, height: Array) -> None:
        gap = jnp.maximum(height, axis.gap) - a.radius
        report(wanted & (exact | (height > axis.gap - slack)), on_b + normal * (gap / 2), normal, gap)

    def faces(least: Array) -> Array:
        return _overlap(a.face(-normal), b.face(normal), normal, slack, report_on_b)

    least = when(~(a.is_point | a.is_smooth | b.is_smooth), faces, jnp.full_like(slack, 1e30))
    witness = when(b.is_smooth, lambda _: b.farthest(normal), witness)
    witness = when(a.is_smooth, lambda _: a.farthest(-normal) - normal * axis.gap, witness)
    witness = jnp.where(a.is_point, a.middle - normal * axis.gap, witness)  # Even where a seam is as near.
    report_on_b(exact & (axis.gap < least - slack), witness, axis.gap)


def _overlap(a: tuple[Array, Array], b: tuple[Array, Array], normal: Array, slack: Array, report: Callable) -> Array:
    """Report each face's corners that are over the other, and their edges' crossings. Returns the least height."""

    def corner(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        on_a, on_b, least = state
        over, height = _drop(on_a[0], on_b, b[1], normal, slack)
        under, depth = _drop(on_b[0], on_a, a[1], normal, slack)
        rows = [[*(on_a[0] - normal * height), height, over], [*on_b[0], -depth, under]]
        found = jnp.concatenate([jnp.array(rows), _crossings(on_a[0], on_a[1], on_b, normal)])

        def one(i: Array, least: Array) -> Array:
            row = row_of(found, i)
            report(row[4] > 0, row[:3], row[3])
            return jnp.where(row[4] > 0, jnp.minimum(least, row[3]), least)

        return jnp.roll(on_a, -1, 0), jnp.roll(on_b, -1, 0), each(4, one, least)

    return each(len(a[0]), corner, (a[0], b[0], jnp.full_like(slack, 1e30)))[2]


@jax.jit
def _drop(point: Array, corners: Array, upright: Array, normal: Array, slack: Array) -> tuple[Array, Array]:
    """Whether a point is over a face, and its height above that along the normal."""
    edges, slant = jnp.roll(corners, -1, 0) - corners, dot(upright, normal)
    sides, allowed = matvec(cross(edges, point - corners), normal), slack * norm(edges)
    over = ((sides >= -allowed).all() | (sides <= allowed).all()) & (jnp.abs(slant) > 0.1)
    return over, dot(point - corners[0], upright) * ratio(slant, slant * slant)


@jax.jit
def _crossings(start: Array, end: Array, corners: Array, normal: Array) -> Array:
    """Where a segment first and last crosses a face's edges: the point on the edge, the height, and whether it does."""
    step, edges, offsets = end - start, jnp.roll(corners, -1, 0) - corners, corners - start
    across, sideways = cross(edges, normal), cross(step, normal)
    slant = matvec(across, step)
    inverse = ratio(slant, slant * slant)
    t, s = dot(across, offsets) * inverse, matvec(offsets, sideways) * inverse
    angled = (slant * slant > 1e-4 * dot(step, step) * dot(edges, edges)) & (inverse != 0)
    crosses = angled & (t >= 0) & (t <= 1) & (s >= 0) & (s <= 1)
    points = corners + edges * s[:, None]
    heights = matvec(start + step * t[:, None] - points, normal)
    rows = jnp.concatenate([points, heights[:, None], crosses[:, None].astype(points.dtype)], 1)

    def extreme(scores: Array) -> Array:
        scores = jnp.where(crosses, scores, -2)
        best, score = rows[0], scores[0]
        for row, other in zip(rows[1:], scores[1:], strict=True):
            best, score = jnp.where(other > score, row, best), jnp.maximum(other, score)
        return best

    last = extreme(t)
    return jnp.stack([extreme(-t), jnp.append(last[:4], last[4] * (crosses.sum() > 1))])
