"""The few points that stand for one pair's contact, out of the many that its faces or triangles give."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, routine, when
from jointwise.spatial import dot, norm

from ._geometry import Report

_ALIKE = 0.02  # Of the shape's size. Points that are closer count as one.
_OUTER, _STICKY = 0.01, 2e-4  # A point counts as deeper by this part of its distance, and an older one of the size.


class Manifolds:
    """Room for one pair's. Of the two points that are most alike, the shallower is dropped."""

    def __init__(self, most: int) -> None:
        vector, real, self._most = Table.field(3), Table.field(), most
        self._points = Table.zeros(most + 1, (vector, vector, real))
        self._count = Table.empty((), Table.field(dtype=int))
        self._offer = routine(self._add)

    def collect(self, room: Array, size: Array, reach: Array, find: Callable[[Report], None]) -> None:
        """Keep up to `room` of the points that `find` reports. Their positions are from the shape's centre."""

        def offer(wanted: Array | bool, position: Array, normal: Array, gap: Array) -> None:
            when(wanted & (gap < reach), lambda: self._offer(room, size, position, normal, gap))

        self._count[()] = 0
        find(offer)

    def report(self, report: Report) -> None:
        each(self._most, lambda k: report(True, *self._points[k]), limit=self._count[()])

    def _add(self, room: Array, size: Array, *point: Array) -> None:
        count, points = self._count[()], self._points
        points[count] = point
        positions, normals, gaps = jax.lax.stop_gradient(points[()])
        keys = jnp.concatenate([positions, normals * size], 1)
        slots = np.arange(self._most + 1, dtype=np.int32)

        def closest(key: Array, before: Array) -> tuple[Array, Array]:
            squares = jnp.where(slots < before, dot(keys - key, keys - key), 1e30)
            return squares.min(), jnp.where(squares == squares.min(), slots, 0).max()

        def search(k: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
            position, normal, _ = jax.lax.stop_gradient(points[k])
            square, other = closest(jnp.concatenate([position, normal * size]), k)
            return tuple(
                jnp.where(square < 0.99 * best[0], *both) for both in zip((square, other, k), best, strict=True)
            )

        def drop() -> None:
            scores = gaps - _OUTER * norm(positions)
            old, new = (jnp.where(slots == slot, scores, 0).sum() for slot in (older, newer))
            points[jnp.where(new < old - _STICKY * size, older, newer)] = points[count]

        square, older = closest(jnp.concatenate([point[0], point[1] * size]), count)
        alike = square < jnp.square(_ALIKE * size)
        crowded = jnp.where((count == room) & ~alike, count, 0)
        _, older, newer = each(self._most, search, (square, older, count), limit=crowded)
        when(alike | (count == room), drop)
        self._count[()] = jnp.where(alike, count, jnp.minimum(count + 1, room))
