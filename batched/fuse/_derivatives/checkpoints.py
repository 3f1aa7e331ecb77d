"""Put whole tables on the tape, and take them back.

Of an input that is moved on demand, only the rows that may have changed are kept. Its array still has the others.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from .._tracing.control import each
from .._tracing.jax_internals import ShapedArray
from .._tracing.primitives import Column, changed_rows_p, pop_p, push_p, read_p, revert_p, write_p

_COUNT = ShapedArray((), "int32")


def push_rows(columns: tuple[Column, ...], *indices: Any) -> None:
    push_p.bind(*read_p.bind(*indices, columns=columns))


def pop_rows(columns: tuple[Column, ...], *indices: Any) -> None:
    items = tuple(ShapedArray(column.shape[len(indices) :], column.dtype) for column in columns)
    write_p.bind(*pop_p.bind(owner=None, items=items), *indices, columns=columns, add=False)


def save(columns: Sequence[Column]) -> None:
    for column in columns:
        if not _has_rows(column):
            push_rows((column,))
            continue
        rows = changed_rows_p.bind(column=column)[0] if column.on_demand else None
        each(column.shape[0], partial(push_rows, (column,)), limit=rows)
        if column.on_demand:
            push_p.bind(rows)


def restore(columns: Sequence[Column]) -> None:
    for column in reversed(columns):
        if not _has_rows(column):
            pop_rows((column,))
            continue
        rows = pop_p.bind(owner=None, items=(_COUNT,))[0] if column.on_demand else None
        if column.on_demand:
            revert_p.bind(rows, column=column)
        each(column.shape[0], partial(pop_rows, (column,)), limit=rows, reverse=True)


def _has_rows(column: Column) -> bool:
    return len(column.shape) > 2 * column.symmetric
