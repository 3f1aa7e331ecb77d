"""Read and write tables that are JAX arrays, each with its column's shape and then the worlds.

Indices, masks and values end in the two axes of arrays.py. Indices are in range, and NumPy arrays if known.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .arrays import choose, widened

# Up to this many rows times items, a write compares every item with every row. Unlike a scatter, that is vectorised,
# fuses with its neighbours, and adds in a fixed order on a GPU.
_MOST_MATCHES = 1 << 15
_MOST_SERIAL_ROWS = 128
_FEW_ITEMS = 8


def take(table: Any, indices: Sequence[Any]) -> Any:
    depth, batch = len(indices), np.broadcast_shapes((1, 1), *(i.shape for i in indices))
    shape, worlds = table.shape[depth:-1], table.shape[-1]
    if isinstance(table, np.ndarray) and _known(indices):
        return np.moveaxis(table[(*(i[:, 0] for i in indices), ...)].reshape(-1, *shape, worlds), 0, -2)
    if batch == (1, 1):
        starts = _starts(indices, table.ndim)
        row = lax.dynamic_slice(table, starts, (*[1] * depth, *shape, worlds), allow_negative_indices=False)
        return row.reshape(*shape, 1, worlds)
    if _known(indices) and _is_every_row(indices, table.shape):
        return jnp.moveaxis(table.reshape(-1, *shape, worlds), 0, -2)
    starts, leading, rank = _stacked(indices, batch), tuple(range(depth)), len(shape)
    if batch[1] == 1:
        numbers = lax.GatherDimensionNumbers((*range(rank), rank + 1), leading, leading)
        return lax.gather(table, starts[:, 0], numbers, (*[1] * depth, *shape, worlds), mode="promise_in_bounds")
    if worlds == 1:
        numbers = lax.GatherDimensionNumbers(tuple(range(rank)), (*leading, table.ndim - 1), leading)
    else:
        numbers = lax.GatherDimensionNumbers(tuple(range(rank)), leading, leading, (table.ndim - 1,), (1,))
    return lax.gather(table, starts, numbers, (*[1] * depth, *shape, 1), mode="promise_in_bounds")


def put(table: jax.Array, indices: Sequence[Any], values: Any, mask: Any, add: bool) -> jax.Array:
    """`values` has the full length on every axis. `mask` is None for all."""
    depth, (*shape, items, worlds) = len(indices), values.shape
    if items == 1 and all(i.shape == (1, 1) for i in indices):
        old = take(table, indices)
        new = _sum(old, values) if add else values
        new = (new if mask is None else choose(mask, new, old)).reshape(*[1] * depth, *shape, worlds)
        return lax.dynamic_update_slice(table, new, _starts(indices, table.ndim), allow_negative_indices=False)
    count, row = math.prod(table.shape[:depth]), _flat(indices, table.shape)
    rows, values = table.reshape(count, math.prod(shape), worlds), values.reshape(-1, items, worlds)
    known = next((place for place, i in enumerate(indices) if not isinstance(i, np.ndarray)), depth)
    groups, within = _flat(indices[:known], table.shape), math.prod(table.shape[known:depth])
    if len(np.unique(groups)) == items and within <= _MOST_SERIAL_ROWS:
        hits = _matches(within, _flat(indices[known:], table.shape[known:]), mask)
        rows = _put_distinct(rows.reshape(-1, within, *rows.shape[1:]), groups[:, 0], hits, values, add)
    elif count * items <= _MOST_MATCHES if items > 1 else count <= _MOST_SERIAL_ROWS:
        rows = _put_matching(rows, _matches(count, row, mask), values, add)
    else:
        row = widened(row if mask is None else jnp.where(mask, row, count), (items, worlds))
        place, values = rows.at[row, :, np.arange(worlds)], values.transpose(1, 2, 0)
        rows = (place.set if not add else place.max if table.dtype == bool else place.add)(values, mode="drop")
    return rows.reshape(table.shape)


def in_turn(old: Any, values: Any, indices: Sequence[Any], mask: Any, add: bool) -> Any:
    """What each item finds in its row, once the items before it have added their values, or put them there."""
    if add and all(len(i) == 1 for i in indices):
        values = values if mask is None else jnp.where(mask, values, 0)
        return old + jnp.cumsum(values, 0, values.dtype) - values
    before: Any = np.tri(len(values), k=-1, dtype=bool)[..., None] & (True if mask is None else mask)
    for i in indices:
        before = before & (i[:, None] == i)
    if add:
        return old + jnp.where(before, values, 0).sum(1, values.dtype)
    latest = jnp.where(before, np.arange(len(values), dtype=np.int32)[:, None], -1).max(1)
    return jnp.where(latest < 0, old, take(values, [jnp.maximum(latest, 0)]))


def _flat(indices: Sequence[Any], shape: Sequence[int]) -> Any:
    row: Any = np.zeros((1, 1), np.int32)
    for place, (i, size) in enumerate(zip(indices, shape, strict=False)):
        row = i + row * np.int32(size) if place else i
    return row


def _matches(count: int, row: Any, mask: Any) -> Any:
    """Whether each row is written, by each item in each world."""
    hits = row == np.arange(count, dtype=np.int32)[:, None, None]
    return hits if mask is None else mask & hits


def _put_distinct(groups: jax.Array, targets: np.ndarray, hits: Any, values: Any, add: bool) -> jax.Array:
    """Each item has a group of rows to itself, which is known now."""
    source, covered = np.zeros((len(groups), 1), np.int32), np.zeros((len(groups), 1, 1, 1), bool)
    source[targets, 0], covered[targets] = np.arange(len(targets)), True

    def by_group(array: Any) -> Any:
        chosen = array if array.shape[1] == 1 else take(array.swapaxes(0, 1), [source])
        return chosen.swapaxes(0, 1)

    new, hits = by_group(values)[:, None], by_group(hits)[:, :, None]
    return choose(hits if covered.all() else hits & covered, _sum(groups, new) if add else new, groups)


def _put_matching(rows: jax.Array, hits: jax.Array, values: Any, add: bool) -> jax.Array:
    """`hits` has an axis for rows, items and worlds."""
    items = values.shape[1]
    hits = widened(hits, (len(rows), items, hits.shape[2]))
    if items <= _FEW_ITEMS:
        for hit, value in zip(jnp.unstack(hits[:, None], axis=2), jnp.unstack(values[None], axis=2), strict=True):
            rows = choose(hit, _sum(rows, value) if add else value, rows)
        return rows
    if add:
        added = jnp.where(hits[:, None], values, rows.dtype.type(0))
        return _sum(rows, added.any(2) if rows.dtype == bool else added.sum(2, rows.dtype))
    source = jnp.where(hits, np.arange(items, dtype=np.int32)[:, None], -1).max(1)
    new = take(jnp.moveaxis(values, 1, 0), [jnp.maximum(source, 0)])
    return choose(source[:, None] >= 0, jnp.moveaxis(new, 1, 0), rows)


def _sum(a: Any, b: Any) -> Any:
    return a | b if a.dtype == bool else a + b


def _known(indices: Sequence[Any]) -> bool:
    return all(isinstance(i, np.ndarray) for i in indices)


def _is_every_row(indices: Sequence[np.ndarray], shape: tuple[int, ...]) -> bool:
    leading = shape[: len(indices)]
    return np.array_equal(np.ravel_multi_index(indices, leading)[:, 0], np.arange(math.prod(leading)))


def _starts(indices: Sequence[Any], rank: int) -> list[Any]:
    return [*(i.reshape(()) for i in indices), *[np.int32(0)] * (rank - len(indices))]


def _stacked(indices: Sequence[Any], batch: tuple[int, ...]) -> Any:
    if _known(indices):
        return np.stack(np.broadcast_arrays(*indices), -1)
    return jnp.stack([widened(i, batch) for i in indices], -1)
