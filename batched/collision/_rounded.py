"""Contacts of spheres and capsules: with planes, with each other, with boxes and with cylinders."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise.fuse import each, when
from jointwise.spatial import cross, direction, dot, matvec, norm, ratio, vecmat

from ._geometry import PlacedShape, Report, Solid

_PARALLEL = 0.02  # The squared sine below which two capsules may rest on each other along a line.
_BISECTIONS = 12
_TOUCHING = 1e-10  # m. A nearer point has its face's normal, since its offset is too short to give one.
_Z = np.array([0, 0, 1], np.float32)


def rounded_on_plane(a: Solid, plane: Solid, report: Report) -> None:
    normal, (radius, half_length, _) = plane.axes[2], a.size

    def end(i: Array) -> None:
        center = a.axes[2] * (half_length * (2 * i - 1))
        gap = dot(center - plane.center, normal) - radius
        report((i == 0) | (half_length > 0), center - normal * (radius + gap / 2), normal, gap)

    each(2, end)


@jax.jit
def may_touch(offset: Array, a: PlacedShape, b: PlacedShape, reach: Array) -> Array:
    """False if two capsules are out of reach along the line between their centres. For limbs, spheres cull too few."""
    square = dot(offset, offset)
    apart = square - jnp.abs(dot(offset, a.axes[2])) * a.size[1] - jnp.abs(dot(offset, b.axes[2])) * b.size[1]
    return apart * jnp.abs(apart) <= square * jnp.square(a.size[0] + b.size[0] + reach)


@jax.jit
def axes_within_reach(offset: Array, a: PlacedShape, b: PlacedShape, reach: Array) -> Array:
    """Like `may_touch`, but sharp. It takes no square root, so it is still much cheaper than finding the points."""
    along_a, along_b = a.axes[2], b.axes[2]
    cosine, b_on_a, b_on_b = dot(along_a, along_b), dot(offset, along_a), dot(offset, along_b)
    s = jnp.clip((b_on_a - cosine * b_on_b) / jnp.maximum(1 - cosine * cosine, 1e-6), -a.size[1], a.size[1])
    t = jnp.clip(s * cosine - b_on_b, -b.size[1], b.size[1])
    apart = offset + along_b * t - along_a * jnp.clip(b_on_a + cosine * t, -a.size[1], a.size[1])
    return dot(apart, apart) <= jnp.square(a.size[0] + b.size[0] + reach + 2e-3 * a.size[1])


def rounded_on_rounded(a: Solid, b: Solid, report: Report) -> None:
    """The closest points and, for nearly parallel capsules, both ends of the stretch where they lie side by side."""
    along_a, along_b, half_a, half_b = a.axes[2], b.axes[2], a.size[1], b.size[1]
    cosine, b_on_a, b_on_b = dot(along_a, along_b), dot(b.center, along_a), dot(b.center, along_b)
    sine_square = 1 - cosine * cosine

    def nearest_on_b(s: Array) -> Array:
        return _within(s * cosine - b_on_b, half_b)

    def contact(s: Array) -> tuple[Array, Array, Array]:
        return _between_balls(
            along_a * s, a.size[0], b.center + along_b * nearest_on_b(s), b.size[0], a.axes[0], along_a, along_b
        )

    crossing = jnp.clip((b_on_a - cosine * b_on_b) / jnp.maximum(sine_square, 1e-6), -half_a, half_a)
    # Parallel lines cross anywhere, and a sphere has no line, so there the quotient's huge derivative means nothing.
    crossing = jnp.where((sine_square > 1e-4) & (half_a > 0), crossing, lax.stop_gradient(crossing))
    closest = contact(_within(b_on_a + cosine * nearest_on_b(crossing), half_a))
    shadow = jnp.abs(cosine) * half_b
    low, high = jnp.maximum(b_on_a - shadow, -half_a), jnp.minimum(b_on_a + shadow, half_a)

    def side_by_side(_: Array) -> Array:
        def end(i: Array, least: Array) -> Array:
            point = contact(jnp.where(i == 0, low, high))
            report(True, *point)
            return jnp.minimum(least, point[2])

        return closest[2] < each(2, end, closest[2] + a.size[0]) - 1e-3 * a.size[0]

    report(when((sine_square < _PARALLEL) & (high - low > 0.1 * a.size[0]), side_by_side, True), *closest)


def _within(place: Array, half_length: Array) -> Array:
    """Along a capsule's axis. With no length, `clip` would pass on a part of the derivative of a place that is 0."""
    return jnp.where(half_length > 0, jnp.clip(place, -half_length, half_length), 0)


def rounded_on_box(a: Solid, box: Solid, report: Report) -> None:
    _rounded_on_solid(a, box, report, _box_distance, _over_face)


def rounded_on_cylinder(a: Solid, cylinder: Solid, report: Report) -> None:
    _rounded_on_solid(a, cylinder, report, _cylinder_distance, _over_cap_or_side)


def _rounded_on_solid(a: Solid, solid: Solid, report: Report, distance_to: Callable, stretch_over: Callable) -> None:
    """Both ends of the part of the axis over the nearest face or edge, and the deepest point if it is deeper."""
    middle, half, radius = matvec(solid.axes, -solid.center), matvec(solid.axes, a.axes[2]) * a.size[1], a.size[0]

    def distance(t: Array) -> tuple[Array, Array]:
        return distance_to(middle + half * t, solid.size)

    def way_out(k: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
        """An axis that is inside must leave by one face, or a thin solid would hold it by both."""
        normal = (jnp.arange(3) == k).astype(half.dtype)
        stretch = jnp.stack(stretch_over(middle, half, solid.size, normal))
        heights, extent = dot(middle, normal) + dot(half, normal) * stretch, dot(extents, normal)
        side = jnp.where(heights.sum() < 0, -1, 1)
        own = (heights * side).min() - extent, normal * side, extent, jnp.append(stretch, stretch[0])
        return jax.tree.map(partial(jnp.where, own[0] > best[0]), own, best)

    def narrow(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        t = (bracket[0] + bracket[1]) / 2
        rising = dot(_box_gradient(middle + half * t, solid.size) if is_box else distance(t)[0], half) > 0
        return jnp.where(rising, bracket[0], t), jnp.where(rising, t, bracket[1])

    def search(nothing: Array) -> Array:
        # The distance is convex along the axis. Outside a box its slope, times itself, is linear between kinks.
        low, high = each(_BISECTIONS, narrow, (nothing[0] - 1, nothing[0] + 1))
        (low_normal, low_distance), (high_normal, high_distance) = distance(low), distance(high)
        falling = -dot(low_normal, half) * jnp.abs(low_distance)
        rising = dot(high_normal, half) * jnp.abs(high_distance)
        deepest = low + (high - low) * jnp.clip(jnp.where(rising <= 0, 1, ratio(falling, falling + rising)), 0, 1)
        first, last = stretch_over(middle, half, solid.size, distance(deepest)[0])
        return jnp.stack([first, last, deepest])

    is_box = distance_to is _box_distance
    places = when(a.size[1] > 0, search, jnp.zeros_like(middle))
    # A cylinder's caps are its only faces.
    extents, faces = (solid.size, range(3)) if is_box else (solid.size[1] * _Z, [2])
    inside = (a.size[1] > 0) & (distance(places[2])[1] <= 0)
    least = jnp.full_like(radius, -1e30) if len(faces) == 3 else -solid.size[0]
    _, face, extent, places = when(
        inside, lambda none: each(faces, way_out, none), (least, 0 * middle, 0 * radius, places)
    )
    by_face = dot(face, face) > 0
    spread = by_face | ((places[1] - places[0]) * a.size[1] > 0.1 * radius)

    def point(i: Array, least: Array) -> Array:
        t = jnp.where(i == 0, places[0], jnp.where(i == 1, places[1], places[2]))
        local, length = jax.tree.map(
            partial(jnp.where, by_face), (face, dot(middle + half * t, face) - extent), distance(t)
        )
        normal, gap = vecmat(local, solid.axes), length - radius
        wanted = jnp.where(i < 2, spread, ~spread | (gap < least - 1e-3 * radius))
        report(wanted, a.axes[2] * (a.size[1] * t) - normal * (radius + gap / 2), normal, gap)
        return jnp.where(i == 0, gap, jnp.minimum(least, gap))

    each(3, point, radius)


@jax.jit
def _between_balls(
    a: Array, radius_a: Array, b: Array, radius_b: Array, beside: Array, along_a: Array, along_b: Array
) -> tuple[Array, Array, Array]:
    # Where the two axes meet, part them at right angles to both.
    apart = cross(along_a, along_b)
    offset = jnp.where(dot(a - b, a - b) > 1e-16, a - b, jnp.where(dot(apart, apart) > 1e-6, apart, beside) * 1e-8)
    normal, length = direction(offset, beside)
    gap = length - radius_a - radius_b
    return a - normal * (radius_a + gap / 2), normal, gap


@jax.jit
def _box_distance(point: Array, half_extents: Array) -> tuple[Array, Array]:
    """The outward normal and the signed distance, in the box's axes."""
    most = (jnp.abs(point) - half_extents).max()
    normal, length = direction(_box_gradient(point, half_extents), 0 * point)
    return normal, jnp.where(most > _TOUCHING, length, most)


@jax.jit
def _box_gradient(point: Array, half_extents: Array) -> Array:
    """Along that normal. Outside, its length is the distance."""
    beyond = jnp.abs(point) - half_extents
    x, y, _ = beyond == beyond.max()
    face = jnp.stack([x, y & ~x, ~x & ~y]).astype(point.dtype)
    return jnp.where(beyond.max() > _TOUCHING, jnp.maximum(beyond, 0), face) * jnp.where(point < 0, -1, 1)


@jax.jit
def _over_face(middle: Array, half: Array, half_extents: Array, normal: Array) -> tuple[Array, Array]:
    """The stretch of `middle + half * t`, |t| <= 1, within the box's slabs that lie along the contact."""
    speed = jnp.maximum(jnp.abs(half), 1e-6 * norm(half) + np.finfo(np.float32).tiny ** 0.5)
    center = -middle * jnp.where(half < 0, -1, 1)
    enter, leave = (center - half_extents) / speed, (center + half_extents) / speed
    clips = (jnp.abs(normal) < 0.5) & (enter < 1) & (leave > -1)
    return jnp.maximum(jnp.where(clips, enter, -1).max(), -1), jnp.minimum(jnp.where(clips, leave, 1).min(), 1)


@jax.jit
def _cylinder_distance(point: Array, size: Array) -> tuple[Array, Array]:
    """In the plane through the axis and the point, a cylinder is a rectangle."""
    outward, across = direction(point[:2], np.array([1, 0], point.dtype))
    normal, distance = _box_distance(jnp.stack([across, point[2], 0]), jnp.append(size[:2], 2 * size[0]))
    return jnp.append(outward * normal[0], normal[1]), distance


@jax.jit
def _over_cap_or_side(middle: Array, half: Array, size: Array, normal: Array) -> tuple[Array, Array]:
    """Like `_over_face`. A capsule lies along the side only if it is nearly parallel, and otherwise has no stretch."""
    square = dot(half[:2], half[:2])
    closest = ratio(-dot(middle[:2], half[:2]), square)
    passing = middle[:2] + half[:2] * closest
    slack = ratio(size[0] ** 2 - dot(passing, passing), square)
    chord = jnp.where(slack > 0, jnp.sqrt(jnp.where(slack > 0, slack, 1)), 0)
    on_cap = jnp.clip(closest + chord * np.array([-1, 1], half.dtype), -1, 1)
    on_side = jnp.stack(_over_face(middle, half, size[1] * jnp.ones_like(size), np.array([1, 1, 0], half.dtype)))
    first, last = jnp.where(jnp.abs(normal[2]) > 0.5, on_cap, on_side * (square < _PARALLEL * dot(half, half)))
    return first, last
