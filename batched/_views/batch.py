"""What the views need of `Worlds`: the state, the topology, and how to replace arrays and run kernels."""

from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jointwise._checks import Error, Write, choose
from jointwise._model import Topology
from jointwise._schema import Changes, State
from jointwise.fuse import Kernel


class Batch:
    __slots__ = ("_data", "_topology")

    def __init__(self, topology: Topology, data: State) -> None:
        self._topology, self._data = topology, data

    @property
    def _batch(self) -> tuple[int, ...]:
        return self._data.world.errors.shape

    @property
    def _mesh(self) -> Mesh | None:
        """None unless it is sharded, and has not since been sliced to a size that does not divide."""
        mesh = self._topology.mesh
        return mesh if mesh is not None and self._batch and self._batch[0] % mesh.size == 0 else None

    def _begin(self, where: Any) -> Write:
        return Write(
            self._batch, (), where, lambda place: f"World {', '.join(map(str, place))}" if any(place) else "`worlds`"
        )

    def _replace(self, changed: Changes, refused: Any = None) -> Self:
        data = self._data.replace(changed)
        if isinstance(refused, jax.Array):
            errors = data.world.errors | jnp.where(refused, np.int32(Error.BAD_VALUE), np.int32(0))
            data = data.replace({"world": {"errors": errors}})
        return type(self)(self._topology, data)

    def _replace_where(self, write: Write, changed: Changes) -> Self:
        old = {group: {name: self._data[group][name] for name in arrays} for group, arrays in changed.items()}
        return self._replace(choose(write.applies, changed, old), write.refused)

    def _run(self, kernel: Kernel, *others: Any, settings: tuple[Any, ...] = ()) -> tuple[Any, ...]:
        return kernel(
            self._data,
            *others,
            batch_ndim=len(self._batch),
            settings=settings,
            backend=self._topology.backend,
            mesh=self._mesh,
        )


W = TypeVar("W", bound=Batch)  # `Worlds`, in modules that it imports.


def topology_of(worlds: Batch) -> Topology:
    return worlds._topology


def state_of(worlds: Batch) -> State:
    return worlds._data
