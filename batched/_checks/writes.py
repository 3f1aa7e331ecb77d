"""Turn what a user gives into checked arrays of full shape, and apply them world by world."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .property import UNIT, Property


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def expand(mask: Any, ndim: int) -> Any:
    """Add trailing axes."""
    return mask.reshape(mask.shape + (1,) * (ndim - mask.ndim))


def in_default_precision(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int32 if array.dtype == np.int64 else jax.dtypes.canonicalize_dtype(array.dtype))


@jax.jit
def choose(mask: Array, new: Any, old: Any) -> Any:
    """Trees of arrays, whose first axes are the mask's."""
    return jax.tree.map(lambda a, b: jnp.where(expand(mask, b.ndim), jnp.asarray(a, b.dtype), b), new, old)


class Write:
    """One operation on some items of every world. Its arrays have the shape (*worlds, *items, ...).

    A bad concrete value raises. A bad traced one cancels the whole operation in its world.
    """

    def __init__(
        self, batch: tuple[int, ...], items: tuple[int, ...], where: Any, owner: Callable[[tuple[int, ...]], str]
    ) -> None:
        self.batch, self.items, self.shape, self._owner = batch, items, (*batch, *items), owner
        self.where = self._mask(where)
        self.refused: Any = np.zeros(batch, bool)

    def _mask(self, where: Any) -> Any:
        if where is None:
            return np.ones(self.shape, bool)
        mask = where if is_traced(where) else np.asarray(where)
        if mask.dtype != bool:
            raise TypeError(f"`where` must be boolean, not {mask.dtype}. Compare it, as in `where=done > 0`.")
        if mask.shape not in ((), self.batch, self.shape):
            shapes = " or ".join(map(str, dict.fromkeys([self.batch, self.shape])))
            raise ValueError(f"`where` must have shape {shapes}, not {mask.shape}.")
        return (jnp if is_traced(mask) else np).broadcast_to(expand(mask, len(self.shape)), self.shape)

    def value(self, row: Property, given: Any, excused: Callable[[Any], Any] | None = None) -> Any:
        """`excused(value)` may allow what the property's rule does not."""
        array = row.as_array(self._owner(()), given)
        self.require_shape(row.name, array.shape, row.shape)
        if not is_traced(array) and row.kind is float:
            with np.errstate(over="ignore"):
                array = array.astype(jax.dtypes.canonicalize_dtype(float))
        array = (jnp if is_traced(array) else np).broadcast_to(array, (*self.shape, *row.shape))
        valid = row.valid(array)
        if excused and (is_traced(valid) or not valid.all()):
            valid = valid | excused(array)
        self.require(valid, array, row)
        return _normalised(array) if row.rule is UNIT else array

    def require_shape(self, name: str, shape: tuple[int, ...], of_one: tuple[int, ...] = ()) -> None:
        own, full = (*self.items, *of_one), (*self.shape, *of_one)
        if shape not in ((), of_one, own, full):
            each = f", or {full} to differ by world" if self.batch else ""
            raise ValueError(f"{self._owner(())}: `{name}` must have shape {own}{each}, not {shape}.")

    def require(self, valid: Any, array: Any, row: Property) -> None:
        if is_traced(valid):
            self.refuse(~valid)
        elif (place := self._first(~np.asarray(valid))) is not None:
            raise row.refusal(self._owner(place), np.asarray(array)[place])

    def forbid(self, bad: Any, reason: str) -> None:
        """Raise where `bad` is concrete, and refuse where it is traced. `reason` follows the item's name."""
        if is_traced(bad):
            self.refuse(jnp.broadcast_to(bad, self.shape))
        elif (place := self._first(bad)) is not None:
            raise ValueError(f"{self._owner(place)} {reason}.")

    def refuse(self, bad: Any) -> None:
        self.refused = self.refused | (bad & self.where).any(tuple(range(len(self.batch), len(self.shape))))

    def _first(self, bad: Any) -> tuple[int, ...] | None:
        """The first bad place that the write may reach."""
        places = np.argwhere(
            np.broadcast_to(bad, self.shape) & (True if is_traced(self.where) else np.asarray(self.where))
        )
        return tuple(places[0].tolist()) if len(places) else None

    @property
    def applies(self) -> Any:
        return self.where & ~expand(self.refused, len(self.shape))


@jax.jit
def _normalised(quaternion: Any) -> Array:
    """One that is already unit to rounding keeps its bits."""
    square = (quaternion * quaternion).sum(-1, keepdims=True)
    scale = lax.rsqrt(jnp.where(square > 0.5, square, 1))
    return quaternion * jnp.where(abs(square - 1) < 1e-6, 1 + (scale - lax.stop_gradient(scale)), scale)
