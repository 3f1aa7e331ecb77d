"""Take back the energy that the general step itself gives to jointed bodies (Hannaford and Ryu, 2002).

Locked axes, rigid limits, the gyroscopic term and the inertia of geometric stiffness should do no work. In a step that
resolves the motion, what they do is small and cancels over time. Each *island*, a set of bodies that joints connect,
sums it as its *surplus*. Where that passes a small share of the island's kinetic energy, the bodies' motion relative to
the island as a whole is scaled down to make up for it. That keeps both momenta, and every joint's constraint. If it is
not enough, the step has added angular momentum too, and the island's turning is slowed.

A long arm on a light body, or the forces in a jammed loop, swamp float32. The island gets back the momentum so lost.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._tuning import LEAST_GUARDED_SPEED, LOST_SPEED, MOST_SURPLUS
from jointwise.fuse import Table, each, routine, when
from jointwise.joints import Trees
from jointwise.spatial import (
    conjugate,
    dot,
    invert_symmetric,
    matvec,
    ratio,
    rotate,
    shift_inertia,
    shift_twist,
    shift_wrench,
)

from .bodies import Bodies, spatial_inertia


class _Sums(NamedTuple):
    surplus: Array
    energy: Array
    mass: Array
    imbalance: Array


class Passivity:
    """An island goes by the number of one of its bodies. `members` are all that can ever have a joint."""

    def __init__(self, members: np.ndarray, bodies: Bodies, trees: Trees) -> None:
        assert trees.joints
        self._bodies, self._trees, self._joints = bodies, trees, trees.joints
        rows, index, real = bodies.count + 1, Table.field(dtype=int), Table.field()
        self._members = members
        self._island, self._anchor = Table.empty(rows, index), Table.empty(rows, index)  # -1 if it floats.
        self._sums = Table.empty(rows, _Sums(real, real, real, Table.field(3)))
        self._imbalance = Table.empty(
            rows, Table.field(3)
        )  # The impulse that a body got, less the momentum that it gained.

    def note_imbalance(self) -> None:
        """The trees' `applied` must have every impulse but the joints', which cancel within an island."""
        trees = self._trees

        def note(b: Array) -> None:
            gained = self._bodies.momentum(b, trees.change[b])
            self._imbalance[b] = (trees.applied[b] - gained)[:3]

        each(self._members, note, parallel=True)

    def add_joints_work(self) -> None:
        """With the loads of the velocity pass."""
        joints, movable = self._joints, self._bodies.frames.movable

        def add(j: Array) -> None:
            a, b = joints.ends[j]
            work = joints.constraint_work(j, self._bodies.velocity_change)
            self._bodies.table.surplus.add(jnp.where(movable[a], a, b), work)

        joints.each_active(add)

    def enforce(self) -> None:
        """The poses ahead must be those that the bodies will take."""
        bodies, sums, stored = self._bodies, self._sums, self._bodies.table.surplus
        excess = Table.empty(len(sums), Table.field())
        wanted, unbalanced = (Table.zeros((), Table.field(dtype=bool)) for _ in range(2))

        def add(b: Array) -> None:
            twist, change, mass = bodies.frames.twist[b], bodies.velocity_change[b], bodies.table.mass[b]
            velocity, spin = jnp.split(twist + change, 2)
            local = rotate(conjugate(bodies.ahead.rotation[b]), spin)
            turning = dot(local, matvec(bodies.table.inertia[b], local)) / 2
            work = dot(bodies.inertial_impulse(b), spin - change[3:] / 2)
            work += turning - dot(spin, matvec(bodies.inertia[b], spin)) / 2  # The position pass turns it, too.
            energy = turning + mass * dot(velocity, velocity) / 2
            sums.add(self._island[b], _Sums(stored[b] + work, energy, mass, lax.stop_gradient(self._imbalance[b])))

        def judge(i: Array) -> None:
            own = sums[i]
            allowed = MOST_SURPLUS * own.energy + own.mass * LEAST_GUARDED_SPEED**2
            stored[i], excess[i] = jnp.clip(own.surplus, -allowed / 2, allowed), jnp.maximum(own.surplus - allowed, 0)
            wanted.add((), (own.surplus > allowed) & (own.energy > own.mass * LEAST_GUARDED_SPEED**2))
            unbalanced.add((), is_unbalanced(i))

        def is_unbalanced(i: Array) -> Array:
            return (self._anchor[i] < 0) & (
                dot(sums.imbalance[i], sums.imbalance[i]) > (LOST_SPEED * sums.mass[i]) ** 2
            )

        def rebalance(b: Array) -> None:
            i = self._island[b]
            lost = jnp.where(is_unbalanced(i), sums.imbalance[i] / sums.mass[i], 0)
            bodies.velocity_change.add(b, jnp.pad(lost, (0, 3)))

        self._find_islands()
        self._each_member(add)
        each(self._members, judge, parallel=True)
        when(unbalanced[()], lambda: self._each_member(rebalance), rare=True)
        when(wanted[()], routine(lambda: self._remove(excess), "remove_surplus"), rare=True)

    def _each_member(self, body: Callable[[Array], None]) -> None:
        """Each movable body that has a joint."""
        each(self._members, lambda b: when(self._island[b] >= 0, lambda: body(b)), parallel=True)

    def _find_islands(self) -> None:
        joints, island, anchor, movable = self._joints, self._island, self._anchor, self._bodies.frames.movable

        def start(b: Array) -> None:
            island[b], anchor[b], self._sums[b] = -1, -1, _Sums._make([0] * 4)

        def connect(a: Array, b: Array) -> None:
            """A is movable."""
            first, second = (jnp.where(island[end] < 0, end, island[end]) for end in (a, b))
            kept = jnp.where(movable[b], second, first)

            def merge() -> None:
                each(self._members, lambda c: island.__setitem__(c, jnp.where(island[c] == first, kept, island[c])))

            when((island[a] >= 0) & (first != kept), merge, rare=True)
            anchor[kept] = jnp.where(movable[b], jnp.maximum(anchor[first], anchor[kept]), b)
            island[a], island[b] = kept, jnp.where(movable[b], kept, -1)

        def connect_loop(j: Array) -> None:
            a, b = joints.ends[j]
            connect(jnp.where(movable[a], a, b), jnp.where(movable[a], b, a))

        join = routine(connect)
        each(len(island), start, parallel=True)
        self._trees.downwards(lambda b: join(b, self._trees.parent[b]))
        each(joints.count, lambda j: when(joints.active[j] & ~joints.in_tree[j], lambda: connect_loop(j), rare=True))

    def _remove(self, excess: Table) -> None:
        bodies, frames, rows, six = self._bodies, self._bodies.frames, len(excess), Table.field(6)
        wholes = Table.zeros(rows, (Table.field(6, 6, symmetric=True), six))
        rigid, turning, relative = (Table.empty(rows, six) for _ in range(3))
        energy = Table.zeros((rows, 2), Table.field())  # Of the relative motion, and of the turning.

        def arm(b: Array, i: Array) -> Array:
            return (frames.pose.position[b] - frames.pose.position[i]) + (frames.center[b] - frames.center[i])

        def motion(b: Array) -> tuple[Any, Array, Array]:
            inertia = spatial_inertia(bodies.table.mass[b], bodies.inertia[b])
            return self._island[b], inertia, frames.twist[b] + bodies.velocity_change[b]

        def add(b: Array) -> None:
            i, inertia, twist = motion(b)
            wholes.add(i, (shift_inertia(inertia, arm(b, i)), shift_wrench(matvec(inertia, twist), arm(b, i))))

        def move_as_one(i: Array) -> None:
            """With the energy that its turning has."""
            (inertia, momentum), anchor, mass = wholes[i], self._anchor[i], self._sums.mass[i]
            free, drift = matvec(invert_symmetric(inertia), momentum), jnp.pad(momentum[:3] / mass, (0, 3))
            carried = shift_twist(frames.twist[anchor], arm(i, anchor))
            rigid[i], turning[i] = jnp.where(anchor >= 0, carried, free), jnp.where(anchor >= 0, 0, free - drift)
            energy[i, 1] = dot(turning[i], matvec(inertia, turning[i])) / 2

        def measure(b: Array) -> None:
            i, inertia, twist = motion(b)
            own = relative[b] = twist - shift_twist(rigid[i], arm(b, i))
            energy.add((i, 0), dot(own, matvec(inertia, own)) / 2)

        def slow(b: Array) -> None:
            i = self._island[b]
            left = 1 - ratio(jnp.maximum(excess[i] - jnp.stack([0, energy[i, 0]]), 0), energy[i])
            shares = 1 - jnp.where(left > 0, jnp.sqrt(jnp.where(left > 0, left, 1)), 0)
            lost = shares[0] * relative[b] + shares[1] * shift_twist(turning[i], arm(b, i))
            moves = (excess[i] > 0) & (energy[i].sum() > self._sums.mass[i] * LEAST_GUARDED_SPEED**2)
            bodies.velocity_change.add(b, jnp.where(moves, -lost, 0))

        self._each_member(add)
        self._each_member(lambda b: when(self._island[b] == b, lambda: move_as_one(b)))
        self._each_member(measure)
        self._each_member(slow)
