"""The equations that `Table`, `each`, `when` and `routine` leave in a trace. Each backend interprets them."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any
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


def _rows(*indices: Any, columns: tuple[Column, ...]) -> list[ShapedArray]:
    return [ShapedArray(column.shape[len(indices) :], column.dtype) for column in columns]


def _carried(*_: Any, carry: tuple[ShapedArray, ...], **__: Any) -> list[ShapedArray]:
    return list(carry)


def _nothing(*_: Any, **__: Any) -> list[ShapedArray]:
    return []


allocate_p = define_primitive("table_allocate", _nothing)  # ()
read_p = define_primitive("table_read", _rows)  # (*indices)
write_p = define_primitive("table_write", _nothing)  # (*values, *indices)
each_p = define_primitive("each", _carried)  # (count, limit, *captured, *carry)
when_p = define_primitive("when", _carried)  # (wanted, *captured, *carry)
routine_p = define_primitive("routine", _nothing)  # (*captured, *arguments)

_touched: WeakKeyDictionary[Block, tuple[dict[Column, None], dict[Column, None]]] = WeakKeyDictionary()


def touched(block: Block) -> tuple[dict[Column, None], dict[Column, None]]:
    """The columns that a block reads, and those that it writes, as ordered sets."""
    if block not in _touched:
        read: dict[Column, None] = {}
        written: dict[Column, None] = {}
        for equation in block.equations:
            if equation.primitive in (read_p, write_p):
                (read if equation.primitive is read_p else written).update(dict.fromkeys(equation.params["columns"]))
            elif equation.primitive in (each_p, when_p, routine_p):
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
        if any(used) or equation.primitive in (allocate_p, write_p, each_p, when_p, routine_p):
            live.update(variables(equation.invars))
            kept.append(equation)
    return replace(block, equations=kept[::-1])
