"""The equations that `Table`, `each`, `when` and `routine` leave in a trace. Each backend interprets them."""

import math
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .jax_internals import Block, Equation, ShapedArray, define_primitive, variables


@dataclass(frozen=True, eq=False)
class Column:
    """One array of storage. Equations name it directly, so that no large array is ever a traced value."""

    shape: tuple[int, ...]
    dtype: np.dtype
    symmetric: bool = False
    constant: np.ndarray | None = None
    # Hints about an input, which change no result.
    seldom_read: bool = False  # Its rows are moved in only as far as they are used, and only those are moved out.
    seldom_written: bool = False  # It is moved out only if it was written.
    steers: bool = False  # Worlds in which it differs run different code, so they are best kept in different groups.
    in_place: bool = False  # It is large and only read, so its rows are gathered from where they lie.
    may_share: bool = False  # Worlds may have one copy between them, as if it were `in_place`. It is then no output.
    shared_by: int = 1  # Consecutive worlds that do.

    @property
    def on_demand(self) -> bool:
        return self.seldom_read or self.seldom_written


# A constant that a GPU's lowering reads as True.
ON_GPU = Column((), np.dtype(bool), constant=np.array(False))


def words(column: Column, indices: int = 0) -> int:
    """How many numbers are stored for what that many leading indices select."""
    shape = column.shape[indices:]
    return math.prod(shape[:-1]) * (shape[-1] + 1) // 2 if column.symmetric else math.prod(shape)


class Loop(NamedTuple):
    """How an `each` runs."""

    limited: bool = False
    reverse: bool = False
    parallel: bool = False
    flagged: bool = False  # A world leaves once its last carry is False.
    checkpoint: bool = False
    unroll: bool | str = False
    masked: bool = True


def _rows(*indices: Any, columns: tuple[Column, ...]) -> list[ShapedArray]:
    return [ShapedArray(column.shape[len(indices) :], column.dtype) for column in columns]


def _carried(*_: Any, carry: tuple[ShapedArray, ...], **__: Any) -> list[ShapedArray]:
    return list(carry)


def _returned(*_: Any, body: Block, **__: Any) -> list[ShapedArray]:
    return [ShapedArray(atom.aval.shape, atom.aval.dtype) for atom in body.results]


def _popped(*, items: tuple[Any, ...], **_: Any) -> list[ShapedArray]:
    return [ShapedArray(spec.shape, spec.dtype) for spec in (getattr(item, "aval", item) for item in items)]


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
# Only reverse derivatives on the fused backend have these.
tape_p = define_primitive("tape_start", _nothing)  # (capacity)
push_p = define_primitive("tape_push", _nothing)  # (*values)
pop_p = define_primitive("tape_pop", _popped)  # ()
overflowed_p = define_primitive("tape_overflowed", lambda: [ShapedArray((), np.bool_)])  # ()
# Of an input that is moved on demand: the leading rows that may differ from its array, and making the others equal it.
changed_rows_p = define_primitive("table_changed_rows", lambda **_: [ShapedArray((), np.int32)])  # ()
revert_p = define_primitive("table_revert", _nothing)  # (rows)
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


_cleared: WeakKeyDictionary[Block, set[Column]] = WeakKeyDictionary()


def cleared(block: Block) -> set[Column]:
    """The columns that a block allocates as zeros."""
    if block not in _cleared:
        found: set[Column] = set()
        for equation in block.equations:
            if equation.primitive is allocate_p:
                found |= written_by(equation)
            elif equation.primitive in CONTROL:
                found |= cleared(equation.params["body"])
        _cleared[block] = found
    return _cleared[block]


def written_by(equation: Any) -> set[Column]:
    params = equation.params
    if equation.primitive in CONTROL:
        return set(touched(params["body"])[1])
    clears = equation.primitive is allocate_p and params["zeroed"]
    return set(params["columns"]) if clears or equation.primitive is write_p else set()


def without_dead_code(block: Block) -> Block:
    """Drop unused arithmetic and unused fields of reads, so that code may read a whole row and use a part."""
    live, kept = set(variables(block.results)), []
    for equation in reversed(block.equations):
        primitive, used = equation.primitive, [variable in live for variable in equation.outvars]
        if name := {read_p: "columns", pop_p: "items"}.get(primitive):
            params = equation.params | {name: tuple(compress(equation.params[name], used))}
            equation = Equation(primitive, equation.invars, list(compress(equation.outvars, used)), params)
        elif primitive in CONTROL:
            equation = _without_unused_operands(equation)
        if any(used) or (primitive is not pop_p and _has_effect(equation)):
            live.update(variables(equation.invars))
            kept.append(equation)
    return replace(block, equations=kept[::-1])


def _has_effect(equation: Any) -> bool:
    if equation.primitive in CONTROL:
        return any(map(_has_effect, equation.params["body"].equations))
    return equation.primitive in (write_p, tape_p, push_p, pop_p, revert_p) or (
        equation.primitive is allocate_p and bool(equation.params["columns"])
    )


_trimmed: WeakKeyDictionary[Block, Block] = WeakKeyDictionary()  # So that the calls of a routine still share it.


def _without_unused_operands(equation: Any) -> Any:
    body, first = equation.params["body"], {each_p: 2, when_p: 1, routine_p: 0}[equation.primitive]
    captured = len(equation.invars) - first - len(equation.params.get("carry", ()))
    used = set(variables([*body.results, *(atom for inner in body.equations for atom in inner.invars)]))
    keep = [place >= captured or argument in used for place, argument in enumerate(body.arguments)]
    if all(keep):
        return equation
    if body not in _trimmed:
        _trimmed[body] = replace(body, arguments=list(compress(body.arguments, keep)))
    operands = list(compress(equation.invars, [True] * first + keep))
    return Equation(equation.primitive, operands, equation.outvars, equation.params | {"body": _trimmed[body]})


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
