"""Playground's trained policies, with jointwise and with MuJoCo doing the stepping. The last line is JSON.

Run `python -m outcomes.policies CHECKOUT [ROBOT ...]`. The policies are only in a checkout of Playground's repository,
whose own controllers turn a state into controls here. The robots come as they do for `outcomes.playground`.
"""

import copy
import json
import runpy
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import jax
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import jointwise as jw

from outcomes.playground import lend_meshes

SECONDS = 20
WALKS, TURNS = 128, 1024  # Episodes. The hand reaches few goals, so its score varies most.
NEAR_GOAL = 0.4  # rad. The policy often stalls short of its task's 0.1 in either engine, which leaves too few to count.
FASTEST = {"go1_joystick": (1.5, 0.8, 1.2), "g1_joystick": (1, 0.5, 1)}  # m/s and rad/s, as they were trained.
ROBOTS = (*FASTEST, "leap_reorient")


def load(checkout: str, robot: str) -> tuple[mujoco.MjModel, mujoco.MjData, Any]:
    """The script would hand its controller to MuJoCo, and read a gamepad."""
    sys.modules["mujoco_playground.experimental.sim2sim.gamepad_reader"] = SimpleNamespace(Gamepad=dict)
    with patch("mujoco.set_mjcb_control") as handed:
        script = runpy.run_path(f"{checkout}/mujoco_playground/experimental/sim2sim/play_{robot}.py")
        return *script["load_callback"](), handed.call_args.args[0].__self__


class Episode:
    """A walker scores for keeping to a random command, as in its reward. A hand scores for each goal it reaches."""

    def __init__(self, robot: str, model: mujoco.MjModel, data: mujoco.MjData, controller: Any, seed: int) -> None:
        self.model, self.data, self.controller = model, copy.copy(data), copy.copy(controller)
        self.random, self.score, self.controller._n_substeps = np.random.default_rng(seed), 0.0, 1
        self.command = self.random.uniform(-1, 1, 3) * FASTEST[robot] if robot in FASTEST else None
        self.controller._joystick = SimpleNamespace(get_command=lambda: self.command)
        if self.command is None:
            self.choose_goal()

    def choose_goal(self) -> None:
        self.data.mocap_quat = Rotation.random(rng=self.random).as_quat(scalar_first=True)

    def act(self, share: float) -> None:
        """`share` is the part of the episode that one action takes."""
        mujoco.mj_forward(self.model, self.data)
        if self.command is not None:
            velocity, spin = np.split(self.controller.get_obs(self.model, self.data)[:6], 2)
            errors = np.square(np.append(velocity[:2], spin[2]) - self.command)
            self.score += share * np.exp(-np.array([errors[:2].sum(), errors[2]]) / 0.25).mean()
        elif abs(self.data.sensor("cube_orientation").data @ self.data.mocap_quat[0]) > np.cos(NEAR_GOAL / 2):
            self.score += 1
            self.choose_goal()
            mujoco.mj_forward(self.model, self.data)
        self.controller.get_control(self.model, self.data)


@jax.jit(static_argnums=1)
def advance(worlds: jw.Worlds, steps: int, control: Any) -> tuple:
    worlds = jw.step(worlds.actuators.set(control=control), steps)
    return worlds, worlds.qpos, worlds.qvel


def scores(robot: str, model: mujoco.MjModel, start: mujoco.MjData, controller: Any, in_jointwise: bool) -> list[float]:
    """The mean, and its standard error."""
    count = WALKS if robot in FASTEST else TURNS
    episodes = [Episode(robot, model, start, controller, seed) for seed in range(count)]
    steps = controller._n_substeps
    worlds = jw.Scene.from_mujoco(model).build(count).set_state(start.qpos, start.qvel) if in_jointwise else None
    for _ in range(actions := round(SECONDS / (steps * model.opt.timestep))):
        for episode in episodes:
            episode.act(1 / actions)
        if in_jointwise:
            worlds, *state = advance(worlds, steps, np.array([episode.data.ctrl for episode in episodes]))
            for episode, qpos, qvel in zip(episodes, *jax.device_get(state), strict=True):
                episode.data.qpos, episode.data.qvel = qpos, qvel
        else:
            for episode in episodes:
                mujoco.mj_step(model, episode.data, steps)
    found = [episode.score for episode in episodes]
    return [np.mean(found), np.std(found, ddof=1) / np.sqrt(count)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {}
    with TemporaryDirectory() as robots:
        lend_meshes(Path(robots))
        for robot in sys.argv[2:] or ROBOTS:
            loaded = load(sys.argv[1], robot)
            results[robot] = {"jointwise": scores(robot, *loaded, True), "MuJoCo": scores(robot, *loaded, False)}
            print(robot, results[robot], file=sys.stderr, flush=True)
    print(json.dumps(results))
