"""Sort the contacts into one-body and two-body rows, and keep their impulses for the next step."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array

from jointwise.collision import ContactBuffer
from jointwise.fuse import Table, routine, when
from jointwise.joints import VELOCITY_PASS, Trees

from .bodies import Gait
from .extrapolation import Extrapolation
from .layout import Layout
from .one_body_rows import OneBodyRows
from .spin_friction import SpinFriction
from .two_body_rows import TwoBodyRows


class ContactSolver:
    def __init__(self, layout: Layout, buffer: ContactBuffer, trees: Trees, h: Array) -> None:
        spin = self.spin = SpinFriction(layout, buffer, trees)
        one_body, two_body = OneBodyRows(layout, buffer, trees, spin, h), TwoBodyRows(layout, buffer, trees, spin, h)
        self.buffer, self.one_body, self.two_body = buffer, one_body, two_body
        self._kinds: list[OneBodyRows | TwoBodyRows] = [one_body] if one_body.takes_all else [one_body, two_body]
        self.extrapolation, self.can_stack = Extrapolation(buffer.capacity), layout.can_stack
        self.add_applied = routine(self._add_applied)

    def prepare(self, gait: Table[Gait] | None) -> None:
        self.buffer.each(partial(self._sort, gait))
        self.one_body.prepare()
        when(self.has_two_body_rows(), self.two_body.prepare, rare=True)
        self.spin.prepare()

    def solve_spin_friction(self, phase: Array, unsettled: Table) -> None:
        """Its bounds follow the normal impulses as they stand. The position pass keeps the velocity pass's."""

        def solve() -> None:
            for rows in self._kinds:
                rows.store_impulses(self.buffer.impulse)
            self.spin.solve(unsettled)

        when((self.spin.count[()] > 0) & (phase == VELOCITY_PASS), routine(solve, "solve_spin_friction"), rare=True)

    def extrapolate(self) -> None:
        def each_row(visit: Callable) -> None:
            for rows in self._kinds:
                rows.revise(visit)

        self.extrapolation.run(each_row)
        self.one_body.trees.inward_pass()

    def touches(self, b: Array) -> Array:
        return (self.one_body.count[b] > 0) | (self.two_body.touched[b] > 0)

    def has_two_body_rows(self) -> Array | bool:
        return not self.one_body.takes_all and self.two_body.count[()] > 0

    def store(self, stored: Table, count: Table) -> None:
        """Into the tables of `ContactArrays`."""
        for rows in self._kinds:
            rows.store_impulses(stored.impulse)
        self.buffer.store(stored, count)

    def _add_applied(self, sign: Array) -> None:
        """Add the impulses as they stand to the trees' `applied`, or take them off. The sweeps leave that out."""
        for rows in self._kinds:
            rows.add_applied(sign)

    def _sort(self, gait: Table[Gait] | None, slot: Array) -> None:
        one_body, movable = self.one_body, self.one_body.trees.frames.movable
        a, b = self.buffer.contacts.body_a[slot], self.buffer.contacts.body_b[slot]
        moves_a, moves_b = (jnp.bool(True), jnp.bool(False)) if one_body.takes_all else (movable[a], movable[b])
        if gait is not None and not one_body.takes_all:
            first, second = gait[a], gait[b]
            moves_a &= ~(first.firm & second.walking & ~second.firm)
            moves_b &= ~(second.firm & first.walking & ~first.firm)
        own = jnp.where(moves_a, a, b)
        count = one_body.count.fetch_add(own, moves_a != moves_b)
        fits = (moves_a != moves_b) & (count < one_body.room)
        when(fits, lambda: one_body.rows.slot.__setitem__((own, count), slot))
        when(not one_body.takes_all and ~fits, lambda: self.two_body.add(slot, a, b))
