"""Convert the textures that give MuJoCo's materials their colour, and its skybox."""

from typing import Any

import mujoco
import numpy as np

from jointwise._model import Texture

from .images import from_stacked
from .unsupported import Omissions, label

_ROLES = [int(mujoco.mjtTextureRole.mjTEXROLE_RGB), int(mujoco.mjtTextureRole.mjTEXROLE_RGBA)]
_CODES = np.arange(256) / 255
# MuJoCo's renderer decodes such an image, and does not encode its own.
_FROM_SRGB = np.rint(255 * np.where(_CODES > 0.04045, ((_CODES + 0.055) / 1.055) ** 2.4, _CODES / 12.92)).astype(
    np.uint8
)


class TextureConverter:
    """Each is converted once, and only if something uses it."""

    def __init__(self, model: Any, omissions: Omissions) -> None:
        self._model, self._omissions = model, omissions
        self._made: dict[int, Texture | None] = {}

    def of_geom(self, g: int) -> dict[str, Any]:
        """The properties of its shapes."""
        model = self._model
        if (material := model.geom_matid[g]) < 0 or (own := model.mat_texid[material, _ROLES]).max() < 0:
            return {}
        scale = {"texture_repeat": model.mat_texrepeat[material], "texture_uniform": model.mat_texuniform[material]}
        return {"texture": self._texture(own[own >= 0][0])} | scale

    def sky(self) -> Texture | None:
        skies = np.flatnonzero(self._model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
        return self._texture(skies[0]) if len(skies) else None

    def _texture(self, t: int) -> Texture | None:
        if t not in self._made:
            model = self._model
            shape = model.tex_height[t], model.tex_width[t], model.tex_nchannel[t]
            pixels = model.tex_data[model.tex_adr[t] :][: np.prod(shape)].reshape(shape)
            if model.tex_colorspace[t] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB:
                pixels = _FROM_SRGB[pixels]
            is_cube = model.tex_type[t] != mujoco.mjtTexture.mjTEXTURE_2D
            try:
                self._made[t] = from_stacked(pixels[..., [0, 1, 2] if shape[2] > 2 else [0, 0, 0]], is_cube)
            except ValueError as error:
                self._made[t] = None
                self._omissions.add_broken_visual(f"In {label(model, 'texture', t)}: {error}")
        return self._made[t]


def texcoords_of(model: Any, mesh: int) -> np.ndarray | None:
    if (first := model.mesh_texcoordadr[mesh]) < 0:
        return None
    return model.mesh_texcoord[first + model.mesh_facetexcoord[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]]
