"""Images that cover shapes, or fill the sky."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from PIL import Image

from jointwise._checks import FRACTION, Property
from jointwise.fuse import digest

from .items import Item

MOST_TEXTURE_SIDE = 8192
_IMAGE = Property("image", 0.0, "", "", FRACTION)


class Texture:
    """An image that never changes, and is stored once for all shapes and worlds.

    `image` is a file's path, or an array (height, width, 3) of `uint8` or of numbers from 0 to 1. Row 0 is the top.
    A `cube` is looked up by direction. It has one square image for all its faces, or six: +X, -X, +Y, -Y, +Z and -Z.
    """

    def __init__(self, image: Any, *, cube: bool = False) -> None:
        self._cube = bool(Property("cube", False, "", "").checked("Texture", cube))
        given = _read(Path(image).expanduser()) if isinstance(image, str | os.PathLike) else image
        shape = np.shape(given)
        faces_fit = len(shape) == 3 or (self._cube and len(shape) == 4 and shape[0] == 6)
        if not faces_fit or shape[-1] != 3 or 0 in shape or (self._cube and shape[-3] != shape[-2]):
            wanted = "(side, side, 3) or (6, side, side, 3)" if self._cube else "(height, width, 3)"
            raise ValueError(f"Texture: `image` must be a path, or have shape {wanted}, not {shape}.")
        _require_small(shape[-3:-1], "`image`")
        if not isinstance(pixels := _IMAGE.as_array("Texture", given), np.ndarray):
            raise TypeError("Texture: `image` is traced. Make textures outside `jit`, and choose among them inside.")
        if pixels.dtype != np.uint8:
            if not (valid := _IMAGE.valid(pixels)).all():
                raise ValueError(f"Texture: `image` must be `uint8`, or from 0 to 1, and it has {pixels[~valid][0]:g}.")
            pixels = np.rint(pixels * 255.0).astype(np.uint8)
        pixels.flags.writeable = False
        self._image = pixels

    @property
    def image(self) -> np.ndarray:
        """Its pixels, as `uint8`."""
        return self._image

    @property
    def cube(self) -> bool:
        """Whether it is looked up by direction."""
        return self._cube

    @cached_property
    def _digest(self) -> bytes:
        return digest(self._cube, self._image.shape, self._image.tobytes())

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Texture) and self._digest == other._digest

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"Texture({self._image.shape[-2]} x {self._image.shape[-3]}{', cube' * self._cube})"


def _read(path: Path) -> np.ndarray:
    if not path.is_file():
        raise FileNotFoundError(f"There is no texture file {path}. Check the path.")
    try:
        with Image.open(path) as image:
            _require_small(image.size, str(path))
            is_deep = image.mode.startswith("I")  # Converting 16 bits would clip them.
            return np.dstack([np.asarray(image) / 65535] * 3) if is_deep else np.asarray(image.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"The texture {path} cannot be read ({error}). Save it as PNG or JPEG.") from None


def _require_small(sides: Sequence[int], what: str) -> None:
    if max(sides) > MOST_TEXTURE_SIDE:
        raise ValueError(f"Texture: {what} has a side of {max(sides):,} pixels. Shrink it to {MOST_TEXTURE_SIDE:,}.")


def faces_of(texture: Texture) -> np.ndarray:
    """(1 or 6, height, width, 3)."""
    return texture.image.reshape(-1, *texture.image.shape[-3:])


class Textured(Item):
    """One of its properties is a `Texture` in a scene, and that one's number in worlds."""

    _texture_key: ClassVar[str]
    _texture: Texture | None = None

    def __getattr__(self, name: str) -> Any:
        return self._texture if name == self._texture_key else super().__getattr__(name)

    def _take_texture(self, properties: dict[str, Any]) -> Texture | None:
        """The one that it has after these properties, from which it is removed."""
        given = properties.pop(self._texture_key, None)
        if given is None or isinstance(given, Texture):
            return given or self._texture
        if np.ndim(given) or given != -1:
            raise TypeError(f"{self}: `{self._texture_key}` must be a Texture, or -1 for none, not {given!r:.60}.")
        return None


def numbered(item: Item, textures: Sequence[Texture]) -> dict[str, np.ndarray]:
    """Its values, with its texture's number among them."""
    if isinstance(item, Textured) and item._texture:
        return item._values | {item._texture_key: np.array(textures.index(item._texture))}
    return item._values
