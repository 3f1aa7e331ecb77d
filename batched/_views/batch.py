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

    def _begin(self, where: Any) -> Write:
        return Write(
            batch_of(self), (), where, lambda place: f"World {', '.join(map(str, place))}" if any(place) else "`worlds`"
        )

    def _replace_where(self, write: Write, changed: Changes) -> Self:
        old = {group: {name: self._data[group][name] for name in arrays} for group, arrays in changed.items()}
        return replaced(self, choose(write.applies, changed, old), write.refused)


W = TypeVar("W", bound=Batch)  # `Worlds`, in modules that it imports.


def topology_of(worlds: Batch) -> Topology:
    return worlds._topology


def state_of(worlds: Batch) -> State:
    return worlds._data


def batch_of(worlds: Batch) -> tuple[int, ...]:
    return worlds._data.world.errors.shape


def mesh_of(worlds: Batch) -> Mesh | None:
    """None unless it is sharded, and has not since been sliced to a size that does not divide."""
    mesh, batch = worlds._topology.mesh, batch_of(worlds)
    return mesh if mesh is not None and batch and batch[0] % mesh.size == 0 else None


def replaced(worlds: W, changed: Changes, refused: Any = None) -> W:
    data = worlds._data.replace(changed)
    if isinstance(refused, jax.Array):
        errors = data.world.errors | jnp.where(refused, np.int32(Error.BAD_VALUE), np.int32(0))
        data = data.replace({"world": {"errors": errors}})
    return type(worlds)(worlds._topology, data)


def run_kernel(worlds: Batch, kernel: Kernel, *others: Any, **given: Any) -> tuple[Any, ...]:
    options: Any = {"batch_ndim": len(batch_of(worlds)), "backend": worlds._topology.backend, "mesh": mesh_of(worlds)}
    return kernel(worlds._data, *others, **given, **options)


def step_time(worlds: Batch, axes: int = 0) -> Any:
    """Of one physics step. Where that differs by world, it has this many more axes."""
    if "timestep" not in (world := worlds._data.world):
        return worlds._topology.dt / worlds._topology.substeps
    return world.timestep[(..., *[None] * axes)]
