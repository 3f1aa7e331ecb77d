"""The boxes around bodies' shapes, in their own axes."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision._geometry import BOX, CYLINDER
from jointwise.fuse import Table, each
from jointwise.spatial import axes_of, norm, vecmat

from .layout import Layout


class Bounds(NamedTuple):
    lower: Array
    upper: Array


def find_bounds(layout: Layout, shapes: Table, bodies: np.ndarray) -> Table[Bounds]:
    """The table has a row for every body, and only those of `bodies` are filled."""
    bounds = Table.empty(layout.bodies, Bounds(Table.field(3), Table.field(3)))
    body_of, is_box = Table.constant(layout.shape_body), Table.constant(layout.shape_kind == BOX)
    is_cylinder = Table.constant(layout.shape_kind == CYLINDER)

    def start(b: Array) -> None:
        bounds[b] = Bounds(1e30, -1e30)  # type: ignore[arg-type]

    def include(s: Array) -> None:
        shape, (lower, upper) = shapes[s], bounds[body_of[s]]
        spans, size = jnp.abs(axes_of(shape["rotation"])), shape["size"]
        radius = size[0] * jnp.where(is_cylinder[s], norm(spans[:2].T), 1)
        reach = jnp.where(is_box[s], vecmat(size, spans), radius + size[1] * spans[2]) + shape["margin"]
        bounds[body_of[s]] = Bounds(
            jnp.minimum(lower, shape["position"] - reach), jnp.maximum(upper, shape["position"] + reach)
        )

    each(bodies, start)
    each(np.flatnonzero(np.isin(layout.shape_body, bodies) & layout.shape_solid), include)
    return bounds
