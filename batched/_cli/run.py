"""`jointwise run`: step a model under random controls, and measure it."""

import math
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from tqdm import tqdm

from jointwise import Scene
from jointwise._checks import CAUSES, Error, ModelError
from jointwise._devices import default_device, platform_of
from jointwise._formats import model_path
from jointwise._live import control_ranges
from jointwise._viewer import MOST_WORLDS
from jointwise._worlds import Worlds, step
from jointwise.fuse import instruction_set

from . import replay

CONTROL_EVERY = 5
_MOST_STEPS = 10**9


class Distribution:
    """Percentiles of lengths to 0.5%, in constant memory however long the run."""

    _LEAST, _RATIO, _BINS = 1e-9, 1.005, 6000

    def __init__(self) -> None:
        self._counts, self._most = np.zeros(self._BINS, np.int64), 0.0

    def add(self, values: np.ndarray) -> None:
        values = values[np.isfinite(values)]
        bins = np.ceil(np.log(np.maximum(values, self._LEAST) / self._LEAST) / math.log(self._RATIO)).astype(int)
        self._counts += np.bincount(np.clip(bins, 0, self._BINS - 1), minlength=self._BINS)
        self._most = max(self._most, float(values.max(initial=0)))

    def millimetres(self) -> dict[str, float]:
        edge = self._LEAST * self._RATIO ** int(np.searchsorted(self._counts.cumsum(), 0.99 * self._counts.sum()))
        return {"p99": 1e3 * min(edge, self._most), "max": 1e3 * self._most}


def find_model(model: str) -> Path:
    path = Path(model).expanduser()
    if path.is_file() or path.suffix or path.name != model:
        return path
    try:
        return model_path(model)
    except ModelError as error:
        if path.is_dir():
            return path
        raise ModelError(f"There is no file {model!r}. {error}") from None


@jax.jit(static_argnums=2, donate_argnums=0)
def _advance(worlds: Worlds, control: Array, steps: int) -> tuple[Worlds, tuple[Array, Array]]:
    worlds = step(worlds.actuators.set(control=control), steps)
    return worlds, (jnp.max(worlds.joints.gap, -1, initial=0), jnp.max(worlds.contacts.depth, -1, initial=0))


def count_steps(seconds: float, dt: float) -> int:
    if seconds / dt > _MOST_STEPS:
        raise ValueError(f"{seconds:g} seconds would be over {_MOST_STEPS:,} steps of {dt:g} s. Ask for fewer.")
    return max(round(seconds / dt), 1)


def flags(worlds: Worlds) -> dict[str, Any]:
    errors = np.asarray(worlds.errors)
    return {
        "flagged_worlds": int(np.count_nonzero(errors)),
        "flags": {error.name: n for error in Error if (n := int(np.count_nonzero(errors & int(error))))},
    }


def flag_lines(report: dict[str, Any]) -> list[str]:
    return [f"  {name} in {n:,}: {CAUSES[Error[name]]}." for name, n in report["flags"].items()]


def run(
    model: str,
    count: int,
    seconds: float,
    backend: str,
    seed: int,
    html: Path | None,
    **options: Any,
) -> dict[str, Any]:
    path = find_model(model)
    scene = Scene.from_file(path, **options)
    steps = count_steps(seconds, scene.dt)
    worlds = scene.build(count, backend)
    print(f"{path.name}: {len(scene.bodies)} bodies, {count:,} worlds; compiling", file=sys.stderr, flush=True)
    random, (lower, upper) = np.random.default_rng(seed), control_ranges(worlds)

    def draw() -> np.ndarray:
        return lower + (upper - lower) * random.random((count, len(lower)), np.float32)

    # The replay steps these again afterwards, under the same controls, so that it costs the measured run nothing.
    filmed, controls = np.arange(min(count, MOST_WORLDS) if html else 0), []
    start = jax.tree.map(lambda x: np.asarray(x)[filmed], worlds)

    began = time.perf_counter()
    sizes = {min(CONTROL_EVERY, steps), steps % CONTROL_EVERY} - {0}
    compiled = {size: _advance.lower(worlds, draw(), size).compile() for size in sizes}
    compile_seconds = time.perf_counter() - began

    gaps, depths, progress = Distribution(), Distribution(), tqdm(total=steps, unit="step")
    began = time.perf_counter()
    for done in range(0, steps, CONTROL_EVERY):
        size = min(CONTROL_EVERY, steps - done)
        control = draw()
        if html and done * scene.dt < replay.MOST_SECONDS:
            controls.append(control[filmed])
        worlds, (gap, depth) = compiled[size](worlds, control)
        gaps.add(np.asarray(gap))
        depths.add(np.asarray(depth))
        progress.update(size)
    progress.close()
    wall_seconds = time.perf_counter() - began
    if html:
        drawn = jnp.asarray(np.stack(controls))
        frames = replay.film(start, filmed, steps, lambda w, n: w.actuators.set(control=drawn[n // CONTROL_EVERY]))
        replay.write(html, start, frames, path.name)
    platform = platform_of(default_device())
    return {
        "model": str(path),
        "worlds": count,
        "steps": steps,
        "dt": scene.dt,
        "backend": worlds.backend,
        "platform": platform,
        "instruction_set": instruction_set() if (worlds.backend, platform) == ("fused", "cpu") else None,
        "compile_seconds": compile_seconds,
        "wall_seconds": wall_seconds,
        "steps_per_second": count * steps / wall_seconds,
        "simulated_seconds_per_second": count * steps * scene.dt / wall_seconds,
        "joint_gap_mm": gaps.millimetres(),
        "penetration_mm": depths.millimetres(),
        "on_fast_path": float(np.mean(worlds.on_fast_path)),
    } | flags(worlds)


def as_text(report: dict[str, Any]) -> str:
    def spread(lengths: dict[str, float]) -> str:
        return f"{lengths['p99']:.3g} mm at the 99th percentile, {lengths['max']:.3g} mm at most"

    backend = f"{report['backend']} ({report['instruction_set'] or report['platform']})"
    rows = {
        "model": report["model"],
        "worlds": f"{report['worlds']:,}, each for {report['steps']:,} steps of {1e3 * report['dt']:g} ms",
        "backend": f"{backend}, compiled in {report['compile_seconds']:.1f} s",
        "steps per second": f"{report['steps_per_second']:,.0f}",
        "simulated seconds per second": f"{report['simulated_seconds_per_second']:,.1f}",
        "on the fast path": f"{report['on_fast_path']:.1%} of the worlds, at the end",
        "joint gap": spread(report["joint_gap_mm"]),
        "penetration": spread(report["penetration_mm"]),
        "flagged worlds": f"{report['flagged_worlds']:,}",
    }
    lines = [f"{label:30}{value}" for label, value in rows.items()]
    return "\n".join([*lines, *flag_lines(report)])
