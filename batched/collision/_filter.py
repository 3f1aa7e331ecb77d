"""Layers and masks: which of a body's bits count depends on its type."""

import jax.numpy as jnp
from jax import Array


def effective_filter(layers: Array, masks: Array, static: Array, enabled: Array) -> tuple[Array, Array]:
    """A static body is on its layers 1 to 4 and has every mask. A moving one is on its layers 5 to 8."""
    return jnp.where(enabled, layers & jnp.where(static, 0x0F, 0xF0), 0), jnp.where(static, 0xFF, masks)


def filters_meet(a: tuple[Array, Array], b: tuple[Array, Array]) -> Array:
    return ((a[0] & b[1]) != 0) & ((b[0] & a[1]) != 0)
