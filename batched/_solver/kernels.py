"""Kernels whose code follows from a layout alone, so that a later process can find them on disk without tracing."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from jointwise import collision, joints, spatial
from jointwise.fuse import Kernel
from jointwise.fuse._cache import digest, source_digest

from .layout import Layout

_FOLDERS: tuple[str | Path, ...] = *spatial.__path__, *joints.__path__, *collision.__path__, Path(__file__).parents[1]
_SOURCE = source_digest(_FOLDERS)


@lru_cache(maxsize=16)
def kernel_of(function: Callable[..., None], layout: Layout, *options: Any) -> Kernel:
    """`function(layout, *options, *tables, *settings)`, where the options are plain numbers, strings and tuples."""
    identity = _SOURCE and digest(_SOURCE, function.__module__, function.__qualname__, layout.digest, options)
    return Kernel(partial(function, layout, *options), identity)
