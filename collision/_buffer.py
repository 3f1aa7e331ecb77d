"""A bounded list of one step's contacts, which keeps the deepest and hands impulses on to the next step."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import dot

_LONGEST_CHAIN = 24


class ContactBuffer:
    """`row` describes a contact. It has at least `pair`, `gap`, `arm_a`, and `closing`: it would touch in this step."""

    def __init__(self, capacity: int, row: Any, can_overflow: bool, usual_count: int) -> None:
        self.capacity, self.can_overflow = capacity, can_overflow
        usual = np.arange(capacity) < usual_count
        self.contacts = Table.empty(capacity, row, usual)
        self.impulse = Table.empty(capacity, Table.field(3), usual)  # On A, in world axes.
        self.angular_impulse = Table.empty(capacity, Table.field(3), usual)
        self.count = Table.zeros((), Table.field(dtype=int))
        self.overflow = Table.zeros((), Table.field(dtype=bool))

    def each(self, body: Callable[[Array], None]) -> None:
        each(self.capacity, body, limit=self.count[()], parallel=True)

    def append(self, contact: Any) -> None:
        """Add a contact from a parallel loop. The count goes on beyond the capacity, and those contacts are lost."""
        slot = self.count.fetch_add((), 1)
        when(slot < self.capacity, lambda: self.contacts.__setitem__(slot, contact))

    def insert(self, contact: Any) -> None:
        """Add a contact. In a full buffer the shallowest one is lost, which is an overflow if it would have touched."""
        count, contacts = self.count[()], self.contacts

        def make_room(_: Array) -> Array:
            def shallower(i: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
                wins = contacts.gap[i] > best[1]
                return tuple(
                    jnp.where(wins, new, old)
                    for new, old in zip((i, contacts.gap[i], contacts.closing[i]), best, strict=True)
                )

            slot, _, closing = each(self.capacity, shallower, (count, contact.gap, contact.closing))
            self.overflow.add((), closing)
            return slot

        def store() -> None:
            contacts[slot] = contact

        slot = when(count == self.capacity, make_room, count, rare=True) if self.can_overflow else count
        when(slot < self.capacity, store)
        self.count[()] = jnp.minimum(count + 1, self.capacity)

    def inherit(self, previous: Table, count: Array) -> None:
        """Give each earlier impulse to the nearest contact of the same pair.

        The pair is the key, and not the touching features, so a box keeps its support when its manifold is renumbered.
        """
        buckets, index = 1 << self.capacity.bit_length(), Table.field(dtype=int)
        heads, lengths = Table.zeros(buckets, index), Table.zeros(buckets, index)
        impulses = Table.join(self.impulse, self.angular_impulse)
        following = Table.empty(self.capacity, index)

        def enter(slot: Array) -> None:
            bucket = self.contacts.pair[slot] & (buckets - 1)
            following[slot] = heads.exchange(bucket, slot)
            lengths.add(bucket, 1)
            self.impulse[slot] = self.angular_impulse[slot] = 0

        def hand_on(old: Array) -> None:
            pair, arm = previous.pair[old], previous.arm[old]

            def compare(_: Array, search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                slot, best, least = search
                other_pair, other_arm, after = Table.join(self.contacts.pair, self.contacts.arm_a, following)[slot]
                distance = dot(other_arm - arm, other_arm - arm)
                wins = (other_pair == pair) & (distance < least)
                return after, jnp.where(wins, slot, best), jnp.where(wins, distance, least)

            head, length = Table.join(heads, lengths)[pair & (buckets - 1)]
            start = head, jnp.int32(-1), jnp.full((), 1e30, arm.dtype)
            best = each(min(_LONGEST_CHAIN, self.capacity), compare, start, limit=length)[1]
            when(best >= 0, lambda: impulses.add(best, Table.join(previous.impulse, previous.angular_impulse)[old]))

        def hand_on_if_loaded(old: Array) -> None:
            when(previous.loaded[old], lambda: hand_on(old))

        self.each(enter)
        each(self.capacity, hand_on_if_loaded, limit=count, parallel=True)
