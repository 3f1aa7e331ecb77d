"""What a training run leaves to look at: its curve, and a replay."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from matplotlib.figure import Figure
from PIL import Image

from jointwise import Camera, Worlds, render

from ._episodes import Episodes, Moment

_FRAME_SECONDS, _MOST_SECONDS = 0.05, 8


def plot_curve(axes: Any, curve: list[dict[str, float]], title: str) -> None:
    steps, mean, spread = (np.array([point[name] for point in curve]) for name in ("steps", "return", "spread"))
    axes.fill_between(steps / 1e6, mean - spread, mean + spread, alpha=0.2, linewidth=0)
    axes.plot(steps / 1e6, mean, marker=".")
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="million steps", ylabel="return")


def draw_curve(path: Path, curve: list[dict[str, float]], title: str) -> None:
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    plot_curve(figure.subplots(), curve, title)
    figure.savefig(path, dpi=150)


class Played(NamedTuple):
    worlds: Worlds  # With the axes (time, episodes). One that has ended stays as it was then.
    lengths: np.ndarray


def play(episodes: Episodes, policy: Callable[[Array], Array], count: int) -> Played:
    """The start of some episodes."""
    steps = min(episodes.task.episode_length, max(round(_MOST_SECONDS / episodes.dt), 1))

    def advance(moment: Moment, _: None) -> tuple[Moment, Any]:
        after, outcome = episodes.advance(moment, policy(moment.observation))
        return after, (moment.worlds, outcome.terminated)

    def play_one(key: Array) -> Any:
        return lax.scan(advance, episodes.begin(episodes.start, key), length=steps + 1)[1]

    keys = np.outer(np.arange(count), (0, 1)).astype(np.uint32)
    worlds, ended = jax.device_get(jax.jit(jax.vmap(play_one, out_axes=1))(keys))
    last = np.where(ended[:-1].any(0), ended.argmax(0) + 1, steps)
    held = np.minimum(np.arange(last.max() + 1)[:, None], last)
    return Played(jax.tree.map(lambda x: x[held, np.arange(count)], worlds), last)


def draw_replay(path: Path, episodes: Episodes, played: Played) -> None:
    """The first episode, as an animated GIF in real time."""
    worlds, every = jax.tree.map(lambda x: x[:, 0], played.worlds), max(round(_FRAME_SECONDS / episodes.dt), 1)
    shown = range(0, int(played.lengths[0]), every)
    camera = episodes.task.camera or _overview(worlds, shown.stop)
    first, *others = (Image.fromarray(render(worlds, camera, world=i, width=400, height=300)) for i in shown)
    first.save(path, save_all=True, append_images=others, duration=max(round(1e3 * every * episodes.dt), 20), loop=0)


def _overview(frames: Worlds, count: int) -> Camera:
    """One view of all the frames. Framing each by itself would hide the motion."""
    places, shapes = np.asarray(frames.bodies.position[:count]).reshape(-1, 3), frames.shapes
    reach = np.max(np.sum(shapes.size[0], -1) + np.linalg.norm(shapes.position[0], axis=-1), initial=0.01)
    radius = np.linalg.norm(np.ptp(places, axis=0)) / 2 + reach
    return Camera(target=tuple((places.min(0) + places.max(0)) / 2), distance=3 * float(radius))
