"""The view of sites: frames on bodies, each with an inertial measurement unit."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jointwise._schema import SITE_SHAPES
from jointwise.spatial import conjugate, cross, multiply, rotate

from .batch import W, batch_of
from .selection import Selection


class Sites(Selection[W]):
    """The view of sites, which are frames on bodies."""

    _group = "sites"

    @property
    def body(self) -> Array:
        """The number of its body."""
        return self._read(self._constant(self._worlds._topology.layout.site_body))

    @property
    def position(self) -> Array:
        """In the world."""
        return self._of_body("position") + self._arm

    @property
    def rotation(self) -> Array:
        """From the site's axes to the world's."""
        return multiply(self._of_body("rotation"), self.local_rotation)

    @property
    def linear_velocity(self) -> Array:
        """In world axes."""
        return self._of_body("linear_velocity") + cross(self._of_body("angular_velocity"), self._arm)

    @property
    def gyro(self) -> Array:
        """The angular velocity, in the site's axes."""
        return rotate(conjugate(self.rotation), self._of_body("angular_velocity"))

    @property
    def accelerometer(self) -> Array:
        """The acceleration in the last physics step less gravity, in the site's axes. At rest it points up."""
        felt = self._stored("acceleration") - self._worlds._data.world.gravity[..., None, :]
        return rotate(conjugate(self.rotation), self._read(felt))

    def set(self, *, where: Any = None, **properties: Any) -> W:
        """Move sites on their bodies, by `local_position` and `local_rotation`."""
        for name in properties.keys() & {"position", "rotation"}:
            raise TypeError(f"A site's `{name}` follows its body. Set `local_{name}`, which is in the body's axes.")
        return super().set(where=where, **properties)

    def _stored(self, name: str) -> Array:
        if name not in ("shape", "size"):
            return super()._stored(name)
        zones = self._worlds._topology.site_zones
        return self._constant([SITE_SHAPES.index(shape) if name == "shape" else size for shape, size in zones])

    @property
    def _arm(self) -> Array:
        return rotate(self._of_body("rotation"), self.local_position)

    def _of_body(self, name: str) -> Array:
        worlds = self._worlds
        return self._read(jnp.take(worlds._data.bodies[name], worlds._topology.layout.site_body, len(batch_of(worlds))))
