"""The texture that a ray sees on a shape, or in the sky."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._model import Scenery
from jointwise.collision import ELLIPSOID, MESH
from jointwise.fuse import Table, routine, when

from .mapping import Mapped, Spot, by_texcoords, in_cube, on_cube, on_image, texcoord_maps
from .sampling import Mipmaps


class Texturing:
    """It is made inside a kernel. `geometry` is the world's own."""

    def __init__(self, scenery: Scenery, collision: bool, geometry: Table) -> None:
        self._mipmaps, self._geometry = Mipmaps(scenery.textures), geometry
        self._color, self._is_uniform = routine(self._mipmaps.color), Table.constant(scenery.texture_uniform)
        meshes, shown = scenery.drawn(collision)[0], scenery.shown(collision)[scenery.holder]
        mapped = (mesh for mesh, own in zip(meshes, shown, strict=True) if own and mesh and mesh.texcoords is not None)
        maps = {mesh: texcoord_maps(mesh) for mesh in dict.fromkeys(mapped)}
        firsts = dict(zip(maps, np.cumsum([0, *map(len, maps.values())]), strict=False))
        self._maps = Table.constant(np.concatenate(list(maps.values()))) if maps else None
        self._first_map = Table.constant(np.array([firsts.get(mesh, -1) for mesh in meshes], int))  # type: ignore[arg-type]

    def on_shape(self, kind: int, s: Array, shape: Any, where: tuple[Array, ...], row: Any, footprint: Array) -> Array:
        """`where` has the point, the normal and the size, and `row` is a mesh's triangle."""

        def look_up(_: Array) -> Array:
            about = self._mipmaps.textures[shape["texture"]]
            spot = Spot(*where, shape["texture_repeat"], self._is_uniform[s])  # type: ignore[call-arg]
            found = jnp.int32(0), Mapped(*jnp.zeros((2, 2), footprint.dtype))
            found = when(about["is_cube"], lambda _: on_cube(*in_cube(kind, spot)), found)
            found = when(~about["is_cube"], lambda _: (jnp.int32(0), self._flat(kind, s, spot, row)), found)
            return self._color(shape["texture"], about, *found, footprint)

        return when(shape["texture"] >= 0, look_up, jnp.ones(3, footprint.dtype))

    def in_sky(self, texture: Array, way: Array, footprint: Array) -> Array:
        """`way` is in world axes. A flat texture is a panorama, and a cube has +Y overhead, as MuJoCo's skybox does."""
        (x, y, z), about = way, self._mipmaps.textures[texture]
        found = on_cube(jnp.stack([x, z, -y]), 1)
        unit = way / jnp.sqrt((way * way).sum())
        ball = Spot(unit, unit, jnp.ones_like(way), np.array([-1, 1], way.dtype), jnp.bool(False))  # type: ignore[arg-type]
        found = when(~about["is_cube"], lambda _: (jnp.int32(0), on_image(ELLIPSOID, ball)), found)
        return self._color(texture, about, *found, footprint)

    def _flat(self, kind: int, s: Array, spot: Spot, row: Any) -> Mapped:
        if kind != MESH or self._maps is None:
            return on_image(kind, spot)
        first = self._first_map[self._geometry.shapes.part[s] if "part" in self._geometry.shapes else s]
        own = by_texcoords(spot, self._maps[first + row])
        return jax.tree.map(lambda a, b: jnp.where(first >= 0, a, b), own, on_image(kind, spot))
