"""What it costs for each world to have its own object, or its own ground, as JSON.

Run `python -m speed.differing objects|ground`.
"""

import json
import sys
from dataclasses import dataclass

import jax
import numpy as np

import jointwise as jw
from jointwise import envs
from jointwise.envs._grasp import pebbles
from jointwise.envs._terrain import rough_heights

from harness.rounds import race
from harness.workload import EVERY
from speed.robots import drive

WORLDS, STEPS, OBJECTS = 4096, 100, 100


def run_of(worlds: jw.Worlds, controls: np.ndarray) -> tuple:
    roll = jax.jit(lambda worlds, controls: jw.rollout(worlds, STEPS, drive, every=EVERY, inputs=controls)[0].errors)
    controls = jax.device_put(np.float32(controls))
    assert not roll(worlds, controls).any()
    return lambda: roll(worlds, controls), WORLDS * STEPS


def objects() -> dict:
    """The gripper of the task `grasp` closes on a hull, and lifts it. The one hull has no variants."""

    def run(scene: jw.Scene, **chosen: np.ndarray) -> tuple:
        random = np.random.default_rng(0)
        places = np.pad(random.uniform(-0.01, 0.01, (WORLDS, 2)), ((0, 0), (0, 1))) + np.array([0, 0, 0.04])
        turns = (turns := random.normal(size=(WORLDS, 4))) / np.linalg.norm(turns, axis=1, keepdims=True)
        worlds = scene.build(WORLDS).bodies["object"].set(position=places, rotation=turns, **chosen)
        controls = np.linspace((0, 0, -0.16, 0.06, 0.06), (0, 0, -0.05, 0.06, 0.06), STEPS // EVERY)
        return run_of(worlds.set_state((0, 0, -0.12, 0, 0)), np.repeat(controls[:, None], WORLDS, 1))

    one = jw.Scene.from_file(envs.__path__[0] + "/grasp.xml")
    one.add_body("object", *pebbles(1))
    many = run(envs.Grasp(objects=OBJECTS).scene(), variant=np.random.default_rng(0).integers(OBJECTS, size=WORLDS))
    return race({"shared": run(one), "by world": many}, "shared")


@dataclass(kw_only=True)
class _OnAddedGround(envs.Go1):
    writable: bool

    def scene(self) -> jw.Scene:
        model = self.model()
        model.geom("ground").contype = model.geom("ground").conaffinity = 0
        scene = jw.Scene.from_mujoco(model)
        scene.add_body("own", jw.Heightfield(_patch(0), 4, writable=self.writable), type="static")
        return scene


def _patch(seed: int) -> np.ndarray:
    return rough_heights(0.1, 0.008, seed)[:65, :65]


def ground() -> dict:
    """Go1s stumble about their stance. The shared ground is the first of the others, and each is 65 x 65 points."""

    def run(writable: bool) -> tuple:
        task, random = _OnAddedGround(writable=writable), np.random.default_rng(0)
        worlds = task.scene().build(WORLDS)
        if writable:
            worlds = worlds.shapes["own"].set(heights=np.stack([_patch(seed) for seed in range(WORLDS)]))
        places = np.pad(random.uniform(-3, 3, (WORLDS, 2)), ((0, 0), (0, 1)))
        places[:, 2] = 2.33 - jw.raycast(worlds, places + np.array([0, 0, 2]), (0, 0, -1), masks=15).distance
        qpos = np.hstack([places, np.tile([1, 0, 0, 0, *task.STANCE], (WORLDS, 1))])
        return run_of(worlds.set_state(qpos), task.STANCE + random.uniform(-0.2, 0.2, (STEPS // EVERY, WORLDS, 12)))

    return race({"shared": run(False), "by world": run(True)}, "shared")


if __name__ == "__main__":
    print(json.dumps({"objects": objects, "ground": ground}[sys.argv[1]]()))
