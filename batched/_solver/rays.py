"""Rays against one world's shapes, where its bodies now stand."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import STATIC
from jointwise.collision import Hit, Solid, effective_filter, filters_meet, first_hit
from jointwise.fuse import Table, each
from jointwise.spatial import axes_of, multiply, rotate

from .layout import Layout
from .materials import is_there


class Targets:
    """Some shapes, by default those that collide, placed once for any number of rays."""

    def __init__(self, layout: Layout, data: Table, shapes: np.ndarray | None = None) -> None:
        count, vector, index = len(layout.shape_body), Table.field(3), Table.field(dtype=int)
        self.body_of = Table.constant(layout.shape_body)
        self.solids = Table.empty(count, Solid(vector, Table.field(3, 3), vector))
        self.filters = Table.empty(count, (index, index))
        self._shapes, self._bodies = np.flatnonzero(layout.shape_solid) if shapes is None else shapes, data.bodies
        self._assets = layout.assets(data)

        def place(s: Array) -> None:
            shape, body = data.shapes[s], data.bodies[self.body_of[s]]
            center = body.position + rotate(body.rotation, shape.position)
            self.solids[s] = Solid(center, axes_of(multiply(body.rotation, shape.rotation)), shape.size)
            self.filters[s] = effective_filter(
                body.layers, body.masks, body.type == STATIC, body.enabled & is_there(data, s)
            )

        each(self._shapes, place, parallel=True)

    def met_by(self, b: Array) -> Callable[[Array], Array]:
        """Whether a shape is of another body, which this moving one collides with."""
        own = effective_filter(self._bodies.layers[b], self._bodies.masks[b], jnp.bool(False), jnp.bool(True))
        return lambda shape: filters_meet(own, self.filters[shape]) & (self.body_of[shape] != b)

    def cast(
        self, origin: Array, heading: Array, reach: Array, allowed: Callable[[Array], Array], from_inside: bool = False
    ) -> Hit:
        """`allowed` takes a shape's number."""
        return first_hit(
            self._assets, self._shapes, self.solids.__getitem__, allowed, origin, heading, reach, from_inside
        )
