"""The acceleration of each site, from its velocity before and after a physics step."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import STATIC
from jointwise.fuse import Table, each
from jointwise.spatial import cross, rotate


class Accelerometers:
    """Make it before the step, and `record` after."""

    def __init__(self, site_body: np.ndarray, data: Table) -> None:
        self._body_of, self._data = Table.constant(site_body), data
        self._before = Table.empty(len(site_body), Table.field(3))

        def start(s: Array) -> None:
            self._before[s] = self._velocity(s)

        each(len(site_body), start, parallel=True)

    def record(self, h: Array) -> None:
        def record_one(s: Array) -> None:
            self._data.sites.acceleration[s] = (self._velocity(s) - self._before[s]) / h

        each(len(self._before), record_one, parallel=True)

    def _velocity(self, s: Array) -> Array:
        body = self._data.bodies[self._body_of[s]]
        arm = rotate(body.rotation, self._data.sites.local_position[s])
        return jnp.where(body.type == STATIC, 0, body.linear_velocity + cross(body.angular_velocity, arm))
