"""Compare a reverse-mode derivative with central differences."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jointwise._checks import whole_number

from ._report import checked_tolerance, require_within, shown

_MOST_RESULTS = 16


def assert_gradient(
    function: Callable[..., Any],
    *arguments: Any,
    tolerance: float | None = None,
    step: float | None = None,
    most: int = 64,
) -> None:
    """The derivative of `function(*arguments)` by every real number in the arguments matches central differences.

    Arguments and results may be pytrees. An error counts relative to the norm of that result's gradient; by default
    1e-5 of it is allowed in float64, and 1e-2 in float32. Each number is moved by `step` times its size, or times 1
    if that is more. Of more than `most` numbers, those with the largest derivatives and a seeded sample are tried.
    Of more than 16 results, a seeded weighted sum is.
    """
    given = _Reals.of(jax.tree.map(lambda x: jnp.asarray(x) if isinstance(x, float) else x, arguments))
    if not given.size or not np.isfinite(given.flat()).any():
        raise ValueError("`assert_gradient` needs a finite real number among the arguments. Write 1.0 for 1.")
    start = given.flat()
    call = jax.jit(lambda flat: function(*given.with_numbers(flat)))
    results = _Reals.of(call(start))
    if not results.size:
        raise ValueError("`assert_gradient` needs a function that returns real numbers.")
    narrow = any(x.dtype != np.float64 for x in (*given.arrays, *results.arrays))
    tolerance = checked_tolerance("assert_gradient", (1e-2 if narrow else 1e-5) if tolerance is None else tolerance)
    if not (step := (1e-3 if narrow else 1e-6) if step is None else step) > 0:
        raise ValueError(f"`assert_gradient`: `step` must be above 0, not {step}.")
    random, summed = np.random.default_rng(0), results.size > _MOST_RESULTS
    weights = random.normal(size=(1, results.size)) if summed else np.eye(results.size)

    def weighted(flat: Any) -> Any:
        return (weights * _Reals.of(call(flat)).flat()).sum(-1)

    gradient = np.asarray(jax.jit(jax.jacrev(weighted))(start), float)
    finite = np.flatnonzero(np.isfinite(start))  # An infinite bound cannot be moved.
    tried = finite[_chosen(gradient[:, finite], whole_number("most", most, 1, 10**9), random)]

    def difference(i: int) -> np.ndarray:
        move = step * max(abs(float(start[i])), 1)
        above, below = (start.at[i].add(sign * move) for sign in (1, -1))
        rise = np.asarray(_Reals.of(call(above)).flat(), float) - np.asarray(_Reals.of(call(below)).flat(), float)
        return weights @ rise / (float(above[i]) - float(below[i]))

    differences = np.stack([difference(i) for i in tried], 1)

    def describe(index: tuple[int, ...]) -> str:
        of = "a weighted sum of the results" if summed else "result" + results.path(index[0])
        found, by = gradient[index[0], tried[index[1]]], "arguments" + given.path(tried[index[1]])
        return f"The derivative of {of} by {by} is {shown(found)}, and differences give {shown(differences[index])}"

    sizes = np.fmax(*(np.linalg.norm(np.nan_to_num(x, posinf=0, neginf=0), axis=1) for x in (gradient, differences)))
    # Differences cannot resolve a derivative that is smaller than the rounding of the results.
    noise = (
        4 * np.finfo(np.float32 if narrow else np.float64).eps * abs(weights) @ abs(np.asarray(results.flat())) / step
    )
    require_within(abs(gradient[:, tried] - differences), (tolerance * sizes + noise)[:, None], describe, "derivatives")


def _chosen(gradient: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    largest_first = np.argsort(-np.nan_to_num(abs(gradient), nan=np.inf).max(0), kind="stable")
    half = (most + 1) // 2
    return np.sort(np.append(largest_first[:half], random.permutation(largest_first[half:])[: most - half]))


class _Reals(NamedTuple):
    """The real numbers of a pytree, as one vector."""

    tree: Any
    paths: list[Any]
    arrays: list[Any]

    @classmethod
    def of(cls, tree: Any) -> "_Reals":
        found = [(path, leaf) for path, leaf in jax.tree.leaves_with_path(tree) if _is_real(leaf)]
        return cls(tree, [path for path, _ in found], [jnp.asarray(leaf) for _, leaf in found])

    @property
    def size(self) -> int:
        return sum(array.size for array in self.arrays)

    def flat(self) -> Any:
        return jnp.concatenate([array.ravel() for array in self.arrays])

    def with_numbers(self, flat: Any) -> Any:
        parts = zip(jnp.split(flat, np.cumsum([array.size for array in self.arrays])), self.arrays, strict=False)
        new = (part.reshape(array.shape).astype(array.dtype) for part, array in parts)
        return jax.tree.map(lambda leaf: next(new) if _is_real(leaf) else leaf, self.tree)

    def path(self, number: int) -> str:
        ends = np.cumsum([array.size for array in self.arrays])
        array = self.arrays[leaf := int(np.searchsorted(ends, number, "right"))]
        index = np.unravel_index(number - ends[leaf] + array.size, array.shape)
        return jax.tree_util.keystr(self.paths[leaf]) + (f"[{', '.join(map(str, index))}]" if index else "")


def _is_real(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)
