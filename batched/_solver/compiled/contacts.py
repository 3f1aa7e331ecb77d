"""The rows of contacts. Each has three directions, which are the world's axes, and three more for friction of spin."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._tuning import JAM_CONTACTS, JAM_DEPTH, JAM_SPEED, MOST_NEWTON_DOFS, SETTLED_SHARE
from jointwise.collision import ContactBuffer
from jointwise.fuse import Table, each, on_gpu, when
from jointwise.joints import VELOCITY_PASS
from jointwise.spatial import dot, ratio, trace, wrench_at

from ..contact_impulses import SpinTrial, Support, solve_friction, solve_normal
from ..contact_rows import make_row, row_fields, without_some_shear
from ..layout import Layout
from ..spin_friction import make_spin_row, solve_spin, spin_fields, try_spin
from .equalities import Equalities
from .links import Links
from .newton import Newton
from .rows import Rows, Unknowns
from .soft_impulses import SoftRow, soft_row

_FORCES, _TORQUES = np.split(np.eye(6), 2)


class Contacts:
    """A world's contacts fill its slots from the first. Beside a world that has more, its other slots do nothing.

    It is also Newton's `Problem`.
    """

    def __init__(
        self, layout: Layout, buffer: ContactBuffer, links: Links, equalities: Equalities | None, z: Unknowns
    ) -> None:
        tree, capacity, index = links.tree, buffer.capacity, Table.field(dtype=int)
        self._buffer, self._links, self._equalities, self._z, self._world = buffer, links, equalities, z, layout.bodies
        self._y, self._rows = Rows(tree, capacity, 3), Table.empty(capacity, row_fields(buffer.fields))
        self._support, self._separate = Table.empty(capacity, index), Table.empty(capacity, Table.field(dtype=bool))
        self._spin_y, self._spin_support = Rows(tree, capacity, 3), Table.empty(capacity, index)
        self._spins = Table.empty(capacity, spin_fields(layout))
        self.blocks = [(self._y, self._support), (self._spin_y, self._spin_support)][: 1 + tree.spin_friction]
        self.touched = Table.zeros((), index)  # The support of them all, where there are loose bodies.
        # Of a tree's contacts with itself: the sum of their depths, and their number.
        self._self_overlap, self._self_contacts = Table.zeros((), Table.field()), Table.zeros((), index)
        # Bounces and loads between separate trees get more sweeps, as in the general step.
        self.joins_trees = len(tree.trees.support) > 1
        self.is_pyramidal = bool(layout.cone and layout.cone.is_pyramidal)
        is_convex = tree.soft_contacts and layout.cone and not (layout.cone.noslip or layout.is_anisotropic)
        # A robot's feet are often far from settled, at no harm. So alone, it is jammed only deep inside itself.
        is_lone_robot = not self.joins_trees and len(layout.transmissions.joint) > 0
        is_small = bool(is_convex and tree.ground <= MOST_NEWTON_DOFS)
        ends = (tree.owners.dynamic[layout.shape_body[shapes]] for shapes in tree.pairs.listed[:2])
        self._any_may_jam = is_small and not is_lone_robot
        self.may_sink = not tree.soft_contacts and not tree.links.floats.all()
        self.can_jam = (
            self.joins_trees
            or self.may_sink
            or self._any_may_jam
            or (tree.soft_contacts and np.logical_and(*ends).any())
        )
        self.has_newton = is_small and self.can_jam

    def prepare(self) -> None:
        """Make the rows, and apply their warm starts."""
        links, coordinates, buffer = self._links, self._links.coordinates, self._buffer
        masses = coordinates.bodies.table.mass
        least_response = ratio(
            1, each(links.tree.members.body, lambda b, total: total + masses[b], 0 * links.h, unroll=True)
        )

        def prepare_row(slot: Array, live: Array) -> None:
            contact = buffer.contacts[slot]
            bodies = [jnp.where(live, body, self._world) for body in (contact.body_a, contact.body_b)]
            a, b = (coordinates.owners[body] for body in bodies)
            point = coordinates.center[jnp.where(a.dynamic, *bodies)] + jnp.where(
                a.dynamic, contact.arm_a, contact.arm_b
            )

            def whiten(y: Rows, support: Array, units: np.ndarray) -> tuple[Array, Any, Any]:
                """Gives the response, a size to compare it with, and the velocity that the equalities add."""
                links.whiten_at(y, slot, support, jnp.where(live, point, 0), (a.link, b.link), units)
                response = y.dot(slot, y, slot, support)
                if self._equalities is None:
                    return response, least_response, 0.0
                offset = self._equalities.project(y, slot, support)[VELOCITY_PASS]
                return y.dot(slot, y, slot, support), least_response + trace(response) / 10, offset

            self._support[slot] = a.support | b.support
            support = self._support_of(slot)
            if len(links.tree.loose):
                self.touched[()] |= a.support | b.support
            separate = self._separate[slot] = (a.tree != b.tree) & a.dynamic & b.dynamic
            if links.tree.soft_contacts and self.can_jam and not self._any_may_jam:
                with_itself = a.dynamic & b.dynamic & ~separate
                self._self_overlap.add((), jnp.where(with_itself, -contact.gap, 0))
                self._self_contacts.add((), with_itself.astype(np.int32))
            response, scale, offset = whiten(self._y, support, _FORCES)
            impulse = without_some_shear(contact, buffer.impulse[slot], coordinates.bodies.frames, live & ~separate)
            row = make_row(contact, response, scale, impulse, separate, links.h)
            self._rows[slot] = row._replace(velocity=row.velocity + offset)
            self._z.push(self._y, slot, support, jnp.where(live, row.impulse, 0))

            def prepare_spin() -> None:
                response, _, offset = whiten(self._spin_y, spin_support, _TORQUES)
                row = make_spin_row(contact, coordinates.bodies.frames, response)
                self._spins[slot] = row._replace(spin=row.spin + offset)
                self._z.push(self._spin_y, slot, spin_support, buffer.angular_impulse[slot])

            resists = live & (contact.spin_friction.max() > 0) if links.tree.spin_friction else False
            buffer.angular_impulse[slot] = jnp.where(resists, buffer.angular_impulse[slot], 0)
            if links.tree.spin_friction:
                spin_support = self._spin_support[slot] = jnp.where(resists, support, 0)
                when(resists, prepare_spin, masked=False)

        self.each(prepare_row, True)

    def sweep(self, phase: Any, live: Array, judges: Array, is_extra: Array, unsettled: Table) -> None:
        """If it `judges`, it notes in `unsettled` whether another sweep is wanted.

        A rigid contact that sinks wants more too, and so does a jam of soft ones, in which all then count.
        """

        def solve(slot: Array, live: Array) -> None:
            rows, support = self._rows, self._support_of(slot)
            velocity = rows.velocity[slot] + self._z.speeds(self._y, slot, support)
            resists = self._links.tree.spin_friction and self._spin_support[slot] != 0
            spin = partial(self._try_spin, slot) if self._links.tree.spin_friction else None
            found = solve_normal(rows[slot], velocity, phase, resists, spin)
            normal_impulse = found.normal_impulse
            acts = live & ((normal_impulse > 0) | (rows.normal_impulse[slot] > 0))

            def apply() -> None:
                before = rows[slot]
                friction_impulse, added = solve_friction(before, velocity, found, phase)
                rows.normal_impulse[slot] = jnp.where(acts, normal_impulse, before.normal_impulse)
                rows.friction_impulse[slot] = jnp.where(acts, friction_impulse, before.friction_impulse)
                self._z.push(self._y, slot, support, jnp.where(acts, added, 0))

                def judge() -> None:
                    row, counts, change = rows[slot], self._separate[slot], rows[slot].change_by(added)
                    if self.can_jam and self._links.tree.soft_contacts:
                        may_jam = self._any_may_jam or self._self_overlap[()] > JAM_DEPTH
                        counts |= is_extra | ((dot(change, change) > JAM_SPEED**2) & may_jam)
                    moved = row.is_unsettled(change, jnp.where(counts, SETTLED_SHARE, 0))
                    sinks = self.may_sink and before.sinks(normal_impulse, self._links.h)
                    unsettled.add((), acts & (((counts | row.bounces) & moved) | sinks))

                when((self.can_jam or not self._links.tree.soft_contacts) and judges, judge)

            when(acts, apply, masked=False)
            if spin:
                self._solve_spin(slot, found, live & resists & (phase == VELOCITY_PASS))

        self.each(solve, live)

    def needs_newton(self) -> Any:
        """If they have not settled. Further sweeps serve as well for a lone robot that has few with itself."""
        return self._any_may_jam or self._self_contacts[()] >= JAM_CONTACTS

    def solve_by_newton(self, wanted: Array) -> None:
        Newton(self._links.tree, self, self._buffer.capacity, self._z).solve(wanted)

    def impulses(self, slot: Array) -> list[Array]:
        return [self._rows[slot].impulse, self._buffer.angular_impulse[slot]][: len(self.blocks)]

    def set_impulses(self, slot: Array, impulses: list[Array], live: Array) -> None:
        rows, row = self._rows, self._rows[slot]
        normal = jnp.maximum(dot(impulses[0], row.normal), 0)
        rows.normal_impulse[slot] = jnp.where(live, normal, row.normal_impulse)
        rows.friction_impulse[slot] = jnp.where(live, impulses[0] - row.normal * normal, row.friction_impulse)
        for torque in impulses[1:]:
            self._buffer.angular_impulse[slot] = jnp.where(live, torque, self._buffer.angular_impulse[slot])

    def soft_row(self, slot: Array) -> SoftRow:
        if not self._links.tree.spin_friction:
            return soft_row(self._rows[slot], None)
        resists, buffer = self._spin_support[slot] != 0, self._buffer
        spin = self._spins[slot], buffer.contacts.spin_friction[slot], buffer.angular_impulse[slot]
        return soft_row(self._rows[slot], jax.tree.map(lambda x: jnp.where(resists, x, 0), spin))

    def is_unsettled(self, slot: Array, error: Array) -> Array:
        return self._rows[slot].is_unsettled(error, SETTLED_SHARE)

    def revise(self, visit: Callable) -> None:
        """As `EachRow`."""

        def revise_row(slot: Array) -> None:
            row, rows = self._rows[slot], self._rows
            if impulses := visit(slot, row):
                rows.normal_impulse[slot], rows.friction_impulse[slot] = impulses
                self._z.push(self._y, slot, self._support_of(slot), rows[slot].impulse - row.impulse)

        each(self._buffer.capacity, revise_row, limit=self._buffer.count[()])

    def store(self, stored: Table, count: Table) -> None:
        """Into the tables of `ContactArrays`."""
        self._buffer.each(lambda slot: stored.impulse.__setitem__(slot, self._rows[slot].impulse))
        self._buffer.store(stored, count)

    def apply(self, apply_impulse: Callable[[Array, Array], None]) -> None:
        def apply_one(slot: Array) -> None:
            contact, impulse = self._buffer.contacts[slot], self._rows[slot].impulse
            torque = jnp.pad(self._buffer.angular_impulse[slot], (3, 0))
            apply_impulse(contact.body_a, wrench_at(impulse, contact.arm_a) + torque)
            apply_impulse(contact.body_b, -wrench_at(impulse, contact.arm_b) - torque)

        self._buffer.each(apply_one)

    def drop_rounding(self, velocity: Table) -> None:
        """Take off each slide's speed what rounding may have added. In a grip, that would build up to a drift."""
        links, tree = self._links, self._links.tree
        rounding, trees = Table.zeros(len(tree.trees.support) + 1, Table.field()), links.coordinates.owners.tree

        def add(slot: Array) -> None:
            contact, error = self._buffer.contacts[slot], jnp.finfo(links.h.dtype).eps * self._rows.normal_impulse[slot]
            for body in (contact.body_a, contact.body_b):
                rounding.add(trees[body], jnp.where(self._separate[slot], error, 0))

        def slow(k: Array) -> None:
            most = rounding[links.own.tree[k]] * links.inverse_pivot(k)
            velocity.add(k, -lax.stop_gradient(jnp.clip(velocity[k], -most, most)))

        self._buffer.each(add)
        each(np.flatnonzero(tree.links.axis < 3), slow, parallel=True)

    def _support_of(self, slot: Array) -> Array:
        """A warp's contacts between them move most of a lone tree, and a GPU is faster with no branches to skip."""
        own = self._support[slot]
        return own if self.joins_trees else jnp.where(on_gpu(), self._links.tree.whole_support, own)

    def _try_spin(self, slot: Array) -> SpinTrial:
        change, buffer = self._z.speeds(self._spin_y, slot, self._spin_support[slot]), self._buffer
        return try_spin(self._spins[slot], buffer.angular_impulse[slot], change, buffer.contacts.spin_friction[slot])

    def _solve_spin(self, slot: Array, found: Support, acts: Array) -> None:
        impulses = self._buffer.angular_impulse

        def solve() -> None:
            old, new = impulses[slot], solve_spin(self._rows[slot], self._try_spin(slot), found)
            new = impulses[slot] = jnp.where(acts, new, old)
            self._z.push(self._spin_y, slot, self._spin_support[slot], new - old)

        when(acts, solve, masked=False)

    def each(self, body: Callable[[Array, Array], None], wanted: Any) -> None:
        count = jnp.where(wanted, self._buffer.count[()], 0)
        each(self._buffer.capacity, lambda slot: body(slot, slot < count), limit=count, masked=False)
