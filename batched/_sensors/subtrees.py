"""Sums over many bodies: centres of mass, momenta, energies, and the load between a body and its parent."""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
from jax import Array

from jointwise._mechanics import (
    Masses,
    elastic_energy,
    external_wrench,
    gravitational_energy,
    kinetic_energy,
    masses_of,
)
from jointwise.spatial import joined, shift_wrench

from .kind import Kind
from .readings import Readings


def _masses(readings: Readings, body: str | None = None, members: Sequence[str] | None = None) -> Masses:
    return masses_of(readings.worlds).only(readings.subtree(body, members) & readings.bodies.enabled)


def _center(readings: Readings, body: str | None, members: Sequence[str] | None = None) -> Array:
    return _masses(readings, body, members).center_of_mass(readings.frame("body", body).position)


def _velocity(readings: Readings, body: str | None, members: Sequence[str] | None = None) -> Array:
    own = _masses(readings, body, members)
    return own.mean(own.velocity)


def _angular_momentum(readings: Readings, body: str | None, members: Sequence[str] | None = None) -> Array:
    return _masses(readings, body, members).angular_momentum


def _load(part: slice, readings: Readings, site: str, members: Sequence[str] | None = None) -> Array:
    """What the subtree's change of momentum needs, besides gravity, contacts, applied forces, tendons and loops."""
    frame, state = readings.frame("site", site), readings.state
    assert frame.body is not None
    root = readings.topology.bodies[frame.body]
    own, inside = _masses(readings, root, members), readings.subtree(root, members)
    linear, angular = jnp.split(state.bodies.acceleration, 2, -1)
    needed = joined(*own.wrench(linear - readings.gravity[..., None, :], angular))
    wrenches = shift_wrench(needed - external_wrench(readings.worlds), own.center - frame.position[..., None, :])
    return frame.inward(jnp.where(inside[:, None], wrenches, 0).sum(-2)[..., part])


def _potential_energy(readings: Readings) -> Array:
    return gravitational_energy(readings.worlds, _masses(readings)) + elastic_energy(readings.worlds)


KINDS = {
    "subtreecom": Kind(_center),
    "subtreelinvel": Kind(_velocity),
    "subtreeangmom": Kind(_angular_momentum),
    "force": Kind(partial(_load, slice(3)), needs_acceleration=True),
    "torque": Kind(partial(_load, slice(3, 6)), needs_acceleration=True),
    "e_kinetic": Kind(lambda readings: kinetic_energy(readings.worlds, _masses(readings))),
    "e_potential": Kind(_potential_energy),
}
