"""The work of the velocity terms in trees that are passive or undamped, where nothing hides it."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import LEAST_GUARDED_SPEED, MOST_EXCHANGE
from jointwise.fuse import Table, each, when
from jointwise.joints import Rules
from jointwise.spatial import dot, joined, matvec, shift_twist

from ..layout import Layout
from ..passivity import Passivity, kinetic_energy
from .links import Links


class Energy:
    """`data` is the world's."""

    def __init__(self, layout: Layout, data: Table, rules: Rules, links: Links) -> None:
        self._layout, self._data, self._rules, self._links = layout, data, rules, links
        self._watched, self._coordinates = links.tree.watched_members, links.coordinates
        self.passivity = Passivity(links.tree.members.body, links.coordinates.bodies)

    def is_resolved(self) -> Array:
        """The velocities are half a step older than the poses, so the energy is off by half of what the terms move."""
        totals = Table.zeros(len(self._links.tree.trees.support), Table.field(2))

        def add(m: Array) -> None:
            b, (work, energy) = self._coordinates.members.body[m], self._work_and_energy(m)
            least = self._data.bodies.mass[b] * LEAST_GUARDED_SPEED**2
            totals.add(self._coordinates.owners.tree[b], jnp.stack([work, MOST_EXCHANGE * energy + least]))

        tree = self._links.tree
        is_passive = tree.trees.passive[tree.owners.tree[tree.members.body[self._watched]]]
        each(self._watched[is_passive], add, parallel=True)
        return each(len(totals), lambda t, so_far: so_far & (jnp.abs(totals[t, 0]) <= totals[t, 1]), np.True_)

    def connect(self, members: np.ndarray) -> None:
        """With the loops among them."""
        passivity, tree, graph = self.passivity, self._links.tree, self._layout.graph

        def hang(m: Array) -> None:
            member = self._coordinates.members[m]
            when(~member.floats, lambda: passivity.hang(member.body, member.parent))

        bodies, ends = tree.members.body[members], Table.constant((graph.body_a, graph.body_b))
        loops = tree.loops[np.isin(graph.body_a[tree.loops], bodies) | np.isin(graph.body_b[tree.loops], bodies)]
        each(members, hang)
        each(loops, lambda j: passivity.join(*ends[j]))

    def note(self, touched: Array | int) -> None:
        """With the changes of the velocity pass. `touched` is the support of all the contacts."""
        links, passivity, coordinates = self._links, self.passivity, self._coordinates
        is_loose = Table.constant(np.isin(np.arange(len(coordinates.members)), links.tree.loose))

        def note_member(m: Array) -> None:
            b, (work, energy) = coordinates.members.body[m], self._work_and_energy(m)
            bodies, change = coordinates.bodies, links.change_of(b)
            # The general step leaves twists that the joints do not allow, and this one has shared them out.
            stray, inertia = bodies.frame_of(b, True, True).twist - bodies.frames.twist[b], self._inertia(b)
            work += dot(joined(bodies.table.mass[b] * stray[:3], matvec(inertia, stray[3:])), change - stray) / 2
            when(is_loose[m], lambda: passivity.note_loose(b, inertia, change, energy))
            passivity.enter(b)
            passivity.note(b, work - energy)

        def unless_flying(m: Array) -> None:
            flies = is_loose[m] & (coordinates.owners.support[coordinates.members.body[m]] & touched == 0)
            when(~flies, lambda: note_member(m))

        def note_limit(k: Array) -> None:
            own, dof, data = links.own[k], links.dofs[k], self._data
            rule, member = self._rules.dofs[own.joint, own.axis], Table.constant(self._layout.graph.member)
            is_rigid = (
                rule.bounded & ~rule.driven & (data.world.softness[()] == 0 if "softness" in data.world else True)
            )
            if "limit_solref" in data.joints:
                is_rigid &= data.joints.limit_solref[member[own.joint, own.axis]][0] == 0
            work = data.joint_state.impulse[own.joint, own.axis] * (dof.velocity + dof.change / 2)
            passivity.work.add(Table.constant(self._layout.graph.body_a)[own.joint], jnp.where(is_rigid, work, 0))

        tree = links.tree
        limited = np.isin(np.arange(tree.ground), tree.members.links[self._watched]) & ~tree.links.floats
        each(self._watched, unless_flying, parallel=True)
        each(np.flatnonzero(limited & tree.rigid_limits), note_limit, parallel=True)

    def _inertia(self, b: Array) -> Array:
        return self._coordinates.bodies.inertia_at(b, self._coordinates.bodies.frames.pose.rotation[b])

    def _work_and_energy(self, m: Array) -> tuple[Array, Array]:
        """The first member of a link has all its work. The energy is at the new velocity and the old pose."""
        links, coordinates = self._links, self._coordinates
        member, bodies = coordinates.members[m], coordinates.bodies
        b, frame, change = member.body, bodies.frames[member.body], links.change_of(member.body)
        work = dot(links.bias[coordinates.owners.link[b]], shift_twist(frame.twist + change / 2, -coordinates.arm(b)))
        energy = kinetic_energy(bodies.table.mass[b], self._inertia(b), frame.twist + change)
        return jnp.where(member.free.any(), work, 0), energy
