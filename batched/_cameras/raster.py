"""The kernel that draws shapes into a depth buffer. Each shape meets only the rays of the rectangle that it covers.

An image is cut into square blocks of pixels. Each of the kernel's lanes has one place in every block, so neighbouring
lanes have neighbouring rays of one world, and take the same way through a mesh.
"""

import itertools
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._devices import default_device
from jointwise._model import Lens, Scenery, assets_of
from jointwise._schema import Changes
from jointwise._solver import kernel_of
from jointwise.collision import (
    CAPSULE,
    HEIGHTFIELD,
    NEVER,
    PLANE,
    ROUND,
    SPHERE,
    Solid,
    enter_drawn,
    entries,
)
from jointwise.fuse import Table, each, when
from jointwise.spatial import matvec, vecmat

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32)
_NEAR = 1e-4  # m. A shape that has a corner nearer than this may cover the whole image.
_MOST_BLOCKS = 16_384  # Which bounds a lane's scratch.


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
    scenery: Scenery,
    collision: bool,
    width: int,
    height: int,
    backend: str,
    lens: Lens,
    solids: Solid,
    seen: Array,
    geometry: Changes,
    fovy: Array,
    normals: bool,
) -> dict[str, Array]:
    """The solids are in the camera's axes, and so are the normals."""
    count, side, dtype = len(fovy), _block(width, height), fovy.dtype
    rows, columns, pitch = -(-height // side), -(-width // side), pitch_of(lens, fovy, height)
    pixels = {"depth": jnp.full((), NEVER, dtype), "shape": jnp.int32(-1)}
    pixels |= {"normal": jnp.zeros(3, dtype)} if normals else {}
    pixels = jax.tree.map(lambda x: jnp.broadcast_to(x, (count, side, side, rows, columns, *x.shape)), pixels)
    if scenery.shown(collision).any():
        first, last = (pixel // side for pixel in _covered(scenery, lens, solids, pitch, width, height))
        shapes = {"origin": -matvec(solids.axes, solids.center), "axes": solids.axes, "size": solids.size}
        shapes |= {"first": first, "blocks": jnp.where(seen[..., None], jnp.maximum(last - first + 1, 0), 0)}
        shapes, parts = jax.tree.map(
            lambda x: jnp.broadcast_to(x[:, None, None], (count, side, side, *x.shape[1:])),
            (shapes, geometry["shapes"]),
        )
        geometry = jax.tree.map(lambda x: x[:, None, None], geometry) | {"shapes": parts}  # Lanes share the heights.
        places = np.indices((side, side), dtype).transpose(1, 2, 0) - axis_pixel(lens, width, height).astype(dtype)
        lane = {"start": pitch[:, None, None] * places}
        lane["stride"] = jnp.broadcast_to(side * pitch[:, None, None], (count, side, side, 2))
        pixels = kernel_of(_draw, scenery, collision, lens.orthographic_height > 0, rows, columns)(
            shapes, lane, pixels, geometry, batch_ndim=3, backend=backend
        )[2]

    def as_image(lanes: Array) -> Array:
        whole = jnp.moveaxis(lanes, (1, 2), (2, 4)).reshape(count, rows * side, columns * side, *lanes.shape[5:])
        return whole[:, :height, :width]

    found = jax.tree.map(as_image, pixels)
    return found | {"depth": jnp.where(found["depth"] < NEVER, found["depth"], np.inf)}


def _covered(scenery: Scenery, lens: Lens, solids: Solid, pitch: Array, width: int, height: int) -> tuple[Array, Array]:
    """The first and the last row and column of the pixels that the box around each shape may cover."""
    kind, size = scenery.kind[:, None], solids.size
    rounded = size[..., np.array([0, 0, 1])] + size[..., :1] * (np.isin(kind, (SPHERE, CAPSULE)) & (np.arange(3) == 2))
    half = jnp.where(np.isin(kind, ROUND), rounded, size)
    half = jnp.maximum(half, (scenery.drawn_size * (0, 0, 1) * (kind == HEIGHTFIELD)).astype(size.dtype))
    corners = solids.center[..., None, :] + vecmat(_CORNERS * half[..., None, :], solids.axes[..., None, :, :])
    depth, sides = -corners[..., 2:], np.array([height, width], size.dtype)
    is_parallel, places = (
        lens.orthographic_height > 0,
        corners[..., 1::-1] * np.array([-1, 1], size.dtype) / pitch[:, None, None],
    )
    places = places if is_parallel else places / jnp.maximum(depth, _NEAR)
    places = jnp.clip(places + axis_pixel(lens, width, height).astype(size.dtype), -1, sides)
    everywhere, behind = (kind == PLANE) | (depth.min(-2) < _NEAR), (kind != PLANE) & ~(depth.max(-2) > 0)
    first = jnp.where(everywhere, 0, jnp.maximum(jnp.ceil(places.min(-2) - 0.01), 0))
    last = jnp.where(everywhere, sides - 1, jnp.minimum(jnp.floor(places.max(-2) + 0.01), sides - 1))
    return first.astype(np.int32), jnp.where(behind | ~(last >= first), -1, last).astype(np.int32)


def _draw(
    scenery: Scenery,
    collision: bool,
    is_parallel: bool,
    rows: int,
    columns: int,
    shapes: Table,
    lane: Table,
    pixels: Table,
    geometry: Table,
) -> None:
    assets, drawn_size = (
        assets_of(scenery, collision, scenery.shown(collision), geometry),
        Table.constant(scenery.drawn_size),
    )

    def draw_pixel(kind: int, enter: Callable, s: Array, row: Array, column: Array) -> None:
        shape = shapes[s]
        down, across = lane.start[()] + lane.stride[()] * jnp.stack([row, column]).astype(shape["size"].dtype)
        aside, ahead = matvec(shape["axes"][:, :2], jnp.stack([across, -down])), -shape["axes"][:, 2]
        origin, heading = (shape["origin"] + aside, ahead) if is_parallel else (shape["origin"], ahead + aside)
        depth, normal, _ = enter_drawn(assets, kind, enter, s, origin, heading, shape["size"], drawn_size[s])

        def keep() -> None:
            pixels.depth[row, column], pixels.shape[row, column] = depth, s
            if "normal" in pixels:
                pixels.normal[row, column] = vecmat(normal, shape["axes"])

        when((depth > 0) & (depth < pixels.depth[row, column]), keep)

    def draw_shape(kind: int, enter: Callable, s: Array) -> None:
        (top, left), (tall, wide) = shapes.first[s], shapes.blocks[s]

        def draw_row(i: Array) -> None:
            each(columns, lambda k: draw_pixel(kind, enter, s, top + i, left + k), limit=wide, parallel=True)

        each(rows, draw_row, limit=jnp.where(wide > 0, tall, 0))

    for own, enter in entries(assets, np.flatnonzero(scenery.shown(collision))):
        each(own, partial(draw_shape, assets.kinds[own[0]], enter))
