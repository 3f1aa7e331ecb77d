"""Newton's method for the soft contacts that sweeps have not settled, as in MuJoCo (Todorov, 2014).

With the other rows' impulses held, let p be what the contacts add to z. Their impulses λ(v) are the slopes of a convex
cost, so the solution is the one p where

    g = p - Σ yᵀ λ(v) = 0        H = 1 + Σ yᵀ G y        G = -dλ/dv

Each iteration goes along -H⁻¹ g to where the cost is least. Their number grows far less with stiffness than sweeps do.
"""

from collections.abc import Callable
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import (
    LINE_TOLERANCE,
    MOST_LINE_STEPS,
    MOST_NEWTON_ITERATIONS,
    MOST_PROXIMAL_STEPS,
    NEWTON_TOLERANCE,
    RESPONSE_ROUNDING,
    SETTLED_SHARE,
)
from jointwise.fuse import Table, clear, each, repeat, routine, when
from jointwise.spatial import dot, matvec, ratio

from ..articulation import Articulation
from .rows import Rows, Unknowns
from .soft_impulses import SoftRow, soft_fields


class Problem(Protocol):
    """A contact has a block of three rows for its force, and perhaps one for its torque. The lists are by block."""

    blocks: list[tuple[Rows, Table]]  # Each one's y, and each slot's support there.
    is_pyramidal: bool

    def each(self, body: Callable[[Array, Array], None], wanted: Array) -> None: ...

    def impulses(self, slot: Array) -> list[Array]: ...

    def set_impulses(self, slot: Array, impulses: list[Array], live: Array) -> None: ...

    def soft_row(self, slot: Array) -> SoftRow: ...

    def is_unsettled(self, slot: Array, error: Array) -> Array:
        """Whether this error of the contact's velocity matters."""
        ...


class Newton:
    """No loop or branch is masked. A world that does not take part adds zeros."""

    def __init__(self, tree: Articulation, contacts: Problem, capacity: int, z: Unknowns) -> None:
        self._contacts, self._z = contacts, z
        self._count, self._whole, branch = tree.ground, tree.whole_support, tree.links.branch
        # Each link's place in a row, and the support from its branch on. H is kept only there, since it is symmetric.
        self._links = Table.constant((branch, tree.links.place, tree.whole_support >> branch << branch))
        self._hessian, (self._p, self._descent, self._step) = Rows(tree, tree.ground), map(Unknowns, [tree] * 3)
        size = 3 * len(contacts.blocks)
        self._rows = Table.empty(capacity, soft_fields(size, contacts.is_pyramidal))
        # Along each contact's directions: its change of speed so far, that by the step, and λ and G as last found.
        self._change, self._rate, self._impulse = (Table.empty(capacity, Table.field(size)) for _ in range(3))
        self._slope = Table.empty(capacity, Table.field(size, size, symmetric=True))
        self._sums, self._unsettled = Table.empty((), Table.field(2)), Table.empty((), Table.field(dtype=bool))

    def solve(self, wanted: Array) -> None:
        """If it does not converge, the impulses stay as they were."""
        repeat(MOST_PROXIMAL_STEPS, lambda _, wanted: (self._solve_softened(wanted),) * 2, wanted, masked=False)

    def _solve_softened(self, wanted: Array) -> Array:
        """Returns whether the softening has left an error that matters."""
        contacts = self._contacts

        def start(slot: Array, live: Array) -> None:
            self._rows[slot] = contacts.soft_row(slot)
            self._push(self._p, slot, contacts.impulses(slot), live)
            self._change[slot] = self._speeds(self._z, slot)
            self._impulse[slot], self._slope[slot] = self._rows[slot].law(self._change[slot])

        def iterate(number: Array, state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            error = jnp.where(state[1], self._find_descent(state[1]), state[0])
            live = state[1] & ((number == 0) | (error > NEWTON_TOLERANCE**2)) & (number < MOST_NEWTON_ITERATIONS)
            live &= when(live, routine(self._descend, "newton_step"), live, masked=False)
            return (error, live), live

        def finish(slot: Array, live: Array) -> None:
            impulses = self._rows[slot].to_world(self._impulse[slot])
            self._push(self._z, slot, list(map(jnp.subtract, impulses, contacts.impulses(slot))), live)
            contacts.set_impulses(slot, impulses, live)
            error = (contacts.soft_row(slot).speeds - self._rows.speeds[slot])[:3]
            self._unsettled.add((), live & contacts.is_unsettled(slot, error))

        self._p.table[0], self._unsettled[()] = 0, False
        contacts.each(start, wanted)
        error, _ = repeat(MOST_NEWTON_ITERATIONS + 1, iterate, (jnp.ones((), float), wanted), masked=False)
        contacts.each(finish, wanted & (error < SETTLED_SHARE**2))
        return self._unsettled[()]

    def _push(self, target: Unknowns, slot: Array, impulses: list[Array], live: Array) -> None:
        for (y, support), impulse in zip(self._contacts.blocks, impulses, strict=True):
            target.push(y, slot, support[slot], jnp.where(live, impulse, 0))

    def _speeds(self, source: Unknowns, slot: Array) -> Array:
        return self._rows[slot].from_world([source.speeds(y, slot, own[slot]) for y, own in self._contacts.blocks])

    def _find_descent(self, wanted: Array) -> Array:
        """-g. Returns its square, as a share of p's."""

        def add(slot: Array, live: Array) -> None:
            self._push(self._descent, slot, self._rows[slot].to_world(self._impulse[slot]), live)

        self._descent.table[0] = 0
        self._descent.push(self._p, 0, self._whole, -jnp.ones((), float))
        self._contacts.each(add, wanted)
        square = self._dot(self._descent, self._descent)
        return jnp.where(square < np.inf, ratio(square, square + self._dot(self._p, self._p)), 1)

    def _descend(self, wanted: Array) -> Array:
        """Returns whether it could. H is at least 1, so only rounding can make a step much longer than g."""

        def move(slot: Array, live: Array) -> None:
            self._change.add(slot, jnp.where(live, length * self._rate[slot], 0))

        clear(self._hessian.table)
        self._contacts.each(self._add_to_hessian, wanted)
        longest = 4 * self._dot(self._descent, self._descent)
        self._eliminate(wanted)
        wanted &= self._dot(self._step, self._step) <= longest
        self._step.table[0] = jnp.where(wanted, self._step.table[0], 0)
        self._contacts.each(lambda slot, _: self._rate.__setitem__(slot, self._speeds(self._step, slot)), wanted)
        length = self._search_line(wanted)
        self._p.push(self._step, 0, self._whole, length)
        self._contacts.each(move, wanted)
        return wanted

    def _add_to_hessian(self, slot: Array, live: Array) -> None:
        acts, blocks = live & (self._slope[slot][0, 0] > 0), self._contacts.blocks
        supports = [jnp.where(acts, support[slot], 0) for _, support in blocks]
        slope = jnp.where(acts, self._rows[slot].slope_in_world(self._slope[slot]), 0)

        def add_row(k: Array) -> None:
            branch, place, onward = self._links[k]
            has_link = [support & onward & -onward != 0 for support in supports]

            def add() -> None:
                column = [
                    jnp.where(has, y.table[slot, branch, place], 0)
                    for (y, _), has in zip(blocks, has_link, strict=True)
                ]
                weights = jnp.split(matvec(slope, jnp.concatenate(column))[:, None], len(blocks))
                for (y, _), support, own in zip(blocks, supports, weights, strict=True):
                    self._hessian.add(k, y, slot, support & onward, own)

            when(has_link[0], add, masked=False)

        when(acts, lambda: each(self._count, add_row), masked=False)

    def _eliminate(self, wanted: Array) -> None:
        """Solve H step = -g, by Gauss. It uses up both."""
        hessian, descent, pivots = self._hessian, self._descent.table, Table.empty(self._count, Table.field())

        def diagonal(k: Array) -> Array:
            return hessian.table[k, *self._links[k][:2]][0]

        def add_identity(k: Array) -> None:
            """And as much as rounding may take off a stiff pivot."""
            rounding = RESPONSE_ROUNDING * jnp.finfo(jnp.result_type(float)).eps * diagonal(k)
            hessian.table.add((k, *self._links[k][:2]), 1 + rounding)

        def forward(k: Array) -> None:
            branch, place, _ = self._links[k]
            inverse = pivots[k] = 1 / jnp.maximum(diagonal(k), 1)
            own = descent[0, branch, place] * inverse

            def below(n: Array) -> None:
                *at, onward = self._links[k + 1 + n]
                entry = hessian.table[k, *at]

                def subtract() -> None:
                    hessian.add(k + 1 + n, hessian, k, onward, -(entry * inverse)[None])
                    descent.add((0, *at), -entry * own)

                when(entry[0] != 0, subtract, masked=False)

            each(self._count, below, limit=self._count - 1 - k)

        def backward(k: Array) -> None:
            branch, place, onward = self._links[k]
            left = descent[0, branch, place] - self._step.speeds(hessian, k, onward)
            self._step.table[0, branch, place] = jnp.where(wanted, left * pivots[k], 0)

        each(self._count, add_identity, parallel=True)
        each(self._count, forward)
        self._step.table[0] = 0
        each(self._count, backward, reverse=True)

    def _search_line(self, wanted: Array) -> Array:
        """Newton's method again, within a bracket, for where the cost's slope along the step is zero."""
        along, square = self._dot(self._p, self._step), self._dot(self._step, self._step)

        def trial(_: Array, state: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
            length, guess, lower, upper, live = state
            length = jnp.where(live, guess, length)

            def add(slot: Array, live: Array) -> None:
                rate = self._rate[slot]
                impulse, slope = self._rows[slot].law(self._change[slot] + length * rate)
                self._impulse[slot] = jnp.where(live, impulse, self._impulse[slot])
                self._slope[slot] = jnp.where(live, slope, self._slope[slot])
                self._sums.add((), jnp.where(live, jnp.stack([-dot(impulse, rate), dot(rate, matvec(slope, rate))]), 0))

            self._sums[()] = jnp.stack([along + length * square, square])
            self._contacts.each(add, live)
            slope, curvature = self._sums[()]
            lower, upper = jnp.where(slope < 0, length, lower), jnp.where(slope < 0, upper, length)
            guess = length - ratio(slope, curvature)
            guess = jnp.where((guess >= lower) & (guess <= upper), guess, (lower + upper) / 2)
            goes_on = live & (jnp.abs(guess - length) > LINE_TOLERANCE * length)
            return (length, guess, lower, upper, goes_on), goes_on

        one = jnp.ones_like(square)
        return repeat(MOST_LINE_STEPS, trial, (one, one, 0 * one, np.inf * one, wanted), masked=False)[0]

    def _dot(self, a: Unknowns, b: Unknowns) -> Array:
        return a.speeds(b, 0, self._whole)[0]
