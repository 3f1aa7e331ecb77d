"""One contact's rows: along its normal, and a friction cone across it (Catto, 2005).

    n · v >= least speed        normal impulse >= 0        |friction impulse| <= friction * normal impulse

v is the velocity of A's point relative to B's. Each sweep of projected Gauss-Seidel solves the normal, then friction.
A contact that has a `solref` has one of MuJoCo's cones instead, which `friction_cones.py` describes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import (
    CONTACT_SLOP,
    CRUSH_DEPTH,
    CRUSH_SPEED,
    LEAST_COMPLIANCE,
    LEAST_OPENING,
    RECOVERY,
    RELEASE,
    SETTLED_SPEED,
    SHEAR_DECAY,
    SINKING_DEPTH,
    STUCK_SPEED,
    SUNKEN_DEPTH,
)
from jointwise.fuse import Table, when
from jointwise.joints import POSITION_PASS, VELOCITY_PASS
from jointwise.spatial import cross, direction, dot, matvec, norm, point_velocity, ratio, symmetric, trace, vecmat

from .contacts import Contact
from .friction_cones import split_ellipsoid, split_pyramid

_ELLIPSE_STEPS = 5  # They reach rounding at any ratio of its axes.


class ContactRow(NamedTuple):
    normal: Array
    velocity: Array  # At the start of the step.
    least_speeds: Array
    delay: Array | None
    dilation: Array | None
    compliance: Array | None
    friction: Array
    ellipse: Array | None
    tangent: Array | None
    normal_mass: Array
    tangent_mass: Array
    coupling: Array  # The velocity that a unit impulse along the normal gives.
    normal_impulse: Array
    friction_impulse: Array

    @property
    def impulse(self) -> Array:
        return self.normal * self.normal_impulse + self.friction_impulse

    def within_cone(self, friction_impulse: Array, normal_impulse: Array) -> Array:
        """The nearest friction impulse that the normal one allows."""
        most = self.friction * normal_impulse
        return (
            within_circle(friction_impulse, most)
            if self.ellipse is None
            else _within_ellipse(friction_impulse, most, self.ellipse)
        )

    @property
    def bounces(self) -> Any:
        """A soft contact also opens as it recovers from an overlap, but then it has no impact ahead."""
        if self.delay is None:
            return False
        opens = self.least_speeds[VELOCITY_PASS] > 0
        return opens if self.dilation is None else opens & (self.delay > 0)

    def sinks(self, normal_impulse: Array, h: Array) -> Array:
        """Whether other rows keep undoing its work, as when a limit puts a heavy body on a light foot."""
        is_rigid, is_deep = (
            self.dilation is None or self.dilation == 0,
            h * self.least_speeds[POSITION_PASS] > RECOVERY * CONTACT_SLOP,
        )
        depth = jnp.where(is_deep, SUNKEN_DEPTH, SINKING_DEPTH)
        return is_rigid & (h * jnp.abs(normal_impulse - self.normal_impulse) > depth * self.normal_mass)

    def change_by(self, added: Array) -> Array:
        """About how much an added impulse changes the contact's velocity."""
        return added * norm(self.coupling)

    def is_unsettled(self, change: Array, share: float | Array = 0) -> Array:
        """Whether a change of the contact's velocity is much more than a `share` of it."""
        allowed = self.velocity * share
        give: Any = 0
        if self.compliance is not None:  # Its impulse is off by no more than the error of its speed, over that.
            least = jnp.where(self.compliance[0] > 0, LEAST_COMPLIANCE * norm(self.coupling), 0)
            give = share * jnp.maximum(self.compliance.min(), least) * self.normal_impulse
        return dot(change, change) > dot(allowed, allowed) + give * give + SETTLED_SPEED**2


class SpinTrial(NamedTuple):
    """Each has a value for rolling, and one for torsion."""

    impulses: Array  # The angular impulses that its rows would take if they had no bounds.
    masses: Array
    friction: Array


class Support(NamedTuple):
    normal_impulse: Array
    parts: Array | None  # Of it, which bound friction: along both tangents, and perhaps about the normal and both.


def row_fields(contact: Contact) -> ContactRow:
    """From a contact's fields."""
    vector, real = Table.field(3), Table.field()
    law = (
        contact.least_speeds,
        contact.delay,
        contact.dilation,
        contact.compliance,
        real,
        contact.ellipse,
        contact.tangent,
    )
    return ContactRow(vector, vector, *law, real, real, vector, real, vector)


def has_solref(contact: Contact | ContactRow) -> Any:
    return contact.compliance is not None and (contact.delay is None or contact.compliance[0] > 0)


@jax.jit
def point_response(response: Array, arm: Array) -> tuple[Array, Array]:
    """For a unit impulse at `arm` along each world axis: the body's twist, and the velocity of that point."""
    twists = point_velocity(response, arm).T
    return twists, point_velocity(twists, arm)


def without_some_shear(contact: Contact, impulse: Array, frames: Table, wanted: Any = True) -> Array:
    """The warm start, less a little of its friction if the two bodies are at rest on each other.

    Shear that other contacts cancel moves nothing, so no sweep would ever remove it. What is needed comes back, and
    until it has, the body is not at rest. Between two trees it comes back too slowly: a grip would creep.
    """

    def shed(impulse: Array) -> Array:
        turning = (frames.twist[contact.body_a] - frames.twist[contact.body_b])[3:]
        shear = impulse - contact.normal * dot(impulse, contact.normal)
        return impulse - shear * jnp.where(dot(turning, turning) < STUCK_SPEED**2, SHEAR_DECAY, 0)

    slip = contact.velocity - contact.normal * dot(contact.normal, contact.velocity)
    return when(wanted & (dot(slip, slip) < STUCK_SPEED**2), shed, impulse)


@jax.jit
def along_and_across(response: Array, normal: Array) -> tuple[Array, Array, Array]:
    """The velocity that a unit impulse along the normal gives, its part along that, and the response across it.

    One response serves both tangents, which keeps the cone round. It is within 20% of the softer tangent's.
    """
    total, response = trace(response), symmetric(response)
    coupling, unit = matvec(response, normal), ratio(1, total)
    along = dot(normal, coupling)
    scaled, scaled_coupling, both = (response * unit).ravel(), coupling * unit, total - along
    squares = dot(scaled, scaled) - 2 * dot(scaled_coupling, scaled_coupling) + jnp.square(along * unit)
    return coupling, along, jnp.clip(ratio(squares * total, both * unit), both / 2, both)


@jax.jit
def make_row(contact: Contact, response: Array, scale: Array, impulse: Array, h: Array) -> ContactRow:
    """`response` is the point's velocity per impulse. A direction in which it cannot move gets no impulse."""
    normal, least = contact.normal, 1e-5 * (trace(response) + scale)
    coupling, along, softer = along_and_across(response, normal)
    if contact.compliance is not None:
        along, softer = along + contact.compliance[0], softer + contact.compliance[1]
    impulse = impulse * _share_kept(contact, h)
    normal_impulse = jnp.where(along > least, jnp.maximum(dot(impulse, normal), 0), 0)
    normal_mass, tangent_mass = [jnp.where(x > least, ratio(1, x), 0) for x in (along, softer)]
    row = ContactRow(
        normal=normal,
        velocity=contact.velocity,
        least_speeds=contact.least_speeds,
        delay=contact.delay,
        dilation=contact.dilation,
        compliance=contact.compliance,
        friction=contact.friction,
        ellipse=contact.ellipse,
        tangent=contact.tangent,
        normal_mass=normal_mass,
        tangent_mass=tangent_mass,
        coupling=coupling,
        normal_impulse=normal_impulse,
        friction_impulse=impulse - normal * dot(impulse, normal),
    )
    return row._replace(friction_impulse=row.within_cone(row.friction_impulse, normal_impulse))


def _share_kept(contact: Contact, h: Array) -> Array:
    """Of its warm start, which would push it on as it opens, or grow without end as it is crushed."""
    opening, is_rigid = dot(contact.normal, contact.velocity), jnp.logical_not(has_solref(contact))
    closing = jnp.where(is_rigid & (contact.gap < -CRUSH_DEPTH), jnp.maximum(-opening, 0), 0)
    if contact.dilation is not None:  # A soft contact opens under load too, as it recovers.
        opening = jnp.where(is_rigid & (contact.dilation == 0), opening, 0)
    return 1 / (1 + jnp.maximum(opening - LEAST_OPENING, 0) * (1 / (h * RELEASE)) + closing / CRUSH_SPEED)


def solve_normal(
    row: ContactRow, velocity: Array, phase: Array, resists: Any = False, spin: Callable[[], SpinTrial] | None = None
) -> Support:
    """A soft contact that `resists` spin shares its cone with those rows, whose trial `spin` gives."""
    trials, is_soft = _trials(row, velocity, phase), has_solref(row)
    is_pyramid, shares = row.tangent is not None and is_soft, spin is not None and is_soft is not False
    if is_pyramid is False and not shares:
        return Support(_in_round_cone(row, *trials), None)

    def in_round_cone(_: Support) -> Support:
        impulse = _in_round_cone(row, *trials)
        return Support(impulse, jnp.full(size, impulse))

    def in_pyramid(_: Support) -> Support:
        impulse, parts = _in_pyramid(row, *trials, None)
        return Support(impulse, jnp.pad(jnp.asarray(parts), (0, size - 2)))

    def with_spin(_: Support) -> Support:
        assert spin
        return (_in_ellipsoid if row.tangent is None else _in_pyramid)(row, *trials, spin())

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
    trials, friction, masses = (
        jnp.abs(on_tangents(row, trial)) * softer,
        sliding_friction(row),
        row.tangent_mass * softer,
    )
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
    stiff, per_friction = (
        ratio(yielding, yielding + friction * friction),
        jnp.where(row.dilation > 0, ratio(1, friction), 0),
    )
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
    trial, more = (
        across(row, row.friction_impulse - row.tangent_mass * velocity),
        support.normal_impulse - row.normal_impulse,
    )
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


@jax.jit
def within_circle(impulse: Array, most: Array) -> Array:
    size = norm(impulse)
    return impulse * jnp.where(size > most, ratio(most, size), most > 0)


def _along_slip(row: ContactRow, trial: Array, normal_impulse: Array) -> tuple[Array, Array]:
    """Along the slip that an ellipse leaves of a `trial` impulse: that impulse, and friction's share of its most."""
    assert row.ellipse is not None
    slip = direction(trial - row.within_cone(trial, normal_impulse), 0 * trial)[0]
    return dot(trial, slip), norm(slip - row.ellipse[:3] * (dot(slip, row.ellipse[:3]) * (1 - row.ellipse[3])))


@jax.jit
def _within_ellipse(impulse: Array, most: Array, ellipse: Array) -> Array:
    """Its nearest point, so that sliding dissipates the most. Each part x shrinks to x a² / (a² + t), for its radius a.

    Newton's method finds t, from below, as in a trust region (Moré and Sorensen, 1983).
    """
    narrow = ellipse[:3] * dot(impulse, ellipse[:3])
    parts, unit = jnp.stack([impulse - narrow, narrow]), ratio(1, jnp.maximum(norm(impulse), most))
    radii = jnp.maximum(jnp.stack([most, most * ellipse[3]]) * unit, 1e-7)
    squares, products = radii * radii, radii * norm(parts * unit)
    t = jnp.maximum((products - squares).max(), 0)
    for _ in range(_ELLIPSE_STEPS):
        shares = jnp.square(products / (squares + t))
        size = jnp.maximum(shares.sum(), 0.25)
        t = jnp.maximum(t + (jnp.sqrt(size) - 1) * ratio(size, (shares / (squares + t)).sum() + 1e-6), 0)
    return jnp.where(most > 0, (parts * (squares / (squares + t))[:, None]).sum(0), 0)
