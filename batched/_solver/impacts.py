"""Pass a bounce on from body to body, as in Newton's cradle.

Solved together, a row of touching balls would take a hit as one lump. So a bouncy contact that a hit drives shut, and
that bore little before, gives way in the velocity pass. It is a hit of its own in the next step, and the blow travels
one contact a step. The position pass still holds it, so nothing overlaps meanwhile.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jointwise._tuning import LEAST_BOUNCE_SPEED, PRELOAD
from jointwise.collision import ContactBuffer
from jointwise.fuse import Table, routine, when
from jointwise.joints import UNBOUNDED, VELOCITY_PASS
from jointwise.spatial import dot

from .bodies import PlacedBodies


class Impacts:
    def __init__(self, bodies: PlacedBodies) -> None:
        self._bodies = bodies
        self._blows = Table.zeros(bodies.count + 1, Table.field(3))  # The velocities at which each is hit.
        self.happen = Table.zeros((), Table.field(dtype=bool))

    def note(self, a: Array, b: Array, velocity: Array) -> None:
        """A bounce, in which B comes at A with this velocity."""
        for body, own in ((a, velocity), (b, -velocity)):
            self._blows.add(body, jnp.where(self._bodies.frames.movable[body], own, 0))
        self.happen[()] = True

    def pass_on(self, buffer: ContactBuffer, restitution: Callable[[Array], Array]) -> None:
        """The buffer must have its warm starts. `restitution` takes a pair's key."""
        bodies, contacts = self._bodies, buffer.contacts

        def give_way(slot: Array) -> None:
            contact = contacts[slot]
            a, b, speeds = contact.body_a, contact.body_b, contact.least_speeds
            driven = dot(self._blows[b] - self._blows[a], contact.normal)
            weight = bodies.inverse_mass(a) + bodies.inverse_mass(b)
            is_slack = dot(buffer.impulse[slot], contact.normal) * weight < PRELOAD * (driven - LEAST_BOUNCE_SPEED)

            yields, is_bouncy = is_slack & (driven > 0) & (speeds[VELOCITY_PASS] <= 0), restitution(contact.pair) > 0
            contacts.least_speeds[slot, VELOCITY_PASS] = jnp.where(
                yields & is_bouncy, -UNBOUNDED, speeds[VELOCITY_PASS]
            )
            # With its warm start, one that has just bounced would count as closed. To stop it dead would add energy.
            has_bounced = dot(contact.velocity, contact.normal) > LEAST_BOUNCE_SPEED
            buffer.impulse[slot] = jnp.where(is_bouncy & (yields | has_bounced), 0, buffer.impulse[slot])

        when(self.happen[()], routine(lambda: buffer.each(give_way), "pass_on"), rare=True)
