"""What a kind of sensor is."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array


class Kind(NamedTuple):
    """`read(readings, **options)` gives an array of shape (worlds, size). Its keywords are the sensor's options."""

    read: Callable[..., Array]
    cutoff: str = "real"  # It clamps a "real" value both ways, and a "positive" one above. An "option" goes to `read`.
    needs_acceleration: bool = False  # Of the bodies, which a step records only if some sensor needs it.
    listed: str = ""  # This option comes as a list, so that sensors which differ in no other are traced once.
