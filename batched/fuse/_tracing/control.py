"""Loops, conditions and shared code inside a kernel."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import numpy as np

from .jax_internals import Block, ShapedArray, flatten, trace
from .primitives import ON_GPU, Loop, each_p, routine_p, when_p, without_dead_code
from .table import Table

_INDEX = jax.ShapeDtypeStruct((), np.int32)


def each(
    items: Any,
    body: Callable,
    carry: Any = None,
    *,
    limit: Any = None,
    reverse: bool = False,
    parallel: bool = False,
    checkpoint: bool = False,
    unroll: bool | Literal["cpu", "gpu"] = False,
    masked: bool = True,
) -> Any:
    """Call `body(item)` for each item in turn, or `carry = body(item, carry)` if there is a carry.

    `items` is a count (an int, or a kernel's setting) or a sequence of ints. `limit`, which may differ by
    world, keeps to that many items from the start, and the loop ends once no world has any left.

    XLA takes `parallel` items all at once: none of them may read what another writes, except through `fetch_add` and
    `exchange`, but several may `add` to one row. With `checkpoint`, a reverse derivative keeps only the tables between
    trips, and runs each trip but the last again. All worlds must share that trip, so a `limit` needs `reverse`.

    With `unroll`, the fused backend copies the body for each item, unless there are many, and folds constant tables
    into each copy. It is still traced only once. With "cpu" or "gpu" it does so only there. Alike items may share a
    copy. If they do not, a GPU waits for the loads of several at once. `masked` is as in `when`.
    """
    if parallel and carry is not None:
        raise ValueError("A parallel loop cannot have a carry. Let its items `add` to a table instead.")
    if checkpoint and (carry is not None or (limit is not None) != reverse):
        raise ValueError("A loop with `checkpoint` takes no carry, and takes `limit` and `reverse` only together.")
    if isinstance(items, range | list | tuple | np.ndarray):
        order, visit = Table.constant(np.asarray(items, np.int32)), body
        items, body = len(order), lambda i, *rest: visit(order[i], *rest)
    loop = Loop(limit is not None, reverse, parallel, False, checkpoint, unroll, masked)
    return bind_loop(items, 0 if limit is None else limit, body, carry, loop)


def repeat(most: Any, body: Callable, carry: Any = None, *, masked: bool = True) -> Any:
    """Call `body(0)`, `body(1)` and so on, in each world until it returns False, and at most `most` times.

    With a carry, the call is `carry, goes_on = body(i, carry)`. `masked` is as in `when`.
    """

    def trip(i: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        return (None, body(i)) if carry is None else body(i, state[0])

    return bind_loop(most, 0, trip, (carry, np.True_), Loop(flagged=True, masked=masked))[0]


def bind_loop(count: Any, limit: Any, body: Callable, carry: Any, loop: Loop) -> Any:
    if isinstance(count, int) and count == 0:
        return carry
    block, operands, specs, structure = _trace_body(body, [_INDEX], carry)
    return structure.unflatten(each_p.bind(count, limit, *operands, body=block, carry=specs, loop=loop))


def when(wanted: Any, body: Callable, carry: Any = None, *, rare: bool = False, masked: bool = True) -> Any:
    """Call `body()`, or `carry = body(carry)`, with effect only in the worlds where `wanted` holds.

    The fused backend skips the body if no lane wants it. XLA runs it regardless, unless it is marked `rare`:
    a real branch costs XLA copies of the tables, and pays only around a lot of seldom wanted work.

    A body that is not `masked` may also run in worlds that do not want it, which spares a processor its blends. It must
    change no result there, as when it adds zeros.
    """
    if isinstance(wanted, bool | np.bool_):
        return (body() if carry is None else body(carry)) if wanted else carry
    block, operands, specs, structure = _trace_body(body, [], carry)
    return structure.unflatten(when_p.bind(wanted, *operands, body=block, carry=specs, rare=rare, masked=masked))


def on_gpu() -> Any:
    """Whether this is a GPU's kernel, where some branches cost more than what they skip. It must change no result."""
    return Table(ON_GPU)[()]


def routine(body: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    """Trace and compile `body` once, however often it is called. It takes and returns pytrees of small arrays."""
    traces: dict[Any, tuple[Block, list[Any], Any]] = {}

    def trace_for(structure: Any, specs: Any) -> tuple[Block, list[Any], Any]:
        returned = []

        def flat(*leaves: Any) -> list[Any]:
            results, shape = flatten(body(*structure.unflatten(leaves)))
            returned.append(shape)
            return results

        block, captured = trace(flat, specs)
        return without_dead_code(block), captured, returned[0]

    def call(*arguments: Any) -> Any:
        leaves, structure = flatten(arguments)
        leaves = [np.int32(leaf) if type(leaf) is int else leaf for leaf in leaves]
        if (key := (structure, _specs(leaves))) not in traces:
            traces[key] = trace_for(*key)
        block, captured, returned = traces[key]
        label = name or getattr(body, "func", body).__name__
        return returned.unflatten(routine_p.bind(*captured, *leaves, body=block, name=label))

    return call


def clear(table: Table) -> None:
    """Set every row to zero, in a loop."""
    zeros = jax.tree.map(lambda _: 0, table._columns)
    each(len(table), lambda i: table.__setitem__(i, zeros), parallel=True)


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
