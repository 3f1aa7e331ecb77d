"""`capture`, and the image that it gives."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jointwise._checks import is_traced, whole_number
from jointwise._devices import default_device, physical_memory
from jointwise._views import mesh_of, topology_of
from jointwise._worlds import Worlds, require_worlds

from .color import color_of
from .hits import hits, view_of
from .raster import Shot
from .sampling import require_room

MOST_SIDE = 4096
_FIELDS = ("depth", "shape", "normal", "color")
_BYTES = 8  # Of a pixel's depth and shape, which every field needs.


@jax.tree_util.register_pytree_with_keys_class
class Image:
    """What one camera sees in every world. Row 0 is the top. A field is worked out only when it is read.

    It is a pytree, and one that is returned from `jit` has all four fields worked out.
    """

    def __init__(self, found: dict[str, Any], draw: Callable[[str], dict[str, Array]] | None = None) -> None:
        self._found, self._draw = found, draw

    @property
    def depth(self) -> Array:
        """(worlds, height, width): metres along the view axis, and infinity on a miss."""
        return self._read("depth")

    @property
    def shape(self) -> Array:
        """(worlds, height, width): the shape's number in `worlds.shapes`, and -1 on a miss."""
        return self._read("shape")

    @property
    def normal(self) -> Array:
        """(worlds, height, width, 3): of the surface, in world axes and facing the camera. It is zero on a miss."""
        return self._read("normal")

    @property
    def color(self) -> Array:
        """(worlds, height, width, 3): red, green and blue, from 0 to 1."""
        return self._read("color")

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], None]:
        """For JAX."""
        found = dict(self._found)
        for name in ("normal", "color"):  # The first comes with the other two.
            found |= {} if name in found else self._drawn(name)
        return [(jax.tree_util.GetAttrKey(name), found[name]) for name in _FIELDS], None

    @classmethod
    def tree_unflatten(cls, _: None, fields: Any) -> "Image":
        """For JAX."""
        return cls(dict(zip(_FIELDS, fields, strict=True)))

    def _read(self, name: str) -> Array:
        return (self._found if name in self._found else self._drawn(name))[name]

    def _drawn(self, name: str) -> dict[str, Array]:
        assert self._draw
        found = self._draw(name)
        if not is_traced(found[name]):  # A traced value must not outlive its trace. XLA merges equal calls.
            self._found |= found
        return found


def capture(
    worlds: Worlds,
    camera: Any,
    width: int,
    height: int,
    *,
    collision: bool = False,
    textures: bool = True,
    shadows: bool = False,
) -> Image:
    """What a camera sees in every world. It works inside `jit`, and `depth` has derivatives.

    With `collision`, it shows the shapes that collide, hidden or not, and no others. `textures` and `shadows` say
    whether `color` has those.
    """
    width, height = whole_number("width", width, 1, MOST_SIDE), whole_number("height", height, 1, MOST_SIDE)
    if not len(require_worlds(worlds).cameras):
        raise ValueError("This scene has no camera. Add one with `scene.add_camera`, before `build`.")
    is_number = isinstance(camera, int | np.integer)
    number = whole_number("camera", camera, 0, len(worlds.cameras) - 1) if is_number else worlds.cameras.index(camera)
    needed = _BYTES * width * height * (worlds.num_worlds or 1)
    if default_device().platform == "cpu" and needed > physical_memory():
        raise ValueError(
            f"Images of {width} x {height} in {worlds.num_worlds:,} worlds need {needed / 1e9:,.0f} GB, and this "
            f"machine has {physical_memory() / 1e9:.0f} GB. Ask for smaller ones, or use fewer worlds."
        )
    scenery, lens = topology_of(worlds).scenery, topology_of(worlds).camera_mounts[number].lens
    beams = tuple(mount.beam for mount in topology_of(worlds).light_mounts)
    effects = bool(textures and scenery.textures), bool(shadows and beams)
    shot = Shot(scenery, bool(collision), width, height, worlds.backend, lens, mesh_of(worlds), beams, *effects)
    return Image({}, lambda name: _draw(worlds, number, shot, "depth" if name == "shape" else name))


@jax.jit(static_argnums=(1, 2, 3))
def _draw(worlds: Worlds, camera: int, shot: Shot, name: str) -> dict[str, Array]:
    """That field, and those that come with it."""
    if name == "color":
        require_room(shot.scenery.textures * shot.textures)
        return {"color": color_of(worlds, camera, shot)}
    return hits(shot, name == "normal", view_of(worlds, camera))
