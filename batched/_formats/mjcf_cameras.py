"""Convert MuJoCo's cameras and lights."""

from typing import Any

import mujoco
import numpy as np

from jointwise._mjmodel import tracks
from jointwise._model import SceneSpec, to_quaternion

from .mjcf_textures import TextureConverter
from .unsupported import Names, word


def add_cameras(model: Any, scene: SceneSpec, names: Names, textures: TextureConverter) -> None:
    def body(b: int) -> str | None:
        return names["body"][b] if b > 0 else None

    lights, headlight = np.flatnonzero(model.light_active), model.vis.headlight
    ambient = headlight.ambient * bool(headlight.active) + model.light_ambient[lights].sum(0)
    for c, name in enumerate(names["camera"]):
        mode, own, target = word(mujoco.mjtCamLight, model.cam_mode[c]), model.cam_bodyid[c], model.cam_targetbodyid[c]
        if not tracks(model, "cam")[c] and (mode.startswith("track") or target <= 0):  # The world never moves.
            mode = "fixed"
        is_in_world = mode.startswith("track") or not own
        rotation = to_quaternion(model.cam_mat0[c].reshape(3, 3)) if is_in_world else model.cam_quat[c]
        camera = scene.add_camera(name, body(own), rotation=rotation, mode=mode, **_lens(model, c))
        camera.set(target=body(target) if mode.startswith("target") else None, sky=textures.sky())
        camera.set(ambient=np.maximum(ambient, 0), headlight=np.maximum(headlight.diffuse * bool(headlight.active), 0))
    for i in lights if model.ncam else ():
        light = scene.add_light(names["light"][int(i)], body(model.light_bodyid[i]), tracks=tracks(model, "light")[i])
        kind = word(mujoco.mjtLightType, model.light_type[i])
        light.set(directional=kind == "directional", casts_shadows=model.light_castshadow[i])
        if (mode := word(mujoco.mjtCamLight, model.light_mode[i])).startswith("target"):
            light.set(target=body(model.light_targetbodyid[i]), target_com=mode.endswith("com"))
        if kind == "spot" and model.light_cutoff[i] < 180:
            light.set(cutoff=np.radians(max(model.light_cutoff[i], 0)), exponent=max(model.light_exponent[i], 0))


def _lens(model: Any, c: int) -> dict[str, Any]:
    if model.cam_projection[c]:
        return {"orthographic_height": model.cam_fovy[c]}
    if not model.cam_sensorsize[c].all():
        return {}
    (width, height), own = model.cam_resolution[c], model.cam_intrinsic[c].reshape(2, 2) / model.cam_sensorsize[c]
    (across, down), center = own * (width, height)
    return {"pixel_aspect": down / across, "principal_point": 0.0 - center / height}
