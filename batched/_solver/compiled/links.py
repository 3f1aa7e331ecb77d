"""The linear algebra of the trees in joint space, by the articulated-body algorithm (Featherstone, 2008, section 7.3).

    factor:   D_k = S_k · I S_k + diagonal_k      U_k = I S_k / D_k       I ← I - U_k D_k U_kᵀ
    inward:   u_k = S_k · p + τ_k                 p ← p - U_k u_k         z_k = u_k / √D_k
    outward:  Δv_k = z_k / √D_k - U_k · V         V ← V + S_k Δv_k

The inward pass is what whitens a row. Each link works in world axes about its own joint's anchor, so a light finger
loses no digits to its distance from the root.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._tuning import MOST_TENSION, TOO_FAST
from jointwise.fuse import Table, each, when
from jointwise.joints import Rules, dof_fields, start_dof
from jointwise.spatial import (
    cross,
    dot,
    joined,
    matvec,
    outer,
    plus_cross,
    ratio,
    shift_inertia,
    shift_twist,
    shift_wrench,
    symmetric,
)

from .coordinates import Coordinates
from .masses import Masses
from .rows import Rows, Unknowns


class _Motion(NamedTuple):
    """Of a link's reference point, if no coordinate accelerates."""

    spin: Array
    acceleration: Array  # Linear and angular.


class Links:
    """It is also the `JointDofs` of the actuators and tendons."""

    def __init__(self, coordinates: Coordinates, masses: Masses) -> None:
        self.coordinates, self.masses, self.tree, self.h = coordinates, masses, coordinates.tree, coordinates.h
        tree, vector, six, real = self.tree, Table.field(3), Table.field(6), Table.field()
        self.own, self._branches, self._link_of = map(Table.constant, (tree.links, tree.branches, tree.link_of))
        self.count = tree.ground
        self.dofs = Table.empty(self.count, dof_fields())
        self.change = Table.empty(self.count + 1, six)  # V
        self._offset, self._u, self._scale = (Table.empty(self.count, field) for field in (vector, six, real))
        self._pull = Table.empty(self.count, vector)  # The impulse of a joint's subtree on the link above.
        self._motion, self.bias = Table.empty(self.count, _Motion(vector, six)), Table.empty(self.count, six)

    def place(self, j: Array, k: Array | int) -> Array:
        return self._link_of[j, k]

    def is_active(self, j: Array) -> Array:
        return Table.constant((self.tree.link_of < self.count).any(1))[j]

    def is_free(self, j: Array, k: Array | int) -> Array:
        return self._link_of[j, k] < self.count

    is_tree_dof = is_free

    def each(self, body: Callable, carry: Any = None, reverse: bool = False) -> Any:
        return each(self.count, body, carry, reverse=reverse, unroll=True)

    def change_of(self, b: Array) -> Array:
        """Of a body's twist."""
        return shift_twist(self.change[self.coordinates.owners.link[b]], self.coordinates.arm(b))

    def bias_of(self, b: Array, arm: Array | float = 0.0) -> tuple[Array, Array]:
        """A body's spin, and its acceleration at an `arm` from its centre, as the velocity terms have them."""
        owner = self.coordinates.owners[b]
        motion = self._motion_of(owner.link, owner.base)
        return motion.spin, _carried(motion, self.coordinates.arm(b) + arm)

    def start(self, rules: Rules, state: Table) -> None:
        """Give each link its springs and its velocity terms."""
        point = self.coordinates.point

        def start_link(k: Array) -> None:
            own, coordinate = self.own[k], self.coordinates.of_link[k]
            applied = state.applied[own.joint, own.axis] if "applied" in state else 0.0
            dof = start_dof(rules.dofs[own.joint, own.axis], coordinate.position, coordinate.velocity, applied, self.h)
            self.dofs[k] = when(own.joint < 0, lambda dof: dof._replace(impulse=zero, diagonal=zero, spring=zero), dof)
            offset = self._offset[k] = point[k] - jnp.where(own.parent < self.count, point[own.parent], 0)
            self._move(k, coordinate.velocity, offset)

        zero = jnp.zeros_like(self.h)
        self.each(start_link)
        self.change[self.count] = 0

    def factor(self, z: Unknowns, others: "Impulses | None") -> None:
        """On the way, it whitens all the impulses so far into `z`.

        An articulated inertia and impulse go on to the next link as the carry, and to any other through a table.
        """
        masses, parents, fluid = self.masses, self.tree.links.parent, self.masses.fluid
        gathers = np.isin(np.arange(self.count), parents[parents != np.arange(self.count) - 1]) | bool(fluid)
        slots = Table.constant(np.cumsum(gathers) * gathers)
        zeros = (jnp.zeros((6, 6), self.h.dtype), jnp.zeros(6, self.h.dtype))
        gathered = Table.zeros(int(gathers.sum()) + 1, (Table.field(6, 6, symmetric=True), Table.field(6)))

        def add_drag(b: Array) -> None:
            assert fluid
            k, arm = self.coordinates.owners.link[b], self.coordinates.arm(b)
            when(k < self.count, lambda: gathered.add(slots[k], (shift_inertia(fluid.resistance[b], arm), 0)))

        def eliminate(k: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            own, axis, dof = self.own[k], self.axis(k), self.dofs[k]

            def add_bodies(sums: tuple[Array, Array]) -> tuple[Array, Array]:
                inertia = masses.inertia[k]
                bias = self.bias[k] = -self.h * inertia.wrench(*self._motion[k])
                return sums[0] + inertia.spatial, sums[1] + masses.impulse[k] + bias

            def shift(sums: tuple[Array, Array]) -> tuple[Array, Array]:
                self._pull[k] = sums[1][:3]
                return shift_inertia(symmetric(sums[0]), self._offset[k]), shift_wrench(sums[1], self._offset[k])

            def hand_over(sums: tuple[Array, Array]) -> tuple[Array, Array]:
                when(own.parent < self.count, lambda: gathered.add(slots[own.parent], sums))
                return zeros

            sums = when(own.has_bodies, add_bodies, sums)
            inertia, p = when(slots[k] > 0, lambda sums: jax.tree.map(jnp.add, sums, gathered[slots[k]]), sums)
            impulse, tau = others.take(k) if others else (0.0, 0.0)
            momentum = matvec(symmetric(inertia), axis)
            inv_d = ratio(1, dot(axis, momentum) + dof.diagonal)
            u, scale = self._u[k], self._scale[k] = (
                self._pruned(k, momentum * inv_d),
                jnp.where(inv_d > 0, lax.sqrt(jnp.where(inv_d > 0, inv_d, 1)), 0),
            )
            lag = self.dofs.lag[k] = dof.spring * inv_d
            total = dot(axis, p + impulse) + tau + dof._replace(lag=lag).explicit_impulse
            z.table[0, own.branch, own.place] = total * scale
            sums = when(own.is_first & ~own.floats, shift, (inertia - outer(u, momentum), p + impulse - u * total))
            return when(own.parent != k - 1, hand_over, sums)

        each(self.tree.members.body if fluid else 0, add_drag, parallel=True)
        self.each(eliminate, zeros, reverse=True)

    def turns_too_fast(self) -> Array:
        """With the changes as solved so far. A joint between two bodies may turn twice as fast as either."""

        def fastest(k: Array, most: Array) -> Array:
            speed = jnp.abs(self.dofs.velocity[k] + self.dofs.change[k])
            return jnp.maximum(most, when(is_leaf[k], lambda own: own * self.coordinates.turn_share[k], speed))

        is_leaf = Table.constant(np.isin(np.arange(self.count), self.tree.members.links[self.tree.hinged_leaves, 3]))
        turning = np.flatnonzero(self.tree.links.axis >= 3)
        return self.h * each(turning, fastest, jnp.zeros_like(self.h), unroll=True) > 2 * TOO_FAST

    def would_flutter(self) -> Array:
        """Whether a link's tension is a spring against turning that is too stiff for the step, as in a taut chain."""
        links = self.tree.links
        joint = np.cumsum(links.is_first)
        pairs = [
            (k, j)
            for k in np.flatnonzero(links.is_first & (links.parent < self.count))
            for j in np.flatnonzero((joint == joint[links.parent[k]]) & (links.axis >= 3))
        ]

        def stiffest(i: Array, most: Array) -> Array:
            k, j = Table.constant(tuple(np.transpose(pairs)))[i]
            pull, arm, axis = self._pull[k], self._offset[k], self.coordinates.of_link.axis[j]
            return jnp.maximum(most, (dot(pull, arm) - dot(pull, axis) * dot(arm, axis)) * self.inverse_pivot(j))

        return self.h * each(len(pairs), stiffest, jnp.zeros_like(self.h), unroll=True) > MOST_TENSION

    def update_velocity_terms(self, z: Unknowns, share: Callable[[Array], Array], support: Any) -> None:
        """Take them at velocities that have changed by `share(tree)`, and whiten into `z` what that adds.

        Only the trees in the `support` change.
        """

        def is_chosen(k: Array) -> Array:
            return Table.constant(1 << self.tree.links.branch)[k] & support != 0

        def move(k: Array) -> None:
            self._move(k, self.dofs.velocity[k] + share(self.own.tree[k]) * self.dofs.change[k], self._offset[k])

        def added(k: Array) -> tuple[Array, float]:
            def since(_: Array) -> Array:
                new = -self.h * self.masses.inertia[k].wrench(*self._motion[k])
                old, self.bias[k] = self.bias[k], new
                return new - old

            return when(self.own.has_bodies[k] & is_chosen(k), since, jnp.zeros(6, self.h.dtype)), 0.0

        self.each(lambda k: when(is_chosen(k), partial(move, k)))
        self.whiten(z, 0, self.tree.whole_support, added)

    def whiten(self, rows: Rows, r: Any, support: Any, applied: Callable[[Array], tuple[Any, Any]]) -> None:
        """`applied(k)` gives the impulse on a link, about its reference point, and that on its coordinate."""

        def through(k: Array, p: Array, floats: bool) -> tuple[Array, Array]:
            impulse, tau = applied(k)
            u, p = self._eliminated(k, p + impulse, tau, floats)
            return u, p if floats else when(self.own.is_first[k], lambda own: shift_wrench(own, self._offset[k]), p)

        self._inward(rows, r, support, through)

    def whiten_at(
        self, rows: Rows, r: Any, support: Any, point: Array, ends: tuple[Array, Array], units: np.ndarray
    ) -> None:
        """For impulses at a `point`, on one link and in reverse on another. Links then work about that point."""

        def through(k: Array, p: Array, floats: bool) -> tuple[Array, Array]:
            arm, side = point - self.coordinates.point[k], (k == ends[0]).astype(p.dtype) - (k == ends[1])
            p = when(self.own.has_bodies[k], lambda p: p + side * units.astype(p.dtype), p)
            if floats:
                return self._eliminated(k, when(self.own.has_bodies[k], lambda p: shift_wrench(p, arm), p), 0.0, floats)
            u = dot(p, shift_twist(self.axis(k, floats), arm))
            return u, p - u[:, None] * shift_wrench(self._u[k], -arm)

        self._inward(rows, r, support, through)

    def outward(self, z: Unknowns) -> None:
        """Find the links' changes of twist, and their coordinates' changes of velocity."""

        def visit(k: Array) -> None:
            own, nothing = self.own[k], jnp.zeros(6, self.h.dtype)
            above = when(own.parent < self.count, lambda _: self.change[own.parent], nothing)
            above = when(own.is_first, lambda twist: shift_twist(twist, self._offset[k]), above)
            change = self.dofs.change[k] = z.table[0, own.branch, own.place][0] * self._scale[k] - dot(
                self._pruned(k, self._u[k]), above
            )
            self.change[k] = above + self.axis(k) * change

        self.each(visit)

    def inverse_pivot(self, k: Array) -> Array:
        """1 / D"""
        return jnp.square(self._scale[k])

    def axis(self, k: Array, may_float: bool = True) -> Array:
        """S. A floating base's are constants, which the compiler folds."""
        axis, own = self.coordinates.of_link.axis[k], self.own[k]
        axis = joined(jnp.where(own.axis < 3, axis, 0), jnp.where(own.axis < 3, 0, axis))
        return when(may_float and own.floats, lambda _: (np.arange(6) == own.axis).astype(axis.dtype), axis)

    def _pruned(self, k: Array, u: Array) -> Array:
        """Above a floating base's link there are only its earlier axes, so the rest of its U is of no use."""
        return when(self.own.floats[k], lambda u: jnp.where(np.arange(6) < self.own.axis[k], u, 0), u)

    def _eliminated(self, k: Array, p: Array, tau: Any, floats: bool) -> tuple[Array, Array]:
        """u, and what is left of the impulses `p`."""
        u = dot(p, self.axis(k, floats)) + tau
        return u, p - u[:, None] * (self._pruned(k, self._u[k]) if floats else self._u[k])

    def _move(self, k: Array, velocity: Array, offset: Array) -> None:
        """The centripetal and Coriolis terms."""
        own, relative = self.own[k], self.axis(k) * velocity

        def floating(_: _Motion) -> _Motion:
            spin = jnp.where(own.axis < 3, 0, self._motion.spin[own.parent]) + relative[3:]
            return _Motion(spin, jnp.zeros_like(relative))

        def of_joint(_: _Motion) -> _Motion:
            above = self._motion_of(own.parent, own.base)
            acceleration = when(own.is_first, lambda _: _carried(above, offset), above.acceleration)
            turning = when(own.carrier != own.parent, lambda _: self._motion_of(own.carrier, own.base).spin, above.spin)
            linear, angular = jnp.split(acceleration, 2)
            linear, angular = plus_cross(linear, turning, 2 * relative[:3]), plus_cross(angular, turning, relative[3:])
            return _Motion(above.spin + relative[3:], joined(linear, angular))

        self._motion[k] = when(own.floats, floating, when(~own.floats, of_joint, _Motion(offset, relative)))

    def _motion_of(self, k: Array, base: Array) -> _Motion:
        """The ground's reference point is the origin of all points."""

        def of_base(_: _Motion) -> _Motion:
            at_center = _Motion(self.coordinates.bodies.frames.twist[base][3:], jnp.zeros(6, self.h.dtype))
            return at_center._replace(acceleration=_carried(at_center, -self.coordinates.center[base]))

        return when(k == self.count, of_base, self._motion[k])

    def _inward(self, rows: Rows, r: Any, support: Any, through: Callable) -> None:
        """The carry holds what branches hand on to their parents, with one entry for each depth."""
        nothing = jnp.zeros((rows.size, 6), self.h.dtype)

        def visit(s: Array, pending: list[Array]) -> list[Array]:
            branch, p, pending = self._branches[s], nothing, list(pending)
            for depth, own in enumerate(pending):
                p, pending[depth] = when(branch.depth == depth, lambda both: (both[1], nothing), (p, own))

            def visit_link(first: Any, floats: bool, i: Array, p: Array) -> Array:
                u, p = through(branch.start + first + i, p, floats)
                rows.table[r, s, first + i] = u * self._scale[branch.start + first + i]
                return p

            floats = self.own.floats[branch.start]
            base, longest = jnp.where(floats, 6, 0), int(self.tree.branches.length.max())
            p = each(
                longest, partial(visit_link, base, False), p, limit=branch.length - base, reverse=True, unroll=True
            )
            if self.tree.links.floats.any():
                p = when(floats, lambda p: each(6, partial(visit_link, 0, True), p, reverse=True, unroll=True), p)
            return [when(branch.depth == depth + 1, partial(jnp.add, p), own) for depth, own in enumerate(pending)]

        rows.each_branch(support, visit, [nothing] * int(self.tree.branches.depth.max()), reverse=True)


class Impulses:
    """Those of tendons and the like, until they go inward. It is the `Mechanism` of the actuators and tendons."""

    def __init__(self, links: Links, on_bodies: Table | None = None) -> None:
        """`on_bodies` also adds up all that each body gets."""
        self._links, self._on_bodies, self.frames = links, on_bodies, links.coordinates.bodies.frames
        self._table = Table.zeros(links.count + 1, (Table.field(6), Table.field()))

    def apply_impulse(self, body: Array, impulse: Array) -> None:
        coordinates = self._links.coordinates
        self._table.add(coordinates.owners.link[body], (shift_wrench(impulse, coordinates.arm(body)), 0))
        if self._on_bodies is not None:
            self._on_bodies.add(body, impulse)

    def apply_to_link(self, k: Array, impulse: Array) -> None:
        """To its coordinate."""
        self._table.add(k, (0, impulse))

    def apply_to_dof(self, j: Array, k: Array, impulse: Array) -> None:
        self.apply_to_link(self._links.place(j, k), impulse)

    def take(self, k: Array) -> tuple[Array, Array]:
        taken, self._table[k] = self._table[k], (0, 0)
        return taken

    def whiten(self, rows: Rows, r: Any, support: Any) -> None:
        self._links.whiten(rows, r, support, self.take)


def _carried(motion: _Motion, arm: Array) -> Array:
    """The acceleration at an arm from the reference point."""
    linear, angular = jnp.split(shift_twist(motion.acceleration, arm), 2)
    return joined(plus_cross(linear, motion.spin, cross(motion.spin, arm)), angular)
