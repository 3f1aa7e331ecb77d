"""Loops over groups of steps, which give only the arrays that changed, and keep little for a reverse derivative."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jointwise._schema import Changes
from jointwise._views import replaced, state_of

from .worlds import Worlds

Advance = Callable[[Worlds, Any, Any], tuple[Worlds, Any, Any]]
_MOST_KEPT = 32  # Groups. A longer loop is checkpointed, which costs a derivative one more forward run.


def scan_changes(worlds: Worlds, advance: Advance, inputs: Any, length: int, kept: Any = None) -> tuple[Changes, Any]:
    """`lax.scan` of `advance(worlds, kept, x)`, which gives the worlds, what it keeps for the next turn, and a result.

    `just_broke` covers all of it. A reverse derivative keeps about 2 √length states.
    """
    if length <= _MOST_KEPT:
        return _scan(worlds, kept, advance, inputs, length)[::2]
    root = math.isqrt(length)
    size = even_size(length, range(root, root // 3, -1))
    count, rest = divmod(length, size)

    @partial(jax.checkpoint, prevent_cse=False)
    def changes_in_stretch(worlds: Worlds, kept: Any, inputs: Any) -> tuple[Changes, Any, Any]:
        return _scan(worlds, kept, advance, inputs, size)

    def stretch(worlds: Worlds, kept: Any, inputs: Any) -> tuple[Worlds, Any, Any]:
        changed, kept, results = changes_in_stretch(worlds, kept, inputs)
        return replaced(worlds, changed), kept, results

    stacked = jax.tree.map(lambda x: x[: count * size].reshape(count, size, *x.shape[1:]), inputs)
    changed, kept, results = _scan(worlds, kept, stretch, stacked, count)
    results = jax.tree.map(lambda x: x.reshape(count * size, *x.shape[2:]), results)
    if not rest:
        return changed, results
    more, _, last = _scan(replaced(worlds, changed), kept, advance, jax.tree.map(lambda x: x[-rest:], inputs), rest)
    return followed_by(changed, more), jax.tree.map(lambda *parts: jnp.concatenate(parts), results, last)


def even_size(total: int, sizes: Sequence[int]) -> int:
    """The first size that divides the total, or else the very first. A remainder would be compiled apart."""
    return next((size for size in sizes if total % size == 0), sizes[0])


def followed_by(first: Changes, second: Changes) -> Changes:
    """The changes of two loops, one after the other."""
    both = {group: arrays | second[group] for group, arrays in first.items()}
    both["joint_state"]["just_broke"] = first["joint_state"]["just_broke"] | second["joint_state"]["just_broke"]
    return both


def _scan(worlds: Worlds, kept: Any, advance: Advance, inputs: Any, length: int) -> tuple[Changes, Any, Any]:
    touched = {("joint_state", "just_broke")}

    def body(carry: tuple[Worlds, Any, Any], x: Any) -> tuple[tuple[Worlds, Any, Any], Any]:
        before, kept, broke = carry
        after, kept, result = advance(before, kept, x)
        for group, arrays in state_of(after).items():
            touched.update(
                (group, name) for name, array in arrays.items() if array is not state_of(before)[group][name]
            )
        return (after, kept, broke | state_of(after).joint_state.just_broke), result

    start = worlds, kept, np.zeros(state_of(worlds).joint_state.just_broke.shape, bool)
    (worlds, kept, broke), results = lax.scan(body, start, inputs, length)
    data = state_of(replaced(worlds, {"joint_state": {"just_broke": broke}}))
    changed = {group: {name: x for name, x in data[group].items() if (group, name) in touched} for group in data}
    return changed, kept, results
