"""`raycast`: the first shape along each ray. `height_scan`: the ground around a body."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import BYTE, NOT_NEGATIVE, THRESHOLD, Property, is_traced
from jointwise._model import FRAME
from jointwise._solver import Layout, Targets, kernel_of
from jointwise._views import NO_BODY, batch_of, run_kernel, selected, topology_of
from jointwise.fuse import Table, each
from jointwise.spatial import axes_of, norm, ratio
from jointwise.spatial import direction as unit_and_length

from .worlds import Worlds, require_worlds

_ARGUMENTS = (
    Property("origin", (0.0, 0.0, 0.0), "m", ""),
    Property("direction", (0.0, 0.0, 0.0), "", "", FRAME["axis"].rule),
    Property("max_distance", 0.0, "m", "", THRESHOLD),
    Property("masks", 0, "", "", BYTE),
)


_OFFSETS = Property("offsets", (0.0, 0.0), "m", "")


class RayHits(NamedTuple):
    """On a miss, `distance` is `max_distance`, `position` and `normal` are zero, and the numbers are `NO_BODY`."""

    hit: Array
    distance: Array
    position: Array
    normal: Array
    body: Array
    shape: Array


def raycast(
    worlds: Worlds, origin: Any, direction: Any, max_distance: Any = np.inf, *, masks: Any = 255, exclude: Any = ()
) -> RayHits:
    """Cast one ray or many in each world. A ray that starts inside a shape passes out of it unseen.

    `origin` and `direction` have shape (3,), (worlds, 3) or (worlds, rays, 3), and a world axis may have length 1.
    `max_distance` and `masks` have those shapes without the 3. A ray sees the bodies whose effective layers meet its
    `masks`, except those in `exclude`: anything that indexes `worlds.bodies`. A bad traced ray misses.
    """
    batch, given = batch_of(require_worlds(worlds)), (origin, direction, max_distance, masks)
    arrays = [_with_ray_axis(row, value, batch) for row, value in zip(_ARGUMENTS, given, strict=True)]
    counts = {array.shape[len(batch)] for array, _ in arrays}
    if len(counts - {1}) > 1:
        raise ValueError(f"`raycast` got {' and '.join(map(str, sorted(counts - {1})))} rays. Give as many of each.")
    shape = (*batch, next(iter(counts - {1}), 1))
    rays = {
        row.name: jnp.broadcast_to(jnp.asarray(array, float), (*shape, *row.shape)).astype(worlds.gravity.dtype)
        for row, (array, _) in zip(_ARGUMENTS, arrays, strict=True)
    }
    excluded = selected(worlds.bodies[() if exclude is None else exclude])
    hits = _cast(worlds, rays, jnp.broadcast_to(excluded, (*batch, len(worlds.bodies))))
    return hits if any(many for _, many in arrays) else jax.tree.map(lambda x: x.squeeze(len(batch)), hits)


def height_scan(worlds: Worlds, body: Any, offsets: Any, *, above: float = 1, below: float = 10) -> Array:
    """The ground's Z at some points around a body, with shape (worlds, points).

    `offsets` are (points, 2) or (worlds, points, 2): ahead and to the left, level, and turned as the body's X is. The
    ground is any other static or kinematic body, from `above` the body to `below` it, which stands for none.
    """
    chosen, batch = require_worlds(worlds).bodies[body], batch_of(worlds)
    if chosen.position.shape != (*batch, 3):
        raise ValueError("`height_scan` needs one body, not several.")
    level = _OFFSETS.as_array("`height_scan`", offsets)
    if level.ndim < 2 or level.shape[-1] != 2 or level.shape[:-2] not in ((), batch):
        raise ValueError(
            f"`height_scan`: `offsets` must have shape (points, 2) or (worlds, points, 2), not {level.shape}."
        )
    if not is_traced(level) and not (valid := _OFFSETS.valid(level)).all():
        raise _OFFSETS.refusal("`height_scan`", level[~valid][0])
    above, below = (
        Property(name, 0.0, "m", "", NOT_NEGATIVE).checked("`height_scan`", value).item()
        for name, value in (("above", above), ("below", below))
    )
    ahead = unit_and_length(axes_of(chosen.rotation)[..., :1, :2], np.array([1, 0], np.float32))[0]
    turned = level[..., :1] * ahead + level[..., 1:] * ahead[..., ::-1] * np.array([-1, 1], np.float32)
    origin = chosen.position[..., None, :] + jnp.concatenate([turned, jnp.full_like(turned[..., :1], above)], -1)
    origin = origin.astype(worlds.gravity.dtype)
    rays = {
        "origin": origin,
        "direction": jnp.zeros_like(origin).at[..., 2].set(-1),
        "max_distance": jnp.full_like(origin[..., 2], above + below),
        "masks": jnp.full_like(origin[..., 2], 255),
    }
    return origin[..., 2] - _cast(worlds, rays, worlds.bodies.is_dynamic | selected(chosen)).distance


def _with_ray_axis(row: Property, value: Any, batch: tuple[int, ...]) -> tuple[Any, bool]:
    """The value with shape (*worlds, rays, ...), where any axis may have length 1, and whether it came with rays."""
    array = row.as_array("`raycast`", value)
    leading = array.shape[: max(array.ndim - len(row.shape), 0)]
    fits = array.shape[len(leading) :] == row.shape and len(leading) in (0, len(batch), len(batch) + 1)
    if not fits or any(size not in (1, wanted) for size, wanted in zip(leading, batch, strict=False)):
        many = ", ".join(map(str, (*batch, "rays", *row.shape)))
        shapes = ", ".join(map(str, dict.fromkeys([row.shape, (*batch, *row.shape)])))
        raise ValueError(f"`raycast`: `{row.name}` must have shape {shapes} or ({many}), not {array.shape}.")
    if not is_traced(array) and not (valid := row.valid(array)).all():
        raise row.refusal("`raycast`", array[~valid][0])
    return array.reshape(*leading, *[1] * (len(batch) + 1 - len(leading)), *row.shape), len(leading) > len(batch)


@jax.jit
def _cast(worlds: Worlds, rays: dict[str, Array], excluded: Array) -> RayHits:
    layout, valid = topology_of(worlds).layout, True
    for row in _ARGUMENTS:
        valid &= row.valid(rays[row.name])
    origin, heading = (jnp.where(valid[..., None], rays[name], 1) for name in ("origin", "direction"))  # type: ignore[index]
    heading = heading / jnp.abs(heading).max(-1, keepdims=True)
    heading = heading * ratio(1, norm(heading))[..., None]
    masks = jnp.where(valid, rays["masks"], 0).astype(np.int32)
    found = {"distance": rays["max_distance"], "normal": jnp.zeros_like(origin), "shape": jnp.full_like(masks, NO_BODY)}
    if layout.shape_solid.any() and masks.size:
        found = run_kernel(worlds, kernel_of(_cast_in_one_world, layout), (origin, heading, masks), excluded, found)[-1]
    hit = found["shape"] != NO_BODY
    position = jnp.where(hit[..., None], origin + heading * jnp.where(hit, found["distance"], 0)[..., None], 0)
    body = jnp.asarray(np.append(layout.shape_body, NO_BODY), np.int32)[found["shape"]]
    return RayHits(hit, found["distance"], position, found["normal"], body, found["shape"])


def _cast_in_one_world(layout: Layout, data: Table, rays: Table, excluded: Table, found: Table) -> None:
    targets = Targets(layout, data)

    def cast(i: Array) -> None:
        origin, heading, masks = rays[i]

        def allowed(shape: Array) -> Array:
            return (targets.filters[shape][0] & masks != 0) & ~excluded[targets.body_of[shape]]

        found[i] = targets.cast(origin, heading, found.distance[i], allowed)._asdict()

    each(len(rays), cast, parallel=True)
