"""The view of tendons."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.joints import DEGREE

from .batch import W
from .kinematics import measure_joints
from .selection import Selection


class Tendons(Selection[W]):
    """The view of tendons."""

    _group = "tendons"

    @property
    def length(self) -> Array:
        """With the joints where they now are."""
        q, coefficients = self._of_terms("position"), self._coefficients
        return self.offset + self._read(sum(coefficients[..., n] * q ** (n + 1) for n in range(DEGREE)).sum(-1))  # type: ignore[union-attr]

    @property
    def velocity(self) -> Array:
        """How fast the length grows."""
        q, coefficients = self._of_terms("position"), self._coefficients
        slopes = sum((n + 1) * coefficients[..., n] * q**n for n in range(DEGREE))
        return self._read((slopes * self._of_terms("velocity")).sum(-1))

    @property
    def force(self) -> Array:
        """Towards a greater length in the last physics step: limits, spring, friction and actuators together."""
        return self._read(self._stored("force"))

    @property
    def _coefficients(self) -> np.ndarray:
        return self._worlds._topology.layout.terms.coefficients.astype(self._worlds._data.world.gravity.dtype)

    def _of_terms(self, name: str) -> Array:
        terms = self._worlds._topology.layout.terms
        return jnp.asarray(measure_joints(self._worlds)[name])[..., terms.joint, terms.axis]
