"""Decide how a reverse derivative gets back each value that the program read.

A row that nothing overwrites later is read again. Otherwise either the read's value goes on the tape, or every write
to the column saves the row that it replaces, to be undone on the way back. Each column takes what seems cheaper.
A branch that only computes from such rows is run again, since a number on the tape costs as much as ten operations.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import compress
from typing import Any
from weakref import WeakKeyDictionary

from .._tracing.jax_internals import Block, Equation
from .._tracing.primitives import (
    CONTROL,
    Column,
    allocate_p,
    each_p,
    read_p,
    touched,
    when_p,
    without_dead_code,
    words,
    write_p,
    written_by,
)
from .rewriting import is_real

_TRIPS = 4  # A guess at how often a loop's body runs, and at how seldom a rare one does.


class Recall:
    def __init__(self, body: Block) -> None:
        self.allocated: dict[Column, None] = {}
        self._written_after: dict[Block, set[Column]] = defaultdict(set)
        self._taping: Counter[Column] = Counter()
        self._undoing: Counter[Column] = Counter()
        self._cleared: Counter[Column] = Counter()
        self._survey(body, set(), 1.0, False)
        # Clearing a table cannot be undone, which does no harm if it happens only once, at the table's start.
        self.undone = {c for c, cost in self._taping.items() if cost > 2 * self._undoing[c] and self._cleared[c] < 2}

    def lost(self, block: Block) -> set[Any]:
        """The results of reads and of control that cannot be had again once all that follows the block is reversed."""
        lost, changed = set[Any](), self._written_after[block] - self.undone
        for equation in reversed(block.equations):
            changed = changed | written_by(equation)
            if equation.primitive is read_p:
                lost.update(compress(equation.outvars, map(changed.__contains__, equation.params["columns"])))
            elif equation.primitive in CONTROL:
                body = results_only(equation.params["body"]) if equation.primitive is when_p else None
                can_replay = body and not _has_loop_or_call(body) and changed.isdisjoint(touched(body)[0])
                lost.update(variable for variable in equation.outvars if not (can_replay and is_real(variable)))
        return lost

    def needed_again(self, body: Block) -> list[Column]:
        """The tables to restore before a trip of a checkpointed loop is run again."""
        (read, written), own = touched(body), Recall(body).allocated
        changed = self._written_after[body] - self.undone
        return [column for column in read | written if column not in own and (column in written or column in changed)]

    def _survey(self, block: Block, after: set[Column], often: float, looped: bool) -> None:
        self._written_after[block] |= after
        rest: set[Column] = set()
        for equation in reversed(block.equations):
            primitive, params, own = equation.primitive, equation.params, written_by(equation)
            if primitive is allocate_p:
                self.allocated.update(dict.fromkeys(params["columns"]))
                self._cleared.update(dict.fromkeys(own, 1 + looped))
            elif primitive is read_p:
                for column in set(params["columns"]) & after - rest:
                    self._taping[column] += round(often * words(column, len(equation.invars)))
            elif primitive is write_p:
                for column in own:
                    self._undoing[column] += round(often * words(column, len(equation.invars) - len(params["columns"])))
            elif primitive is each_p and not params["loop"].checkpoint:
                self._survey(params["body"], after | rest | own, often * _TRIPS, True)
            elif primitive in CONTROL:  # A checkpointed trip is run again just before it is reversed.
                share = 1 / _TRIPS if params.get("rare") else 1
                self._survey(params["body"], after | rest, often * share, looped)
            rest |= own


_results_only: WeakKeyDictionary[Block, Block] = WeakKeyDictionary()


def results_only(block: Block) -> Block:
    """Without its writes. Its results are the same, unless they depend on a table that it writes."""

    def stripped(equation: Any) -> Any:
        if equation.primitive not in CONTROL:
            return equation
        params = equation.params | {"body": results_only(equation.params["body"])}
        return Equation(equation.primitive, equation.invars, equation.outvars, params)

    if block not in _results_only:
        kept = [stripped(equation) for equation in block.equations if equation.primitive not in (write_p, allocate_p)]
        _results_only[block] = without_dead_code(replace(block, equations=kept))
    return _results_only[block]


def _has_loop_or_call(block: Block) -> bool:
    inner = [equation for equation in block.equations if equation.primitive in CONTROL]
    return any(equation.primitive is not when_p or _has_loop_or_call(equation.params["body"]) for equation in inner)
