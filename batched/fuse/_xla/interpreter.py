"""Run a program as plain JAX: tables become loop carries, `when` a mask on every write, and parallel items an axis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._tracing.jax_internals import Block
from .._tracing.primitives import (
    Column,
    Loop,
    allocate_p,
    each_p,
    grouped,
    in_turn_p,
    read_p,
    routine_p,
    touched,
    when_p,
    write_p,
)
from .._tracing.program import Program
from . import tables as xla_tables
from .arrays import Arithmetic, choose, shared, widened

_MOST_ITEMS = 512  # At once. A longer parallel loop goes a part at a time, which bounds its memory.
_LEAST_PART = 16  # So that a short inner loop stays whole, and its items keep their order.


def run(
    program: Program,
    arrays: Sequence[jax.Array],
    settings: Sequence[Any],
    reversible: bool = False,
    on_cpu: bool = False,
) -> list[jax.Array]:
    """A loop ends once no world has items left, unless it must be `reversible` for a derivative."""
    with jax.enable_x64(program.wide):
        tables = lax.optimization_barrier([jnp.moveaxis(array, 0, -1) for array in arrays])
        scope = _Scope(len(arrays[0]), reversible, Arithmetic(on_cpu), dict(zip(program.inputs, tables, strict=True)))
        scope.run(program.body, [shared(t.type(s)) for s, t in zip(settings, program.setting_types, strict=True)])
        return [jnp.moveaxis(scope.tables[column], -1, 0) for column in program.outputs]


@dataclass(frozen=True)
class _Scope:
    worlds: int
    reversible: bool
    arithmetic: Arithmetic
    tables: dict[Column, Any]  # As they now stand.
    mask: Any = None  # The items and worlds that take part, or None for all.
    items: int = 1  # Of the parallel loops around this code, together.
    cache: dict[Any, Any] = field(default_factory=dict)

    def run(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        rules: dict[Any, Callable] = {
            None: self.compute,
            allocate_p: self.allocate,
            read_p: self.read,
            write_p: self.write,
            in_turn_p: self.in_turn,
            each_p: self.each,
            when_p: self.when,
            routine_p: self.call,
        }
        if block not in self.cache:
            self.cache[block] = grouped(block)
        return self.cache[block].run(
            arguments, shared, lambda equation, inputs: rules[equation.primitive](*inputs, **equation.params)
        )

    def compute(self, *inputs: Any, body: Block) -> list[Any]:
        if not self.reversible or all(variable.aval.dtype.kind != "f" for variable in body.results):
            return self.arithmetic.run(body, *inputs)
        # A reverse derivative then saves only the inputs, which makes it much quicker to compile.
        return jax.checkpoint(partial(self.arithmetic.run, body), prevent_cse=False)(*inputs)

    def spread(self, value: Any, shape: tuple[int, ...] = (), dtype: Any = None) -> jax.Array:
        return widened(jnp.asarray(value, dtype), (*shape, self.items, self.worlds))

    def shield(self, value: Any) -> Any:
        """A masked world computes on meaningless numbers. Keep their derivatives, perhaps NaN, from flowing back."""
        if not self.reversible or self.mask is None or isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return value
        value = widened(value, np.broadcast_shapes(value.shape, self.mask.shape))
        return choose(self.mask, value, jnp.zeros_like(value))

    def narrowed(self, wanted: Any) -> Any:
        return wanted if self.mask is None else self.mask & wanted

    def allocate(self, *, columns: Sequence[Column], zeroed: bool) -> list[Any]:
        if self.items > 1:
            raise TypeError("A table cannot be made inside a parallel loop. Make it outside, with a row for each item.")
        self.tables.update({column: jnp.zeros((*column.shape, self.worlds), column.dtype) for column in columns})
        return []

    def read(self, *indices: Any, columns: Sequence[Column]) -> list[Any]:
        places = _clamped(indices, columns[0])
        return [
            self.shield(xla_tables.take(self.tables[column], places))
            if column.constant is None
            else xla_tables.take(column.constant[..., None], places)
            for column in columns
        ]

    def write(self, *operands: Any, columns: Sequence[Column], add: bool) -> list[Any]:
        places = _clamped(operands[len(columns) :], columns[0])
        for column, value in zip(columns, operands, strict=False):
            new = self.spread(self.arithmetic.fence(value), column.shape[len(places) :], column.dtype)
            if column.symmetric:
                new = jnp.where(shared(np.tri(column.shape[-1], dtype=bool)), new, new.swapaxes(-3, -4))
            self.tables[column] = xla_tables.put(self.tables[column], places, new, self.mask, add)
        return []

    def in_turn(self, old: Any, value: Any, *indices: Any, add: bool) -> list[Any]:
        return [old if self.items == 1 else xla_tables.in_turn(old, self.spread(value), indices, self.mask, add)]

    def masked(self, wanted: Any, body: Block, arguments: Sequence[Any], carry: Sequence[Any]) -> list[jax.Array]:
        """Run a body where it is `wanted`, or everywhere if that is None."""
        inner = self if wanted is None else replace(self, mask=self.narrowed(wanted))
        inputs = [*arguments, *carry]
        results = inner.run(body, inputs if wanted is None else list(map(inner.shield, inputs)))
        arrays = [self.spread(new, old.shape[:-2], old.dtype) for new, old in zip(results, carry, strict=True)]
        return arrays if wanted is None else [choose(wanted, new, old) for new, old in zip(arrays, carry, strict=True)]

    def split(self, operands: Sequence[Any], specs: Sequence[Any]) -> tuple[Sequence[Any], list[jax.Array]]:
        count = len(operands) - len(specs)
        carry = [self.spread(x, spec.shape, spec.dtype) for x, spec in zip(operands[count:], specs, strict=True)]
        return operands[:count], carry

    def thread(self, body: Block, carry: Any, step: Callable, control: Callable) -> Any:
        """Pass the tables that `body` writes, and the carry, through one of JAX's control-flow operations."""
        written = [column for column in touched(body)[1] if column in self.tables]

        def advance(state: Any) -> Any:
            inner = replace(self, tables=self.tables | dict(zip(written, state[0], strict=True)))
            results = step(inner, state[1])
            return [inner.tables[column] for column in written], results

        tables, results = control(advance, ([self.tables[column] for column in written], carry))
        self.tables.update(zip(written, tables, strict=True))
        return results

    def each(self, count: Any, limit: Any, *operands: Any, body: Block, carry: Any, loop: Loop) -> list[Any]:
        if not isinstance(count, np.ndarray):
            raise TypeError("A loop's count must be an int or a setting itself. Give a computed count as `limit`.")
        (captured, start), length = self.split(operands, carry), max(count.item(), 0)
        width = min(length or 1, max(_MOST_ITEMS // self.items, _LEAST_PART)) if loop.parallel else 1
        trips = -(-length // width)

        def visit(scope: _Scope, trip: Any, values: list[Any]) -> list[Any]:
            given, end = captured, limit if loop.limited else None
            i = trip.reshape(1, 1)
            if width > 1:
                scope, given, end, i = scope.side_by_side(width, captured, end, i)
                if length % width:
                    end = count if end is None else jnp.minimum(end, count)
            wanted = values[-1] if loop.flagged else None if end is None else jnp.less(i, end)
            return scope.masked(wanted, body, [*given, i], values)

        if trips <= 1:
            return visit(self, np.zeros((), np.int32), start) if trips else start

        def step(inner: _Scope, state: Any) -> Any:
            return state[0] + (-1 if loop.reverse else 1), visit(inner, *state)

        end: Any = np.int32(trips)
        if loop.limited and (loop.checkpoint or not self.reversible):
            most = jnp.where(self.narrowed(limit > 0), jnp.minimum(limit, length), 0).max().astype(np.int32)
            end = (most + (width - 1)) // width

        def goes_on(state: Any) -> Any:
            trip, values = state[1]
            more = trip >= 0 if loop.reverse else trip < end
            return more & self.narrowed(values[-1]).any() if loop.flagged else more

        def control(advance: Callable, state: Any) -> Any:
            if (loop.limited or loop.flagged) and not self.reversible:
                return lax.while_loop(goes_on, advance, state)
            advance = jax.checkpoint(advance, prevent_cse=False) if loop.checkpoint and self.reversible else advance
            ends_early = loop.flagged or (loop.limited and loop.checkpoint)

            def turn(state: Any) -> Any:
                return lax.cond(goes_on(state), advance, lambda same: same, state) if ends_early else advance(state)

            return lax.scan(lambda state, _: (turn(state), None), state, length=trips)[0]

        return self.thread(body, (end - 1 if loop.reverse else np.int32(0), start), step, control)[1]

    def side_by_side(self, width: int, captured: Sequence[Any], end: Any, trip: Any) -> tuple[Any, ...]:
        """The scope, the captured values, the limit and the item numbers for one trip of a parallel loop."""

        def repeated(value: Any) -> Any:
            return value if value is None or value.shape[-2] == 1 else value.repeat(width, -2)

        numbers = trip * np.int32(width) + np.tile(np.arange(width, dtype=np.int32), self.items)[:, None]
        scope = replace(self, items=self.items * width, mask=repeated(self.mask))
        return scope, list(map(repeated, captured)), repeated(end), numbers

    def when(self, wanted: Any, *operands: Any, body: Block, carry: Any, rare: bool, **_: bool) -> list[Any]:
        captured, start = self.split(operands, carry)
        if isinstance(wanted, np.ndarray) and (wanted.all() or not wanted.any()):
            return self.masked(None, body, captured, start) if wanted.all() else start
        if not rare:
            return self.masked(wanted, body, captured, start)
        # Inside a real branch, a condition that all share needs no mask.
        mask = None if wanted.shape == (1, 1) else wanted
        return self.thread(
            body,
            start,
            lambda inner, values: inner.masked(mask, body, captured, values),
            lambda advance, state: lax.cond(self.narrowed(wanted).any(), advance, lambda same: same, state),
        )

    def call(self, *inputs: Any, body: Block, name: str) -> list[Any]:
        """A routine is a jitted function of the tables that it touches, so it is traced and lowered once."""
        read, written = touched(body)
        given = [column for column in read | written if column in self.tables]
        known = [x if isinstance(x, np.ndarray) else None for x in inputs]
        if (key := (body, self.items, *(x is None or (x.shape, x.tobytes()) for x in known), *given)) not in self.cache:

            def routine(tables: Sequence[Any], mask: Any, arrays: Sequence[Any]) -> tuple[list[Any], list[Any]]:
                inner = replace(self, tables=dict(zip(given, tables, strict=True)), mask=mask)
                results = inner.run(body, [array if x is None else x for x, array in zip(known, arrays, strict=True)])
                return [inner.tables.get(column) for column in written], results

            routine.__name__ = name
            self.cache[key] = jax.jit(routine)
        tables, results = self.cache[key]([self.tables[column] for column in given], self.mask, inputs)
        self.tables.update({column: table for column, table in zip(written, tables, strict=True) if table is not None})
        return results


def _clamped(indices: Sequence[Any], column: Column) -> list[Any]:
    return [
        i.astype(np.uint32).clip(max=np.uint32(size - 1)).astype(np.int32)
        for i, size in zip(indices, column.shape, strict=False)
    ]
