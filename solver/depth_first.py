"""The depth-first schedule, called "tour": Gauss-Seidel sweeps, in which every row sees all that earlier ones did."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision import ContactBuffer, Search
from jointwise.fuse import Table, each, routine, when
from jointwise.joints import Forest, Rules, Trees
from jointwise.spatial import matvec

from .contact_solver import ContactSolver
from .layout import Layout
from .one_body_rows import OneBodyRows
from .sweeps import Sweep
from .two_body_rows import TwoBodyRows

_MANY_LOOSE = 32  # Bodies.


class DepthFirst:
    """It suits the fused backend, where a branch that no world takes costs nothing."""

    branches = True

    def each_dof(self, rules: Rules, j: Array, body: Callable[[Any], None]) -> None:
        self.dofs_in_turn(rules, j, body)

    def dofs_in_turn(self, rules: Rules, j: Array, body: Callable, carry: Any = None, reverse: bool = False) -> Any:
        """A hinge's comes first, and needs no loop."""

        def if_free(k: Any, *carried: Any) -> Any:
            return when(rules.dofs.free[j, k], lambda *inner: body(k, *inner), *carried)

        def others(*carried: Any) -> Any:
            return each((4, 5, 0, 1, 2), if_free, *carried, reverse=reverse)

        if reverse:
            return if_free(3, when(rules.joints.beyond_x[j], others, carry))
        return when(rules.joints.beyond_x[j], others, if_free(3, carry))

    def by_depth(self, forest: Forest, bodies: np.ndarray, body: Callable[[Array], None], reverse: bool) -> None:
        """Bodies of one depth do not depend on each other, so a processor overlaps them, and a GPU shares them out."""
        depths = forest.depth[bodies]
        sizes = np.unique(depths, return_counts=True)[1].tolist()
        each(bodies[np.argsort(depths, kind="stable")], body, reverse=reverse, groups=sizes)

    def seen_by_child(self, forest: Forest, b: Array, response: Array) -> Array:
        return response

    def position_iterations(self, iterations: Array) -> Array:
        return jnp.maximum(iterations // 2, 1)

    def search_listed(self, search: Search, buffer: ContactBuffer, consider: Callable, insert: Callable) -> None:
        search.in_turn(insert)

    def contact_rows(self, layout: Layout, buffer: ContactBuffer, trees: Trees, h: Array) -> ContactSolver:
        two_body = TwoBodyRows(layout, buffer, trees, h, many_loose=layout.forest.loose.sum() >= _MANY_LOOSE)
        return ContactSolver(OneBodyRows(layout, buffer, trees, h), two_body)

    def sweep(self, sweep: Sweep) -> None:
        when(sweep.has_two_body_rows(), routine(sweep.solve_two_body_in_turn), rare=True)
        when(sweep.number > 0, routine(partial(_solve_trees, sweep)), rare=True)
        when(sweep.number == 0, sweep.trees.inward_pass, rare=True)


def _solve_trees(sweep: Sweep) -> None:
    """Solve each body's limits, motors and one-body contacts while its twist is up to date.

    Each visit waits for the last, so it hands on the twist and the impulse in registers. `change` is stale afterwards,
    until an outward pass.
    """
    trees = sweep.trees
    (bodies, entering, more), parents, world = trees.forest.euler_tour.T, trees.forest.parent, len(trees.forest.parent)
    forks, handed = np.bincount(parents, minlength=world)[bodies] > 1, np.append(entering[1:] == 0, False)
    visits = Table.constant((bodies, entering == 1, more == 1, parents[bodies] == world, forks, handed))
    nothing = jnp.zeros(6, jnp.result_type(float))

    def visit(i: Array, carry: Array) -> Array:
        """The carry is a twist on the way into a body, and an impulse on the way out."""
        b, entering, more, top, forks, handed = visits[i]
        parent = trees.parent[b]

        def enter(above: Array) -> Array:
            change, impulse, touched = sweep.solve_body(b, when(top, lambda _: nothing, above))
            when(forks, lambda: trees.change.__setitem__(b, change))
            when(~handed, lambda: when(touched, lambda: trees.bias_impulse.add(b, impulse)))
            return when(handed, lambda _: impulse, change)

        def leave(below: Array) -> Array:
            def keep(below: Array) -> Array:
                trees.bias_impulse.add(b, below)
                return nothing

            def move_parent(impulse: Array) -> Array:
                change = trees.change[parent] = trees.change[parent] + matvec(trees.response[parent], impulse)
                return change

            impulse = when(trees.jointed[b], lambda below: trees.inward(b, below + trees.bias_impulse[b]), below)
            impulse = when(~trees.jointed[b], keep, impulse)
            when(~handed, lambda: trees.bias_impulse.add(parent, impulse))
            return when(more, move_parent, impulse)

        carry = when(entering, enter, carry)
        return when(~entering, leave, carry) if trees.joints else carry

    each(len(visits), visit, nothing)
