"""Solve together the constraints that the trees leave out: loop joints, joints whose child is immovable, and tendons.

Unit impulses through the trees give the rows' mutual response, a Schur complement, which is solved directly. A
redundant row carries no load. The motors and pressed limits of the trees that a loop touches join in, since alone they
would see an open chain. A tendon that has only its limits or its friction closes no loop, just as a contact does not.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._tuning import BOUNDED_PASSES, LEAST_PIVOT, MOST_LEVERAGE, RESPONSE_ROUNDING, SETTLED_SPEED
from jointwise.fuse import Table, each, repeat, routine, when
from jointwise.spatial import dot, joined, ratio, shift_wrench

from ._islands import Islands, OneIsland
from ._joints import axis_of
from ._regularization import Regularization, regularization
from ._schur import SchurComplement
from ._tendons import Tendons
from ._trees import Trees

_LOOPS, _MOTORS, _LIMITS = range(3)  # The order in which rows get room. Only the first must have it.
_OF_TENDON = 6


class _Row(NamedTuple):
    joint: Array  # Or the tendon,
    axis: Array  # if this is `_OF_TENDON`.
    on_a: Array  # The wrench of a unit impulse, on the joint's body A.
    on_b: Array
    in_tree: Array  # It is a degree of freedom of a tree, which takes its impulses and knows its velocity.
    bounded: Array
    one_sided: Array  # Its only bounds are limits.
    exact: Array  # An equality: a locked axis, or a soft one.
    compliance: Array
    explicit: Array  # A soft row's impulse if its velocity did not change.
    impulse: Array
    counted: Array  # The part of the impulse that is in the joint's load already.
    scale: Array  # Its bodies' response in all directions.
    least_pivot: Array
    safe_pivot: Array


class Loops:
    """`bodies` is the table of `BodyArrays`."""

    def __init__(self, trees: Trees, tendons: Tendons | None, bodies: Table, has_islands: bool) -> None:
        capacity = trees.forest.loop_rows
        self.capacity, self.trees, self.tendons, self._bodies = capacity, trees, tendons, bodies
        self.joints: Any = trees.joints  # None in a scene whose only loops are spatial tendons.
        index, six, real, flag = Table.field(dtype=int), Table.field(6), Table.field(), Table.field(dtype=bool)
        self.count, self.overflow = Table.zeros((), index), Table.zeros((), flag)
        self._rows = Table.empty(capacity, _Row(index, index, six, six, *[flag] * 4, *[real] * 7))
        islands = self._islands = (Islands if has_islands else OneIsland)(capacity, self.count)
        self._schur = SchurComplement(islands)
        self._each_row = islands.each_row
        self._each_in_turn = islands.each_in_turn
        self._regularization = Table.empty(
            self.joints.count if self.joints else 1, Regularization(*[Table.field(2)] * 3)
        )
        self.mass = Table.zeros(len(trees.forest.root), Table.field(2))  # And inertia, that each tree's loops move.
        self.touched = Table.zeros(len(trees.forest.root), flag)  # For the root of each tree: whether it has a loop.
        self._measured, self._answer, self._added = (Table.empty(capacity, real) for _ in range(3))
        self._below = Table.zeros(len(trees.forest.root), flag)  # For each body: whether a row is on it or below it.
        self._passes = trees.passes(self._below.__getitem__)
        self._apply, self._measure = routine(self._apply_row), routine(self._measure_rows)

    def if_any(self, body: Callable[[], None]) -> None:
        when(self.count[()] > 0, body, rare=True)

    def prepare(self) -> None:
        """Gather the rows and factor their matrix. The trees must hold no impulse and no bias yet."""
        joints, trees, tendons = self.joints, self.trees, self.tendons
        in_tree, root = joints and joints.in_tree, Table.constant(trees.forest.root)
        looped = Table.zeros(len(root), Table.field(dtype=bool))

        def mark_ends(closes: Any, j: Array, *_: Array) -> None:
            for body in joints.ends[j]:
                mark(closes, body)

        def mark(closes: Any, body: Array, *_: Array) -> None:
            movable = trees.frames.movable[body]
            Table.join(self.touched, looped).add(root[body], (movable, movable & closes))
            self._below.add(body, True)

        def gather_tendon(t: Array) -> None:
            assert tendons
            wanted = ~tendons.is_explicit(t), tendons.bounded[t]
            tendons.each_term(t, partial(mark_ends, wanted[0]))
            tendons.each_wrench(t, partial(mark, wanted[0]))
            each(2, lambda n: when(jnp.where(n == 0, *wanted), lambda: add_tendon_row(t, n == 1)), parallel=True)

        def add_tendon_row(t: Array, bounded: Array) -> None:
            self._add_row(True, lambda i: self._set_tendon_row(i, t, bounded))

        def gather(kind: Array, j: Array) -> None:
            def gather_axis(k: Array, bounded: Array) -> None:
                rule = joints.dof_rules[j, k]
                acts = ~rule.free | (joints.dofs.diagonal[j, k] > 0) | joints.graph.actuated[j, k]
                helps = jnp.where(kind == _MOTORS, rule.driven, rule.bounded & ~rule.driven & joints.near_limit(j, k))

                def add_row() -> None:
                    mark_ends(False, j)
                    self._add_row(kind == _LOOPS, lambda i: self._set_row(i, j, k, bounded))

                when(jnp.where(kind == _LOOPS, jnp.where(bounded, rule.bounded, acts), bounded & helps), add_row)

            def gather_joint() -> None:
                when(kind == _LOOPS, lambda: mark_ends(True, j))
                each(12, lambda i: gather_axis(i // 2, i % 2 == 1), parallel=True)

            a, b = joints.ends[j]
            joins_in = in_tree[j] & (looped[root[a]] | looped[root[b]]) & joints.dof_rules.bounded[j].any()
            wanted = jnp.where(kind == _LOOPS, ~in_tree[j], joins_in)
            when(joints.active[j] & wanted, gather_joint)

        def regularize(j: Array) -> None:
            own = self._regularization[j] = regularization(joints, trees, self._bodies, j)
            for body in joints.ends[j]:
                self.mass.add(root[body], jnp.where(joints.frames.movable[body], own.mass, 0))

        def warm_start(i: Array) -> None:
            """A bound that the equalities leave nothing to move is not solved, so it must not keep an old impulse."""
            row = self._rows[i]

            def forget() -> None:
                self._rows.impulse[i] = 0
                self._by_kind(
                    row,
                    lambda: joints.state.impulse.__setitem__((row.joint, row.axis), 0),
                    lambda own: own.bound_impulse.__setitem__(row.joint, 0),
                )

            when(row.bounded & ~(self._schur.pivot(i) > row.least_pivot), forget)
            self._apply(i, self._rows.impulse[i])

        def factor() -> None:
            if tendons:
                tendons.each_with_rows(gather_tendon)
            if joints:
                joints.each_active(lambda j: when(~in_tree[j], lambda: regularize(j)))
                each(_LIMITS + 1, lambda kind: each(joints.count, lambda j: gather(kind, j), parallel=True))
            trees.upwards(lambda b: self._below.add(trees.parent[b], self._below[b]))
            trees.clear()
            self._islands.find(trees, self._each_body)
            self._islands.each_place(self._respond)
            self._each_row(self._pad_pivot)
            trees.clear()
            self._schur.eliminate(self._rows)
            self._each_row(warm_start)

        needed = Table.zeros((), Table.field(dtype=bool))
        if joints:
            joints.each_active(lambda j: needed.add((), ~in_tree[j]))
        if tendons:
            tendons.each_with_rows(lambda _: needed.add((), True))
        when(needed[()], factor, rare=True)

    def solve(self, phase: Array, unsettled: Table) -> None:
        """Close the loops, and leave no impulse that has not gone inward. Any error met counts as `unsettled`."""
        rows, joints, tendons, matrix = self._rows, self.joints, self.tendons, self._schur.matrix
        islands = self._islands

        def answer(i: Array) -> Array:
            return self._answer[islands.rank(i, islands.place(i))]

        def start(i: Array) -> None:
            self._answer[i], self._added[i] = 0, 0
            if tendons:
                locked = (rows.axis[i] == _OF_TENDON) & tendons.locked[rows.joint[i]]
                when(locked, lambda: self._measured.add(i, tendons.excess_velocity(rows.joint[i], phase)))

        def visit(stage: Array, i: Array, busy: Array) -> Array:
            row = rows[i]

            def close(_: Array) -> Array:
                error = self._measured[i] + row.compliance * (row.impulse - row.explicit)
                unsettled.add((), jnp.abs(error) > SETTLED_SPEED)
                return -error

            def bound(_: Array) -> Array:
                change = self._measured[i] + answer(i)
                give = self._give(i)
                change, response = change + give * (row.impulse + self._added[i]), self._schur.pivot(i) + give
                added = self._by_kind(
                    row,
                    lambda _: joints.bounded_impulse(row.joint, row.axis, change, response, phase),
                    lambda own, _: own.bounded_impulse(row.joint, change, response, phase),
                    change,
                )
                self._added.add(i, added)
                return added

            movable = row.bounded & (self._schur.pivot(i) > row.least_pivot)
            amount = when((stage == 0) & row.exact, close, jnp.zeros_like(row.explicit))
            amount = when((stage > 0) & movable, bound, amount)
            acts = jnp.where(stage == 0, row.exact, movable & ~(is_slack(i) & (amount == 0)))

            def respond(place: Array) -> None:
                self._answer.add(islands.rank(i, place), matrix[i, place] * amount)

            when(acts, lambda: each(self.capacity, respond, limit=islands.size(i), parallel=True))
            return busy | acts

        def is_slack(i: Array) -> Array:
            """A limit that is not pressed. Any other row may have a derivative where it has no impulse."""
            return rows.one_sided[i] & (rows.impulse[i] + self._added[i] == 0)

        def finish(i: Array) -> None:
            added = jnp.where(rows.exact[i], answer(i), self._added[i])
            when(~(is_slack(i) & (added == 0)), lambda: self._apply(i, added))
            rows.impulse.add(i, added)

        self._passes.outward()
        self._measure(np.True_)
        self._each_row(start)
        repeat(1 + BOUNDED_PASSES, lambda stage: self._each_in_turn(partial(visit, stage), np.False_) | (stage == 0))
        self._each_row(finish)
        self._passes.inward()

    def add_applied(self) -> None:
        """Add to the trees' `applied` what their joints' rows gave since `add_loads`. The sweeps leave that out."""

        def add(i: Array) -> None:
            row = self._rows[i]

            def on_bodies() -> None:
                for body, wrench in zip(self.joints.ends[row.joint], (row.on_a, row.on_b), strict=True):
                    self.trees.applied.add(body, wrench * (row.impulse - row.counted))

            when(bool(self.joints) and (row.axis != _OF_TENDON) & ~row.in_tree, on_bodies)

        self._each_row(add)

    def add_loads(self) -> None:
        """A tree has counted the impulses on its own degrees of freedom already."""
        joints = self.joints

        def add_load(i: Array) -> None:
            row = self._rows[i]
            impulse = row.impulse - row.counted

            def of_joint() -> None:
                when(~row.in_tree, lambda: joints.load.add(row.joint, row.on_a * impulse))
                joints.dofs.change[row.joint, row.axis] = self._measured[i]

            def of_term(j: Array, k: Array, slope: Array) -> None:
                when(~joints.is_tree_dof(j, k), lambda: joints.load.add(j, self._unit(j, k)[0] * slope * impulse))

            def of_tendon(tendons: Tendons) -> None:
                tendons.each_term(row.joint, of_term)
                tendons.load.add(row.joint, impulse)

            self._by_kind(row, of_joint, of_tendon)
            self._rows.counted[i] = row.impulse

        self._measure(np.True_)
        self._each_row(add_load)

    def drop_self_stress(self) -> None:
        """Rigid limits whose impulses together move nothing only push on each other, so they keep no warm start.

        In a jam those impulses would grow with every step, and fling the bodies once it ends.
        """
        rows, joints, matrix = self._rows, self.joints, self._schur.matrix
        pressed, work = (Table.zeros(self.capacity, Table.field()) for _ in range(2))

        def note(i: Array) -> None:
            row = rows[i]
            is_rigid = self._by_kind(
                row,
                lambda no: no | joints.has_rigid_limits(row.joint, row.axis),
                lambda own, no: no | own.has_rigid_limits(row.joint),
                jnp.bool(False),
            )
            pressed[i] = jnp.where(is_rigid, lax.stop_gradient(row.impulse), 0)

        def add_work(i: Array) -> None:
            """Beyond what rounding accounts for. The island's first row holds the sum."""
            first = self._islands.member(i, jnp.int32(0))
            work.add(first, pressed[i] ** 2 * (self._give(i) - rows.least_pivot[i]))
            self._islands.each_member(i, lambda j, p: work.add(first, pressed[i] * matrix[i, p] * pressed[j]))

        def drop(i: Array) -> None:
            row = rows[i]
            self._by_kind(
                row, lambda: joints.drop_warm_start(row.joint, row.axis), lambda own: own.drop_warm_start(row.joint)
            )

        def is_jammed(i: Array) -> Array:
            return (pressed[i] != 0) & (work[self._islands.member(i, jnp.int32(0))] <= 0)

        self._each_row(lambda i: when(rows.one_sided[i] & (rows.impulse[i] != 0), lambda: note(i)))
        self._each_row(lambda i: when(pressed[i] != 0, lambda: add_work(i)))
        self._each_row(lambda i: when(is_jammed(i), lambda: drop(i)))

    def _give(self, i: Array) -> Array:
        """The compliance of a bounded row whose pivot is less than is safe."""
        return jnp.maximum(self._rows.safe_pivot[i] - self._schur.pivot(i), 0)

    def _by_kind(self, row: _Row, of_joint: Callable, of_tendon: Callable, carry: Any = None) -> Any:
        """Call one or the other, with the carry if there is one. `of_tendon` gets the tendons first."""
        if not self.tendons:
            return when(True, of_joint, carry)
        carry = when(bool(self.joints) and row.axis != _OF_TENDON, of_joint, carry)
        return when(row.axis == _OF_TENDON, partial(of_tendon, self.tendons), carry)

    def _unit(self, j: Array, k: Array) -> tuple[Array, Array]:
        """The wrenches on A and on B of a unit impulse on one of a joint's axes."""
        geometry = self.joints.geometry[j]
        unit = axis_of(geometry.slides, geometry.duals, k)
        return shift_wrench(unit, geometry.arm_a), -shift_wrench(unit, geometry.arm_b)

    def _add_row(self, needed: Any, set_row: Callable[[Array], None]) -> None:
        i = self.count.fetch_add((), 1)
        self.overflow.add((), (i >= self.capacity) & needed)
        when(i < self.capacity, lambda: set_row(i))

    def _set_tendon_row(self, i: Array, t: Array, bounded: Array) -> None:
        assert self.tendons
        dof, soft = self.tendons.dofs[t], ~bounded & ~self.tendons.locked[t]
        explicit = jnp.where(soft, dof.explicit_impulse, 0)
        impulse = jnp.where(bounded, self.tendons.bound_impulse[t], explicit)
        exact, compliance = ~bounded & (~soft | (dof.diagonal > 0)), jnp.where(soft, ratio(1, dof.diagonal), 0)
        kind = False, bounded, bounded & self.tendons.is_frictionless(t), exact
        self._rows[i] = _Row(t, _OF_TENDON, 0, 0, *kind, compliance, explicit, impulse, 0, 0, 0, 0)  # type: ignore[arg-type]

    def _set_row(self, i: Array, j: Array, k: Array, bounded: Array) -> None:
        joints, response = self.joints, self.trees.response
        (a, b), geometry, dof = joints.ends[j], joints.geometry[j], joints.dofs[j, k]
        (on_a, on_b), soft = self._unit(j, k), joints.dof_rules.free[j, k] & ~bounded
        explicit = jnp.where(soft, dof.impulse - dof.spring * dof.velocity, 0)
        scale = _response_scale(response[a], geometry.arm_a, k) + _response_scale(response[b], geometry.arm_b, k)
        locked = ~joints.dof_rules.free[j, k]
        yielding, safe = (jnp.where(locked, jnp.where(k < 3, x[0], x[1]), 0) for x in self._regularization[j][:2])
        root = Table.constant(self.trees.forest.root)
        moved = self.mass[root[a]] + self.mass[root[b]]
        mass = jnp.where(k < 3, moved[0], moved[1])
        one_sided = bounded & ~joints.dof_rules.driven[j, k]
        safe = jnp.where(one_sided, ratio(MOST_LEVERAGE**-2, mass), safe)
        self._rows[i] = _Row(
            joint=j,
            axis=k,
            on_a=on_a,
            on_b=on_b,
            in_tree=joints.is_tree_dof(j, k),
            bounded=bounded,
            one_sided=one_sided,
            exact=~bounded & (~soft | (dof.diagonal > 0)),
            compliance=jnp.where(soft, ratio(1, dof.diagonal), yielding),
            explicit=explicit,
            impulse=jnp.where(bounded, joints.state.impulse[j, k], explicit),
            counted=jnp.zeros_like(explicit),
            scale=scale,
            least_pivot=jnp.zeros_like(scale),
            safe_pivot=safe,
        )
        joints.iterated[j, k] = False

    def _apply_row(self, i: Array, impulse: Array) -> None:
        def on_axis(apply: Callable, amount: Array, j: Array, k: Array, in_tree: Array, wrenches: Callable) -> None:
            def on_bodies() -> None:
                for body, wrench in zip(self.joints.ends[j], wrenches(), strict=True):
                    apply(body, wrench * amount)

            when(in_tree, lambda: self.trees.apply_to_dof(j, k, amount))
            when(~in_tree, on_bodies)

        def of_tendon(tendons: Tendons) -> None:
            tendons.each_term(
                row.joint, lambda j, k, s: on_axis(self.trees.apply_impulse, s * impulse, *self._axis_of_term(j, k))
            )
            tendons.each_wrench(row.joint, lambda body, wrench: self.trees.apply_impulse(body, wrench * impulse))

        row = self._rows[i]
        self._by_kind(row, lambda: on_axis(self.trees.bias_impulse.add, impulse, *self._axis_of_row(i)), of_tendon)

    def _axis_of_row(self, i: Array) -> tuple[Array, Array, Array, Callable]:
        """A joint, its axis, whether a tree has that, and a way to get its wrenches if not."""
        rows = self._rows
        return rows.joint[i], rows.axis[i], rows.in_tree[i], lambda: (rows.on_a[i], rows.on_b[i])

    def _axis_of_term(self, j: Array, k: Array) -> tuple[Array, Array, Array, Callable]:
        return j, k, self.joints.is_tree_dof(j, k), partial(self._unit, j, k)

    def _measure_rows(self, from_targets: Array) -> None:
        """Each row's change of velocity. The trees count theirs from their bias twists in any case."""
        joints, change = self.joints, self.trees.change

        def along(j: Array, k: Array, in_tree: Array, wrenches: Callable) -> Array:
            def of_bodies(zero: Array) -> Array:
                (a, b), (on_a, on_b) = joints.ends[j], wrenches()
                unit = joined(on_a[:3], jnp.where(k < 3, 0, on_a[3:]))  # At the anchor.
                target = when(from_targets, lambda _: dot(unit, joints.target[j]), zero)
                return dot(on_a, change[a]) + dot(on_b, change[b]) - target

            return when(
                ~in_tree, of_bodies, when(in_tree, lambda _: joints.dofs.change[j, k], jnp.zeros_like(joints.h))
            )

        def add_term(j: Array, k: Array, slope: Array, so_far: Array) -> Array:
            return so_far + slope * along(*self._axis_of_term(j, k))

        def add_wrench(body: Array, wrench: Array, so_far: Array) -> Array:
            return so_far + dot(wrench, change[body])

        def measure_tendon(tendons: Tendons, t: Array) -> None:
            of_terms = tendons.each_term(t, add_term, jnp.zeros_like(tendons.h))
            tendons.dofs.change[t] = tendons.each_wrench(t, add_wrench, of_terms)

        def measure(i: Array) -> None:
            row = self._rows[i]
            self._measured[i] = self._by_kind(
                row,
                lambda _: along(*self._axis_of_row(i)),
                lambda own, _: own.dofs.change[row.joint],
                jnp.zeros_like(row.explicit),
            )

        if self.tendons:  # By tendon and not by row, so that all worlds read the same joints.
            self.tendons.each_with_rows(partial(measure_tendon, self.tendons))
        self._each_row(measure)

    def _each_body(self, i: Array, visit: Callable, carry: Any) -> Any:
        def of_joint(j: Array, carry: Any) -> Any:
            a, b = self.joints.ends[j]
            return visit(b, visit(a, carry))

        def of_tendon(tendons: Tendons, carry: Any) -> Any:
            carry = tendons.each_term(row.joint, lambda j, k, slope, carry: of_joint(j, carry), carry)
            return tendons.each_wrench(row.joint, lambda body, wrench, carry: visit(body, carry), carry)

        row = self._rows[i]
        return self._by_kind(row, partial(of_joint, row.joint), of_tendon, carry)

    def _respond(self, place: Array) -> None:
        """One pass through the trees serves a row of every island."""
        islands = self._islands

        def keep(j: Array) -> None:
            self._schur.matrix[islands.member(j, place), islands.place(j)] = self._measured[j]

        islands.each_at(place, lambda i: self._apply(i, 1.0))
        self._passes.inward()
        self._passes.outward()
        self._passes.forget()
        self._measure(np.False_)
        self._each_row(lambda j: when(place < islands.size(j), partial(keep, j)))

    def _pad_pivot(self, i: Array) -> None:
        rows, own = self._rows, self._schur.pivot(i)
        # With its rounding error added, the matrix stays positive definite, so the sweeps cannot diverge.
        rounding = jnp.finfo(own.dtype).eps * (RESPONSE_ROUNDING * own + rows.scale[i])
        rows.least_pivot[i] = LEAST_PIVOT * rounding
        rows.safe_pivot[i] = jnp.where(rows.bounded[i], jnp.minimum(rows.safe_pivot[i], own), rows.safe_pivot[i])
        self._schur.matrix.add((i, self._islands.place(i)), rows.compliance[i] + rounding)


@jax.jit
def _response_scale(response: Array, arm: Array, k: Array) -> Array:
    """A body's response summed over all directions, in the units of a linear or an angular row."""
    diagonal = jnp.where(jnp.eye(6, dtype=bool), response, 0).sum(0)
    linear, angular, square = diagonal[:3].sum(), diagonal[3:].sum(), dot(arm, arm) + 1e-4
    return jnp.where(k < 3, linear + angular * square, angular + linear / square)
