"""The colour of each pixel, by Lambert's law."""

import jax.numpy as jnp
from jax import Array

from jointwise._views import topology_of
from jointwise._worlds import Worlds
from jointwise.spatial import axes_of, direction, dot

from .hits import Shot, by_pixel, rays


def shaded(worlds: Worlds, number: int, shot: Shot, depth: Array, shape: Array, normal: Array) -> Array:
    camera, hit = worlds.cameras[number], (shape >= 0)[..., None]
    axes = axes_of(camera.world_rotation)

    def everywhere(vector: Array) -> Array:
        return vector[..., None, None, :]

    def lit(color: Array, towards: Array) -> Array:
        return everywhere(color) * jnp.maximum(dot(normal, towards), 0)[..., None]

    light = everywhere(camera.ambient) + lit(camera.headlight, everywhere(axes[..., 2, :]))
    for lamp, mount in zip(worlds.lights, topology_of(worlds).light_mounts, strict=True):
        if mount.directional:
            light += lit(lamp.color, -everywhere(lamp.world_direction))
        else:
            start, heading = rays(shot, axes, camera.fovy)
            reached = start + heading * jnp.where(hit, depth[..., None], 0)
            light += lit(
                lamp.color, direction(everywhere(lamp.world_position - camera.world_position) - reached, normal)[0]
            )
    own = by_pixel(worlds.shapes.color[..., :3], shape) if len(worlds.shapes) else 0
    return jnp.where(hit, jnp.minimum(own * light, 1), everywhere(camera.background))
