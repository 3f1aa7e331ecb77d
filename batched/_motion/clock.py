"""Times as (value, rounding error) on the last axis. In float32 that keeps a loop's phase for days."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_SLACK = 1e-6


def split(seconds: Any, dtype: Any = None) -> Any:
    """A concrete float64 keeps the digits that do not fit the type."""
    dtype = dtype or jax.dtypes.canonicalize_dtype(float)
    if isinstance(seconds, jax.core.Tracer):
        return jnp.stack([seconds, jnp.zeros_like(seconds)], -1).astype(dtype)
    with np.errstate(all="ignore"):
        exact = np.asarray(seconds, float)
        rounded = exact.astype(dtype)
        return np.stack([rounded, np.where(np.isfinite(rounded), exact - rounded, 0)], -1).astype(dtype)


def add(a: Array, b: Array) -> Array:
    """Knuth's two-sum."""
    total = a[..., 0] + b[..., 0]
    from_b = total - a[..., 0]
    error = (a[..., 0] - (total - from_b)) + (b[..., 0] - from_b) + (a[..., 1] + b[..., 1])
    value = total + error
    return jnp.stack([value, error - (value - total)], -1)


def has_reached(clock: Array, duration: Array) -> Array:
    return clock[..., 0] >= duration[..., 0] * (1 - _SLACK)


def is_span(duration: Any) -> Any:
    """Whether a path of this duration ever ends."""
    return (duration > 0) & (duration < np.inf)
