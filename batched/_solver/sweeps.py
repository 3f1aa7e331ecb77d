"""Run the sweeps of the iterated rows: contacts, limits, motors and loops."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import FULL_STACK, MOST_EXTRA, MOST_EXTRA_FOR_LIMITS, MOST_EXTRA_IN_STACKS
from jointwise.fuse import Table, each, repeat, routine, when
from jointwise.joints import VELOCITY_PASS, Loops, Trees
from jointwise.spatial import row_of

from .cars import Cars
from .contact_solver import ContactSolver
from .depth_first import Sweep
from .layout import Layout


def most_sweeps(layout: Layout, iterations: int) -> int:
    return 1 + iterations * (MOST_EXTRA_IN_STACKS if layout.can_stack else MOST_EXTRA)


def in_turn(*wanted: Any) -> Callable[[], None]:
    """Runs the passes that the scene has. Each is a function of its own in the kernel, so a profile shows its name."""

    def run() -> None:
        for one in filter(None, wanted):
            routine(one)()

    return run


class Stage(NamedTuple):
    """Some sweeps, and then what is to be done with the twists that they give."""

    iterations: Any
    then: Callable[[], None] | None = None
    extra: int = 0  # While rows are unsettled it goes on, up to this many quarters of the most sweeps.
    phase: int = VELOCITY_PASS


class Solver:
    def __init__(
        self, trees: Trees, contacts: ContactSolver | None, loops: Loops | None, cars: Cars | None, most: Array
    ) -> None:
        self._trees, self._contacts, self._loops, self._cars, self._most = trees, contacts, loops, cars, most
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
        afforded = iterations * MOST_EXTRA_IN_STACKS * FULL_STACK // jnp.maximum(self._contacts.two_body.count[()], 1)
        return jnp.clip(afforded, iterations * MOST_EXTRA, self._most - 1)

    def _sweep(self, usual: Array, longest: Array, phase: Array, number: Array) -> Array:
        """Returns whether another is wanted."""
        trees, joints, loops = self._trees, self._trees.joints, self._loops
        self._unsettled[()] = False
        if joints:
            joints.limits_unsettled[()] = False
        if self._cars:
            when((number > 0) & (phase == VELOCITY_PASS), partial(self._cars.solve, number, self._unsettled))
        Sweep(trees, self._contacts, self._unsettled, number, phase).run()
        if self._contacts:
            self._contacts.solve_spin_friction(phase, self._unsettled)
        if (contacts := self._contacts) and (contacts.can_stack or joints):
            # A sweep forwards and one backwards make one symmetric step. A large pile has too few to gain by it.
            is_due = (
                (number >= usual) & (number < longest) & (number % 2 == 0) & (contacts.two_body.count[()] <= FULL_STACK)
            )
            when(number == 0, contacts.extrapolation.forget)
            when(is_due & self._unsettled[()], routine(contacts.extrapolate), rare=True)
        if loops:
            loops.if_any(routine(partial(loops.solve, phase, self._unsettled), "solve_loops"))
        yielding = (number < usual * MOST_EXTRA_FOR_LIMITS) & joints.limits_unsettled[()] if joints else False
        return (number < usual) | yielding | ((number < longest) & self._unsettled[()])
