"""Which of the loops' rows can move each other. Only those have entries in one another's columns."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, repeat, when

from ._trees import Trees


class OneIsland:
    """All the rows together, for a scene with few loops."""

    def __init__(self, capacity: int, count: Table) -> None:
        self.capacity, self._count = capacity, count

    def find(self, trees: Trees, each_body: Callable) -> None:
        """`each_body(row, visit, carry)` folds `visit(body, carry)` over the bodies that a row acts on."""

    def each_row(self, body: Callable[[Array], None]) -> None:
        each(self.capacity, body, limit=self._count[()], parallel=True)

    def each_in_turn(self, body: Callable, carry: Any = None) -> Any:
        return each(self.capacity, body, carry, limit=self._count[()])

    def place(self, i: Array) -> Array:
        """Of a row in its island."""
        return i

    def size(self, i: Array) -> Array:
        return self._count[()]

    def member(self, i: Array, place: Array) -> Array:
        """Of a row's island."""
        return place

    def rank(self, i: Array, place: Array) -> Array:
        """Of that member, with the rows in order of their islands. It takes no lookup that differs by world."""
        return place

    def each_place(self, body: Callable[[Array], None]) -> None:
        """Up to the size of the largest."""
        self.each_in_turn(body)

    def each_at(self, place: Array, body: Callable[[Array], None]) -> None:
        """The row that has this place, in each island."""
        body(place)

    def each_member(self, i: Array, body: Callable[[Array, Array], None], parallel: bool = True) -> None:
        """Call `body(row, place)` for each in a row's island."""
        each(self.capacity, lambda place: body(self.member(i, place), place), limit=self.size(i), parallel=parallel)


class Islands(OneIsland):
    """They are found in each step, since joints break and bodies change type. An immovable body joins nothing."""

    def __init__(self, capacity: int, count: Table) -> None:
        super().__init__(capacity, count)
        index = Table.field(dtype=int)
        self._place, self._first, self._size, self._sorted = (Table.empty(capacity, index) for _ in range(4))
        self._largest = Table.empty((), index)

    def find(self, trees: Trees, each_body: Callable) -> None:
        """By union and find, over the bodies."""
        world, index, movable = len(trees.forest.parent), Table.field(dtype=int), trees.frames.movable
        leader = Table.empty(world + 1, index)
        firsts = Table.empty(world + 1, index)
        sizes = Table.zeros(world + 1, index)
        island = Table.empty(self.capacity, index)

        def last_leader(body: Array) -> Array:
            return repeat(world + 1, lambda _, b: (leader[b], leader[b] != b), body)

        def unite(body: Array, so_far: Array) -> Array:
            own = jnp.where(movable[body], last_leader(body), so_far)
            least, most = jnp.minimum(own, so_far), jnp.maximum(own, so_far)
            when(most < world, lambda: leader.__setitem__(most, least))
            return least

        def count_row(i: Array) -> None:
            own = island[i] = last_leader(island[i])
            self._place[i] = sizes.fetch_add(own, 1)

        def start_island(b: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            firsts[b] = sums[0]
            return sums[0] + sizes[b], jnp.maximum(sums[1], sizes[b])

        def sort_row(i: Array) -> None:
            first, self._size[i] = Table.join(firsts, sizes)[island[i]]
            self._first[i], self._sorted[first + self._place[i]] = first, i

        each(world + 1, lambda b: leader.__setitem__(b, b), parallel=True)
        trees.downwards(
            lambda b: when(movable[trees.parent[b]], lambda: leader.__setitem__(b, leader[trees.parent[b]]))
        )
        self.each_in_turn(lambda i: island.__setitem__(i, each_body(i, unite, np.int32(world))))
        self.each_in_turn(count_row)
        self._largest[()] = each(world + 1, start_island, (np.int32(0), np.int32(0)))[1]
        self.each_row(sort_row)

    def place(self, i: Array) -> Array:
        return self._place[i]

    def size(self, i: Array) -> Array:
        return self._size[i]

    def member(self, i: Array, place: Array) -> Array:
        return self._sorted[self.rank(i, place)]

    def rank(self, i: Array, place: Array) -> Array:
        return self._first[i] + place

    def each_place(self, body: Callable[[Array], None]) -> None:
        each(self.capacity, body, limit=self._largest[()])

    def each_at(self, place: Array, body: Callable[[Array], None]) -> None:
        self.each_row(lambda i: when(self._place[i] == place, lambda: body(i)))
