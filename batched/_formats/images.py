"""A texture as text: a PNG file in base64. A cube's six faces stand one above another."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from jointwise._model import Texture


def texture_data(texture: Texture) -> dict[str, Any]:
    Image.fromarray(texture.image.reshape(-1, *texture.image.shape[-2:])).save(file := io.BytesIO(), "png")
    return {"png": base64.b64encode(file.getvalue()).decode()} | ({"cube": True} if texture.cube else {})


def texture_from(text: Any, cube: Any) -> Texture:
    try:
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(text)), formats=["png"]).convert("RGB"))
    except (OSError, TypeError, ValueError, Image.DecompressionBombError):
        raise ValueError("Its `png` must be a whole PNG file, in base64.") from None
    return from_stacked(pixels, cube)


def from_stacked(pixels: np.ndarray, cube: Any) -> Texture:
    height, width, _ = pixels.shape
    return Texture(pixels.reshape(6, width, width, 3) if cube and height == 6 * width else pixels, cube=cube)
