"""Time a kernel's layouts on the GPU at hand, and keep the fastest for later calls and processes."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from . import _cuda_layouts, _cuda_runtime
from ._cuda import CudaLayout
from ._program import Program

_RUNS = 4


class Timing(NamedTuple):
    layout: str
    seconds: float | None  # Of one call, or None if the layout cannot be used,
    problem: str = ""  # and then why not.


def trial(program: Program, arrays: Sequence[jax.Array], settings: Sequence[Any], thorough: bool) -> list[Timing]:
    """Only a `thorough` trial tries more than one team. A layout counts only if it gives the plain one's bits."""
    layouts, timings = _cuda_layouts.candidates(program)[: None if thorough else 2], []
    expected, seconds = _timed(program, arrays, settings, layouts[0])
    timings.append(Timing(str(layouts[0]), seconds))
    for layout in layouts[1:]:
        try:
            found, seconds = _timed(program, arrays, settings, layout)
        except jax.errors.JaxRuntimeError as error:
            timings.append(Timing(str(layout), None, " ".join(str(error).split())))
        else:
            same = bool(_same(found, expected))
            timings.append(Timing(str(layout), seconds) if same else Timing(str(layout), None, "its results differ"))
    best = min((timing for timing in timings if timing.seconds is not None), key=lambda timing: timing.seconds or 0)
    _cuda_layouts.note_winner(program, len(arrays[0]), CudaLayout.parse(best.layout))
    return timings


def _timed(
    program: Program, arrays: Sequence[jax.Array], settings: Sequence[Any], layout: CudaLayout
) -> tuple[Sequence[jax.Array], float]:
    """The first run loads the kernel, and the least time leaves it out."""
    run, times = jax.jit(lambda arrays: _cuda_runtime.run(program, arrays, settings, layout=layout)), []
    for _ in range(_RUNS):
        began = time.perf_counter()
        results = jax.block_until_ready(run(arrays))
        times.append(time.perf_counter() - began)
    return results, min(times)


@jax.jit
def _same(first: Sequence[jax.Array], second: Sequence[jax.Array]) -> jax.Array:
    return jnp.stack([jnp.array_equal(a, b, equal_nan=True) for a, b in zip(first, second, strict=True)]).all()
