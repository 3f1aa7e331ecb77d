"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from ._learner import Batch, Learned, Learner, Training, descended, minibatches, value_of
from ._networks import DEVICES, distribution

MINIBATCHES, _EPOCHS, _CLIP = 16, 4, 0.2
_ADAM = optax.scale_by_adam()


class PPO(Learner):
    losses = ("policy_loss", "value_loss", "entropy", "reward")

    def new_optimizer(self, learned: Learned) -> Any:
        return _ADAM.init(learned.policy), _ADAM.init(learned.value)

    def update(self, training: Training, progress: Array) -> tuple[Training, dict[str, Array]]:
        learned, settings, (key, own) = training.learned, self.settings, jax.random.split(training.key)
        acting, shuffling = jax.random.split(jax.random.fold_in(own, lax.axis_index(DEVICES)))

        def act(batch: Batch, key: Array) -> tuple[Batch, Any]:
            seen = self.seen(batch)
            mean, deviation = distribution(learned.policy, learned.normalizer(seen[0]))
            noise = jax.random.normal(key, mean.shape)
            batch, transition = self.step(batch, jnp.tanh(drawn := mean + deviation * noise), progress)
            return batch, (seen, drawn, noise, log_density(drawn, mean, deviation), transition)

        batch, (seen, *draws, transitions) = lax.scan(act, training.batch, jax.random.split(acting, settings.horizon))
        inputs = learned.normalizer(seen[0]), learned.value_normalizer(seen[1])
        returns = self.returns(transitions, value_of(learned.value, learned.value_normalizer(transitions.following)))
        advantages = returns - value_of(learned.value, inputs[1])
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        samples, orders = minibatches(shuffling, (*inputs, *draws, advantages, returns), MINIBATCHES, _EPOCHS)
        rate = settings.learning_rate * jnp.minimum(1, 3 * (1.02 - progress))

        def improve(carried: Any, numbers: Array) -> tuple[Any, dict[str, Array]]:
            weights, states = carried
            gradients, losses = jax.grad(self._loss, has_aux=True)(weights, *(x[numbers] for x in samples))
            stepped = [descended(_ADAM, *own, rate) for own in zip(weights, gradients, states, strict=True)]
            return tuple(zip(*stepped, strict=True)), losses

        (weights, optimizer), losses = lax.scan(improve, (learned[:2], training.optimizer), orders)
        learned = Learned(*weights, learned.normalizer.updated(seen[0]), learned.value_normalizer.updated(seen[1]))
        losses["reward"] = transitions.reward / settings.reward_scaling
        return Training(batch, learned, optimizer, key), jax.tree.map(jnp.mean, losses)

    def _loss(self, weights: Any, *sample: Array) -> tuple[Array, dict[str, Array]]:
        policy_input, value_input, drawn, noise, old_density, advantage, target = sample
        mean, deviation = distribution(weights[0], policy_input)
        surrogate = clipped_surrogate(drawn, mean, deviation, old_density, advantage)
        entropy = entropy_of(mean + deviation * noise, deviation)
        error = jnp.square(value_of(weights[1], value_input) - target).mean()
        losses = {"policy_loss": -surrogate, "value_loss": error, "entropy": entropy}
        return error / 4 - surrogate - self.settings.entropy_cost * entropy, losses


def clipped_surrogate(drawn: Array, mean: Array, deviation: Array, old_density: Array, advantage: Array) -> Array:
    ratio = jnp.exp(jnp.minimum(log_density(drawn, mean, deviation) - old_density, 10))
    return jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - _CLIP, 1 + _CLIP) * advantage).mean()


def entropy_of(drawn: Array, deviation: Array) -> Array:
    """Of the action, less a constant, estimated from draws before their tanh."""
    return (jnp.log(deviation) + 2 * (np.log(2) - drawn - jax.nn.softplus(-2 * drawn))).sum(-1).mean()


def log_density(drawn: Array, mean: Array, deviation: Array) -> Array:
    """Less a constant, and less the part of tanh, both of which cancel in a ratio."""
    return -(jnp.square((drawn - mean) / deviation) / 2 + jnp.log(deviation)).sum(-1)
