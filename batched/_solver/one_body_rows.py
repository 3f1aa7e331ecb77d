"""Contacts that have one movable body. Each is solved during the sweep of that body's tree, and sees all of it."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jointwise.collision import ContactBuffer
from jointwise.fuse import Table, each, when
from jointwise.joints import Trees
from jointwise.spatial import matvec, point_velocity, trace, wrench_at

from .contact_impulses import solve_friction
from .contact_rows import ContactRow, make_row, point_response, row_fields, without_some_shear
from .layout import Layout
from .spin_friction import SpinFriction

_MOST_ROWS = 8  # For each body. Any more are solved as two-body rows.


class _Row(NamedTuple):
    slot: Array
    sign: Array  # -1 where the movable body is the contact's B.
    arm: Array
    contact: ContactRow


class OneBodyRows:
    def __init__(self, layout: Layout, buffer: ContactBuffer, trees: Trees, spin: SpinFriction, h: Array) -> None:
        self.buffer, self.trees, self._bodies, self._spin, self._h = buffer, trees, layout.bodies, spin, h
        self.room = min(layout.most_body_contacts, _MOST_ROWS, buffer.capacity)
        self.takes_all = not layout.solids_meet and layout.most_body_contacts <= _MOST_ROWS
        index = Table.field(dtype=int)
        row = _Row(index, Table.field(), Table.field(3), row_fields(buffer.fields))
        self.rows = Table.empty((layout.bodies, self.room), row)
        self.count = Table.zeros(layout.bodies, index)

    def each(self, body: Callable[[Array, Array], None]) -> None:
        def each_own(b: Array) -> None:
            each(self.room, lambda k: body(b, k), limit=self.count[b], parallel=True)

        each(self._bodies, each_own, parallel=True)

    def prepare(self) -> None:
        """Make each row from its slot, and apply its warm start."""

        def prepare_row(b: Array, k: Array) -> None:
            slot, response = self.rows.slot[b, k], self.trees.response[b]
            contact, impulse = Table.join(self.buffer.contacts, self.buffer.impulse)[slot]
            is_a = self.takes_all or contact.body_a == b
            sign, arm = jnp.where(is_a, 1.0, -1.0), jnp.where(is_a, contact.arm_a, contact.arm_b)
            impulse = without_some_shear(contact, impulse, self.trees.frames)
            contact = contact._replace(normal=contact.normal * sign, velocity=contact.velocity * sign)
            row = make_row(contact, point_response(response, arm)[1], trace(response), impulse * sign, False, self._h)
            self.rows[b, k] = _Row(slot, sign, arm, row)
            self.trees.bias_impulse.add(b, wrench_at(row.impulse, arm))

        self.each(prepare_row)

    def solve(self, b: Array, change: Array, phase: Array, unsettled: Table) -> tuple[Array, Array, Array]:
        """Returns the body's new change of twist, the impulse added, and whether it has any rows.

        A bounce counts as `unsettled`, since no later step can mend what its own leaves unsolved. So does sinking.
        """
        rows, count = self.rows.contact, self.count[b]

        def solve_row(k: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            arm = self.rows.arm[b, k]
            velocity = rows.velocity[b, k] + point_velocity(sums[0], arm)
            support = self._spin.solve_normal(self.rows.slot[b, k], rows[b, k], velocity, phase)

            def apply(sums: tuple[Array, Array]) -> tuple[Array, Array]:
                row = rows[b, k]
                friction_impulse, added = solve_friction(row, velocity, support, phase)
                rows.normal_impulse[b, k], rows.friction_impulse[b, k] = support.normal_impulse, friction_impulse
                when(row.bounces, lambda: unsettled.add((), rows[b, k].is_unsettled(rows[b, k].change_by(added))))
                unsettled.add((), bool(self.trees.joints) and row.sinks(support.normal_impulse, self._h))
                impulse = wrench_at(added, arm)
                return sums[0] + matvec(self.trees.response[b], impulse), sums[1] + impulse

            return when((support.normal_impulse > 0) | (rows.normal_impulse[b, k] > 0), apply, sums)

        start = change, jnp.zeros_like(change)
        return *each(self.room, solve_row, start, limit=count), count > 0

    def revise(self, visit: Callable) -> None:
        """As `EachRow`."""

        def revise_row(b: Array, k: Array) -> None:
            row, rows = self.rows[b, k], self.rows.contact
            if impulses := visit(row.slot, row.contact):
                rows.normal_impulse[b, k], rows.friction_impulse[b, k] = impulses
                self.trees.bias_impulse.add(b, wrench_at(rows[b, k].impulse - row.contact.impulse, row.arm))

        self.each(revise_row)

    def store_impulses(self, impulses: Table) -> None:
        def store(b: Array, k: Array) -> None:
            row = self.rows[b, k]
            impulses[row.slot] = row.contact.impulse * row.sign

        self.each(store)

    def add_applied(self, sign: Array) -> None:
        def add(b: Array, k: Array) -> None:
            row = self.rows[b, k]
            self.trees.applied.add(b, wrench_at(row.contact.impulse * sign, row.arm))

        self.each(add)
