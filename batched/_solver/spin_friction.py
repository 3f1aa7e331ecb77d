"""Rolling and torsional friction: torques against two bodies' relative spin, across a contact's normal and about it.

    |rolling impulse| <= rolling friction * normal impulse        and likewise the torsional one

They are solved after each sweep, apart from the other rows, so a world that has none pays only for one test.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import SETTLED_SPEED
from jointwise.collision import ContactBuffer
from jointwise.fuse import Table, each, when
from jointwise.joints import Trees
from jointwise.spatial import dot, matvec, norm, ratio, trace

from .contact_rows import within_circle
from .contacts import Contact
from .layout import Layout


class SpinRow(NamedTuple):
    spin: Array  # What is to be stopped, of that at the start of the step.
    masses: Array  # For rolling, and for torsion.
    compliance: Array | None  # Likewise.


def spin_fields(layout: Layout) -> SpinRow:
    return SpinRow(Table.field(3), Table.field(2), layout.cone and Table.field(2))


def make_spin_row(contact: Contact, frames: Table, response: Array) -> SpinRow:
    """`response` is the relative spin that a unit torque gives. A soft contact's is as soft as MuJoCo makes it."""
    spin, compliance = (frames.twist[contact.body_a] - frames.twist[contact.body_b])[3:], None
    about, least = dot(contact.normal, matvec(response, contact.normal)), 1e-5 * trace(response)
    responses = yielding = jnp.stack([trace(response) - about, about])
    if contact.compliance is not None:
        compliance = contact.compliance[1] * ratio(contact.friction, contact.spin_friction) ** 2
        spin, yielding = spin - spin * contact.kept, responses + compliance
    return SpinRow(spin, jnp.where(responses > least, ratio(1, yielding), 0), compliance)


def solve_spin(row: SpinRow, old: Array, change: Array, normal: Array, most: Array) -> Array:
    """The new angular impulse, given the `change` of relative spin so far."""
    spin = row.spin + change if row.compliance is None else row.spin + change + row.compliance[:, None] * old
    rolling, torsion = old - row.masses[:, None] * spin
    torsion = jnp.clip(dot(torsion, normal), -most[1], most[1])
    return within_circle(rolling - normal * dot(rolling, normal), most[0]) + normal * torsion


class SpinFriction:
    def __init__(self, layout: Layout, buffer: ContactBuffer, trees: Trees) -> None:
        self._buffer, self._trees, index = buffer, trees, Table.field(dtype=int)
        self._slots, self._rows = (Table.empty(buffer.capacity, field) for field in (index, spin_fields(layout)))
        self.count = Table.zeros((), index)

    def prepare(self) -> None:
        """Find the contacts that have any, and apply their warm starts."""
        buffer = self._buffer

        def sort(slot: Array) -> None:
            has_any = buffer.contacts.spin_friction[slot].max() > 0
            when(has_any, lambda: self._slots.__setitem__(self.count.fetch_add((), 1), slot))
            when(~has_any, lambda: buffer.angular_impulse.__setitem__(slot, 0))

        buffer.each(sort)
        when(self.count[()] > 0, self._prepare_rows, rare=True)

    def solve(self, unsettled: Table) -> None:
        """The buffer must hold the contacts' impulses."""
        buffer, trees = self._buffer, self._trees

        def solve_row(i: Array) -> None:
            slot, row = self._slots[i], self._rows[i]
            contact, old = buffer.contacts[slot], buffer.angular_impulse[slot]
            a, b, normal = contact.body_a, contact.body_b, contact.normal
            most = contact.spin_friction * jnp.maximum(dot(buffer.impulse[slot], normal), 0)
            new = solve_spin(row, old, (trees.change[a] - trees.change[b])[3:], normal, most)
            buffer.angular_impulse[slot] = new
            unsettled.add((), norm(new - old) > 10 * SETTLED_SPEED * row.masses.max())
            self._apply(a, b, new - old)

        trees.outward_pass()
        each(buffer.capacity, solve_row, limit=self.count[()])
        trees.inward_pass()

    def _prepare_rows(self) -> None:
        buffer, trees, root = self._buffer, self._trees, Table.constant(self._trees.forest.root)
        loose, rows_of_tree = Table.constant(np.append(trees.forest.loose, True)), Table.zeros(len(root), Table.field())

        def ends(i: Array) -> tuple[Array, Array]:
            return Table.join(buffer.contacts.body_a, buffer.contacts.body_b)[self._slots[i]]

        def count(i: Array) -> None:
            for body in ends(i):
                rows_of_tree.add(root[body], jnp.where(loose[body], 0.0, 1.0))

        def prepare_row(i: Array) -> None:
            # A row does not see the others of its tree until the next sweep, so they split its inertia.
            (a, b), slot = ends(i), self._slots[i]
            first, second = (trees.response[c][3:, 3:] * jnp.maximum(0.6 * rows_of_tree[root[c]], 1) for c in (a, b))
            self._rows[i] = make_spin_row(buffer.contacts[slot], trees.frames, first + second)
            self._apply(a, b, buffer.angular_impulse[slot])

        each(buffer.capacity, count, limit=self.count[()])
        each(buffer.capacity, prepare_row, limit=self.count[()])

    def _apply(self, a: Array, b: Array, impulse: Array) -> None:
        for body, own in ((a, impulse), (b, -impulse)):
            wrench = jnp.pad(own, (3, 0))
            self._trees.apply_impulse(body, wrench)
            self._trees.change.add(body, matvec(self._trees.response[body], wrench))
