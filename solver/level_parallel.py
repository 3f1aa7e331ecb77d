"""The level-parallel schedule, called "levels": Jacobi sweeps, in which all bodies of one depth are solved at once.

Branches miss each other's impulses until the next sweep, so each takes its parent as lighter than it is. Contacts
within one tree are solved at once too. That is too slow to settle a pile, so in a scene that can pile up, two-body
contacts still take turns.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision import ContactBuffer, Search
from jointwise.fuse import Table, each, routine, when
from jointwise.joints import Forest, Rules, Trees
from jointwise.spatial import wrench_at

from .contact_solver import ContactSolver
from .layout import Layout
from .one_body_rows import MOST_ONE_BODY_ROWS, OneBodyRows
from .sweeps import Sweep
from .two_body_rows import TwoBodyRows

_LEAST_SPLIT = 1.5  # A parent is split by half its branches. That converges, since no response is all through it.
_MOST_UNROLLED = 4  # One-body contacts of each body.
_MOST_PAIRS_AT_ONCE = 8192  # Their candidates take up to 2 MB in each world.
_ROW_COST = 16  # Of one more row of levels, in bodies.


class LevelParallel:
    """It suits XLA, which pays for every serial stage, and runs both sides of a branch."""

    branches = False

    def each_dof(self, rules: Rules, j: Array, body: Callable[[Any], None]) -> None:
        each(6, lambda k: when(rules.dofs.free[j, k], lambda: body(k)), parallel=True)

    def dofs_in_turn(self, rules: Rules, j: Array, body: Callable, carry: Any = None, reverse: bool = False) -> Any:
        """One trip for the angular ones, and another only if some joint of the level slides."""

        def if_free(k: Any, *carried: Any) -> Any:
            return when(rules.dofs.free[j, k], lambda *inner: body(k, *inner), *carried)

        def three(sliding: Array, *carried: Any) -> Any:
            return each(3, lambda i, *c: if_free(3 - 3 * sliding + i, *c), *carried, reverse=reverse, unroll=True)

        return each(2, three, carry, limit=1 + rules.dofs.free[j][:3].any(), reverse=not reverse)

    def by_depth(self, forest: Forest, bodies: np.ndarray, body: Callable[[Array], None], reverse: bool) -> None:
        if not len(bodies):
            return
        rows = _levels(bodies, forest.depth[bodies])
        levels = Table.constant(rows)

        def level(row: Array) -> None:
            each(rows.shape[1], lambda i: when(levels[row, i] >= 0, lambda: body(levels[row, i])), parallel=True)

        each(len(rows), level, reverse=reverse)

    def seen_by_child(self, forest: Forest, b: Array, response: Array) -> Array:
        branches = np.bincount(forest.parent)[forest.parent]
        return response * Table.constant(np.where(branches > 1, np.maximum(branches / 2, _LEAST_SPLIT), 1.0))[b]

    def position_iterations(self, iterations: Array) -> Array:
        return iterations

    def search_listed(self, search: Search, buffer: ContactBuffer, consider: Callable, insert: Callable) -> None:
        if not 0 < len(search.pairs.listed.points) <= _MOST_PAIRS_AT_ONCE:
            search.in_turn(insert)
            return
        report = search.at_once()
        report(partial(consider, buffer.append))
        if buffer.can_overflow:  # Only one at a time can they displace the shallowest.
            full = buffer.count[()] > buffer.capacity
            buffer.count[()] = jnp.where(full, 0, buffer.count[()])
            report(partial(consider, buffer.insert), only_if=full)

    def contact_rows(self, layout: Layout, buffer: ContactBuffer, trees: Trees, h: Array) -> ContactSolver:
        if layout.can_pile:
            return ContactSolver(OneBodyRows(layout, buffer, trees, h), TwoBodyRows(layout, buffer, trees, h))
        most = _MOST_UNROLLED if layout.solids_meet else MOST_ONE_BODY_ROWS
        one_body = OneBodyRows(layout, buffer, trees, h, most, unroll=True)
        return ContactSolver(one_body, _TwoBodyRowsAtOnce(layout, buffer, trees, h))

    def sweep(self, sweep: Sweep) -> None:
        trees, two_body = sweep.trees, sweep.has_two_body_rows()
        at_once = bool(sweep.contacts and sweep.contacts.two_body.at_once)

        def solve_trees() -> None:
            def enter(b: Array) -> None:
                trees.change[b], impulse, _ = sweep.solve_body(b, trees.change[trees.parent[b]])
                trees.bias_impulse.add(b, impulse, alone=True)

            self.by_depth(trees.forest, trees.forest.order, enter, False)

        when(not at_once and two_body, routine(sweep.solve_two_body_in_turn), rare=True)
        when(sweep.number > 0, routine(solve_trees), rare=True)
        when(at_once and two_body, routine(sweep.solve_two_body), rare=True)
        trees.inward_pass()


class _TwoBodyRowsAtOnce(TwoBodyRows):
    """Each tree's mass is split among its rows, and not among its touched bodies."""

    at_once = True

    def _in_order(self, solve: Callable[[Array], None], backwards: Array) -> None:
        self.each(solve)

    def _apply(self, i: Array, end: int, body: Array, impulse: Array, arm: Array) -> None:
        self._trees.bias_impulse.add(body, wrench_at(impulse, arm))


def _levels(bodies: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """The bodies in rows of one depth each, top first, padded with -1. A very wide level takes several rows."""
    sizes = np.bincount(depth)
    width = min(np.unique(sizes[sizes > 0]), key=lambda width: (-(-sizes // width)).sum() * (width + _ROW_COST))
    padded = [np.append(bodies[depth == level], [-1] * (-size % width)) for level, size in enumerate(sizes)]
    return np.concatenate(padded).astype(int).reshape(-1, width)
