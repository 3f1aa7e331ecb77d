"""A kernel's function, traced for one set of shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ._jax_internals import Block, trace
from ._primitives import Column, touched, without_dead_code
from ._table import Table


@dataclass(frozen=True, eq=False)
class Program:
    body: Block  # Takes the settings.
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]  # The inputs that it writes.
    setting_types: tuple[np.dtype, ...]
    wide: bool  # Traced with 64-bit types.

    def __repr__(self) -> str:
        return f"Program({len(self.inputs)} inputs, {len(self.outputs)} outputs)"


def trace_program(function: Callable, structure: Any, columns: Sequence[Column], kinds: Sequence[type]) -> Program:
    """Trace `function(*tables, *settings)`. Columns that it never touches are left out of the program."""
    wide = any(column.dtype.itemsize == 8 for column in columns)
    real = np.float64 if wide else np.float32
    types = tuple(np.dtype(real if kind is float else np.int32) for kind in kinds)

    def run(*settings: Any) -> list[Any]:
        function(*map(Table, structure.unflatten(columns)), *settings)
        return []

    # The program is kept for later calls, so it must not take in the mesh of a `shard_map` around this one.
    with jax.enable_x64(wide), jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ())):
        body, captured = trace(run, [jax.ShapeDtypeStruct((), dtype) for dtype in types])
    if captured:
        raise TypeError("A kernel's function closed over a traced value. Pass it as one of the kernel's arrays.")
    body = without_dead_code(body)
    read, written = touched(body)
    inputs = tuple(column for column in columns if column in read or column in written)
    return Program(body, inputs, tuple(column for column in columns if column in written), types, wide)
