"""Train a task with Brax's PPO, and keep a checkpoint from which a later call goes on."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brax.training.acme import running_statistics
from brax.training.agents.ppo import networks
from brax.training.agents.ppo import train as ppo
from brax.training.types import UInt64

from jointwise._worlds import tune_once, usual_batch

from . import _checkpoints
from ._brax import BraxEnv, wrap
from ._checkpoints import Checkpoint

_UNROLL, _MINIBATCHES, _POINTS, _EVALUATED = 16, 16, 20, 64
_LEAST_VARIANCE = 1e-4  # Otherwise a number that was always constant would swamp the policy when it first moves.


@dataclass(frozen=True)
class Settings:
    steps: int = 5_000_000
    worlds: int = 1024
    seed: int = 0
    learning_rate: float = 1e-3
    discounting: float = 0.97
    entropy_cost: float = 3e-3
    reward_scaling: float = 1
    layers: tuple[int, ...] = (64, 64)


_WALKING = Settings(15_000_000, layers=(128, 128), discounting=0.98, reward_scaling=0.1)
DEFAULTS = {
    "inverted_pendulum": Settings(300_000, 256),
    "inverted_double_pendulum": Settings(3_000_000, 256, reward_scaling=0.1),
    "reacher": Settings(2_000_000, 256, discounting=0.95),
    "swimmer": Settings(discounting=0.999, reward_scaling=0.1),
    **dict.fromkeys(("hopper", "walker2d"), replace(_WALKING, discounting=0.995)),
    **dict.fromkeys(("half_cheetah", "humanoid"), _WALKING),
    "ant": replace(_WALKING, steps=4_000_000),
    "rough_terrain": replace(_WALKING, steps=4_000_000, discounting=0.97, reward_scaling=1),
    "humanoid_standup": replace(_WALKING, reward_scaling=1e-3),
    **dict.fromkeys(("pick_and_place", "carry", "platforms", "knock_down"), Settings(2_000_000, 256)),
}


def default_settings(name: str) -> Settings:
    """The task's own, which suit a CPU. An accelerator gets a larger batch, and more steps to have enough updates."""
    own = DEFAULTS.get(name, Settings())
    times = usual_batch() // Settings.worlds
    return replace(own, worlds=own.worlds * times, steps=own.steps * math.isqrt(times))


def saved(folder: Path, name: str) -> Checkpoint | None:
    if not (folder / _checkpoints.FILE).exists():
        return None
    checkpoint = _checkpoints.read(folder)
    if (other := checkpoint.run.get("task")) != name:
        raise ValueError(f"{folder} holds a run of the task {other!r}, not {name!r}. Choose another --out.")
    return checkpoint


def train(
    env: BraxEnv, name: str, settings: Settings, folder: Path, last: Checkpoint | None, report: Callable[[dict], None]
) -> Checkpoint:
    """Go on until the run has `settings.steps` in all. `report` gets each point of the curve, once that is saved."""
    if isinstance(env.observation_size, dict) or len(env._episodes.observation.shape) != 1:
        raise ValueError("`jointwise train` needs an observation that is one flat array. Join its parts in `observe`.")
    if settings.worlds % (multiple := math.lcm(_MINIBATCHES, jax.local_device_count())):
        raise ValueError(f"--worlds must be a multiple of {multiple}, not {settings.worlds}.")
    if last and (last.arrays["normalizer/mean"].size, len(last.arrays["action_range"])) != (
        env.observation_size,
        env.action_size,
    ):
        raise ValueError(
            f"The task's observation or action has changed size since {folder} was made. Choose another --out."
        )
    curve = list(last.run["curve"]) if last else []
    done, spent = (curve[-1]["steps"], curve[-1]["seconds"]) if curve else (0, 0)
    if last and done >= settings.steps:
        return last
    tune_once(env.sys, settings.worlds // jax.local_device_count())
    update = settings.worlds * _UNROLL
    stretch = update * math.ceil(settings.steps / (_POINTS * update))
    points = math.ceil((settings.steps - done) / stretch)
    began, run = time.perf_counter(), {"task": name, "settings": asdict(settings), "curve": curve}
    latest: dict[str, np.ndarray] = {}

    def keep_parameters(steps: int, _: Any, parameters: Any) -> None:
        latest.update(_flat(parameters), action_range=env._episodes.action_range)

    def record(steps: int, metrics: dict[str, Any]) -> None:
        if last and not steps:
            return
        returns = {"return": float(metrics["eval/episode_reward"]), "spread": float(metrics["eval/episode_reward_std"])}
        if not (math.isfinite(sum(returns.values())) and all(np.isfinite(x).all() for x in latest.values())):
            raise ValueError("The policy is no longer finite. The last good checkpoint is kept; lower --learning-rate.")
        curve.append({"steps": done + steps, "seconds": spent + time.perf_counter() - began} | returns)
        if steps:
            _checkpoints.write(folder, Checkpoint(run, latest))
        report(curve[-1])

    ppo.train(
        env,
        num_timesteps=points * stretch,
        num_envs=settings.worlds,
        episode_length=env.episode_length,
        wrap_env_fn=wrap,
        num_evals=points + 1,
        num_eval_envs=_EVALUATED,
        deterministic_eval=True,
        unroll_length=_UNROLL,
        num_minibatches=_MINIBATCHES,
        batch_size=settings.worlds // _MINIBATCHES,
        num_updates_per_batch=4,
        clipping_epsilon=0.2,
        max_grad_norm=1,
        learning_rate=settings.learning_rate,
        discounting=settings.discounting,
        entropy_cost=settings.entropy_cost,
        reward_scaling=settings.reward_scaling,
        normalize_observations=True,
        normalize_observations_std_eps=_LEAST_VARIANCE,
        network_factory=partial(
            networks.make_ppo_networks,
            policy_hidden_layer_sizes=settings.layers,
            value_hidden_layer_sizes=settings.layers,
        ),
        seed=(settings.seed + done) % 2**31,
        restore_params=_nested(last.arrays) if last else None,
        policy_params_fn=keep_parameters,
        progress_fn=record,
    )
    return Checkpoint(run, latest)


def _flat(parameters: Any) -> dict[str, np.ndarray]:
    normalizer, policy, value = parameters
    arrays = {f"normalizer/{name}": np.array(getattr(normalizer, name)) for name in ("mean", "std", "summed_variance")}
    return (
        arrays
        | {"normalizer/count": np.array(int(normalizer.count))}
        | {
            f"{network}/{layer}/{part}": np.array(array)
            for network, layers in (("policy", policy), ("value", value))
            for layer, parts in layers["params"].items()
            for part, array in parts.items()
        }
    )


def _nested(arrays: dict[str, np.ndarray]) -> tuple[Any, ...]:
    layers: dict[str, Any] = {"policy": {}, "value": {}}
    for name, array in arrays.items():
        if (network := name.partition("/")[0]) in layers:
            _, layer, part = name.split("/")
            layers[network].setdefault(layer, {})[part] = jnp.asarray(array)
    normalizer = running_statistics.init_state(arrays["normalizer/mean"], _LEAST_VARIANCE).replace(
        count=UInt64(*divmod(int(arrays["normalizer/count"]), 2**32)),
        **{name: jnp.asarray(arrays["normalizer/" + name]) for name in ("mean", "std", "summed_variance")},
    )
    return normalizer, {"params": layers["policy"]}, {"params": layers["value"]}
