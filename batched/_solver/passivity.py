"""Take back the energy that a step itself gives to bodies (Hannaford and Ryu, 2002).

Locked axes, rigid limits, bounces, the velocity terms and the inertia of geometric stiffness should do no work. In a
step that resolves the motion, what they do is small and cancels over time. Each *island*, a set of bodies that joints
or a bounce connect, sums it as its *surplus*. Where that passes a small share of the island's kinetic energy, the
bodies' motion relative to the island as a whole is scaled down to make up for it. That keeps both momenta, and every
joint's constraint. If it is not enough, the step has added angular momentum too, and the island's turning is slowed.

A long arm on a light body, or the forces in a jammed loop, swamp float32. The island gets back the momentum so lost.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._schema import STATIC
from jointwise._tuning import LEAST_GUARDED_SPEED, LOST_SPEED, MOST_SURPLUS, RESPONSE_ROUNDING
from jointwise.collision import ContactBuffer
from jointwise.fuse import Table, each, repeat, routine, when
from jointwise.joints import VELOCITY_PASS
from jointwise.spatial import (
    Frame,
    conjugate,
    cross,
    dot,
    invert_symmetric,
    joined,
    matvec,
    norm,
    point_velocity,
    ratio,
    rotate,
    shift_inertia,
    shift_twist,
    shift_wrench,
)

from .bodies import PlacedBodies, spatial_inertia, world_frame


class _Sums(NamedTuple):
    surplus: Array
    energy: Array
    mass: Array
    imbalance: Array
    momentum: Array


class Passivity:
    """The step connects the islands and notes their work, and calls `enforce` once it has stored the bodies' motion.

    An island goes by the number of one of its bodies. The row after the last body is the world.
    """

    def __init__(self, members: np.ndarray, bodies: PlacedBodies) -> None:
        rows, index, real, flag = bodies.count + 1, Table.field(dtype=int), Table.field(), Table.field(dtype=bool)
        self._members, self._bodies, self._movable = members, bodies, bodies.frames.movable
        self._island, self._anchor = Table.empty(rows, index), Table.empty(rows, index)  # Each is -1 if there is none.
        self._has_unions, self._is_noted = Table.zeros((), flag), Table.zeros(rows, flag)
        self.doubts_contacts = Table.zeros((), flag)
        self._energy = Table.empty(rows, real)
        self.work = Table.zeros(rows, real)
        self.imbalance = Table.zeros(rows, Table.field(3))  # The impulse that a body got, less the momentum it gained.
        self.join = routine(self._join)
        each(members, lambda b: Table.join(self._island, self._anchor).__setitem__(b, (-1, -1)), parallel=True)

    def enter(self, b: Array) -> None:
        self._island[b] = jnp.where(self._island[b] < 0, b, self._island[b])

    def hang(self, b: Array, parent: Array) -> None:
        """A joint of a tree. Parents come first, and all trees before any `join`."""
        is_carried = self._movable[parent]
        when(is_carried, lambda: self.enter(parent))
        self._island[b], self._anchor[b] = (
            jnp.where(is_carried, self._island[parent], b),
            jnp.where(is_carried, -1, parent),
        )

    def note(self, b: Array, work: Array) -> None:
        """Unless the body is in no island. `work` lacks its kinetic energy once it has turned, which is added later."""
        self._is_noted[b] = True
        self.work.add(b, work)

    def note_loose(self, b: Array, inertia: Array, change: Array, energy: Array) -> None:
        """Contacts that spin a loose body up are worth a look. The `energy` is that with its `change` of twist."""
        spin = self._bodies.frames.twist[b][3:]
        gained = dot(spin + change[3:] / 2, matvec(inertia, change[3:]))
        least = self._bodies.table.mass[b] * LEAST_GUARDED_SPEED**2
        self.doubts_contacts.add((), gained > MOST_SURPLUS * energy + least)

    def is_in_island(self, b: Array) -> Array:
        return self._movable[b] & (self._island[b] >= 0)

    def add_contacts(
        self, buffer: ContactBuffer, impulses: Table, change: Callable[[Array], Array], gravity: Array
    ) -> None:
        """Newton's law of a bounce can add energy where there is friction (Kane, 1984), and so can a jam that ends."""

        def add(slot: Array) -> None:
            contact, impulse = buffer.contacts[slot], impulses[slot]
            (a, b), normal, before = (contact.body_a, contact.body_b), contact.normal, contact.velocity
            change_a, change_b = (jnp.where(self._movable[end], change(end), 0) for end in (a, b))
            after = before + point_velocity(change_a, contact.arm_a) - point_velocity(change_b, contact.arm_b)
            # A bounce is also given what the fall within the step has gained, but not times the impulse of a jam.
            rebound = jnp.maximum(contact.least_speeds[VELOCITY_PASS], 0)
            weight = self._bodies.inverse_mass(a) + self._bodies.inverse_mass(b)
            gained = jnp.clip(rebound + dot(normal, before), 0, 2 * self._bodies.h * norm(gravity))
            work = dot(impulse, before + after) - gained * jnp.minimum(dot(impulse, normal), ratio(2 * rebound, weight))
            is_rigid = True if contact.dilation is None else (contact.dilation == 0) | (contact.delay > 0)
            is_rigid &= True if contact.compliance is None else contact.compliance[0] == 0
            self.work.add(jnp.where(self._movable[a], a, b), jnp.where(is_rigid, work / 2, 0))
            self.join(a, b)

        def if_loaded(slot: Array) -> None:
            when(dot(impulses[slot], impulses[slot]) > 0, lambda: add(slot))

        each(buffer.capacity, if_loaded, limit=buffer.count[()])

    def enforce(self) -> None:
        table, flag, vector, real = self._bodies.table, Table.field(dtype=bool), Table.field(3), Table.field()
        sums, wanted, unbalanced = (
            Table.zeros(len(self.work), _Sums(real, real, real, vector, vector)),
            *(Table.zeros((), flag) for _ in range(2)),
        )

        def add(b: Array) -> None:
            body = table[b]
            velocity = body.linear_velocity + cross(body.angular_velocity, rotate(body.rotation, body.center_of_mass))
            spin = rotate(conjugate(body.rotation), body.angular_velocity)
            energy = self._energy[b] = kinetic_energy(body.mass, body.inertia, joined(velocity, spin))
            surplus = body.surplus + self.work[b] + jnp.where(self._is_noted[b], energy, 0)
            imbalance = lax.stop_gradient(self.imbalance[b])
            sums.add(self._island[b], _Sums(surplus, energy, body.mass, imbalance, body.mass * velocity))

        def lost_velocity(i: Array) -> Array:
            velocity = sums.imbalance[i] * ratio(1, sums.mass[i])
            return jnp.where((self._anchor[i] < 0) & (dot(velocity, velocity) > LOST_SPEED**2), velocity, 0)

        def judge(b: Array) -> None:
            """What stays is shared out, since the island may part."""
            own = sums[self._island[b]]
            share = self._energy[b] / jnp.maximum(own.energy, _least_energy(own))
            table.surplus[b] = share * jnp.clip(own.surplus, -_allowed(own), _allowed(own))
            wanted.add((), _excess(own) > 0)

        def rebalance(b: Array) -> None:
            i, velocity = self._island[b], lost_velocity(self._island[b])
            table.linear_velocity.add(b, velocity)
            sums.surplus.add(i, jnp.where(i == b, dot(velocity, sums.momentum[i] + sums.imbalance[i] / 2), 0))

        when(self._has_unions[()], self._flatten, rare=True)
        self._each_member(add)
        self._each_member(lambda b: unbalanced.add((), (lost_velocity(self._island[b]) != 0).any()))
        when(unbalanced[()], lambda: self._each_member(rebalance), rare=True)
        self._each_member(judge)
        when(wanted[()], routine(lambda: self._remove(sums), "remove_surplus"), rare=True)

    def _each_member(self, body: Callable[[Array], None]) -> None:
        each(self._members, lambda b: when(self.is_in_island(b), lambda: body(b)), parallel=True)

    def _find(self, b: Array) -> Array:
        def climb(_: Array, own: Array) -> tuple[Array, Array]:
            return self._island[own], self._island[own] != own

        return repeat(len(self._members), climb, b)

    def _join(self, a: Array, b: Array) -> None:
        """Any other connection, of which at least one end is movable."""
        own, other = jnp.where(self._movable[a], a, b), jnp.where(self._movable[a], b, a)
        is_free = self._movable[other]
        ends = own, jnp.where(is_free, other, own)
        for end in ends:
            self.enter(end)
        first, second = map(self._find, ends)
        kept, anchor = jnp.minimum(first, second), jnp.maximum(self._anchor[first], self._anchor[second])
        self._island[jnp.maximum(first, second)], self._anchor[kept] = kept, jnp.where(is_free, anchor, other)
        self._has_unions.add((), first != second)

    def _flatten(self) -> None:
        each(self._members, lambda b: when(self.is_in_island(b), lambda: self._island.__setitem__(b, self._find(b))))

    def _frame(self, b: Array) -> Frame:
        """At the end of the step."""
        body, is_world = self._bodies.table[b], b == self._bodies.count
        frame = self._bodies.frame_of(b, self._movable[b], body.enabled & (body.type != STATIC))
        return when(is_world, lambda _: world_frame(self._bodies.h), frame)

    def _remove(self, sums: Table) -> None:
        """An island's motion has two parts that are slowed in turn: its bodies' own, and its turning."""
        bodies, rows, six, frame = self._bodies, len(sums), Table.field(6), routine(self._frame)
        inertias = Table.empty(rows, Table.field(6, 6, symmetric=True))
        wholes = Table.zeros(rows, (Table.field(6, 6, symmetric=True), six))
        energies = Table.zeros(rows, Table.field(2))
        rigid, drift, own = Table.empty(rows, six), Table.empty(rows, six), Table.empty(rows, (six, Table.field(3)))

        def arm(frame: Frame, origin: Frame) -> Array:
            return (frame.pose.position - origin.pose.position) + (frame.center - origin.center)

        def add(b: Array) -> None:
            i, here = self._island[b], frame(b)
            inertia = inertias[b] = spatial_inertia(bodies.table.mass[b], bodies.inertia_at(b, here.pose.rotation))
            twist, offset = own[b] = here.twist, arm(here, frame(i))
            wholes.add(i, (shift_inertia(inertia, offset), shift_wrench(matvec(inertia, twist), offset)))

        def move_as_one(i: Array) -> None:
            (inertia, momentum), floats, anchor = wholes[i], self._anchor[i] < 0, frame(jnp.maximum(self._anchor[i], 0))
            free = matvec(invert_symmetric(inertia, RESPONSE_ROUNDING), momentum)
            drift[i] = jnp.pad(momentum[:3] / sums.mass[i], (0, 3))
            rigid[i] = jnp.where(floats, free, shift_twist(anchor.twist, arm(frame(i), anchor)))

        def parts(b: Array) -> Array:
            i, (twist, offset) = self._island[b], own[b]
            whole, floats = shift_twist(rigid[i], offset), self._anchor[i] < 0
            return jnp.stack([twist - whole, jnp.where(floats, whole - drift[i], 0)])

        def measure(b: Array) -> None:
            energies.add(self._island[b], dot(parts(b), matvec(inertias[b], parts(b))) / 2)

        def slow(b: Array) -> None:
            i = self._island[b]
            earlier = jnp.stack([0, energies[i, 0]])
            left = 1 - jnp.maximum(_excess(sums[i]) - earlier, 0) / jnp.maximum(energies[i], _least_energy(sums[i]))
            shares = 1 - jnp.where(left > 0, jnp.sqrt(jnp.where(left > 0, left, 1)), 0)
            lost = (shares[:, None] * parts(b)).sum(0)
            bodies.table.linear_velocity.add(b, -point_velocity(lost, -frame(b).center))
            bodies.table.angular_velocity.add(b, -lost[3:])

        def each_in_excess(body: Callable[[Array], None]) -> None:
            each(
                self._members,
                lambda b: when(self.is_in_island(b) & (_excess(sums[self._island[b]]) > 0), lambda: body(b)),
            )

        each_in_excess(add)
        each_in_excess(lambda b: when(self._island[b] == b, lambda: move_as_one(b)))
        each_in_excess(measure)
        each_in_excess(slow)


def kinetic_energy(mass: Array, inertia: Array, twist: Array) -> Array:
    return (mass * dot(twist[:3], twist[:3]) + dot(twist[3:], matvec(inertia, twist[3:]))) / 2


def _least_energy(island: Any) -> Array:
    return island.mass * LEAST_GUARDED_SPEED**2


def _allowed(island: _Sums) -> Array:
    """A share of the energy that it ought to have. One of what it has would grow with the fault."""
    return MOST_SURPLUS * jnp.clip(island.energy - island.surplus, 0, island.energy) + _least_energy(island)


def _excess(island: _Sums) -> Array:
    return jnp.where(island.energy > _least_energy(island), jnp.maximum(island.surplus - _allowed(island), 0), 0)
