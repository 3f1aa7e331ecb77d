"""Sums over many bodies: centres of mass, momenta, energies, and the load between a body and its parent."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._views import tendon_wrenches
from jointwise.spatial import conjugate, cross, dot, joined, matvec, ratio, rotate, shift_wrench

from .kind import Kind
from .readings import Readings


class _Masses(NamedTuple):
    mass: Array  # (worlds, bodies, 1), and zero outside the subtree.
    center: Array
    velocity: Array
    spin_momentum: Array

    def mean(self, values: Array) -> Array:
        return (self.mass * values).sum(-2) * ratio(1, self.mass.sum(-2))


def _masses(readings: Readings, body: str | None, members: Sequence[str] | None) -> _Masses:
    bodies = readings.bodies
    counts, center = (readings.subtree(body, members) & bodies.enabled)[..., None], bodies.com_position
    velocity = bodies.linear_velocity + cross(bodies.angular_velocity, center - bodies.position)
    spin_momentum = rotate(bodies.rotation, matvec(bodies.inertia, bodies.local_angular_velocity))
    return _Masses(jnp.where(counts, bodies.mass[..., None], 0), center, velocity, jnp.where(counts, spin_momentum, 0))


def _center(readings: Readings, body: str | None, members: Sequence[str] | None = None) -> Array:
    own = _masses(readings, body, members)
    return jnp.where(own.mass.sum(-2) > 0, own.mean(own.center), readings.frame("body", body).position)


def _velocity(readings: Readings, body: str | None, members: Sequence[str] | None = None) -> Array:
    own = _masses(readings, body, members)
    return own.mean(own.velocity)


def _angular_momentum(readings: Readings, body: str | None, members: Sequence[str] | None = None) -> Array:
    own = _masses(readings, body, members)
    return (own.spin_momentum + cross(own.center - own.mean(own.center)[..., None, :], own.mass * own.velocity)).sum(-2)


def _load(part: slice, readings: Readings, site: str, members: Sequence[str] | None = None) -> Array:
    """What the subtree's change of momentum needs, besides gravity, contacts, applied forces, tendons and loops."""
    frame, bodies, state = readings.frame("site", site), readings.bodies, readings.state
    assert frame.body is not None
    root, graph = readings.topology.bodies[frame.body], readings.topology.layout.graph
    own, inside = _masses(readings, root, members), readings.subtree(root, members)
    linear, angular = jnp.split(state.bodies.acceleration, 2, -1)
    pull, twist = tendon_wrenches(readings.worlds)
    force = own.mass * (linear - readings.gravity[..., None, :]) - bodies.contact_force - bodies.force - pull
    torque = rotate(bodies.rotation, matvec(bodies.inertia, rotate(conjugate(bodies.rotation), angular)))
    torque += cross(bodies.angular_velocity, own.spin_momentum) - bodies.contact_torque - bodies.torque - twist
    torque += cross(own.center - frame.position[..., None, :], force)
    wrench = jnp.where(inside[:, None], joined(force, torque), 0).sum(-2)
    if len(others := np.setdiff1d(np.arange(len(graph.lead)), readings.topology.layout.forest.joint)):
        joints, within = (
            readings.joints[graph.lead[others].tolist()],
            jnp.asarray(np.append(inside, False), wrench.dtype),
        )
        signs = within[state.joint_state.body_a[..., others]] - within[state.joint_state.body_b[..., others]]
        loads = shift_wrench(joined(joints.force, joints.torque), joints.anchor - frame.position[..., None, :])
        wrench -= (signs[..., None] * loads).sum(-2)
    return frame.inward(wrench[..., part])


def _kinetic_energy(readings: Readings) -> Array:
    own, joints = _masses(readings, None, None), readings.joints
    twice = (dot(own.mass * own.velocity, own.velocity) + dot(own.spin_momentum, readings.bodies.angular_velocity)).sum(
        -1
    )
    if len(joints):
        twice += (joints.armature * joints.velocity**2).sum(-1)
    if len(tendons := readings.tendons):
        twice += (tendons.armature * tendons.velocity**2).sum(-1)
    return twice / 2


def _potential_energy(readings: Readings) -> Array:
    own, joints = _masses(readings, None, None), readings.joints
    energy = -dot((own.mass * own.center).sum(-2), readings.gravity)
    if len(joints):
        energy += (joints.stiffness * (joints.position - joints.equilibrium) ** 2).sum(-1) / 2
    if len(tendons := readings.tendons):
        stretch = jnp.maximum(jnp.abs(tendons.length - tendons.equilibrium) - tendons.slack, 0)
        energy += (tendons.stiffness * stretch**2).sum(-1) / 2
    return energy


KINDS = {
    "subtreecom": Kind(_center),
    "subtreelinvel": Kind(_velocity),
    "subtreeangmom": Kind(_angular_momentum),
    "force": Kind(partial(_load, slice(3)), needs_acceleration=True),
    "torque": Kind(partial(_load, slice(3, 6)), needs_acceleration=True),
    "e_kinetic": Kind(_kinetic_energy),
    "e_potential": Kind(_potential_energy),
}
