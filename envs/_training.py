"""Train a task, and keep a checkpoint from which a later call goes on exactly."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, PartitionSpec

from jointwise._checks import suggestion
from jointwise._worlds import usual_batch

from . import _checkpoints
from ._checkpoints import Checkpoint
from ._episodes import Episodes
from ._learner import Learner, Settings, Training
from ._networks import DEVICES
from ._ppo import MINIBATCHES, PPO
from ._shac import SHAC

ALGORITHMS = {"ppo": PPO, "shac": SHAC}
_POINTS = 20
_WALKING = Settings(15_000_000, layers=(128, 128), discounting=0.98, reward_scaling=0.1)
DEFAULTS = {
    "inverted_pendulum": Settings(300_000, 256),
    "inverted_double_pendulum": Settings(3_000_000, 256, reward_scaling=0.1),
    "reacher": Settings(2_000_000, 256, discounting=0.95),
    "swimmer": Settings(discounting=0.999, reward_scaling=0.1),
    # With less entropy and fewer updates, it settles for diving forwards.
    "hopper": replace(_WALKING, steps=5_000_000, worlds=256, discounting=0.99, entropy_cost=0.01),
    "walker2d": replace(_WALKING, discounting=0.995),
    **dict.fromkeys(("half_cheetah", "humanoid"), _WALKING),
    "ant": replace(_WALKING, steps=4_000_000),
    "rough_terrain": replace(_WALKING, steps=4_000_000, discounting=0.97, reward_scaling=1),
    "humanoid_standup": replace(_WALKING, reward_scaling=1e-3),
    **dict.fromkeys(("pick_and_place", "carry", "platforms", "knock_down"), Settings(2_000_000, 256)),
    "grasp": Settings(500_000, 256, entropy_cost=0.01),
    "catch": Settings(1_000_000, 256),
    "go1": replace(_WALKING, steps=6_000_000, worlds=512, discounting=0.97),
    "yam": Settings(3_000_000, 256, discounting=0.96, reward_scaling=0.1, entropy_cost=0.01),
}
_FOR_SHAC: dict[str, dict[str, Any]] = {
    "ant": {"discounting": 0.99, "entropy_cost": 0.015},
    "go1": {"entropy_cost": 0.005},
    "hopper": {"entropy_cost": 0.02},
    "half_cheetah": {"entropy_cost": 0.06},
}
Report = Callable[[dict[str, float], dict[str, float]], None]


def default_settings(name: str, algorithm: str) -> Settings:
    """The task's own, which suit a CPU. An accelerator gets a larger batch, and more steps to have enough updates."""
    if algorithm not in ALGORITHMS:
        raise ValueError(f"There is no algorithm {algorithm!r}. {suggestion(algorithm, ALGORITHMS)}")
    own, times = DEFAULTS.get(name, Settings()), usual_batch() // Settings.worlds
    if algorithm == "shac":
        own = replace(own, algorithm="shac", steps=own.steps // 5, worlds=64, entropy_cost=0.01)
        own = replace(replace(own, discounting=min(own.discounting, 0.99)), **_FOR_SHAC.get(name, {}))
    return replace(own, worlds=own.worlds * times, steps=own.steps * math.isqrt(times))


def saved(folder: Path, name: str) -> Checkpoint | None:
    if not (folder / _checkpoints.FILE).exists():
        return None
    checkpoint = _checkpoints.read(folder)
    if (other := checkpoint.run.get("task")) != name:
        raise ValueError(f"{folder} holds a run of the task {other!r}, not {name!r}. Choose another --out.")
    return checkpoint


def train(
    episodes: Episodes, name: str, settings: Settings, folder: Path, last: Checkpoint | None, report: Report
) -> Checkpoint:
    """Go on until the run has `settings.steps` in all. `report` gets each point of the curve, and more numbers."""
    if settings.worlds % (multiple := math.lcm(MINIBATCHES, jax.local_device_count())):
        raise ValueError(f"--worlds must be a multiple of {multiple}, not {settings.worlds}.")
    learner, curve = ALGORITHMS[settings.algorithm](episodes, settings), list(last.run["curve"]) if last else []
    done, spent = (curve[-1]["steps"], curve[-1]["seconds"]) if curve else (0, 0)
    began, keys = time.perf_counter(), jax.random.split(jax.random.PRNGKey(settings.seed), 3)
    learned = learner.new_networks(keys[0])
    if last:
        learned = _checkpoints.learned_in(last, learned, folder)
        if done >= settings.steps:
            return last
    training = jax.jit(learner.begin)(jax.random.fold_in(keys[1], done % 2**31), learned)
    training = _checkpoints.resumed(last, training) if last else training
    advance, evaluate, size = _updates(learner), jax.jit(learner.evaluate), settings.worlds * settings.horizon
    updates, run = math.ceil(settings.steps / (_POINTS * size)), {"task": name, "settings": asdict(settings)}

    def record(losses: dict[str, Any]) -> Checkpoint:
        learned = jax.device_get(training.learned)
        returns, metrics = jax.device_get(evaluate(learned, jax.random.fold_in(keys[2], len(curve))))
        if not all(np.isfinite(x).all() for x in jax.tree.leaves((returns, learned))):
            raise ValueError("The policy is no longer finite. The last good checkpoint is kept; lower --learning-rate.")
        point = {"steps": done, "seconds": spent + time.perf_counter() - began}
        curve.append(point | {"return": float(returns.mean()), "spread": float(returns.std())})
        checkpoint = Checkpoint(run | {"curve": curve}, _checkpoints.arrays_of(training, learner))
        numbers = {f"eval/{name}": x for name, x in metrics.items()} | {f"train/{n}": x for n, x in losses.items()}
        if done:
            _checkpoints.write(folder, checkpoint)
        report(curve[-1], {name: float(x) for name, x in numbers.items()})
        return checkpoint

    checkpoint = last or record({})
    while done < settings.steps:
        count = min(updates, math.ceil((settings.steps - done) / size))
        training, losses = advance(training, np.float32((done + size * np.arange(updates)) / settings.steps), count)
        done += count * size
        checkpoint = record(losses)
    return checkpoint


def _updates(learner: Learner) -> Callable[..., tuple[Training, dict[str, Array]]]:
    """Several updates in one call, with the worlds split over this host's devices. It gives the last one's losses."""

    def advance(training: Training, progress: Array, count: Array) -> tuple[Training, dict[str, Array]]:
        losses = dict.fromkeys(learner.losses, jnp.zeros(()))
        training, losses = lax.fori_loop(
            0, count, lambda i, now: learner.update(now[0], progress[i]), (training, losses)
        )
        return training, lax.pmean(losses, DEVICES)

    mesh, whole = Mesh(np.array(jax.local_devices()), (DEVICES,)), PartitionSpec()
    split = Training(PartitionSpec(DEVICES), whole, whole, whole)  # type: ignore[arg-type]
    sharded = jax.shard_map(
        advance, mesh=mesh, in_specs=(split, whole, whole), out_specs=(split, whole), check_vma=False
    )
    places = jax.tree.map(lambda spec: jax.NamedSharding(mesh, spec), split)
    compiled = jax.jit(sharded)
    return lambda training, *others: compiled(jax.device_put(training, places), *others)
