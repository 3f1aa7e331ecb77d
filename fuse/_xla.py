"""Run a program as plain JAX: tables become loop carries, and `when` becomes a mask on every write.

Only the arithmetic goes through `vmap`. Under it a row that all worlds share would become a scatter, and nested
loops would be traced again and again, which together doubled the time to compile.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ._jax_internals import Block, Equation, bind_again, variables
from ._primitives import Column, allocate_p, each_p, read_p, routine_p, touched, when_p, write_p
from ._program import Program

_OURS = (allocate_p, read_p, write_p, each_p, when_p, routine_p)


class _Value(NamedTuple):
    array: Any
    batched: bool  # It has a world axis first.


class _Run(NamedTuple):
    worlds: int
    reversible: bool
    cache: dict[Any, Any]


def run(
    program: Program, arrays: Sequence[jax.Array], settings: Sequence[Any], reversible: bool = False
) -> list[jax.Array]:
    """A loop with a limit ends once no world has items left, unless it must be `reversible` for a derivative."""
    worlds = len(arrays[0])
    with jax.enable_x64(program.wide):
        flat = {
            column: array.reshape(worlds, math.prod(column.shape))
            for column, array in zip(program.inputs, arrays, strict=True)
        }
        tables = dict(zip(flat, lax.optimization_barrier(list(flat.values())), strict=True))
        scope = _Scope(_Run(worlds, reversible, {}), tables, None)
        scope.run(
            program.body,
            [_Value(np.asarray(s, t), False) for s, t in zip(settings, program.setting_types, strict=True)],
        )
        return [scope.tables[column].reshape(worlds, *column.shape) for column in program.outputs]


class _Scope:
    """The tables as they now stand, each of shape (worlds, numbers), and the worlds that take part (None for all)."""

    def __init__(self, whole: _Run, tables: dict[Column, Any], mask: Any) -> None:
        self.whole, self.worlds, self.cache, self.tables, self.mask = whole, whole.worlds, whole.cache, tables, mask

    def run(self, block: Block, arguments: Sequence[_Value]) -> list[_Value]:
        rules: dict[Any, Callable] = dict(
            zip(_OURS, (self.allocate, self.read, self.write, self.each, self.when, self.call), strict=True)
        )
        if block not in self.cache:
            self.cache[block] = _grouped(block)
        return self.cache[block].run(
            arguments,
            lambda array: _Value(array, False),
            lambda equation, inputs: rules.get(equation.primitive, _compute)(*inputs, **equation.params),
        )

    def spread(self, value: _Value, shape: tuple[int, ...] = (), dtype: Any = None) -> jax.Array:
        array = jnp.asarray(value.array, dtype)
        array = array.reshape(self.worlds, *[1] * len(shape)) if value.batched and array.ndim == 1 else array
        return jnp.broadcast_to(array, (self.worlds, *shape))

    def shield(self, value: _Value) -> _Value:
        """A masked world computes on meaningless numbers. Keep their derivatives, perhaps NaN, from flowing back."""
        if self.mask is None or not value.batched or value.array.dtype.kind != "f":
            return value
        return _Value(_only_where(self.mask, value.array), True)

    def allocate(self, *, columns: Sequence[Column], zeroed: bool) -> list[_Value]:
        self.tables.update({c: jnp.zeros((self.worlds, math.prod(c.shape)), c.dtype) for c in columns})
        return []

    def read(self, *indices: _Value, columns: Sequence[Column]) -> list[_Value]:
        row, values = _row_number(indices, columns[0]), []
        for column in columns:
            shape = column.shape[len(indices) :]
            if column.constant is None:
                values.append(self.shield(_Value(_take(self.tables[column], row, shape), True)))
            else:
                rows = jnp.asarray(column.constant.reshape(-1, *shape))
                array = (
                    rows.at[row.array].get(mode="promise_in_bounds")
                    if row.batched
                    else lax.dynamic_index_in_dim(rows, row.array, keepdims=False)
                )
                values.append(_Value(array, row.batched))
        return values

    def write(self, *operands: _Value, columns: Sequence[Column], add: bool) -> list[_Value]:
        indices = operands[len(columns) :]
        row = _row_number(indices, columns[0])
        for column, value in zip(columns, operands, strict=False):
            shape, table = column.shape[len(indices) :], self.tables[column]
            new = self.spread(value, shape, column.dtype)
            if column.symmetric:
                new = jnp.where(np.tri(shape[-1], dtype=bool), new, new.mT)
            if add or self.mask is not None:
                old = _take(table, row, shape)
                new = old + new if add else new
                new = new if self.mask is None else _choose(self.mask, new, old)
            self.tables[column] = _put(table, row, new)
        return []

    def masked(self, wanted: Any, body: Block, arguments: Sequence[_Value], carry: Sequence[Any]) -> list[jax.Array]:
        """Run a body where it is `wanted`, or everywhere if that is None. The carry is arrays with a world axis."""
        inner = self if wanted is None else _Scope(self.whole, self.tables, self.narrowed(wanted))
        inputs = [*arguments, *(_Value(array, True) for array in carry)]
        results = inner.run(body, inputs if wanted is None else list(map(inner.shield, inputs)))
        arrays = [self.spread(new, old.shape[1:], old.dtype) for new, old in zip(results, carry, strict=True)]
        return arrays if wanted is None else [_choose(wanted, new, old) for new, old in zip(arrays, carry, strict=True)]

    def narrowed(self, wanted: jax.Array) -> jax.Array:
        return wanted if self.mask is None else self.mask & wanted

    def split(self, operands: Sequence[_Value], specs: Sequence[Any]) -> tuple[Sequence[_Value], list[jax.Array]]:
        count = len(operands) - len(specs)
        return operands[:count], [
            self.spread(x, s.shape, s.dtype) for x, s in zip(operands[count:], specs, strict=True)
        ]

    def thread(self, body: Block, carry: Any, step: Callable, control: Callable) -> Any:
        """Pass the tables that `body` writes, and the carry, through one of JAX's control-flow operations."""
        written = [column for column in touched(body)[1] if column in self.tables]

        def advance(state: Any) -> Any:
            inner = _Scope(self.whole, self.tables | dict(zip(written, state[0], strict=True)), self.mask)
            results = step(inner, state[1])
            return [inner.tables[column] for column in written], results

        tables, results = control(advance, ([self.tables[column] for column in written], carry))
        self.tables.update(zip(written, tables, strict=True))
        return results

    def each(
        self, count: _Value, limit: _Value, *operands: _Value, body: Block, carry: Any, limited: bool, reverse: bool
    ) -> list[_Value]:
        if not isinstance(count.array, np.ndarray):
            raise TypeError("A loop's count must be an int or a setting itself. Give a computed count as `limit`.")
        (captured, start), length = self.split(operands, carry), int(count.array)

        def step(inner: _Scope, state: Any) -> Any:
            i, values = state
            wanted = i < self.spread(limit) if limited else None
            return i + (-1 if reverse else 1), inner.masked(wanted, body, [*captured, _Value(i, False)], values)

        def loop(advance: Callable, state: Any) -> Any:
            if length == 1:
                return advance(state)
            if limited and not self.whole.reversible:
                limits = self.spread(limit)
                end = jnp.minimum(jnp.where(self.narrowed(limits > 0), limits, 0).max(), length)
                return lax.while_loop(lambda state: state[1][0] < end, advance, state)
            return lax.scan(lambda state, _: (advance(state), None), state, length=max(length, 0))[0]

        results = self.thread(body, (np.int32(length - 1 if reverse else 0), start), step, loop)[1]
        return [_Value(array, True) for array in results]

    def when(self, wanted: _Value, *operands: _Value, body: Block, carry: Any, rare: bool) -> list[_Value]:
        (captured, start), mask = self.split(operands, carry), self.spread(wanted)

        def step(inner: _Scope, values: Any) -> Any:
            return inner.masked(mask, body, captured, values)

        def branch(advance: Callable, state: Any) -> Any:
            return lax.cond(self.narrowed(mask).any(), advance, lambda state: state, state)

        return [
            _Value(array, True) for array in (self.thread(body, start, step, branch) if rare else step(self, start))
        ]

    def call(self, *inputs: _Value, body: Block, name: str) -> list[_Value]:
        """A routine is a jitted function of the tables that it touches, so it is traced and lowered once."""
        read, written = touched(body)
        given = [column for column in read | written if column in self.tables]
        kinds = tuple(x.array.tobytes() if _is_count(x) else x.batched for x in inputs)
        if (key := (body, kinds, *given)) not in self.cache:
            known = [x if _is_count(x) else None for x in inputs]

            def routine(tables: Sequence[Any], mask: Any, arrays: Sequence[Any]) -> list[Any]:
                inner = _Scope(self.whole, dict(zip(given, tables, strict=True)), mask)
                inner.run(
                    body,
                    [x or _Value(array, kind is True) for x, array, kind in zip(known, arrays, kinds, strict=True)],
                )
                return [inner.tables.get(column) for column in written]

            self.cache[key] = jax.jit(routine)
        tables = self.cache[key]([self.tables[column] for column in given], self.mask, [x.array for x in inputs])
        self.tables.update({column: table for column, table in zip(written, tables, strict=True) if table is not None})
        return []


def _is_count(value: _Value) -> bool:
    return isinstance(value.array, np.ndarray) and value.array.dtype.kind == "i"


def _grouped(block: Block) -> Block:
    """The same block, with each run of arithmetic as one equation."""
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
    return Block(block.constants, block.arguments, equations, block.results)


def _compute(*inputs: _Value, body: Block) -> list[_Value]:
    flags = [value.batched for value in inputs]
    batched = body.run(flags, lambda _: False, lambda equation, flags: [any(flags)] * len(equation.outvars))

    def compute(*arrays: Any) -> list[Any]:
        return body.run(arrays, lambda array: array, bind_again)

    if any(flags):
        compute = jax.vmap(compute, [0 if flag else None for flag in flags], [0 if flag else None for flag in batched])
    if any(flags) and any(variable.aval.dtype.kind == "f" for variable in body.results):
        # A reverse derivative then saves only the inputs, which makes it much quicker to compile.
        compute = jax.checkpoint(compute, prevent_cse=False)
    return list(map(_Value, compute(*(value.array for value in inputs)), batched))


def _choose(mask: jax.Array, new: jax.Array, old: jax.Array) -> jax.Array:
    return lax.select(lax.broadcast_in_dim(mask, new.shape, (0,)), new, old)


@jax.custom_jvp
def _only_where(mask: jax.Array, value: jax.Array) -> jax.Array:
    return value


@_only_where.defjvp
def _only_where_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    return primals[1], _choose(primals[0], tangents[1], jnp.zeros_like(tangents[1]))


def _row_number(indices: Sequence[_Value], column: Column) -> _Value:
    row: Any = np.uint32(0)
    for place, (i, size) in enumerate(zip(indices, column.shape, strict=False)):
        number = i.array.astype(np.uint32).clip(max=np.uint32(size - 1))
        row = row * np.uint32(size) + number if place else number
    return _Value(row, any(i.batched for i in indices))


# A table is never reshaped to get at its rows. Behind a reshape, XLA 0.10 to 0.12 on the CPU may update it in place
# while a gather in the same fusion still reads it.
_GATHER = lax.GatherDimensionNumbers((1,), (), (1,), operand_batching_dims=(0,), start_indices_batching_dims=(0,))
_SCATTER = lax.ScatterDimensionNumbers((1,), (), (1,), operand_batching_dims=(0,), scatter_indices_batching_dims=(0,))


def _take(table: jax.Array, row: _Value, shape: tuple[int, ...]) -> jax.Array:
    size = math.prod(shape)
    start = row.array * np.uint32(size)
    if row.batched:
        rows = lax.gather(table, start[:, None], _GATHER, (1, size), unique_indices=True, mode="promise_in_bounds")
    else:
        rows = lax.dynamic_slice(table, (np.uint32(0), start), (len(table), size), allow_negative_indices=False)
    return rows.reshape(len(table), *shape)


def _put(table: jax.Array, row: _Value, new: jax.Array) -> jax.Array:
    new = new.reshape(len(table), -1)
    start = row.array * np.uint32(new.shape[1])
    if row.batched:
        return lax.scatter(table, start[:, None], new, _SCATTER, unique_indices=True, mode="promise_in_bounds")
    return lax.dynamic_update_slice(table, new, (np.uint32(0), start), allow_negative_indices=False)
