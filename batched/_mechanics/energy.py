"""Each world's energy."""

import jax.numpy as jnp
from jax import Array

from jointwise._views import Batch, Joints, Tendons, free_axes, joint_rates, state_of, tendon_stretch, tendons_act
from jointwise.joints import HINGE, SIX_DOF, SLIDER
from jointwise.spatial import dot, joined

from .masses import Masses


def kinetic_energy(worlds: Batch, masses: Masses) -> Array:
    """Of those masses, and of the armature of joints and tendons."""
    twice = (dot(masses.momenta, masses.velocity) + dot(masses.spin_momenta, masses.spin)).sum(-1)
    if len(joints := Joints(worlds)):
        several = joints.free_armature * jnp.where(free_axes(worlds), joint_rates(worlds) ** 2, 0).sum(-1)
        twice += _of_attached(joints, joints.armature * joints.velocity**2, several)
    if len(tendons := Tendons(worlds)):
        twice += jnp.where(tendons_act(worlds), tendons.armature * tendons.velocity**2, 0).sum(-1)
    return twice / 2


def gravitational_energy(worlds: Batch, masses: Masses) -> Array:
    return -dot((masses.mass * masses.center).sum(-2), state_of(worlds).world.gravity)


def elastic_energy(worlds: Batch) -> Array:
    """In the springs of joints and tendons."""
    twice = jnp.zeros_like(state_of(worlds).world.gravity[..., 0])
    if len(joints := Joints(worlds)):
        stiffness, offset, slack = (
            joined(getattr(joints, "linear_" + name), getattr(joints, "angular_" + name))
            for name in ("stiffness", "offset", "equilibrium")
        )
        several = jnp.where(
            free_axes(worlds) & (joints.type == SIX_DOF)[..., None], stiffness * (offset - slack) ** 2, 0
        )
        twice += _of_attached(joints, joints.stiffness * (joints.position - joints.equilibrium) ** 2, several.sum(-1))
    if len(tendons := Tendons(worlds)):
        x, (k1, k2, k3) = tendon_stretch(worlds), jnp.unstack(tendons.stiffness_polynomial, axis=-1)
        twice += jnp.where(tendons_act(worlds), (tendons.stiffness + k1 + x * (k2 / 1.5 + x * k3 / 2)) * x * x, 0).sum(
            -1
        )
    return twice / 2


def _of_attached(joints: Joints, if_single: Array, otherwise: Array) -> Array:
    own = jnp.where((joints.type == HINGE) | (joints.type == SLIDER), if_single, otherwise)
    return jnp.where(joints.is_attached, own, 0).sum(-1)
