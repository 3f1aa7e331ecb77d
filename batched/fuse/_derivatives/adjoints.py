"""A program's reverse derivative: run it with a tape, and then run its equations backwards.

An `each` runs backwards, a `when` keeps its mask, a read adds to its column's twin, and a write empties that. JAX
differentiates the arithmetic between them, which is recomputed. Whatever is decided from real numbers is taped
instead, since a second computation may round differently, and the way back must take the same branches.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._cache import remembered
from .._tracing.control import bind_loop, routine, when
from .._tracing.jax_internals import Block, ShapedArray, bind_again, trace, value_of
from .._tracing.primitives import (
    CONTROL,
    Column,
    Loop,
    allocate_p,
    each_p,
    grouped,
    in_turn_p,
    overflowed_p,
    pop_p,
    push_p,
    read_p,
    routine_p,
    tape_p,
    when_p,
    write_p,
)
from .._tracing.program import Program, trace_body
from .._tracing.table import Table
from .checkpoints import pop_rows, push_rows, restore, save
from .clearing import Clearing
from .recall import Recall, results_only
from .rewriting import Twins, as_function, derived, is_real, or_zeros, same, scattered

Moving = tuple[bool, ...]  # For each of a block's arguments, whether it has a derivative.


class Adjoint(NamedTuple):
    """`program` turns the cotangents of the outputs into those of the inputs, in the `twins` of their columns.

    Its last setting is the tape's capacity. It skips the worlds that are `done`, and marks those whose tape sufficed.
    """

    program: Program
    twins: Twins
    done: Column
    taping: Callable[[], Block]

    def most_height(self, settings: Sequence[Any]) -> int:
        """Of the tape, if every loop runs to its end and every branch is taken."""

        def count() -> bytes:
            return b"%d" % _pushed(self.taping(), settings)

        return int(remembered(("height", self.program.key, settings), count) if self.program.key else count())


def reversed_program(program: Program, moving: Collection[Column]) -> Adjoint:
    twins, done = Twins(program, moving), Column((), np.dtype(bool))

    def traced(function: Callable) -> Block:
        return trace_body(function, program.setting_types, program.wide)

    @cache
    def both_ways() -> tuple[_Rules, Block, Block]:
        """The way back comes first, because what it turns out to need is what the way there must keep."""
        rules, still = _Rules(twins, done), (False,) * len(program.setting_types)
        back = traced(lambda *settings: rules.backward(twins.body, settings, still, []))
        rules.note_pops(back)
        return rules, traced(lambda *settings: rules.forward(twins.body, settings, still)), back

    def run(*settings: Any) -> None:
        rules, there, back = both_ways()
        rules.clearing.at_start()
        tape_p.bind(settings[-1])
        rules.done[()] = True
        routine_p.bind(*settings[:-1], body=there, name="there")
        rules.check_tape()
        routine_p.bind(*settings[:-1], body=back, name="back")

    def unless_done(*settings: Any) -> None:
        when(~Table(done)[()], partial(run, *settings))

    extra = (*twins.of_inputs.values(), done)
    adjoint = derived(program, moving, "adjoint", unless_done, extra, [np.dtype(np.int32)])
    return Adjoint(adjoint, twins, done, lambda: both_ways()[1])


class _Trips:
    """Stands for how often a `repeat` ran, among a block's variables."""

    aval = ShapedArray((), np.int32)


class _Rules:
    def __init__(self, twins: Twins, done: Column) -> None:
        self.twins, self.recall = twins, Recall(twins.body)
        self.clearing = Clearing(twins.body, twins)
        self.done: Table[Any] = Table(done)
        self._taped: dict[Any, Sequence[Any]] = {}
        self._trips: dict[Block, _Trips] = {}
        self._routines: dict[Any, Callable] = {}

    def note_pops(self, block: Block) -> None:
        for equation in block.equations:
            if equation.primitive is pop_p:
                self._taped[equation.params["owner"]] = equation.params["items"]
            elif equation.primitive in CONTROL:
                self.note_pops(equation.params["body"])

    def check_tape(self) -> None:
        self.done[()] = self.done[()] & ~overflowed_p.bind()[0]

    def forward(self, block: Block, arguments: Sequence[Any], moving: Moving) -> list[Any]:
        equations = grouped(block).equations
        active = _active(block, equations, moving, self.twins)
        values = block.constants | dict(zip(block.arguments, arguments, strict=True))
        for equation in equations:
            primitive, params = equation.primitive, equation.params
            inputs = [value_of(atom, values) for atom in equation.invars]
            if primitive is write_p and (undone := self._undone(params["columns"])):
                push_rows(undone, *inputs[len(params["columns"]) :])
            if primitive is None:
                outputs = params["body"].run(inputs, same, bind_again)
            elif primitive in CONTROL:
                outputs = self._enter(equation, inputs, _moving(equation, active), values)
            else:
                outputs = primitive.bind(*inputs, **params)
            values.update(zip(equation.outvars, outputs, strict=True))
        if taped := self._taped.get((block, moving)):
            push_p.bind(*(values[variable] for variable in taped))
        return [value_of(atom, values) for atom in block.results]

    def _enter(self, equation: Any, inputs: list[Any], moving: Moving, values: dict[Any, Any]) -> list[Any]:
        body = equation.params["body"]
        if equation.primitive is routine_p:
            return self._taping(body, moving, equation.params["name"])(*inputs)
        header, captured, start = _parts(equation, inputs)
        if equation.primitive is when_p:

            def branch(carry: list[Any]) -> list[Any]:
                self.clearing.on_entering(body)
                return self.forward(body, [*captured, *carry], moving)

            return when(header[0], branch, start)
        count, limit = header
        # A write is undone under its mask, so the way there needs the same masks as the way back.
        loop = equation.params["loop"]._replace(masked=True, unroll=_unrolling(equation))
        if loop.checkpoint:

            def save_and_run(i: Any) -> None:
                save(self.recall.needed_again(body))
                body.run([*captured, i], same, bind_again)

            last, trips = (np.int32(0), limit) if loop.reverse else (count - 1, count)
            earlier = Loop(limited=True, reverse=loop.reverse)
            bind_loop(count, trips, lambda i: when(i != last, partial(save_and_run, i)), None, earlier)
            when(trips > 0, lambda: self._taping(body, moving, "trip")(*captured, last))
            return []
        if not loop.flagged:
            return bind_loop(count, limit, lambda i, c: self.forward(body, [*captured, i, *c], moving), start, loop)

        def counted(i: Any, carry: list[Any]) -> list[Any]:
            return [i + 1, *self.forward(body, [*captured, i, *carry[1:]], moving)]

        values[self._trips[body]], *results = bind_loop(count, limit, counted, [np.int32(0), *start], loop)
        return results

    def _taping(self, body: Block, moving: Moving, name: str) -> Callable:
        if (key := ("there", body, moving)) not in self._routines:
            self._routines[key] = routine(lambda *arguments: self.forward(body, arguments, moving), "taping_" + name)
        return self._routines[key]

    def backward(self, block: Block, arguments: Sequence[Any], moving: Moving, of_results: Sequence[Any]) -> list[Any]:
        """The cotangents of the arguments. None is an argument that is not known here, or a cotangent of zero."""
        equations = grouped(block).equations
        values = self._recalled(block, equations, arguments, moving)
        active = _active(block, equations, moving, self.twins)
        cotangents: dict[Any, Any] = {}

        def accumulate(atoms: Sequence[Any], added: Sequence[Any]) -> None:
            for atom, more in zip(atoms, added, strict=False):
                if more is not None and id(atom) in active:
                    cotangents[atom] = cotangents[atom] + more if atom in cotangents else more

        accumulate(block.results, of_results)
        for equation in reversed(equations):
            primitive, params = equation.primitive, equation.params
            inputs = [value_of(atom, values) for atom in equation.invars]
            given = [cotangents.pop(variable, None) for variable in equation.outvars]
            if primitive is None:
                flags = [id(atom) in active for atom in equation.invars]
                accumulate(equation.invars, _pulled_back(params["body"], inputs, flags, given))
            elif primitive is read_p:
                self._unread(params["columns"], inputs, given)
            elif primitive is write_p:
                accumulate(equation.invars, self._unwrite(inputs, **params))
            elif primitive is allocate_p and params["zeroed"]:
                allocate_p.bind(columns=self.twins.of(params["columns"]), zeroed=True)
            elif primitive in CONTROL:
                accumulate(equation.invars, self._leave(equation, inputs, _moving(equation, active), given, values))
        return [cotangents.get(variable) for variable in block.arguments]

    def _recalled(self, block: Block, equations: Sequence[Any], arguments: Sequence[Any], moving: Moving) -> dict:
        """Every value of a block. Those that prove unused are neither popped nor computed."""
        values = block.constants | dict(zip(block.arguments, arguments, strict=True))
        lost, lost_results = [v for v in block.arguments if values[v] is None], self.recall.lost(block)
        for equation in equations:
            if equation.primitive is None:
                lost += compress(equation.outvars, _decisions(equation.params["body"]))
            else:
                lost += [v for v in equation.outvars if v in lost_results]
            if equation.primitive is each_p and equation.params["loop"].flagged:
                lost.append(self._trips.setdefault(equation.params["body"], _Trips()))
        values.update(zip(lost, pop_p.bind(owner=(block, moving), items=tuple(lost)), strict=True))
        for equation in equations:
            inputs = [value_of(atom, values) for atom in equation.invars]
            if equation.primitive is None:
                outputs = equation.params["body"].run(inputs, same, bind_again)
            elif equation.primitive in (read_p, in_turn_p):
                outputs = equation.primitive.bind(*inputs, **equation.params)
            elif equation.primitive is when_p and not lost_results.issuperset(equation.outvars):
                again = {"body": results_only(equation.params["body"]), "masked": True}
                outputs = when_p.bind(*inputs, **equation.params | again)
            else:
                continue
            for variable, value in zip(equation.outvars, outputs, strict=True):
                values.setdefault(variable, value)
        return values

    def _unread(self, columns: Sequence[Column], indices: Sequence[Any], cotangents: Sequence[Any]) -> None:
        rows = {
            self.twins[column]: row + row.mT * (1 - np.eye(row.shape[-1], dtype=row.dtype)) if column.symmetric else row
            for column, row in zip(columns, cotangents, strict=True)
            if row is not None
        }
        if rows:
            write_p.bind(*rows.values(), *indices, columns=tuple(rows), add=True)

    def _unwrite(self, operands: Sequence[Any], columns: tuple[Column, ...], add: bool) -> list[Any]:
        indices, twins = operands[len(columns) :], self.twins.of(columns)
        if undone := self._undone(columns):
            pop_rows(undone, *indices)
        if not twins:
            return []
        rows = scattered(read_p.bind(*indices, columns=twins), self.twins.exist(columns))
        if not add:
            write_p.bind(*[0.0] * len(twins), *indices, columns=twins, add=False)

        def of_value(column: Column, row: Any, value: Any) -> Any:
            row = jnp.where(np.tri(row.shape[-1], dtype=bool), row, 0) if column.symmetric else row
            return (row if value.shape else row.sum()).astype(value.dtype)

        return [None if one[1] is None else of_value(*one) for one in zip(columns, rows, operands, strict=False)]

    def _leave(self, equation: Any, inputs: list[Any], moving: Moving, given: list[Any], values: dict) -> list[Any]:
        """The cotangents of the operands of a loop, a branch or a call."""
        # With every cotangent filled in, a body has one reverse, and so one list of what it tapes.
        body, given = equation.params["body"], _filled(given, equation.outvars)
        if equation.primitive is routine_p:
            return self._reversing(body, moving, equation.params["name"])(inputs, given)
        (header, captured, start), specs = _parts(equation, inputs), equation.params["carry"]
        sums = [jnp.zeros_like(x) if moves else None for x, moves in zip(captured, moving, strict=False)]
        state = sums, given

        def turn(own: Sequence[Any], state: Any) -> Any:
            found = self.backward(body, [*captured, *own], moving, state[1])
            sums = [old if new is None else old + new for old, new in zip(state[0], found, strict=False)]
            return sums, _filled(found[len(found) - len(specs) :], specs)

        if equation.primitive is when_p:
            state = when(header[0], partial(turn, start), state)
        elif (loop := equation.params["loop"]).checkpoint:
            # What a trip must tape is known only once its reverse has been traced.
            reverse = routine(lambda i, state: turn([i], state), "reverse_trip")
            self.note_pops(trace(lambda: jax.tree.leaves(reverse(header[0], state)), [])[0])

            def run_again(i: Any) -> None:
                restore(self.recall.needed_again(body))
                self._taping(body, moving, "trip")(*captured, i)
                self.check_tape()

            def trip(i: Any, state: Any) -> Any:
                when(i != (0 if loop.reverse else header[0] - 1), partial(run_again, i))
                return reverse(i, state)

            state = bind_loop(header[0], header[1], trip, state, Loop(limited=loop.limited, reverse=not loop.reverse))
        else:
            limit = values[self._trips[body]] if loop.flagged else header[1]
            back = Loop(limited=loop.limited or loop.flagged, reverse=not loop.reverse, unroll=_unrolling(equation))
            state = bind_loop(header[0], limit, lambda i, state: turn([i, *[None] * len(specs)], state), state, back)
        return [*[None] * len(header), *state[0], *state[1]]

    def _reversing(self, body: Block, moving: Moving, name: str) -> Callable:
        if (key := ("back", body, moving)) not in self._routines:
            self._routines[key] = routine(lambda x, given: self.backward(body, x, moving, given), "reverse_" + name)
        return self._routines[key]

    def _undone(self, columns: Sequence[Column]) -> tuple[Column, ...]:
        return tuple(column for column in columns if column in self.recall.undone)


def _unrolling(equation: Any) -> bool | str:
    """A GPU's assembler would take too long over copies of a derivative."""
    return equation.params["loop"].unroll is True and "cpu"


def _filled(cotangents: Sequence[Any], specs: Sequence[Any]) -> list[Any]:
    return [or_zeros(x, spec) if is_real(spec) else None for x, spec in zip(cotangents, specs, strict=True)]


def _parts(equation: Any, operands: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], list[Any]]:
    """A loop's count and limit or a branch's condition, then what it captures, and then its carry."""
    first, last = 2 if equation.primitive is each_p else 1, len(operands) - len(equation.params["carry"])
    return operands[:first], operands[first:last], list(operands[last:])


def _active(block: Block, equations: Sequence[Any], moving: Moving, twins: Twins) -> set[int]:
    """The identities of the variables that may have a derivative. Literals cannot be hashed."""
    active = set(map(id, compress(block.arguments, moving)))
    for equation in equations:
        if equation.primitive is read_p:
            active.update(map(id, compress(equation.outvars, twins.exist(equation.params["columns"]))))
        elif equation.primitive is not None or any(id(atom) in active for atom in equation.invars):
            active.update(map(id, filter(is_real, equation.outvars)))
    return active


def _moving(equation: Any, active: set[int]) -> Moving:
    flags = [id(atom) in active for atom in equation.invars]
    if equation.primitive is routine_p:
        return tuple(flags)
    index = [False] * (equation.primitive is each_p)
    return (*_parts(equation, flags)[1], *index, *map(is_real, equation.params["carry"]))


def _decisions(body: Block) -> list[bool]:
    """Which results of a run of arithmetic are booleans or integers that depend on real numbers."""

    def depend(equation: Any, flags: Sequence[bool]) -> list[bool]:
        return [any(flags) or any(map(is_real, equation.invars))] * len(equation.outvars)

    flags = body.run([False] * len(body.arguments), lambda _: False, depend)
    return [flag and not is_real(result) for flag, result in zip(flags, body.results, strict=True)]


def _pulled_back(body: Block, inputs: Sequence[Any], moving: Sequence[bool], cotangents: Sequence[Any]) -> list[Any]:
    wanted = [cotangent is not None for cotangent in cotangents]
    if not any(wanted):
        return []
    pull_back = jax.vjp(as_function(body, inputs, moving, wanted), *compress(inputs, moving))[1]
    return scattered(pull_back(list(compress(cotangents, wanted))), moving)


def _pushed(block: Block, arguments: Sequence[Any]) -> int:
    """`arguments` are None where they are not known."""
    sizes = []

    def count(equation: Any, inputs: list[Any]) -> list[None]:
        if equation.primitive is push_p:
            sizes.append(sum(atom.aval.size for atom in equation.invars))
        elif equation.primitive is routine_p:
            sizes.append(_pushed(equation.params["body"], inputs))
        elif equation.primitive in CONTROL:
            body, (header, captured, _) = equation.params["body"], _parts(equation, inputs)
            trips = max(int(header[0]), 0) if equation.primitive is each_p else 1
            sizes.append(trips * _pushed(body, [*captured, *[None] * (len(body.arguments) - len(captured))]))
        return [None] * len(equation.outvars)

    block.run(arguments, same, count)
    return sum(sizes)
