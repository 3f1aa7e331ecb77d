"""Six-vectors and 6 x 6 matrices, and how they change with the point that they refer to."""

import jax
import jax.numpy as jnp
from jax import Array

from ._vectors import cross, plus_cross


@jax.jit
def joined(linear: Array, angular: Array) -> Array:
    return jnp.concatenate([linear, angular], -1)


@jax.jit
def point_velocity(twist: Array, arm: Array) -> Array:
    linear, angular = jnp.split(twist, 2, -1)
    return plus_cross(linear, angular, arm)


@jax.jit
def wrench_at(force: Array, arm: Array) -> Array:
    """The wrench of a force that acts at `arm` from the reference point."""
    return joined(force, cross(arm, force))


@jax.jit
def shift_twist(twist: Array, arm: Array) -> Array:
    """The same motion, referred to the point at `arm`."""
    linear, angular = jnp.split(twist, 2, -1)
    return joined(plus_cross(linear, angular, arm), angular)


@jax.jit
def shift_wrench(wrench: Array, arm: Array) -> Array:
    """A wrench that is given about the point at `arm`, referred back to the reference point."""
    force, torque = jnp.split(wrench, 2, -1)
    return joined(force, plus_cross(torque, arm, force))


@jax.jit
def shift_inertia(inertia: Array, arm: Array) -> Array:
    """Xᵀ I X: an inertia that is given about the point at `arm`, referred back to the reference point."""
    return shift_wrench(shift_wrench(inertia, arm).T, arm)


@jax.jit
def shift_response(response: Array, arm: Array) -> Array:
    """X W Xᵀ: an inverse inertia, referred to the point at `arm`."""
    return shift_twist(shift_twist(response, arm).T, arm)
