"""Find the reads of a block that can share one loop over the rows that its lanes ask for."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from .._tracing.jax_internals import Block, known_value
from .._tracing.primitives import CONTROL, Column, allocate_p, read_p, revert_p, words, written_by
from .memory import is_gathered

_MOST_WORDS = 24  # So that the loop keeps them in registers.
_changed: WeakKeyDictionary[Block, set[Column]] = WeakKeyDictionary()


@dataclass
class _Group:
    reads: list[Any]
    found: dict[Column, Any]  # The variable that first got each.
    changed: set[Column]  # Since the first read.


def joined_reads(block: Block) -> dict[int, list[Any]]:
    """By a read's `id`: the later ones of the same row, which find what they would have found in its place."""
    groups, open_groups, same = list[_Group](), dict[Any, _Group](), dict[Any, Any]()
    for equation in block.equations:
        if changed := open_groups and _changed_by(equation):
            for group in open_groups.values():
                group.changed |= changed
        if equation.primitive is not read_p or any(map(is_gathered, columns := equation.params["columns"])):
            continue
        depth = len(equation.invars)
        row = tuple(same.get(i, i) if (known := known_value(i)) is None else known for i in equation.invars)
        key = row, columns[0].shape[:depth]
        if key not in open_groups or not _takes(open_groups[key], columns, depth):
            groups.append(_Group([], {}, set()))
            open_groups[key] = groups[-1]
        open_groups[key].reads.append(equation)
        for column, variable in zip(columns, equation.outvars, strict=True):
            same[variable] = open_groups[key].found.setdefault(column, variable)
    return {id(group.reads[0]): group.reads[1:] for group in groups}


def _takes(group: _Group, columns: tuple[Column, ...], depth: int) -> bool:
    both = {*group.found, *columns}
    fits = len(both) == len(group.found) or sum(words(column, depth) for column in both) <= _MOST_WORDS
    return fits and group.changed.isdisjoint(columns)


def _changed_by(equation: Any) -> set[Column]:
    if equation.primitive in CONTROL:
        if (body := equation.params["body"]) not in _changed:
            _changed[body] = set().union(*map(_changed_by, body.equations))
        return _changed[body]
    if equation.primitive is revert_p:
        return {equation.params["column"]}
    return set(equation.params["columns"]) if equation.primitive is allocate_p else written_by(equation)
