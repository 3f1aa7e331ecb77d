"""`jointwise train`: PPO on a task, into a folder that holds the checkpoint, the curve and a replay."""

import contextlib
import runpy
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax

from .._errors import suggestion
from .._viewer.frames import MOST_WORLDS, frame
from . import replay
from .progress import Progress


def run(task: str, out: Path | None, backend: str, html: Path | None, **given: Any) -> dict[str, Any]:
    """`given` are settings, each of which None leaves as the checkpoint or the task has it."""
    from jointwise import envs
    from jointwise.envs._registry import known_name

    file, _, own = task.rpartition(":")
    name = own if file else known_name(task)
    if file and name in envs.names():
        raise ValueError(f"{name!r} is the name of a built-in task. Call yours something else.")
    kind = _task_in_file(Path(file).expanduser(), own) if file else name
    folder = (out or Path("runs") / name).expanduser()
    if html is None or html.expanduser().parent.resolve() != folder.resolve() or folder.is_dir():
        html = replay.writable(html)  # The run's own folder may not be there yet.
    with contextlib.redirect_stdout(None):  # Importing Brax prints which of its optional engines are missing.
        from jointwise.envs import _pictures, _training

    try:
        last = _training.saved(folder, name)
        settings = _training.Settings(**last.run["settings"]) if last else _training.default_settings(name)
        settings = replace(settings, **{key: value for key, value in given.items() if value is not None})
        env, curve = envs.to_brax(kind, backend=backend), list(last.run["curve"]) if last else []
        done = curve[-1]["steps"] if curve else 0
        print(f"{name}: {f'going on from step {done:,}' if last else 'compiling'}", file=sys.stderr, flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        progress = Progress(settings.steps, lines=20)

        def report(point: dict[str, Any]) -> None:
            curve.append(point)
            if point["steps"]:
                progress.update(min(point["steps"], settings.steps), f", return {point['return']:,.1f}")
            _pictures.draw_curve(folder / "curve.png", curve, name)

        checkpoint = _training.train(env, name, settings, folder, last, report)
        _pictures.draw_curve(folder / "curve.png", curve, name)
        played = _pictures.play(env._episodes, envs.Policy(checkpoint.arrays), MOST_WORLDS if html else 1)
        _pictures.draw_replay(folder / "replay.gif", env._episodes, played)
        if html:
            labels = [f"Episode {n}" for n in range(MOST_WORLDS)]
            frames = jax.vmap(frame)(played.worlds)
            replay.write(html.expanduser(), env._episodes.start, frames, name, labels, env._episodes.task.camera)
    except OSError as error:
        raise ValueError(
            f"{error.filename or folder} cannot be used: {error.strerror}. Choose another --out."
        ) from None
    except KeyboardInterrupt:
        print(f"\nThe same command goes on from the last checkpoint in {folder}.", end="", file=sys.stderr)
        raise
    return checkpoint.run | {"folder": str(folder)}


def _task_in_file(path: Path, name: str) -> Any:
    from jointwise.envs import Task

    if not path.is_file():
        raise ValueError(f"There is no file {path}. Give a task's name, or FILE.py:CLASS.")
    sys.path.insert(0, str(path.absolute().parent))  # As for a script, so that it can import its neighbours.
    found = runpy.run_path(str(path))
    tasks = [key for key, x in found.items() if isinstance(x, Task) or (isinstance(x, type) and Task in x.__mro__[1:])]
    if name not in tasks:
        raise ValueError(f"{path} has no task named {name!r}. {suggestion(name, tasks)}")
    return found[name]


def as_text(report: dict[str, Any]) -> str:
    first, last, folder = report["curve"][0], report["curve"][-1], Path(report["folder"])
    return "\n".join(
        [
            f"{report['task']}: {last['steps']:,} steps in {last['seconds']:,.0f} s",
            f"return      {last['return']:,.1f} ± {last['spread']:,.1f}, from {first['return']:,.1f} untrained",
            f"checkpoint  {folder / 'checkpoint.npz'}",
            f"curve       {folder / 'curve.png'}",
            f"replay      {folder / 'replay.gif'}",
        ]
    )
