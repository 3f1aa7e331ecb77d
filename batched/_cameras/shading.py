"""The colour of one pixel, by Lambert's law. All is in the camera's axes."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._model import Beam
from jointwise.spatial import direction, dot

_FRACTION_BITS = 20


def towards(beam: Beam, light: Any, point: Array) -> tuple[Array, Any]:
    """The way to a light, and how far it is."""
    return (-light["direction"], np.inf) if beam.directional else direction(light["position"] - point, point)


def shaded(beams: Sequence[Beam], camera: Any, lights: Sequence[Any], point: Array, surface: Any) -> Array:
    """`surface` has its `normal` and `albedo`, and for each light whether it is `lit`."""
    normal = surface["normal"]
    total = camera["ambient"] + camera["headlight"] * jnp.maximum(normal[2], 0)
    for i, (beam, light) in enumerate(zip(beams, lights, strict=True)):
        way = towards(beam, light, point)[0]
        share = jnp.maximum(dot(normal, way), 0) * _within(beam, -dot(way, light["direction"]))
        total += light["color"] * (share * surface["lit"][i] if "lit" in surface else share)
    return jnp.minimum(surface["albedo"] * total, 1)


def _within(beam: Beam, cosine: Array) -> Any:
    """The share of a spotlight that goes this way."""
    if beam.directional or (beam.cutoff >= np.pi and not beam.exponent):
        return 1
    return jnp.where(cosine >= np.cos(beam.cutoff), _raised(jnp.clip(cosine, 1e-12, 1), beam.exponent), 0)


def _raised(base: Array, exponent: float) -> Any:
    """By the exponent's binary digits, since a kernel has no logarithm: squares before the point, roots after it."""
    whole, fraction = divmod(round(exponent * 2**_FRACTION_BITS), 2**_FRACTION_BITS)
    result: Any = 1
    square = root = base
    for digit in range(whole.bit_length()):
        result, square = result * square if whole >> digit & 1 else result, square * square
    for digit in reversed(range(_FRACTION_BITS)):
        root = jnp.sqrt(root)
        result = result * root if fraction >> digit & 1 else result
    return result
