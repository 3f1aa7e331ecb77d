"""The joints' loads. That of a tree's joint is its subtree's change of momentum, less all else that acted there."""

import jax.numpy as jnp
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.joints import Rules, record_load
from jointwise.spatial import matvec, rotate, shift_wrench

from .links import Links
from .masses import Inertia


class Loads:
    """`state` is the table of `JointState`."""

    def __init__(self, links: Links, rules: Rules, state: Table) -> None:
        self._links, self._rules, self._state = links, rules, state

    def record(self, j: Array, impulse: Array, arm: Array) -> None:
        """The `impulse` on A, and the anchor's `arm`, refer to A's centre."""
        record_load(self._state, j, jnp.where(self._rules.joints.idle[j], 0, impulse * (1 / self._links.h)), arm)

    def record_trees(self) -> None:
        """This uses up the impulses on the bodies, which must be complete."""
        links, coordinates, masses, h = self._links, self._links.coordinates, self._links.masses, self._links.h

        def find(m: Array) -> None:
            member, bodies = coordinates.members[m], coordinates.bodies
            b, frame, change = member.body, bodies.frames[member.body], links.change_of(member.body)
            inertia = Inertia(bodies.table.mass[b], 0 * frame.center, bodies.inertia_at(b, frame.pose.rotation))
            spin, acceleration = links.bias_of(b)
            load = h * inertia.wrench(spin, acceleration + change * (1 / h)) - masses.on_bodies[b]
            if masses.fluid:
                load += matvec(masses.fluid.resistance[b], change)
            masses.on_bodies.add(
                member.parent, -shift_wrench(load, coordinates.center[b] - coordinates.center[member.parent])
            )
            arm = rotate(frame.pose.rotation, self._state.anchor_a[member.joint]) - frame.center
            when(member.joint >= 0, lambda: self.record(member.joint, load, arm))

        each(len(coordinates.members), find, reverse=True)
