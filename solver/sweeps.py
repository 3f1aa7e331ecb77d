"""Run the sweeps of the iterated rows: contacts, limits, motors and loops."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision import ContactBuffer, Search
from jointwise.fuse import Table, each, repeat, when
from jointwise.joints import VELOCITY_PASS, Loops, Traversal, Trees
from jointwise.spatial import row_of

from .contact_solver import ContactSolver
from .layout import Layout


class Sweep(NamedTuple):
    """One sweep, and the parts that a schedule puts in order. Sweep 0 only takes in new impulses."""

    trees: Trees
    contacts: ContactSolver | None
    unsettled: Table  # Set by any row that wants more sweeps.
    number: Array
    phase: Array

    def solve_body(self, b: Array, of_parent: Array) -> tuple[Array, Array, Any]:
        """Solve a body's joint and its one-body contacts. Returns its change of twist, their impulse, and if any."""
        change = self.trees.outward(b, of_parent, self.phase)
        if not self.contacts:
            return change, jnp.zeros_like(change), False
        return self.contacts.one_body.solve(b, change, self.phase, self.unsettled)

    def has_two_body_rows(self) -> Array | bool:
        found = self.contacts is not None and self.contacts.has_two_body_rows()
        return found is not False and (self.number > 0) & found

    def solve_two_body(self) -> None:
        assert self.contacts
        self.contacts.two_body.solve(self.phase, self.unsettled, backwards=self.number % 2 == 0)

    def solve_two_body_in_turn(self) -> None:
        self.trees.outward_pass()
        self.solve_two_body()
        self.trees.inward_pass()


class Schedule(Traversal, Protocol):
    """The order of all that can be done in more than one. There are two: `DepthFirst` and `LevelParallel`."""

    def position_iterations(self, iterations: Array) -> Array: ...

    def search_listed(self, search: Search, buffer: ContactBuffer, consider: Callable, insert: Callable) -> None:
        """Put the listed pairs' contacts in the buffer. `insert` is `consider` with the buffer's own `insert`."""

    def contact_rows(self, layout: Layout, buffer: ContactBuffer, trees: Trees, h: Array) -> ContactSolver: ...

    def sweep(self, sweep: Sweep) -> None:
        """Solve every row of the trees and the contacts once, and leave no impulse that has not gone inward."""


# Sweeps go on, up to this many times their usual number, while piles, loops or bounces still change their speeds.
_MOST_EXTRA, _MOST_EXTRA_IN_PILES = 8, 32
_FULL_PILE = 100  # A pile with more contacts gets fewer sweeps in proportion, down to the lesser number.
_MOST_EXTRA_FOR_LIMITS = 4  # While a limit gives way, as when a light head bears a whole body.


def most_sweeps(layout: Layout, iterations: int) -> int:
    return 1 + iterations * (_MOST_EXTRA_IN_PILES if layout.can_pile else _MOST_EXTRA)


class Stage(NamedTuple):
    """Some sweeps, and then what is to be done with the twists that they give."""

    iterations: Any
    then: Callable[[], None] | None = None
    extra: int = 0  # While rows are unsettled it goes on, up to this many quarters of the most sweeps.
    phase: int = VELOCITY_PASS


class Solver:
    def __init__(
        self, schedule: Schedule, trees: Trees, contacts: ContactSolver | None, loops: Loops | None, most: Array
    ) -> None:
        self._schedule, self._trees, self._contacts, self._loops, self._most = schedule, trees, contacts, loops, most
        self._unsettled = Table.zeros((), Table.field(dtype=bool))

    def run(self, iterations: Array, stages: Sequence[Stage]) -> None:
        """The stages share one loop, so that XLA compiles only one copy of the sweep."""

        def run_stage(number: Array) -> None:
            rows = jnp.array([(one.iterations, one.extra, one.phase) for one in stages], np.int32)
            usual, extra, phase = row_of(rows, number)
            repeat(self._most, partial(self._sweep, usual, self._longest(iterations) * extra // 4, phase))
            self._trees.outward_pass()
            for i, stage in enumerate(stages):
                if stage.then:
                    when(number == i, stage.then, rare=True)

        each(len(stages), run_stage)

    def _longest(self, iterations: Array) -> Array:
        if not self._contacts or self._contacts.one_body.takes_all:
            return self._most - 1
        afforded = iterations * _MOST_EXTRA_IN_PILES * _FULL_PILE // jnp.maximum(self._contacts.two_body.count[()], 1)
        return jnp.clip(afforded, iterations * _MOST_EXTRA, self._most - 1)

    def _sweep(self, usual: Array, longest: Array, phase: Array, number: Array) -> Array:
        """Returns whether another is wanted."""
        trees, joints, loops = self._trees, self._trees.joints, self._loops
        self._unsettled[()] = False
        if joints:
            joints.limits_unsettled[()] = False
        self._schedule.sweep(Sweep(trees, self._contacts, self._unsettled, number, phase))
        if self._contacts:
            self._contacts.solve_spin_friction(phase, self._unsettled)
        if loops:
            loops.if_any(partial(loops.solve, phase, self._unsettled))
        yielding = (number < usual * _MOST_EXTRA_FOR_LIMITS) & joints.limits_unsettled[()] if joints else False
        return (number < usual) | yielding | ((number < longest) & self._unsettled[()])
