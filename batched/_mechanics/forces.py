"""The forces of actuators, springs, tendons and contacts: on the bodies, and on the coordinates of `qvel`."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._views import (
    Actuators,
    Batch,
    Bodies,
    Joints,
    Tendons,
    entries,
    posed,
    qpos_of,
    qvel_of,
    replaced,
    sizes,
    state_of,
    tendon_slopes,
    tendon_stretch,
    tendon_wrenches,
    tendons_act,
    topology_of,
)
from jointwise.spatial import joined, matvec

from .dofs import dofs_of
from .joint_space import tendon_jacobian


def external_wrench(worlds: Batch) -> tuple[Array, Array]:
    """On each body, from contacts, spatial tendons and the user: the force, and the torque about its centre of mass."""
    bodies, tendons = Bodies(worlds), Tendons(worlds)
    force, torque = tendon_wrenches(worlds, tendons.force) if len(tendons) else (0, 0)
    return bodies.contact_force + bodies.force + force, bodies.contact_torque + bodies.torque + torque


@jax.jit
def actuator_forces(worlds: Batch) -> Array:
    """MuJoCo's `qfrc_actuator`: what the actuators gave each coordinate of `qvel` in the last physics step."""
    topology, own = topology_of(worlds), state_of(worlds).actuators
    if (topology.layout.transmissions.joint >= 0).all():
        drives = np.zeros((sizes(topology)[1], len(topology.actuators)), bool)
        for entry, (_, joint) in zip(entries(topology), topology.coordinates or (), strict=True):
            drives[entry.qvel] = np.array(topology.actuator_joint) == joint
        return jnp.where(drives, (own.force * own.gear)[..., None, :], 0).sum(-1)

    def velocities(qvel: Array) -> Array:
        return Actuators(replaced(worlds, posed(worlds, qpos_of(worlds), qvel))).velocity

    return jax.vjp(velocities, qvel_of(worlds))[1](own.force)[0]  # By the principle of virtual work.


def joint_actuator_force(worlds: Batch, joint: int) -> Array:
    """A hinge's or a slider's part of that. One with no coordinate has that of its own and its tendons' actuators."""
    topology, own = topology_of(worlds), state_of(worlds).actuators
    if joint in (imported := [number for _, number in topology.coordinates or ()]):
        return actuator_forces(worlds)[..., entries(topology)[imported.index(joint)].qvel]
    tendon, slopes = topology.layout.transmissions.tendon, jnp.asarray(np.equal(topology.actuator_joint, joint))
    if (tendon >= 0).any():
        slopes = jnp.where(tendon >= 0, tendon_slopes(worlds, joint)[..., tendon], slopes)
    return (slopes * own.force * own.gear).sum(-1)


@jax.jit
def passive_force(worlds: Batch) -> Array:
    """MuJoCo's `qfrc_passive`, with no fluid: springs, dampers and `gravity_scale`."""
    dofs, joints, bodies = dofs_of(worlds), Joints(worlds), Bodies(worlds)
    force = dofs.of_joints(joints.stiffness * (joints.equilibrium - joints.position), 0 * joints.stiffness)
    force -= dofs.of_joints(joints.damping, joints.free_damping) * qvel_of(worlds)
    force = jnp.where(joints.is_attached[..., dofs.joint], force, 0)
    support = (bodies.mass * (bodies.gravity_scale - 1))[..., None] * state_of(worlds).world.gravity[..., None, :]
    wrenches = joined(support, 0 * support)
    if len(tendons := Tendons(worlds)):
        pull = -(tendons.stiffness * tendon_stretch(worlds) + tendons.damping * tendons.velocity) * tendons_act(worlds)
        force += matvec(tendon_jacobian(worlds, dofs), pull)
        wrenches += joined(*tendon_wrenches(worlds, pull))
    return force + dofs.generalized(wrenches, bodies.com_position)
