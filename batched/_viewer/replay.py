"""`to_html`: a recording as one page that needs no network."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jointwise._views import topology_of
from jointwise._worlds import Worlds, require_concrete, require_worlds

from .channels import channels
from .frames import Frames, on_host
from .framing import framing
from .packing import pack
from .page import page, scenery
from .picture import Camera

FPS = 60


@dataclass(frozen=True, repr=False)
class Replay:
    """A page's text, and where it was written. A notebook shows it inline."""

    html: str
    path: Path | None

    def __repr__(self) -> str:
        return f"<replay of {len(self.html) / 1e6:.1f} MB{f' in {self.path}' if self.path else ''}>"

    def _repr_html_(self) -> str:
        attributes = 'title="Replay" sandbox="allow-scripts" style="width: 100%; height: 520px; border: 0"'
        return f'<iframe {attributes} srcdoc="{html.escape(self.html)}"></iframe>'


def to_html(
    path: str | os.PathLike[str] | None,
    worlds: Worlds,
    frames: Any,
    *,
    title: str = "jointwise",
    labels: Sequence[str] | None = None,
    camera: Camera | None = None,
    fps: float = FPS,
) -> Replay:
    """Write a replay as one page that works offline, and return it for a notebook to show. `path` may be None.

    `frames` are those of `jw.frame`: stacked with time first as `rollout` gives them, or in a list. `worlds` gives the
    names and the meshes. `labels` name the recorded worlds, and at most `fps` frames are kept of each second.
    """
    if path is not None and not isinstance(path, str | os.PathLike):
        raise TypeError(f"`to_html` takes a path or None first, and then the worlds; not {type(path).__name__}.")
    require_concrete(require_worlds(worlds, "The second argument"), "to_html")
    if not isinstance(title, str):
        raise TypeError(f"`title` must be a string, not {title!r}.")
    if not isinstance(camera, Camera | None):
        raise TypeError(f"`camera` must be a `jw.Camera`, not {camera!r}.")
    if not isinstance(fps, Real) or not fps > 0:
        raise ValueError(f"`fps` must be a number above 0, not {fps!r}.")
    frames = on_host(worlds, frames)
    names, times = _labels(frames, labels), _times(frames, worlds.dt)
    kept = _thinned(times, fps)
    shown = jax.tree.map(lambda x: x[kept], frames)
    framed = framing(worlds, shown, camera)
    data = {
        "scenery": scenery(topology_of(worlds), framed),
        "labels": names,
        "times": times[kept].round(9).tolist(),
        "breaks": _breaks(worlds, frames, times, kept),
        "channels": pack(channels(topology_of(worlds), shown, framed)),
    }
    replay = Replay(page(title, ("replay",), data), None if path is None else Path(path).expanduser())
    if replay.path:
        replay.path.write_text(replay.html, encoding="utf-8")
    return replay


def _labels(frames: Frames, given: Sequence[str] | None) -> list[str]:
    numbers = frames["world"]["number"][0].tolist()
    if given is None:
        return [f"World {i if number < 0 else number}" for i, number in enumerate(numbers)]
    if np.shape(given) != (len(numbers),):
        raise ValueError(f"`labels` must be a list with one for each of the {len(numbers)} recorded worlds: {given!r}.")
    return list(map(str, given))


def _times(frames: Frames, dt: float) -> np.ndarray:
    """One clock for all worlds, which runs on when they are reset."""
    steps = frames["world"]["steps"].astype(np.int64)
    gaps = np.diff(steps, axis=0).max(1)
    usual = np.median(gaps[gaps > 0]) if (gaps > 0).any() else 1
    return dt * np.cumsum([steps[0, 0], *np.where(gaps > 0, gaps, usual)])


def _thinned(times: np.ndarray, fps: float) -> np.ndarray:
    """The numbers of the first frame in each 1 / `fps` seconds, and of the last of all."""
    slots = np.floor((times - times[0]) * min(fps, 1e12) + 1e-6)
    return np.union1d(np.unique(slots, return_index=True)[1], len(times) - 1)


def _breaks(worlds: Worlds, frames: Frames, times: np.ndarray, kept: np.ndarray) -> list[dict[str, Any]]:
    """From all the frames, kept or not. `just_broke` alone would miss those of calls that were not recorded."""
    state, steps, topology = frames["links"], frames["world"]["steps"], topology_of(worlds)
    stepped = np.diff(steps, axis=0, prepend=-1) != 0
    newly = np.diff(state["broken"].astype(np.int8), axis=0, prepend=state["broken"][:1]) > 0
    return [
        {
            "frame": int(np.searchsorted(kept, t)),
            "time": float(times[t]),
            "world": world,
            "joint": topology.joints[topology.layout.graph.lead[j]],
        }
        for t, world, j in np.argwhere(newly | (state["just_broke"] & stepped[..., None])).tolist()
    ]
