"""Load the robots that some packages ship, and run them beside MuJoCo.

Run `python -m outcomes.zoo [EVERY [WORD ...]]`.
Every file is loaded, and one in EVERY is run. Words keep to the paths that hold one. The last line is JSON.
`pip install --no-deps dm_control playground mjlab gymnasium-robotics metaworld robosuite myo-sim` brings the files.
"""

import copy
import json
import re
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import jax
import mujoco
import numpy as np

import jointwise as jw

from harness.rounds import by_batch, by_rollout, race
from harness.workload import CORES, EVERY
from speed.robots import drive

PACKAGES = ("dm_control", "mujoco_playground", "mjlab", "gymnasium_robotics", "metaworld", "robosuite", "myo_sim")
SECONDS, SAFE_WORLDS, TIMED_WORLDS, TIMED_STEPS, PATH_SECONDS = 10, 16, 128 * CORES, 100, 0.05
PATH_STEPS, REFERENCE_STEPS, MOST_HALVINGS = (50, 400), 4000, 20


def models(package: str) -> list[tuple[Path, mujoco.MjModel]]:
    """Those that MuJoCo loads, that have a joint, and that are rigid."""
    found, spec = [], find_spec(package)
    for path in sorted(Path(spec.submodule_search_locations[0]).rglob("*.xml")) if spec else ():
        try:
            model = mujoco.MjModel.from_xml_path(str(path))
        except (ValueError, mujoco.FatalError):
            continue
        found += [(path, model)] * bool(model.nv and not model.nflex)
    return found


def controls_for(model: mujoco.MjModel, *shape: int) -> np.ndarray:
    lower, upper = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, (-1, 1)).T
    return np.random.default_rng(0).uniform(lower, upper, (*shape, model.nu)).astype(np.float32)


def moved_by_mujoco(model: mujoco.MjModel, control: np.ndarray, steps: int) -> mujoco.MjData:
    model.opt.timestep, data = PATH_SECONDS / steps, mujoco.MjData(model)
    data.ctrl = control
    mujoco.mj_step(model, data, steps)
    mujoco.mj_kinematics(model, data)
    return data


def path_errors(model: mujoco.MjModel) -> list[float]:
    """The bodies' greatest distance from MuJoCo's at two steps. Constraints are off, since MuJoCo's are soft."""
    model, control = copy.copy(model), controls_for(model)
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    # Controls under which MuJoCo itself diverges at these steps show nothing about convergence.
    for _ in range(MOST_HALVINGS):
        datas = [moved_by_mujoco(model, control, steps) for steps in (*PATH_STEPS, REFERENCE_STEPS)]
        if not any(data.warning.number.any() for data in datas):
            break
        control = control / 2
    data, scene, errors = datas[-1], as_far_as_it_goes(model)[0], []
    for steps in PATH_STEPS:
        scene.dt, ours = PATH_SECONDS / steps, mujoco.MjData(model)
        ours.qpos = jw.step(scene.build(1).actuators.set(control=control), steps).qpos[0]
        mujoco.mj_kinematics(model, ours)
        errors.append(float(np.abs(ours.xipos - data.xipos).max()))
    return errors


def as_far_as_it_goes(model: mujoco.MjModel) -> tuple[jw.Scene, list[str]]:
    """The scene, and the features that it goes without."""
    try:
        return jw.Scene.from_mujoco(model), []
    except jw.ModelError as error:
        if not (named := re.search(r"`ignore=\[(.*?)\]`", str(error))):
            raise
        return jw.Scene.from_mujoco(model, ignore=(lacks := re.findall(r"\w+", named[1]))), sorted(lacks)


def diverges_in_mujoco(model: mujoco.MjModel, controls: np.ndarray) -> bool:
    data = mujoco.MjData(model)
    for data.ctrl in controls:
        mujoco.mj_step(model, data, EVERY)
    return bool(data.warning.number.any())


def speed(model: mujoco.MjModel, scene: jw.Scene) -> dict:
    """As a multiple of MuJoCo's faster way, with the model's own solver settings."""
    worlds, controls = scene.build(TIMED_WORLDS), controls_for(model, TIMED_STEPS // EVERY, TIMED_WORLDS)
    # Where MuJoCo diverges it starts again, and so it would be timed on another job.
    for _ in range(MOST_HALVINGS):
        if not any(diverges_in_mujoco(model, own) for own in controls.swapaxes(0, 1)[: 8 * CORES]):
            break
        controls = controls / 2
    theirs = model, model.qpos0, 0.0, np.repeat(controls[:, : 8 * CORES], EVERY, 0).swapaxes(0, 1)

    def ours() -> tuple:
        return jw.rollout(worlds, TIMED_STEPS, drive, every=EVERY, inputs=controls)

    runs = {"jointwise": (ours, TIMED_WORLDS * TIMED_STEPS), "rollout": by_rollout(*theirs), "batch": by_batch(*theirs)}
    return {"speed": race(runs)["ratios"][1], "on_fast_path": float(ours()[0].on_fast_path.mean())}


def try_model(model: mujoco.MjModel, runs: bool) -> dict:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jw.UnsupportedFeatureWarning)
        try:
            scene, lacks = as_far_as_it_goes(model)
            worlds = scene.build(SAFE_WORLDS)
        except ValueError as error:
            return {"lacks": [str(error)]}
        result: dict = {"lacks": lacks}
        if not runs:
            return result
        groups = round(SECONDS / scene.dt / EVERY)
        end = jw.rollout(worlds, groups * EVERY, drive, every=EVERY, inputs=controls_for(model, groups, SAFE_WORLDS))[0]
        return result | {
            "finite": not bool(end.diverged.any()),
            "errors": path_errors(model),
            **speed(model, scene),
        }


def main(every: int = 1, *words: str) -> None:
    results: dict[str, dict] = {}
    mujoco.set_mju_user_warning(lambda _: None)
    for package in PACKAGES:
        for i, (path, model) in enumerate(models(package)):
            name = "/".join(path.parts[path.parts.index(package) :])
            if not words or any(word in name for word in words):
                results[name] = try_model(model, i % int(every) == 0)
                jax.clear_caches()
                print(name, json.dumps(results[name]), file=sys.stderr, flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
