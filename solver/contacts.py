"""Find one step's contacts, and say how fast each must open.

Contacts are speculative (Catto, 2013): one is made before its shapes touch, and lets them close their gap and no more.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import Error
from jointwise.collision import ROUND, ContactBuffer, Pair, PlacedShape, Point, Search, SweepAndPrune, key_of, shapes_of
from jointwise.fuse import Table, each, routine, when
from jointwise.joints import Actuators, Trees, decay, least_speeds, position_noise, soft_law, soft_speeds
from jointwise.spatial import axes_of, cross, dot, multiply, norm, point_velocity, ratio, rotate, shift_twist

from .bodies import Bodies
from .flags import flag
from .layout import Layout
from .materials import PairMaterial, cone_compliance, pair_filter

_SPECULATIVE_STEPS = 1.5  # Of approach, for which a contact is made ahead of time.
_SPECULATIVE_SPEED = 1.5  # m/s that other contacts may add to an approach within the step.
_WHIP = 2.0  # Times a shape's speed.
_SKIN = 5e-4  # m
_SLOP = 5e-4  # m, and less for small shapes. Pushing out such overlaps would lift resting things and keep them rocking.
_LEAST_BOUNCE_SPEED = 0.01  # m/s


class Contact(NamedTuple):
    pair: Array  # Its shapes' key.
    body_a: Array
    body_b: Array
    closing: Array
    arm_a: Array  # From each body's centre.
    arm_b: Array
    normal: Array  # From B to A.
    velocity: Array  # Of A relative to B, at the start of the step.
    gap: Array
    friction: Array
    least_speeds: Array  # In the velocity pass, and in the position pass.
    spin_friction: Array  # Rolling and torsional.
    delay: Array  # The part of the step that passes before it hits.
    lift: Array | None  # If soft: how fast it opens for each unit of sliding speed, as MuJoCo's convex friction does.
    compliance: Array | None  # If it has a `solref`: the speed that a unit impulse gives way by, along and across.


class ContactFinder:
    """`search_listed` is the schedule's."""

    def __init__(self, layout: Layout, data: Table, bodies: Bodies, trees: Trees, search_listed: Callable) -> None:
        self._layout, self._data, self._bodies, self._trees = layout, data, bodies, trees
        self._search_listed = search_listed
        self._body_of, self._materials = Table.constant(layout.shape_body), Table.constant(layout.materials)
        index, flag, vector, real = Table.field(dtype=int), Table.field(dtype=bool), Table.field(3), Table.field()
        lift = real if layout.is_soft or layout.cone else None
        two = Table.field(2)
        row = Contact(
            index,
            index,
            index,
            flag,
            vector,
            vector,
            vector,
            vector,
            real,
            real,
            two,
            two,
            real,
            lift,
            layout.cone and two,
        )
        can_overflow = layout.max_contacts < layout.pairs.most_points
        self.buffer = ContactBuffer(layout.max_contacts, row, can_overflow, layout.usual_contacts)

    def find_contacts(self) -> None:
        """Fill the buffer, with warm starts. The trees' twists must be those of a step with no contacts."""
        layout, buffer, bodies = self._layout, self.buffer, self._bodies
        placed, arms = self._place_shapes()
        search = Search(layout.pairs, layout.mesh_tables, placed, pair_filter(layout, bodies, self._trees.joints))
        consider = partial(self._consider, placed, arms)
        insert = routine(partial(consider, buffer.insert))
        self._search_listed(search, buffer, consider, insert)
        if len(layout.pairs.swept):
            broad_phase = SweepAndPrune(layout.pairs, placed, bodies.frames.movable.__getitem__, layout.max_contacts)
            search.among_swept(broad_phase, insert)
            buffer.overflow.add((), broad_phase.overflow)
        flag(self._data.world, buffer.overflow[()], Error.CONTACT_OVERFLOW)
        routine(partial(buffer.inherit, self._data.contacts))(self._data.world.contacts[()])

    def attraction(self, a: Array, b: Array) -> Any:
        """The gap within which adhesion acts between two shapes."""
        reaches = self._materials.attraction
        return jnp.maximum(reaches[a], reaches[b]) if self._layout.materials.attraction.any() else 0.0

    def adhere(self, actuators: Actuators) -> None:
        actuators.adhere(self.buffer, lambda key: self.attraction(*shapes_of(key)) + _SKIN)

    def _place_shapes(self) -> tuple[Table[PlacedShape], Table]:
        """Also returns each shape's arm from its body's centre."""
        layout, bodies, body_of, h = self._layout, self._bodies, self._body_of, self._bodies.h
        count, vector, real = len(layout.shape_body), Table.field(3), Table.field()
        placed = Table.empty(
            count, PlacedShape(vector, Table.field(3, 3), vector, real, real, real, real, Table.field(6))
        )
        arms, is_round = Table.empty(count, vector), Table.constant(np.isin(layout.shape_kind, ROUND))

        def place(s: Array) -> None:
            shape, frame = self._data.shapes[s], bodies.frames[body_of[s]]
            offset, size = rotate(frame.pose.rotation, shape.position), shape.size
            arm = arms[s] = offset - frame.center
            radius = jnp.where(is_round[s], size.sum(), norm(size))
            twists = jnp.stack([frame.twist, frame.twist + self._trees.change[body_of[s]]])
            speed = (norm(point_velocity(twists, arm)) + radius * norm(twists[:, 3:])).max()
            margin = shape.margin + self._materials.reach[s]
            reach = margin + h * (_SPECULATIVE_STEPS * speed + _SPECULATIVE_SPEED / 2) + _SKIN / 2
            reach += 0 if bodies.gait is None else bodies.gait.reach[body_of[s]]
            # An impact at one end can whip the other round. That must not take it through anything unseen.
            thickness = jnp.where(is_round[s], size[0], size.min())
            whip = jnp.clip(_WHIP * h * speed - 2 * thickness, 0, 2 * (radius - thickness))
            axes, motion = axes_of(multiply(frame.pose.rotation, shape.rotation)), h * shift_twist(frame.twist, arm)
            placed[s] = PlacedShape(
                frame.pose.position + offset, axes, size, radius, reach + whip, whip, shape.margin, motion
            )

        each(layout.pairs.shapes, place, parallel=True)
        return placed, arms

    def _consider(self, placed: Table, arms: Table, add: Callable, pair: Pair, point: Point) -> None:
        """Make a contact of a point, if it could be reached in this step."""
        frames, change, gait, h = self._bodies.frames, self._trees.change, self._bodies.gait, self._bodies.h
        first, second = pair.shape_a, pair.shape_b
        a, b, center = self._body_of[first], self._body_of[second], placed.center[first]
        material = PairMaterial(self._layout, self._materials, self._data, pair)
        position, normal, gap, shift = point
        position -= normal * jnp.maximum(-gap / 2 - placed.radius[first], 0)  # A longer arm would swamp float32.
        arm_a, arm_b = arms[first] + position, arms[second] + (center - placed.center[second]) + position + shift
        velocity = point_velocity(frames.twist[a], arm_a) - point_velocity(frames.twist[b], arm_b)
        approach = -dot(normal, velocity)
        gain = -dot(normal, point_velocity(change[a], arm_a) - point_velocity(change[b], arm_b))
        gap = gap - material.margin()
        travel = h * jnp.maximum(approach + jnp.maximum(gain, 0), 0)
        whipped = placed.whip[first] + placed.whip[second]
        walking: Any = False
        stride: Any = 0
        if gait is not None:
            walking, stride = gait.walking[a] | gait.walking[b], gait.reach[a] + gait.reach[b]

        stride += self.attraction(first, second)

        def insert() -> None:
            slop = jnp.minimum(_SLOP, 0.02 * placed.radius[first])
            restitution = jnp.where(walking, 0, material.restitution())
            rigid, slip, yielding = least_speeds(gap, position_noise(center), slop, h), velocity, None
            speeds, (hits, delay) = jnp.stack(rigid), _impact(gap, approach, gain, h)
            if self._layout.is_soft:
                softness = material.softness()
                *soft, yielding = soft_speeds(gap, -approach, rigid, softness, h)
                # Friction stops a slip at the same pace, however short the part of the step in which they overlap.
                kept = jnp.where(softness > 0, decay(h / jnp.maximum(softness, 1e-4 * h)) ** 2, 0)
                speeds, slip = jnp.stack(soft), velocity - (velocity + normal * approach) * kept
            speeds = when(
                restitution > 0, lambda own: _bounce(own, hits, gap, approach, gain, delay, restitution, h), speeds
            )
            # With one end left inside, the other could take the middle of a thin, fast shape through.
            speeds = jnp.where((whipped > 0) & (gap < -slop), jnp.maximum(speeds, jnp.stack([-1e9, -gap / h])), speeds)
            friction = jnp.where(walking, 0, material.friction())
            # Friction will act on each body's surface, and not halfway across the gap that is still open.
            back = normal * jnp.where(hits & (friction > 0), jnp.maximum(gap, 0) / 2, 0)
            slip += cross(frames.twist[a][3:] + frames.twist[b][3:], back)
            lift = None if yielding is None else friction * yielding
            ends = key_of(first, second), a, b, gap < travel, arm_a + back, arm_b - back
            spin_friction = jnp.where(walking, 0, material.spin_friction())
            contact = Contact(*ends, normal, slip, gap, friction, speeds, spin_friction, delay, lift, None)
            add(soften(contact) if self._layout.cone else contact)

        def soften(rigid: Contact) -> Contact:
            """Until it overlaps it has no force, and is only kept from passing through."""
            assert self._layout.cone
            (solref, solimp), weight = material.solref_and_solimp(), material.inverse_weight(self._bodies, a, b)
            law = soft_law(solref, solimp, weight, gap, -approach, h)
            compliance = cone_compliance(law.compliance, rigid.friction, self._layout.cone)
            thickness = jnp.where(placed.size[first] > 0, placed.size[first], np.inf).min()
            least = jnp.where(gap < 0, law.least_speed, -(gap + thickness) / h)
            soft = rigid._replace(
                velocity=velocity - (velocity + normal * approach) * law.kept,
                arm_a=arm_a,
                arm_b=arm_b,
                least_speeds=jnp.stack([least, least]),
                delay=0 * gap,
                lift=jnp.where(gap < 0, rigid.friction, 0),
                compliance=compliance,
            )
            rigid = rigid._replace(lift=0 * gap if rigid.lift is None else rigid.lift, compliance=0 * compliance)
            return jax.tree.map(partial(jnp.where, (solref[0] != 0) & jnp.logical_not(walking)), soft, rigid)

        when(gap < _SPECULATIVE_STEPS * travel + _SPECULATIVE_SPEED * h + _SKIN + stride + whipped, insert)


@jax.jit
def _impact(gap: Array, approach: Array, gain: Array, h: Array) -> tuple[Array, Array]:
    """Whether a contact hits within the step, and the part of the step that passes until then.

    Forces add `gain` to the approach over the whole step. A body that is no faster than two steps' worth of force
    makes it is at rest, and does not hit.
    """
    gap, travel = jnp.maximum(gap, 0), h * (approach + gain)
    hits = (approach > 2 * jnp.abs(gain) + _LEAST_BOUNCE_SPEED) & (gap < travel)
    return hits, jnp.where(hits, ratio(gap, h * (approach + gain * (1 + ratio(gap, travel)) / 2)), 0)


@jax.jit
def _bounce(
    speeds: Array, hits: Array, gap: Array, approach: Array, gain: Array, before: Array, restitution: Array, h: Array
) -> Array:
    """The least speeds of a contact that hits, from the time of impact and the speed saved before it.

    The `gain` up to the impact is reflected, and the rest is not. A twist is the mean over its step, so `approach`
    is half a step old, and the speed that lasts is that at mid-step.

    A contact that is opening may be driven shut by the bounce of another. To stop it dead would add energy, so it may
    close as fast as its restitution says (Moreau, 1988).
    """
    rebound = restitution * (approach + gain * (before + 0.5))
    lasting, leaving = rebound + gain * (before - 0.5), rebound - gain * (1 - before) / 2
    bounced = jnp.stack([jnp.maximum(lasting, 0), jnp.maximum(leaving, 0) * (1 - before) - jnp.maximum(gap, 0) / h])
    opening = approach < -(2 * jnp.abs(gain) + _LEAST_BOUNCE_SPEED)
    allowed = jnp.where(opening, jnp.minimum(speeds[0], restitution * approach), speeds[0])
    return jnp.where(hits, bounced, jnp.stack([allowed, speeds[1]]))
