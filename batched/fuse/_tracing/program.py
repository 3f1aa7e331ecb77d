"""A kernel's function, traced for one set of shapes."""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache, wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import jax
import numpy as np

from .._cache import digest, remembered
from .jax_internals import Block, trace
from .primitives import Column, touched, without_dead_code
from .table import Table

Made = TypeVar("Made")
_WRITTEN = 2


@dataclass(frozen=True, eq=False)
class Program:
    trace: Callable[[], Block]  # A program whose machine code is on disk may never need it.
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]  # The inputs that it writes, unless worlds share them.
    setting_types: tuple[np.dtype, ...]
    wide: bool  # Traced with 64-bit types.
    key: bytes | None = None  # The same in every process that would trace the same body.

    @property
    def body(self) -> Block:
        """It takes the settings. A later look may trace it anew, with other scratch columns."""
        return _recent(self.trace)

    def __repr__(self) -> str:
        return f"Program({len(self.inputs)} inputs, {len(self.outputs)} outputs)"


@lru_cache(maxsize=4)
def _recent(trace: Callable[[], Block]) -> Block:
    """A traced step takes megabytes, and is seldom needed once it is compiled."""
    return trace()


def trace_program(
    function: Callable, identity: bytes | None, structure: Any, columns: Sequence[Column], kinds: Sequence[type]
) -> Program:
    """Trace `function(*tables, *settings)`. Columns that it never touches are left out of the program."""
    wide = any(column.dtype.itemsize == 8 for column in columns)
    real = np.float64 if wide else np.float32
    types = tuple(np.dtype(real if kind is float else np.int32) for kind in kinds)

    def traced() -> Block:
        return trace_body(lambda *settings: function(*map(Table, structure.unflatten(columns)), *settings), types, wide)

    key = identity and digest(
        identity, str(structure), [(column.shape, column.dtype, column.shared_by) for column in columns], types
    )
    return program_of(traced, columns, columns, types, wide, key)


def program_of(
    traced: Callable[[], Block],
    columns: Sequence[Column],
    returned: Collection[Column],
    types: tuple[np.dtype, ...],
    wide: bool,
    key: bytes | None,
) -> Program:
    """It takes the `columns` that it touches, and gives those of the `returned` that it writes."""

    def find_uses() -> bytes:
        read, written = touched(_recent(traced))
        return bytes(_WRITTEN if column in written else column in read for column in columns)

    uses = dict(zip(columns, remembered(("uses", key), find_uses) if key else find_uses(), strict=True))
    inputs = tuple(column for column in columns if uses[column])
    outputs = tuple(c for c in inputs if uses[c] == _WRITTEN and c.shared_by == 1 and c in returned)
    return Program(traced, inputs, outputs, types, wide, key)


def trace_body(function: Callable, setting_types: Sequence[np.dtype], wide: bool) -> Block:
    def run(*settings: Any) -> list[Any]:
        function(*settings)
        return []

    # The program is kept for later calls, so it must not take in the mesh of a `shard_map` around this one.
    with jax.enable_x64(wide), jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        body, captured = trace(run, [jax.ShapeDtypeStruct((), dtype) for dtype in setting_types])
    if captured:
        raise TypeError("A kernel's function closed over a traced value. Pass it as one of the kernel's arrays.")
    return without_dead_code(body)


def once_for_each_program(make: Callable[[Program], Made]) -> Callable[[Program], Made]:
    results: WeakKeyDictionary[Program, Made] = WeakKeyDictionary()
    lock = threading.Lock()

    @wraps(make)
    def once(program: Program) -> Made:
        with lock:
            if program not in results:
                results[program] = make(program)
            return results[program]

    return once
