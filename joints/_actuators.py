"""Apply the actuators' forces. On joints and tendons they are implicit, so any gain is stable."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, clear, each, when
from jointwise.spatial import ratio, wrench_at

from ._activation import NO_DYNAMICS, next_activation
from ._actuator_kinds import ACTUATOR_KINDS, FORCE_LAWS
from ._dofs import JointDofs, Mechanism
from ._servos import Output
from ._tendons import Tendons
from ._transmissions import NO_FRAMES, Transmissions, measure_frames


class Actuators:
    """`kinds` are those that the scene has code for. `fixed_kinds` has each one's, if they cannot change."""

    def __init__(
        self,
        transmissions: Transmissions,
        kinds: Sequence[str],
        data: Table,
        trees: Mechanism,
        joints: JointDofs | None,
        tendons: Tendons | None,
        h: Array,
        fixed_kinds: np.ndarray | None = None,
    ) -> None:
        self._all, self._kinds, self._data, self._h = transmissions, kinds, data, h
        self._trees, self._joints, self._tendons = trees, joints, tendons
        self._own, self.table = Table.constant(transmissions), data.actuators
        self._unroll = fixed_kinds is not None
        self._kind = self.table.kind if fixed_kinds is None else Table.constant(fixed_kinds)
        self._gains = Table.empty(len(transmissions.joint), (Table.field(), Table.field()))

    def apply(self) -> None:
        """Those on joints and tendons."""
        h = self._h

        def apply_one(i: Array, dofs: Table, place: Any) -> None:
            dof, sign, gear = dofs[place], self._own.sign[i], self.table.gear[i]
            force, stiffness, damping = self._output(
                i, sign * dof.position + self._own.reference[i], sign * dof.velocity
            )
            spring, damper = self._gains[i] = h * h * gear * gear * stiffness, h * gear * gear * damping
            added = h * gear * sign * force, spring + damper, spring
            Table.join(dofs.impulse, dofs.diagonal, dofs.spring).add(place, added)

        clear(self.table.force)
        self._each_implicit(apply_one)

    def apply_to_bodies(self) -> None:
        """Those between frames. The trees must have been factored."""
        between = self._all.frames != NO_FRAMES
        has_sites, has_joints = (self._all.sites >= 0).any(), (self._all.frame_joint >= 0).any()

        def apply_one(i: Array) -> None:
            own = self._own[i]
            length, velocity, wrenches = measure_frames(own, self._data, self._trees.frames, has_sites, has_joints)
            impulse = self._h * self.table.gear[i] * self._output(i, length, velocity).force
            for body, wrench in zip(own.bodies, wrenches, strict=True):
                self._trees.apply_impulse(body, wrench * impulse)

        def holds(i: Array) -> Any:
            j = self._own.frame_joint[i]
            return (j < 0) | self._data.joint_state.attached[j] if has_joints else True

        each(np.flatnonzero(between), lambda i: when(holds(i), lambda: apply_one(i)))

    def adhere(self, buffer: Any, reach: Callable[[Array], Array]) -> None:
        """Each shares its force among the contacts of its body that touch, or that are within their shapes' `reach`."""

        def adhere_one(i: Array) -> None:
            body, zero = self._own.sticks[i], jnp.zeros_like(self._h)

            def counts(slot: Array) -> Array:
                contact = buffer.contacts[slot]
                return ((contact.body_a == body) | (contact.body_b == body)) & (contact.gap <= reach(contact.pair))

            def pull(slot: Array) -> None:
                contact = buffer.contacts[slot]
                self._trees.apply_impulse(contact.body_a, wrench_at(-impulse * contact.normal, contact.arm_a))
                self._trees.apply_impulse(contact.body_b, wrench_at(impulse * contact.normal, contact.arm_b))

            count = each(buffer.capacity, lambda slot, so_far: so_far + counts(slot), zero, limit=buffer.count[()])
            impulse = ratio(self._h * self._output(i, zero, zero).force, count)
            each(buffer.capacity, lambda slot: when(counts(slot), lambda: pull(slot)), limit=buffer.count[()])

        each(np.flatnonzero(self._all.sticks >= 0), adhere_one)

    def record(self) -> None:
        """Add the implicit part to each force, now that the velocities are known."""

        def record_one(i: Array, dofs: Table, place: Any) -> None:
            (spring, damper), dof, gear = self._gains[i], dofs[place], self.table.gear[i] * self._own.sign[i]
            impulse = (spring + damper) * dof.change + dof.lag * spring * dof.velocity
            force = self.table.force[i] - ratio(impulse * gear, self._h * gear * gear)
            self.table.force[i] = jnp.clip(force, *self.table.force_range[i])

        self._each_implicit(record_one)

    def advance(self) -> None:
        """The activations."""

        def advance_one(i: Array) -> None:
            self.table.activation[i] = self._next_activation(i)

        each(np.flatnonzero(self._all.dynamics != NO_DYNAMICS), advance_one, parallel=True)

    def _next_activation(self, i: Array) -> Array:
        actuator = self.table[i]
        return next_activation(
            self._own.dynamics[i], actuator, jnp.clip(actuator.control, *actuator.control_range), self._h
        )

    def _output(self, i: Array, position: Array, velocity: Array) -> Output:
        """Clamped. The position and the velocity are from before `gear`."""
        actuator = self.table[i]
        drive = jnp.clip(actuator.control, *actuator.control_range)
        if self._all.dynamics.any():
            drive = jnp.where(self._own.dynamics[i] == NO_DYNAMICS, drive, actuator.activation)
            drive = when(self._all.early.any() and self._own.early[i], lambda _: self._next_activation(i), drive)

        def by(name: str, *_: Any) -> Array:
            return jnp.array(
                FORCE_LAWS[name](actuator, drive, actuator.gear * position, actuator.gear * velocity), drive.dtype
            )

        output = by(self._kinds[0])
        for name in self._kinds[1:]:
            output = when(self._kind[i] == ACTUATOR_KINDS.index(name), partial(by, name), output)
        wanted, stiffness, damping = output
        force = self.table.force[i] = jnp.clip(wanted, *actuator.force_range)
        # A saturated servo keeps the gains of the chord to its set point: stable, and gone once it is far away.
        share = jnp.where(force == wanted, 1, ratio(jnp.abs(force), jnp.abs(wanted)))
        return Output(force, share * stiffness, share * damping)

    def _each_implicit(self, body: Callable[[Array, Table, Any], None]) -> None:
        """`body` gets an actuator, and the table and the index of what it drives."""
        joints, tendons = self._joints, self._tendons

        def on_joint(i: Array) -> None:
            assert joints
            j, k = self._own.joint[i], self._own.axis[i]
            when(joints.is_free(j, k), lambda: body(i, joints.dofs, joints.place(j, k)))

        def on_tendon(i: Array) -> None:
            assert tendons
            t = self._own.tendon[i]
            when(tendons.active[t], lambda: body(i, tendons.dofs, t))

        each(np.flatnonzero(self._all.joint >= 0), on_joint, parallel=True, unroll="gpu" if self._unroll else False)
        each(np.flatnonzero(self._all.tendon >= 0), on_tendon, parallel=True)
