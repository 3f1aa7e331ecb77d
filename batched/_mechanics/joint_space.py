"""An imported model's Jacobians, mass matrix and bias force, in the coordinates of `qvel` (Featherstone, 2008)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import KINEMATIC
from jointwise._views import (
    Batch,
    Bodies,
    Joints,
    Tendons,
    free_axes,
    qvel_of,
    state_of,
    tendon_slopes,
    tendon_wrenches,
    tendons_act,
    topology_of,
)
from jointwise.joints import euler
from jointwise.spatial import axes_of, cross, joined, matvec, multiply, shift_twist

from .dofs import Dofs, dofs_of, einsum
from .masses import masses_of


def point_jacobian(dofs: Dofs, body: Any, point: Array) -> Array:
    """(worlds, nv, 6). The `body` may differ by world, and -1 is the world itself."""
    moves = (dofs.moves & (np.arange(dofs.moves.shape[-2]) == jnp.asarray(body)[..., None])[..., None]).any(-2)
    return jnp.where(moves[..., None], shift_twist(dofs.motion, point[..., None, :] - dofs.origin), 0)


def pull_of_tendons(worlds: Batch, dofs: Dofs, forces: Array) -> Array:
    """What `forces` on the first rows of `Terms` give each coordinate."""
    layout, pull = topology_of(worlds).layout, jnp.zeros_like(dofs.motion[..., 0])
    if layout.terms.used.any():
        slopes = tendon_slopes(worlds, dofs.joint)[..., : forces.shape[-1]]
        pull += jnp.where(dofs.single, matvec(slopes, forces), 0)
    if len(layout.segments.shape):
        pull += dofs.generalized(joined(*tendon_wrenches(worlds, forces)), Bodies(worlds).com_position)
    return pull


def tendon_jacobian(worlds: Batch, dofs: Dofs) -> Array:
    """(worlds, nv, tendons)"""
    zeros = jnp.zeros_like(state_of(worlds).tendons.offset)
    units = jnp.eye(zeros.shape[-1], dtype=zeros.dtype)
    return jax.vmap(lambda unit: pull_of_tendons(worlds, dofs, zeros + unit), out_axes=-1)(units)


@jax.jit
def mass_matrix(worlds: Batch) -> Array:
    dofs, masses, joints = dofs_of(worlds), masses_of(worlds), Joints(worlds)
    linear, angular = jnp.split(dofs.at(masses.center), 2, -1)
    matrix = einsum("...b,...bik,...bjk->...ij", masses.mass[..., 0], linear, linear)
    matrix += einsum("...bik,...bkl,...bjl->...ij", angular, masses.inertia, angular)
    if len(tendons := Tendons(worlds)):
        slopes = tendon_jacobian(worlds, dofs)
        matrix += einsum("...t,...it,...jt->...ij", tendons.armature * tendons_act(worlds), slopes, slopes)
    return matrix + dofs.of_joints(joints.armature, joints.free_armature)[..., None] * jnp.eye(len(dofs.joint))


@jax.jit
def bias_force(worlds: Batch) -> Array:
    dofs, masses = dofs_of(worlds), masses_of(worlds)
    twists = dofs.motion * qvel_of(worlds)[..., None]

    def summed(over: Array, twists: Array) -> Array:
        return einsum("...ij,...jk->...ik", over.astype(twists.dtype), twists)

    # Each axis is carried along by the degrees of freedom before it (section 5.3).
    (v, w), (own_v, own_w) = jnp.split(summed(dofs.before, twists), 2, -1), jnp.split(twists, 2, -1)
    turning = joined(cross(w, own_v) + cross(v, own_w), cross(w, own_w))
    twist, change = (shift_twist(summed(dofs.moves, x), masses.center - dofs.origin) for x in (twists, turning))
    velocity, spin = jnp.split(twist, 2, -1)
    linear = change[..., :3] + cross(spin, velocity) - state_of(worlds).world.gravity[..., None, :]
    return dofs.generalized(joined(*masses._replace(spin=spin).wrench(linear, change[..., 3:])), masses.center)


def support(worlds: Batch) -> Array:
    """The wrench that `gravity_scale` adds to each body's weight."""
    bodies = Bodies(worlds)
    force = (bodies.mass * (bodies.gravity_scale - 1))[..., None] * state_of(worlds).world.gravity[..., None, :]
    return joined(force, 0 * force)


@jax.jit
def gravity_compensation(worlds: Batch) -> Array:
    return dofs_of(worlds).generalized(support(worlds), Bodies(worlds).com_position)


def loop_equations(worlds: Batch) -> tuple[Array, Array] | None:
    """The gaps of the joints outside the tree and of locked couplings, and their Jacobian, (worlds, rows, nv).

    A row that is not locked is zero. So are those of a joint to a kinematic body, which leads the model and does not
    hold it. A model that can have no loop gives None.
    """
    topology, dofs, state, equations = topology_of(worlds), dofs_of(worlds), state_of(worlds), []
    turns = jnp.insert(state.bodies.rotation, len(topology.bodies), np.eye(4)[0], -2)
    for number in np.flatnonzero(~np.isin(topology.solver_joint, topology.imported_joints)).tolist():
        joint, j = Joints(worlds)[number], topology.solver_joint[number]
        ends, on_a = (joint.body_a, joint.body_b), axes_of(joint.frame_rotation)
        turn_b = jnp.take_along_axis(turns, state.joint_state.body_b[..., j, None, None], -2)[..., 0, :]
        on_b = axes_of(multiply(turn_b, state.joint_state.rotation_b[..., j, :]))
        linear, angular = jnp.split(jnp.subtract(*(point_jacobian(dofs, end, joint.anchor) for end in ends)), 2, -1)
        rows = joined(matvec(on_b[..., None, :, :], linear), matvec(euler(on_a, on_b).duals[..., None, :, :], angular))
        is_end = (np.arange(len(topology.bodies)) == jnp.stack(ends, -1)[..., None]).any(-2)
        holds = joint.is_attached & ~(is_end & (state.bodies.type == KINEMATIC)).any(-1)
        locked = holds[..., None] & ~free_axes(worlds)[..., number, :]
        equations.append((locked, joined(joint.linear_offset, joint.angular_offset), rows.mT))
    if len(topology.layout.terms.tied):
        tendons = Tendons(worlds)
        lower, upper = jnp.unstack(tendons.limits, axis=-1)
        locked = (
            tendons_act(worlds)
            & tendons.enable_limits
            & (lower == upper)
            & (topology.layout.terms.used[: len(tendons)] > 0)
        )
        equations.append((locked, tendons.length - lower, tendon_jacobian(worlds, dofs).mT))
    if not equations:
        return None
    gaps = jnp.concatenate([jnp.where(locked, gap, 0) for locked, gap, _ in equations], -1)
    return gaps, jnp.concatenate([jnp.where(locked[..., None], rows, 0) for locked, _, rows in equations], -2)
