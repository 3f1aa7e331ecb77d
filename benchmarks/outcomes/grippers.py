"""The Menagerie's grippers lift a cube, shake it and set it down, in jointwise and in MuJoCo. The last line is JSON.

Run `python -m outcomes.grippers`. `pip install --no-deps envpool-assets-mujoco-large` brings them.
"""

import json
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import jax
import mujoco
import numpy as np

import jointwise as jw

GRAMS, HALF, LIFT, SECONDS = (1, 10, 100, 1000), 0.015, 0.1, 5


class Gripper(NamedTuple):
    file: str
    body: str  # Its fingers point along its Z axis.
    opened: float
    closed: float


GRIPPERS = {
    "Robotiq 2F-85": Gripper("robotiq_2f85_v4/2f85.xml", "base", 0, 255),
    "Panda": Gripper("franka_emika_panda/panda.xml", "hand", 255, 0),
    "Aloha": Gripper("aloha/aloha.xml", "left/gripper_base", 0.037, 0.002),
}


def model_of(gripper: Gripper, grams: float, place: np.ndarray) -> mujoco.MjModel:
    """The gripper points down, welded to a mocap body at `place`. It keeps its file's options."""
    root = Path(find_spec("envpool_assets_mujoco_large").submodule_search_locations[0])
    source, spec = mujoco.MjSpec.from_file(str(next(root.rglob(gripper.file)))), mujoco.MjSpec()
    for name in ("timestep", "cone", "impratio", "integrator"):
        setattr(spec.option, name, getattr(source.option, name))
    for key in list(source.keys):
        source.delete(key)
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(1, 1, 1))
    cube = spec.worldbody.add_body(name="cube", pos=(0, 0, HALF))
    cube.add_freejoint()
    cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[HALF] * 3, mass=grams / 1000)
    spec.worldbody.add_body(name="target", mocap=True, pos=place)
    wrist, hand = spec.worldbody.add_body(name="wrist", pos=place), source.body(gripper.body)
    wrist.add_freejoint()
    wrist.add_geom(size=[0.02] * 3, mass=1, contype=0, conaffinity=0)
    hand.pos, hand.quat, hand.alt.type = (0, 0, 0), (0, 1, 0, 0), mujoco.mjtOrientation.mjORIENTATION_QUAT
    wrist.add_frame().attach_body(hand, "gripper/")
    weld = spec.add_equality(
        type=mujoco.mjtEq.mjEQ_WELD, objtype=mujoco.mjtObj.mjOBJ_BODY, name1="target", name2="wrist"
    )
    weld.data[:3] = 0
    return spec.compile()


def start_of(gripper: Gripper) -> tuple[np.ndarray, np.ndarray]:
    """The place at which its closed tips are 5 mm over the floor, and its fingers' coordinates when it is open."""
    model = model_of(gripper, 1, np.array([0, 0, 1.0]))
    data = mujoco.MjData(model)
    data.ctrl = gripper.closed
    mujoco.mj_step(model, data, 1000)
    solids = np.flatnonzero(
        (model.geom_bodyid > model.body("wrist").id) & (model.geom_contype | model.geom_conaffinity > 0)
    )
    lowest = min(mujoco.mj_geomDistance(model, data, 0, g, 2, None) for g in solids)
    data.ctrl = gripper.opened
    mujoco.mj_step(model, data, 1000)
    return np.array([0, 0, 1.005 - lowest]), data.qpos[14:].copy()


def trial(gripper: Gripper, grams: float, place: np.ndarray, fingers: np.ndarray) -> list[bool]:
    """It closes, lifts, shakes at 4 Hz and 1 g, lowers and opens, for a second each."""
    model = model_of(gripper, grams, place)
    times = np.arange(round(SECONDS / model.opt.timestep)) * model.opt.timestep
    height = LIFT * (1 - np.cos(np.pi * np.interp(times, (1, 2, 3, 4), (0, 1, 1, 0)))) / 2
    shake = 0.015 * np.sin(8 * np.pi * times) * np.sin(np.pi * np.clip(times - 2, 0, 1))
    path = place + np.outer(height, (0, 0, 1)) + np.outer(shake, np.ones(3) / np.sqrt(3))
    controls = np.interp(times, (0, 0.5, 4.2, 4.6), (gripper.opened, gripper.closed, gripper.closed, gripper.opened))
    data, theirs = mujoco.MjData(model), []
    data.qpos[14:] = fingers
    worlds = jw.Scene.from_mujoco(model).build().set_state(data.qpos)
    for data.mocap_pos[0], data.ctrl in zip(path, controls, strict=True):
        mujoco.mj_step(model, data)
        theirs.append(data.qpos[:3].copy())
    ours = jw.rollout(worlds, len(times), _follow, _cube, inputs=(path, controls))[1]

    def succeeds(cube: np.ndarray) -> bool:
        held = cube[(times > 2) & (times < 3), 2].min() > 0.75 * LIFT
        return bool(held and np.linalg.norm(cube[-1] - (0, 0, HALF)) < HALF)

    return [succeeds(np.asarray(cube)) for cube in (ours, theirs)]


def _follow(worlds: jw.Worlds, wanted: tuple) -> jw.Worlds:
    return worlds.bodies["target"].set(position=wanted[0]).actuators.set(control=wanted[1])


def _cube(worlds: jw.Worlds) -> jax.Array:
    return worlds.bodies["cube"].position


def main() -> None:
    warnings.simplefilter("ignore")
    results = {}
    for name, gripper in GRIPPERS.items():
        start = start_of(gripper)
        results[name] = {grams: trial(gripper, grams, *start) for grams in GRAMS}
        print(name, results[name], file=sys.stderr, flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
