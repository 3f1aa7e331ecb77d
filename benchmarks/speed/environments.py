"""Ant's environment steps per second under random actions, as JSON.

Run `python -m speed.environments vector|brax`.
"""

import json
import sys
from collections.abc import Callable

import gymnasium
import jax
import numpy as np

import jointwise as jw
from jointwise import envs

from harness.rounds import Run, race
from harness.workload import CORES, WORLDS

ACTIONS = 100


def random_actions(count: int, worlds: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (count, worlds, 8)).astype(np.float32)


def looped(env: gymnasium.vector.VectorEnv, count: int) -> Run:
    actions = random_actions(count, env.num_envs)
    env.reset(seed=0)
    return lambda: [env.step(action)[1] for action in actions][-1], count * env.num_envs


def physics(worlds: jw.Worlds, frame_skip: int) -> Run:
    """The same steps from the same states, with no observation, reward or reset."""

    def drive(worlds: jw.Worlds, action: jax.Array) -> jw.Worlds:
        return worlds.actuators.set(control=action)

    actions = jax.device_put(random_actions(ACTIONS, WORLDS))

    def run() -> jax.Array:
        return jw.rollout(worlds, ACTIONS * frame_skip, drive, every=frame_skip, inputs=actions)[0].errors

    jax.block_until_ready(run())
    return run, ACTIONS * WORLDS


def vector() -> dict:
    ours = gymnasium.make_vec("jointwise/Ant-v0", WORLDS)
    runs = {"jointwise": looped(ours, ACTIONS)}
    runs["jointwise"][0]()
    cost = race({"physics": physics(ours.worlds, ours.task.frame_skip)} | runs, "physics")
    for mode, count in (("sync", 16), ("async", CORES), ("async", 4 * CORES)):
        theirs = gymnasium.make_vec("Ant-v5", count, mode, {"context": "spawn"} if mode == "async" else None)
        runs[f"Gymnasium, {mode}, {count} worlds"] = looped(theirs, 8000 // count)
    return race(runs) | {"cost": cost}


def scanned(env: object, worlds: int) -> tuple[Callable, object]:
    """A run that returns the last state, and the first."""

    def step(state: object, action: jax.Array) -> tuple:
        state = env.step(state, action)
        return state, (state.obs.sum(), state.reward)

    actions, run = jax.device_put(random_actions(ACTIONS, worlds)), jax.jit(lambda *given: jax.lax.scan(step, *given))
    start = run(jax.jit(env.reset)(jax.random.split(jax.random.PRNGKey(0), worlds)), actions)[0]
    return lambda: run(start, actions), start


def brax() -> dict:
    env = envs.make("ant")
    run, start = scanned(envs.wrap(env), WORLDS)
    runs = {"physics": physics(start.pipeline_state, env.task.frame_skip), "jointwise": (run, ACTIONS * WORLDS)}
    return race(runs, "physics")


if __name__ == "__main__":
    print(json.dumps({"vector": vector, "brax": brax}[sys.argv[1]]()))
