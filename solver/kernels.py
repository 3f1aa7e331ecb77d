"""Kernels whose code follows from a layout alone, so that a later process can find them on disk without tracing."""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Protocol

from jointwise import _schema, collision, joints, spatial
from jointwise.fuse import Kernel, digest, source_digest

# In an editable install, the packages that a kernel's code comes from need not lie in one folder.
_PACKAGES: tuple[str | Path, ...] = (
    *spatial.__path__,
    *joints.__path__,
    *collision.__path__,
    *_schema.__path__,
    Path(__file__).parent,
)
_SOURCE = source_digest([*_PACKAGES, *sys.modules["jointwise"].__path__])


class Digested(Protocol):
    """A `Layout`, or another description whose digest covers all that a kernel's code takes from it."""

    @property
    def digest(self) -> bytes: ...

    def __hash__(self) -> int: ...


@cache
def _source_beside(file: str) -> bytes | None:
    return source_digest([Path(file).parent])


@lru_cache(maxsize=64)
def kernel_of(function: Callable[..., None], layout: Digested, *options: Any) -> Kernel:
    """`function(layout, *options, *tables, *settings)`, where the options are plain numbers, strings and tuples."""
    identity = _SOURCE and digest(
        _SOURCE,
        _source_beside(function.__code__.co_filename),
        function.__module__,
        function.__qualname__,
        layout.digest,
        options,
    )
    return Kernel(partial(function, layout, *options), identity)
