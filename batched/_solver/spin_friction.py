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


class _Row(NamedTuple):
    slot: Array
    masses: Array  # For rolling, and for torsion.


def spin_masses(response: Array, normal: Array) -> Array:
    """For rolling and for torsion. `response` is the relative spin that a unit torque gives."""
    about, least = dot(normal, matvec(response, normal)), 1e-5 * trace(response)
    responses = jnp.stack([trace(response) - about, about])
    return jnp.where(responses > least, ratio(1, responses), 0)


def solve_spin(old: Array, spin: Array, normal: Array, masses: Array, most: Array) -> Array:
    """The new angular impulse."""
    rolling, torsion = old - masses[0] * spin, jnp.clip(dot(old - masses[1] * spin, normal), -most[1], most[1])
    return within_circle(rolling - normal * dot(rolling, normal), most[0]) + normal * torsion


class SpinFriction:
    def __init__(self, buffer: ContactBuffer, trees: Trees) -> None:
        self._buffer, self._trees, index = buffer, trees, Table.field(dtype=int)
        self._rows = Table.empty(buffer.capacity, _Row(index, Table.field(2)))
        self.count = Table.zeros((), index)

    def prepare(self) -> None:
        """Find the contacts that have any, and apply their warm starts."""
        buffer = self._buffer

        def sort(slot: Array) -> None:
            has_any = buffer.contacts.spin_friction[slot].max() > 0
            when(has_any, lambda: self._rows.slot.__setitem__(self.count.fetch_add((), 1), slot))
            when(~has_any, lambda: buffer.angular_impulse.__setitem__(slot, 0))

        buffer.each(sort)
        when(self.count[()] > 0, self._prepare_rows, rare=True)

    def solve(self, unsettled: Table) -> None:
        """The buffer must hold the contacts' impulses."""
        buffer, trees = self._buffer, self._trees

        def solve_row(i: Array) -> None:
            slot, masses = self._rows[i]
            contact, old = buffer.contacts[slot], buffer.angular_impulse[slot]
            a, b, normal = contact.body_a, contact.body_b, contact.normal
            spin = (trees.frames.twist[a] + trees.change[a] - trees.frames.twist[b] - trees.change[b])[3:]
            new = solve_spin(
                old, spin, normal, masses, contact.spin_friction * jnp.maximum(dot(buffer.impulse[slot], normal), 0)
            )
            buffer.angular_impulse[slot] = new
            unsettled.add((), norm(new - old) > 10 * SETTLED_SPEED * masses.max())
            self._apply(a, b, new - old)

        trees.outward_pass()
        each(buffer.capacity, solve_row, limit=self.count[()])
        trees.inward_pass()

    def _prepare_rows(self) -> None:
        buffer, trees, root = self._buffer, self._trees, Table.constant(self._trees.forest.root)
        loose, rows_of_tree = Table.constant(np.append(trees.forest.loose, True)), Table.zeros(len(root), Table.field())

        def ends(i: Array) -> tuple[Array, Array]:
            return Table.join(buffer.contacts.body_a, buffer.contacts.body_b)[self._rows.slot[i]]

        def count(i: Array) -> None:
            for body in ends(i):
                rows_of_tree.add(root[body], jnp.where(loose[body], 0.0, 1.0))

        def prepare_row(i: Array) -> None:
            # A row does not see the others of its tree until the next sweep, so they split its inertia.
            (a, b), slot = ends(i), self._rows.slot[i]
            first, second = (trees.response[c][3:, 3:] * jnp.maximum(0.6 * rows_of_tree[root[c]], 1) for c in (a, b))
            self._rows.masses[i] = spin_masses(first + second, buffer.contacts.normal[slot])
            self._apply(a, b, buffer.angular_impulse[slot])

        each(buffer.capacity, count, limit=self.count[()])
        each(buffer.capacity, prepare_row, limit=self.count[()])

    def _apply(self, a: Array, b: Array, impulse: Array) -> None:
        for body, own in ((a, impulse), (b, -impulse)):
            wrench = jnp.pad(own, (3, 0))
            self._trees.apply_impulse(body, wrench)
            self._trees.change.add(body, matvec(self._trees.response[body], wrench))
