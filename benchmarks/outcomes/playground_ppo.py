"""Train one of Playground's tasks, and try the policy in MuJoCo, as JSON.

Run `python -m outcomes.playground_ppo NAME STEPS`.
It is Brax's PPO with Playground's settings, but for `SMALLER` and a smaller critic. Its own take hours on a CPU.
"""

import json
import sys
import time
from functools import partial
from unittest.mock import patch

import jax
import mujoco
import numpy as np
from brax.training.agents.ppo import networks
from brax.training.agents.ppo import train as ppo
from mujoco_playground import registry, wrapper
from mujoco_playground.config import dm_control_suite_params

import jointwise.mjx

EPISODES = 16
SMALLER = {
    "num_envs": 512,
    "batch_size": 32,
    "num_minibatches": 16,
    "num_updates_per_batch": 4,
    "num_resets_per_eval": 0,
    "reward_scaling": 0.1,
    "discounting": 0.99,
    "max_grad_norm": 1.0,
}


def in_mujoco(env: object, policy: object, length: int) -> float:
    """MuJoCo's C engine moves the robot. The environment's own code still makes the observations and the rewards."""
    model, act = env.mj_model, jax.jit(lambda observation: policy(observation, jax.random.PRNGKey(0))[0])

    def advance(state: object, action: jax.Array, qpos: jax.Array, qvel: jax.Array) -> object:
        moved = jointwise.mjx.forward(env.mjx_model, state.data.replace(qpos=qpos, qvel=qvel, ctrl=action))
        with patch("mujoco_playground._src.mjx_env.step", lambda *_: moved):
            return env.step(state, action)

    advance, state = (
        jax.jit(jax.vmap(advance)),
        jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.PRNGKey(1), EPISODES)),
    )
    datas, total = jointwise.mjx.get_data(model, state.data), 0
    for _ in range(length):
        actions = np.asarray(act(state.obs))
        for data, data.ctrl in zip(datas, actions, strict=True):
            mujoco.mj_step(model, data, env.n_substeps)
        state = advance(
            state, actions, *(np.array([getattr(data, name) for data in datas]) for name in ("qpos", "qvel"))
        )
        total += float(state.reward.mean())
    return total


def measure(name: str, steps: str) -> dict:
    jointwise.mjx.register()
    env, curve, began = registry.load(name, config_overrides={"impl": "jointwise"}), [], time.perf_counter()
    settings = dict(dm_control_suite_params.brax_ppo_config(name)) | SMALLER | {"num_timesteps": int(float(steps))}
    make_policy, parameters, _ = ppo.train(
        env,
        wrap_env_fn=wrapper.wrap_for_brax_training,
        network_factory=partial(networks.make_ppo_networks, value_hidden_layer_sizes=(64, 64, 64)),
        deterministic_eval=True,
        progress_fn=lambda _, metrics: curve.append(round(float(metrics["eval/episode_reward"]))),
        **settings,
    )
    seconds, policy = time.perf_counter() - began, make_policy(parameters, deterministic=True)
    return {"curve": curve, "seconds": seconds, "mujoco": in_mujoco(env, policy, settings["episode_length"])}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
