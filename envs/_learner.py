"""What PPO and SHAC share: their settings and state, a batch of episodes that never stops, and evaluation."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from ._episodes import Episodes, Moment, from_unit_range
from ._networks import DEVICES, Layers, Normalizer, distribution, forward, joined, new_layers, parts_seen
from ._restarts import begun_again

_EVALUATED = 64
_LAMBDA = 0.95


@dataclass(frozen=True)
class Settings:
    steps: int = 5_000_000
    worlds: int = 1024
    seed: int = 0
    learning_rate: float = 1e-3
    discounting: float = 0.97
    entropy_cost: float = 3e-3
    reward_scaling: float = 1
    layers: tuple[int, ...] = (64, 64)
    algorithm: str = "ppo"
    horizon: int = 16  # The actions of each world between updates.


class Batch(NamedTuple):
    moment: Moment
    steps: Array


class Learned(NamedTuple):
    policy: Layers
    value: Layers
    normalizer: Normalizer
    value_normalizer: Normalizer


class Training(NamedTuple):
    """All that the next update depends on."""

    batch: Batch
    learned: Learned
    optimizer: Any
    key: Array


class Transition(NamedTuple):
    reward: Array  # Scaled.
    terminated: Array
    ended: Array  # Or it was truncated.
    following: Array  # What the critic sees after it, before any reset.


class Learner:
    losses: tuple[str, ...]  # The names of the numbers that an update reports.

    def __init__(self, episodes: Episodes, settings: Settings) -> None:
        self.episodes, self.settings = episodes, settings
        self.policy_parts, self.value_parts = parts_seen(episodes.observation)

    def update(self, training: Training, progress: Array) -> tuple[Training, dict[str, Array]]:
        """On one device's share of the batch. `progress` is the part of the run that is done. Also gives its losses."""
        raise NotImplementedError

    def new_optimizer(self, learned: Learned) -> Any:
        raise NotImplementedError

    def episode_length(self, progress: Any) -> Any:
        """In training, once that part of the run is done."""
        return self.episodes.task.episode_length

    def new_networks(self, key: Array) -> Learned:
        first, second = jax.random.split(key)
        own, other = (sum(map(math.prod, parts.values())) for parts in (self.policy_parts, self.value_parts))
        policy = new_layers(first, (own, *self.settings.layers, 2 * len(self.episodes.action_range)), 0.1)
        value = new_layers(second, (other, *self.settings.layers, 1))
        return Learned(policy, value, Normalizer.of_size(own), Normalizer.of_size(other))

    def begin(self, key: Array, learned: Learned) -> Training:
        """The first episodes are cut to different lengths, so that the worlds do not all end together for ever."""
        key, starting, cutting = jax.random.split(key, 3)
        steps = jax.random.randint(cutting, (self.settings.worlds,), 0, self.episode_length(0))
        return Training(Batch(self._start(starting, len(steps)), steps), learned, self.new_optimizer(learned), key)

    def step(self, batch: Batch, unit_action: Array, progress: Array) -> tuple[Batch, Transition]:
        moment, outcome = self._advance(batch.moment, unit_action)
        ended = outcome.terminated | (batch.steps + 1 >= self.episode_length(progress))
        reward, following = outcome.reward * self.settings.reward_scaling, joined(self.value_parts, moment.observation)
        after = Batch(begun_again(self.episodes, moment, ended), jnp.where(ended, 0, batch.steps + 1))
        return after, Transition(reward, outcome.terminated, ended, following)

    def seen(self, batch: Batch) -> tuple[Array, Array]:
        """By the policy and by the critic."""
        return joined(self.policy_parts, batch.moment.observation), joined(self.value_parts, batch.moment.observation)

    def returns(self, transitions: Transition, following: Array) -> Array:
        """The TD(λ) return of each step, given the critic's value after each."""

        def back(later: Array, now: tuple[Transition, Array]) -> tuple[Array, Array]:
            step, value = now
            future = jnp.where(step.ended, value, _LAMBDA * later + (1 - _LAMBDA) * value)
            total = step.reward + self.settings.discounting * jnp.where(step.terminated, 0, future)
            return total, total

        return lax.scan(back, following[-1], (transitions._replace(following=following), following), reverse=True)[1]

    def evaluate(self, learned: Learned, key: Array) -> tuple[Array, dict[str, Array]]:
        """The returns of new episodes under the most likely actions, and the means of their lengths and metrics."""

        def advance(carried: tuple[Any, ...]) -> tuple[Any, ...]:
            moment, running, count, totals = carried
            mean, _ = distribution(learned.policy, learned.normalizer(joined(self.policy_parts, moment.observation)))
            after, outcome = self._advance(moment, jnp.tanh(mean))
            gains = outcome.reward, jnp.ones(_EVALUATED), outcome.metrics
            totals = jax.tree.map(lambda total, gain: total + jnp.where(running, gain, 0), totals, gains)
            return after, running & ~outcome.terminated, count + 1, totals

        zeros = jnp.zeros(_EVALUATED)
        totals = zeros, zeros, dict.fromkeys(self.episodes.metric_names, zeros)
        start = self._start(key, _EVALUATED), zeros == 0, 0, totals
        most = self.episodes.task.episode_length
        returns, lengths, sums = lax.while_loop(lambda now: now[1].any() & (now[2] < most), advance, start)[3]
        return returns, {name: x.sum() / lengths.sum() for name, x in sums.items()} | {"episode_length": lengths.mean()}

    def _start(self, key: Array, count: int) -> Moment:
        return jax.vmap(partial(self.episodes.begin, self.episodes.start))(jax.random.split(key, count))

    def _advance(self, moment: Moment, unit_action: Array) -> Any:
        action = from_unit_range(unit_action, self.episodes.action_range.astype(self.episodes.dtype))
        return jax.vmap(self.episodes.advance)(moment, action)


def value_of(layers: Layers, normalized: Array) -> Array:
    return forward(layers, normalized)[..., 0]


def descended(adam: Any, weights: Any, gradient: Any, state: Any, rate: Any) -> tuple[Any, Any]:
    """One step of an optimiser, along the mean of all devices' gradients, cut to unit length."""
    gradient = optax.clip_by_global_norm(1).update(lax.pmean(gradient, DEVICES), optax.EmptyState())[0]
    change, state = adam.update(gradient, state)
    return jax.tree.map(lambda weight, step: weight - rate * step, weights, change), state


def minibatches(key: Array, samples: Any, count: int, epochs: int) -> tuple[Any, Array]:
    """The samples with time and worlds as one axis, and the numbers in each minibatch of each epoch."""
    flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), samples)
    size = len(jax.tree.leaves(flat)[0])
    orders = jax.vmap(lambda key: jax.random.permutation(key, size))(jax.random.split(key, epochs))
    return flat, orders[:, : size - size % count].reshape(epochs * count, -1)
