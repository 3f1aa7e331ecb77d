"""Forces and servos on single rates. Servos are implicit, so any gain is stable."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, clear, each, when
from jointwise.spatial import ratio

from ._links import Links

ACTUATOR_KINDS = ("force", "position", "velocity")
_FORCE, _POSITION, _VELOCITY = range(3)


class Transmissions(NamedTuple):
    link: np.ndarray  # -1 for an imported actuator that drives nothing here.
    axis: np.ndarray
    sign: np.ndarray
    reference: np.ndarray  # The joint's coordinate in its model file, where ours is zero.


class Actuators:
    """`table` has a field for each actuator property, and takes the force.

    force = gain * drive + bias - kp * gear * coordinate - kd * gear * rate, clamped to `force_range`,
    where drive is the clamped control times 1, kp or kd by kind.
    """

    def __init__(self, transmissions: Transmissions, table: Table, links: Links) -> None:
        self.shape, self.table, self.links = Table.constant(transmissions), table, links
        self.count = len(transmissions.link)
        self._gains = Table.empty(self.count, (Table.field(), Table.field()))

    def apply(self) -> None:
        links, h = self.links, self.links.h

        def apply_one(i: Array, j: Array, k: Array) -> None:
            actuator, axis, sign = self.table[i], links.axes[j, k], self.shape.sign[i]
            kind, gear = actuator["kind"], actuator["gear"]
            kp, kd = jnp.where(kind == _POSITION, actuator["kp"], 0), jnp.where(kind == _FORCE, 0, actuator["kd"])
            control = jnp.clip(actuator["control"], *actuator["control_range"])
            drive = control * jnp.where(kind == _FORCE, 1, jnp.where(kind == _POSITION, kp, kd))
            length, speed = gear * (sign * axis.position + self.shape.reference[i]), gear * sign * axis.rate
            wanted = actuator["gain"] * drive + actuator["bias"] - kp * length - kd * speed
            force = self.table.force[i] = jnp.clip(wanted, *actuator["force_range"])
            # A saturated servo keeps the gains of the chord to its set point: stable, and gone once it is far away.
            share = jnp.where(force == wanted, 1, ratio(jnp.abs(force), jnp.abs(wanted))) * gear * gear * h
            spring, damper = self._gains[i] = share * h * kp, share * kd
            sums = Table.join(links.axes.push, links.axes.soft, links.axes.spring)
            sums.add((j, k), (h * gear * sign * force, spring + damper, spring))

        clear(self.table.force)
        self._each_active(apply_one)

    def record(self) -> None:
        """Add the implicit part to each force, now that the rates are known."""

        def record_one(i: Array, j: Array, k: Array) -> None:
            (spring, damper), axis, gear = (
                self._gains[i],
                self.links.axes[j, k],
                self.table.gear[i] * self.shape.sign[i],
            )
            impulse = (spring + damper) * axis.change + axis.lag * spring * axis.rate
            force = self.table.force[i] - ratio(impulse * gear, self.links.h * gear * gear)
            self.table.force[i] = jnp.clip(force, *self.table.force_range[i])

        self._each_active(record_one)

    def _each_active(self, body: Callable[[Array, Array, Array], None]) -> None:
        def one(i: Array) -> None:
            j, k = self.shape.link[i], self.shape.axis[i]
            when((j >= 0) & self.links.active[j] & self.links.axis_rules.free[j, k], lambda: body(i, j, k))

        each(self.count, one, parallel=True)
