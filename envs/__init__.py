"""Tasks for reinforcement learning, as Brax and Gymnasium environments. See docs/learning.md.

Importing this registers ids such as "jointwise/Ant-v0" with Gymnasium. Brax is imported only when it is first needed.
"""

from collections.abc import Callable
from typing import Any

from . import _registry
from ._arms import InvertedDoublePendulum, InvertedPendulum, Pusher, Reacher
from ._checkpoints import Policy, load_policy
from ._games import KnockDown, Platforms
from ._handling import Carry, PickAndPlace
from ._randomization import Randomization, Vary
from ._registry import to_gymnasium
from ._task import Task
from ._walkers import Ant, HalfCheetah, Hopper, Humanoid, HumanoidStandup, Swimmer, Walker2d

__all__ = [
    "Ant",
    "Carry",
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
    "load_policy",
    "make",
    "names",
    "to_brax",
    "to_gymnasium",
    "wrap",
]

_registry.register()


def names() -> tuple[str, ...]:
    """Of the built-in tasks."""
    return tuple(_registry.TASKS)


def make(name: str, **options: Any) -> Any:
    """A built-in task as a `brax.envs.Env`. It takes the keywords of `to_brax`."""
    return to_brax(name, **options)


def to_brax(task: Any, *, randomization: Randomization | None = None, backend: str = "auto", **options: Any) -> Any:
    """A `brax.envs.Env` of a task, its class or its name. `options` go to the task's class.

    Its actions run from -1 to 1, and are scaled to the task's range.
    """
    from ._brax import BraxEnv

    return BraxEnv(_registry.episodes_of(task, randomization, backend, options))


def wrap(
    env: Any, episode_length: int | None = None, action_repeat: int = 1, randomization_fn: Callable | None = None
) -> Any:
    """Batch a Brax env, end its episodes and start fresh ones. Give it to Brax's trainers as `wrap_env_fn`.

    `info["final_obs"]` is each step's observation before any reset, and `info["truncation"]` marks a time limit.
    """
    from . import _brax

    return _brax.wrap(env, episode_length, action_repeat, randomization_fn)
