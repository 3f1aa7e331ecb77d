"""Solve trees of joints directly, by the articulated-body algorithm (Featherstone, 2008, section 7.3).

It works on impulses, and on one degree of freedom at a time. The unknowns are the changes of twist over the step, V,
each at its body's centre and in world axes. For a body whose joint has the degrees of freedom k:

    factor:   D_k = S_k · I S_k + diagonal_k      U_k = I S_k / D_k       I ← I - U_k D_k U_kᵀ
    inward:   u_k = S_k · p + τ_k                 p ← p - U_k u_k
    outward:  q_k = u_k / D_k - U_k · V           V ← V + S_k q_k         starting from V = X V_parent + c

I is the articulated inertia, S the motion subspace and c the bias twist. p is the articulated bias impulse, here with
the sign of an impulse that is applied. Our U is Featherstone's over D. A locked axis costs nothing. A body that is not
jointed to its parent is a root, with V = W p, and an immovable body is a root with W = 0. The *response* W is the
twist that a unit impulse gives a body, with its whole tree attached.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._tuning import INERTIA_ROUNDING, RESPONSE_ROUNDING, TOLERATED_ROUNDING
from jointwise.fuse import Table, clear, each, routine, when
from jointwise.spatial import (
    Frame,
    Pose,
    dot,
    invert_symmetric,
    joined,
    matvec,
    outer,
    ratio,
    shift_inertia,
    shift_response,
    shift_twist,
    shift_wrench,
    symmetric,
    trace,
)

from ._graph import Forest
from ._joints import Joints, axis_of


class _Factor(NamedTuple):
    s: Array
    u: Array  # I S / D
    inv_d: Array
    reaction: Array  # How the twist above the degree of freedom answers an impulse on it, negated.
    response: Array  # How its own velocity answers, with the whole tree attached.


class Passes(NamedTuple):
    inward: Callable[[], None]
    outward: Callable[[], None]
    forget: Callable[[], None]  # The impulses that have gone inward.


class Trees:
    """`inertia` starts as each body's own, 6 x 6. `joints` is None in a scene that has none.

    No impulse turns a root that is `upright`. The row after the last body is the world.
    """

    def __init__(
        self,
        forest: Forest,
        joints: Joints | None,
        frames: Table[Frame],
        inertia: Table,
        upright: Table | None,
    ) -> None:
        self._upright = upright
        self._children = forest.order[forest.joint[forest.order] >= 0]
        rows, six, real = len(forest.order) + 1, Table.field(6), Table.field()
        self.forest, self.joints, self.frames, self.inertia = forest, joints, frames, inertia
        self.parent, self.joint, self.sign = map(Table.constant, (forest.parent, forest.joint, forest.sign))
        self.jointed = Table.zeros(rows, Table.field(dtype=bool))  # To its parent, in this world and this step.
        self.response = Table.empty(rows, Table.field(6, 6, symmetric=True))  # W
        self.change = Table.empty(rows, six)  # V
        self.bias_impulse = Table.empty(rows, six)  # The part of p that has not gone inward yet. A root keeps all.
        self.applied = Table.empty(rows, six)  # Every impulse on the body but those of its tree's joints.
        self.cleared = Table.zeros((), Table.field(dtype=bool))
        self._offset = Table.empty(rows, Table.field(3))  # From the parent's centre.
        self._bias_twist = Table.empty(rows, six)  # c
        self._factors = Table.empty((rows, 6), _Factor(six, six, real, six, real))
        self._u_over_d = Table.empty((rows, 6), real)
        self._tau = Table.empty((rows, 6), real)  # The part of it that has not gone inward yet.
        self._tolerated = Table.empty(rows, Table.field(2))  # The rounding error of its mass and of its inertia.
        self.inward_pass, self.outward_pass, _ = self.passes(lambda _: True)
        self._update_bias = routine(self._take_target)

    def each_jointed(self, body: Callable[[Array], None]) -> None:
        """In no order."""
        each(self._children, lambda b: when(self.jointed[b], lambda: body(b)), parallel=True)

    def downwards(self, body: Callable[[Array], None], reverse: bool = False) -> None:
        """Each jointed body, after its parent."""
        self._by_depth(self._children, lambda b: when(self.jointed[b], lambda: body(b)), reverse)

    def upwards(self, body: Callable[[Array], None]) -> None:
        """Each jointed body, before its parent."""
        self.downwards(body, reverse=True)

    def passes(self, wanted: Callable[[Array], Any]) -> Passes:
        """Over the `wanted` bodies alone, which must include the parent of each."""

        def inward_pass() -> None:
            def hand_up(b: Array) -> None:
                self.bias_impulse.add(self.parent[b], self.inward(b, self.bias_impulse[b]))

            self.upwards(lambda b: when(wanted(b), lambda: hand_up(b)))

        def outward_pass() -> None:
            """Bring the twists up to date with the impulses that have gone inward."""

            def update(b: Array) -> None:
                self.change[b] = self.outward(b, self.change[self.parent[b]])

            self._by_depth(self.forest.order, lambda b: when(wanted(b), lambda: update(b)))

        def forget() -> None:
            def forget_one(b: Array) -> None:
                self.bias_impulse[b], self._u_over_d[b] = 0, 0

            each(self.forest.order, lambda b: when(wanted(b), lambda: forget_one(b)), parallel=True)

        return Passes(routine(inward_pass), routine(outward_pass), forget)

    def connect(self) -> None:
        """Find which joints are in the trees."""

        def connect_body(b: Array) -> None:
            assert self.joints
            j = self.joint[b]
            self.jointed[b] = self.joints.in_tree[j] = self.joints.active[j] & self.frames.movable[b]

        each(self._children, connect_body, parallel=True)

    def set_impulse(self, b: Array | int, impulse: Array | float) -> None:
        """Every body needs a first impulse, and the world too, before `factor`."""
        self.bias_impulse[b], self.applied[b] = impulse, impulse

    def factor(self) -> None:
        """Work out the articulated inertias, and then the response of each body and each degree of freedom.

        On the way, it applies each joint's springs, actuators, warm starts and target velocity.
        """

        def note_own(b: Array) -> None:
            self._tolerated[b] = TOLERATED_ROUNDING * _traces(self.inertia[b])

        each(np.unique(self.forest.parent[self._children]), note_own, parallel=True)
        self.upwards(self._add_to_parent)

        def respond_as_root(b: Array) -> None:
            def invert() -> None:
                inertia = self.inertia[b]
                if self._upright is not None:
                    inertia = jnp.where(self._upright[b] & (np.maximum(*np.indices((6, 6))) >= 3), 0, inertia)
                self.response[b] = invert_symmetric(inertia, RESPONSE_ROUNDING)

            def hold() -> None:
                self.response[b], self.change[b] = 0, 0

            when(self.frames.movable[b], invert)
            when(~self.frames.movable[b], hold)

        each(len(self.jointed), lambda b: when(~self.jointed[b], lambda: respond_as_root(b)), parallel=True)
        self.downwards(self._respond)

    def clear(self) -> None:
        """Forget all impulses and bias twists. `reload_joints` brings back those that `factor` applied."""
        clear(Table.join(self.bias_impulse, self.applied, self._u_over_d, self._tau, self._bias_twist))
        self.cleared[()] = True

    def reload_joints(self) -> None:
        def reload(b: Array) -> None:
            assert self.joints
            self.joints.each_dof(self.joint[b], lambda k: self._tau.add((b, k), self._own_impulse(b, k)))
            self._update_bias(b)

        self.each_jointed(reload)

    def apply_impulse(self, body: Array, impulse: Array) -> None:
        Table.join(self.bias_impulse, self.applied).add(body, (impulse, impulse))

    def apply_to_dof(self, j: Array, k: Array, impulse: Array) -> None:
        """Of a joint in a tree. It counts in that joint's load, and not as `applied`."""
        self._tau.add((self._child(j), k), impulse)

    def apply_angular_impulse(self, body: Array, impulse: Array) -> None:
        """From a loop over the bodies."""
        wrench = joined(jnp.zeros_like(impulse), impulse)
        Table.join(self.bias_impulse, self.applied).add(body, (wrench, wrench))

    def update_target(self, j: Array) -> None:
        """Take in a joint's new target velocity."""
        assert self.joints
        when(self.joints.in_tree[j], lambda: self._update_bias(self._child(j)))

    def inward(self, b: Array, impulse: Array) -> Array:
        """What the parent gets of an impulse that includes all of the body's `bias_impulse`."""

        def through(k: Array, impulse: Array) -> Array:
            factor = self._factors[b, k]
            u = dot(factor.s, impulse) + self._tau[b, k]
            self._u_over_d.add((b, k), u * factor.inv_d)
            self._tau[b, k] = 0
            return impulse - factor.u * u

        self.bias_impulse[b] = 0
        return shift_wrench(self._dofs_in_turn(b, through, impulse, reverse=True), self._offset[b])

    def outward(self, b: Array, of_parent: Array, phase: Array | None = None) -> Array:
        """A body's change of twist. With a `phase`, its joint's limits and motors are solved on the way."""
        joints, j = self.joints, self.joint[b]

        def through(k: Array, above: Array) -> Array:
            assert joints
            factor = self._factors[b, k]
            change = self._u_over_d[b, k] - dot(factor.u, above)

            def bound(carry: tuple[Array, Array]) -> tuple[Array, Array]:
                assert phase is not None
                response = self._factors.response[b, k]
                added = self._tau[b, k] = joints.bounded_impulse(j, k, change, response, phase)
                return above - self._factors.reaction[b, k] * added, change + response * added

            above, solved = when(phase is not None and joints.iterated[j, k], bound, (above, change))
            if phase is None:
                joints.dofs.change[j, k] = solved
            return above + factor.s * solved

        def as_child(above: Array) -> Array:
            return self._dofs_in_turn(b, through, shift_twist(above, self._offset[b]) + self._bias_twist[b])

        def as_root(above: Array) -> Array:
            return when(
                self.frames.movable[b], lambda _: matvec(self.response[b], self.bias_impulse[b]), jnp.zeros_like(above)
            )

        if not joints:
            return as_root(of_parent)
        return when(~self.jointed[b], as_root, when(self.jointed[b], as_child, of_parent))

    def add_loads(self, momentum: Callable[[Array, Array], Array]) -> None:
        """Find each tree joint's impulse from its subtree's change of momentum. This uses up `applied`."""

        def add_load(b: Array) -> None:
            assert self.joints
            on_child = momentum(b, self.change[b]) - self.applied[b]
            on_parent = -shift_wrench(on_child, self._offset[b])
            self.applied.add(self.parent[b], on_parent)
            self.joints.load[self.joint[b]] = jnp.where(self.sign[b] > 0, on_child, on_parent)

        self.upwards(add_load)

    def find_chord_twists(self, twists: Table) -> None:
        """Sum the joints' `chord_twist` down the trees. The roots' must be zero."""

        def add(b: Array) -> None:
            assert self.joints
            geometry, j = self.joints.geometry, self.joint[b]
            above = shift_twist(twists[self.parent[b]], (geometry.arm_b[j] - geometry.arm_a[j]) * self.sign[b])
            twists[b] = above + self._at_center(b, self.joints.chord_twist(j))

        self.downwards(add)

    def project(self, poses: Table[Pose]) -> None:
        """Slide each body back onto its joint, parents first. This cannot fail, however wide the gaps."""

        def project_body(b: Array) -> None:
            assert self.joints
            poses.position.add(b, -self.sign[b] * self.joints.gap(self.joint[b], poses)[0])

        self.downwards(project_body)

    def _by_depth(self, bodies: np.ndarray, body: Callable[[Array], None], reverse: bool = False) -> None:
        """Bodies of one depth do not depend on each other, so a processor overlaps them."""
        each(bodies[np.argsort(self.forest.depth[bodies], kind="stable")], body, reverse=reverse)

    def _child(self, j: Array) -> Array:
        assert self.joints
        child = np.zeros(self.joints.count, int)
        child[self.forest.joint[self._children]] = self._children
        return Table.constant(child)[j]

    def _dofs_in_turn(self, b: Array, body: Callable, carry: Array, reverse: bool = False) -> Array:
        assert self.joints
        return self.joints.each_dof(self.joint[b], body, carry, reverse)

    def _at_center(self, b: Array, relative: Array) -> Array:
        """A relative twist of the joint's A at the anchor, as a twist of body `b` at its centre."""
        assert self.joints
        geometry, j, sign = self.joints.geometry, self.joint[b], self.sign[b]
        return _signed_shift(relative, geometry.arm_a[j], geometry.arm_b[j], sign)

    def _add_to_parent(self, b: Array) -> None:
        assert self.joints
        j, dofs, geometry = self.joint[b], self.joints.dofs, self.joints.geometry

        def eliminate(k: Any, lower: Array) -> Array:
            inertia, s = symmetric(lower), self._at_center(b, axis_of(geometry.slides[j], geometry.turns[j], k))
            momentum = matvec(inertia, s)
            inv_d = ratio(1, dot(s, momentum) + dofs.diagonal[j, k])
            u = momentum * inv_d
            self._factors.s[b, k], self._factors.u[b, k], self._factors.inv_d[b, k] = s, u, inv_d
            self._u_over_d[b, k], dofs.lag[j, k] = 0, dofs.spring[j, k] * inv_d
            self._tau[b, k] = self._own_impulse(b, k)
            return inertia - outer(u, momentum)

        mass, moment = _traces(self.inertia[b])
        inertia = self.inertia[b] = symmetric(self._dofs_in_turn(b, eliminate, self.inertia[b], reverse=True))
        offset = self._offset[b] = (geometry.arm_b[j] - geometry.arm_a[j]) * self.sign[b]
        bias = self._bias_twist[b] = self._at_center(b, self.joints.target[j])
        self.bias_impulse.add(self.parent[b], -shift_wrench(matvec(inertia, bias), offset))
        # Where the child's rounding error could outweigh its parent, the sum would not stay positive definite.
        error = INERTIA_ROUNDING * jnp.finfo(mass.dtype).eps * jnp.stack([mass, moment + mass * dot(offset, offset)])
        padding = jnp.repeat(jnp.maximum(lax.stop_gradient(error - self._tolerated[self.parent[b]]), 0), 3)
        self.inertia.add(self.parent[b], shift_inertia(inertia, offset) + jnp.where(np.eye(6, dtype=bool), padding, 0))

    def _own_impulse(self, b: Array, k: Any) -> Array:
        assert self.joints
        joints, j = self.joints, self.joint[b]
        return joints.dofs[j, k].explicit_impulse + jnp.where(joints.iterated[j, k], joints.state.impulse[j, k], 0)

    def _respond(self, b: Array) -> None:
        def through(k: Any, lower: Array) -> Array:
            above, factor = symmetric(lower), self._factors[b, k]
            reaction = matvec(above, factor.u)
            response = factor.inv_d + dot(factor.u, reaction)
            self._factors.reaction[b, k], self._factors.response[b, k] = reaction, response
            return above + outer(factor.s, response * factor.s - reaction) - outer(reaction, factor.s)

        above = self.response[self.parent[b]]
        self.response[b] = self._dofs_in_turn(b, through, shift_response(above, self._offset[b]))

    def _take_target(self, b: Array) -> None:
        assert self.joints
        bias = self._at_center(b, self.joints.target[self.joint[b]])
        impulse = matvec(self.inertia[b], self._bias_twist[b] - bias)
        self.bias_impulse.add(self.parent[b], shift_wrench(impulse, self._offset[b]))
        self._bias_twist[b] = bias


@jax.jit
def _signed_shift(relative: Array, arm_a: Array, arm_b: Array, sign: Array) -> Array:
    return shift_twist(relative, -jnp.where(sign > 0, arm_a, arm_b)) * sign


def _traces(inertia: Array) -> Array:
    return jnp.stack([trace(inertia), trace(inertia[3:, 3:])])
