"""The accelerations of sites and bodies, from their velocities before and after a physics step."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import Array

from jointwise._schema import STATIC
from jointwise.fuse import Table, each
from jointwise.spatial import joined, rotate, shift_twist

from .layout import Layout


class Accelerometers:
    """Make it before the step, and `record` after. Bodies have theirs only if a sensor needs them."""

    def __init__(self, layout: Layout, data: Table) -> None:
        self._body_of, self._data = Table.constant(layout.site_body), data
        self._kinds: list[tuple[Table, Callable[[Array], Array]]] = []
        if len(layout.site_body):
            self._kinds.append((data.sites.acceleration, self._of_site))
        if layout.records_acceleration:
            self._kinds.append((data.bodies.acceleration, lambda b: self._twist(b, data.bodies.center_of_mass[b])))
            each(
                layout.bodies,
                lambda b: data.bodies.start_rotation.__setitem__(b, data.bodies.rotation[b]),
                parallel=True,
            )
        self._update(lambda _, velocity: velocity)  # Until `record`, the tables hold the velocities.

    def record(self, h: Array) -> None:
        self._update(lambda before, velocity: (velocity - before) / h)

    def _update(self, new: Callable[[Array, Array], Array]) -> None:
        def update(table: Table, velocity: Callable[[Array], Array], i: Array) -> None:
            table[i] = new(table[i], velocity(i))

        for table, velocity in self._kinds:
            each(len(table), partial(update, table, velocity), parallel=True)

    def _of_site(self, s: Array) -> Array:
        return self._twist(self._body_of[s], self._data.sites.local_position[s])[:3]

    def _twist(self, b: Array, local: Array) -> Array:
        body = self._data.bodies[b]
        twist = shift_twist(joined(body.linear_velocity, body.angular_velocity), rotate(body.rotation, local))
        return jnp.where(body.type == STATIC, 0, twist)
