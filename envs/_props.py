"""Small things that the built-in tasks share."""

import jax
import jax.numpy as jnp
from jax import Array

GREY, BLUE, ORANGE, GREEN = (0.75, 0.75, 0.75), (0.25, 0.45, 0.85), (0.95, 0.55, 0.15), (0.3, 0.7, 0.4)


def spread(key: Array, shape: tuple[int, ...]) -> Array:
    return jax.random.uniform(key, shape, minval=-1, maxval=1)


def squares(values: Array) -> Array:
    return jnp.square(values).sum()
