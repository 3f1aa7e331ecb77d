"""When each table in scratch is in use, so that tables whose lives do not overlap can share their memory."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, TypeVar

from .._tracing.jax_internals import Block
from .._tracing.primitives import CONTROL, Column, allocate_p, each_p, read_p, write_p

Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class Span:
    """From one place in a program to another, both included. Places count equations, with every call written out."""

    first: float = 0
    last: float = float("inf")

    def meets(self, other: "Span") -> bool:
        return self.first <= other.last and other.first <= self.last


class _Use(NamedTuple):
    place: int
    loops: tuple[Span, ...]  # Around it, outermost first.
    allocates: bool
    touches: bool


def lifetimes(body: Block) -> dict[Column, Span]:
    """Of the columns that the program allocates and uses."""
    uses: dict[Column, list[_Use]] = defaultdict(list)
    clock = count()

    def walk(block: Block, loops: tuple[Span, ...]) -> None:
        for equation in block.equations:
            primitive, params = equation.primitive, equation.params
            if primitive in (allocate_p, read_p, write_p):
                use = _Use(next(clock), loops, primitive is allocate_p, params.get("zeroed", True))
                for column in params["columns"]:
                    uses[column].append(use)
            elif primitive is each_p:
                loop = Span(next(clock))
                walk(params["body"], (*loops, loop))
                loop.last = next(clock)
            elif primitive in CONTROL:
                walk(params["body"], loops)

    walk(body, ())
    return {c: _lifetime(own) for c, own in uses.items() if own[0].allocates and any(use.touches for use in own)}


def _lifetime(uses: list[_Use]) -> Span:
    """A table lasts through the whole of any loop that uses it, unless each trip of that loop makes it anew."""
    made_once = sum(use.allocates for use in uses) == 1
    renewing = set.intersection(*(set(use.loops) for use in uses)) if made_once else set()
    spans = [
        next((loop for loop in use.loops if loop not in renewing), Span(use.place, use.place))
        for use in uses
        if use.touches
    ]
    return Span(min(span.first for span in spans), max(span.last for span in spans))


def pack(sizes: Mapping[Key, int], lives: Mapping[Key, Span]) -> dict[Key, int]:
    """Give each, in turn, the lowest offset that is free throughout its life."""
    offsets: dict[Key, int] = {}
    for key, size in sizes.items():
        offset = 0
        for start, end in sorted((at, at + sizes[k]) for k, at in offsets.items() if lives[k].meets(lives[key])):
            if start >= offset + size:
                break
            offset = max(offset, end)
        offsets[key] = offset
    return offsets
