"""A joint's `actuator_force_range` bounds the sum of all that actuators give its coordinate."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import Frame, Pose, cross, dot, joined, ratio, row_of

from ._coordinates import euler, mount
from ._dofs import JointDofs
from ._tendons import Tendons


class RangedDofs(NamedTuple):
    """The hinges and sliders whose sum is bounded."""

    joint: np.ndarray
    axis: np.ndarray
    member: np.ndarray  # Its number in the scene.
    sign: np.ndarray
    ends: np.ndarray  # (dofs, 2)
    gravcomp: np.ndarray  # What `gravity_scale` takes off its subtree's weight is part of the sum.
    subtree: np.ndarray  # (dofs, 2): where that starts in `order`, and how many bodies it has.
    order: np.ndarray  # Of the bodies, depth first.
    number: np.ndarray  # (joints, 6): each axis's among these, or the one after the last.


def chord_share(wanted: Array, given: Array) -> Array:
    """A saturated servo keeps the gains of the chord to its set point: stable, and gone once it is far away."""
    return jnp.where(given == wanted, 1, ratio(jnp.abs(given), jnp.abs(wanted)))


class ForceRanges:
    """Actuators on joints act through it. Those on tendons have acted already, and it takes their excess back."""

    def __init__(self, dofs: RangedDofs, data: Table, frames: Table[Frame], joints: JointDofs, h: Array) -> None:
        self._all, self._own, self._data, self._frames = dofs, Table.constant(dofs[:7]), data, frames
        self._joints, self._h, self._number = joints, h, Table.constant(dofs.number)
        self._direct = Table.zeros(len(dofs.joint) + 1, (Table.field(),) * 3)

    def add(self, j: Array, k: Array, added: tuple[Array, Array, Array]) -> None:
        """An impulse, a diagonal and a spring, as a `Dof` has them."""
        self._direct.add(self._number[j, k], added)

    def enforce(self, tendons: Tendons | None, pulled: np.ndarray, pulls: Table) -> None:
        """`pulls` has the actuators' impulse on each tendon, and `pulled` lists those that have any."""
        every, joints, h = self._all, self._joints, self._h
        indirect = Table.zeros(len(every.joint) + 1, Table.field())
        has_paths = bool(len(pulled) and tendons and tendons.paths)
        on_bodies = Table.zeros(len(self._frames) if has_paths else 1, Table.field(6))

        def spread(t: Array) -> None:
            assert tendons
            tendons.each_term(t, lambda j, k, slope: indirect.add(self._number[j, k], slope * pulls[t]))
            tendons.each_wrench(t, lambda b, wrench: on_bodies.add(b, wrench * pulls[t]))

        def add_subtree(n: Array) -> None:
            j, k, _, _, ends, gravcomp, (first, count) = self._own[n]
            anchor, twist = self._unit_twist(j, k, ends)

            def add_body(i: Array, total: Array) -> Array:
                b = Table.constant(every.order)[first + i]
                body, frame = self._data.bodies[b], self._frames[b]
                support = (
                    jnp.where(gravcomp, h * body.mass * (body.gravity_scale - 1), 0) * self._data.world.gravity[()]
                )
                wrench = joined(support, 0 * support) + (on_bodies[b] if has_paths else 0)
                arm = frame.pose.position - anchor + frame.center
                return total + dot(wrench, joined(twist[:3] + cross(twist[3:], arm), twist[3:]))

            indirect.add(n, each(int(every.subtree[:, 1].max()), add_body, jnp.zeros_like(h), limit=count))

        def bound(n: Array) -> None:
            (j, k, member, sign, *_), (impulse, diagonal, spring) = self._own[n], self._direct[n]
            wanted = sign * (impulse + indirect[n]) / h
            given = jnp.clip(wanted, *self._data.joints.actuator_force_range[member])
            share, dofs = chord_share(wanted, given), joints.dofs
            added = sign * h * given - indirect[n], share * diagonal, share * spring
            sums = Table.join(dofs.impulse, dofs.diagonal, dofs.spring)
            when(joints.is_free(j, k), lambda: sums.add(joints.place(j, k), added))

        each(pulled, spread)
        each(np.flatnonzero(every.gravcomp | has_paths), add_subtree)
        each(len(every.joint), bound, parallel=True, unroll="gpu")

    def _unit_twist(self, j: Array, k: Array, ends: Array) -> tuple[Array, Array]:
        """A's anchor, and the twist there of a unit velocity of one axis."""
        state, (a, b) = self._data.joint_state, (self._frames.pose[body] for body in ends)
        on_a = mount(a, Pose(state.anchor_a[j], state.rotation_a[j]))
        on_b = mount(b, Pose(state.anchor_b[j], state.rotation_b[j]))
        axis = row_of(jnp.concatenate([on_b.axes, euler(on_a.axes, on_b.axes).axes]), k)
        return a.position + on_a.arm, joined(jnp.where(k < 3, axis, 0), jnp.where(k < 3, 0, axis))
