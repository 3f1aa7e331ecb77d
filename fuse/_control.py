"""Loops, conditions and shared code inside a kernel."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ._jax_internals import Block, ShapedArray, flatten, trace
from ._primitives import each_p, routine_p, when_p, without_dead_code
from ._table import Table

_INDEX = jax.ShapeDtypeStruct((), np.int32)


def each(items: Any, body: Callable, carry: Any = None, *, limit: Any = None, reverse: bool = False) -> Any:
    """Call `body(item)` for each item in turn, or `carry = body(item, carry)` if there is a carry.

    `items` is a count (an int, or a kernel's setting) or a sequence of ints. `limit`, which may differ by
    world, keeps to that many items from the start, and the loop ends once no world has any left.
    """
    if isinstance(items, range | list | tuple | np.ndarray):
        order = Table.constant(np.asarray(items, np.int32))
        return each(len(order), lambda i, *rest: body(order[i], *rest), carry, limit=limit, reverse=reverse)
    if reverse and limit is not None:
        raise ValueError("A loop cannot have both `limit` and `reverse`.")
    if isinstance(items, int) and items == 0:
        return carry
    block, operands, specs, structure = _trace_body(body, [_INDEX], carry)
    limited = limit is not None
    results = each_p.bind(
        items, limit if limited else 0, *operands, body=block, carry=specs, limited=limited, reverse=reverse
    )
    return structure.unflatten(results)


def when(wanted: Any, body: Callable, carry: Any = None, *, rare: bool = False) -> Any:
    """Call `body()`, or `carry = body(carry)`, with effect only in the worlds where `wanted` holds.

    The fused backend skips the body if no lane wants it. XLA runs it regardless, unless it is marked `rare`:
    a real branch costs XLA copies of the tables, and pays only around a lot of seldom wanted work.
    """
    if isinstance(wanted, bool | np.bool_):
        return (body() if carry is None else body(carry)) if wanted else carry
    block, operands, specs, structure = _trace_body(body, [], carry)
    return structure.unflatten(when_p.bind(wanted, *operands, body=block, carry=specs, rare=rare))


def routine(body: Callable[..., Any]) -> Callable[..., None]:
    """Trace and compile `body` once, however often it is called. It takes small arrays and returns nothing."""
    traces: dict[tuple[ShapedArray, ...], tuple[Block, list[Any]]] = {}

    def without_result(*arguments: Any) -> list[Any]:
        body(*arguments)
        return []

    def call(*arguments: Any) -> None:
        arguments = tuple(np.int32(a) if type(a) is int else a for a in arguments)
        specs = _specs(arguments)
        if specs not in traces:
            block, captured = trace(without_result, specs)
            traces[specs] = without_dead_code(block), captured
        block, captured = traces[specs]
        routine_p.bind(*captured, *arguments, body=block, name=getattr(body, "func", body).__name__)

    return call


def clear(table: Table) -> None:
    """Set every row to zero, in a loop."""
    zeros = jax.tree.map(lambda _: 0, table._columns)
    each(len(table), lambda i: table.__setitem__(i, zeros))


def _specs(arrays: Any) -> tuple[ShapedArray, ...]:
    return tuple(ShapedArray(kind.shape, kind.dtype) for kind in map(jax.typeof, arrays))


def _trace_body(body: Callable, leading: list[Any], carry: Any) -> tuple[Block, list[Any], tuple[Any, ...], Any]:
    leaves, structure = flatten(carry)
    specs = _specs(leaves)

    def flat(*arguments: Any) -> list[Any]:
        if carry is None:
            body(*arguments)
            return []
        results = body(*arguments[: len(leading)], structure.unflatten(arguments[len(leading) :]))
        results = structure.flatten_up_to(results)
        if _specs(results) != specs:
            raise TypeError(f"The body must return a carry like the one it got: {specs}, not {_specs(results)}.")
        return results

    block, captured = trace(flat, [*leading, *specs])
    return without_dead_code(block), [*captured, *leaves], specs, structure
