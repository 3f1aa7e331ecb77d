"""Playground's scenes from MuJoCo's renderer and from `jw.capture`, side by side, as `docs/cameras.png`.

Run `MUJOCO_GL=osmesa python -m outcomes.pictures`, with the packages that `outcomes.playground` names.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import mujoco
import numpy as np
from PIL import Image

import jointwise as jw

from outcomes.playground import lend_meshes, load

SCENES = ("CheetahRun", "Go1JoystickFlatTerrain", "Go1JoystickRoughTerrain", "LeapCubeReorient", "AlohaHandOver")
SIDE = 240


def posed(name: str) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """At its first keyframe, if it has one."""
    with TemporaryDirectory() as folder:
        lend_meshes(Path(folder))
        model = load(name, "jointwise").mj_model
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    return model, data


def pair(name: str) -> np.ndarray:
    model, data = posed(name)
    shown = mujoco.MjvOption()
    shown.sitegroup = 0
    with mujoco.Renderer(model, SIDE, SIDE) as renderer:
        renderer.update_scene(data, 0, shown)
        theirs = renderer.render()
    worlds = jw.Scene.from_mujoco(model).build().set_state(qpos=data.qpos)
    for body in np.flatnonzero(model.body_mocapid >= 0):
        worlds = worlds.bodies[model.body(body).name].set(position=data.xpos[body], rotation=data.xquat[body])
    return np.vstack([theirs, np.rint(255 * jw.capture(worlds, 0, SIDE, SIDE, shadows=True).color).astype(np.uint8)])


if __name__ == "__main__":
    Image.fromarray(np.hstack(list(map(pair, SCENES)))).save(Path(__file__).parents[2] / "docs/cameras.png")
