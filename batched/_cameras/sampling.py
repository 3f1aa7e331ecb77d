"""A texture's colour at a place: bilinear, in the level of its mipmap whose texels are nearest a pixel's size."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image

from jointwise._model import MOST_TEXTURE_SIDE, Texture, faces_of
from jointwise.fuse import Table

from .mapping import Mapped

MOST_TEXELS = 1 << 26
_LEVELS = MOST_TEXTURE_SIDE.bit_length()
_CHANNELS = np.array([0xFF, 0xFF00, 0xFF0000], np.int32)  # A texel is one integer, so that one gather fetches it.


def require_room(textures: Sequence[Texture]) -> None:
    """They become constants of a kernel."""
    if (total := sum(texture.image.size // 3 for texture in textures)) > MOST_TEXELS:
        raise ValueError(
            f"The scene's textures have {total:,} pixels, and a camera can draw at most {MOST_TEXELS:,}. Shrink them, "
            "or capture with `textures=False`."
        )


class Mipmaps:
    """All of a scene's textures. Each level has half the sides of the one before, and no side is below 1."""

    def __init__(self, textures: Sequence[Texture]) -> None:
        levels = [level for texture in textures for level in _levels(texture)]
        counts = np.array([level.size for level in levels])
        self._texels = Table.constant(np.concatenate([level.ravel() for level in levels]))
        self._first = Table.constant(counts.cumsum() - counts)
        self.textures = Table.constant(
            {
                "sides": np.array([texture.image.shape[-2:-4:-1] for texture in textures], float),
                "first_level": _LEVELS * np.arange(len(textures)),
                "is_cube": np.array([texture.cube for texture in textures]),
                "last_face": np.array([len(faces_of(texture)) - 1 for texture in textures]),
            }
        )

    def color(self, about: Any, face: Array, mapped: Mapped, footprint: Array) -> Array:
        """`about` is the texture's row of `textures`, and `footprint` a pixel's width on the surface, in metres."""
        covered = jnp.minimum((mapped.rate * about["sides"]).max() * footprint * 2**0.5, MOST_TEXTURE_SIDE)
        level, shrink = about["first_level"], jnp.ones_like(covered)
        for step in (8, 4, 2, 1):  # A logarithm would be a call for each lane.
            is_over = covered * shrink >= 2**step
            level, shrink = level + step * is_over, jnp.where(is_over, shrink / 2**step, shrink)
        place = jnp.where(about["is_cube"], mapped.place, mapped.place - jnp.floor(mapped.place))
        sides = jnp.maximum(jnp.floor(about["sides"] * shrink), 1)
        return self._bilinear(level, sides, jnp.minimum(face, about["last_face"]), place, about["is_cube"])

    def _bilinear(self, level: Array, sides: Array, face: Array, place: Array, clamps: Array) -> Array:
        before = jnp.floor(place := place * sides - 0.5)
        (across, down), last = place - before, sides.astype(np.int32) - 1
        before = before.astype(np.int32)
        left, top = jnp.where(before < 0, jnp.where(clamps, 0, last), before)
        right, bottom = jnp.where(before >= last, jnp.where(clamps, last, 0), before + 1)
        width, height = last + 1
        first = self._first[level] + face * width * height

        def along(row: Array) -> Array:
            a, b = ((self._texels[first + row * width + x] & _CHANNELS).astype(place.dtype) for x in (left, right))
            return a + across * (b - a)

        upper = along(top)
        return (upper + down * (along(bottom) - upper)) * (1 / _CHANNELS).astype(place.dtype)


def _levels(texture: Texture) -> list[np.ndarray]:
    images, levels = [Image.fromarray(face) for face in faces_of(texture)], []
    for _ in range(_LEVELS):
        levels.append(np.stack([np.asarray(image.convert("RGBX")).view("<i4") for image in images]))
        half = max(images[0].width // 2, 1), max(images[0].height // 2, 1)
        images = [image.resize(half, Image.Resampling.BOX) for image in images]
    return levels
