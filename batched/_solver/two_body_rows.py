"""Contacts between two movable bodies.

A row sees each body's own response at once, and the rest of their trees only in the next sweep. To keep that stable,
each tree's mass is split among its touched bodies (Tonge et al., 2012). With a larger share, the sweeps diverge where
those bodies have several contacts each.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import JAM_SPEED, SETTLED_SHARE
from jointwise.collision import ContactBuffer
from jointwise.fuse import Table, each, routine, when
from jointwise.joints import VELOCITY_PASS, Trees
from jointwise.spatial import matvec, point_velocity, trace, vecmat, wrench_at

from .contact_impulses import solve_friction
from .contact_rows import ContactRow, has_solref, make_row, point_response, row_fields, without_some_shear
from .layout import Layout
from .spin_friction import SpinFriction

_MANY_LOOSE = 32  # Bodies. With as many, they have a shorter way of taking their impulses.


class _Row(NamedTuple):
    slot: Array
    separate: Array  # The bodies are in different trees.
    bodies: Array
    arms: Array
    responses: Array  # (2, 3, 6): each body's change of twist for a unit impulse along each world axis.
    contact: ContactRow


class TwoBodyRows:
    def __init__(self, layout: Layout, buffer: ContactBuffer, trees: Trees, spin: SpinFriction, h: Array) -> None:
        self._buffer, self._trees, self._bodies, self._spin, self._h = buffer, trees, layout.bodies, spin, h
        is_loose, index, flag = layout.forest.loose, Table.field(dtype=int), Table.field(dtype=bool)
        self._loose = np.flatnonzero(is_loose & (is_loose.sum() >= _MANY_LOOSE))
        self._jointed = np.append(~is_loose, False)
        row = _Row(
            index, flag, Table.field(2, dtype=int), Table.field(2, 3), Table.field(2, 3, 6), row_fields(buffer.fields)
        )
        self._rows = Table.empty(buffer.capacity, row)
        self._in_tree = Table.empty((buffer.capacity, 2), flag)
        self.count = Table.zeros((), index)
        self.overshot = Table.zeros((), flag)  # The last sweep was still taking back much of some impulse.
        self.touched = Table.zeros(layout.bodies + 1, Table.field())

    def each(self, body: Callable[[Array], None]) -> None:
        each(self._buffer.capacity, body, limit=self.count[()], parallel=True)

    def add(self, slot: Array, a: Array, b: Array) -> None:
        self._rows.slot[self.count.fetch_add((), 1)] = slot
        for body in (a, b):
            self.touched.add(body, 1)

    def prepare(self) -> None:
        """Split the masses, make each row from its slot, and apply its warm start."""
        trees, touched = self._trees, self.touched
        root = Table.empty(self._bodies + 1, Table.field(dtype=int))

        def within_tree(body: Callable[[Array, Array], None]) -> Callable[[Array], None]:
            return lambda b: when(trees.frames.movable[trees.parent[b]], lambda: body(b, trees.parent[b]))

        def start(b: Array) -> None:
            root[b], touched[b] = b, jnp.minimum(touched[b], 1)

        def spread(b: Array, parent: Array) -> None:
            touched[b], root[b] = touched[parent], root[parent]

        each(self._bodies, start, parallel=True)
        trees.upwards(within_tree(lambda b, parent: touched.add(parent, touched[b])))
        trees.downwards(within_tree(spread))
        self.each(partial(self._prepare_row, root))

    def solve(self, phase: Array, unsettled: Table, backwards: Array) -> None:
        """The twists must be up to date. Rows between separate trees count as `unsettled`, and so does sinking."""
        contacts, change = self._rows.contact, self._trees.change
        self.overshot[()] = False

        def solve_row(i: Array) -> None:
            row = self._rows[i]
            (a, b), (arm_a, arm_b) = row.bodies, row.arms
            velocity = row.contact.velocity + point_velocity(change[a], arm_a) - point_velocity(change[b], arm_b)
            support = self._spin.solve_normal(row.slot, row.contact, velocity, phase)
            # The position pass asks nothing new of a soft contact.
            is_done = has_solref(row.contact) & (phase != VELOCITY_PASS)

            def apply() -> None:
                friction_impulse, added = solve_friction(contacts[i], velocity, support, phase)
                contacts.normal_impulse[i], contacts.friction_impulse[i] = support.normal_impulse, friction_impulse
                self.overshot.add(
                    (), row.contact.normal_impulse - support.normal_impulse > JAM_SPEED * row.contact.normal_mass
                )
                unsettled.add((), self._jointed.any() and row.contact.sinks(support.normal_impulse, self._h))
                self._apply(i, 0, a, added, arm_a)
                self._apply(i, 1, b, -added, arm_b)
                when(
                    row.separate & ~is_done,
                    lambda: unsettled.add((), contacts[i].is_unsettled(contacts[i].change_by(added), SETTLED_SHARE)),
                )

            when((support.normal_impulse > 0) | (row.contact.normal_impulse > 0), apply)

        self._in_order(solve_row, backwards)

    def revise(self, visit: Callable) -> None:
        """As `EachRow`."""

        def revise_row(i: Array) -> None:
            row, rows = self._rows[i], self._rows.contact
            if impulses := visit(row.slot, row.contact):
                rows.normal_impulse[i], rows.friction_impulse[i] = impulses
                added = rows[i].impulse - row.contact.impulse
                for body, arm, sign in zip(row.bodies, row.arms, (1, -1), strict=True):
                    self._trees.bias_impulse.add(body, wrench_at(sign * added, arm))

        self.each(revise_row)

    def store_impulses(self, impulses: Table) -> None:
        self.each(lambda i: impulses.__setitem__(self._rows.slot[i], self._rows.contact[i].impulse))

    def add_rounding(self, rounding: Table) -> None:
        """For each body, about the error with which the impulses from other trees were summed."""

        def add(i: Array) -> None:
            row = self._rows[i]
            error = jnp.where(row.separate, jnp.finfo(self._h.dtype).eps * row.contact.normal_impulse, 0)
            for body in row.bodies:
                rounding.add(body, error)

        self.each(add)

    def add_applied(self, sign: Array) -> None:
        def add(i: Array) -> None:
            row = self._rows[i]
            for body, arm, own in zip(row.bodies, row.arms, (sign, -sign), strict=True):
                self._trees.applied.add(body, wrench_at(row.contact.impulse * own, arm))

        self.each(add)

    def _prepare_row(self, root: Table, i: Array) -> None:
        trees, rows = self._trees, self._rows
        contact, impulse = Table.join(self._buffer.contacts, self._buffer.impulse)[rows.slot[i]]

        def respond(end: Array, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            body = jnp.where(end == 0, contact.body_a, contact.body_b)
            arm = jnp.where(end == 0, contact.arm_a, contact.arm_b)
            response, count, own_root = Table.join(trees.response, self.touched, root)[body]
            response = response * jnp.maximum(count, 1)
            rows.responses[i, end], at_point = point_response(response, arm)
            rows.bodies[i, end], rows.arms[i, end] = body, arm
            if len(self._loose) and self._jointed.any():
                self._in_tree[i, end] = Table.constant(self._jointed)[body]
            return sums[0] + at_point, sums[1] + trace(response), own_root - sums[2]

        zero = jnp.zeros_like(contact.gap)
        start = jnp.zeros((3, 3), zero.dtype), zero, jnp.int32(0)
        at_point, scale, roots = each(2, respond, start)
        impulse = without_some_shear(contact, impulse, trees.frames, roots == 0)
        row = rows.contact[i] = make_row(contact, at_point, scale, impulse, roots != 0, self._h)
        rows.separate[i] = roots != 0
        trees.bias_impulse.add(contact.body_a, wrench_at(row.impulse, contact.arm_a))
        trees.bias_impulse.add(contact.body_b, wrench_at(-row.impulse, contact.arm_b))

    def _in_order(self, solve: Callable[[Array], None], backwards: Array) -> None:
        """Forwards and `backwards` in turn. In one order alone, sweeps favour a corner and set stacks rocking."""
        in_turn = partial(each, self._buffer.capacity, routine(solve), limit=self.count[()])
        with self._loose_impulses():
            when(backwards, partial(in_turn, reverse=True), rare=True)
            when(~backwards, in_turn, rare=True)

    def _apply(self, i: Array, end: int, body: Array, impulse: Array, arm: Array) -> None:
        trees, moved = self._trees, vecmat(impulse, self._rows.responses[i, end])
        if not len(self._loose):
            Table.join(trees.bias_impulse, trees.change).add(body, (wrench_at(impulse, arm), moved))
            return
        trees.change.add(body, moved)
        if self._jointed.any():
            when(self._in_tree[i, end], lambda: trees.bias_impulse.add(body, wrench_at(impulse, arm)))

    @contextmanager
    def _loose_impulses(self) -> Iterator[None]:
        """Take each loose body's impulse from its change of twist over a sweep. That halves a row's writes."""
        trees = self._trees
        if not len(self._loose):
            yield
            return
        before = Table.empty(self._bodies, Table.field(6))
        each(self._loose, lambda b: before.__setitem__(b, trees.change[b]))
        yield
        each(self._loose, lambda b: trees.bias_impulse.add(b, matvec(trees.inertia[b], trees.change[b] - before[b])))
