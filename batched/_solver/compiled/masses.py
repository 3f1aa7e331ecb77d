"""Each link's inertia and applied impulse: the sums over the bodies that are welded together in it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, when
from jointwise.spatial import Frame, cross, dot, joined, matvec, outer, plus_cross, shift_wrench, skew

from ..articulation import Members
from ..fluid import Fluid
from .coordinates import Coordinates


class Inertia(NamedTuple):
    """About a reference point that is fixed in the link."""

    mass: Array
    moment: Array  # The mass times the arm of its centre.
    tensor: Array

    @property
    def spatial(self) -> Array:
        mixed = skew(self.moment)
        return jnp.block([[self.mass * np.eye(3, dtype=mixed.dtype), mixed.T], [mixed, self.tensor]])

    def wrench(self, spin: Array, acceleration: Array) -> Array:
        """By Newton's and Euler's equations. The `acceleration` is that point's, and then angular."""
        (linear, angular), moment = jnp.split(acceleration, 2), self.moment
        force = plus_cross(plus_cross(self.mass * linear, angular, moment), spin, cross(spin, moment))
        return joined(
            force, plus_cross(plus_cross(matvec(self.tensor, angular), moment, linear), spin, matvec(self.tensor, spin))
        )


class Masses:
    def __init__(self, coordinates: Coordinates, world: Table, fluid: Fluid | None) -> None:
        self._coordinates, self._gravity, self.fluid = coordinates, world.gravity, fluid
        count, six = coordinates.tree.ground, Table.field(6)
        self.inertia = Table.empty(count, Inertia(Table.field(), Table.field(3), Table.field(3, 3, symmetric=True)))
        self.impulse = Table.empty(count, six)
        self.on_bodies = Table.empty(coordinates.bodies.count + 1, six)  # All but its joints', about its centre.

    def add(self, member: Members, frame: Frame, stray: Array) -> None:
        """The momentum of a `stray` twist, which the joints do not allow, is shared out as an impulse."""
        coordinates, b = self._coordinates, member.body
        bodies, k = coordinates.bodies, coordinates.owners.link[b]
        mass, inertia = bodies.table.mass[b], bodies.inertia_at(b, frame.pose.rotation)
        impulse = bodies.applied_impulse(b, frame.twist, inertia, self._gravity[()], stray)
        if self.fluid:
            self.fluid.set_resistance(b, bodies.table[b], frame.twist)
            impulse += self.fluid.impulse(b, frame.twist)
        self.on_bodies[b], arm = impulse, coordinates.arm(b)
        moment, sums = mass * arm, Table.join(self.inertia, self.impulse)
        tensor = inertia + dot(moment, arm) * np.eye(3, dtype=arm.dtype) - outer(moment, arm)
        own = Inertia(mass, moment, tensor), shift_wrench(impulse, arm)
        when(member.free.any(), lambda: sums.__setitem__(k, own))
        when(~member.free.any() & (k < coordinates.tree.ground), lambda: sums.add(k, own))
