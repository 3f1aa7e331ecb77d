"""`jointwise train`: train a task, into a folder that holds the checkpoint, the curve and a replay."""

import runpy
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tqdm import tqdm

from jointwise._checks import suggestion

from . import replay


def run(task: str, out: Path | None, backend: str, html: Path | None, **given: Any) -> dict[str, Any]:
    """`given` are settings, each of which None leaves as the checkpoint or the task has it."""
    from jointwise import envs

    file, _, own = task.rpartition(":")
    name = own if file else envs.task_name(task)
    if file and name in envs.names():
        raise ValueError(f"{name!r} is the name of a built-in task. Call yours something else.")
    kind = _task_in_file(Path(file).expanduser(), own) if file else name
    folder = (out or Path("runs") / name).expanduser()
    if html is None or html.expanduser().parent.resolve() != folder.resolve() or folder.is_dir():
        html = replay.writable(html)  # The run's own folder may not be there yet.
    bars: list[tqdm] = []

    def progress(done: int, total: int, score: float | None) -> None:
        if score is None:
            print(f"{name}: {f'going on from step {done:,}' if done else 'compiling'}", file=sys.stderr, flush=True)
            bars.append(stack.enter_context(tqdm(total=total, initial=done, unit="step", unit_scale=True)))
        else:
            bars[0].set_postfix_str(f"return {score:,.1f}", refresh=False)
            bars[0].update(done - bars[0].n)

    try:
        with ExitStack() as stack:
            report = envs.train(kind, folder, name=name, backend=backend, html=html, progress=progress, **given)
    except OSError as error:
        raise ValueError(
            f"{error.filename or folder} cannot be used: {error.strerror}. Choose another --out."
        ) from None
    except KeyboardInterrupt:
        print(f"\nThe same command goes on from the last checkpoint in {folder}.", end="", file=sys.stderr)
        raise
    if html:
        print(f"wrote {html}", file=sys.stderr)
    return report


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
            f"policy      {folder / 'policy.onnx'}",
            f"logs        {folder / 'tensorboard'}",
            f"curve       {folder / 'curve.png'}",
            f"replay      {folder / 'replay.gif'}",
        ]
    )
