"""Lay an image out for the kernel that draws it. Each shape meets only the rays of the rectangle that it covers.

An image is cut into square blocks of pixels. Each of the kernel's lanes has one place in every block, so neighbouring
lanes have neighbouring rays of one world, and take the same way through a mesh.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jointwise._devices import default_device
from jointwise._model import Beam, Lens, Scenery
from jointwise._schema import Changes
from jointwise._solver import kernel_of
from jointwise.collision import CAPSULE, HEIGHTFIELD, NEVER, PLANE, ROUND, SPHERE, Solid
from jointwise.spatial import matvec, norm, vecmat

from .pixels import Pass, draw

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32)
_NEAR = 1e-4  # m. A shape that has a corner nearer than this may cover the whole image.
_MOST_BLOCKS = 16_384  # Which bounds a lane's scratch.


class Shot(NamedTuple):
    """All that is fixed about an image."""

    scenery: Scenery
    collision: bool
    width: int
    height: int
    backend: str
    lens: Lens
    mesh: Mesh | None
    beams: tuple[Beam, ...]
    textures: bool
    shadows: bool


def _block(width: int, height: int) -> int:
    """The pixels along a block's side. A GPU needs many more lanes than a CPU."""
    least = 4 if default_device().platform == "cpu" else 16
    return next(side for side in (4, 8, 16, 32) if side >= least and width * height <= _MOST_BLOCKS * side * side)


def worlds_at_once(width: int, height: int) -> int:
    lanes, pixels = (2**11, 2**19) if default_device().platform == "cpu" else (2**18, 2**24)
    return max(min(lanes // _block(width, height) ** 2, pixels // (width * height)), 1)


def pitch_of(lens: Lens, fovy: Array, height: int) -> Array:
    """From one pixel's ray to the next, down and across: at a depth of one, or at any if the rays are parallel."""
    whole = jnp.full_like(fovy, lens.orthographic_height) if lens.orthographic_height else 2 * jnp.tan(fovy / 2)
    return whole[..., None] / height * np.array([1, lens.pixel_aspect], fovy.dtype)


def axis_pixel(lens: Lens, width: int, height: int) -> np.ndarray:
    """The row and the column that lie on the camera's axis."""
    return (np.array([height, width]) - 1) / 2 + height * np.array(lens.principal_point[::-1])


def rasterize(
    shot: Shot, fields: tuple[str, ...], solids: Solid, seen: Array, geometry: Changes, fovy: Array, looks: Any
) -> dict[str, Array]:
    """All is in the camera's axes. For colour, `looks` has arrays for `shapes`, `camera` and `lights`."""
    scenery, width, height, lens = shot.scenery, shot.width, shot.height, shot.lens
    count, side, dtype = len(fovy), _block(width, height), fovy.dtype
    rows, columns, pitch = -(-height // side), -(-width // side), pitch_of(lens, fovy, height)

    def in_lanes(x: Array) -> Array:
        return jnp.broadcast_to(x[:, None, None], (count, side, side, *x.shape[1:]))

    blank = {"depth": jnp.full((), NEVER, dtype), "shape": jnp.int32(-1), "lit": jnp.ones(len(shot.beams), bool)}
    pixels = {name: blank.get(name, jnp.zeros(3, dtype)) for name in fields}
    pixels = jax.tree.map(lambda x: jnp.broadcast_to(x, (count, side, side, rows, columns, *x.shape)), pixels)
    if looks or scenery.shown(shot.collision).any():
        half = _half_extents(scenery, solids.size)
        first, last = (pixel // side for pixel in _covered(shot, solids, half, pitch))
        shapes = {"origin": -matvec(solids.axes, solids.center), "axes": solids.axes, "size": solids.size}
        shapes |= {"first": first, "blocks": jnp.where(seen[..., None], jnp.maximum(last - first + 1, 0), 0)}
        if looks:
            radius = jnp.where(seen, jnp.where(scenery.kind == PLANE, np.inf, norm(half)), 0)
            shapes |= looks["shapes"] | {"center": solids.center, "radius": radius}
        lighting = {name: own for name, own in looks.items() if name != "shapes"}
        shapes, parts, lighting = jax.tree.map(in_lanes, (shapes, geometry["shapes"], lighting))
        geometry = jax.tree.map(lambda x: x[:, None, None], geometry) | {"shapes": parts}  # Lanes share the heights.
        places = np.indices((side, side), dtype).transpose(1, 2, 0) - axis_pixel(lens, width, height).astype(dtype)
        lane = {
            "start": pitch[:, None, None] * places,
            "stride": in_lanes(side * pitch),
            "pitch": in_lanes(pitch.max(-1)),
        }
        lights = (shot.beams, shot.shadows) if looks else ((), False)
        own = Pass(shot.collision, lens.orthographic_height > 0, rows, columns, *lights)
        pixels = kernel_of(draw, scenery, own)(
            shapes, lane, pixels, geometry, lighting, batch_ndim=3, backend=shot.backend
        )[2]

    def as_image(lanes: Array) -> Array:
        whole = jnp.moveaxis(lanes, (1, 2), (2, 4)).reshape(count, rows * side, columns * side, *lanes.shape[5:])
        return whole[:, :height, :width]

    found = jax.tree.map(as_image, pixels)
    return found | {"depth": jnp.where(found["depth"] < NEVER, found["depth"], np.inf)} if "depth" in found else found


def _half_extents(scenery: Scenery, size: Array) -> Array:
    """Of a box around each shape."""
    kind = scenery.kind[:, None]
    rounded = size[..., np.array([0, 0, 1])] + size[..., :1] * (np.isin(kind, (SPHERE, CAPSULE)) & (np.arange(3) == 2))
    half = jnp.where(np.isin(kind, ROUND), rounded, size)
    return jnp.maximum(half, (scenery.drawn_size * (0, 0, 1) * (kind == HEIGHTFIELD)).astype(size.dtype))


def _covered(shot: Shot, solids: Solid, half: Array, pitch: Array) -> tuple[Array, Array]:
    """The first and the last row and column of the pixels that the box around each shape may cover."""
    kind, size, lens, width, height = shot.scenery.kind[:, None], solids.size, shot.lens, shot.width, shot.height
    corners = solids.center[..., None, :] + vecmat(_CORNERS * half[..., None, :], solids.axes[..., None, :, :])
    depth, sides = -corners[..., 2:], np.array([height, width], size.dtype)
    is_parallel = lens.orthographic_height > 0
    places = corners[..., 1::-1] * np.array([-1, 1], size.dtype) / pitch[:, None, None]
    places = places if is_parallel else places / jnp.maximum(depth, _NEAR)
    places = jnp.clip(places + axis_pixel(lens, width, height).astype(size.dtype), -1, sides)
    everywhere, behind = (kind == PLANE) | (depth.min(-2) < _NEAR), (kind != PLANE) & ~(depth.max(-2) > 0)
    first = jnp.where(everywhere, 0, jnp.maximum(jnp.ceil(places.min(-2) - 0.01), 0))
    last = jnp.where(everywhere, sides - 1, jnp.minimum(jnp.floor(places.max(-2) + 0.01), sides - 1))
    return first.astype(np.int32), jnp.where(behind | ~(last >= first), -1, last).astype(np.int32)
