"""Call a one-world function on many worlds, from JAX."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from . import _cuda_layouts, _cuda_trials
from ._cuda_trials import Timing
from ._jax_internals import flatten
from ._operations import Call, kernel_p
from ._primitives import Column
from ._program import Program, trace_program

BACKENDS = ("fused", "xla")


class Kernel:
    """A function `(*tables, *settings)` that updates one world's tables in place.

    Calling the kernel with pytrees of arrays gives the function one `Table` for each, in every world, and
    returns the pytrees as it left them. It composes with `jit`, `vmap`, `scan` and derivatives of any
    order. On the fused backend, first derivatives are fused kernels too, and higher ones go through XLA.

    On the fused backend a product with a constant zero is zero, and `maximum` and `minimum` may drop a NaN.

    An `identity` must cover all that the function's code depends on. With one, a later process finds the machine code
    on disk without tracing.
    """

    def __init__(self, function: Callable[..., None], identity: bytes | None = None) -> None:
        self._function, self._identity = function, identity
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
        program, arrays, structure = self._program(trees, batch_ndim, settings)
        if program.outputs:
            inputs = [arrays[column] for column in program.inputs]
            call = Call(program, tuple(settings), backend == "fused")
            outputs = kernel_p.bind(*inputs, call=call) if mesh is None else _sharded(mesh, call)(*inputs)
            arrays.update(zip(program.outputs, outputs, strict=True))
        return structure.unflatten(arrays.values())

    def try_layouts(self, *trees: Any, settings: Sequence[int | float] = (), thorough: bool = False) -> list[Timing]:
        """Time this call on a GPU with one thread for each world, and with a team, or with every team if `thorough`.

        The fastest is used from then on for about as many worlds, by later processes too. The kernel needs an identity.
        """
        program, arrays, _ = self._program(trees, 1, settings)
        return _cuda_trials.trial(program, [arrays[column] for column in program.inputs], settings, thorough)

    def tried_layout(self, *trees: Any, worlds: int, settings: Sequence[int | float] = ()) -> str | None:
        """What a trial chose for about that many worlds, if there has been one. The arrays are those of one world."""
        layout = _cuda_layouts.winner(self._program(trees, 0, settings)[0], worlds)
        return None if layout is None else str(layout)

    def _program(self, trees: Any, batch_ndim: int, settings: Sequence[Any]) -> tuple[Program, dict[Column, Any], Any]:
        """Also gives every array by its column, and the trees' structure."""
        leaves, structure = flatten(trees)
        leaves = [leaf if isinstance(leaf, jax.Array) else jnp.asarray(leaf) for leaf in leaves]
        batches = {leaf.shape[:batch_ndim] for leaf in leaves}
        if len(batches) != 1 or min(leaf.ndim for leaf in leaves) < batch_ndim:
            raise ValueError(f"Every array must start with the same {batch_ndim} world axes; got {sorted(batches)}.")
        rows = tuple((leaf.shape[batch_ndim:], leaf.dtype) for leaf in leaves)
        kinds = tuple(float if isinstance(setting, float) else int for setting in settings)
        if (key := (structure, rows, kinds)) not in self._programs:
            columns = [Column(*row) for row in rows]
            self._programs[key] = trace_program(self._function, self._identity, structure, columns, kinds), columns
        program, columns = self._programs[key]
        return program, dict(zip(columns, leaves, strict=True)), structure


def by_world(mesh: Mesh) -> PartitionSpec:
    """The first axis, over all of a mesh's devices."""
    return PartitionSpec(tuple(mesh.axis_names))


def on_each_device(function: Callable, mesh: Mesh) -> Callable:
    """Run a function of arrays whose first axes count worlds on each device's own worlds."""
    return jax.shard_map(function, mesh=mesh, in_specs=by_world(mesh), out_specs=by_world(mesh), check_vma=False)


@lru_cache(maxsize=32)
def _sharded(mesh: Mesh, call: Call) -> Callable:
    """Left to itself, XLA would gather the inputs of a foreign call onto every device."""
    return jax.jit(on_each_device(partial(kernel_p.bind, call=call), mesh))
