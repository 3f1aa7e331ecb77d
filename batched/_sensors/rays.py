"""Rays that meet what a camera would see, as MuJoCo's do: visual shapes too, true faces, and a solid from inside."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._model import Scenery, assets_of
from jointwise._schema import PROPERTIES
from jointwise._solver import kernel_of
from jointwise._views import Batch, Bodies, Shapes, batch_of, mesh_of, own_geometry, topology_of
from jointwise.collision import MESH, NEVER, PLANE, enter_drawn, entries
from jointwise.fuse import Table, each, when
from jointwise.spatial import Pose, axes_of, matvec, norm, vecmat


def sensed_shapes(worlds: Batch) -> np.ndarray:
    """For each shape, whether such rays meet it."""
    constants = dict(topology_of(worlds).shape_constants)
    sensed = np.array(PROPERTIES["shapes"]["sensed"].choices)[np.array(constants["sensed"], int)]
    return np.where(sensed == "if opaque", np.reshape(constants["color"], (-1, 4))[:, 3] > 0, sensed == "always")


def cast_at(worlds: Batch, seen: np.ndarray, origin: Array, heading: Array, own: np.ndarray) -> dict[str, Array]:
    """Rays of unit length, each of which passes through its `own` body. A miss has -1 as its "dist" and "shape"."""
    topology, miss = topology_of(worlds), jnp.full_like(heading[..., 0], -1)
    rays = {"origin": origin, "dir": heading, "own": jnp.broadcast_to(own.astype(np.int32), miss.shape)}
    found = {"dist": miss, "normal": 0 * heading, "shape": miss.astype(np.int32)}
    if not (seen := seen & ((topology.scenery.body != own[0]) | (own != own[0]).any())).any():
        return found
    shapes, bodies, holder = Shapes(worlds), Bodies(worlds), topology.scenery.body
    body, geometry = Pose(bodies.position[..., holder, :], bodies.rotation[..., holder, :]), own_geometry(worlds)
    size, is_there = topology.scenery.as_drawn(False, shapes.size, geometry)
    is_there = is_there & bodies.enabled[..., holder]
    center, rotation = body.carrying(shapes.position, shapes.rotation)
    solids = {"center": center, "size": size, "axes": axes_of(rotation), "enabled": is_there}
    kernel = kernel_of(_cast, topology.scenery, tuple(seen.tolist()))
    return kernel(
        solids, rays, found, geometry, batch_ndim=len(batch_of(worlds)), backend=topology.backend, mesh=mesh_of(worlds)
    )[2]


def _cast(scenery: Scenery, seen: tuple[bool, ...], solids: Table, rays: Table, found: Table, geometry: Table) -> None:
    assets = assets_of(scenery, False, np.array(seen), geometry)
    constants = Table.constant((scenery.body, scenery.drawn_size))

    def from_outside(kind: int, enter: Callable, s: Array, origin: Array, heading: Array) -> tuple[Array, ...]:
        return enter_drawn(assets, kind, enter, s, origin, heading, solids.size[s], constants[s][1])

    def try_shape(kind: int, enter: Callable, i: Array, s: Array) -> None:
        solid, ray, hit = solids[s], rays[i], partial(from_outside, kind, enter, s)
        origin, heading = matvec(solid["axes"], ray["origin"] - solid["center"]), matvec(solid["axes"], ray["dir"])
        distance, normal, inside = hit(origin, heading)

        def leave(_: object) -> tuple[Array, Array]:
            """That is where a ray that comes the other way enters."""
            beyond = 2 * (norm(origin) + solid["size"].sum() + constants[s][1][2])
            back, outward = hit(origin + heading * beyond, -heading)[:2]
            return beyond - back, outward

        distance, normal = when(kind not in (PLANE, MESH) and inside, leave, (distance, normal))
        nearest = found.dist[i]
        wins = (distance >= 0) & (distance < NEVER) & ((nearest < 0) | (distance < nearest))
        when(
            wins, lambda: found.__setitem__(i, {"dist": distance, "normal": vecmat(normal, solid["axes"]), "shape": s})
        )

    def cast(i: Array) -> None:
        def visit(kind: int, enter: Callable, s: Array) -> None:
            when(solids.enabled[s] & (constants[s][0] != rays.own[i]), partial(try_shape, kind, enter, i, s))

        for own, enter in entries(assets, np.flatnonzero(seen)):
            each(own, partial(visit, assets.kinds[own[0]], enter))

    each(len(rays), cast, parallel=True)
