"""The broad phase: sort the shapes' boxes along one axis, and compare each with those that begin before it ends.

The sorts are bitonic networks (Batcher, 1968), whose comparisons do not depend on the data. So all worlds read the
same rows, and only a pair that is found is written to a place of its world's own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise.fuse import Table, each, repeat, when

from ._geometry import PlacedShape, half_extents
from ._pairs import EXCLUDED, MOST_POINTS, RANK, Pair, Pairs, either_way, shapes_of

_ROOM_PER_SHAPE = 24


class _Box(NamedTuple):
    lower: Array  # The axis of the sweep comes first.
    upper: Array
    shape: Array
    body: Array
    bits: Array
    movable: Array


class SweepAndPrune:
    """The pairs whose boxes overlap, in the order of their keys, so that the solver's order holds from step to step."""

    def __init__(self, pairs: Pairs, shapes: Table[PlacedShape], movable: Callable[[Array], Array], least: int) -> None:
        count, index, vector = len(pairs.swept), Table.field(dtype=int), Table.field(3)
        self._rules, self._filter = pairs.filter, Table.constant(pairs.filter)
        self._capacity = min(count * (count - 1) // 2, max(least, _ROOM_PER_SHAPE * count))
        self._keys, found = Table.empty(self._capacity, (index,)), Table.zeros((), index)
        order = Table.empty(count, (Table.field(), index))
        boxes = Table.empty(
            count, _Box(vector, vector, index, index, Table.field(2, dtype=int), Table.field(dtype=bool))
        )
        swept, turned = Table.constant(pairs.swept), _longest_first(pairs.swept, shapes)

        def corners(s: Array) -> tuple[Array, Array]:
            shape = lax.stop_gradient(shapes[s])
            extents = half_extents(self._filter.kind[s], shape.axes, shape.size) + shape.reach
            return turned(shape.center - extents), turned(shape.center + extents)

        def enter(i: Array) -> None:
            order[i] = corners(swept[i])[0][0], swept[i]

        def fetch(i: Array) -> None:
            s = order[i][1]
            body = self._filter.body[s]
            boxes[i] = _Box(*corners(s), s, body, self._filter.bits[s], movable(body))

        def scan(i: Array) -> None:
            def compare(step: Array) -> Array:
                a, b = boxes[i], boxes[i + 1 + step]
                begins = (b.lower[0] <= a.upper[0]) & (i + 1 + step < count)
                when(begins & ((a.lower <= b.upper) & (b.lower <= a.upper))[1:].all(), lambda: add(i, i + 1 + step))
                return begins

            repeat(count, compare)

        def add(i: Array, j: Array) -> None:
            def append() -> None:
                slot = found.fetch_add((), 1)
                when(slot < self._capacity, lambda: self._keys.__setitem__(slot, (either_way(a.shape, b.shape),)))

            a, b = boxes[i], boxes[j]
            when((a.movable | b.movable) & (a.body != b.body) & ((a.bits & b.bits[::-1]) != 0).any(), append)

        each(count, enter, parallel=True)
        _sort(order, jnp.int32(count))
        each(count, fetch, parallel=True)
        each(count - 1, scan, parallel=True)
        self.overflow, self._count = found[()] > self._capacity, jnp.minimum(found[()], self._capacity)
        _sort(self._keys, self._count)

    def each(self, first: int | None, second: int, body: Callable[[Pair], None]) -> None:
        """The pairs of these ranks that are neither excluded nor listed. None is any rank."""
        kinds, rules = self._rules.kind, self._filter
        rank, points = Table.constant(RANK[kinds]), Table.constant(MOST_POINTS)

        def visit(i: Array) -> None:
            (key,) = self._keys[i]
            a, b = shapes_of(key)
            a, b = jnp.where(rank[a] > rank[b], jnp.stack([b, a]), jnp.stack([a, b]))

            def of_these_ranks() -> None:
                place = _find(rules.bond_keys, either_way(rules.body[a], rules.body[b]))
                bond = jnp.where(place < 0, -1, rules.bonds[place]) if len(rules.bonds) else place
                pair = Pair(a, b, bond, np.int32(-1), points[rules.kind[a], rules.kind[b]])
                when((bond != EXCLUDED) & (_find(rules.explicit_keys, key) < 0), lambda: body(pair))

            when((first is None or rank[a] == first) & (rank[b] == second), of_these_ranks)

        each(self._capacity, visit, limit=self._count)


def _longest_first(swept: np.ndarray, shapes: Table[PlacedShape]) -> Callable[[Array], Array]:
    """A function that rolls vectors, so that the axis along which the shapes are most spread out comes first."""
    origin = shapes.center[int(swept[0])]

    def add(s: Array, sums: Array) -> Array:
        offset = shapes.center[s] - origin
        return sums + jnp.stack([offset, offset * offset])

    total, squares = lax.stop_gradient(each(swept, add, jnp.zeros((2, 3), origin.dtype)))
    x, y, z = squares - total * total / len(swept)
    return lambda v: jnp.where((x >= y) & (x >= z), v, jnp.where(y >= z, jnp.roll(v, -1), jnp.roll(v, -2)))


def _sort(rows: Table[tuple[Array, ...]], count: Array) -> None:
    """Sort the first rows by their first field. Each exchange puts the lesser first, so no padding is needed."""
    halves = [1 << bit for bit in range((len(rows) - 1).bit_length())]
    plan = [(run, half, 2 * run - 1 if half == run else half) for run in halves for half in halves[::-1] if half <= run]
    stages = Table.constant(np.array(plan, int).reshape(-1, 3))

    def stage(s: Array) -> None:
        run, half, flipped = stages[s]

        def exchange(t: Array) -> None:
            def swap() -> None:
                rows[i], rows[j] = second, first

            i = t + (t & -half)
            j = i ^ flipped
            first, second = rows[i], rows[j]
            when((j < count) & (second[0] < first[0]), swap)

        each(
            halves[-1], exchange, limit=jnp.where(count > run, lax.div(count + half + 1, np.int32(2)), 0), parallel=True
        )

    each(len(plan), stage)


def _find(keys: Table, key: Array) -> Any:
    """Its place among sorted keys, or -1."""
    if not len(keys):
        return jnp.int32(-1)
    steps = Table.constant(1 << np.arange(len(keys).bit_length())[::-1])

    def halve(i: Array, place: Array) -> Array:
        further = jnp.minimum(place + steps[i], len(keys) - 1)
        return jnp.where(keys[further] <= key, further, place)

    place = each(len(steps), halve, jnp.int32(0))
    return jnp.where(keys[place] == key, place, -1)
