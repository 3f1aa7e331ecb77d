"""`jointwise demo`: run one of the built-in scenes, and report what happens in it."""

import sys
from collections import OrderedDict
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from jointwise._checks import suggestion
from jointwise._demos import DEMOS, FITS, Demo
from jointwise._worlds import Events, Worlds, rollout

from . import replay
from .run import count_steps, flag_lines, flags

_SAMPLE_SECONDS, _MOST_SAMPLES = 0.5, 100


def listing() -> dict[str, str]:
    return {name: demo.summary for name, demo in (DEMOS | FITS).items()}


def listing_as_text(summaries: dict[str, str]) -> str:
    lines = [f"  {name:12}{summary}" for name, summary in summaries.items()]
    return "\n".join(["Run one with `jointwise demo NAME`:", *lines])


def named(name: str) -> Demo:
    if name not in DEMOS:
        raise ValueError(f"There is no demo named {name!r}. {suggestion(name, listing())}")
    return DEMOS[name]


def run(name: str, count: int, seconds: float | None, backend: str, html: Path | None) -> dict[str, Any]:
    demo = named(name)
    scene = demo.scene()
    steps = count_steps(demo.seconds if seconds is None else seconds, scene.dt)
    between = max(round(_SAMPLE_SECONDS / scene.dt), -(-steps // _MOST_SAMPLES))
    worlds = scene.build(count, backend)
    print(f"{name}: {len(scene.bodies)} bodies, {count:,} worlds; compiling", file=sys.stderr, flush=True)
    strength = np.linspace(1, 0, count, endpoint=False, dtype=np.float32)

    @jax.jit(static_argnums=1)
    def advance(worlds: Worlds, steps: int) -> tuple[Worlds, dict[str, Array]]:
        worlds = rollout(worlds, steps, lambda worlds, _: demo.control(worlds, strength))[0]  # type: ignore[arg-type]
        return worlds, OrderedDict(demo.observe(worlds))  # `jit` would sort a plain dict.

    def note_break(world: int, joint: str) -> None:
        if world == 0:
            breaks.append({"by": samples[-1]["time, s"], "joint": joint})

    worlds = start = demo.start(worlds, strength)
    samples: list[dict[str, float]] = []
    breaks: list[dict[str, Any]] = []
    events, progress, total_breaks = Events(), tqdm(total=steps, unit="step"), 0
    events.on("break", note_break)
    for done in range(0, steps, between):
        size = min(between, steps - done)
        worlds, observed = advance(worlds, size)
        values = {label: np.asarray(x, float) for label, x in observed.items()}
        samples.append({"time, s": (done + size) * scene.dt} | {label: x[0].item() for label, x in values.items()})
        total_breaks += events.dispatch(worlds)
        progress.update(size)
    progress.close()
    if html:
        chosen = replay.spread(count)
        frames = replay.film(start, chosen, steps, lambda worlds, _: demo.control(worlds, strength[chosen]))
        replay.write(html, start, frames, f"{name}: {demo.summary}", [f"World {n}" for n in chosen], demo.camera)
    return {
        "demo": name,
        "summary": demo.summary,
        "worlds": count,
        "samples": samples,
        "least": {label: x.min().item() for label, x in values.items()},
        "most": {label: x.max().item() for label, x in values.items()},
        "breaks": breaks,
        "breaks_in_all_worlds": total_breaks,
    } | flags(worlds)


def table_row(labels: list[str], cells: list[Any]) -> str:
    texts = [cell if isinstance(cell, str) else f"{round(cell, 3) + 0:g}" for cell in cells]
    return "".join(text.rjust(max(len(label), 7) + 3) for text, label in zip(texts, labels, strict=True))


def as_text(report: dict[str, Any]) -> str:
    labels = list(report["samples"][0])

    row = partial(table_row, labels)
    lines = [f"{report['demo']}: {report['summary']}", "", "World 0:", row(labels)]
    lines += [row(list(sample.values())) for sample in report["samples"]]
    lines += [f"  {one['joint']} broke by {one['by']:g} s" for one in report["breaks"]]
    lines += ["", f"All {report['worlds']:,} worlds, at the end:"]
    lines += [row([end, *report[end].values()]) for end in ("least", "most")]
    lines += [f"  {report['breaks_in_all_worlds']:,} breaks, {report['flagged_worlds']:,} flagged worlds"]
    return "\n".join([*lines, *flag_lines(report)])
