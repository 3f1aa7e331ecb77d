"""The colour of each pixel in every world, and its derivative."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jointwise._views import state_of
from jointwise._worlds import Worlds
from jointwise.spatial import matvec

from .hits import View, by_pixel, drawn, hits, rays, view_of
from .raster import Shot
from .shading import shaded


def color_of(worlds: Worlds, number: int, shot: Shot) -> Array:
    view, camera, shapes = view_of(worlds, number), worlds.cameras[number], worlds.shapes
    looks: dict[str, Any] = {
        "shapes": {"tint": shapes.color[..., :3]},
        "camera": {name: getattr(camera, name) for name in ("ambient", "headlight", "background")},
    }
    if shot.textures:
        looks["shapes"] |= {"texture": shapes.texture, "texture_repeat": shapes.texture_repeat}
        looks["camera"] |= {"sky": camera.sky, "axes": view.axes}
    if shot.beams:
        axes, lights = view.axes[..., None, :, :], worlds.lights
        looks["lights"] = {
            "position": matvec(axes, lights.world_position - view.eye[..., None, :]),
            "direction": matvec(axes, lights.world_direction),
            "color": state_of(worlds).lights.color,
        }
    return _color(shot, view._replace(looks=looks))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _color(shot: Shot, view: View) -> Array:
    return drawn(shot, ("color",), view)["color"]


@_color.defjvp
def _derivative(shot: Shot, primals: tuple[View], tangents: tuple[View]) -> tuple[Array, Array]:
    """Each pixel keeps its shape, its normal, its texel and its shadows."""
    fixed = lax.stop_gradient(primals[0])
    surface = drawn(shot, ("color", *["texel"] * shot.textures, *["lit"] * shot.shadows), fixed)
    primal = surface.pop("color")

    def in_one_world(camera: Any, lights: Any, points: Array, surface: Any) -> Array:
        own = [jax.tree.map(lambda x, i=i: x[i], lights) for i in range(len(shot.beams))]
        return jax.vmap(jax.vmap(partial(shaded, shot.beams, camera, own)))(points, surface)

    def color(view: View) -> Array:
        found, looks, axes = hits(shot, True, view._replace(looks={})), view.looks, view.axes[..., None, None, :, :]
        is_hit, (start, heading), shade = found["shape"][..., None] >= 0, rays(shot, view.axes, view.fovy), in_one_world
        plain = looks["camera"]["background"] * (looks["camera"].get("sky", jnp.int32(-1)) < 0)[..., None]
        if not len(shot.scenery.kind):
            return jnp.broadcast_to(plain[..., None, None, :], primal.shape)
        points = matvec(axes, start + heading * jnp.where(is_hit, found["depth"][..., None], 0))
        own = surface | {
            "normal": matvec(axes, found["normal"]),
            "albedo": by_pixel(looks["shapes"]["tint"], found["shape"]) * surface.get("texel", 1),
        }
        for _ in view.fovy.shape:
            shade = jax.vmap(shade)
        return jnp.where(is_hit, shade(looks["camera"], looks.get("lights"), points, own), plain[..., None, None, :])

    return primal, jax.jvp(color, primals, tangents)[1]
