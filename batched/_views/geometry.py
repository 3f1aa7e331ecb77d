"""The geometry that can differ by world: bodies' variants, and writable heights."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import Property, Write, expand
from jointwise._model import Variants, in_units
from jointwise._schema import NO_PART, Changes

from .batch import Batch, batch_of


def own_geometry(worlds: Batch) -> Changes:
    """Those of the state's arrays, for a kernel that takes no others. `part` covers the visual shapes too."""
    data = worlds._data
    found: Changes = {"shapes": {"part": of_all_shapes(worlds, "part")} if "part" in data.shapes else {}}
    return found | ({"terrain": dict(data.terrain)} if "terrain" in data else {})


def of_all_shapes(worlds: Batch, name: str) -> Array:
    groups = [worlds._data[group][name] for group in ("shapes", "visuals") if group in worlds._data]
    return jnp.concatenate(groups, len(batch_of(worlds)))


def to_all_shapes(worlds: Batch, arrays: dict[str, Array]) -> Changes:
    """The inverse."""
    solids, axis = len(worlds._topology.layout.shape_body), len(batch_of(worlds))
    if "visuals" not in worlds._data:
        return {"shapes": arrays}
    halves = {name: jnp.split(whole, [solids], axis) for name, whole in arrays.items()}
    return {group: {name: own[i] for name, own in halves.items()} for i, group in enumerate(("shapes", "visuals"))}


def shapes_of_variants(worlds: Batch, variants: Variants, written: Array) -> Changes:
    """For the bodies whose `variant` has been `written`."""
    bodies = variants.shape_body
    part = jnp.asarray(variants.parts)[variants.first_part + worlds._data.bodies.variant[..., bodies]]
    changed, reached = {"part": part}, written[..., bodies] & (part != NO_PART)
    for name, values in variants.values.items():
        if name in worlds._data.shapes:
            old = of_all_shapes(worlds, name)
            new = jnp.asarray(values, old.dtype)[part]
            changed[name] = jnp.where(expand(reached & variants.differs[name], old.ndim), new, old)
    return to_all_shapes(worlds, changed)


def read_heights(worlds: Batch, shape: int, size: Array) -> Array:
    scenery = worlds._topology.scenery
    mesh, first = scenery.meshes[shape], scenery.first_height[shape]
    assert mesh
    grid = mesh.points.shape[:2]
    if first < 0:
        return mesh.tables["heights"].reshape(grid).astype(size.dtype) * size[..., 2, None, None]
    own = worlds._data.terrain.heights[..., first : first + grid[0] * grid[1]]
    return own.reshape(*batch_of(worlds), *grid) * size[..., 2, None, None]


def checked_heights(worlds: Batch, shape: int, write: Write, given: Any) -> tuple[Array, Array]:
    """As `in_units` gives them."""
    mesh = worlds._topology.scenery.meshes[shape]
    assert mesh
    heights = write.value(Property("heights", np.broadcast_to(0.0, mesh.points.shape[:2]), "m", ""), given)
    return in_units(jnp, jnp.asarray(heights, worlds._data.world.gravity.dtype))


def with_heights(worlds: Batch, shape: int, write: Write, units: Array) -> Changes:
    every, first = worlds._data.terrain.heights, worlds._topology.scenery.first_height[shape]
    own = (..., slice(first, first + units.shape[-1]))
    return {"terrain": {"heights": every.at[own].set(jnp.where(write.applies[..., None], units, every[own]))}}
