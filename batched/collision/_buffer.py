"""A bounded list of one step's contacts, which keeps the deepest and hands impulses on to the next step."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import dot

_LONGEST_CHAIN = 24
_MOST_UNHASHED = 128  # Slots. A robot fills few of them, and a look at each is then the faster way.


class ContactBuffer:
    """`row` describes a contact. It has a `gap`, and `pair` and `arm_a` for its warm start.

    If it is speculative, it also says whether it is `closing`: it would touch in this step. If it has an `adhesion`,
    that pull is part of the impulse that is stored, and not of the one that is solved for.
    """

    def __init__(self, capacity: int, row: Any, can_overflow: bool) -> None:
        self.capacity, self.can_overflow, self.fields = capacity, can_overflow, row
        self.contacts, self._adheres = Table.empty(capacity, row), getattr(row, "adhesion", None) is not None
        self.impulse = Table.empty(capacity, Table.field(3))  # On A, in world axes.
        self.angular_impulse = Table.empty(capacity, Table.field(3))
        self.count = Table.zeros((), Table.field(dtype=int))
        self.overflow = Table.zeros((), Table.field(dtype=bool))

    def each(self, body: Callable[[Array], None]) -> None:
        each(self.capacity, body, limit=self.count[()], parallel=True)

    def insert(self, contact: Any) -> None:
        """Add a contact. In a full buffer the shallowest one is lost, which is an overflow if it would have touched."""
        count, contacts = self.count[()], self.contacts

        def make_room(_: Array) -> Array:
            def shallower(i: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
                other = contacts[i]
                found = i, other.gap, getattr(other, "closing", True)
                return tuple(jnp.where(other.gap > best[1], new, old) for new, old in zip(found, best, strict=True))

            slot, _, closing = each(
                self.capacity, shallower, (count, contact.gap, getattr(contact, "closing", np.True_))
            )
            self.overflow.add((), closing)
            return slot

        def store() -> None:
            contacts[slot] = contact

        slot = when(count == self.capacity, make_room, count, rare=True) if self.can_overflow else count
        when(slot < self.capacity, store)
        self.count[()] = jnp.minimum(count + 1, self.capacity)

    def store(self, stored: Table, count: Table) -> None:
        """For the next step to `inherit`. `stored` must have their impulses already."""

        def store_contact(slot: Array) -> None:
            contact, impulse = self.contacts[slot], stored.impulse[slot]
            if self._adheres:
                impulse = stored.impulse[slot] = impulse - contact.normal * contact.adhesion
                stored.adhesion[slot] = contact.adhesion
            places[slot] = (
                contact.pair,
                contact.arm_a,
                contact.normal,
                contact.gap,
                dot(impulse, impulse) > 0,
                self.angular_impulse[slot],
            )

        places = Table.join(stored.pair, stored.arm, stored.normal, stored.gap, stored.loaded, stored.angular_impulse)
        self.each(store_contact)
        count[()] = self.count[()]

    def inherit(self, previous: Table, count: Array) -> None:
        """Give each earlier impulse to the nearest contact of the same pair.

        The pair is the key, and not the touching features, so a box keeps its support when its manifold is renumbered.
        """
        impulses = Table.join(self.impulse, self.angular_impulse)
        earlier = Table.join(
            previous.loaded, previous.pair, previous.arm, Table.join(previous.impulse, previous.angular_impulse)
        )

        def start(slot: Array) -> None:
            contact = self.contacts[slot]
            impulses[slot] = contact.normal * contact.adhesion if self._adheres else 0, 0

        self.each(start)
        each_candidate = self._each_slot if self.capacity <= _MOST_UNHASHED else self._hashed()

        def hand_on(old: Array) -> None:
            loaded, pair, arm, impulse = earlier[old]  # At once, since a GPU would wait for each in turn.

            def compare(
                slot: Array, other_pair: Array, other_arm: Array, best: tuple[Array, Array]
            ) -> tuple[Array, Array]:
                distance = dot(other_arm - arm, other_arm - arm)
                wins = (other_pair == pair) & (distance < best[1])
                return jnp.where(wins, slot, best[0]), jnp.where(wins, distance, best[1])

            def add_to_nearest() -> None:
                best = each_candidate(pair, compare, (jnp.int32(-1), jnp.full((), 1e30, arm.dtype)))[0]
                when(best >= 0, lambda: impulses.add(best, impulse))

            when(loaded, add_to_nearest)

        each(self.capacity, hand_on, limit=count, parallel=True)

    def _each_slot(self, pair: Array, body: Callable, carry: Any) -> Any:
        count, contacts = self.count[()], self.contacts

        def visit(slot: Array, carry: Any) -> Any:
            return body(slot, jnp.where(slot < count, contacts.pair[slot], -1), contacts.arm_a[slot], carry)

        return each(self.capacity, visit, carry, limit=count, masked=False)

    def _hashed(self) -> Callable:
        """Like `_each_slot`, for those whose pairs share a bucket."""
        buckets, index = 1 << self.capacity.bit_length(), Table.field(dtype=int)
        heads = Table.zeros(buckets, index)
        lengths = Table.zeros(buckets, index)
        following = Table.empty(self.capacity, index)

        def enter(slot: Array) -> None:
            bucket = self.contacts.pair[slot] & (buckets - 1)
            following[slot] = heads.exchange(bucket, slot)
            lengths.add(bucket, 1)

        def each_in_bucket(pair: Array, body: Callable, carry: Any) -> Any:
            def visit(_: Array, state: tuple[Array, Any]) -> tuple[Array, Any]:
                *contact, after = Table.join(self.contacts.pair, self.contacts.arm_a, following)[state[0]]
                return after, body(state[0], *contact, state[1])

            head, length = Table.join(heads, lengths)[pair & (buckets - 1)]
            return each(_LONGEST_CHAIN, visit, (head, carry), limit=length)[1]

        self.each(enter)
        return each_in_bucket
