"""Which layout a CUDA kernel gets: the one in JOINTWISE_CUDA_LAYOUT, or a trial's winner, or one thread a world."""

import json
import math
import os
from typing import Any

import jax

from . import _cache
from ._cuda import MOST_SHARED_BYTES, TEAM_SIZES, CudaLayout
from ._memory import WARP
from ._program import Program
from ._team_memory import TeamMemory

_NEAR = 4  # A trial speaks for numbers of worlds within this factor of its own.
_USUAL_KILOBYTES = 24  # Nine worlds then fit on one of an H100's multiprocessors.
_winners: dict[Any, dict[str, str]] = {}  # By kernel and device, and then by the number of worlds.


def chosen(program: Program, worlds: int) -> CudaLayout:
    if text := os.environ.get("JOINTWISE_CUDA_LAYOUT"):
        try:
            return CudaLayout.parse(text)
        except ValueError as error:
            raise ValueError(f"JOINTWISE_CUDA_LAYOUT: {error}") from None
    return winner(program, worlds) or CudaLayout()


def winner(program: Program, worlds: int) -> CudaLayout | None:
    """Of the trial whose number of worlds is nearest, if any is near."""
    trials = {abs(math.log(int(count) / worlds, _NEAR)): text for count, text in _trials(program).items()}
    return CudaLayout.parse(trials[min(trials)]) if trials and min(trials) < 1 else None


def note_winner(program: Program, worlds: int, layout: CudaLayout) -> None:
    trials = _trials(program)
    trials[str(worlds)] = str(layout)
    if program.key:
        _cache.keep(_key(program), json.dumps(trials).encode())


def candidates(program: Program) -> list[CudaLayout]:
    """The plain layout first, and then the likeliest team: a warp, with what the step usually touches on the chip."""
    needed = -(-TeamMemory(program, program.body, WARP, 1 << 30).shared_bytes >> 10) + 1
    teams = [
        CudaLayout(threads, max(min(kilobytes, (MOST_SHARED_BYTES >> 10) * threads // WARP), 4))
        for kilobytes in (min(needed, _USUAL_KILOBYTES), needed, needed // 2)
        for threads in TEAM_SIZES[::-1]
    ]
    return list(dict.fromkeys([CudaLayout(), *teams]))


def _trials(program: Program) -> dict[str, str]:
    if not program.key:
        return {}
    if (key := _key(program)) not in _winners:
        _winners[key] = json.loads(_cache.recall(key) or "{}")
    return _winners[key]


def _key(program: Program) -> tuple[Any, ...]:
    return "layouts", program.key, jax.local_devices()[0].device_kind
