"""Replace some worlds of a batch, at a cost that follows their number and not the batch's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jointwise._checks import expand

from ._episodes import Episodes, Moment

_PARTS, _LEAST_PART = 32, 32


def restarted(batch: Any, where: Array, fresh: Callable[[Array, Any], Any], given: Any) -> Any:
    """`batch`, with the rows that `fresh(numbers, given)` makes in place of those `where`. They have no derivative."""
    count = len(where)
    size = min(max(count // _PARTS, _LEAST_PART), count)

    @jax.custom_jvp
    def replace(batch: Any, where: Array, given: Any) -> Any:
        waiting = jnp.nonzero(where, size=count + size, fill_value=count)[0]

        def replace_part(i: Array, batch: Any) -> Any:
            numbers = lax.dynamic_slice_in_dim(waiting, i * size, size)
            rows = fresh(jnp.minimum(numbers, count - 1), given)
            return jax.tree.map(lambda old, new: old.at[numbers].set(new, mode="drop"), batch, rows)

        return lax.fori_loop(0, (where.sum() + size - 1) // size, replace_part, batch)

    def derivative(primals: Any, tangents: Any) -> tuple[Any, Any]:
        def kept(tangent: Any) -> Any:
            if isinstance(tangent, SymbolicZero):
                return tangent
            return jnp.where(expand(primals[1], tangent.ndim), 0, tangent)

        return replace(*primals), jax.tree.map(kept, tangents[0])

    replace.defjvp(derivative, symbolic_zeros=True)
    return replace(batch, where, given)


def begun_again(episodes: Episodes, moment: Moment, where: Array, kept: Any = None) -> Moment:
    """A batch with new episodes `where`. They start with the variables `kept`, or else with the curriculum's."""

    def fresh(numbers: Array, given: Any) -> Moment:
        picked = jax.tree.map(lambda x: x[numbers], given)
        return jax.vmap(partial(episodes.begin, episodes.start))(*picked)

    kept = jax.vmap(episodes.carried_over)(moment.worlds, moment.key) if kept is None else kept
    return restarted(moment, where, fresh, (moment.key, moment.world_key, kept))
