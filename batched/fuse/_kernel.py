"""Call a one-world function on many worlds, from JAX."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from ._operations import Call, kernel_p
from ._tracing.jax_internals import flatten
from ._tracing.primitives import Column
from ._tracing.program import Program, trace_program

BACKENDS = ("fused", "xla")
Hints = Callable[[tuple[Any, ...]], dict[str, Any]]


class Memo(NamedTuple):
    """What one call in a loop found out for the next: which worlds have the same inputs. It changes no result."""

    array: jax.Array  # It starts as False, for each world and each leaf of the trees.
    trees: Any  # As the last call returned them. The memo holds for the leaves that are still these very objects.


class Kernel:
    """A function `(*tables, *settings)` that updates one world's tables in place.

    Calling the kernel with pytrees of arrays gives the function one `Table` for each, in every world, and
    returns the pytrees as it left them. It composes with `jit`, `vmap`, `scan` and derivatives of any
    order. On the fused backend, first derivatives are fused kernels too, and higher ones go through XLA.

    On the fused backend `0 * x` and `x - x` are zero, and `maximum` and `minimum` may drop a NaN.

    An `identity` must cover all that the function's code depends on. With one, a later process finds the machine code
    on disk without tracing. `hints(path)` gives an array the hints that a `Column` can have.
    """

    def __init__(
        self, function: Callable[..., None], identity: bytes | None = None, hints: Hints = lambda _: {}
    ) -> None:
        self._function, self._identity, self._hints = function, identity, hints
        self._programs: dict[Any, tuple[Program, list[Column]]] = {}

    def __call__(
        self,
        *trees: Any,
        batch_ndim: int = 1,
        settings: Sequence[int | float] = (),
        backend: str = "fused",
        mesh: Mesh | None = None,
        memo: Memo | None = None,
    ) -> tuple[Any, ...]:
        """Run on arrays whose first `batch_ndim` axes count worlds.

        `settings` are Python numbers that all worlds share. New values need no new machine code. With a `mesh`,
        each device runs its own part of the first axis. With a `memo`, the next one's array follows the trees.
        """
        if backend not in BACKENDS:
            raise ValueError(f"The backend must be one of {BACKENDS}, not {backend!r}.")
        program, arrays, structure = self._program(trees, batch_ndim, settings)
        inputs, kept = [arrays[column] for column in program.inputs], [memo.array] if memo else []
        call = Call(program, tuple(settings), backend == "fused")
        if memo:
            before = dict(zip(arrays, flatten(memo.trees)[0], strict=True))
            call = call._replace(unchanged=tuple(arrays[column] is before[column] for column in program.inputs))
        if program.outputs:
            outputs = (partial(kernel_p.bind, call=call) if mesh is None else _sharded(mesh, call))(*inputs, *kept)
            arrays.update(zip(program.outputs, outputs, strict=False))
            kept = outputs[len(program.outputs) :]
        return *structure.unflatten(arrays.values()), *kept

    def _program(self, trees: Any, batch_ndim: int, settings: Sequence[Any]) -> tuple[Program, dict[Column, Any], Any]:
        """Also gives every array by its column, and the trees' structure."""
        leaves, structure = flatten(trees)
        leaves = [leaf if isinstance(leaf, jax.Array) else jnp.asarray(leaf) for leaf in leaves]
        batch = leaves[0].shape[:batch_ndim]
        rows = tuple((leaf.shape[batch_ndim:], leaf.dtype, _sharing(leaf, batch, batch_ndim)) for leaf in leaves)
        kinds = tuple(float if isinstance(setting, float) else int for setting in settings)
        if (key := (structure, rows, kinds)) not in self._programs:
            hints = (self._hints(path) for path, _ in jax.tree.leaves_with_path(trees))
            columns = [Column(*row[:2], shared_by=row[2], **own) for row, own in zip(rows, hints, strict=True)]
            if any(
                column.shared_by != 1 and not (column.shared_by and (column.in_place or column.may_share))
                for column in columns
            ):
                batches = sorted({leaf.shape[:batch_ndim] for leaf in leaves})
                raise ValueError(f"Every array must start with the same {batch_ndim} world axes; got {batches}.")
            self._programs[key] = trace_program(self._function, self._identity, structure, columns, kinds), columns
        program, columns = self._programs[key]
        return program, dict(zip(columns, leaves, strict=True)), structure


def _sharing(leaf: jax.Array, batch: tuple[int, ...], axes: int) -> int:
    """How many worlds have each of its rows, if its last world axes have length 1. Zero if it does not fit them."""
    fits = (math.prod(batch[i:]) for i in range(axes, -1, -1) if leaf.shape[:axes] == (*batch[:i], *[1] * (axes - i)))
    return next(fits, 0) if leaf.ndim >= axes else 0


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
