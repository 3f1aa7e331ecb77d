"""`--html`: step a few worlds once more, and write their replay."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._viewer import FPS, MOST_WORLDS, Camera, Frames, frame, to_html
from jointwise._worlds import Worlds, rollout

MOST_SECONDS = 30


def writable(path: Path | None) -> Path | None:
    """Checked before a run, which may be long."""
    if path is None:
        return None
    path = path.expanduser()
    if os.path.isdir(path):
        raise ValueError(f"--html needs a file, and {path} is a folder. Give a name such as {path / 'replay.html'}.")
    if not os.path.isdir(path.parent):
        raise ValueError(f"--html cannot write {path}: there is no folder {path.parent}. Make it, or choose another.")
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise ValueError(f"--html cannot write {path}: permission is denied. Choose another file.")
    return path


def spread(count: int, most: int = MOST_WORLDS) -> np.ndarray:
    """Numbers below `count`, evenly from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def film(worlds: Worlds, chosen: np.ndarray, steps: int, control: Callable[[Worlds, Array], Worlds] | None) -> Frames:
    """Frames of the chosen worlds from their start. `control` runs before each step, and gets its number."""
    print("recording the replay", file=sys.stderr, flush=True)
    if steps * worlds.dt > MOST_SECONDS + worlds.dt:
        steps = max(int(MOST_SECONDS / worlds.dt), 1)
        print(f"it covers the first {MOST_SECONDS} s", file=sys.stderr)
    every = min(max(round(1 / FPS / worlds.dt), 1), steps)

    def advance(worlds: Worlds, numbers: Array) -> tuple[Worlds, Frames]:
        return rollout(worlds, every, control, inputs=numbers)[0], frame(worlds)

    # Each frame is taken before its steps, so one more group gives the last.
    numbers = jnp.arange((steps // every + 1) * every).reshape(-1, every)
    return jax.jit(lambda w: lax.scan(advance, w, numbers)[1])(jax.tree.map(lambda x: np.asarray(x)[chosen], worlds))


def write(
    path: Path,
    worlds: Worlds,
    frames: Frames,
    title: str,
    labels: list[str] | None = None,
    camera: Camera | None = None,
) -> None:
    try:
        size = len(to_html(path, worlds, frames, title=title, labels=labels, camera=camera).html)
    except OSError as error:
        raise ValueError(f"--html cannot write {path}: {error.strerror}. Choose another file.") from None
    print(f"wrote {path} ({size / 1e6:.1f} MB)", file=sys.stderr, flush=True)
