"""Sums over many bodies: centres of mass, momenta, energies, and the load between a body and its parent."""

from collections.abc import Sequence
from functools import partial

import jax.numpy as jnp
from jax import Array

from jointwise._mechanics import (
    Masses,
    elastic_energy,
    external_wrench,
    generalized_wrench,
    gravitational_energy,
    kinetic_energy,
    masses_of,
)
from jointwise.spatial import conjugate, joined, rotate, shift_wrench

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
    """What the subtree's change of momentum needs, besides gravity, contacts, applied forces, tendons and loops.

    A mean acceleration fits no one pose, so where a joint bears the subtree, the joint's own load is taken.
    """
    frame, state, layout = readings.frame("site", site), readings.state, readings.topology.layout
    assert frame.body is not None
    root, j = readings.topology.bodies[frame.body], layout.forest.joint[frame.body]
    own, inside = _masses(readings, root, members), readings.subtree(root, members)

    def at_site(wrenches: Array) -> Array:
        whole = jnp.where(inside[:, None], shift_wrench(wrenches, own.center - frame.position[..., None, :]), 0).sum(-2)
        return frame.inward(whole[..., part])

    if j < 0 or layout.graph.body_a[j] != frame.body or (inside != readings.subtree(root, None)).any():
        linear, angular = jnp.split(state.bodies.acceleration, 2, -1)
        needed = joined(*own.wrench(linear - readings.gravity[..., None, :], angular))
        return at_site(needed - external_wrench(readings.worlds))
    back, place = conjugate(state.bodies.start_rotation[..., frame.body, :]), readings.sites[site]
    load = joined(*(rotate(back, state.joint_state[name][..., j, :]) for name in ("force", "torque")))
    load = shift_wrench(load, state.joint_state.anchor_a[..., j, :] - place.local_position)
    return rotate(conjugate(place.local_rotation), load[..., part]) + at_site(generalized_wrench(readings.worlds))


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
