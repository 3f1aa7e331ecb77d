"""Compare the fused backend with XLA."""

from functools import partial
from typing import Any

import numpy as np

from jointwise._checks import whole_number
from jointwise._views import batch_of
from jointwise._worlds import Worlds, require_concrete, step, step_once

from ._report import checked_tolerance, in_world, require_within, shown

_COMPARED = {
    "bodies": ("position", "rotation", "linear_velocity", "angular_velocity"),
    "joints": ("is_broken", "is_attached"),
}


def assert_backends_agree(worlds: Worlds, steps: int = 1, tolerance: float | None = None) -> None:
    """Both backends take each step from the same state, and get the same result.

    Poses must agree to `tolerance` (m or rad, and relative above 1), and velocities to what would move a body that
    far in a step. By default it is 1e-5 in float32 and 1e-9 in float64.
    """
    fused = require_concrete(worlds, "assert_backends_agree").with_backend("fused")
    if fused.backend != "fused":
        raise AssertionError("The fused backend is unavailable here, so there is nothing to compare.")
    default = 1e-5 if worlds.gravity.dtype == np.float32 else 1e-9
    tolerance = checked_tolerance("assert_backends_agree", default if tolerance is None else tolerance)
    for number in range(1, whole_number("steps", steps, 1, 10**9) + 1):
        plain, fused = step_once(fused.with_backend("xla")), step(fused)
        for group, names in _COMPARED.items():
            views = getattr(fused, group), getattr(plain, group)
            for name in names:
                values = [np.asarray(getattr(view, name), float) for view in views]
                allowed = tolerance * np.maximum(abs(values[1]), 1 / worlds.dt if "velocity" in name else 1)
                describe = partial(_describe, f"In step {number}, `{name}` of", views[0].names, worlds, values)
                require_within(abs(values[0] - values[1]), allowed, describe, "numbers")


def _describe(start: str, names: tuple[str, ...], worlds: Worlds, values: Any, index: tuple[int, ...]) -> str:
    *world, item = row = index[: len(batch_of(worlds)) + 1]
    fused, plain = (shown(array[row]) for array in values)
    return f"{start} {names[item]!r}{in_world(tuple(world))} is {fused} fused and {plain} on xla"
