"""One Gauss-Seidel sweep over the trees, depth first, in which every row sees all that earlier ones did."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, routine, when
from jointwise.joints import Trees
from jointwise.spatial import matvec

from .contact_solver import ContactSolver


class Sweep(NamedTuple):
    """Sweep 0 only takes in new impulses."""

    trees: Trees
    contacts: ContactSolver | None
    unsettled: Table  # Set by any row that wants more sweeps.
    number: Array
    phase: Array

    def run(self) -> None:
        """Solve every row of the trees and the contacts once, and leave no impulse that has not gone inward."""
        found = self.contacts is not None and self.contacts.has_two_body_rows()
        when(found is not False and (self.number > 0) & found, routine(self._solve_two_body), rare=True)
        when(self.number > 0, routine(partial(_solve_trees, self)), rare=True)
        when(self.number == 0, self.trees.inward_pass, rare=True)

    def solve_body(self, b: Array, of_parent: Array) -> tuple[Array, Array, Any]:
        """Solve a body's joint and its one-body contacts. Returns its change of twist, their impulse, and if any."""
        change = self.trees.outward(b, of_parent, self.phase)
        if not self.contacts:
            return change, jnp.zeros_like(change), False
        return self.contacts.one_body.solve(b, change, self.phase, self.unsettled)

    def _solve_two_body(self) -> None:
        assert self.contacts
        self.trees.outward_pass()
        self.contacts.two_body.solve(self.phase, self.unsettled, backwards=self.number % 2 == 0)
        self.trees.inward_pass()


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
