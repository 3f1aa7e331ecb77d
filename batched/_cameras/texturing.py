"""The texture that a ray sees on a shape, or in the sky."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._model import Scenery
from jointwise.collision import ELLIPSOID, MESH
from jointwise.fuse import Table, when

from .mapping import Mapped, Spot, by_texcoords, in_cube, on_cube, on_image, texcoord_maps
from .sampling import Mipmaps, Quad, white


class Texturing:
    """It is made inside a kernel. `geometry` is the world's own."""

    def __init__(self, scenery: Scenery, collision: bool, geometry: Table) -> None:
        self._mipmaps, self._geometry = Mipmaps(scenery.textures), geometry
        self.color, self._is_uniform = self._mipmaps.color, Table.constant(scenery.texture_uniform)
        meshes, shown = scenery.drawn(collision)[0], scenery.shown(collision)[scenery.holder]
        mapped = (mesh for mesh, own in zip(meshes, shown, strict=True) if own and mesh and mesh.texcoords is not None)
        maps = {mesh: texcoord_maps(mesh) for mesh in dict.fromkeys(mapped)}
        firsts = dict(zip(maps, np.cumsum([0, *map(len, maps.values())]), strict=False))
        self._maps = Table.constant(np.concatenate(list(maps.values()))) if maps else None
        self._first_map = Table.constant(np.array([firsts.get(mesh, -1) for mesh in meshes], int))  # type: ignore[arg-type]

    def on_shape(self, kind: int, s: Array, texture: Array, repeat: Array, size: Array) -> Callable[..., Quad]:
        """A function of a point and its normal, a mesh's triangle and a pixel's footprint."""
        about, is_uniform = self._mipmaps.textures[texture], self._is_uniform[s]

        def look_up(spot: Spot, row: Any, footprint: Array, _: Quad) -> Quad:
            found = jnp.int32(0), Mapped(*jnp.zeros((2, 2), size.dtype))
            found = when(about["is_cube"], lambda _: on_cube(*in_cube(kind, spot)), found)
            found = when(~about["is_cube"], lambda _: (jnp.int32(0), self._flat(kind, s, spot, row)), found)
            return self._mipmaps.quad(about, found[0], found[1], footprint)

        def quad(point: Array, normal: Array, row: Any, footprint: Array) -> Quad:
            spot = Spot(point, normal, size, repeat, is_uniform)
            return when(texture >= 0, partial(look_up, spot, row, footprint), white(size))

        return quad

    def in_sky(self, texture: Array, footprint: Array) -> Callable[[Array], Quad]:
        """A function of a way in world axes. A cube has +Y overhead, as in MuJoCo, and a flat texture is a panorama."""
        about = self._mipmaps.textures[texture]

        def panorama(way: Array, _: Any) -> tuple[Array, Mapped]:
            inside_out = jnp.array([-1, 1], way.dtype)
            return jnp.int32(0), on_image(ELLIPSOID, Spot(way, way, jnp.ones_like(way), inside_out, jnp.bool(False)))

        def quad(way: Array) -> Quad:
            in_a_cube = on_cube(jnp.stack([way[0], way[2], -way[1]]), 1)
            face, mapped = when(~about["is_cube"], partial(panorama, way), in_a_cube)
            return self._mipmaps.quad(about, face, mapped, footprint)

        return quad

    def _flat(self, kind: int, s: Array, spot: Spot, row: Any) -> Mapped:
        if kind != MESH or self._maps is None:
            return on_image(kind, spot)
        first = self._first_map[self._geometry.shapes.part[s] if "part" in self._geometry.shapes else s]
        own = by_texcoords(spot, self._maps[first + row])
        return jax.tree.map(lambda a, b: jnp.where(first >= 0, a, b), own, on_image(kind, spot))
