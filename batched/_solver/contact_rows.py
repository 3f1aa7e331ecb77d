"""One contact's rows, along its normal and across it: their masses, their bounds and their warm start."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jointwise._tuning import (
    CONTACT_SLOP,
    CRUSH_DEPTH,
    CRUSH_SPEED,
    HEAVY_LOAD,
    LEAST_COMPLIANCE,
    LEAST_OPENING,
    RECOVERY,
    RELEASE,
    SETTLED_SPEED,
    SHEAR_DECAY,
    SINKING_DEPTH,
    STACK_RELEASE,
    STUCK_SPEED,
    SUNKEN_DEPTH,
)
from jointwise.fuse import Table, when
from jointwise.joints import POSITION_PASS, VELOCITY_PASS
from jointwise.spatial import dot, matvec, norm, point_velocity, ratio, symmetric, trace

from .contacts import Contact

_LEAST_SQUARE = 1e-24  # Of an impulse. The derivative of a smaller one's inverse root would overflow.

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
        is_deep, reach = h * self.least_speeds[POSITION_PASS] > RECOVERY * CONTACT_SLOP, self.normal_mass / h
        depth = jnp.where(is_deep & (self.normal_impulse > HEAVY_LOAD * reach), SUNKEN_DEPTH, SINKING_DEPTH)
        moved = jnp.abs(normal_impulse - self.normal_impulse) > depth * reach
        return moved & (self.dilation is None or self.dilation == 0)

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
def make_row(contact: Contact, response: Array, scale: Array, impulse: Array, in_stack: Any, h: Array) -> ContactRow:
    """`response` is the point's velocity per impulse. A direction in which it cannot move gets no impulse."""
    normal, least = contact.normal, 1e-5 * (trace(response) + scale)
    coupling, along, softer = along_and_across(response, normal)
    if contact.compliance is not None:
        along, softer = along + contact.compliance[0], softer + contact.compliance[1]
    impulse = impulse * _share_kept(contact, h * jnp.where(in_stack, STACK_RELEASE, RELEASE))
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


def _share_kept(contact: Contact, release: Array) -> Array:
    """Of its warm start, which would push it on as it opens, or grow without end as it is crushed."""
    opening, is_rigid = dot(contact.normal, contact.velocity), jnp.logical_not(has_solref(contact))
    closing = jnp.where(is_rigid & (contact.gap < -CRUSH_DEPTH), jnp.maximum(-opening, 0), 0)
    if contact.dilation is not None:  # A soft contact opens under load too, as it recovers.
        opening = jnp.where(is_rigid & (contact.dilation == 0), opening, 0)
    return 1 / (1 + jnp.maximum(opening - LEAST_OPENING, 0) / release + closing / CRUSH_SPEED)


@jax.jit
def within_circle(impulse: Array, most: Array) -> Array:
    square = dot(impulse, impulse)
    slips = square > jnp.maximum(most * most, _LEAST_SQUARE)
    return impulse * jnp.where(slips, most * lax.rsqrt(jnp.maximum(square, _LEAST_SQUARE)), most > 0)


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
