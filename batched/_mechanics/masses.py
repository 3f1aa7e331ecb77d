"""The bodies' masses in motion, and the centre and the momentum of any set of them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._views import Batch, Bodies
from jointwise.spatial import axes_of, cross, dot, joined, matmul, matvec, outer, ratio


class Masses(NamedTuple):
    """Of each body, at its centre of mass and in world axes."""

    mass: Array  # (worlds, bodies, 1)
    inertia: Array
    center: Array
    velocity: Array
    spin: Array

    def only(self, counted: Any) -> "Masses":
        """The other bodies have no mass."""
        counted = counted[..., None]
        return self._replace(
            mass=jnp.where(counted, self.mass, 0), inertia=jnp.where(counted[..., None], self.inertia, 0)
        )

    def mean(self, values: Array) -> Array:
        return (self.mass * values).sum(-2) * ratio(1, self.mass.sum(-2))

    def center_of_mass(self, if_massless: Any = 0.0) -> Array:
        return jnp.where(self.mass.sum(-2) > 0, self.mean(self.center), if_massless)

    @property
    def momenta(self) -> Array:
        return self.mass * self.velocity

    @property
    def spin_momenta(self) -> Array:
        return matvec(self.inertia, self.spin)

    @property
    def orbital_momenta(self) -> Array:
        """About their common centre of mass."""
        return cross(self.center - self.center_of_mass()[..., None, :], self.momenta)

    @property
    def angular_momentum(self) -> Array:
        return (self.spin_momenta + self.orbital_momenta).sum(-2)

    def cinert(self, point: Array) -> Array:
        """This and the next two are MuJoCo's, about a point."""
        arms = self.center - point
        shifted = dot(arms, arms)[..., None, None] * np.eye(3, dtype=arms.dtype) - outer(arms, arms)
        inertia = (self.inertia + self.mass[..., None] * shifted)[..., [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]]
        return jnp.concatenate([inertia, self.mass * arms, self.mass], -1)

    def cvel(self, point: Array) -> Array:
        return joined(self.spin, self.velocity + cross(self.spin, point - self.center))

    def cfrc(self, point: Array, force: Array, torque: Array) -> Array:
        return joined(torque + cross(self.center - point, force), force)

    def wrench(self, linear: Array, angular: Array) -> tuple[Array, Array]:
        """The force and the torque that give each body these accelerations, by Newton's and Euler's equations."""
        return self.mass * linear, matvec(self.inertia, angular) + cross(self.spin, self.spin_momenta)


def masses_of(worlds: Batch) -> Masses:
    bodies = Bodies(worlds)
    axes, center, spin = axes_of(bodies.rotation), bodies.com_position, bodies.angular_velocity
    velocity = bodies.linear_velocity + cross(spin, center - bodies.position)
    return Masses(bodies.mass[..., None], matmul(axes.mT, matmul(bodies.inertia, axes)), center, velocity, spin)
