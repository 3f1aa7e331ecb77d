"""Solve trees of links directly, by the articulated-body method (Featherstone, 1983), one free rate at a time.

The unknowns are the changes of twist over the step, each at its body's centre. For a body with free rates k:

    up:    g_k = S_k · f + τ_k        f ← f - U_k g_k         U_k = I S_k / D_k,  D_k = S_k · I S_k + soft_k
    down:  r_k = g_k / D_k - U_k · V  V ← V + S_k r_k         starting from V = X V_parent + bias

I is the articulated inertia, and f the impulse on the body and everything below it. A locked rate costs nothing.
A body that is not linked to its parent is a root, with V = W f. An immovable body is a root with W = 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, clear, each, routine, when
from jointwise.spatial import (
    Frame,
    Pose,
    dot,
    invert_symmetric,
    joined,
    matvec,
    outer,
    ratio,
    shift_inertia,
    shift_response,
    shift_twist,
    shift_wrench,
)

from ._layout import Forest
from ._links import Links, axis_of

# Solves a body's own rows, given its change of twist. Returns the new change, the impulse added, and whether any was.
Visit = Callable[[Array, Array], tuple[Array, Array, Any]]

# A parent is split by half its branches. That converges, since no row's response is all through the parent.
_LEAST_SPLIT = 1.5


class _Rate(NamedTuple):
    motion: Array  # S
    drag: Array  # U
    ease: Array  # 1 / D
    recoil: Array  # How the twist above the rate answers an impulse on it, negated.
    response: Array  # How the rate itself answers, with the whole tree attached.


class Trees:
    """`inertia` starts as each body's own, 6 x 6. `links` is None in a scene without joints.

    No impulse turns a root that is `upright`. With `by_levels`, bodies of one depth are solved side by side. Branches
    then miss each other's impulses until the next sweep, so each takes its parent as lighter than it is.
    """

    def __init__(
        self,
        forest: Forest,
        links: Links | None,
        frames: Table[Frame],
        inertia: Table,
        upright: Table | None,
        by_levels: bool,
    ) -> None:
        self._upright, self.by_levels, self._jointed = upright, by_levels, forest.order[forest.link[forest.order] >= 0]
        rows, six, real = len(forest.order) + 1, Table.field(6), Table.field()
        self.forest, self.links, self.frames, self.inertia = forest, links, frames, inertia
        self.parent, self.link, self.sign = map(Table.constant, (forest.parent, forest.link, forest.sign))
        self.linked = Table.zeros(rows, Table.field(dtype=bool))
        self.response = Table.empty(rows, Table.field(6, 6, symmetric=True))  # W: twist per impulse, tree and all.
        self.change = Table.empty(rows, six)  # V
        self.unsent = Table.empty(rows, six)  # The part of f that has not gone up yet. A root keeps all of it.
        self.applied = Table.empty(rows, six)  # Every impulse on the body but those of its tree's links.
        self.cleared = Table.zeros((), Table.field(dtype=bool))
        self._offset = Table.empty(rows, Table.field(3))  # From the parent's centre.
        self._bias = Table.empty(rows, six)
        usual = np.zeros((rows, 6), bool)
        if links:
            usual[self._jointed] = links.usual_axes[forest.link[self._jointed]]
        self._rates = Table.empty((rows, 6), _Rate(six, six, real, six, real), usual)
        self._own = Table.empty((rows, 6), real, usual)  # g / D
        self._pending = Table.empty((rows, 6), real, usual)  # The part of τ that has not gone up yet.
        self.send_all, self.receive_all = routine(self._send_all), routine(self._receive_all)
        self._update_bias = routine(self._follow_aim)

    def each_linked(self, body: Callable[[Array], None]) -> None:
        """In no order."""
        each(self._jointed, lambda b: when(self.linked[b], lambda: body(b)), parallel=True)

    def downwards(self, body: Callable[[Array], None]) -> None:
        """Each linked body, after its parent."""
        self._in_order(self._jointed, lambda b: when(self.linked[b], lambda: body(b)))

    def upwards(self, body: Callable[[Array], None]) -> None:
        """Each linked body, before its parent."""
        self._in_order(self._jointed, lambda b: when(self.linked[b], lambda: body(b)), reverse=True)

    def connect(self) -> None:
        """Find which links are in the trees."""

        def connect_body(b: Array) -> None:
            assert self.links
            j = self.link[b]
            self.linked[b] = self.links.in_tree[j] = self.links.active[j] & self.frames.movable[b]

        each(self._jointed, connect_body, parallel=True)

    def load(self, b: Array | int, impulse: Array | float) -> None:
        """Set a body's first impulse. Every body needs one, and the world too, before `factor`."""
        self.unsent[b], self.applied[b] = impulse, impulse

    def factor(self) -> None:
        """Work out the articulated inertias, and then how each body and rate answers an impulse.

        On the way, it applies each link's springs, actuators, warm starts and aim.
        """
        self.upwards(self._fold_into_parent)

        def respond_as_root(b: Array) -> None:
            def invert() -> None:
                inertia = self.inertia[b]
                if self._upright is not None:
                    inertia = jnp.where(self._upright[b] & (np.maximum(*np.indices((6, 6))) >= 3), 0, inertia)
                self.response[b] = invert_symmetric(inertia)

            def hold() -> None:
                self.response[b], self.change[b] = 0, 0

            when(self.frames.movable[b], invert)
            when(~self.frames.movable[b], hold)

        each(len(self.linked), lambda b: when(~self.linked[b], lambda: respond_as_root(b)), parallel=True)
        self.downwards(self._respond)

    def clear(self) -> None:
        """Forget all impulses and aims. `reload_links` brings back those that `factor` applied."""
        clear(Table.join(self.unsent, self.applied, self._own, self._pending, self._bias))
        self.cleared[()] = True

    def reload_links(self) -> None:
        def reload(b: Array) -> None:
            assert self.links
            self.links.each_free(self.link[b], partial(self._load_rate, b))
            self._update_bias(b)

        self.each_linked(reload)

    def push(self, body: Array, impulse: Array) -> None:
        Table.join(self.unsent, self.applied).add(body, (impulse, impulse))

    def push_torque(self, body: Array, impulse: Array) -> None:
        """From a loop over the bodies."""
        wrench = joined(jnp.zeros_like(impulse), impulse)
        Table.join(self.unsent, self.applied).add(body, (wrench, wrench), alone=True)

    def follow(self, j: Array) -> None:
        """Take in a link's new `aim`."""
        assert self.links
        child = np.zeros(self.links.count, int)
        child[self.forest.link[self._jointed]] = self._jointed
        when(self.links.in_tree[j], lambda: self._update_bias(Table.constant(child)[j]))

    def descend(self, twist: Array, visit: Visit) -> None:
        """The first half of a sweep by levels, in which a row sees those above it. `send_all` is the second."""

        def enter(b: Array) -> None:
            self.change[b], impulse, _ = visit(b, self._pulled_down(b, self.change[self.parent[b]], twist))
            self.unsent.add(b, impulse, alone=True)

        self._in_order(self.forest.order, enter)

    def tour(self, twist: Array, visit: Visit) -> None:
        """One Gauss-Seidel sweep, depth first, in which every row sees all that the earlier ones did.

        It solves the rates' bounds, and visits each body while its twist is up to date. Each stop waits for the last,
        so it hands on the twist and the impulse in registers. `change` is stale afterwards, until `receive_all`.
        """
        (bodies, entering, more), parents, world = self.forest.tour.T, self.forest.parent, len(self.forest.parent)
        forks, handed = np.bincount(parents, minlength=world)[bodies] > 1, np.append(entering[1:] == 0, False)
        stops = Table.constant((bodies, entering == 1, more == 1, parents[bodies] == world, forks, handed))
        nothing = jnp.zeros(6, jnp.result_type(float))

        def stop(i: Array, carry: Array) -> Array:
            """The carry is a twist on the way into a body, and an impulse on the way out."""
            b, entering, more, top, forks, handed = stops[i]
            parent = self.parent[b]

            def enter(above: Array) -> Array:
                change, impulse, pushed = visit(b, self._pulled_down(b, when(top, lambda _: nothing, above), twist))
                when(forks, lambda: self.change.__setitem__(b, change))
                when(~handed, lambda: when(pushed, lambda: self.unsent.add(b, impulse)))
                return when(handed, lambda _: impulse, change)

            def leave(below: Array) -> Array:
                def keep(below: Array) -> Array:
                    self.unsent.add(b, below)
                    return nothing

                def move_parent(impulse: Array) -> Array:
                    change = self.change[parent] = self.change[parent] + matvec(self.response[parent], impulse)
                    return change

                impulse = when(self.linked[b], lambda below: self._sent_up(b, below + self.unsent[b]), below)
                impulse = when(~self.linked[b], keep, impulse)
                when(~handed, lambda: self.unsent.add(parent, impulse))
                return when(more, move_parent, impulse)

            carry = when(entering, enter, carry)
            return when(~entering, leave, carry) if self.links else carry

        each(len(stops), stop, nothing)

    def add_loads(self, momentum: Callable[[Array, Array], Array]) -> None:
        """Find each tree link's impulse from its subtree's change of momentum. This uses up `applied`."""

        def add_load(b: Array) -> None:
            assert self.links
            on_child = momentum(b, self.change[b]) - self.applied[b]
            on_parent = -shift_wrench(on_child, self._offset[b])
            self.applied.add(self.parent[b], on_parent)
            self.links.load[self.link[b]] = jnp.where(self.sign[b] > 0, on_child, on_parent)

        self.upwards(add_load)

    def reseat(self, poses: Table[Pose]) -> None:
        """Slide each body back onto its link, parents first. This cannot fail, however wide the gaps."""

        def reseat_body(b: Array) -> None:
            assert self.links
            poses.position.add(b, -self.sign[b] * self.links.gap(self.link[b], poses)[0], alone=True)

        self.downwards(reseat_body)

    def _in_order(self, bodies: np.ndarray, body: Callable[[Array], None], reverse: bool = False) -> None:
        if not self.by_levels or not len(bodies):
            # Bodies of one depth do not depend on each other, so a processor overlaps them, and a GPU shares them out.
            depths = self.forest.depth[bodies]
            sizes = np.unique(depths, return_counts=True)[1].tolist()
            each(bodies[np.argsort(depths, kind="stable")], body, reverse=reverse, groups=sizes)
            return
        rows = self.forest.levels(bodies)
        levels = Table.constant(rows)

        def level(row: Array) -> None:
            each(rows.shape[1], lambda i: when(levels[row, i] >= 0, lambda: body(levels[row, i])), parallel=True)

        each(len(rows), level, reverse=reverse)

    def _send_all(self) -> None:
        self.upwards(lambda b: self.unsent.add(self.parent[b], self._sent_up(b, self.unsent[b])))

    def _receive_all(self) -> None:
        """Bring every twist up to date with the impulses that were sent up."""

        def receive(b: Array) -> None:
            self.change[b] = self._pulled_down(b, self.change[self.parent[b]])

        self._in_order(self.forest.order, receive)

    def _each_free(self, b: Array, body: Callable, carry: Array, reverse: bool = False) -> Array:
        assert self.links
        return self.links.in_turn(self.link[b], body, carry, reverse)

    def _at_center(self, b: Array, relative: Array) -> Array:
        """A relative twist of the link's A at the anchor, as a twist of body `b` at its centre."""
        assert self.links
        geometry, j, sign = self.links.geometry, self.link[b], self.sign[b]
        return _signed_shift(relative, geometry.arm_a[j], geometry.arm_b[j], sign)

    def _fold_into_parent(self, b: Array) -> None:
        assert self.links
        j, axes, geometry = self.link[b], self.links.axes, self.links.geometry

        def release(k: Any, lower: Array) -> Array:
            inertia, motion = _whole(lower), self._at_center(b, axis_of(geometry.slides[j], geometry.turns[j], k))
            momentum = matvec(inertia, motion)
            ease = ratio(1, dot(motion, momentum) + axes.soft[j, k])
            drag = momentum * ease
            self._rates.motion[b, k], self._rates.drag[b, k], self._rates.ease[b, k] = motion, drag, ease
            self._own[b, k], axes.lag[j, k] = 0, axes.spring[j, k] * ease
            self._load_rate(b, k)
            return inertia - outer(drag, momentum)

        inertia = self.inertia[b] = _whole(self._each_free(b, release, self.inertia[b], reverse=True))
        offset = self._offset[b] = (geometry.arm_b[j] - geometry.arm_a[j]) * self.sign[b]
        bias = self._bias[b] = self._at_center(b, self.links.aim[j])
        self.unsent.add(self.parent[b], -shift_wrench(matvec(inertia, bias), offset))
        self.inertia.add(self.parent[b], shift_inertia(inertia, offset))

    def _load_rate(self, b: Array, k: Any) -> None:
        assert self.links
        axis = self.links.axes[self.link[b], k]
        warm = jnp.where(axis.iterated, self.links.state.impulse[self.link[b], k], 0)
        self._pending[b, k] = axis.push - axis.lag * axis.spring * axis.rate + warm

    def _respond(self, b: Array) -> None:
        def release(k: Any, lower: Array) -> Array:
            above, rate = _whole(lower), self._rates[b, k]
            recoil = matvec(above, rate.drag)
            response = rate.ease + dot(rate.drag, recoil)
            self._rates.recoil[b, k], self._rates.response[b, k] = recoil, response
            return above + outer(rate.motion, response * rate.motion - recoil) - outer(recoil, rate.motion)

        above = self.response[self.parent[b]]
        if self.by_levels:
            branches = np.bincount(self.forest.parent)[self.forest.parent]
            above = above * Table.constant(np.where(branches > 1, np.maximum(branches / 2, _LEAST_SPLIT), 1.0))[b]
        self.response[b] = self._each_free(b, release, shift_response(above, self._offset[b]))

    def _follow_aim(self, b: Array) -> None:
        assert self.links
        bias = self._at_center(b, self.links.aim[self.link[b]])
        self.unsent.add(self.parent[b], shift_wrench(matvec(self.inertia[b], self._bias[b] - bias), self._offset[b]))
        self._bias[b] = bias

    def _sent_up(self, b: Array, impulse: Array) -> Array:
        """What the parent gets of an impulse that includes all that was `unsent`."""

        def through(k: Array, impulse: Array) -> Array:
            rate = self._rates[b, k]
            taken = dot(rate.motion, impulse) + self._pending[b, k]
            self._own.add((b, k), taken * rate.ease, alone=True)
            self._pending[b, k] = 0
            return impulse - rate.drag * taken

        self.unsent[b] = 0
        return shift_wrench(self._each_free(b, through, impulse, reverse=True), self._offset[b])

    def _pulled_down(self, b: Array, of_parent: Array, twist: Array | None = None) -> Array:
        """A body's change of twist. `twist` says whose bounds to solve on the way: 0 the kept twist's, 1 the pose's."""
        links, j = self.links, self.link[b]

        def through(k: Array, above: Array) -> Array:
            assert links
            rate = self._rates[b, k]
            change = self._own[b, k] - dot(rate.drag, above)

            def bound(carry: tuple[Array, Array]) -> tuple[Array, Array]:
                assert twist is not None
                response = self._rates.response[b, k]
                added = self._pending[b, k] = links.bounded_impulse(j, k, change, response, twist)
                return above - self._rates.recoil[b, k] * added, change + response * added

            above, solved = when(twist is not None and links.axes.iterated[j, k], bound, (above, change))
            if twist is None:
                links.axes.change[j, k] = solved
            return above + rate.motion * solved

        def follow(above: Array) -> Array:
            return self._each_free(b, through, shift_twist(above, self._offset[b]) + self._bias[b])

        def lead(above: Array) -> Array:
            return when(
                self.frames.movable[b], lambda _: matvec(self.response[b], self.unsent[b]), jnp.zeros_like(above)
            )

        return when(~self.linked[b], lead, when(self.linked[b], follow, of_parent)) if links else lead(of_parent)


@jax.jit
def _whole(lower: Array) -> Array:
    """A symmetric matrix from its lower triangle, so that the rest is never computed."""
    return jnp.where(np.tri(len(lower), dtype=bool), lower, lower.T)


@jax.jit
def _signed_shift(relative: Array, arm_a: Array, arm_b: Array, sign: Array) -> Array:
    return shift_twist(relative, -jnp.where(sign > 0, arm_a, arm_b)) * sign
