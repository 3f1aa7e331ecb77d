"""A training run in its folder: the checkpoint, the curve, the logs, the ONNX file and the replays."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
from tensorboardX import SummaryWriter

from jointwise import frame, to_html
from jointwise._viewer import MOST_WORLDS

from . import _pictures, _training
from ._episodes import Episodes
from ._learner import Settings
from ._policy import Policy

Progress = Callable[[int, int, float | None], None]


def run(
    episodes: Episodes, name: str, folder: Path, given: dict[str, Any], html: Path | None, progress: Progress
) -> dict:
    last, given = _training.saved(folder, name), {key: value for key, value in given.items() if value is not None}
    settings = (
        Settings(**last.run["settings"]) if last else _training.default_settings(name, given.get("algorithm", "ppo"))
    )
    if given.get("algorithm", settings.algorithm) != settings.algorithm:
        raise ValueError(
            f"{folder} holds a run of {settings.algorithm}, not {given['algorithm']}. Choose another --out."
        )
    settings, curve = replace(settings, **given), list(last.run["curve"]) if last else []
    folder.mkdir(parents=True, exist_ok=True)
    progress(curve[-1]["steps"] if curve else 0, settings.steps, None)

    def report(point: dict[str, Any], numbers: dict[str, float]) -> None:
        curve.append(point)
        with SummaryWriter(str(folder / "tensorboard"), filename_suffix=f".{point['steps']:015}") as log:
            for tag, value in (numbers | {f"eval/{key}": point[key] for key in ("return", "spread")}).items():
                log.add_scalar(tag, value, point["steps"])
        if point["steps"]:
            progress(min(point["steps"], settings.steps), settings.steps, point["return"])
        _pictures.draw_curve(folder / "curve.png", curve, name)

    checkpoint = _training.train(episodes, name, settings, folder, last, report)
    Policy(checkpoint.arrays).to_onnx(folder / "policy.onnx")
    _pictures.draw_curve(folder / "curve.png", curve, name)
    played = _pictures.play(episodes, Policy(checkpoint.arrays), MOST_WORLDS if html else 1)
    _pictures.draw_replay(folder / "replay.gif", episodes, played)
    if html:
        labels, frames = [f"Episode {n}" for n in range(MOST_WORLDS)], jax.vmap(frame)(played.worlds)
        to_html(html, episodes.start, frames, title=name, labels=labels, camera=episodes.task.camera)
    return checkpoint.run | {"folder": str(folder)}
