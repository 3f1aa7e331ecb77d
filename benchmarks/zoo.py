"""python zoo.py: load and run every model file that some packages ship, beside MuJoCo. The last line is JSON.

`pip install dm_control pybullet` brings theirs. Words after the command keep to the paths that hold one.
"""

import json
import re
import sys
import warnings
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import jax
import mujoco
import numpy as np

import jointwise as jw

PACKAGES = ("gymnasium", "brax", "dm_control", "pybullet_data")
STEPS, WORLDS = 200, 4
ALIKE = 10  # Of pybullet's thousand random blobs, which are no robots.


def files(package: str) -> list[Path]:
    if (spec := find_spec(package)) is None:
        return []
    found = sorted(path for path in Path(spec.origin).parent.rglob("*") if path.suffix.lower() in (".xml", ".urdf"))
    blobs = [path for path in found if "random_urdfs" in path.parts]
    return [path for path in found if path not in blobs[ALIKE:]]


def in_mujoco(path: Path) -> object:
    """None if it does not load, or has no body. Welded links are kept, so that their poses can be compared."""
    try:
        mujoco.MjModel.from_xml_path(str(path))
        spec = mujoco.MjSpec.from_file(str(path))
        spec.compiler.fusestatic &= path.suffix.lower() != ".urdf"
        model = spec.compile()
    except (ValueError, mujoco.FatalError):
        return None
    return model if model.nbody > 1 else None


def pose_error(model: object, worlds: jw.Worlds) -> float:
    """The largest difference in a body's position, in metres, or in a part of its quaternion."""
    data, random, qpos = mujoco.MjData(model), np.random.default_rng(0), np.tile(model.qpos0, (WORLDS, 1))
    for row in qpos:
        mujoco.mj_integratePos(model, row, random.uniform(-1, 1, model.nv), 1)
    names = [model.body(b).name or f"body{b}" for b in range(1, model.nbody)]
    bodies, worst = (worlds.set_state(qpos) if model.nq else worlds).bodies[names], 0.0
    for row, position, rotation in zip(qpos, np.asarray(bodies.position), np.asarray(bodies.rotation), strict=True):
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        rotation = rotation * np.sign((rotation * data.xquat[1:]).sum(1, keepdims=True))
        worst = max(worst, np.abs(position - data.xpos[1:]).max(), np.abs(rotation - data.xquat[1:]).max())
    return worst


def try_model(path: Path) -> dict:
    """The first world has no controls, and the others hold random ones."""
    model, result = in_mujoco(path), {"file": str(path)}
    result["in_mujoco"] = model is not None
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", jw.UnsupportedFeatureWarning)
            worlds = jw.Scene.from_file(path).build(WORLDS)
    except ValueError as error:
        return result | {"outcome": "refused", "cause": str(error)}
    found = (re.search(r" uses (.*?)( \([^(]*\))?, which jointwise", str(one.message)) for one in caught)
    result["lacks"] = sorted({match[1] for match in found if match})
    ranges = np.asarray(worlds.actuators.control_range)
    lower, upper = np.moveaxis(np.where(np.isfinite(ranges), ranges, (-1, 1)), -1, 0)
    controls = np.random.default_rng(0).uniform(lower, upper) * (np.arange(WORLDS) > 0)[:, None]
    end = jw.step(worlds.actuators.set(control=controls), STEPS)
    flags = jw.Error(int(np.bitwise_or.reduce(np.asarray(end.errors))))
    result |= {"outcome": "flagged" if flags else "runs", "cause": flags.name or ""}
    result["fastest"] = float(np.nan_to_num(np.abs(np.asarray(end.bodies.linear_velocity))).max())
    return result | ({"pose_error": pose_error(model, worlds)} if model else {})


def main() -> None:
    summary, chosen = {}, sys.argv[1:]
    mujoco.set_mju_user_warning(lambda _: None)
    for package in PACKAGES:
        results = []
        for path in files(package):
            if not chosen or any(word in str(path) for word in chosen):
                results.append(try_model(path))
                jax.clear_caches()
                print(json.dumps(results[-1]), file=sys.stderr, flush=True)
        theirs = [one for one in results if one["in_mujoco"]]
        summary[package] = {
            "mujoco": len(theirs),
            "run": sum(one["outcome"] == "runs" for one in theirs),
            "whole": sum(one["outcome"] == "runs" and not one["lacks"] for one in theirs),
            "others": sum(
                one["outcome"] == "runs" for one in results if not one["in_mujoco"] and "urdf" in one["file"]
            ),
            "pose_error": max((one.get("pose_error", 0) for one in theirs), default=0),
            "failed": {Path(one["file"]).name: one["cause"] for one in theirs if one["outcome"] != "runs"},
            "lacks": Counter(feature for one in theirs for feature in one.get("lacks", ())),
        }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
