"""Sensors of the last physics step's contacts."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._checks import suggestion, whole_number
from jointwise.spatial import cross, dot, first_tangent, matvec, norm, ratio

from .kind import Kind
from .readings import Readings

CONTACT_DATA = ("found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel")
REDUCTIONS = ("none", "mindist", "maxforce", "netforce")


def pressing(readings: Readings, site: str) -> Array:
    """Of the contacts whose lines, on their way out of the site's body, meet its shape: 1 if that is A, and -1 if B."""
    contacts, body = readings.contacts, np.int32(readings.frame("site", site).body or 0)
    side = (contacts.body_a == body).astype(readings.gravity.dtype) - (contacts.body_b == body)
    return jnp.where(readings.in_zone(site, contacts.position, -side[..., None] * contacts.normal), side, 0)


def _touch(readings: Readings, site: str) -> Array:
    contacts = readings.contacts
    return (jnp.abs(pressing(readings, site)) * jnp.maximum(dot(contacts.force, contacts.normal), 0)).sum(-1)


def _contact(
    readings: Readings,
    geom1: str | None = None,
    geom2: str | None = None,
    body1: str | None = None,
    body2: str | None = None,
    subtree1: str | None = None,
    subtree2: str | None = None,
    members1: Sequence[str] | None = None,
    members2: Sequence[str] | None = None,
    site: str | None = None,
    num: int = 1,
    data: Any = "found",
    reduce: str = "none",
) -> Array:
    """Each normal points from the first to the second, and each force acts on the second."""
    names, contacts, num = chosen_data(data, CONTACT_DATA), readings.contacts, whole_number("num", num, 1, 10_000)
    if reduce not in REDUCTIONS:
        raise ValueError(f"`reduce` cannot be {reduce!r}. {suggestion(reduce, REDUCTIONS)}")
    first = _shapes_among(readings, geom1, body1, subtree1, members1)
    second = _shapes_among(readings, geom2, body2, subtree2, members2)
    forwards = first[contacts.shape_b] & second[contacts.shape_a]
    matches = contacts.valid & (forwards | (first[contacts.shape_a] & second[contacts.shape_b]))
    matches &= True if site is None else readings.in_zone(site, contacts.position)
    sign, count = jnp.where(forwards, 1, -1)[..., None], matches.sum(-1, keepdims=True)
    in_world = {"force": contacts.force, "torque": contacts.torque, **_relative_motion(readings)}
    in_world = {name: jnp.where(matches[..., None], sign * value, 0) for name, value in in_world.items()}
    if reduce == "netforce":
        found = _net(readings, in_world, count)
    else:
        frames = _contact_frames(contacts.normal, sign)
        found = {name: matvec(frames, value) for name, value in in_world.items()}
        found |= {"normal": frames[..., 0, :], "tangent": frames[..., 1, :], "pos": contacts.position}
        found["dist"] = -contacts.depth[..., None]
        keys = {"none": 0 * contacts.depth, "mindist": -contacts.depth, "maxforce": -norm(contacts.force)}[reduce]
        order = _least(jnp.where(matches, lax.stop_gradient(keys), np.inf), num)[..., None]
        asked = {name: jnp.where(matches[..., None], x, 0) for name, x in found.items() if name in names}
        found = {name: jnp.take_along_axis(x, order, -2) for name, x in asked.items()}
        found["found"] = jnp.where(np.arange(order.shape[-2]) < count, count, 0)[..., None]  # It needs no order.
    slots = jnp.concatenate([found[name].astype(readings.gravity.dtype) for name in names], -1)
    slots = jnp.pad(slots, [(0, 0)] * (slots.ndim - 2) + [(0, num - slots.shape[-2]), (0, 0)])
    return slots.reshape(*slots.shape[:-2], -1)


def _least(keys: Array, count: int) -> Array:
    """The places of the least keys, in order. A sort can cost more than a step, and `top_k` gathers sharded worlds."""
    return keys.argmin(-1, keepdims=True) if count == 1 < keys.shape[-1] else jnp.argsort(keys, -1)[..., :count]


def chosen_data(given: Any, known: Sequence[str]) -> list[str]:
    names = given.split() if isinstance(given, str) else list(given)
    if not names or names != [name for name in known if name in names]:
        raise ValueError(f"`data` must be some of {', '.join(known)}, in that order, and not {given!r}.")
    return names


def _shapes_among(
    readings: Readings, geom: str | None, body: str | None, subtree: str | None, members: Sequence[str] | None
) -> Array:
    """For each shape, and then for an empty slot, whether it matches."""
    shape_body = readings.topology.layout.shape_body
    matches = readings.subtree(subtree, members)[shape_body]
    matches &= True if geom is None else np.arange(len(shape_body)) == readings.shapes.index(geom)
    matches &= True if body is None else shape_body == readings.bodies.index(body)
    return jnp.asarray(np.append(matches, False))


def _contact_frames(normal: Array, sign: Array) -> Array:
    tangent = first_tangent(normal)
    return jnp.stack([sign * normal, sign * tangent, cross(normal, tangent)], -2)


def _relative_motion(readings: Readings) -> dict[str, Array]:
    """Of A relative to B, at each contact."""
    bodies, contacts = readings.bodies, readings.contacts

    def motion(body: Array) -> Array:
        arrays = bodies.position, bodies.linear_velocity, bodies.angular_velocity
        origin, velocity, spin = (jnp.take_along_axis(x, body[..., None], -2) for x in arrays)
        return jnp.stack([velocity + cross(spin, contacts.position - origin), spin])

    return dict(zip(("linvel", "angvel"), motion(contacts.body_a) - motion(contacts.body_b), strict=True))


def _net(readings: Readings, in_world: dict[str, Array], count: Array) -> dict[str, Array]:
    """One contact in world axes, at the centre of the others weighted by their forces."""
    position, force = readings.contacts.position, in_world["force"]
    weights = norm(force)[..., None]
    weights = weights * ratio(1, weights.sum(-2, keepdims=True))
    found = {name: (weights * value).sum(-2) for name, value in (in_world | {"pos": position}).items()}
    found["torque"] = (in_world["torque"] + cross(position - found["pos"][..., None, :], force)).sum(-2)
    found |= {"force": force.sum(-2), "found": count, "dist": 0 * count}
    found |= {"normal": readings.constant((1, 0, 0)), "tangent": readings.constant((0, 1, 0))}
    return {name: value[..., None, :] for name, value in found.items()}


KINDS = {"touch": Kind(_touch, cutoff="positive"), "contact": Kind(_contact, cutoff="")}
