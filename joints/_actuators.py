"""Forces and servos on single degrees of freedom, and on tendons. Servos are implicit, so any gain is stable."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, clear, each, when
from jointwise.spatial import ratio

from ._joints import Joints
from ._tendons import Tendons

ACTUATOR_KINDS = ("force", "position", "velocity")
_FORCE, _POSITION, _VELOCITY = range(3)


class Transmissions(NamedTuple):
    joint: np.ndarray  # -1 for one that drives a tendon, or an imported one that drives nothing here.
    tendon: np.ndarray  # Or -1.
    axis: np.ndarray
    sign: np.ndarray
    reference: np.ndarray  # The joint's coordinate in its model file, where ours is zero.


class Actuators:
    """`table` is that of `ActuatorArrays`.

    force = gain * drive + bias - kp * gear * coordinate - kd * gear * velocity, clamped to `force_range`,
    where drive is the clamped control times 1, kp or kd by kind.
    """

    def __init__(self, transmissions: Transmissions, table: Table, joints: Joints, tendons: Tendons | None) -> None:
        self.shape, self.table, self.joints, self.tendons = Table.constant(transmissions), table, joints, tendons
        self.count, self._pulling = len(transmissions.joint), np.flatnonzero(transmissions.tendon >= 0)
        self._gains = Table.empty(self.count, (Table.field(), Table.field()))

    def apply(self) -> None:
        h = self.joints.h

        def apply_one(i: Array, dofs: Table, place: Any) -> None:
            actuator, dof, sign = self.table[i], dofs[place], self.shape.sign[i]
            kind, gear = actuator.kind, actuator.gear
            kp, kd = jnp.where(kind == _POSITION, actuator.kp, 0), jnp.where(kind == _FORCE, 0, actuator.kd)
            control = jnp.clip(actuator.control, *actuator.control_range)
            drive = control * jnp.where(kind == _FORCE, 1, jnp.where(kind == _POSITION, kp, kd))
            length, speed = gear * (sign * dof.position + self.shape.reference[i]), gear * sign * dof.velocity
            wanted = actuator.gain * drive + actuator.bias - kp * length - kd * speed
            force = self.table.force[i] = jnp.clip(wanted, *actuator.force_range)
            # A saturated servo keeps the gains of the chord to its set point: stable, and gone once it is far away.
            share = jnp.where(force == wanted, 1, ratio(jnp.abs(force), jnp.abs(wanted))) * gear * gear * h
            spring, damper = self._gains[i] = share * h * kp, share * kd
            Table.join(dofs.impulse, dofs.diagonal, dofs.spring).add(
                place, (h * gear * sign * force, spring + damper, spring)
            )

        clear(self.table.force)
        self._each_active(apply_one)

    def record(self) -> None:
        """Add the implicit part to each force, now that the velocities are known."""

        def record_one(i: Array, dofs: Table, place: Any) -> None:
            (spring, damper), dof, gear = self._gains[i], dofs[place], self.table.gear[i] * self.shape.sign[i]
            impulse = (spring + damper) * dof.change + dof.lag * spring * dof.velocity
            force = self.table.force[i] - ratio(impulse * gear, self.joints.h * gear * gear)
            self.table.force[i] = jnp.clip(force, *self.table.force_range[i])

        self._each_active(record_one)

    def _each_active(self, body: Callable[[Array, Table, Any], None]) -> None:
        """`body` gets an actuator, and the table and the index of what it drives."""
        joints, tendons = self.joints, self.tendons

        def on_joint(i: Array) -> None:
            j, k = self.shape.joint[i], self.shape.axis[i]
            when((j >= 0) & joints.active[j] & joints.dof_rules.free[j, k], lambda: body(i, joints.dofs, (j, k)))

        def on_tendon(i: Array) -> None:
            assert tendons
            t = self.shape.tendon[i]
            when(tendons.active[t], lambda: body(i, tendons.dofs, t))

        each(self.count, on_joint, parallel=True)
        each(self._pulling, on_tendon, parallel=True)
