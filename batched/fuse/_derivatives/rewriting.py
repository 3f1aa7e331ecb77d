"""What the two derivatives of a program share. Each traces a new program while it walks through the old one."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import compress
from typing import Any

import jax.numpy as jnp

from .._cache import digest
from .._tracing.jax_internals import Block, bind_again, variables
from .._tracing.primitives import CONTROL, Column, touched, without_dead_code, written_by
from .._tracing.program import Program, program_of, trace_body


def is_real(holder: Any) -> bool:
    """Of a column, an abstract value, or a variable."""
    return getattr(holder, "aval", holder).dtype.kind == "f"


def same(value: Any) -> Any:
    return value


def or_zeros(value: Any, holder: Any) -> Any:
    spec = getattr(holder, "aval", holder)
    return jnp.zeros(spec.shape, spec.dtype) if value is None else value


def scattered(values: Sequence[Any], flags: Sequence[Any]) -> list[Any]:
    """The values where a flag is set, and None elsewhere."""
    remaining = iter(values)
    return [next(remaining) if flag else None for flag in flags]


def as_function(body: Block, inputs: Sequence[Any], moving: Sequence[bool], wanted: Sequence[bool]) -> Callable:
    """A run of arithmetic, as a function from its `moving` inputs to its `wanted` results."""
    part = without_dead_code(replace(body, results=list(compress(body.results, wanted))))

    def function(*values: Any) -> list[Any]:
        given = zip(scattered(values, moving), inputs, moving, strict=True)
        return part.run([new if moves else old for new, old, moves in given], same, bind_again)

    return function


class Twins(dict[Column, Column]):
    """A column for the derivative of each that may depend on the `moving` inputs, or on a written one."""

    def __init__(self, program: Program, moving: Collection[Column]) -> None:
        super().__init__()
        self._program, self._moving = program, moving
        self.of_inputs = {column: self[column] for column in program.inputs if is_real(column)}  # Some may be unused.

    def __missing__(self, column: Column) -> Column:
        twin = self[column] = replace(column, seldom_written=False, in_place=False)
        return twin

    @cached_property
    def body(self) -> Block:
        """The program's. Each trace has scratch columns of its own, so a derivative must keep to one."""
        return self._program.body

    @cached_property
    def _still(self) -> set[Column]:
        return _still(self.body, self._program.inputs, self._moving)

    def exist(self, columns: Sequence[Column]) -> list[bool]:
        return [_may_move(column, self._still) for column in columns]

    def of(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        return tuple(self[column] for column in compress(columns, self.exist(columns)))


def _may_move(column: Column, still: set[Column]) -> bool:
    return is_real(column) and column.constant is None and column not in still


def _still(body: Block, inputs: Sequence[Column], moving: Collection[Column]) -> set[Column]:
    """The other inputs, and the tables that one equation of the program's top level derives from those alone."""
    writers = Counter(column for equation in body.equations for column in written_by(equation))
    still = set(inputs) - {*writers, *moving}
    active: set[Any] = set()
    for equation in body.equations:
        own, params = written_by(equation), equation.params
        made = {column for column in own if writers[column] == 1 and column not in inputs}
        read = touched(params["body"])[0] if equation.primitive in CONTROL else params.get("columns", ())
        if active.intersection(variables(equation.invars)) or any(_may_move(c, still) for c in read if c not in made):
            active.update(filter(is_real, equation.outvars))
        else:
            still |= made
    return still


def derived(
    program: Program,
    moving: Collection[Column],
    name: str,
    function: Callable,
    extra: Sequence[Column],
    settings: Sequence[Any] = (),
) -> Program:
    """A program with more columns and settings, which returns only those of the `extra` columns that it writes.

    Where its machine code is on disk, neither it nor the `program` is traced.
    """
    types = (*program.setting_types, *settings)
    key = program.key and digest(program.key, name, [column in moving for column in program.inputs])
    traced = cache(partial(trace_body, function, types, program.wide))
    return program_of(traced, (*program.inputs, *extra), set(extra), types, program.wide, key)
