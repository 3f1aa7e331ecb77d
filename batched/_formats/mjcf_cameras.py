"""Convert MuJoCo's cameras and lights."""

from typing import Any

import mujoco
import numpy as np

from jointwise._model import SceneSpec, to_quaternion

from .unsupported import Names, Omissions, word


def add_cameras(model: Any, scene: SceneSpec, names: Names, omissions: Omissions) -> None:
    def body(b: int) -> str | None:
        return names["body"][b] if b > 0 else None

    lights, headlight = np.flatnonzero(model.light_active), model.vis.headlight
    ambient = headlight.ambient * headlight.active + model.light_ambient[lights].sum(0)
    for c, name in enumerate(names["camera"]):
        mode, own, target = word(mujoco.mjtCamLight, model.cam_mode[c]), model.cam_bodyid[c], model.cam_targetbodyid[c]
        position, rotation, fovy = model.cam_pos[c], model.cam_quat[c], np.radians(model.cam_fovy[c])
        if model.cam_projection[c] or model.cam_intrinsic[c, 2:].any() or not 0 < fovy < np.pi:
            omissions.add("cameras that are orthographic or off centre", [name], "they are centred pinholes")
            fovy = None if model.cam_projection[c] or not 0 < fovy < np.pi else fovy
        if mode.startswith("track") and own:
            position = (model.cam_poscom0 if mode == "trackcom" else model.cam_pos0)[c]
            rotation = to_quaternion(model.cam_mat0[c].reshape(3, 3))
        elif mode.startswith("track") or target <= 0:  # The world never moves.
            mode, rotation = "fixed", rotation if own else to_quaternion(model.cam_mat0[c].reshape(3, 3))
        camera = scene.add_camera(name, body(own), position, rotation, fovy, mode=mode)
        camera.set(target=body(target) if mode.startswith("target") else None)
        camera.set(ambient=np.maximum(ambient, 0), headlight=np.maximum(headlight.diffuse * headlight.active, 0))
    for i in lights if model.ncam else ():
        tracks = word(mujoco.mjtCamLight, model.light_mode[i]).startswith("track") and model.light_bodyid[i] > 0
        scene.add_light(
            names["light"][int(i)],
            body(model.light_bodyid[i]),
            position=(model.light_pos0 if tracks else model.light_pos)[i],
            direction=(model.light_dir0 if tracks else model.light_dir)[i],
            color=np.maximum(model.light_diffuse[i], 0),
            directional=word(mujoco.mjtLightType, model.light_type[i]) == "directional",
            tracks=tracks,
        )
