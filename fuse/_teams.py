"""Lower a program for a team of GPU threads that work on one world together.

All members follow the program's outer control flow. They share out the items of its loops, and the first member alone
runs what is serial. Within an item, whatever could clash with another item waits until the rest is done, and is then
run by one member at a time, in the order of the items. So every sum is made in the order that one thread would make
it, and a team gives that thread's result to the last bit.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ._arrays import boxed
from ._emit import Element, Value
from ._jax_internals import Block, value_of, variables
from ._lower import Lowering, loop_bounds
from ._primitives import (
    Column,
    Store,
    allocate_p,
    each_p,
    nested,
    read_by,
    routine_p,
    when_p,
    write_p,
    written_by,
)
from ._team_memory import Team, TeamMemory

Clashes = Callable[[Any], bool]


class TeamLowering(Lowering):
    """For code that all members run, with equal values. A barrier stands before and after every write."""

    @property
    def _team(self) -> Team:
        assert isinstance(self.module.memory, TeamMemory)
        return self.module.memory.team(self.code)

    @property
    def _alone(self) -> Lowering:
        return Lowering(self.module, self.code)

    def apply(self, equation: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
        if not written_by(equation):
            return self._alone.apply(equation, inputs)
        if equation.outvars or (not _is_shared_out(equation) and any(map(_is_shared_out, nested(equation)))):
            return super().apply(equation, inputs)
        team = self._team
        team.barrier()
        if equation.primitive is allocate_p:
            for column in equation.params["columns"]:
                team.clear(column)
        elif _is_shared_out(equation):
            self._share_out(equation, inputs)
        else:
            self.code.only_if(
                self.code.binary("eq", "i32", team.member, 0), lambda: self._alone.apply(equation, inputs)
            )
        team.barrier()
        return []

    def _share_out(self, equation: Any, inputs: list[np.ndarray]) -> None:
        code, team, body, loop = self.code, self._team, equation.params["body"], equation.params["loop"]
        (count, total), clashes = loop_bounds(code, equation, inputs), _clashes(equation)

        def trip(end: Element, first: Element) -> None:
            i = code.binary("add", "i32", first, team.member)
            item = code.binary("sub", "i32", code.binary("sub", "i32", total, 1), i) if loop.reverse else i
            item = Value(item.name, "i32", True)  # A copy, since the bound holds only where the member has an item.
            item.most = count - 1 if isinstance(count, int) else None
            self._run_item(code.binary("lt", "i32", i, end), team.mask, body, [*inputs[2:], boxed(item)], clashes)
            if any(map(clashes, body.equations)):
                team.barrier()

        def run_group(number: Element) -> None:
            first, end = self.module.memory.read(
                code, None, [Column(bounds.shape, bounds.dtype, constant=bounds)], [number]
            )[0]
            code.count_up(first, end, team.threads, partial(trip, end))
            team.barrier()

        if loop.groups:
            bounds = np.array(list(pairwise(np.cumsum([0, *loop.groups[:: -1 if loop.reverse else 1]]))), np.int32)
            code.count_up(0, len(bounds), 1, run_group)
        else:
            code.count_up(0, total, team.threads, partial(trip, total))

    def _run_item(self, wanted: Element, members: Element, body: Block, arguments: list[Any], clashes: Clashes) -> None:
        """Each of the `members` comes here, and those that have `wanted` run the body."""
        code, team, (at_once, in_turn) = self.code, self._team, _split(body, clashes)
        voters = team.ballot(members, wanted) if in_turn else members
        values = {v: boxed(x) for v, x in body.constants.items()} | dict(zip(body.arguments, arguments, strict=True))

        def inputs_of(equation: Any) -> list[np.ndarray]:
            return [boxed(value_of(atom, values)) for atom in equation.invars]

        def run(equations: Sequence[Any]) -> None:
            for equation in equations:
                values.update(zip(equation.outvars, self._alone.apply(equation, inputs_of(equation)), strict=True))

        def run_all() -> None:
            run(at_once)
            if _can_enter(in_turn):
                inner, given = in_turn[0], inputs_of(in_turn[0])
                condition = given.pop(0)[()] if inner.primitive is when_p else True
                self._run_item(condition, voters, inner.params["body"], given, clashes)
            elif in_turn:
                team.take_turns(voters, partial(run, in_turn))

        code.only_if(wanted, run_all)


def _is_shared_out(equation: Any) -> bool:
    """A serial loop is too, if its items start by testing whether they have anything to do, as a broad phase's do."""
    if equation.primitive is allocate_p:
        return equation.params["zeroed"]
    if equation.primitive is not each_p or equation.outvars or _is_single(equation):
        return False
    if _is_parallel(equation):
        return True
    if any(map(_is_parallel, nested(equation))):
        return False
    in_turn = _split(equation.params["body"], _clashes(equation))[1]
    return _can_enter(in_turn) and in_turn[0].primitive is when_p and _clashes(equation)(in_turn[0])


def _is_parallel(equation: Any) -> bool:
    return equation.primitive is each_p and (
        equation.params["loop"].parallel or max(equation.params["loop"].groups, default=1) > 1
    )


def _is_single(loop: Any) -> bool:
    return not variables(loop.invars[:1]) and value_of(loop.invars[0], {}) == 1


def _clashes(loop: Any) -> Clashes:
    """Whether an equation in a loop's body may depend on the order of the items."""
    if not _is_parallel(loop):
        written = written_by(loop)
        return lambda equation: not written.isdisjoint(read_by(equation) | written_by(equation))

    def sums(equation: Any) -> set[Column]:
        # Items can all raise one flag in any order.
        adds = (e for e in (equation, *nested(equation)) if e.primitive is write_p and e.params["add"] == Store.ADD)
        return {column for add in adds for column in add.params["columns"] if column.dtype != bool}

    counters = {column for column in sums(loop) if column.dtype.kind == "i"}  # What `fetch_add` reads.
    return lambda equation: bool(sums(equation)) or not counters.isdisjoint(read_by(equation))


def _split(body: Block, clashes: Clashes) -> tuple[list[Any], list[Any]]:
    """The equations that can run at once, and those that clash or must follow one that does."""
    at_once: list[Any] = []
    in_turn: list[Any] = []
    made, read, written = set[Any](), set[Column](), set[Column]()
    for equation in body.equations:
        reads, writes = read_by(equation), written_by(equation)
        follows = not made.isdisjoint(variables(equation.invars)) or (reads | writes) & written or writes & read
        if follows or clashes(equation):
            in_turn.append(equation)
            made.update(equation.outvars)
            read |= reads
            written |= writes
        else:
            at_once.append(equation)
    return at_once, in_turn


def _can_enter(in_turn: Sequence[Any]) -> bool:
    """Whether all that must wait is one branch or call, whose own start may then run at once."""
    return len(in_turn) == 1 and in_turn[0].primitive in (when_p, routine_p) and not in_turn[0].outvars
