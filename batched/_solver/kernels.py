"""Kernels whose code follows from a layout alone, so that a later process can find them on disk without tracing."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

from jointwise import _schema, joints
from jointwise.fuse import Kernel, digest, source_digest

# In an editable install, `joints` lies outside the package's own folder.
_SOURCE = source_digest([*sys.modules["jointwise"].__path__, *joints.__path__])


class Digested(Protocol):
    """A `Layout`, or another description whose digest covers all that a kernel's code takes from it."""

    @property
    def digest(self) -> bytes: ...

    def __hash__(self) -> int: ...


@cache
def _source_beside(file: str) -> bytes | None:
    return source_digest([Path(file).parent])


@lru_cache(maxsize=64)
def kernel_of(
    function: Callable[..., None], layout: Digested, *options: Any, hints: Callable = _schema.move_hints
) -> Kernel:
    """`function(layout, *options, *tables, *settings)`, where the options are plain numbers, strings and tuples."""
    identity = _SOURCE and digest(
        _SOURCE,
        _source_beside(function.__code__.co_filename),
        function.__module__,
        function.__qualname__,
        layout.digest,
        options,
        hints.__qualname__,
    )
    return Kernel(partial(function, layout, *options), identity, hints)
