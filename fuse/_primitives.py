"""The equations that `Table`, `each`, `when` and `routine` leave in a trace. Each backend interprets them."""

from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ._jax_internals import Block, Equation, ShapedArray, define_primitive, variables


@dataclass(frozen=True, eq=False)
class Column:
    """One array of storage. Equations name it directly, so that no large array is ever a traced value."""

    shape: tuple[int, ...]
    dtype: np.dtype
    symmetric: bool = False
    constant: np.ndarray | None = None


class Loop(NamedTuple):
    """How an `each` runs."""

    limited: bool = False
    reverse: bool = False
    parallel: bool = False
    unroll: bool = False
    flagged: bool = False  # A world leaves once its last carry is False.


def _rows(*indices: Any, columns: tuple[Column, ...]) -> list[ShapedArray]:
    return [ShapedArray(column.shape[len(indices) :], column.dtype) for column in columns]


def _carried(*_: Any, carry: tuple[ShapedArray, ...], **__: Any) -> list[ShapedArray]:
    return list(carry)


def _returned(*_: Any, body: Block, **__: Any) -> list[ShapedArray]:
    return [ShapedArray(atom.aval.shape, atom.aval.dtype) for atom in body.results]


def _nothing(*_: Any, **__: Any) -> list[ShapedArray]:
    return []


allocate_p = define_primitive("table_allocate", _nothing)  # ()
read_p = define_primitive("table_read", _rows)  # (*indices)
write_p = define_primitive("table_write", _nothing)  # (*values, *indices)
each_p = define_primitive("each", _carried)  # (count, limit, *captured, *carry)
when_p = define_primitive("when", _carried)  # (wanted, *captured, *carry)
routine_p = define_primitive("routine", _returned)  # (*captured, *arguments)
# What a row holds once the earlier items of a parallel loop have written it. In a serial loop that is `old`.
in_turn_p = define_primitive("in_turn", lambda old, *_, **__: [old])  # (old, value, *indices)
CONTROL = (each_p, when_p, routine_p)
_OURS = (allocate_p, read_p, write_p, in_turn_p, *CONTROL)

_touched: WeakKeyDictionary[Block, tuple[dict[Column, None], dict[Column, None]]] = WeakKeyDictionary()


def touched(block: Block) -> tuple[dict[Column, None], dict[Column, None]]:
    """The columns that a block reads, and those that it writes, as ordered sets."""
    if block not in _touched:
        read: dict[Column, None] = {}
        written: dict[Column, None] = {}
        for equation in block.equations:
            if equation.primitive in (read_p, write_p):
                (read if equation.primitive is read_p else written).update(dict.fromkeys(equation.params["columns"]))
            elif equation.primitive in CONTROL:
                inner_read, inner_written = touched(equation.params["body"])
                read.update(inner_read)
                written.update(inner_written)
        _touched[block] = read, written
    return _touched[block]


def without_dead_code(block: Block) -> Block:
    """Drop unused arithmetic and unused fields of reads, so that code may read a whole row and use a part."""
    live, kept = set(variables(block.results)), []
    for equation in reversed(block.equations):
        used = [variable in live for variable in equation.outvars]
        if equation.primitive is read_p:
            columns = tuple(compress(equation.params["columns"], used))
            equation = Equation(read_p, equation.invars, list(compress(equation.outvars, used)), {"columns": columns})
        if any(used) or equation.primitive in (allocate_p, write_p, *CONTROL):
            live.update(variables(equation.invars))
            kept.append(equation)
    return replace(block, equations=kept[::-1])


def grouped(block: Block) -> Block:
    """The same block, with each run of arithmetic as one equation that has no primitive, and the run for a body."""
    needed = set(variables(block.results))
    equations: list[Any] = []
    for ours, run in groupby(reversed(block.equations), lambda equation: equation.primitive in _OURS):
        group = list(run)[::-1]
        made = dict.fromkeys(variable for equation in group for variable in equation.outvars)
        inputs = list(dict.fromkeys(v for equation in group for v in variables(equation.invars) if v not in made))
        outputs = [variable for variable in made if variable in needed]
        equations[:0] = (
            group if ours else [Equation(None, inputs, outputs, {"body": Block({}, inputs, group, outputs)})]
        )
        needed.update(inputs)
    return replace(block, equations=equations)
