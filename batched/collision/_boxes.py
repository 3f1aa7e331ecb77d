"""Contacts of boxes: with planes, and with each other by separating axes and clipping."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import cross, dot, matvec, norm, ratio, row_of, vecmat

from ._geometry import Report, Solid

_CORNERS = np.array([[x, y, z] for x in (-1.0, 1.0) for y in (-1.0, 1.0) for z in (-1.0, 1.0)])
SQUARE = np.array([[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]])  # In order around it.
_TOLERANCE = 1e-3  # Of the smallest half extent. Near-ties go to a face, and to the first box, so choices are stable.


class _Axis(NamedTuple):
    gap: Array
    normal: Array  # From the second box to the first.
    first: Array  # Which of each box's own axes it comes from.
    second: Array


def box_on_plane(box: Solid, plane: Solid, report: Report) -> None:
    corners, normal = Table.constant(_CORNERS), plane.axes[2]

    def corner(i: Array) -> None:
        point = vecmat(corners[i] * box.size, box.axes)
        gap = dot(point - plane.center, normal)
        report(True, point - normal * (gap / 2), normal, gap)

    each(8, corner)


def box_on_box(a: Solid, b: Solid, report: Report, reach: Array) -> None:
    """Up to eight points where two faces meet, or one where two edges cross. Boxes over `reach` apart give none."""
    tolerance = _TOLERANCE * jnp.minimum(a.size, b.size).min()

    def better(best: _Axis, normal: Array, usable: Array | bool, handicap: Array, first: Array, second: Array) -> _Axis:
        gap, normal = _separation(a, b, normal)
        wins = usable & (gap > best.gap + handicap)
        return jax.tree.map(lambda new, old: jnp.where(wins, new, old), _Axis(gap, normal, first, second), best)

    def try_face(i: Array, best: _Axis) -> _Axis:
        normal = row_of(jnp.concatenate([a.axes, b.axes]), i)
        return better(best, normal, True, jnp.where((i >= 3) & (best.first < 3), tolerance, 0), i, i)

    def try_edges(i: Array, best: _Axis) -> _Axis:
        normal = cross(row_of(a.axes, i // 3), row_of(b.axes, i % 3))
        length = norm(normal)
        return better(best, normal * ratio(1, length), length > 0.02, jnp.zeros_like(length), i // 3, i % 3)

    start = _Axis(jnp.full_like(reach, -1e30), a.axes[0], jnp.int32(0), jnp.int32(0))
    face = each(6, try_face, start)

    def near() -> None:
        edges = each(9, try_edges, start)
        # Edges that lie almost in a face's plane need that face's many points to rest on.
        crossing = (edges.gap > face.gap + tolerance) & (dot(edges.normal, face.normal) < 0.999)
        when(crossing, lambda: report(True, *_crossed_edges(a, b, edges)))
        when(~crossing & (edges.gap < reach), lambda: _clip_faces(a, b, face, tolerance, report))

    when(face.gap < reach, near)


def _clip_faces(a: Solid, b: Solid, face: _Axis, tolerance: Array, report: Report) -> None:
    """Report the corners of the overlap of the reference face and the other box's nearest face."""
    on_a = face.first < 3
    reference = jax.tree.map(lambda x, y: jnp.where(on_a, x, y), a, b)
    other = jax.tree.map(lambda x, y: jnp.where(on_a, y, x), a, b)
    outward = jnp.where(on_a, -face.normal, face.normal)
    origin, sides, extents = nearest_face(reference, outward)
    frame = jnp.concatenate([sides, outward[None]])
    center, other_sides, other_extents = nearest_face(other, -outward)
    center, spans = matvec(frame, center - origin), matvec(frame, other_sides * other_extents[:, None])
    extents, square = extents + tolerance, Table.constant(SQUARE)

    def report_local(wanted: Array, point: Array) -> None:
        midway = point * np.array([1, 1, 0.5], point.dtype)
        report(wanted, origin + vecmat(midway, frame), face.normal, point[2])

    def side(i: Array) -> None:
        start, end = (center + vecmat(square[corner], spans) for corner in (i, (i + 1) % 4))
        enter, leave = _clip_segment(start[:2], end[:2], extents)
        length = norm(end - start)
        report_local(enter < leave, start + (end - start) * enter)
        apart = ((leave - enter) * length > tolerance) & (leave < 1)
        report_local(apart, start + (end - start) * leave)
        report_local(*_under_corner(square[i] * extents, center, spans))

    each(4, side)


@jax.jit
def _separation(a: Solid, b: Solid, normal: Array) -> tuple[Array, Array]:
    distance = dot(a.center - b.center, normal)
    radii = dot(jnp.abs(matvec(a.axes, normal)), a.size) + dot(jnp.abs(matvec(b.axes, normal)), b.size)
    return jnp.abs(distance) - radii, jnp.where(distance < 0, -normal, normal)


@jax.jit
def nearest_face(box: Solid, toward: Array) -> tuple[Array, Array, Array]:
    """The centre, the two axes and the half extents of the face that looks most nearly `toward` a direction."""
    facing = matvec(box.axes, toward)
    x, y, z = jnp.abs(facing)
    rows = jnp.concatenate([box.axes, box.size[:, None], facing[:, None]], 1)
    rows = jnp.where((x >= y) & (x >= z), rows, jnp.where(y >= z, jnp.roll(rows, -1, 0), jnp.roll(rows, -2, 0)))
    height = jnp.where(rows[0, 4] < 0, -rows[0, 3], rows[0, 3])
    return box.center + rows[0, :3] * height, rows[1:, :3], rows[1:, 3]


@jax.jit
def _clip_segment(start: Array, end: Array, extents: Array) -> tuple[Array, Array]:
    """The part of a segment, from 0 to 1, that lies inside a rectangle (Liang and Barsky, 1984)."""
    step = end - start
    center, speed = jnp.where(step < 0, start, -start), jnp.maximum(jnp.abs(step), 1e-9)
    return jnp.maximum(((center - extents) / speed).max(), 0), jnp.minimum(((center + extents) / speed).min(), 1)


@jax.jit
def _under_corner(corner: Array, center: Array, spans: Array) -> tuple[Array, Array]:
    """Whether a corner of the reference face lies within the other face, and that face's point there."""
    (ux, uy, _), (vx, vy, _), (x, y) = spans[0], spans[1], corner - center[:2]
    area = ux * vy - uy * vx
    weights = jnp.stack([x * vy - y * vx, ux * y - uy * x]) * ratio(area, area * area)
    return (jnp.abs(weights) < 1).all() & (area * area > 1e-30), center + vecmat(weights, spans)


@jax.jit
def _crossed_edges(a: Solid, b: Solid, axis: _Axis) -> tuple[Array, Array, Array]:
    def edge(box: Solid, i: Array, toward: Array) -> tuple[Array, Array, Array]:
        along = jnp.arange(3) == i
        corner = jnp.where(along, 0, jnp.where(matvec(box.axes, toward) < 0, -box.size, box.size))
        return box.center + vecmat(corner, box.axes), row_of(box.axes, i), jnp.where(along, box.size, 0).sum()

    on_a, along_a, half_a = edge(a, axis.first, -axis.normal)
    on_b, along_b, half_b = edge(b, axis.second, axis.normal)
    offset, cosine = on_b - on_a, dot(along_a, along_b)
    s = jnp.clip(ratio(dot(offset, along_a - cosine * along_b), 1 - cosine * cosine), -half_a, half_a)
    t = jnp.clip(s * cosine - dot(offset, along_b), -half_b, half_b)
    return (on_a + along_a * s + on_b + along_b * t) / 2, axis.normal, axis.gap
