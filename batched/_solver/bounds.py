"""The boxes around bodies' shapes, in their own axes."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision import half_extents
from jointwise.fuse import Table, each
from jointwise.spatial import axes_of

from .layout import Layout


class Bounds(NamedTuple):
    lower: Array
    upper: Array


def find_bounds(layout: Layout, shapes: Table, bodies: np.ndarray) -> Table[Bounds]:
    """The table has a row for every body, and only those of `bodies` are filled."""
    bounds = Table.empty(layout.bodies, Bounds(Table.field(3), Table.field(3)))
    body_of, kind = Table.constant(layout.shape_body), Table.constant(layout.shape_kind)

    def start(b: Array) -> None:
        bounds[b] = Bounds(1e30, -1e30)  # type: ignore[arg-type]

    def include(s: Array) -> None:
        shape, (lower, upper) = shapes[s], bounds[body_of[s]]
        reach = half_extents(kind[s], axes_of(shape.rotation), shape.size) + shape.margin
        bounds[body_of[s]] = Bounds(
            jnp.minimum(lower, shape.position - reach), jnp.maximum(upper, shape.position + reach)
        )

    each(bodies, start)
    each(np.flatnonzero(np.isin(layout.shape_body, bodies) & layout.shape_solid), include)
    return bounds
