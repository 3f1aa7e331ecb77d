"""Short-horizon actor-critic (Xu et al., 2022): the policy follows the simulation's own gradient for a few actions,
and a critic's gradient for all that comes later.

Each action gets the gradient of its own return, which several epochs then use (as in Zhong et al., 2025). A fall has no
gradient, so PPO's sampled estimate is added to it (as in Suh et al., 2022).
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jointwise.spatial import dot

from ._episodes import Episodes
from ._learner import Batch, Learned, Learner, Settings, Training, descended, minibatches, value_of
from ._networks import DEVICES, Layers, distribution
from ._ppo import clipped_surrogate, entropy_of, log_density
from ._task import Task

_MINIBATCHES, _POLICY_EPOCHS = 4, 4
_CRITIC_EPOCHS, _CRITIC_RATE = 8, 4  # The policy follows the critic's slope, which needs a closer fit than its value.
_FADING_TIME = 0.125  # s. Over longer times, contact makes the simulation's gradient mostly noise.
_TRUSTED = 0.5  # In deviations of the advantage: the most that a gradient can claim an action's noise to change.
_WEIGHT = 6  # Of the simulation's gradient, beside the sampled one.
_ADAM = optax.scale_by_adam(0.9, 0.99)


class SHAC(Learner):
    losses = ("policy_loss", "value_loss", "gradient_norm", "reward")

    def __init__(self, episodes: Episodes, settings: Settings) -> None:
        """A contact's force changes so fast with the state that its derivative would drown all others."""
        super().__init__(episodes, settings)
        episodes.differentiates_forces = False

    def new_optimizer(self, learned: Learned) -> Any:
        return _ADAM.init(learned.policy), _ADAM.init(learned.value)

    def episode_length(self, progress: Any) -> Any:
        """It grows from the discount's horizon to the task's own. Otherwise robots that fell over early would fill the
        small batch, and the policy would learn to crawl. A curriculum judges whole episodes, so it gets them.
        """
        task = self.episodes.task
        if type(task).curriculum is not Task.curriculum:
            return task.episode_length
        first = 1 / max(1 - self.settings.discounting, 1 / task.episode_length)
        return jnp.round(first * (task.episode_length / first) ** progress).astype(jnp.int32)

    def update(self, training: Training, progress: Array) -> tuple[Training, dict[str, Array]]:
        learned, settings, (key, own) = training.learned, self.settings, jax.random.split(training.key)
        acting, *shuffling = jax.random.split(jax.random.fold_in(own, lax.axis_index(DEVICES)), 3)
        noise = jax.random.normal(
            acting, (settings.horizon, len(training.batch.steps), len(self.episodes.action_range))
        )
        slope, (batch, seen, mean, deviation, transitions, following) = self.explore(training, noise, progress)

        inputs = learned.normalizer(seen[0]), learned.value_normalizer(seen[1])
        returns = self.returns(transitions, following)
        advantages = returns - value_of(learned.value, inputs[1])
        spread, drawn = advantages.std() + 1e-8, mean + deviation * noise
        advantages, slope = (advantages - advantages.mean()) / spread, slope / spread
        claimed = dot(slope * deviation, slope * deviation)[..., None]
        slope = jnp.where(jnp.isfinite(claimed), slope / (1 + claimed / _TRUSTED**2), 0)

        rate = settings.learning_rate * (1.02 - progress)
        samples = inputs[0], noise, drawn, log_density(drawn, mean, deviation), advantages, slope
        batches = minibatches(shuffling[0], samples, _MINIBATCHES, _POLICY_EPOCHS)
        (policy, policy_state), loss = _fitted(self._loss, learned.policy, training.optimizer[0], rate, *batches)
        batches = minibatches(shuffling[1], (inputs[1], returns), _MINIBATCHES, _CRITIC_EPOCHS)
        (value, value_state), error = _fitted(
            _error, learned.value, training.optimizer[1], _CRITIC_RATE * rate, *batches
        )

        learned = Learned(policy, value, learned.normalizer.updated(seen[0]), learned.value_normalizer.updated(seen[1]))
        losses = {"policy_loss": loss, "value_loss": error, "gradient_norm": jnp.sqrt(dot(slope, slope)).mean()}
        losses["reward"] = transitions.reward.mean() / settings.reward_scaling
        return Training(batch, learned, (policy_state, value_state), key), losses

    def explore(self, training: Training, noise: Array, progress: Array) -> tuple[Array, Any]:
        """Act, and find the gradient of each action's TD(λ) return by that action, before its tanh."""
        learned, discount = training.learned, self.settings.discounting
        kept = math.exp(-self.episodes.dt / _FADING_TIME)

        def act(batch: Batch, offsets: tuple[Array, Array]) -> tuple[Batch, Any]:
            seen = self.seen(batch := _faded(batch, discount * kept))
            mean, deviation = distribution(learned.policy, learned.normalizer(seen[0]))
            batch, transition = self.step(batch, jnp.tanh(mean + deviation * offsets[0] + offsets[1]), progress)
            return batch, (seen, mean, deviation, transition)

        def total(nudges: Array) -> tuple[Array, Any]:
            batch, (*others, transitions) = lax.scan(act, training.batch, (noise, nudges))
            following = value_of(learned.value, learned.value_normalizer(transitions.following))
            share = jnp.where(transitions.terminated, 0, jnp.where(transitions.ended.at[-1].set(True), 1, 1 - kept))
            return (transitions.reward + discount * share * following).sum(), (batch, *others, transitions, following)

        return jax.grad(total, has_aux=True)(jnp.zeros_like(noise))

    def _loss(self, policy: Layers, *sample: Array) -> Array:
        seen, noise, drawn, old_density, advantage, slope = sample
        mean, deviation = distribution(policy, seen)
        fresh, sampled = mean + deviation * noise, clipped_surrogate(drawn, mean, deviation, old_density, advantage)
        gain = _WEIGHT * dot(slope, fresh - drawn).mean() + sampled
        return -gain - self.settings.entropy_cost * entropy_of(fresh, deviation)


def _error(value: Layers, seen: Array, target: Array) -> Array:
    return jnp.square(value_of(value, seen) - target).mean()


def _fitted(loss: Any, weights: Layers, state: Any, rate: Array, samples: Any, orders: Array) -> tuple[Any, Array]:
    def improve(carried: Any, numbers: Array) -> tuple[Any, Array]:
        size, gradient = jax.value_and_grad(loss)(carried[0], *(x[numbers] for x in samples))
        return descended(_ADAM, carried[0], gradient, carried[1], rate), size

    carried, sizes = lax.scan(improve, (weights, state), orders)
    return carried, sizes.mean()


def _faded(batch: Batch, share: float) -> Batch:
    """The identity, which passes on only this share of a derivative. What had none still has none."""

    def derivative(primals: Any, tangents: Any) -> tuple[Any, Any]:
        return primals[0], jax.tree.map(lambda x: x if isinstance(x, SymbolicZero) else share * x, tangents[0])

    same = jax.custom_jvp(lambda x: x)
    same.defjvp(derivative, symbolic_zeros=True)
    return same(batch)
