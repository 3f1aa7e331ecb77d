"""The robots that are raced on a GPU, and states from the middle of MuJoCo's runs of them.

Two come from a checkout of google-deepmind/mujoco_warp, which MUJOCO_WARP names. Without one, only Ant is there.
"""

import os
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from harness.workload import EVERY, model_file

STEPS, STARTS = 50, 256
_IN_CHECKOUT = {"humanoid": "benchmarks/humanoid/humanoid.xml", "g1": "benchmarks/unitree_g1/scene_flat.xml"}
NAMES = ("ant", *(_IN_CHECKOUT if os.environ.get("MUJOCO_WARP") else ()))
_SERVO_SPREAD = 0.3  # rad about the keyframe's controls.


class Robot(NamedTuple):
    model: mujoco.MjModel
    qpos: np.ndarray
    qvel: np.ndarray
    control_range: np.ndarray

    def job(self, worlds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each world's start, and its controls for each group of steps."""
        random = np.random.default_rng(0)
        picks, size = random.integers(STARTS, size=worlds), (STEPS // EVERY, worlds, self.model.nu)
        return self.qpos[picks], self.qvel[picks], random.uniform(*self.control_range.T, size).astype(np.float32)

    def worlds(self, count: int) -> object:
        import jointwise as jw

        with warnings.catch_warnings(action="ignore", category=jw.UnsupportedFeatureWarning):
            return jw.Scene.from_mujoco(self.model).build(count, "fused").set_state(*self.job(count)[:2])


@cache
def robot(name: str) -> Robot:
    model = _ant() if name == "ant" else _without_meshes(Path(os.environ["MUJOCO_WARP"], _IN_CHECKOUT[name]))
    has_servos = name == "g1"
    bounds = model.key_ctrl[0][:, None] + (-_SERVO_SPREAD, _SERVO_SPREAD) if has_servos else model.actuator_ctrlrange
    random, data, states = np.random.default_rng(0), mujoco.MjData(model), []
    for number in range(STARTS):
        if number % 16 == 0:
            mujoco.mj_resetDataKeyframe(model, data, 0 if has_servos else -1)
        for _ in range(8):
            data.ctrl = random.uniform(*bounds.T)
            mujoco.mj_step(model, data, EVERY)
        states.append((data.qpos.copy(), data.qvel.copy()))
    return Robot(model, *map(np.float32, zip(*states, strict=True)), bounds)


def _ant() -> mujoco.MjModel:
    model = mujoco.MjModel.from_xml_path(model_file("ant"))
    model.opt.integrator, model.opt.solver = mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.iterations, model.opt.ls_iterations = 4, 8
    return model


def _without_meshes(path: Path) -> mujoco.MjModel:
    """The meshes are only for show, and the checkout lacks their files. Sensors go too, for both engines."""
    spec = mujoco.MjSpec.from_file(str(path))
    shown = [geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_MESH]
    for item in [*shown, *spec.meshes, *spec.sensors]:
        spec.delete(item)
    return spec.compile()
