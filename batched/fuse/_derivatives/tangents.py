"""A program's forward derivative: the same program, with a tangent beside every real number."""

from collections.abc import Callable, Collection, Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax

from .._tracing.control import bind_loop, routine, when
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
from .rewriting import Twins, as_function, derived, is_real, or_zeros, scattered


class _Dual(NamedTuple):
    value: Any
    tangent: Any = None  # None is zero.


def with_tangents(program: Program, moving: Collection[Column]) -> tuple[Program, Twins]:
    """The new program turns the tangents of the inputs into those of the outputs, in the twins of their columns."""
    twins = Twins(program, moving)

    def run(*settings: Any) -> None:
        _Rules(twins, touched(twins.body)[0]).run(twins.body, list(map(_Dual, settings)))

    return derived(program, moving, "tangents", run, [*twins.of_inputs.values()]), twins


class _Rules:
    def __init__(self, twins: Twins, needed: Collection[Column]) -> None:
        """It writes only the values that are `needed` later, beside all the tangents."""
        self.twins, self._needed = twins, needed
        self._routines: dict[Block, Callable] = {}

    def run(self, block: Block, arguments: Sequence[_Dual]) -> list[_Dual]:
        rules: dict[Any, Callable] = {
            None: self.compute,
            allocate_p: self.allocate,
            read_p: self.read,
            write_p: self.write,
            in_turn_p: lambda old, *_, **__: [old],
            each_p: self.each,
            when_p: self.when,
            routine_p: self.call,
        }
        return grouped(block).run(
            arguments, _Dual, lambda equation, inputs: rules[equation.primitive](*inputs, **equation.params)
        )

    def compute(self, *inputs: _Dual, body: Block) -> list[_Dual]:
        values, moving = [x.value for x in inputs], [x.tangent is not None for x in inputs]
        function = as_function(body, values, moving, [True] * len(body.results))
        if not any(moving):
            return list(map(_Dual, function()))
        results, tangents = jax.jvp(
            function, list(compress(values, moving)), [x.tangent for x in compress(inputs, moving)]
        )
        return [_Dual(x, t if is_real(x) else None) for x, t in zip(results, tangents, strict=True)]

    def allocate(self, *, columns: Sequence[Column], zeroed: bool) -> list[_Dual]:
        return allocate_p.bind(columns=(*columns, *self.twins.of(columns)), zeroed=zeroed)

    def read(self, *indices: _Dual, columns: Sequence[Column]) -> list[_Dual]:
        rows = read_p.bind(*(i.value for i in indices), columns=(*columns, *self.twins.of(columns)))
        return list(map(_Dual, rows, scattered(rows[len(columns) :], self.twins.exist(columns))))

    def write(self, *operands: _Dual, columns: Sequence[Column], add: bool) -> list[_Dual]:
        rows = {column: x.value for column, x in zip(columns, operands, strict=False) if column in self._needed}
        tangents = [0.0 if x.tangent is None else x.tangent for x in compress(operands, self.twins.exist(columns))]
        rows.update(zip(self.twins.of(columns), tangents, strict=True))
        indices = [i.value for i in operands[len(columns) :]]
        return write_p.bind(*rows.values(), *indices, columns=tuple(rows), add=add) if rows else []

    def each(self, count: _Dual, limit: _Dual, *operands: _Dual, body: Block, carry: Any, loop: Loop) -> list[_Dual]:
        captured, start = _split(operands, carry)

        def turn(i: Any, carried: list[_Dual]) -> list[_Dual]:
            return _filled(self.run(body, [*captured, _Dual(i), *carried]), carry)

        return bind_loop(count.value, limit.value, turn, start, loop)

    def when(self, wanted: _Dual, *operands: _Dual, body: Block, carry: Any, **how: bool) -> list[_Dual]:
        captured, start = _split(operands, carry)
        return when(wanted.value, lambda carried: _filled(self.run(body, [*captured, *carried]), carry), start, **how)

    def call(self, *inputs: _Dual, body: Block, name: str) -> list[_Dual]:
        if body not in self._routines:
            self._routines[body] = routine(lambda *arguments: self.run(body, arguments), name)
        return self._routines[body](*inputs)


def _filled(duals: Sequence[_Dual], specs: Sequence[Any]) -> list[_Dual]:
    return [_Dual(x.value, or_zeros(x.tangent, s) if is_real(s) else None) for x, s in zip(duals, specs, strict=True)]


def _split(operands: Sequence[_Dual], specs: Sequence[Any]) -> tuple[Sequence[_Dual], list[_Dual]]:
    count = len(operands) - len(specs)
    return operands[:count], _filled(operands[count:], specs)
