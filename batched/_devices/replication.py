"""Keep Brax's trainers working on a JAX that has dropped a function of theirs."""

import sys
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def serve_brax_trainers() -> None:
    """Brax 0.14's trainers call a function that JAX has dropped. It is put back only if one of them is imported."""

    def device_put_replicated(x: Any, devices: Sequence[Any]) -> Any:
        # With any name but that of Brax's `pmap` axis, its second epoch would be compiled again.
        by_device = NamedSharding(Mesh(np.array(devices), ("i",)), PartitionSpec("i"))
        return jax.tree.map(lambda leaf: jax.device_put(jnp.stack([jnp.asarray(leaf)] * len(devices)), by_device), x)

    if "brax.training.agents" in sys.modules and not hasattr(jax, "device_put_replicated"):
        jax.device_put_replicated = device_put_replicated
