"""Keep characters on their floors, and take them up stairs, by the contacts that this step has found.

A contact is a *floor* if it is no steeper than the character can walk. A steeper one is a *stair* if a ray just beyond
it finds such a floor within the stair height, and otherwise a wall. The character gets the vertical speed that lands it
on the highest of these, and its weight presses along that contact's normal, so it neither slides nor bounces.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import NEAR_WALL, STAIR_CLEARANCE, STAIR_PROBE, STAIR_SPEED
from jointwise.collision import ContactBuffer, shapes_of
from jointwise.fuse import Table, each, when
from jointwise.joints import Trees
from jointwise.spatial import cosine_and_sine, cross, direction, dot, from_rotation_vector, joined, norm, ratio

from .bounds import Bounds
from .characters import Characters
from .layout import Layout
from .rays import Targets

_UP, _LEVEL = np.array([0, 0, 1], np.float32), np.array([1, 1, 0], np.float32)
_NONE = -1e30


class _Touch(NamedTuple):
    """A contact as the character sees it."""

    score: Array
    pair: Array
    other: Array
    normal: Array  # Towards the character.
    velocity: Array  # Of the character, relative to the other body.
    gap: Array
    point: Array  # On the other body, from the character's origin.


class Footing:
    def __init__(
        self,
        layout: Layout,
        data: Table,
        characters: Characters,
        bounds: Table[Bounds],
        buffer: ContactBuffer,
        trees: Trees,
    ) -> None:
        self.layout, self.data, self.characters, self.bounds = layout, data, characters, bounds
        self.buffer, self.trees, self.frames, self.h = buffer, trees, trees.frames, characters.h

    def find(self) -> None:
        self.characters.each_active(self._find)

    def _find(self, c: Array, b: Array) -> None:
        table, h, grounded = self.characters.table, self.h, self.characters.grounded[c]
        own, frame = table[c], self.frames[b]
        flat, feet = cosine_and_sine(own.max_slope)[0], self.bounds.lower[b][2]
        highest, fastest = own.max_stair_height + 2 * STAIR_CLEARANCE, STAIR_SPEED + norm(own.speeds)

        def as_stair(touch: _Touch) -> Array:
            approach = -dot(touch.normal, touch.velocity) - jnp.maximum(touch.gap, 0) / h
            meets = (approach > 1e-3) | ((touch.normal[2] > 0.1) & (touch.gap < NEAR_WALL))
            low = (touch.normal[2] < flat) & (touch.normal[2] > -0.3) & (touch.point[2] - feet <= highest)
            return jnp.where(grounded & meets & low, approach, _NONE)

        stair = self._best(b, as_stair)
        height = when(
            stair.score > _NONE, lambda _: self._stair_height(b, stair, feet, highest, flat), jnp.full_like(h, _NONE)
        )
        climbs = height > _NONE
        when(climbs & (height < 4 * STAIR_CLEARANCE), lambda: self._pass_over(stair.pair, flat))

        def stop_at_slope(touch: _Touch, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
            """Left to the solver, a run at a steep slope would turn into a run up it."""
            braking, touching = so_far
            steep = (touch.normal[2] > 0.05) & (touch.normal[2] < flat) & ~self.frames.movable[touch.other]
            steep &= ~(climbs & (touch.pair == stair.pair))
            level = touch.normal * _LEVEL
            excess = -dot(level, touch.velocity + braking) - jnp.maximum(touch.gap, 0) / h
            braking += level * jnp.where(steep, ratio(jnp.maximum(excess, 0), dot(level, level)), 0)
            return braking, touching | (steep & (touch.gap < NEAR_WALL))

        braking, on_slope = self._fold(b, stop_at_slope, (jnp.zeros_like(frame.center), jnp.bool(False)))

        def as_floor(touch: _Touch) -> Array:
            rise = _landing(touch, braking, h)
            within_reach = (rise >= 0) | (grounded & (touch.gap <= highest * touch.normal[2]))
            return jnp.where(
                (touch.normal[2] >= flat) & within_reach, jnp.maximum(rise, -fastest - touch.velocity[2]), _NONE
            )

        floor = self._best(b, as_floor)
        over = jnp.minimum((height + STAIR_CLEARANCE) / h, fastest) - stair.velocity[2]
        rise = jnp.maximum(jnp.minimum(_landing(stair, braking, h), over), -fastest - stair.velocity[2])
        stair = stair._replace(score=jnp.where(climbs, rise, _NONE))
        on_stair = stair.score > floor.score
        floor = _either(on_stair, stair, floor)
        found = floor.score > _NONE

        # A box that has just cleared a stair is not over it yet, and must not drop back.
        hovers = grounded & own.climbing & ~on_stair
        rise = jnp.where(found & (grounded | ~self.frames.movable[floor.other]), floor.score, 0)
        rise = jnp.where(hovers, jnp.maximum(rise, own.carried[2] - frame.twist[2] + h * own.gravity), rise)
        carried, turn_rate = self._ride(floor.other, frame.pose.position + feet * _UP)
        carried = jnp.where(found, carried, own.carried)
        weight = jnp.where(found, floor.normal * (h * own.gravity), 0)
        change = braking + (carried - own.carried) * _LEVEL * grounded + rise * _UP - weight
        self.trees.apply_impulse(b, joined(self.data.bodies.mass[b] * change, jnp.zeros_like(change)))
        self.frames.twist[b] = joined(frame.twist[:3], jnp.where(found, turn_rate, 0) * _UP)
        table.on_floor[c], table.sliding[c] = found | hovers, on_slope & ~found
        table.climbing[c] = on_stair & (stair.velocity[2] + stair.score > 0)
        table.carried[c], table.turn_rate[c] = carried, jnp.where(found, turn_rate, 0)

    def _fold(self, b: Array, visit: Callable[[_Touch, Any], Any], start: Any) -> Any:
        """`carry = visit(touch, carry)` for each of a body's contacts."""

        def if_own(slot: Array, carry: Any) -> Any:
            contact = self.buffer.contacts[slot]
            is_a = contact.body_a == b
            normal, velocity = (jnp.where(is_a, x, -x) for x in (contact.normal, contact.velocity))
            point = self.frames.center[b] + jnp.where(is_a, contact.arm_a, contact.arm_b) - normal * (contact.gap / 2)
            other = jnp.where(is_a, contact.body_b, contact.body_a)
            touch = _Touch(jnp.zeros_like(contact.gap), contact.pair, other, normal, velocity, contact.gap, point)
            return when(is_a | (contact.body_b == b), lambda carry: visit(touch, carry), carry)

        return each(self.buffer.capacity, if_own, start, limit=self.buffer.count[()])

    def _best(self, b: Array, score: Callable[[_Touch], Array]) -> _Touch:
        def better(touch: _Touch, best: _Touch) -> _Touch:
            touch = touch._replace(score=score(touch))
            return _either(touch.score > best.score, touch, best)

        zero, world = jnp.zeros(3, self.h.dtype), jnp.int32(self.layout.bodies)
        return self._fold(b, better, _Touch(zero[0] + _NONE, jnp.int32(-1), world, zero + _UP, zero, zero[0], zero))

    def _stair_height(self, b: Array, edge: _Touch, feet: Array, highest: Array, flat: Array) -> Array:
        """How far above the feet there is a floor just beyond an edge, or `_NONE`."""
        targets, origin = Targets(self.layout, self.data), self.frames.pose.position[b]
        shapes = shapes_of(edge.pair)
        shape = jnp.where(targets.body_of[shapes[0]] == b, shapes[1], shapes[0])
        # Leaning towards the shape's centre keeps the ray off its side.
        inward = direction((targets.solids.center[shape] - origin - edge.point) * _LEVEL, 0 * _UP)[0]
        beyond = (inward / 2 - direction(edge.normal * _LEVEL, 0 * _UP)[0]) * STAIR_PROBE
        start = origin + (edge.point + beyond) * _LEVEL + (feet + highest) * _UP
        hit = targets.cast(
            start, jnp.zeros_like(start) - _UP, highest + 4 * STAIR_CLEARANCE, targets.met_by(b), from_inside=True
        )
        return jnp.where((hit.shape >= 0) & (hit.normal[2] >= jnp.maximum(flat, 0.01)), highest - hit.distance, _NONE)

    def _pass_over(self, pair: Array, flat: Array) -> None:
        contacts = self.buffer.contacts

        def ignore(slot: Array) -> None:
            is_lip = (contacts.pair[slot] == pair) & (jnp.abs(contacts.normal[slot][2]) < flat)
            contacts.least_speeds[slot] = jnp.where(is_lip, -1e9, contacts.least_speeds[slot])

        self.buffer.each(ignore)

    def _ride(self, floor: Array, point: Array) -> tuple[Array, Array]:
        """The velocity that keeps a point on a body for one step, turns and all, and the body's rate of yaw."""
        frame = self.frames[floor]
        arm, spin = point - frame.pose.position - frame.center, frame.twist[3:]
        turn = from_rotation_vector(spin * jnp.minimum(self.h, ratio(1, norm(spin))))
        twice = 2 * cross(turn[1:], arm)
        return frame.twist[:3] + (turn[0] * twice + cross(turn[1:], twice)) / self.h, spin[2]


def _either(first: Array, a: _Touch, b: _Touch) -> _Touch:
    return jax.tree.map(lambda x, y: jnp.where(first, x, y), a, b)


@jax.jit
def _landing(touch: _Touch, change: Array, h: Array) -> Array:
    """What to add to the vertical speed for the contact to close in just this step."""
    approach = -dot(touch.normal, touch.velocity + change) - jnp.maximum(touch.gap, 0) / h
    return approach / jnp.maximum(touch.normal[2], 1e-6)
