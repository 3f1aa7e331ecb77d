"""A texture's colour at a place: bilinear, in the level of its mipmap whose texels are nearest a pixel's size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from PIL import Image

from jointwise._model import MOST_TEXTURE_SIDE, Texture, faces_of
from jointwise.fuse import Table

from .mapping import Mapped

MOST_TEXELS = 1 << 26
_LEVELS = MOST_TEXTURE_SIDE.bit_length()
_CHANNELS = np.array([0xFF, 0xFF00, 0xFF0000], np.int32)  # A texel is one integer, so that one gather fetches it.
_EXPONENT, _ONE = 0xFF << 23, 127 << 23  # In a float32's bits.


def require_room(textures: Sequence[Texture]) -> None:
    """They become constants of a kernel."""
    if (total := sum(texture.image.size // 3 for texture in textures)) > MOST_TEXELS:
        raise ValueError(
            f"The scene's textures have {total:,} pixels, and a camera can draw at most {MOST_TEXELS:,}. Shrink them, "
            "or capture with `textures=False`."
        )


class Quad(NamedTuple):
    """The four texels around a place."""

    first: Array  # The upper left one.
    stride: Array  # From one row to the next.
    weights: Array  # Across and down.


def white(like: Array) -> Quad:
    return Quad(jnp.int32(0), jnp.int32(0), jnp.zeros(2, like.dtype))


class Mipmaps:
    """All of a scene's textures. Each level has half the sides of the one before, and no side is below 1."""

    def __init__(self, textures: Sequence[Texture]) -> None:
        levels = [np.full(2, -1, np.int32), *(level for texture in textures for level in _levels(texture))]
        self._texels = Table.constant(np.concatenate([level.ravel() for level in levels]))
        self._first = Table.constant(np.cumsum([level.size for level in levels[:-1]]))
        self.textures = Table.constant(
            {
                "sides": np.array([texture.image.shape[-2:-4:-1] for texture in textures], float),
                "first_level": _LEVELS * np.arange(len(textures)),
                "is_cube": np.array([texture.cube for texture in textures]),
                "last_face": np.array([len(faces_of(texture)) - 1 for texture in textures]),
            }
        )

    def quad(self, about: Any, face: Array, mapped: Mapped, footprint: Array) -> Quad:
        """`about` is the texture's row of `textures`, and `footprint` a pixel's width on the surface, in metres."""
        covered = jnp.clip((mapped.rate * about["sides"]).max() * (footprint * 2**0.5), 1, MOST_TEXTURE_SIDE)
        # The level is a float's exponent. A logarithm would be a call for each lane.
        exponent = _bits(covered) & _EXPONENT
        shrink = lax.bitcast_convert_type(2 * _ONE - exponent, np.float32)
        level = about["first_level"] + _whole((exponent - _ONE).astype(np.float32) / 2**23)
        place = jnp.where(about["is_cube"], mapped.place, mapped.place - jnp.floor(mapped.place))
        sides = jnp.maximum(jnp.floor(about["sides"] * shrink), 1)
        corner = jnp.floor(place := place * sides + 0.5)
        (left, top), (width, height) = _whole(corner), _whole(sides + 2)
        first = self._first[level] + (jnp.minimum(face, about["last_face"]) * height + top) * width + left
        return Quad(first, width, place - corner)

    def color(self, quad: Quad) -> Array:
        across, down = quad.weights

        def along(left: Array) -> Array:
            a, b = ((self._texels[x] & _CHANNELS).astype(across.dtype) for x in (left, left + 1))
            return a + across * (b - a)

        upper = along(quad.first)
        return (upper + down * (along(quad.first + quad.stride) - upper)) * (1 / _CHANNELS).astype(across.dtype)


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x.astype(np.float32), np.int32)


def _whole(x: Array) -> Array:
    """A whole number below 2²³, as an integer. A conversion would check its range, and each pixel waits for that."""
    return _bits(x + 2**23) & (2**23 - 1)


def _levels(texture: Texture) -> list[np.ndarray]:
    """Each has a border of one texel, so that a quad never has to wrap round."""
    images, levels = [Image.fromarray(face) for face in faces_of(texture)], []
    for _ in range(_LEVELS):
        faces = np.stack([np.asarray(image.convert("RGBX")).view("<i4")[..., 0] for image in images])
        levels.append(np.pad(faces, ((0, 0), (1, 1), (1, 1)), "edge" if texture.cube else "wrap"))
        half = max(images[0].width // 2, 1), max(images[0].height // 2, 1)
        images = [image.resize(half, Image.Resampling.BOX) for image in images]
    return levels
