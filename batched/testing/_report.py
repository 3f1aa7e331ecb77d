"""Find the worst of many errors, and put it into words."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jointwise._checks import NOT_NEGATIVE, Property

_TOLERANCE = Property("tolerance", 0.0, "", "", NOT_NEGATIVE)


def checked_tolerance(function: str, tolerance: Any) -> float:
    return _TOLERANCE.checked(f"`{function}`", tolerance).item()


def require_within(errors: Any, allowed: Any, describe: Callable[[tuple[int, ...]], str], things: str) -> None:
    """Fail with `describe(index)` of the error that is furthest over what it is allowed. NaN is furthest of all."""
    errors, allowed = np.broadcast_arrays(np.asarray(errors, float), np.asarray(allowed, float))
    if not (over := ~(errors <= allowed)).any():
        return
    with np.errstate(all="ignore"):
        excess = np.where(over, np.nan_to_num(errors / allowed, nan=np.inf), -1)
    worst = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
    others = f" {over.sum():,} of {over.size:,} {things} are out." if over.size > 1 else ""
    raise AssertionError(
        f"{describe(worst)}: off by {errors[worst]:.3g}, where {allowed[worst]:.3g} is allowed.{others}"
    )


def in_world(index: tuple[int, ...]) -> str:
    return f" in world {', '.join(map(str, index))}" if index else ""


def shown(values: Any) -> str:
    texts = [f"{value:.7g}" for value in np.asarray(values, float).ravel()]
    return f"({', '.join(texts)})" if np.ndim(values) else texts[0]
