"""Sensors that probe the shapes: rangefinders, and the distance between two shapes or bodies."""

import itertools
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._solver import Layout, Targets, is_there, kernel_of
from jointwise._views import run_kernel
from jointwise.collision import HEIGHTFIELD, MESH, nearest_points
from jointwise.fuse import Table, each, when
from jointwise.spatial import direction, rotate

from .contacts import chosen_data
from .kind import Kind
from .rays import cast_at, sensed_shapes
from .readings import IDENTITY, ZERO, Readings

RAY_DATA = ("dist", "dir", "origin", "point", "normal", "depth")


def _rangefinder(
    readings: Readings,
    site: Any = None,
    data: Any = "dist",
    refname: str | None = None,
    refpos: Any = ZERO,
    refquat: Any = IDENTITY,
    focal: Any = None,
    resolution: Any = None,
) -> Array:
    """Along a site's Z, or through each pixel of a camera. It passes through its own body."""
    if site is not None:
        sites, ways = readings.sites[list(site)], readings.constant([[0.0, 0, 1]] * len(site))
        origin, heading = sites.position, rotate(sites.rotation, ways)
        own = readings.topology.layout.site_body[[readings.sites.index(name) for name in site]]
    elif focal is None or resolution is None:
        raise TypeError("it needs a `site`, or else a camera's `focal` lengths and `resolution`")
    else:
        x, y = np.meshgrid(*((np.arange(n) + 0.5 - n / 2) / f for n, f in zip(resolution, focal, strict=True)))
        frame = readings.frame("xbody", refname, refpos, refquat)
        pixels = np.stack([x, -y, -1 + 0 * x], -1).reshape(-1, 3)
        ways = readings.constant(pixels / np.linalg.norm(pixels, axis=1, keepdims=True))
        heading, own = rotate(frame.rotation[..., None, :], ways), np.array([-1 if frame.body is None else frame.body])
        origin = jnp.broadcast_to(frame.position[..., None, :], heading.shape)
    rays = cast_at(readings.worlds, sensed_shapes(readings.worlds), origin, heading, own)
    distance = rays["dist"][..., None]
    found = {"dir": heading, "point": origin + heading * distance, "normal": rays["normal"]}
    found = {name: jnp.where(distance < 0, 0, value) for name, value in found.items()}
    found |= {
        "dist": distance,
        "origin": origin,
        "depth": jnp.where(distance < 0, -1, distance * jnp.abs(ways[..., 2:])),
    }
    return jnp.concatenate([found[name] for name in chosen_data(data, RAY_DATA)], -1).reshape(*origin.shape[:-2], -1)


def _nearest(
    part: str,
    readings: Readings,
    geom1: str | None = None,
    geom2: str | None = None,
    body1: str | None = None,
    body2: str | None = None,
    cutoff: float = 0,
) -> Array:
    """Beyond `cutoff`, the distance is the cutoff and the vectors are zero."""
    layout = readings.topology.layout

    def shapes(geom: str | None, body: str | None) -> list[int]:
        if (geom is None) == (body is None):
            raise TypeError("each side needs either a geom or a body")
        own = (
            [readings.shapes.index(geom)]
            if geom
            else np.flatnonzero(layout.shape_body == readings.bodies.index(body or ""))
        )
        if max(own, default=-1) >= len(layout.shape_kind) or np.isin(layout.shape_kind[own], (MESH, HEIGHTFIELD)).any():
            raise ValueError("distances to meshes, heightfields and visual shapes are not found. Use a rangefinder")
        return list(map(int, own))

    pairs = tuple(itertools.product(shapes(geom1, body1), shapes(geom2, body2)))
    found = {"distance": readings.constant(cutoff), "fromto": readings.constant(np.zeros((2, 3)))}
    kernel = kernel_of(_measure, readings.topology.convex_layout, pairs)
    found = run_kernel(readings.worlds, kernel, found)[1] if pairs else found
    start, end = jnp.unstack(found["fromto"], axis=-2)
    if part == "distance":
        return jnp.maximum(found["distance"], -cutoff) if cutoff else found["distance"]
    return direction(end - start, 0 * start)[0] if part == "normal" else jnp.concatenate([start, end], -1)


def _measure(layout: Layout, pairs: tuple[tuple[int, int], ...], data: Table, found: Table) -> None:
    solids = Targets(layout, data, np.unique(pairs)).solids
    assets, listed = layout.assets(data), Table.constant(np.array(pairs))

    def measure(i: Array) -> None:
        a, b = listed[i]
        distance, points = nearest_points(assets, a, b, solids[a], solids[b], found.distance[()])
        is_nearer = (distance < found.distance[()]) & is_there(data, a) & is_there(data, b)
        when(is_nearer, lambda: found.__setitem__((), {"distance": distance, "fromto": points}))

    each(len(pairs), measure)


KINDS = {
    "rangefinder": Kind(_rangefinder, listed="site"),
    **{part: Kind(partial(_nearest, part), cutoff="option") for part in ("distance", "normal", "fromto")},
}
