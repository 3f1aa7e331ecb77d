"""Lower a program's blocks to LLVM functions: loops stay loops, and `when` is a branch with a lane mask."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._tracing.jax_internals import Block, called_block
from .._tracing.primitives import (
    Column,
    Loop,
    allocate_p,
    changed_rows_p,
    cleared,
    each_p,
    in_turn_p,
    overflowed_p,
    pop_p,
    push_p,
    read_p,
    revert_p,
    routine_p,
    tape_p,
    touched,
    when_p,
    write_p,
)
from . import arrays
from .arrays import boxed
from .emit import Element, Emitter, Value, is_uniform, llvm_type
from .joined_reads import joined_reads
from .kinds import Kinds, UnlikeError
from .meetings import Meetings
from .memory import Memory, converted
from .tape import Tape

_LONG_ITEM = 100  # Lines of text.
# Copies, on a processor and on a GPU. With more, the one waits for its code, and the other takes too long to compile.
_MOST_UNROLLED = 32, 128


class Module:
    """What the functions of one kernel share. `meanwhile` emits background work, after each long item of a loop."""

    def __init__(
        self,
        body: Block,
        inputs: Sequence[Column],
        memory: Memory,
        meanwhile: Callable[[Emitter], None] = lambda _: None,
    ) -> None:
        self.meanwhile = meanwhile
        self.needed = {*inputs, *touched(body)[0]}  # A write to any other column is left out.
        self.lanes, self.memory, self.tape = memory.lanes, memory, Tape(memory)
        self.functions: list[str] = []
        self.routines: dict[Any, str] = {}
        self.meetings, self.taping = Meetings(memory.lanes == 1), False

    def define(self, name: str, parameters: Sequence[str], code: Emitter, result: str = "void") -> None:
        """`result` is the type and the value that it returns."""
        kind, (entry, *lines) = result.rpartition(" ")[0] or result, code.lines
        if code.scalar:
            header = f"define internal {kind} @{name}({', '.join([self.memory.parameters, *parameters])}) #0"
        else:
            header = f"define {kind} @{name}({', '.join(['ptr noalias align 64 %scratch', *parameters])}) #0"
        self.functions.append("\n".join([header + " {", entry, *self.memory.prologue, *lines, f"ret {result}", "}"]))


class Lowering:
    """Emits blocks into one function. `mask` holds the lanes that take part, at least one, or is None for all."""

    def __init__(self, module: Module, code: Emitter, mask: Value | None = None) -> None:
        self.module, self.code, self.mask = module, code, mask
        self._own: set[Column] = set()  # Made under this mask. No other lane reads them, so writes need no mask.
        self._elsewhere: dict[Value, Element] = {}  # What a value is known to equal in the lanes outside the mask.
        self._joined: dict[int, list[Any]] = {}
        self._read_ahead: dict[int, list[np.ndarray]] = {}

    def run(self, block: Block, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        self._joined |= {} if self.code.scalar else joined_reads(block)
        return block.run(arguments, boxed, self.apply)

    def apply(self, equation: Any, inputs: list[np.ndarray]) -> list[np.ndarray]:
        primitive, params, memory, tape = equation.primitive, equation.params, self.module.memory, self.module.tape
        if primitive is read_p:
            return self._read_ahead.pop(id(equation), None) or self._read(equation, [i[()] for i in inputs])
        if primitive is write_p:
            self._write(equation, inputs, **params)
        elif primitive is allocate_p:
            # The way back may need what the other lanes left there on an earlier trip.
            self._own.update(() if self.module.taping else params["columns"])
            self.code.registers.forget(params["columns"])
            for column in params["columns"] if params["zeroed"] else ():
                memory.clear(self.code, column)
        elif primitive is each_p:
            return self._each(*loop_bounds(self.code, equation, inputs), inputs[2:], **params)
        elif primitive is when_p:
            return self._when(inputs[0][()], inputs[1:], params["body"], params["carry"], params["masked"])
        elif primitive is routine_p:
            return self._call(inputs, [atom.aval for atom in equation.invars], **params)
        elif primitive is tape_p:
            self.module.taping = True
            tape.start(self.code, inputs[0][()])
        elif primitive is push_p:
            tape.push(self.code, _types([atom.aval for atom in equation.invars]), _flatten(inputs))
        elif primitive is pop_p:
            specs = [variable.aval for variable in equation.outvars]
            return _unflatten(tape.pop(self.code, _types(specs)), specs)
        elif primitive is overflowed_p:
            return [boxed(tape.overflowed(self.code))]
        elif primitive is changed_rows_p:
            return [boxed(memory.on_demand.changed_rows(self.code, params["column"]))]
        elif primitive is revert_p:
            memory.on_demand.revert(self.code, params["column"], self.code.greatest(None, inputs[0][()]))
        elif primitive is in_turn_p:
            return inputs[:1]
        elif block := called_block(equation):
            return self.run(block, inputs)
        else:
            return arrays.apply(self.code, equation, inputs)
        return []

    def _read(self, equation: Any, indices: list[Element]) -> list[np.ndarray]:
        """Where all lanes want one row, each read waits for its place, so that it holds no register until then."""
        later = self._joined.pop(id(equation), []) * (not all(map(is_uniform, indices)))
        columns = list(dict.fromkeys(column for read in (equation, *later) for column in read.params["columns"]))
        found = dict(zip(columns, self.module.memory.read(self.code, self.mask, columns, indices), strict=True))
        self._read_ahead |= {id(read): [found[column] for column in read.params["columns"]] for read in later}
        return [found[column] for column in equation.params["columns"]]

    def _write(self, equation: Any, inputs: list[np.ndarray], columns: Sequence[Column], add: bool) -> None:
        given = (one for one in zip(columns, inputs, equation.invars, strict=False) if one[0] in self.module.needed)
        rows = {column: converted(self.code, x, atom.aval.dtype, column.dtype) for column, x, atom in given}
        indices = [i[()] for i in inputs[len(columns) :]]
        unmasked = self._own.issuperset(rows) and all(map(is_uniform, indices))
        if rows:
            self.module.memory.write(self.code, None if unmasked else self.mask, rows, indices, add)

    def _narrowed(self, wanted: Element, masked: bool = True) -> tuple[str, "Lowering"]:
        """Whether any active lane wants something, and the lowering for those that do."""
        if is_uniform(wanted):
            return self.code.operand(wanted, "i1", True), self
        mask = self.code.both(self.mask, wanted)
        return self.code.any_lane(mask), Lowering(self.module, self.code, mask) if masked else self

    def _advance(self, inner: "Lowering", body: Block, leading: Sequence[Any], specs: Any, carry: Sequence[Any]) -> Any:
        """Run a body on a flat carry, which stays as it was in the lanes that `inner` leaves out."""
        results = _flatten(inner.run(body, [*leading, *_unflatten(carry, specs)]))
        if inner is self:
            return results
        unblended = [i for i, kept in enumerate(inner._agree(carry, results)) if not kept]
        types = [type for i, type in enumerate(_types(specs)) if i in unblended]

        def blend(mask: Value | None) -> list[Element]:
            which = True if mask is None else mask
            return [self.code.select(t, which, carry[i], results[i]) for t, i in zip(types, unblended, strict=True)]

        mask = inner.mask
        blended = self.code.by_fullness(mask, types, blend) if mask and len(types) > 1 else blend(mask)
        for i, value in zip(unblended, blended, strict=True):
            results[i] = value
        return results

    def _agree(self, firsts: Sequence[Element], seconds: Sequence[Element]) -> list[bool]:
        """Whether each pair is known to be equal outside the mask. Nested conditions then blend only once."""
        known = self._elsewhere
        return [known.get(a, a) == known.get(b, b) for a, b in zip(firsts, seconds, strict=True)]

    def _note(self, carry: Sequence[Element], results: Sequence[Element], agree: Sequence[bool]) -> None:
        for old, new, same in zip(carry, results, agree, strict=True):
            if same:
                self._elsewhere[new] = self._elsewhere.get(old, old)

    def _when(
        self, wanted: Element, operands: Sequence[np.ndarray], body: Block, specs: Any, masked: bool
    ) -> list[np.ndarray]:
        captured = operands[: len(operands) - len(specs)]
        carry = _flatten(operands[len(captured) :])
        if not isinstance(wanted, Value):
            return _unflatten(self._advance(self, body, captured, specs, carry) if wanted else carry, specs)
        test, inner = self._narrowed(wanted, masked)
        agree = [True] * len(carry)

        def run() -> list[Element]:
            results = self._advance(inner, body, captured, specs, carry)
            if inner is self:
                agree[:] = self._agree(carry, results)
            return results

        meetings = self.module.meetings.branch(self.code, not wanted.uniform)
        with meetings, self.code.registers.region(_changed(body), repeats=False):
            results = self.code.branch(test, _types(specs), carry, run)
        self._note(carry, results, agree)
        return _unflatten(results, specs)

    def _each(
        self, count: Element, end: Element, operands: Sequence[Any], body: Block, carry: Any, loop: Loop
    ) -> list[np.ndarray]:
        code, types = self.code, _types(carry)
        captured = operands[: len(operands) - len(carry)]
        start = _flatten(operands[len(captured) :])
        if loop.unroll in (True, "gpu" if code.scalar else "cpu"):
            if code.is_by_item(end):
                raise UnlikeError(end.by_item)
            items = None if isinstance(end, Value) else range(end)[:: -1 if loop.reverse else 1]
            if items is not None and (unrolled := self._unrolled(items, body, captured, carry, start)) is not None:
                return _unflatten(unrolled, carry)
        trips, agree = code.greatest(self.mask, end) if loop.reverse else end, [True] * len(start)

        def item(i: Element) -> Element:
            return code.binary("sub", "i32", code.binary("sub", "i32", trips, 1), i) if loop.reverse else i

        def wanted(i: Element, values: Sequence[Element]) -> Element:
            inside = code.binary("lt", "i32", i, trips)
            return code.binary("and", "i1", inside, values[-1]) if loop.flagged else inside

        def turn(values: Sequence[Value]) -> tuple[str, list[Element]]:
            (i, *carried), before = values, len(code.lines)
            i.most = count - 1 if isinstance(count, int) else None
            taking_part = code.binary("lt", "i32", item(i), end) if loop.reverse else wanted(i, carried)
            inner = self._narrowed(taking_part, loop.masked)[1]
            with self.module.meetings.stretch(code):
                results = self._advance(inner, body, [*captured, boxed(item(i))], carry, carried)
            if inner is self:
                agree[:] = self._agree(carried, results)
            if loop.parallel or loop.unroll:
                self._after_item(before)
            following = code.binary("add", "i32", i, 1)
            return self._narrowed(wanted(following, results))[0], [following, *results]

        def run() -> list[Element]:
            return code.repeat([("i32", True), *[(t, False) for t in types]], [0, *start], turn)[1:]

        meetings = self.module.meetings.branch(code, loop.flagged or not is_uniform(end))
        with meetings, code.registers.region(_changed(body), repeats=True):
            results = code.branch(self._narrowed(wanted(0, start))[0], types, start, run)
        self._note(start, results, agree)
        return _unflatten(results, carry)

    def _unrolled(
        self, items: range, body: Block, captured: Sequence[Any], specs: Any, carry: Sequence[Element]
    ) -> Sequence[Element] | None:
        """None if that would take too many copies of the body."""
        code, most = self.code, _MOST_UNROLLED[self.code.scalar]

        def advance(lowering: Lowering, i: Element, carried: Sequence[Element]) -> list[Element]:
            before = len(code.lines)
            results = lowering._advance(lowering, body, [*captured, boxed(i)], specs, carried)
            self._after_item(before)
            return results

        def trial(i: Element, carried: Sequence[Element]) -> list[Element]:
            other = Lowering(self.module, code, self.mask)
            other._own.update(self._own)
            return advance(other, i, carried)

        if not code.merge:
            kinds = Kinds(code, items, _types(specs), _changed(body), trial)
            if len(kinds) <= most and (len(items) > most or kinds.pay()):
                return kinds.emit(self.module.memory, partial(advance, self), carry)
        if len(items) > most:
            return None
        for i in items:
            carry = advance(self, i, carry)
        return carry

    def _after_item(self, first_line: int) -> None:
        if len(self.code.lines) > first_line + _LONG_ITEM:
            self.module.meanwhile(self.code)

    def _call(self, inputs: Sequence[np.ndarray], specs: Sequence[Any], body: Block, name: str) -> list[np.ndarray]:
        module, code, values = self.module, self.code, _flatten(inputs)
        kinds = tuple(zip(_types(specs), map(is_uniform, values), strict=True))
        returned = [atom.aval for atom in body.results]
        types = _types(returned)
        struct = "{" + ", ".join(map(code.wide, types)) + "}" if types else "void"
        own, masks = frozenset(self._own.intersection(touched(body)[1])), [code.bits_type] * bool(self.mask)
        if (key := (body, kinds, own if masks else None)) not in module.routines:
            symbol = module.routines[key] = f"{re.sub('[^A-Za-z_]', '', name)}__{len(module.routines)}"
            inner, parameters = Emitter(module.lanes), [Value(f"%a{i}", *kind) for i, kind in enumerate(kinds)]
            lowering, packed = Lowering(module, inner, inner.from_bits("%mask") if masks else None), "poison"
            lowering._own.update(own)
            with module.meetings.routine(inner, symbol):
                results = _flatten(lowering.run(body, _unflatten(parameters, specs)))
            for i, x in enumerate(results):
                packed = inner.emit(
                    f"insertvalue {struct} {packed}, {code.wide(types[i])} {inner.operand(x, types[i])}, {i}"
                )
            declared = [f"{code.wide(p.type, p.uniform)} {p.name}" for p in parameters]
            declared = [*(f"{type} %mask" for type in masks), *declared]
            module.define(symbol, declared, inner, f"{struct} {packed}" if types else struct)
        masks = [f"{type} {code.to_bits(self.mask)}" for type in masks]
        code.registers.forget(_changed(body))
        code.accesses.end()
        module.meetings.note_call(module.routines[key])
        given = [f"{code.wide(*kind)} {code.operand(x, *kind)}" for x, kind in zip(values, kinds, strict=True)]
        call = f"call {struct} @{module.routines[key]}({', '.join([module.memory.parameters, *masks, *given])})"
        if not types:
            code.lines.append(call)
            return _unflatten([], returned)
        packed = code.emit(call)
        results = [code.varying(code.emit(f"extractvalue {struct} {packed}, {i}"), t) for i, t in enumerate(types)]
        return _unflatten(results, returned)


def loop_bounds(code: Emitter, equation: Any, inputs: Sequence[np.ndarray]) -> tuple[Element, Element]:
    """A loop's count, and where each world's items end."""
    count, limit = (converted(code, inputs[i], equation.invars[i].aval.dtype, np.int32)[()] for i in (0, 1))
    if not is_uniform(count):
        raise TypeError("A loop's count must be an int or a setting itself. Give a computed count as `limit`.")
    return count, code.binary("min", "i32", limit, count) if equation.params["loop"].limited else count


def _changed(body: Block) -> set[Column]:
    """Those that it writes or clears."""
    return {*touched(body)[1], *cleared(body)}


def _flatten(arrays: Sequence[np.ndarray]) -> list[Element]:
    return [x for array in arrays for x in array.flat]


def _types(specs: Sequence[Any]) -> list[str]:
    return [type for spec in specs for type in [llvm_type(spec.dtype)] * spec.size]


def _unflatten(values: Sequence[Element], specs: Sequence[Any]) -> list[np.ndarray]:
    take: Callable[[], Element] = iter(values).__next__
    return [np.array([take() for _ in range(spec.size)], object).reshape(spec.shape) for spec in specs]
