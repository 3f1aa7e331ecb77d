"""Raise a world's error flags."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jointwise._checks import Error
from jointwise.fuse import Table, each, routine

# Most steps never read these. Those that do check them.
_UNCHECKED = ("color", "texture_repeat", "flutter", "last_impulses")


def flag(world: Table, happened: Array, error: Error) -> None:
    world.errors[()] = world.errors[()] | jnp.where(happened, int(error), 0)


def flag_non_finite(data: Table, groups: tuple[str, ...], only: Collection[str] = ()) -> None:
    """Limits, friction and masks can swallow a NaN, so the inputs are checked as well as the results."""

    def counts(name: str) -> bool:
        return name in only if only else name not in _UNCHECKED

    def size(row: Any) -> Array:
        """NaN or infinite if any number is. One sum costs far less than a test of each."""
        return jnp.abs(jnp.concatenate([x.ravel() for x in jax.tree.leaves(row) if x.dtype.kind == "f"])).sum()

    def has_bad(group: str) -> Array:
        table, bad = getattr(data, group), Table.empty((), Table.field(dtype=bool))

        finite = group not in ("joints", "actuators")  # Their bounds may be infinite.

        def check_row(i: Array) -> None:
            total = size({name: value for name, value in table[i].items() if counts(name)})
            bad.add((), ~jnp.isfinite(total) if finite else jnp.isnan(total))

        def check() -> None:
            bad[()] = False
            used = jnp.maximum(data.world.contacts[()], 1) if group == "contacts" else None
            each(len(table), check_row, limit=used, parallel=True, unroll="gpu")

        routine(check)()  # So that groups of worlds can share it.
        return bad[()]

    found = [~jnp.isfinite(size(data.world.gravity[()])), *map(has_bad, groups)]
    flag(data.world, jnp.stack(found).any(), Error.DIVERGED)
