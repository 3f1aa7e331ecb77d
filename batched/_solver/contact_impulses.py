"""One sweep's solve of a contact, by projected Gauss-Seidel (Catto, 2005): its normal row, and then its friction.

    n · v >= least speed        normal impulse >= 0        |friction impulse| <= friction * normal impulse

v is the velocity of A's point relative to B's. A contact that has a `solref` has one of MuJoCo's cones instead, which
`friction_cones.py` describes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import when
from jointwise.joints import VELOCITY_PASS
from jointwise.spatial import cross, direction, dot, matvec, norm, ratio, vecmat

from .contact_rows import ContactRow, has_solref
from .contacts import Contact
from .friction_cones import split_ellipsoid, split_pyramid


class SpinTrial(NamedTuple):
    """Each has a value for rolling, and one for torsion."""

    impulses: Array  # The angular impulses that its rows would take if they had no bounds.
    masses: Array
    friction: Array


class Support(NamedTuple):
    normal_impulse: Array
    parts: Array | None  # Of it, which bound friction: along both tangents, and perhaps about the normal and both.


def solve_normal(
    row: ContactRow, velocity: Array, phase: Array, resists: Any = False, spin: Callable[[], SpinTrial] | None = None
) -> Support:
    """A soft contact that `resists` spin shares its cone with those rows, whose trial `spin` gives."""
    (normal, friction), is_soft = _trials(row, velocity, phase), has_solref(row)
    is_pyramid, shares = row.tangent is not None and is_soft, spin is not None and is_soft is not False
    if is_pyramid is False and not shares:
        return Support(_in_round_cone(row, normal, friction), None)

    def in_round_cone(_: Support) -> Support:
        impulse = _in_round_cone(row, normal, friction)
        return Support(impulse, jnp.full(size, impulse))

    def in_pyramid(_: Support) -> Support:
        impulse, parts = _in_pyramid(row, normal, friction, None)
        return Support(impulse, jnp.pad(jnp.asarray(parts), (0, size - 2)))

    def with_spin(_: Support) -> Support:
        assert spin
        return (_in_ellipsoid if row.tangent is None else _in_pyramid)(row, normal, friction, spin())

    size, zero = 5 if shares else 2, jnp.zeros_like(row.friction)
    support = when(is_pyramid ^ True, in_round_cone, Support(zero, jnp.full(size, zero)), masked=False)
    support = when(is_pyramid, in_pyramid, support)
    return when(shares and resists & is_soft, with_spin, support)


@jax.jit
def _trials(row: ContactRow, velocity: Array, phase: Array) -> tuple[Array, Array]:
    """The normal impulse and the friction impulse, if neither had a bound."""
    least = jnp.where(phase == VELOCITY_PASS, row.least_speeds[0], row.least_speeds[1])
    opening = dot(row.normal, velocity)
    if row.compliance is not None:
        velocity += row.compliance[1] * row.friction_impulse
        least -= row.compliance[0] * row.normal_impulse
    friction = row.friction_impulse - row.tangent_mass * (velocity - row.normal * opening)
    return row.normal_impulse + row.normal_mass * (least - opening), friction


@jax.jit
def _in_round_cone(row: ContactRow, impulse: Array, trial: Array) -> Array:
    if row.dilation is not None:
        # The slip that dilates it is what friction leaves, and friction grows with the impulse. Solved in turn, the two
        # would chase each other for ever.
        sticking, share = (
            (norm(trial), 1.0) if row.ellipse is None else _along_slip(row, trial, jnp.maximum(impulse, 0))
        )
        gain = share * row.dilation * ratio(row.normal_mass, row.tangent_mass)
        impulse = jnp.maximum(impulse, (impulse + gain * sticking) / (1 + gain * share * row.friction))
    return jnp.maximum(impulse, 0)


def _in_pyramid(row: ContactRow, impulse: Array, trial: Array, spin: SpinTrial | None) -> Support:
    assert row.compliance is not None and row.dilation is not None
    softer = _softer(row)
    trials = jnp.abs(on_tangents(row, trial)) * softer
    friction = sliding_friction(row)
    masses = row.tangent_mass * softer
    used: Any = np.ones(2, bool)
    if spin:
        trials = jnp.concatenate(
            [trials, jnp.abs(jnp.append(dot(spin.impulses[1], row.normal), on_tangents(row, spin.impulses[0])))]
        )
        friction, masses = (
            jnp.concatenate([jnp.broadcast_to(own, 2), jnp.stack([other[1], other[0], other[0]])])
            for own, other in ((friction, spin.friction), (masses, spin.masses))
        )
        used = (friction > 0) | (np.arange(5) < 2)
    give = jnp.maximum(row.normal_mass * row.compliance[0], 1e-7)  # A slip could not lift a contact that had none.
    yielding = masses * (ratio(give, row.normal_mass) * used.sum())
    stiff = ratio(yielding, yielding + friction * friction)
    per_friction = jnp.where(row.dilation > 0, ratio(1, friction), 0)
    parts = split_pyramid(impulse, trials * per_friction, give, stiff, used)
    return Support(parts.sum(), parts)


def _in_ellipsoid(row: ContactRow, impulse: Array, trial: Array, spin: SpinTrial) -> Support:
    assert row.dilation is not None
    if row.ellipse is not None:
        trial += row.ellipse[:3] * (dot(trial, row.ellipse[:3]) * (ratio(1, row.ellipse[3]) - 1))
    trials = jnp.stack([norm(trial), norm(across(row, spin.impulses[0])), jnp.abs(dot(spin.impulses[1], row.normal))])
    per_friction, masses = ratio(1, jnp.append(row.friction, spin.friction)), jnp.append(row.tangent_mass, spin.masses)
    lifting = jnp.where(row.dilation > 0, row.normal_mass, 0)
    impulse, (sliding, rolling, torsion) = split_ellipsoid(
        impulse, trials * per_friction, masses * per_friction**2, lifting
    )
    return Support(impulse, jnp.stack([sliding, sliding, torsion, rolling, rolling]))


@jax.jit
def solve_friction(row: ContactRow, velocity: Array, support: Support, phase: Array) -> tuple[Array, Array]:
    """The new friction impulse, and all that was added. `velocity` is from before the new normal impulse."""
    if row.delay is not None:  # Until it hits, nothing holds the position back.
        velocity -= row.velocity * jnp.where(phase == VELOCITY_PASS, 0, row.delay)
    if row.compliance is not None:
        velocity += row.compliance[1] * row.friction_impulse
    # The normal impulse comes in last, so that the rest need not wait for it.
    trial = across(row, row.friction_impulse - row.tangent_mass * velocity)
    more = support.normal_impulse - row.normal_impulse
    trial -= across(row, row.coupling) * (row.tangent_mass * more)
    if support.parts is None:
        impulse = row.within_cone(trial, support.normal_impulse)
    else:
        if_round = row.within_cone(trial, support.parts[0])
        impulse = within_either(row, trial, sliding_friction(row) * support.parts[:2], if_round, _softer(row))
    return impulse, impulse + (row.normal * more - row.friction_impulse)


def across(contact: Contact | ContactRow, vector: Array) -> Array:
    return vector - contact.normal * dot(contact.normal, vector)


def on_tangents(contact: Contact | ContactRow, vector: Array) -> Array:
    return matvec(_tangents(contact), vector)


def sliding_friction(row: ContactRow) -> Array:
    """Along both tangents, if they differ."""
    return row.friction if row.ellipse is None else row.friction * jnp.append(row.ellipse[3], 1)


def within_either(contact: Contact | ContactRow, trial: Array, most: Array, if_round: Array, scale: Any = 1) -> Array:
    """In a pyramid, each tangent has its own `most`, and its own `scale` of the trial."""
    if contact.tangent is None:
        return if_round
    clipped = vecmat(jnp.clip(on_tangents(contact, trial) * scale, -most, most), _tangents(contact))
    return clipped if (is_soft := has_solref(contact)) is True else jnp.where(is_soft, clipped, if_round)


def _softer(row: ContactRow) -> Any:
    """Each tangent's mass, over `tangent_mass`. A pyramid is more compliant along the one that has less friction."""
    if row.ellipse is None or row.compliance is None:
        return 1
    square = row.ellipse[3] ** 2
    return jnp.append(ratio(square, square + row.tangent_mass * row.compliance[1] * (1 - square)), 1)


def _tangents(contact: Contact | ContactRow) -> Array:
    assert contact.tangent is not None
    return jnp.stack([contact.tangent, cross(contact.normal, contact.tangent)])


def _along_slip(row: ContactRow, trial: Array, normal_impulse: Array) -> tuple[Array, Array]:
    """Along the slip that an ellipse leaves of a `trial` impulse: that impulse, and friction's share of its most."""
    assert row.ellipse is not None
    slip = direction(trial - row.within_cone(trial, normal_impulse), 0 * trial)[0]
    return dot(trial, slip), norm(slip - row.ellipse[:3] * (dot(slip, row.ellipse[:3]) * (1 - row.ellipse[3])))
