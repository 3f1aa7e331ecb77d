"""Pass quickly over the listed pairs that are far apart.

A *cluster* is all the shapes of one body. Where two bodies have many pairs, as two feet of several capsules do, one
test of the spheres around their clusters comes first.
"""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise.fuse import Table, each, when
from jointwise.spatial import dot, norm

from ._geometry import GROUNDS, PlacedShape
from ._pairs import Pair, Pairs, key_of

_LEAST_PAIRS = 4  # Of two bodies, for a test of their clusters to pay.
_AT_ONCE = 4  # Tests with no branch between them, so that their loads wait side by side.


class Clusters:
    def __init__(self, pairs: Pairs, shapes: Table[PlacedShape]) -> None:
        kind, body, listed = pairs.filter.kind, pairs.filter.body, pairs.listed
        self._listed = listed
        self._ends = np.stack([body[listed.shape_a], body[listed.shape_b]], 1)
        self._keys = np.where(np.isin(kind[listed.shape_b], GROUNDS), -1, key_of(*np.sort(self._ends).T))
        keys, counts = np.unique(self._keys, return_counts=True)
        self._keys[~np.isin(self._keys, keys[counts >= _LEAST_PAIRS])] = -1
        self._spheres = Table.empty(int(body.max(initial=0)) + 1, (Table.field(3), Table.field()))
        clustered = self._keys >= 0
        members = np.unique([listed.shape_a[clustered], listed.shape_b[clustered]])
        if len(members):
            self._enclose(shapes, members[np.argsort(body[members], kind="stable")], body)

    def each_near(self, numbers: np.ndarray, is_near: Callable[[Pair], Array], search: Callable[[Pair], None]) -> None:
        """Call `search(pair)` for each of these pairs that `is_near`."""
        alone, clustered = numbers[self._keys[numbers] < 0], numbers[self._keys[numbers] >= 0]
        order = self._chosen(alone)
        self._each_if(len(alone), lambda i: is_near(order[i]), lambda i: search(order[i]))
        if not len(clustered):
            return
        clustered = clustered[np.argsort(self._keys[clustered], kind="stable")]
        _, starts, counts = np.unique(self._keys[clustered], return_index=True, return_counts=True)
        runs, pairs = Table.constant((self._ends[clustered[starts]], starts, counts)), self._chosen(clustered)

        def clusters_meet(r: Array) -> Array:
            (center, radius), (other, other_radius) = (self._spheres[b] for b in runs[r][0])
            return dot(center - other, center - other) < jnp.square(radius + other_radius)

        def search_run(r: Array) -> None:
            _, start, count = runs[r]
            each(
                int(counts.max()),
                lambda i: when(is_near(pairs[start + i]), partial(search, pairs[start + i])),
                limit=count,
            )

        self._each_if(len(starts), clusters_meet, search_run)

    def _chosen(self, numbers: np.ndarray) -> Table[Pair]:
        return Table.constant(Pair(*(column[numbers] for column in self._listed)))

    def _each_if(self, count: int, holds: Callable[[Array], Array], body: Callable[[Array], None]) -> None:
        def several(batch: Array) -> None:
            first = batch * _AT_ONCE

            def test(k: Array, found: Array) -> Array:
                return found | jnp.where((first + k < count) & holds(first + k), bits[k], 0)

            def visit() -> None:
                each(_AT_ONCE, lambda k: when(found & bits[k] != 0, partial(body, first + k)), unroll="gpu")

            found = each(_AT_ONCE, test, np.int32(0), unroll=True)
            when(found != 0, visit, masked=False)

        bits = Table.constant(1 << np.arange(_AT_ONCE))
        each(-(-count // _AT_ONCE), several, unroll="gpu")

    def _enclose(self, shapes: Table[PlacedShape], members: np.ndarray, body: np.ndarray) -> None:
        bodies, starts, counts = np.unique(body[members], return_index=True, return_counts=True)
        runs, order, most = Table.constant((bodies, starts, counts)), Table.constant(members), int(counts.max())

        def enclose(r: Array) -> None:
            b, start, count = runs[r]

            def shape(i: Array) -> PlacedShape:
                return lax.stop_gradient(shapes[order[start + i]])

            def widen(i: Array, radius: Array) -> Array:
                own = shape(i)
                return jnp.maximum(radius, norm(own.center - center) + own.radius + own.reach)

            zeros = jnp.zeros(3, jnp.result_type(float))
            center = each(most, lambda i, total: total + shape(i).center, zeros, limit=count) / count
            self._spheres[b] = center, each(most, widen, zeros[0], limit=count)

        each(len(bodies), enclose, parallel=True)
