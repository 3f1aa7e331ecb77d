"""Speed up sweeps that settle slowly, by nonsmooth nonlinear conjugate gradients (Silcowitz-Hansen et al., 2010).

What a sweep adds to the impulses counts as a gradient. After it, they go on along the earlier direction:

    β = |added|² / |added before|²        λ ← λ + β p        p ← β p + added

If β is over 1, the direction starts afresh. A mass ratio r then takes about √r sweeps, where it would take r.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jointwise.fuse import Table, when
from jointwise.spatial import dot, ratio

from .contact_rows import ContactRow

# It calls `visit(slot, row)` for each contact, and gives the row the impulses that this returns, if any.
EachRow = Callable[[Callable[[Array, ContactRow], tuple[Array, Array] | None]], None]


class Extrapolation:
    def __init__(self, capacity: int) -> None:
        self._before, self._direction = (Table.empty(capacity, Table.field(3)) for _ in range(2))
        self._square, self._last_square = (Table.empty((), Table.field()) for _ in range(2))
        self._has_begun = Table.zeros((), Table.field(dtype=bool))

    def forget(self) -> None:
        self._has_begun[()] = False

    def run(self, each_row: EachRow) -> None:
        """Another sweep must follow."""

        def begin(slot: Array, row: ContactRow) -> None:
            self._before[slot], self._direction[slot] = row.impulse, 0

        def measure(slot: Array, row: ContactRow) -> None:
            added = row.impulse - self._before[slot]
            self._square.add((), ratio(dot(added, added), row.normal_mass))

        def go_on() -> None:
            def extrapolate(slot: Array, row: ContactRow) -> tuple[Array, Array]:
                step = share * self._direction[slot]
                normal = jnp.maximum(row.normal_impulse + dot(step, row.normal), 0)
                friction = row.friction_impulse + step - row.normal * dot(step, row.normal)
                friction = row.within_cone(friction, normal)
                after = row.normal * normal + friction
                self._direction[slot], self._before[slot] = after - self._before[slot], after
                return normal, friction

            each_row(measure)
            square, last = self._square[()], self._last_square[()]
            share = jnp.where(square < last, ratio(square, last), 0)
            each_row(extrapolate)

        self._square[()] = 0
        when(self._has_begun[()], go_on)
        when(~self._has_begun[()], lambda: each_row(begin))
        self._last_square[()], self._has_begun[()] = self._square[()], True
