"""Train one of Playground's tasks with its own script, and try the policy in MuJoCo, as JSON.

Run `python -m outcomes.playground_ppo NAME STEPS`. The script's own sizes take hours on a CPU, so it gets `FLAGS`.
"""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import jax
import mujoco
import numpy as np
from brax.training.acme import running_statistics
from brax.training.agents.ppo import checkpoint, networks
from mujoco_playground import registry

import jointwise.mjx

EPISODES, LENGTH = 16, 1000
FLAGS = {
    "playground_config_overrides": '{"impl": "jointwise"}',
    "num_envs": 256,
    "batch_size": 32,
    "num_minibatches": 8,
    "num_updates_per_batch": 4,
    "action_repeat": 8,
    "episode_length": LENGTH,
    "discounting": 0.97,
    "reward_scaling": 0.1,
    "num_evals": 3,
    "num_videos": 0,
}


def score(env: object, policy: object, in_mujoco: bool) -> float:
    """Where MuJoCo's C engine moves the robot, the environment's code still makes the observations and the rewards."""
    model, act = env.mj_model, jax.jit(lambda observation: policy(observation, jax.random.PRNGKey(0))[0])

    def advance(state: object, action: jax.Array, qpos: jax.Array, qvel: jax.Array) -> object:
        moved = jointwise.mjx.forward(env.mjx_model, state.data.replace(qpos=qpos, qvel=qvel, ctrl=action))
        with patch("mujoco_playground._src.mjx_env.step", lambda *_: moved):
            return env.step(state, action)

    advance, step = jax.jit(jax.vmap(advance)), jax.jit(jax.vmap(env.step))
    state = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.PRNGKey(1), EPISODES))
    datas, total = jointwise.mjx.get_data(model, state.data), 0.0
    for number in range(LENGTH):
        if number % FLAGS["action_repeat"] == 0:
            actions = np.asarray(act(state.obs))
        if in_mujoco:
            for data, data.ctrl in zip(datas, actions, strict=True):
                mujoco.mj_step(model, data, env.n_substeps)
            qpos, qvel = (np.array([getattr(data, name) for data in datas]) for name in ("qpos", "qvel"))
        state = advance(state, actions, qpos, qvel) if in_mujoco else step(state, actions)
        total += float(state.reward.mean())
    return total


def measure(name: str, steps: str) -> dict:
    with TemporaryDirectory() as logs:
        flags = FLAGS | {"env_name": name, "num_timesteps": int(float(steps)), "logdir": logs}
        began = time.perf_counter()
        command = [sys.executable, "-m", "jointwise.mjx", shutil.which("train-jax-ppo")]
        output = subprocess.check_output(command + [f"--{flag}={value}" for flag, value in flags.items()], text=True)
        found = {"curve": re.findall(r"^(\d+): reward=(.*)", output, re.M), "seconds": time.perf_counter() - began}
        parameters = checkpoint.load(max(Path(logs).glob("*/checkpoints/0*")))
    jointwise.mjx.register()
    env = registry.load(name, config_overrides={"impl": "jointwise"})
    network = networks.make_ppo_networks(env.observation_size, env.action_size, running_statistics.normalize)
    policy = networks.make_inference_fn(network)(parameters, deterministic=True)
    return found | {"jointwise": score(env, policy, False), "mujoco": score(env, policy, True)}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
