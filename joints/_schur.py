"""The matrix of the loops' rows: the change of each one's velocity for a unit impulse on each other of its island.

Equality rows are exchanged one by one, as in Gauss-Jordan elimination, so that their columns give the impulses for a
wanted change of velocity. What is left for the other rows is their response with every equality met.

It is stored by columns, since the sweeps add whole ones: `matrix[i, p]` is the answer to an impulse on row i of the
row that has the place p in its island.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when

from ._islands import OneIsland

# A row is taken once its pivot is this part of its scale. Small ones wait, or their rounding would swamp the rest.
_THRESHOLDS = np.array([1e-2, 1e-3, 1e-4, 0])


class SchurComplement:
    def __init__(self, islands: OneIsland) -> None:
        self._islands, self.matrix = islands, Table.empty((islands.capacity, islands.capacity), Table.field())

    def pivot(self, i: Array) -> Array:
        return self.matrix[i, self._islands.place(i)]

    def eliminate(self, rows: Table) -> None:
        """`rows` has `exact`, `compliance`, `scale`, `least_pivot` and `safe_pivot`.

        An exact row with a pivot below the least is redundant, and is exact no more. One with a pivot below the safe
        one is near a singular pose, and gets the compliance that makes up the difference.
        """
        waiting, thresholds = Table.empty(self._islands.capacity, Table.field(dtype=bool)), Table.constant(_THRESHOLDS)

        def start(k: Array) -> None:
            waiting[k], rows.exact[k] = rows.exact[k], False

        def consider(turn: Array, k: Array) -> None:
            pivot = self.pivot(k)

            def take() -> None:
                waiting[k], rows.exact[k] = False, True
                rows.compliance.add(k, jnp.maximum(rows.safe_pivot[k] - pivot, 0))
                self._exchange(k, 1 / jnp.maximum(pivot, rows.safe_pivot[k]))

            when(waiting[k] & (pivot > rows.least_pivot[k] + thresholds[turn] * rows.scale[k] + 1e-30), take)

        self._islands.each_row(start)
        each(len(thresholds), lambda turn: self._islands.each_in_turn(partial(consider, turn)))

    def _exchange(self, k: Array, inverse: Array) -> None:
        matrix, each_member, own = self.matrix, partial(self._islands.each_member, k), self._islands.place(k)

        def subtract(i: Array) -> None:
            factor = matrix[i, own] * inverse
            each_member(lambda _, p: matrix.add((i, p), -factor * matrix[k, p]))
            matrix[i, own] = -factor

        def scale(_: Array, p: Array) -> None:
            matrix[k, p] = jnp.where(p == own, inverse, matrix[k, p] * inverse)

        each_member(lambda i, _: when(i != k, lambda: subtract(i)), parallel=False)
        each_member(scale)
