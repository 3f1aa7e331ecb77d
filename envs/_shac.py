"""Short-horizon actor-critic (Xu et al., 2022): the policy follows the simulation's own gradient for a few actions,
and a critic's gradient for all that comes later.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from jointwise.spatial import norm

from ._episodes import Episodes
from ._learner import Batch, Learned, Learner, Settings, Training, descended, minibatches, value_of
from ._networks import DEVICES, Layers, distribution

_MINIBATCHES, _EPOCHS = 4, 2
_LEAST_NOISE = 0.15  # With less, the critic would not see enough of the states nearby to have a true gradient.
_ADAM = optax.scale_by_adam(0.7, 0.95)


class SHAC(Learner):
    losses = ("policy_loss", "value_loss", "gradient_norm", "reward")

    def __init__(self, episodes: Episodes, settings: Settings) -> None:
        """A contact's force changes so fast with the state that its derivative would drown all others."""
        super().__init__(episodes, settings)
        episodes.differentiates_forces = False

    def new_optimizer(self, learned: Learned) -> Any:
        return _ADAM.init(learned.policy), _ADAM.init(learned.value)

    def update(self, training: Training, progress: Array) -> tuple[Training, dict[str, Array]]:
        learned, settings, (key, own) = training.learned, self.settings, jax.random.split(training.key)
        acting, shuffling = jax.random.split(jax.random.fold_in(own, lax.axis_index(DEVICES)))
        rate = settings.learning_rate * (1.02 - progress)
        objective = jax.value_and_grad(self._loss, has_aux=True)
        (loss, (batch, seen, transitions, following)), gradient = objective(learned.policy, training, acting)
        gradient = jax.tree.map(lambda x: jnp.where(jnp.isfinite(x), x, 0), gradient)
        policy, policy_state = descended(_ADAM, learned.policy, gradient, training.optimizer[0], rate)

        pairs = learned.value_normalizer(seen[1]), self.returns(transitions, following)
        (inputs, targets), orders = minibatches(shuffling, pairs, _MINIBATCHES, _EPOCHS)

        def fit(carried: Any, numbers: Array) -> tuple[Any, Array]:
            def error(value: Layers) -> Array:
                return jnp.square(value_of(value, inputs[numbers]) - targets[numbers]).mean()

            size, slope = jax.value_and_grad(error)(carried[0])
            return descended(_ADAM, carried[0], slope, carried[1], rate), size

        (value, value_state), errors = lax.scan(fit, (learned.value, training.optimizer[1]), orders)
        learned = Learned(policy, value, learned.normalizer.updated(seen[0]), learned.value_normalizer.updated(seen[1]))
        losses = {"policy_loss": loss, "value_loss": errors.mean(), "gradient_norm": optax.tree.norm(gradient)}
        losses["reward"] = transitions.reward.mean() / settings.reward_scaling
        return Training(batch, learned, (policy_state, value_state), key), losses

    def _loss(self, policy: Layers, training: Training, key: Array) -> tuple[Array, Any]:
        learned, settings = training.learned, self.settings

        def act(carried: tuple[Batch, Array], key: Array) -> tuple[Any, Any]:
            batch, discount = carried
            seen = self.seen(batch)
            mean, deviation = distribution(policy, learned.normalizer(seen[0]))
            action = jnp.tanh(mean + (_LEAST_NOISE + deviation / 3) * jax.random.normal(key, mean.shape))
            batch, transition = self.step(batch, _with_outliers_cut(action))
            return (batch, jnp.where(transition.ended, 1, discount * settings.discounting)), (
                seen,
                transition,
                discount,
            )

        start = training.batch, jnp.ones(len(training.batch.steps))
        (batch, _), (seen, transitions, discounts) = lax.scan(act, start, jax.random.split(key, settings.horizon))
        following = value_of(learned.value, learned.value_normalizer(transitions.following))
        stops = transitions.ended.at[-1].set(True) & ~transitions.terminated
        total = discounts * (transitions.reward + settings.discounting * jnp.where(stops, following, 0))
        return -total.mean(), (batch, seen, transitions, following)


@jax.custom_vjp
def _with_outliers_cut(actions: Array) -> Array:
    """The identity. No world's gradient may be longer than the median, or a few in stiff contact would drown all."""
    return actions


def _cut(_: None, pull: Array) -> tuple[Array]:
    lengths = norm(pull)
    pull, lengths = jnp.where(jnp.isfinite(lengths)[:, None], pull, 0), jnp.where(jnp.isfinite(lengths), lengths, 0)
    most = jnp.nan_to_num(jnp.nanmedian(jnp.where(lengths > 0, lengths, jnp.nan)))
    return (pull * jnp.minimum(most / (lengths + 1e-30), 1)[:, None],)


_with_outliers_cut.defvjp(lambda actions: (actions, None), _cut)
