"""The view of actuators."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import Property, Write
from jointwise.joints import ACTUATOR_KINDS

from .batch import W
from .joints import Joints
from .selection import Selection
from .tendons import tendon_motion


class Actuators(Selection[W]):
    """The view of actuators. Write their `control` before a step."""

    _group = "actuators"

    @property
    def joint(self) -> Array:
        """The number of the joint that it drives, or -1."""
        return self._read(self._constant(np.array(self._worlds._topology.actuator_joint, np.int32)))

    @property
    def force(self) -> Array:
        """In the last physics step, before `gear`."""
        return self._read(self._stored("force"))

    @property
    def length(self) -> Array:
        """The coordinate of what it drives, times `gear`. It is what a position servo sees."""
        return self._read(self._motion()[..., 0])

    @property
    def velocity(self) -> Array:
        """How fast the length grows."""
        return self._read(self._motion()[..., 1])

    def _motion(self) -> Array:
        worlds = self._worlds
        every, found = worlds._topology.layout.transmissions, jnp.zeros_like(self._stored("force_range"))
        if (on_joint := every.joint >= 0).any():
            joints, numbers = Joints(worlds), np.array(worlds._topology.actuator_joint)
            own = jnp.stack(
                [joints.position[..., numbers] + every.reference.astype(found.dtype), joints.velocity[..., numbers]], -1
            )
            found = jnp.where(on_joint[:, None], own, found)
        if (on_tendon := every.tendon >= 0).any():
            own = jnp.stack([tendon_motion(worlds, name) for name in ("position", "velocity")], -1)[
                ..., every.tendon, :
            ]
            found = jnp.where(on_tendon[:, None], own, found)
        return found * self._stored("gear")[..., None]

    def _stored(self, name: str) -> Array:
        every = self._worlds._topology.layout.transmissions
        fixed = {"dynamics": every.dynamics, "early_activation": every.early, "interpolation": every.interpolation}
        fixed["max_delay"] = every.samples * self._worlds._topology.dt / self._worlds._topology.substeps
        return self._constant(fixed[name]) if name in fixed else super()._stored(name)

    def _value(self, write: Write, row: Property, given: Any) -> Any:
        value, kinds = write.value(row, given), self._worlds._topology.layout.actuator_kinds
        if row.name == "kind":
            lacking = [value == number for number, kind in enumerate(ACTUATOR_KINDS) if kind not in kinds]
            write.forbid(
                sum(lacking, 0 * value) > 0,
                f"can only be one of {', '.join(kinds)}. Others need a scene that uses them",
            )
        return value
