"""The dense matrix of the loops' rows: the change of each one's velocity for a unit impulse on each other.

Equality rows are exchanged one by one, as in Gauss-Jordan elimination, so that their columns give the impulses for a
wanted change of velocity. What is left for the other rows is their response with every equality met.

It is stored by columns, since the sweeps add whole ones: `matrix[i, j]` is the answer of row j to an impulse on row i.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when

# A row is taken once its pivot is this part of its scale. Small ones wait, or their rounding would swamp the rest.
_THRESHOLDS = np.array([1e-2, 1e-3, 1e-4, 0])


class SchurComplement:
    def __init__(self, capacity: int, count: Table, usual: np.ndarray) -> None:
        self._capacity, self._count, real = capacity, count, Table.field()
        self.matrix = Table.empty((capacity, capacity), real, np.outer(usual, usual))

    def each_row(self, body: Callable[[Array], None]) -> None:
        each(self._capacity, body, limit=self._count[()], parallel=True)

    def each_in_turn(self, body: Callable, carry: Any = None) -> Any:
        return each(self._capacity, body, carry, limit=self._count[()])

    def eliminate(self, rows: Table) -> None:
        """`rows` has `exact`, `compliance`, `scale`, `least_pivot` and `safe_pivot`.

        An exact row with a pivot below the least is redundant, and is exact no more. One with a pivot below the safe
        one is near a singular pose, and gets the compliance that makes up the difference.
        """
        waiting, thresholds = Table.empty(self._capacity, Table.field(dtype=bool)), Table.constant(_THRESHOLDS)

        def start(k: Array) -> None:
            waiting[k], rows.exact[k] = rows.exact[k], False

        def consider(turn: Array, k: Array) -> None:
            pivot = self.matrix[k, k]

            def take() -> None:
                waiting[k], rows.exact[k] = False, True
                rows.compliance.add(k, jnp.maximum(rows.safe_pivot[k] - pivot, 0))
                self._exchange(k, 1 / jnp.maximum(pivot, rows.safe_pivot[k]))

            when(waiting[k] & (pivot > rows.least_pivot[k] + thresholds[turn] * rows.scale[k] + 1e-30), take)

        self.each_row(start)
        each(len(thresholds), lambda turn: self.each_in_turn(partial(consider, turn)))

    def _exchange(self, k: Array, inverse: Array) -> None:
        matrix = self.matrix

        def subtract(i: Array) -> None:
            factor = matrix[i, k] * inverse
            self.each_row(lambda j: matrix.add((i, j), -factor * matrix[k, j], alone=True))
            matrix[i, k] = -factor

        def scale(j: Array) -> None:
            matrix[k, j] = jnp.where(j == k, inverse, matrix[k, j] * inverse)

        self.each_in_turn(lambda i: when(i != k, lambda: subtract(i)))
        self.each_row(scale)
