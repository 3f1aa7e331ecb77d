"""Meta-World's own scripted policies, with jointwise and with MuJoCo doing the stepping. The last line is JSON.

Run `python -m outcomes.metaworld [TASK ...]`. `pip install --no-deps metaworld imageio` brings the tasks.
"""

import json
import sys
import warnings
from typing import Any

import jax
import metaworld
import mujoco
import numpy as np
from metaworld.policies import ENV_POLICY_MAP

import jointwise as jw

SEEDS, ACTIONS = 5, 500


@jax.jit(static_argnums=1)
def advance(worlds: jw.Worlds, steps: int, control: Any, position: Any, rotation: Any) -> tuple:
    worlds = worlds.actuators.set(control=control).bodies["mocap"].set(position=position, rotation=rotation)
    worlds = jw.step(worlds, steps)
    return worlds, worlds.qpos, worlds.qvel


def step_in_jointwise(env: Any) -> None:
    """MuJoCo has made the start. From here it only turns jointwise's state into observations."""
    data = env.data
    worlds = jw.Scene.from_mujoco(env.model).build().set_state(data.qpos, data.qvel)

    def simulate(control: Any, n_frames: int) -> None:
        nonlocal worlds
        data.ctrl, rotation = control, data.mocap_quat[0] / np.linalg.norm(data.mocap_quat[0])
        worlds, data.qpos, data.qvel = advance(worlds, n_frames, data.ctrl, data.mocap_pos[0], rotation)
        mujoco.mj_forward(env.model, data)

    env.do_simulation = simulate


def succeeds(task: str, seed: int, in_jointwise: bool) -> bool:
    env = metaworld.ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{task}-v3-goal-observable"](seed=seed)
    observation, policy = env.reset()[0], ENV_POLICY_MAP[f"{task}-v3"]()
    if in_jointwise:
        step_in_jointwise(env)
    for _ in range(ACTIONS):
        observation, *_, info = env.step(policy.get_action(observation))
        if info["success"]:
            return True
    return False


def main(*tasks: str) -> None:
    warnings.simplefilter("ignore")
    results = {}
    for task in tasks or sorted(name.removesuffix("-v3") for name in ENV_POLICY_MAP):
        results[task] = [sum(succeeds(task, seed, ours) for seed in range(SEEDS)) for ours in (True, False)]
        jax.clear_caches()
        print(task, results[task], file=sys.stderr, flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
