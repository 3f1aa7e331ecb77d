"""The networks of a policy and a critic, and what each of them sees of an observation."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ._task import for_policy

Layers = dict[str, Array]  # "hidden_N/kernel" and "hidden_N/bias".

Parts = dict[str, tuple[int, ...]]  # The shapes of an observation's parts, in order. A plain array is named "".
DEVICES = "devices"  # The axis over which a batch is split.
_LEAST_VARIANCE = 1e-4  # Otherwise a number that was always constant would swamp the policy when it first moves.


def new_layers(key: Array, sizes: Sequence[int], last_gain: float = 1) -> Layers:
    layers = {}
    for i, shape in enumerate(pairwise(sizes)):
        kernel = jax.nn.initializers.lecun_uniform()(jax.random.fold_in(key, i), shape)
        layers[f"hidden_{i}/kernel"] = kernel * (last_gain if i == len(sizes) - 2 else 1)
        layers[f"hidden_{i}/bias"] = jnp.zeros(shape[1])
    return layers


def forward(layers: Mapping[str, Any], x: Array) -> Array:
    for i in range(len(layers) // 2):
        x = (jax.nn.silu(x) if i else x) @ layers[f"hidden_{i}/kernel"] + layers[f"hidden_{i}/bias"]
    return x


def distribution(policy: Layers, x: Array) -> tuple[Array, Array]:
    """The mean and the deviation of the Gaussian whose tanh is the action."""
    mean, scale = jnp.split(forward(policy, x), 2, -1)
    return mean, jax.nn.softplus(scale) + 1e-3


class Normalizer(NamedTuple):
    """Running means and variances, by Chan's parallel form of Welford's method."""

    count: Array  # type: ignore[assignment]
    mean: Array
    summed_variance: Array

    @classmethod
    def of_size(cls, size: int) -> "Normalizer":
        return cls(jnp.zeros(()), jnp.zeros(size), jnp.zeros(size))

    @property
    def std(self) -> Array:
        return jnp.where(
            self.count > 0, jnp.sqrt(self.summed_variance / jnp.maximum(self.count, 1) + _LEAST_VARIANCE), 1
        )

    def __call__(self, x: Array) -> Array:
        return (x - self.mean) / self.std

    def updated(self, samples: Array) -> "Normalizer":
        samples = samples.reshape(-1, samples.shape[-1])
        count = self.count + lax.psum(len(samples), DEVICES)
        mean = self.mean + lax.psum((samples - self.mean).sum(0), DEVICES) / count
        more = lax.psum(((samples - self.mean) * (samples - mean)).sum(0), DEVICES)
        return Normalizer(count, mean, self.summed_variance + jnp.maximum(more, 0))


def parts_seen(observation: Any) -> tuple[Parts, Parts]:
    """Those of the policy and of the critic. A critic that has privileged parts does without images."""
    named = observation if isinstance(observation, dict) else {"": observation}
    every = {name: named[name].shape for name in sorted(named)}
    policy = for_policy(every)
    return policy, {
        name: shape for name, shape in every.items() if every == policy or name not in policy or not shape[1:]
    }


def joined(parts: Parts, observation: Any) -> Array:
    """These parts of one observation or of a batch, flat and side by side."""
    arrays = [jnp.asarray(observation[name] if name else observation) for name in parts]
    flat = [x.reshape(*x.shape[: x.ndim - len(shape)], -1) for x, shape in zip(arrays, parts.values(), strict=True)]
    return jnp.concatenate(flat, -1)
