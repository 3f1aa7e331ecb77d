"""Call a one-world function on many worlds, from JAX."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from . import _cpu_runtime, _cuda_runtime, _ffi, _xla
from ._jax_internals import ShapedArray, define_primitive, define_rules, flatten
from ._primitives import Column
from ._program import Program, trace_program

BACKENDS = ("fused", "xla")
_RUNTIMES: dict[str, Any] = {"cpu": _cpu_runtime, "cuda": _cuda_runtime}


class Kernel:
    """A function `(*tables, *settings)` that updates one world's tables in place.

    Calling the kernel with pytrees of arrays gives the function one `Table` for each, in every world, and
    returns the pytrees as it left them. It composes with `jit`, `vmap` and `scan`. Derivatives are taken
    through the `xla` backend.

    On the fused backend a product with a constant zero is zero, and `maximum` and `minimum` may drop a NaN.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._programs: dict[Any, tuple[Program, list[Column]]] = {}

    def __call__(
        self,
        *trees: Any,
        batch_ndim: int = 1,
        settings: Sequence[int | float] = (),
        backend: str = "fused",
        mesh: Mesh | None = None,
    ) -> tuple[Any, ...]:
        """Run on arrays whose first `batch_ndim` axes count worlds.

        `settings` are Python numbers that all worlds share. New values need no new machine code. With a `mesh`,
        each device runs its own part of the first axis.
        """
        if backend not in BACKENDS:
            raise ValueError(f"The backend must be one of {BACKENDS}, not {backend!r}.")
        leaves, structure = flatten(trees)
        leaves = [leaf if isinstance(leaf, jax.Array) else jnp.asarray(leaf) for leaf in leaves]
        batches = {leaf.shape[:batch_ndim] for leaf in leaves}
        if len(batches) != 1 or min(leaf.ndim for leaf in leaves) < batch_ndim:
            raise ValueError(f"Every array must start with the same {batch_ndim} world axes; got {sorted(batches)}.")
        rows = tuple((leaf.shape[batch_ndim:], leaf.dtype) for leaf in leaves)
        kinds = tuple(float if isinstance(setting, float) else int for setting in settings)
        if (key := (structure, rows, kinds)) not in self._programs:
            columns = [Column(*row) for row in rows]
            self._programs[key] = trace_program(self._function, structure, columns, kinds), columns
        program, columns = self._programs[key]
        arrays = dict(zip(columns, leaves, strict=True))
        if program.outputs:
            inputs = [arrays[column] for column in program.inputs]
            params = {"program": program, "settings": tuple(settings), "fused": backend == "fused"}
            outputs = _kernel_p.bind(*inputs, **params) if mesh is None else _sharded(mesh, **params)(*inputs)
            arrays.update(zip(program.outputs, outputs, strict=True))
        return structure.unflatten(arrays.values())


@cache
def fusing_problem(platform: str) -> str:
    """Why kernels for "cpu" or "cuda" cannot be fused, so that they run through XLA instead. Empty if they can."""
    try:
        _RUNTIMES[platform].handler()
    except _ffi.UnavailableError as error:
        return str(error)
    return ""


def by_world(mesh: Mesh) -> PartitionSpec:
    """The first axis, over all of a mesh's devices."""
    return PartitionSpec(tuple(mesh.axis_names))


def on_each_device(function: Callable, mesh: Mesh) -> Callable:
    """Run a function of arrays whose first axes count worlds on each device's own worlds."""
    return jax.shard_map(function, mesh=mesh, in_specs=by_world(mesh), out_specs=by_world(mesh), check_vma=False)


@lru_cache(maxsize=32)
def _sharded(mesh: Mesh, **params: Any) -> Callable:
    """Left to itself, XLA would gather the inputs of a foreign call onto every device."""
    return jax.jit(on_each_device(partial(_kernel_p.bind, **params), mesh))


def _batch_shape(arrays: Sequence[Any], program: Program) -> tuple[int, ...]:
    return arrays[0].shape[: arrays[0].ndim - len(program.inputs[0].shape)]


def _abstract(*arrays: Any, program: Program, **_: Any) -> list[ShapedArray]:
    return [arrays[program.inputs.index(column)].update(weak_type=False) for column in program.outputs]


def _run(backend: Callable, arrays: Sequence[Any], program: Program, settings: tuple[Any, ...]) -> list[jax.Array]:
    batch = _batch_shape(arrays, program)
    worlds = math.prod(batch)
    if worlds == 0:
        return [arrays[program.inputs.index(column)] for column in program.outputs]
    flat = [array.reshape(worlds, *column.shape) for array, column in zip(arrays, program.inputs, strict=True)]
    return [output.reshape(*batch, *output.shape[1:]) for output in backend(program, flat, settings)]


def _portable(*arrays: Any, program: Program, settings: tuple[Any, ...], fused: bool) -> list[jax.Array]:
    return _run(_xla.run, arrays, program, settings)


def _reversible(*arrays: Any, program: Program, settings: tuple[Any, ...], fused: bool) -> list[jax.Array]:
    return _run(partial(_xla.run, reversible=True), arrays, program, settings)


def _native(platform: str, *arrays: Any, program: Program, settings: tuple[Any, ...], fused: bool) -> list[jax.Array]:
    backend = _RUNTIMES[platform].run if fused and not fusing_problem(platform) else _xla.run
    return _run(backend, arrays, program, settings)


def _fold_into_worlds(size: int, arrays: Sequence[Any], axes: Sequence[Any], **params: Any) -> tuple[Any, list[int]]:
    leading = [
        jnp.broadcast_to(array, (size, *array.shape)) if axis is None else jnp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]
    outputs = _kernel_p.bind(*leading, **params)
    return outputs, [0] * len(outputs)


_kernel_p = define_primitive("jointwise_kernel", _abstract)
define_rules(
    _kernel_p,
    native={platform: partial(_native, platform) for platform in _RUNTIMES},
    portable=_portable,
    reversible=_reversible,
    batch=_fold_into_worlds,
)
