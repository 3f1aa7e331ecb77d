"""Tasks for reinforcement learning, as Brax and Gymnasium environments. See docs/learning.md.

Importing this registers ids such as "jointwise/Ant-v0" with Gymnasium. Brax is imported only when it is first needed.
"""

import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _registry
from ._arms import InvertedDoublePendulum, InvertedPendulum, Pusher, Reacher
from ._games import KnockDown, Platforms
from ._go1 import Go1
from ._grasp import Grasp
from ._handling import Carry, PickAndPlace
from ._pixels import Catch
from ._policy import Policy, load_policy
from ._randomization import Randomization, Vary
from ._registry import to_gymnasium
from ._task import Task
from ._walkers import Ant, HalfCheetah, Hopper, Humanoid, HumanoidStandup, Swimmer, Walker2d
from ._yam import Yam

__all__ = [
    "Ant",
    "Carry",
    "Catch",
    "Go1",
    "Grasp",
    "HalfCheetah",
    "Hopper",
    "Humanoid",
    "HumanoidStandup",
    "InvertedDoublePendulum",
    "InvertedPendulum",
    "KnockDown",
    "PickAndPlace",
    "Platforms",
    "Policy",
    "Pusher",
    "Randomization",
    "Reacher",
    "Swimmer",
    "Task",
    "Vary",
    "Walker2d",
    "Yam",
    "load_policy",
    "make",
    "names",
    "task_name",
    "to_brax",
    "to_gymnasium",
    "to_rsl_rl",
    "to_sb3",
    "train",
    "wrap",
]

_registry.register()


def names() -> tuple[str, ...]:
    """Of the built-in tasks."""
    return tuple(_registry.TASKS)


def task_name(name: str) -> str:
    """A built-in task's name, from any spelling of it or from its Gymnasium id."""
    return _registry.known_name(name)


def make(name: str, **options: Any) -> Any:
    """A built-in task as a `brax.envs.Env`. It takes the keywords of `to_brax`."""
    return to_brax(name, **options)


def to_brax(task: Any, *, randomization: Randomization | None = None, backend: str = "auto", **options: Any) -> Any:
    """A `brax.envs.Env` of a task, its class or its name. `options` go to the task's class.

    Its actions run from -1 to 1, and are scaled to the task's range.
    """
    from ._brax import BraxEnv

    return BraxEnv(_registry.episodes_of(task, randomization, backend, options))


def to_rsl_rl(task: Any, num_envs: int | None = None, *, seed: int | None = None, **options: Any) -> Any:
    """A `VecEnv` of rsl_rl, which has been reset. `options` are those of `to_gymnasium`.

    Its observations are the groups "policy" and "critic", of which only the second has the privileged parts. Actions
    are clipped to the task's range.
    """
    env = _for_trainer("rsl_rl", "rsl-rl-lib", "jax", task, num_envs, options)
    from ._rsl_rl import RslRlEnv

    return RslRlEnv(env, seed, {"task": type(env.task).__name__, "dt": env.dt})


def to_sb3(task: Any, num_envs: int | None = None, **options: Any) -> Any:
    """A `VecEnv` of Stable-Baselines3, with no privileged observations. `options` are those of `to_gymnasium`."""
    env = _for_trainer("stable_baselines3", "stable-baselines3", "numpy", task, num_envs, options)
    from ._sb3 import Sb3Env

    return Sb3Env(env)


def _for_trainer(module: str, package: str, array: str, task: Any, count: int | None, options: dict[str, Any]) -> Any:
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(f"This adapter needs {module}. Run `pip install {package}`.")
    for name in options.keys() & {"autoreset_mode", "array"}:
        raise ValueError(f"{module} has its own rule for `{name}`, so leave that out.")
    return to_gymnasium(task, count, "same_step", array, **options)


def wrap(
    env: Any, episode_length: int | None = None, action_repeat: int = 1, randomization_fn: Callable | None = None
) -> Any:
    """Batch a Brax env, end its episodes and start fresh ones. Give it to Brax's trainers as `wrap_env_fn`.

    `info["final_obs"]` is each step's observation before any reset, and `info["truncation"]` marks a time limit.
    """
    from . import _brax

    return _brax.wrap(env, episode_length, action_repeat, randomization_fn)


def train(
    task: Any,
    folder: str | os.PathLike,
    *,
    name: str | None = None,
    steps: int | None = None,
    worlds: int | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    algorithm: str | None = None,
    backend: str = "auto",
    html: str | os.PathLike | None = None,
    progress: Callable[[int, int, float | None], None] = lambda *_: None,
) -> dict[str, Any]:
    """Train a task, its class or its name as `jointwise train` does, or go on with the run that is in the folder.

    `algorithm` is "ppo" or "shac". A setting that is None stays as the run or the task has it.
    `progress(steps, total, score)` is called at the start, with no score, and after each evaluation. Returns the run's
    settings and its learning curve.
    """
    from . import _run

    episodes = _registry.episodes_of(task, None, backend, {})
    name = name or (task_name(task) if isinstance(task, str) else type(episodes.task).__name__)
    given = {"steps": steps, "worlds": worlds, "learning_rate": learning_rate, "seed": seed, "algorithm": algorithm}
    page = None if html is None else Path(html).expanduser()
    return _run.run(episodes, name, Path(folder).expanduser(), given, page, progress)
