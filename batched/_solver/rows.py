"""Contact rows, solved by projected Gauss-Seidel with a round friction cone.

A *grounded* row has one movable body. It is solved on the tour of that body's tree, and sees the whole
articulation. A *shared* row has two. It sees each body's own response, and the rest of their trees only in the
next sweep, so each tree's mass is split among its touched bodies (Tonge et al., 2012) to keep that stable.

In a sweep by levels, shared rows are solved all at once, with the mass split among the rows themselves. That is too
slow to settle a pile, so in a scene that can pile up they still take turns.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision._buffer import ContactBuffer
from jointwise.fuse import Table, each, routine, when
from jointwise.joints._bounds import SETTLED_SPEED
from jointwise.joints._trees import Trees
from jointwise.spatial import dot, matvec, norm, point_velocity, ratio, trace, vecmat, wrench_at

from .bodies import Gait
from .contacts import Contact
from .layout import Layout

_MOST_GROUNDED, _MOST_UNROLLED = 8, 4  # For each body. Any more are solved as shared rows.
_USUALLY_SHARED = 4  # Rows between the limbs of one robot.
_CROWD = 32  # Loose bodies.
_SETTLED_SHARE = 0.01  # Of a moving contact's speed. Only what is at rest needs solving to the last digit.
_SPLIT = 0.6  # Of a tree's touched bodies. Anything over a half converges.

# Where sweeps have not converged, the warm start acts as a spring, and a pile would rock on it for ever. So a contact
# that is opening gives up its warm start: half of it at the speed that this acceleration (m/s²) gives in one step.
_RELEASE, _PILE_RELEASE = 10.0, 1.0
_HELD_SPEED = 0.5  # m/s. In a pile, a loaded contact whose gap would close at less than this counts as closed.


class _Point(NamedTuple):
    normal: Array
    velocity: Array
    least_speeds: Array
    delay: Array
    lift: Array | None
    friction: Array
    normal_mass: Array
    tangent_mass: Array
    coupling: Array  # The velocity that a unit impulse along the normal gives.
    push: Array  # The impulse along the normal,
    grip: Array  # and across it.


class _Grounded(NamedTuple):
    slot: Array
    sign: Array  # -1 where the movable body is the contact's B.
    arm: Array
    point: _Point


class _Shared(NamedTuple):
    slot: Array
    separate: Array  # The bodies are in different trees.
    bodies: Array
    arms: Array
    responses: Array  # (2, 3, 6): each body's change of twist for a unit impulse along each world axis.
    point: _Point


class Rows:
    def __init__(self, layout: Layout, buffer: ContactBuffer, trees: Trees, gait: Table[Gait] | None, h: Array) -> None:
        self.buffer, self.trees, self.bodies, self._gait = buffer, trees, layout.bodies, gait
        self._contacts, self.h = Table.join(buffer.contacts, buffer.impulse), h
        most, solid = layout.most_body_contacts, layout.solids_meet
        self.at_once = layout.by_levels and not layout.can_pile
        room = _MOST_UNROLLED if self.at_once and solid else _MOST_GROUNDED
        self._room, self.can_share = min(most, room, buffer.capacity), solid or most > room
        is_loose = layout.forest.loose
        crowded = not layout.by_levels and is_loose.sum() >= _CROWD
        self._loose, self._jointed = np.flatnonzero(is_loose & crowded), np.append(~is_loose, False)

        index, vector, real = Table.field(dtype=int), Table.field(3), Table.field()
        lift = real if layout.is_soft else None
        point = _Point(vector, vector, Table.field(2), real, lift, real, real, real, vector, real, vector)
        usual = np.arange(self._room) < layout.usual_body_contacts[:, None]
        self._grounded = Table.empty((layout.bodies, self._room), _Grounded(index, real, vector, point), usual)
        self._grounded_count = Table.zeros(layout.bodies, index)
        ends_row = Table.field(2, dtype=int), Table.field(2, 3), Table.field(2, 3, 6)
        few = np.arange(buffer.capacity) < (layout.usual_contacts if layout.can_pile else _USUALLY_SHARED)
        self._shared = Table.empty(buffer.capacity, _Shared(index, Table.field(dtype=bool), *ends_row, point), few)
        self._in_tree = Table.empty((buffer.capacity, 2), Table.field(dtype=bool))
        self.shared_count = Table.zeros((), index)
        self._touched = Table.zeros(layout.bodies + 1, real)
        self.account = routine(self._account)

    def prepare(self) -> None:
        """Sort the contacts into rows, and apply their warm starts."""
        self.buffer.each(self._sort)
        self._each_grounded(self._prepare_grounded)
        if self.can_share:
            when(self.shared_count[()] > 0, self._prepare_shared, rare=True)

    def solve_grounded(self, twist: Array, unsettled: Table, b: Array, change: Array) -> tuple[Array, Array, Array]:
        """A `Visit`. A bounce counts as `unsettled`, since no later step can mend what its own leaves unsolved."""
        rows, count = self._grounded, self._grounded_count[b]

        def solve(k: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            arm = rows.arm[b, k]
            velocity = rows.point.velocity[b, k] + point_velocity(sums[0], arm)
            push = _pushed(rows.point[b, k], velocity, twist)

            def apply(sums: tuple[Array, Array]) -> tuple[Array, Array]:
                point = rows.point[b, k]
                grip, added = _gripped(point, velocity, push, twist)
                rows.point.push[b, k], rows.point.grip[b, k] = push, grip
                when(_bounces(point), lambda: unsettled.add((), _is_unsettled(rows.point[b, k], added)))
                impulse = wrench_at(added, arm)
                return sums[0] + matvec(self.trees.response[b], impulse), sums[1] + impulse

            return when((push > 0) | (rows.point.push[b, k] > 0), apply, sums)

        return *each(self._room, solve, (change, jnp.zeros_like(change)), limit=count, unroll=self.at_once), count > 0

    def solve_shared(self, twist: Array, unsettled: Table, backwards: Array) -> None:
        """Rows between separate trees count as `unsettled`.

        Sweeps go forwards and `backwards` in turn. In one order alone they favour a corner, and set stacks rocking.
        """

        def solve(i: Array) -> None:
            row, change = self._shared[i], self.trees.change
            (a, b), (arm_a, arm_b) = row.bodies, row.arms
            velocity = row.point.velocity + point_velocity(change[a], arm_a) - point_velocity(change[b], arm_b)
            push = _pushed(row.point, velocity, twist)

            def apply() -> None:
                grip, added = _gripped(self._shared.point[i], velocity, push, twist)
                self._shared.point.push[i], self._shared.point.grip[i] = push, grip
                for end, (body, arm, impulse) in enumerate([(a, arm_a, added), (b, arm_b, -added)]):
                    if self.at_once:
                        self.trees.unsent.add(body, wrench_at(impulse, arm))
                    else:
                        self._move(i, end, body, impulse, arm)
                when(
                    row.separate, lambda: unsettled.add((), _is_unsettled(self._shared.point[i], added, _SETTLED_SHARE))
                )

            when((push > 0) | (row.point.push > 0), apply)

        if self.at_once:
            self._each_shared(solve)
            return
        in_turn = partial(each, self.buffer.capacity, routine(solve), limit=self.shared_count[()])
        with self._loose_impulses():
            when(backwards, partial(in_turn, reverse=True), rare=True)
            when(~backwards, in_turn, rare=True)

    def store_impulses(self, impulses: Table) -> None:
        def store(slot: Array, point: _Point, sign: Array | float) -> None:
            impulses[slot] = _impulse(point) * sign

        def store_grounded(b: Array, k: Array) -> None:
            row = self._grounded[b, k]
            store(row.slot, row.point, row.sign)

        self._each_grounded(store_grounded)
        if self.can_share:
            self._each_shared(lambda i: store(self._shared.slot[i], self._shared.point[i], 1))

    def _move(self, i: Array, end: int, body: Array, impulse: Array, arm: Array) -> None:
        trees, moved = self.trees, vecmat(impulse, self._shared.responses[i, end])
        if not len(self._loose):
            Table.join(trees.unsent, trees.change).add(body, (wrench_at(impulse, arm), moved))
            return
        trees.change.add(body, moved)
        if self._jointed.any():
            when(self._in_tree[i, end], lambda: trees.unsent.add(body, wrench_at(impulse, arm)))

    @contextmanager
    def _loose_impulses(self) -> Iterator[None]:
        """Take each loose body's impulse from its change of twist over a sweep. That halves a row's writes."""
        trees = self.trees
        if not len(self._loose):
            yield
            return
        before = Table.empty(self.bodies, Table.field(6))
        each(self._loose, lambda b: before.__setitem__(b, trees.change[b]))
        yield
        each(self._loose, lambda b: trees.unsent.add(b, matvec(trees.inertia[b], trees.change[b] - before[b])))

    def _account(self, sign: Array) -> None:
        """Add the impulses as they stand to the trees' `applied`, or take them off. The sweeps leave that out."""

        def add_grounded(b: Array, k: Array) -> None:
            row = self._grounded[b, k]
            self.trees.applied.add(b, wrench_at(_impulse(row.point) * sign, row.arm), alone=True)

        def add_shared(i: Array) -> None:
            row = self._shared[i]
            for body, arm, own in zip(row.bodies, row.arms, (sign, -sign), strict=True):
                self.trees.applied.add(body, wrench_at(_impulse(row.point) * own, arm))

        self._each_grounded(add_grounded)
        if self.can_share:
            self._each_shared(add_shared)

    def _each_grounded(self, body: Callable[[Array, Array], None]) -> None:
        def each_own(b: Array) -> None:
            each(self._room, lambda k: body(b, k), limit=self._grounded_count[b], parallel=True)

        each(self.bodies, each_own, parallel=True)

    def _each_shared(self, body: Callable) -> None:
        each(self.buffer.capacity, body, limit=self.shared_count[()], parallel=True)

    def _sort(self, slot: Array) -> None:
        a, b, movable = self.buffer.contacts.body_a[slot], self.buffer.contacts.body_b[slot], self.trees.frames.movable
        moves_a, moves_b = (movable[a], movable[b]) if self.can_share else (jnp.bool(True), jnp.bool(False))
        if self._gait is not None and self.can_share:
            first, second = self._gait[a], self._gait[b]
            moves_a &= ~(first.firm & second.walking & ~second.firm)
            moves_b &= ~(second.firm & first.walking & ~first.firm)
        own = jnp.where(moves_a, a, b)
        count = self._grounded_count.fetch_add(own, moves_a != moves_b)
        grounded = (moves_a != moves_b) & (count < self._room)

        def ground() -> None:
            self._grounded.slot[own, count] = slot

        def share() -> None:
            self._shared.slot[self.shared_count.fetch_add((), 1)] = slot
            for body in (a, b):
                self._touched.add(body, 1)

        when(grounded, ground)
        if self.can_share:
            when(~grounded, share)

    def _prepare_grounded(self, b: Array, k: Array) -> None:
        slot, response = self._grounded.slot[b, k], self.trees.response[b]
        contact, impulse = self._contacts[slot]
        is_a = (contact.body_a == b) if self.can_share else True
        sign, arm = jnp.where(is_a, 1.0, -1.0), jnp.where(is_a, contact.arm_a, contact.arm_b)
        contact = contact._replace(normal=contact.normal * sign, velocity=contact.velocity * sign)
        point = _make_point(contact, _point_response(response, arm)[1], trace(response), impulse * sign, False, self.h)
        self._grounded[b, k] = _Grounded(slot, sign, arm, point)
        self.trees.unsent.add(b, wrench_at(_impulse(point), arm), alone=True)

    def _prepare_shared(self) -> None:
        trees, touched = self.trees, self._touched
        root = Table.empty(self.bodies + 1, Table.field(dtype=int))

        def within_tree(
            body: Callable,
        ) -> Callable[[Array], None]:
            return lambda b: when(trees.frames.movable[trees.parent[b]], lambda: body(b, trees.parent[b]))

        def start(b: Array) -> None:
            root[b] = b
            if not self.at_once:
                touched[b] = jnp.minimum(touched[b], 1)

        def spread(b: Array, parent: Array) -> None:
            touched[b], root[b] = touched[parent], root[parent]

        def prepare(i: Array) -> None:
            slot = self._shared.slot[i]
            contact, impulse = self._contacts[slot]

            def respond(end: Array, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                body, arm = (
                    jnp.where(end == 0, contact.body_a, contact.body_b),
                    jnp.where(end == 0, contact.arm_a, contact.arm_b),
                )
                response, count, own_root = Table.join(trees.response, touched, root)[body]
                response = response * jnp.maximum(_SPLIT * count, 1)
                self._shared.responses[i, end], at_point = _point_response(response, arm)
                self._shared.bodies[i, end], self._shared.arms[i, end] = body, arm
                if len(self._loose) and self._jointed.any():
                    self._in_tree[i, end] = Table.constant(self._jointed)[body]
                return sums[0] + at_point, sums[1] + trace(response), own_root - sums[2]

            zero = jnp.zeros_like(contact.gap)
            at_point, scale, roots = each(
                2, respond, (jnp.zeros((3, 3), zero.dtype), zero, jnp.int32(0)), unroll=self.at_once
            )
            point = self._shared.point[i] = _make_point(contact, at_point, scale, impulse, roots != 0, self.h)
            self._shared.separate[i] = roots != 0
            trees.unsent.add(contact.body_a, wrench_at(_impulse(point), contact.arm_a))
            trees.unsent.add(contact.body_b, wrench_at(-_impulse(point), contact.arm_b))

        each(self.bodies, start, parallel=True)
        trees.upwards(within_tree(lambda b, parent: touched.add(parent, touched[b])))
        trees.downwards(within_tree(spread))
        self._each_shared(prepare)


def _impulse(point: _Point) -> Array:
    return point.normal * point.push + point.grip


def _bounces(point: _Point) -> Array:
    """A soft contact also opens as it recovers from an overlap, but then it has no impact ahead."""
    opens = point.least_speeds[0] > 0
    return opens if point.lift is None else opens & (point.delay > 0)


def _is_unsettled(point: _Point, added: Array, share: float = 0) -> Array:
    """Whether an added impulse changes the contact's speed by much more than a `share` of it."""
    change, allowed = added * norm(point.coupling), point.velocity * share
    return dot(change, change) > dot(allowed, allowed) + SETTLED_SPEED**2


@jax.jit
def _point_response(response: Array, arm: Array) -> tuple[Array, Array]:
    """For a unit impulse at `arm` along each world axis: the body's twist, and the velocity of that point."""
    twists = point_velocity(response, arm).T
    return twists, point_velocity(twists, arm)


@jax.jit
def _make_point(
    contact: Contact, response: Array, scale: Array, impulse: Array, piled: Array | bool, h: Array
) -> _Point:
    """`response` is the point's velocity per impulse. A direction in which it cannot move gets no impulse."""
    normal, total = contact.normal, trace(response)
    response = jnp.where(np.tri(3, dtype=bool), response, response.T)
    least = 1e-5 * (total + scale)
    coupling = matvec(response, normal)
    along = dot(normal, coupling)
    # One mass serves both tangents, which keeps the cone round. It is within 20% of the softer tangent's.
    unit = ratio(1, total)
    scaled, scaled_coupling, across = (response * unit).ravel(), coupling * unit, total - along
    squares = dot(scaled, scaled) - 2 * dot(scaled_coupling, scaled_coupling) + jnp.square(along * unit)
    softer = jnp.clip(ratio(squares * total, across * unit), across / 2, across)
    opening, release = dot(normal, contact.velocity), h * jnp.where(piled, _PILE_RELEASE, _RELEASE)
    impulse = impulse * (release / (release + jnp.maximum(opening, 0)))
    push = jnp.where(along > least, jnp.maximum(dot(impulse, normal), 0), 0)
    grip = _within(impulse - normal * dot(impulse, normal), contact.friction * push)
    normal_mass, tangent_mass = [jnp.where(x > least, ratio(1, x), 0) for x in (along, softer)]
    kept, moving = contact.least_speeds
    speeds = jnp.stack([jnp.where(piled & (push > 0) & (kept > -_HELD_SPEED), jnp.maximum(kept, 0), kept), moving])
    return _Point(
        normal,
        contact.velocity,
        speeds,
        contact.delay,
        contact.lift,
        contact.friction,
        normal_mass,
        tangent_mass,
        coupling,
        push,
        grip,
    )


@jax.jit
def _within(grip: Array, most: Array) -> Array:
    size = norm(grip)
    return grip * jnp.where(size > most, ratio(most, size), most > 0)


@jax.jit
def _pushed(point: _Point, velocity: Array, twist: Array) -> Array:
    """The new impulse along the normal."""
    least, opening = jnp.where(twist == 0, *point.least_speeds), dot(point.normal, velocity)
    if point.lift is not None:
        least += point.lift * norm(velocity - point.normal * opening)
    return jnp.maximum(point.push + point.normal_mass * (least - opening), 0)


@jax.jit
def _gripped(point: _Point, velocity: Array, push: Array, twist: Array) -> tuple[Array, Array]:
    """The new impulse across the normal, and all that was added. `velocity` is from before the new `push`."""

    def across(vector: Array) -> Array:
        return vector - point.normal * dot(point.normal, vector)

    free_slip = point.velocity * jnp.where(twist == 0, 0, point.delay)  # Until it hits, nothing holds the pose back.
    # The push comes in last, so that the rest need not wait for it.
    grip, more = across(point.grip - point.tangent_mass * (velocity - free_slip)), push - point.push
    grip = _within(grip - across(point.coupling) * (point.tangent_mass * more), point.friction * push)
    return grip, grip + (point.normal * more - point.grip)
