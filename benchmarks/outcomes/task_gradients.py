"""Count the rollouts of each task whose gradient is not finite, as JSON.

Run `python -m outcomes.task_gradients [TASK ...]`.
"""

import json
import sys
from typing import Any

import jax
import jax.numpy as jnp

from jointwise import envs

ROLLOUTS, BATCH, ACTIONS = 4096, 256, 16


def count(name: str) -> dict:
    env = envs.make(name)

    # An environment sets its actions' bad gradients to zero, so those could not show one.
    def score(velocities: jax.Array, state: Any, actions: jax.Array) -> tuple[jax.Array, jax.Array]:
        def act(state: Any, action: jax.Array) -> tuple:
            state = env.step(state, action)
            return state, (state.reward, state.metrics["diverged"])

        state = state.replace(pipeline_state=state.pipeline_state.bodies.set(linear_velocity=velocities))
        end, (rewards, diverged) = jax.lax.scan(act, state, actions)
        return rewards.sum() + end.pipeline_state.bodies.position.sum(), diverged.any()

    def rollout(key: jax.Array) -> jax.Array:
        resetting, acting = jax.random.split(key)
        state, actions = env.reset(resetting), jax.random.uniform(acting, (ACTIONS, env.action_size), minval=-1)
        slope, diverged = jax.grad(score, has_aux=True)(state.pipeline_state.bodies.linear_velocity, state, actions)
        return jnp.stack([diverged, ~jnp.isfinite(slope).all(), (slope == 0).all()])

    keys = jax.random.split(jax.random.PRNGKey(0), ROLLOUTS)
    counts = jax.jit(lambda: jax.lax.map(rollout, keys, batch_size=BATCH).sum(0))()
    return dict(zip(("diverged", "not_finite", "zero"), counts.tolist(), strict=True))


if __name__ == "__main__":
    results = {}
    for name in sys.argv[1:] or envs.names():
        results[name] = count(name)
        jax.clear_caches()
        print(name, json.dumps(results[name]), file=sys.stderr, flush=True)
    print(json.dumps(results))
