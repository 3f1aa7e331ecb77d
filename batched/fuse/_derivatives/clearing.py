"""Zero a reverse derivative's scratch. A row that is read unwritten has no effect, but NaN there would get into it.

The tables of a rare branch wait until some world takes it. They may be most of them, as a second kind of step's are.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from .._tracing.control import when
from .._tracing.jax_internals import Block
from .._tracing.primitives import CONTROL, Column, allocate_p, each_p, touched, when_p
from .._tracing.table import Table
from .rewriting import Twins, is_real


class Clearing:
    def __init__(self, body: Block, twins: Twins) -> None:
        self._later: dict[Block, tuple[Column, tuple[Column, ...]]] = {}  # A flag that they are cleared, and they.
        used, made = {*touched(body)[0], *touched(body)[1]}, Counter(_allocated(body))

        def with_twins(columns: list[Column]) -> tuple[Column, ...]:
            reals = [column for column in columns if is_real(column) and column in used]
            return *reals, *twins.of(reals)

        for branch in _rare_branches(body):
            own = [column for column, count in Counter(_allocated(branch)).items() if made[column] == count]
            if columns := with_twins(own):
                self._later[branch] = Column((), np.dtype(bool)), columns
            for column in own:
                del made[column]
        self._first = (*with_twins(list(made)), *(flag for flag, _ in self._later.values()))

    def at_start(self) -> None:
        allocate_p.bind(columns=self._first, zeroed=True)

    def on_entering(self, branch: Block) -> None:
        """Another world of the group may enter in a later trip, and clear them again. They hold nothing by then."""
        if branch in self._later:
            flag, columns = self._later[branch]

            def clear() -> None:
                allocate_p.bind(columns=columns, zeroed=True)
                Table(flag)[()] = True

            when(~Table(flag)[()], clear)


def _allocated(block: Block) -> Iterator[Column]:
    for equation in block.equations:
        if equation.primitive is allocate_p:
            yield from equation.params["columns"]
        elif equation.primitive in CONTROL:
            yield from _allocated(equation.params["body"])


def _rare_branches(block: Block) -> Iterator[Block]:
    """The outermost, of those that run at most once for each time that the tape is filled."""
    for equation in block.equations:
        if equation.primitive is when_p and equation.params["rare"]:
            yield equation.params["body"]
        elif equation.primitive is each_p and equation.params["loop"].checkpoint:
            yield from _rare_branches(equation.params["body"])
