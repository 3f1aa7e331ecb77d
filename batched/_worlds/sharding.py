"""Spread the world axis over devices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from jointwise._views import batch_of, state_of, topology_of
from jointwise.fuse import by_world

from .worlds import Worlds, require_concrete


def shard(worlds: Worlds, devices: Sequence[Any] | Mesh | None = None) -> Worlds:
    """Give each device an equal run of the worlds. `devices` is a list or a mesh; by default all, on every host.

    Steps, writes and resets then need no traffic between devices. With several hosts, each builds all the worlds
    and calls this, and keeps only its own.
    """
    require_concrete(worlds, "shard")
    given = jax.devices() if devices is None else devices
    listed = list(given.devices.flat) if isinstance(given, Mesh) else given
    if not isinstance(listed, Sequence | np.ndarray) or not all(isinstance(one, jax.Device) for one in listed):
        raise TypeError(f"`devices` must be a list such as `jax.devices()[:2]`, or a mesh, not {devices!r}.")
    if not len(listed) or len(set(listed)) < len(listed):
        raise ValueError("`devices` must name at least one device, and none twice.")
    if not batch_of(worlds):
        raise ValueError("`shard` needs a world axis. Give `build` a number of worlds.")
    if (count := batch_of(worlds)[0]) % len(listed):
        enough = count + -count % len(listed)
        raise ValueError(f"{count:,} worlds cannot be split evenly over {len(listed)} devices. Build {enough:,}.")
    # The mesh is made anew because its axes must be of the automatic kind, which `jax.make_mesh` does not give.
    mesh = Mesh(given.devices, given.axis_names) if isinstance(given, Mesh) else Mesh(np.array(listed), ("worlds",))
    sharding = NamedSharding(mesh, by_world(mesh))

    def spread(array: jax.Array) -> jax.Array:
        if sharding.is_fully_addressable or not getattr(array, "is_fully_addressable", True):
            return jax.device_put(array, sharding)
        return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)

    return Worlds(replace(topology_of(worlds), mesh=mesh), jax.tree.map(spread, state_of(worlds)))
