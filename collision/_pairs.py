"""The pairs of shapes that may ever touch, and the search among them for those that do."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import dot

from ._boxes import box_on_box, box_on_plane
from ._cylinders import cylinder_on_plane, cylinder_on_solid
from ._geometry import BOX, CAPSULE, CYLINDER, PLANE, SPHERE, Solid
from ._rounded import rounded_on_box, rounded_on_cylinder, rounded_on_plane, rounded_on_rounded

MOST_PAIRS = 500_000
_RANK = np.zeros(6, int)
_RANK[[SPHERE, CAPSULE, CYLINDER, BOX, PLANE]] = 0, 0, 1, 2, 3
_FINDERS = {
    (0, 0): rounded_on_rounded,
    (0, 1): rounded_on_cylinder,
    (0, 2): rounded_on_box,
    (0, 3): rounded_on_plane,
    (1, 3): cylinder_on_plane,
    (2, 3): box_on_plane,
}
_FINDERS_WITH_REACH: dict[tuple[int, int], Callable] = {
    (1, 1): partial(cylinder_on_solid, b_is_box=False),
    (1, 2): partial(cylinder_on_solid, b_is_box=True),
    (2, 2): box_on_box,
}
_MOST_POINTS = np.zeros((6, 6), int)
for _first, _row in {
    SPHERE: (1, 1, 1, 1, 1),
    CAPSULE: (2, 1, 3, 3, 3),
    CYLINDER: (8, 0, 0, 9, 9),
    BOX: (8, 0, 0, 8, 0),
}.items():
    _MOST_POINTS[_first, [PLANE, SPHERE, CAPSULE, BOX, CYLINDER]] = _row


class Pairs(NamedTuple):
    """Sorted by the kinds of their shapes: first a sphere or capsule, if there is one, and last a plane."""

    shape_a: np.ndarray
    shape_b: np.ndarray
    group: np.ndarray
    points: np.ndarray  # The most contacts that it can have.


class PlacedShape(NamedTuple):
    center: Array
    axes: Array
    size: Array
    radius: Array  # Of a sphere around it. Zero for a plane.
    reach: Array  # How far beyond its surface it may meet something in this step.


def list_pairs(kinds: Sequence[int], may_touch: Callable[[int], np.ndarray]) -> Pairs:
    """`may_touch(shape)` says, for each earlier shape, whether the two can ever collide."""
    kind = np.asarray(kinds, int)
    found, total = [np.zeros((0, 2), int)], 0
    for later in range(len(kind)):
        earlier = np.flatnonzero(may_touch(later) & ((kind[:later] != PLANE) | (kind[later] != PLANE)))
        found.append(np.stack([np.full_like(earlier, later), earlier], 1))
        if (total := total + len(earlier)) > MOST_PAIRS:
            raise ValueError(
                f"The scene has over {MOST_PAIRS:,} pairs of shapes that could collide. Use fewer shapes, or keep "
                "groups of them apart with `collision_type` and `collision_affinity`."
            )
    pairs = np.concatenate(found)
    pairs = np.where((_RANK[kind[pairs[:, 0]]] > _RANK[kind[pairs[:, 1]]])[:, None], pairs[:, ::-1], pairs)
    group = 4 * _RANK[kind[pairs[:, 0]]] + _RANK[kind[pairs[:, 1]]]
    order = np.argsort(group, kind="stable")
    a, b = pairs[order].T
    return Pairs(a, b, group[order], _MOST_POINTS[kind[a], kind[b]])


def find_contacts(
    pairs: Pairs,
    shapes: Table[PlacedShape],
    allowed: Callable[[Array], Array],
    report: Callable,
    parallel: bool = False,
) -> None:
    """Call `report(pair, position, normal, gap)` for each point within reach. Positions are from A's centre."""
    table = Table.constant(pairs)

    def search(kinds: tuple[int, int], pair: Array) -> None:
        first, second = table.shape_a[pair], table.shape_b[pair]
        a, b = shapes[first], shapes[second]
        offset, reach = b.center - a.center, a.reach + b.reach
        if kinds[1] == _RANK[PLANE]:
            near = -dot(offset, b.axes[2]) < a.radius + reach
        else:
            near = dot(offset, offset) < jnp.square(a.radius + b.radius + reach)

        def report_point(wanted: Array | bool, position: Array, normal: Array, gap: Array) -> None:
            when(wanted & (gap < reach), lambda: report(pair, position, normal, gap))

        def narrow() -> None:
            a, b = shapes[first], shapes[second]
            solids = Solid(jnp.zeros_like(offset), a.axes, a.size), Solid(offset, b.axes, b.size)
            if kinds in _FINDERS:
                _FINDERS[kinds](*solids, report_point)
            else:
                _FINDERS_WITH_REACH[kinds](*solids, report_point, reach)

        when(near, lambda: when(allowed(pair), narrow))

    for group in np.unique(pairs.group):
        each(np.flatnonzero(pairs.group == group), partial(search, divmod(int(group), 4)), parallel=parallel)


class Candidates:
    """The points that `find_contacts` reports, with room for every pair's, so that pairs can be searched at once."""

    def __init__(self, pairs: Pairs, shapes: Table[PlacedShape], allowed: Callable[[Array], Array]) -> None:
        self._size, vector = (len(pairs.points), int(pairs.points.max())), Table.field(3)
        self._points = Table.empty(self._size, (vector, vector, Table.field()))
        self._found = Table.zeros(len(pairs.points), Table.field(dtype=int))

        def keep(pair: Array, *point: Array) -> None:
            self._points[pair, self._found[pair]] = point
            self._found.add(pair, 1)

        find_contacts(pairs, shapes, allowed, keep, parallel=True)

    def report(self, report: Callable, only_if: Array | None = None) -> None:
        """Report them all at once or, `only_if` something holds, in turn."""
        (pairs, most), together = self._size, only_if is None

        def report_pair(pair: Array) -> None:
            each(most, lambda k: report(pair, *self._points[pair, k]), limit=self._found[pair], parallel=together)

        each(pairs, report_pair, limit=None if only_if is None else only_if * np.int32(pairs), parallel=together)
