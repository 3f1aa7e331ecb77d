"""Drag in a fluid. As in MuJoCo, each body counts as the box that has its mass and inertia."""

from math import pi

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import BodyArrays
from jointwise.fuse import Table
from jointwise.spatial import axes_of, dot, joined, matmul, matvec, ratio


class Fluid:
    """`box_axes` has each body's principal axes, as rows in its own axes.

    Drag is implicit: it acts on the twist at the step's end, so the solver sees a part of it as added inertia.
    """

    def __init__(self, box_axes: np.ndarray, world: Table, h: Array) -> None:
        self._box_axes, self._world, self._h = Table.constant(box_axes), world, h
        self.resistance = Table.empty(
            len(box_axes), Table.field(6, 6, symmetric=True)
        )  # Impulse for each unit of twist.

    def set_resistance(self, b: Array, body: BodyArrays, twist: Array) -> Array:
        own, world = self._box_axes[b], self._world
        moments, axes = dot(own, matmul(own, body.inertia)), matmul(own, axes_of(body.rotation))
        velocity, spin = matvec(axes, twist[:3] - world.wind[()]), matvec(axes, twist[3:])
        drags = _drags(body.mass, moments, velocity, spin, world.fluid_density[()], world.fluid_viscosity[()])
        linear, angular = (matmul(axes.T * (self._h * drag), axes) for drag in drags)
        resistance = self.resistance[b] = jnp.block([[linear, jnp.zeros_like(axes)], [jnp.zeros_like(axes), angular]])
        return resistance

    def impulse(self, b: Array, twist: Array) -> Array:
        return matvec(self.resistance[b], joined(self._world.wind[()] - twist[:3], -twist[3:]))


@jax.jit
def _drags(
    mass: Array, moments: Array, velocity: Array, spin: Array, density: Array, viscosity: Array
) -> tuple[Array, Array]:
    """Force for each unit of velocity, and torque for each of spin, along the box's axes."""
    sides = jnp.sqrt(jnp.maximum(6 * ratio(moments.sum() - 2 * moments, mass), 1e-12))
    diameter, (others, last) = sides.sum() / 3, (jnp.roll(sides, shift) for shift in (1, 2))
    linear = 3 * pi * viscosity * diameter + density / 2 * others * last * jnp.abs(velocity)
    return linear, pi * viscosity * diameter**3 + density / 64 * sides * (others**4 + last**4) * jnp.abs(spin)
