"""One contact's rows: along its normal, and a friction cone across it (Catto, 2005).

    n · v >= least speed        normal impulse >= 0        |friction impulse| <= friction * normal impulse

v is the velocity of A's point relative to B's. Each sweep of projected Gauss-Seidel solves the normal, then friction.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jointwise._tuning import (
    CLOSED_SPEED,
    CRUSH_DEPTH,
    CRUSH_SPEED,
    LEAST_COMPLIANCE,
    LEAST_OPENING,
    RELEASE,
    SETTLED_SPEED,
    SHEAR_DECAY,
    STACK_RELEASE,
    STUCK_SPEED,
)
from jointwise.fuse import Table, when
from jointwise.joints import VELOCITY_PASS
from jointwise.spatial import direction, dot, matvec, norm, point_velocity, ratio, symmetric, trace

from .contacts import Contact
from .layout import Layout

_ELLIPSE_STEPS = 5  # They reach rounding at any ratio of its axes.


class ContactRow(NamedTuple):
    normal: Array
    velocity: Array  # At the start of the step.
    least_speeds: Array
    delay: Array
    dilation: Array | None
    compliance: Array | None
    friction: Array
    ellipse: Array | None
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
    def bounces(self) -> Array:
        """A soft contact also opens as it recovers from an overlap, but then it has no impact ahead."""
        opens = self.least_speeds[VELOCITY_PASS] > 0
        return opens if self.dilation is None else opens & (self.delay > 0)

    def is_unsettled(self, added: Array, share: float = 0) -> Array:
        """Whether an added impulse changes the contact's speed by much more than a `share` of it."""
        change, allowed = added * norm(self.coupling), self.velocity * share
        give: Any = 0
        if self.compliance is not None:  # Its impulse is off by no more than the error of its speed, over that.
            least = jnp.where(self.compliance[0] > 0, LEAST_COMPLIANCE * norm(self.coupling), 0)
            give = share * jnp.maximum(self.compliance.min(), least) * self.normal_impulse
        return dot(change, change) > dot(allowed, allowed) + give * give + SETTLED_SPEED**2


def row_fields(layout: Layout) -> ContactRow:
    vector, real = Table.field(3), Table.field()
    dilation, two = real if layout.is_soft or layout.cone else None, Table.field(2)
    law = two, real, dilation, layout.cone and two, real, Table.field(4) if layout.is_anisotropic else None
    return ContactRow(vector, vector, *law, real, real, vector, real, vector)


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
def make_row(
    contact: Contact, response: Array, scale: Array, impulse: Array, in_stack: Array | bool, h: Array
) -> ContactRow:
    """`response` is the point's velocity per impulse. A direction in which it cannot move gets no impulse."""
    normal, total = contact.normal, trace(response)
    response = symmetric(response)
    least = 1e-5 * (total + scale)
    coupling = matvec(response, normal)
    along = dot(normal, coupling)
    # One mass serves both tangents, which keeps the cone round. It is within 20% of the softer tangent's.
    unit = ratio(1, total)
    scaled, scaled_coupling, across = (response * unit).ravel(), coupling * unit, total - along
    squares = dot(scaled, scaled) - 2 * dot(scaled_coupling, scaled_coupling) + jnp.square(along * unit)
    softer = jnp.clip(ratio(squares * total, across * unit), across / 2, across)
    opening, release = dot(normal, contact.velocity), h * jnp.where(in_stack, STACK_RELEASE, RELEASE)
    if contact.dilation is not None:  # A soft contact opens under load too, as it recovers.
        opening = jnp.where(contact.dilation > 0, 0, opening)
    impulse = impulse * (release / (release + jnp.maximum(opening - LEAST_OPENING, 0)))
    crushing = jnp.where(contact.gap < -CRUSH_DEPTH, jnp.maximum(-dot(normal, contact.velocity), 0), 0)
    if contact.compliance is not None:  # Its force follows from its overlap, and needs none of the guards.
        rigid = contact.compliance[0] == 0
        along, softer = along + contact.compliance[0], softer + contact.compliance[1]
        crushing, in_stack = jnp.where(rigid, crushing, 0), rigid & in_stack
    impulse = impulse * (CRUSH_SPEED / (CRUSH_SPEED + crushing))
    normal_impulse = jnp.where(along > least, jnp.maximum(dot(impulse, normal), 0), 0)
    normal_mass, tangent_mass = [jnp.where(x > least, ratio(1, x), 0) for x in (along, softer)]
    least_speed = contact.least_speeds[VELOCITY_PASS]
    closed = in_stack & (normal_impulse > 0) & (least_speed > -CLOSED_SPEED)
    row = ContactRow(
        normal=normal,
        velocity=contact.velocity,
        least_speeds=jnp.stack([jnp.where(closed, jnp.maximum(least_speed, 0), least_speed), contact.least_speeds[1]]),
        delay=contact.delay,
        dilation=contact.dilation,
        compliance=contact.compliance,
        friction=contact.friction,
        ellipse=contact.ellipse,
        normal_mass=normal_mass,
        tangent_mass=tangent_mass,
        coupling=coupling,
        normal_impulse=normal_impulse,
        friction_impulse=impulse - normal * dot(impulse, normal),
    )
    return row._replace(friction_impulse=row.within_cone(row.friction_impulse, normal_impulse))


@jax.jit
def solve_normal(row: ContactRow, velocity: Array, phase: Array) -> Array:
    """The new normal impulse."""
    least = jnp.where(phase == VELOCITY_PASS, row.least_speeds[0], row.least_speeds[1])
    opening = dot(row.normal, velocity)
    if row.compliance is not None:
        velocity += row.compliance[1] * row.friction_impulse
        least -= row.compliance[0] * row.normal_impulse
    impulse = row.normal_impulse + row.normal_mass * (least - opening)
    if row.dilation is not None:
        # The slip that dilates it is what friction leaves, and friction grows with the impulse. Solved in turn, the two
        # would chase each other for ever.
        trial = row.friction_impulse - row.tangent_mass * (velocity - row.normal * opening)
        sticking, share = (
            (norm(trial), 1.0) if row.ellipse is None else _along_slip(row, trial, jnp.maximum(impulse, 0))
        )
        gain = share * row.dilation * ratio(row.normal_mass, row.tangent_mass)
        impulse = jnp.maximum(impulse, (impulse + gain * sticking) / (1 + gain * share * row.friction))
    return jnp.maximum(impulse, 0)


@jax.jit
def solve_friction(row: ContactRow, velocity: Array, normal_impulse: Array, phase: Array) -> tuple[Array, Array]:
    """The new friction impulse, and all that was added. `velocity` is from before the new normal impulse."""

    def across(vector: Array) -> Array:
        return vector - row.normal * dot(row.normal, vector)

    # Until it hits, nothing holds the position back.
    free_slip = row.velocity * jnp.where(phase == VELOCITY_PASS, 0, row.delay)
    if row.compliance is not None:
        velocity += row.compliance[1] * row.friction_impulse
    # The normal impulse comes in last, so that the rest need not wait for it.
    impulse = across(row.friction_impulse - row.tangent_mass * (velocity - free_slip))
    more = normal_impulse - row.normal_impulse
    impulse = row.within_cone(impulse - across(row.coupling) * (row.tangent_mass * more), normal_impulse)
    return impulse, impulse + (row.normal * more - row.friction_impulse)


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
