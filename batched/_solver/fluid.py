"""Drag in a fluid. As in MuJoCo, each body counts as the box that has its mass and inertia."""

from math import pi

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table
from jointwise.spatial import axes_of, dot, joined, matmul, matvec, ratio, vecmat


class Fluid:
    """`box_axes` has each body's principal axes, as rows in its own axes."""

    def __init__(self, box_axes: np.ndarray, world: Table, h: Array) -> None:
        self._box_axes, self._world, self._h = Table.constant(box_axes), world, h

    def impulse(self, b: Array, body: dict[str, Array], twist: Array) -> Array:
        own, world = self._box_axes[b], self._world
        moments, axes = dot(own, matmul(own, body["inertia"])), matmul(own, axes_of(body["rotation"]))
        velocity, spin = matvec(axes, twist[:3] - world.wind[()]), matvec(axes, twist[3:])
        fluid = world.fluid_density[()], world.fluid_viscosity[()]
        linear, angular = _drag(body["mass"], moments, velocity, spin, *fluid, self._h)
        return joined(vecmat(linear, axes), vecmat(angular, axes))


@jax.jit
def _drag(
    mass: Array, moments: Array, velocity: Array, spin: Array, density: Array, viscosity: Array, h: Array
) -> tuple[Array, Array]:
    """Impulses in the box's axes. They are implicit, so they slow a body and never turn it back."""
    sides = jnp.sqrt(jnp.maximum(6 * ratio(moments.sum() - 2 * moments, mass), 1e-12))
    diameter, (others, last) = sides.sum() / 3, (jnp.roll(sides, shift) for shift in (1, 2))
    linear = 3 * pi * viscosity * diameter + density / 2 * others * last * jnp.abs(velocity)
    angular = pi * viscosity * diameter**3 + density / 64 * sides * (others**4 + last**4) * jnp.abs(spin)

    def slowing(drag: Array, inertia: Array) -> Array:
        return -h * drag * ratio(inertia, inertia + h * drag)

    return slowing(linear, mass) * velocity, slowing(angular, moments) * spin
