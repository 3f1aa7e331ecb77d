"""Rows of the solver, whitened so that a row's Jacobian and its response are one vector.

With the mass matrix M = Lᵀ D L, a row J becomes y = D^-1/2 L^-T Jᵀ, and the change of velocity becomes z = D^1/2 L Δv.
Then the row's change of speed is y · z, and an impulse λ along it adds λ y to z. So a sweep needs no pass over a tree.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import vecmat

from ..articulation import Articulation


class Rows:
    """`count` rows of `size` directions each. Only the part of a row that is in its support is ever written or read.

    A branch is skipped if no world has it in its support. In the worlds that share the lanes, it holds zeros.
    """

    def __init__(self, tree: Articulation, count: int, size: int = 1, last_links: np.ndarray | None = None) -> None:
        """Each direction of each row may be known to be zero after one of the `last_links`."""
        lengths, self.size, places = tree.branches.length, size, np.arange(tree.branches.length.max())
        self.table = Table.empty((count, len(lengths), len(places)), Table.field(size))
        self._used, self._reached = Table.constant(places < lengths[:, None]), None
        if last_links is not None:
            links = tree.branches.start[:, None] + places
            self._reached = Table.constant(links[..., None] <= last_links[:, None, None])
        self._bits = Table.constant(1 << np.arange(len(lengths)))

    def each_branch(self, support: Any, body: Callable, carry: Any = None, reverse: bool = False) -> Any:
        def visit(s: Array, *carried: Any) -> Any:
            return when(self._bits[s] & support != 0, partial(body, s), *carried, masked=False)

        return each(len(self._bits), visit, carry, reverse=reverse, unroll=True)

    def part(self, r: Any, s: Array) -> Array:
        used = self._used[s][:, None]
        return jnp.where(used if self._reached is None else used & self._reached[r, s], self.table[r, s], 0)

    def dot(self, r: Any, other: "Rows", q: Any, support: Any) -> Array:
        """(other.size, size)"""

        def add(s: Array, total: Array) -> Array:
            return total + reduce(jnp.add, jnp.unstack(other.part(q, s)[:, :, None] * self.part(r, s)[:, None, :]))

        return self.each_branch(support, add, jnp.zeros((other.size, self.size), jnp.result_type(float)))

    def add(self, r: Any, other: "Rows", q: Any, support: Any, weights: Array) -> None:
        """Add the other row's directions, with `weights` of shape (other.size, size)."""
        self.each_branch(support, lambda s: self.table.add((r, s), vecmat(other.part(q, s), weights)))

    def set(self, r: Any, other: "Rows", q: Any, support: Any) -> None:
        self.each_branch(support, lambda s: self.table.__setitem__((r, s), other.part(q, s)))


class Unknowns(Rows):
    """One row, such as z."""

    def __init__(self, tree: Articulation) -> None:
        super().__init__(tree, 1)

    def speeds(self, rows: Rows, r: Any, support: Any) -> Array:
        return rows.dot(r, self, 0, support)[0]

    def push(self, rows: Rows, r: Any, support: Any, impulses: Array) -> None:
        self.add(0, rows, r, support, jnp.reshape(impulses, (-1, 1)))
