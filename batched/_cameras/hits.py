"""Where each pixel's ray first meets a shape, in every world, and the derivative of its depth."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jointwise._schema import Changes
from jointwise._views import own_geometry, state_of
from jointwise._worlds import Worlds
from jointwise.collision import Solid, on_resized
from jointwise.fuse import on_each_device
from jointwise.spatial import Pose, axes_of, dot, matmul, matvec, vecmat

from .raster import Shot, axis_pixel, pitch_of, rasterize, worlds_at_once

_GRAZING = 1e-3  # The least cosine between a ray and a normal that a derivative divides by.


class View(NamedTuple):
    """The arrays that an image depends on, as the worlds hold them."""

    bodies: dict[str, Array]
    shapes: list[dict[str, Array]]  # Those that may collide, and then the visual ones.
    eye: Array
    axes: Array
    fovy: Array
    geometry: Changes
    looks: dict[str, Any]  # Empty, unless colour is wanted.


def rays(shot: Shot, axes: Array, fovy: Array) -> tuple[Array, Array]:
    """(worlds, height, width, 3) in world axes: each pixel's start from the eye, and its way to one metre of depth."""
    down, across = jnp.unstack(pitch_of(shot.lens, fovy, shot.height)[..., None, None, None, :], axis=-1)
    row, column = axis_pixel(shot.lens, shot.width, shot.height).tolist()
    xs, ys = np.arange(shot.width, dtype=axes.dtype) - column, np.arange(shot.height, dtype=axes.dtype) - row
    right, up, back = (axis[..., None, None, :] for axis in jnp.unstack(axes, axis=-2))
    aside = across * xs[:, None] * right - down * ys[:, None, None] * up
    return (aside, 0 * aside - back) if shot.lens.orthographic_height else (jnp.zeros_like(aside), aside - back)


def by_pixel(values: Array, shape: Array) -> Array:
    """From (worlds, shapes, n) to (worlds, height, width, n). A miss takes the first shape's."""
    numbers = jnp.maximum(shape, 0).reshape(*shape.shape[:-2], -1, 1)
    return jnp.take_along_axis(values, numbers, -2, "promise_in_bounds").reshape(*shape.shape, -1)


def view_of(worlds: Worlds, number: int) -> View:
    data, camera = state_of(worlds), worlds.cameras[number]
    groups = [data[group] for group in ("shapes", "visuals") if group in data]
    return View(
        {name: data.bodies[name] for name in ("position", "rotation", "enabled")},
        [{name: group[name] for name in ("position", "rotation", "size", "color")} for group in groups],
        camera.world_position,
        axes_of(camera.world_rotation),
        camera.fovy,
        own_geometry(worlds),
        {},
    )


def _placed(shot: Shot, view: View) -> tuple[Solid, Array]:
    """Each shape in world axes, with its centre relative to the eye, and whether it can be seen."""
    shapes, eye = jax.tree.map(lambda *parts: jnp.concatenate(parts, -2), *view.shapes), view.eye[..., None, :]
    position, rotation = (view.bodies[name][..., shot.scenery.body, :] for name in ("position", "rotation"))
    center, rotation = Pose(position - eye, rotation).carrying(shapes["position"], shapes["rotation"])
    size, is_there = shot.scenery.as_drawn(shot.collision, shapes["size"], view.geometry)
    seen = view.bodies["enabled"][..., shot.scenery.body] & (shot.collision | (shapes["color"][..., 3] > 0))
    return Solid(center, axes_of(rotation), size), seen & is_there


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def hits(shot: Shot, normals: bool, view: View) -> dict[str, Array]:
    return drawn(shot, ("depth", "shape", *["normal"] * normals), view)


def drawn(shot: Shot, fields: tuple[str, ...], view: View) -> dict[str, Array]:
    """These have no derivatives."""
    draw = _drawing(shot, fields)
    return on_each_device(draw, shot.mesh)(view) if shot.mesh else draw(view)


@hits.defjvp
def _derivative(shot: Shot, normals: bool, primals: tuple[View], tangents: tuple[View]) -> tuple[Any, Any]:
    """The point that a pixel sees is taken as fixed to its shape, and the surface there as flat."""
    found = hits(shot, True, lax.stop_gradient(primals[0]))
    shape, normal, hit = found["shape"], found["normal"], found["shape"] >= 0

    def depth(view: View) -> Array:
        (start, heading), solids = rays(shot, view.axes, view.fovy), _placed(shot, view)[0]
        center, size = by_pixel(solids.center, shape) - start, by_pixel(solids.size, shape)
        axes = by_pixel(solids.axes.reshape(*solids.size.shape[:-1], 9), shape).reshape(*shape.shape, 3, 3)
        local = lax.stop_gradient(matvec(axes, heading * jnp.where(hit, found["depth"], 0)[..., None] - center))
        point = center + vecmat(on_resized(jnp.asarray(shot.scenery.kind)[shape], local, size), axes)
        return jnp.where(hit, dot(normal, point) / jnp.minimum(dot(normal, heading), -_GRAZING), 0)

    slope = jax.jvp(depth, primals, tangents)[1] if len(shot.scenery.kind) else jnp.zeros_like(found["depth"])
    slopes = {"depth": slope, "shape": np.zeros(shape.shape, jax.dtypes.float0), "normal": jnp.zeros_like(normal)}
    wanted = found.keys() - (set() if normals else {"normal"})
    return {name: found[name] for name in wanted}, {name: slopes[name] for name in wanted}


@lru_cache(maxsize=32)
def _drawing(shot: Shot, fields: tuple[str, ...]) -> Callable[[View], dict[str, Array]]:
    """It takes some worlds at a time, also under `vmap`, so that its memory does not grow with their number."""

    def draw_some(view: View) -> dict[str, Array]:
        solids, seen = _placed(shot, view)
        axes = matmul(solids.axes, view.axes[:, None].mT)
        in_camera = Solid(matvec(view.axes[:, None], solids.center), axes, solids.size)
        found = rasterize(shot, fields, in_camera, seen, view.geometry, view.fovy, view.looks)
        return found | {"normal": vecmat(found["normal"], view.axes[:, None, None])} if "normal" in fields else found

    @custom_vmap
    def draw(view: View) -> dict[str, Array]:
        batch = view.fovy.shape
        count = math.prod(batch)
        flat = jax.tree.map(lambda x: x.reshape(math.prod(batch), *x.shape[len(batch) :]), view)
        most = worlds_at_once(shot.width, shot.height)
        if count <= most:
            found = draw_some(flat)
        else:
            size = next((size for size in range(most, most // 3, -1) if count % size == 0), most)
            numbers = np.minimum(np.arange(count + -count % size), count - 1).reshape(-1, size)
            found = lax.map(lambda some: draw_some(jax.tree.map(lambda x: x[some], flat)), numbers)
            found = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], found)
        return jax.tree.map(lambda x: x.reshape(*batch, *x.shape[1:]), found)

    @draw.def_vmap
    def draw_more(count: int, batched: Any, view: View) -> tuple[Any, Any]:
        found = draw(
            jax.tree.map(lambda has, x: x if has else jnp.broadcast_to(x, (count, *x.shape)), batched[0], view)
        )
        return found, jax.tree.map(lambda _: True, found)

    return draw
