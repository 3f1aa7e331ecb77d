"""The view of explicit contact pairs."""

from typing import Any

from jax import Array

from jointwise._checks import Property, Write

from .batch import W
from .selection import Selection


class Pairs(Selection[W]):
    """The view of explicit contact pairs. Where a value is -1, the pair takes it from its shapes."""

    _group = "pairs"

    def _stored(self, name: str) -> Array:
        return (
            self._constant(self._worlds._topology.layout.materials.margins)
            if name == "margin"
            else super()._stored(name)
        )

    def _value(self, write: Write, row: Property, given: Any) -> Any:
        if row.name == "softness" and not self._worlds._topology.layout.is_soft:
            raise ValueError("A pair's `softness` needs a scene that was built with one above 0, its own or a pair's.")
        return write.value(row, given)
