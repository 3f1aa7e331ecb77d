"""The rows of limits, motors and dry friction, on joints and on tendons."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import LIMIT_SLOP, REDUNDANT
from jointwise.fuse import Table, each, on_gpu, when
from jointwise.joints import (
    VELOCITY_PASS,
    Rules,
    Tendons,
    bounded_velocity,
    drive_of,
    limits,
    may_reach,
    nears_gimbal_lock,
    position_noise,
    soft_limits,
    yielding_share,
)
from jointwise.spatial import ratio, row_of

from ..articulation import BALL
from ..layout import Layout
from .equalities import Equalities
from .links import Impulses, Links
from .rows import Rows, Unknowns
from .structure import for_all

_BITS = 31
_LONGEST_RUN = 4  # Rows. The impulses of more would not stay in a processor's registers as they go inward.


class _Row(NamedTuple):
    velocity: Array  # With no change of z.
    response: Array
    mass: Array
    share: Array | None
    speeds: Array


def _response(rows: Rows, r: Array, support: Array, equalities: Equalities | None) -> tuple[Array, Array]:
    """Take the equalities into a row. Returns the matrix of its directions, and the speeds that they give each."""
    response = rows.dot(r, rows, r, support)
    if equalities is None:
        return response, jnp.zeros(rows.size, response.dtype)
    offsets, left = equalities.project(rows, r, support)[VELOCITY_PASS], rows.dot(r, rows, r, support)
    return jnp.where(np.eye(rows.size, dtype=bool) & ~(left > REDUNDANT * response), 0, left), offsets


def _runs_of(branches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row and the length of each run. Its rows are on one branch, and in one set."""
    places = np.arange(len(branches))
    parts = np.split(places, np.flatnonzero((np.diff(branches, prepend=-1) != 0) | (places % _BITS == 0)))[1:]
    runs = [run for part in parts for run in np.array_split(part, -(-len(part) // _LONGEST_RUN))]
    return np.array([run[0] for run in runs], int), np.array(list(map(len, runs)), int)


class JointBounds:
    """Any hinge's or slider's coordinate may have them. One that no world presses on costs a test in each sweep.

    Neighbouring rows read the same numbers, so a *run* of them is the directions of one y. A sweep reads z once for a
    run, and its rows then feel each other through their matrix of responses, with no wait for memory.
    """

    def __init__(
        self, layout: Layout, data: Table, rules: Rules, links: Links, equalities: Equalities | None, z: Unknowns
    ) -> None:
        tree, own, real, flag = links.tree, links.tree.links, Table.field(), Table.field(dtype=bool)
        self._data, self._rules, self._links, self._equalities, self._z = data, rules, links, equalities, z
        self._has_solrefs = "limit_solref" in data.joints
        chosen = np.flatnonzero(~own.floats & ((own.axis < 3) | (tree.as_built.turning[own.joint] != BALL)))
        joints, axes, self._count = own.joint[chosen], own.axis[chosen], len(chosen)
        self._own = Table.constant((chosen, joints, axes))
        self._members = Table.constant(layout.graph.member[joints, axes])
        self._impulse = Table.empty(self._count, real)
        share = real if self._has_solrefs else None
        self._rows = Table.empty(self._count, _Row(real, real, real, share, Table.field(2, 2)))
        # The rows that are wanted, and those that are driven, as bits. So a test waits for no load.
        self._sets = Table.zeros(-(-self._count // _BITS), (Table.field(dtype=int),) * 2)
        self._bits = Table.constant(1 << np.arange(_BITS))
        self._bit_of = Table.constant(1 << np.arange(self._count) % _BITS)
        firsts, lengths = _runs_of(own.branch[chosen])
        size, bits = int(lengths.max(initial=1)), (1 << lengths) - 1 << firsts % _BITS
        self._runs = Table.constant((firsts, lengths, firsts // _BITS, bits, tree.link_support[chosen[firsts]]))
        links_of = np.full((len(firsts), size), -1)
        links_of[np.arange(size) < lengths[:, None]] = chosen
        self._links_of = Table.constant(links_of)
        self._y = Rows(tree, len(firsts), size, None if equalities else links_of)
        self._responses = Table.empty(len(firsts), Table.field(size, size, symmetric=True))
        self.overrun = Table.zeros((), flag)  # Some rigid limit is giving way.

    def prepare(self) -> None:
        """Make the rows that are newly wanted, and apply their warm starts.

        A rigid limit gets one once the velocity as solved so far comes near it. That may follow an impact.
        """
        links, data, h = self._links, self._data, self._links.h
        is_soft = self._has_solrefs and not links.tree.rigid_limits

        def gaps_of(r: Array) -> Array:
            k, j, axis = self._own[r]
            rule, position = self._rules.dofs[j, axis], links.dofs.position[k]
            return jnp.stack([position - rule.lower, rule.upper - position])

        def note(had: Array, r: Array, bit: Array, sets: tuple[Array, Array]) -> tuple[Array, Array]:
            (k, j, axis), gaps = self._own[r], gaps_of(r)
            rule, last = self._rules.dofs[j, axis], data.joint_state.impulse[j, axis]
            if links.tree.rigid_limits:
                wanted = rule.driven | (last != 0) | may_reach(gaps, links.dofs.velocity[k] + links.dofs.change[k], h)
                self._impulse[r] = jnp.where(had & bit != 0, self._impulse[r], last)
            else:
                wanted = rule.driven | (gaps.min() < 0)
                self._impulse[r] = jnp.where(wanted, last, 0)
            return sets[0] | jnp.where(wanted, bit, 0), sets[1] | jnp.where(rule.driven, bit, 0)

        def build(r: Array, is_new: Array, response: Array, offset: Array) -> Array:
            """Returns the warm start that it has yet to apply."""
            (k, _, axis), gaps = self._own[r], gaps_of(r)
            dof, joint = links.dofs[k], data.joints[self._members[r]] if self._has_solrefs else None
            if is_soft:
                found = soft_limits(joint, gaps, dof.velocity, h)
            else:
                noise = jnp.where(axis < 3, position_noise(dof.position), 1e-6)
                found = limits(
                    joint, gaps, dof.velocity, noise, data.world.softness[()] if "softness" in data.world else None, h
                )
                self.overrun.add((), found.overrun & is_new)
            share = yielding_share(response, found.compliance)
            self._rows[r] = _Row(dof.velocity + offset, response, ratio(1, response), share, found.speeds)
            return jnp.where(is_new, self._impulse[r], 0)

        def note_set(i: Array) -> None:
            had = self._sets[i][0]
            wanted, _ = self._sets[i] = self._each_in_set(i, partial(note, had), (had, np.int32(0)))
            new[i] = wanted ^ had

        def build_run(n: Array) -> None:
            first, length, i, _, support = self._runs[n]
            links.whiten(self._y, n, support, lambda link: (0.0, (link == self._links_of[n]).astype(h.dtype)))
            responses, offsets = _response(self._y, n, support, self._equalities)
            self._responses[n] = responses
            found = jnp.stack([jnp.stack([responses[m, m], offsets[m]]) for m in range(len(offsets))])

            def build_row(m: Array, impulses: Array) -> Array:
                impulse = build(first + m, new[i] & self._bit_of[first + m] != 0, *row_of(found, m))
                return jnp.where(np.arange(len(impulses)) == m, impulse, impulses)

            impulses = each(len(offsets), build_row, jnp.zeros_like(offsets), limit=length, unroll=True)
            self._z.push(self._y, n, support, impulses)

        def build_if_new(n: Array) -> None:
            _, _, i, bits, _ = self._runs[n]
            when(new[i] & bits != 0, partial(build_run, n), masked=False)

        new = Table.empty(len(self._sets), Table.field(dtype=int))
        each(len(self._sets), note_set, unroll=True)
        each(len(self._runs), build_if_new, unroll=True)

    def sweep(self, phase: Any, live: Array) -> Array:
        """Returns whether any limit is giving way, and moved by more than its slop."""

        def sweep_run(n: Array, moved: Array) -> Array:
            _, _, i, bits, _ = self._runs[n]
            wanted, driven = (own & bits != 0 for own in self._sets[i])
            is_plain = on_gpu() & ~driven  # A GPU would wait for memory after each row's branch.
            for has_drives, chosen in ((False, live & wanted & is_plain), (True, live & wanted & ~is_plain)):
                moved = when(chosen, partial(self._solve_run, n, phase, has_drives, chosen), moved, masked=False)
            return moved

        h = self._links.h
        return self.overrun[()] & (each(len(self._runs), sweep_run, jnp.zeros_like(h), unroll=True) * h > LIMIT_SLOP)

    def _solve_run(self, n: Array, phase: Any, has_drives: bool, live: Array, moved: Array) -> Array:
        """`moved` is the most that a rigid limit has changed its speed."""
        (first, length, i, _, support), links = self._runs[n], self._links
        sets = self._sets[i]

        def solve(m: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
            (changes, impulses, moved), r = state, first + m
            (k, j, axis), row, old = self._own[r], self._rows[r], self._impulse[r]
            unforced = (row.velocity - row.response * old) + row_of(changes[:, None], m)[0]
            drive = partial(drive_of, self._rules, j, axis, links.dofs.velocity[k], links.h)
            speeds = jnp.where(phase == VELOCITY_PASS, row.speeds[0], row.speeds[1])
            wanted, driven = (own & self._bit_of[r] != 0 for own in sets)
            is_driven = has_drives and driven | on_gpu()
            velocity = bounded_velocity(unforced, row.response, drive, is_driven, speeds, row.share)
            new = self._impulse[r] = jnp.where(live & wanted, (velocity - unforced) * row.mass, old)
            return (
                changes + row_of(self._responses[n], m) * (new - old),
                jnp.where(np.arange(len(impulses)) == m, new - old, impulses),
                jnp.maximum(moved, jnp.abs(new - old) * row.response) if links.tree.rigid_limits else moved,
            )

        changes = self._z.speeds(self._y, n, support)
        start = changes, jnp.zeros_like(changes), moved
        _, impulses, moved = each(len(changes), solve, start, limit=length, unroll=True)
        self._z.push(self._y, n, support, impulses)
        return moved

    def _each_in_set(self, i: Array, body: Callable, carry: Any = None) -> Any:
        """Call `body(row, bit)`, with the carry if there is one."""
        count = min(self._count, _BITS)
        return each(
            count,
            lambda n, *carried: body(i * _BITS + n, self._bits[n], *carried),
            carry,
            limit=self._count - i * _BITS,
            unroll=True,
        )

    def must_turn_rigid(self) -> Array:
        """Whether some soft limits must, with the changes as solved so far. Only the general step has that rule."""
        tree, dofs = self._links.tree, self._links.dofs
        chosen = (tree.links.axis == 4) & (tree.links.joint >= 0) & (tree.as_built.turning[tree.links.joint] != BALL)

        def is_clear(k: Array) -> Array:
            j = self._links.own.joint[k]
            turning = [jnp.where(self._links.is_free(j, i), self._links.place(j, i), k) for i in range(3, 6)]
            rates = jnp.stack([dofs.velocity[i] + dofs.change[i] for i in turning])
            return ~nears_gimbal_lock(self._rules.dofs[j, 4], dofs.position[k], rates, self._links.h)

        return ~for_all(np.flatnonzero(chosen & self._has_solrefs), is_clear)

    def store(self) -> None:
        def store_row(r: Array) -> None:
            _, j, axis = self._own[r]
            self._data.joint_state.impulse[j, axis] = self._impulse[r]

        each(self._count, store_row, parallel=True, unroll=True)

    def apply(self, impulses: Impulses) -> None:
        each(self._count, lambda r: impulses.apply_to_link(self._own[r][0], self._impulse[r]), parallel=True)


class TendonBounds:
    def __init__(self, tendons: Tendons, links: Links, equalities: Equalities | None, z: Unknowns) -> None:
        chosen = np.flatnonzero(links.tree.as_built.bounded_tendons)
        self._tendons, self._equalities, self._z = tendons, equalities, z
        self._own, self._y = Table.constant((chosen, links.tree.tendon_support[chosen])), Rows(links.tree, len(chosen))
        self._rows = Table.empty(len(chosen), (Table.field(), Table.field()))

    def prepare(self, impulses: Impulses) -> None:
        def prepare_row(r: Array, t: Array, support: Array) -> None:
            self._tendons.pull(impulses, t, 1.0)
            impulses.whiten(self._y, r, support)
            response, offset = _response(self._y, r, support, self._equalities)
            self._rows[r] = response[0, 0], offset[0]
            self._z.push(self._y, r, support, self._tendons.bound_impulse[t])

        self._each(prepare_row, True)

    def sweep(self, phase: Any, live: Array) -> None:
        def solve(r: Array, t: Array, support: Array) -> None:
            response, offset = self._rows[r]
            change = offset + self._z.speeds(self._y, r, support)[0]
            self._z.push(self._y, r, support, self._tendons.bounded_impulse(t, change, response, phase))

        self._each(solve, live)

    def _each(self, body: Any, wanted: Any) -> None:
        def visit(r: Array) -> None:
            t, support = self._own[r]
            when(self._tendons.active[t] & self._tendons.bounded[t] & wanted, lambda: body(r, t, support))

        each(len(self._rows), visit)
