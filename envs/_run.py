"""A training run in its folder: the checkpoint, the curve and the replays."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

from jointwise import frame, to_html
from jointwise._viewer import MOST_WORLDS

from . import _pictures, _training
from ._brax import BraxEnv
from ._checkpoints import Policy

Progress = Callable[[int, int, float | None], None]


def run(env: BraxEnv, name: str, folder: Path, given: dict[str, Any], html: Path | None, progress: Progress) -> dict:
    last = _training.saved(folder, name)
    settings = _training.Settings(**last.run["settings"]) if last else _training.default_settings(name)
    settings = replace(settings, **{key: value for key, value in given.items() if value is not None})
    curve, episodes = list(last.run["curve"]) if last else [], env._episodes
    folder.mkdir(parents=True, exist_ok=True)
    progress(curve[-1]["steps"] if curve else 0, settings.steps, None)

    def report(point: dict[str, Any]) -> None:
        curve.append(point)
        if point["steps"]:
            progress(min(point["steps"], settings.steps), settings.steps, point["return"])
        _pictures.draw_curve(folder / "curve.png", curve, name)

    checkpoint = _training.train(env, name, settings, folder, last, report)
    _pictures.draw_curve(folder / "curve.png", curve, name)
    played = _pictures.play(episodes, Policy(checkpoint.arrays), MOST_WORLDS if html else 1)
    _pictures.draw_replay(folder / "replay.gif", episodes, played)
    if html:
        labels, frames = [f"Episode {n}" for n in range(MOST_WORLDS)], jax.vmap(frame)(played.worlds)
        to_html(html, episodes.start, frames, title=name, labels=labels, camera=episodes.task.camera)
    return checkpoint.run | {"folder": str(folder)}
