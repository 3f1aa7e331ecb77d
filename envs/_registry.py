"""The built-in tasks by name, here and in Gymnasium's registry."""

import inspect
import re
from typing import Any

import gymnasium

from jointwise._checks import suggestion

from . import _arms, _games, _go1, _grasp, _handling, _pixels, _terrain, _walkers, _yam
from ._episodes import Episodes
from ._gymnasium import SingleEnv, VectorEnv
from ._randomization import Randomization
from ._task import Task

_CLASSES: tuple[type[Task], ...] = (
    _arms.InvertedPendulum,
    _arms.InvertedDoublePendulum,
    _arms.Reacher,
    _arms.Pusher,
    _walkers.Swimmer,
    _walkers.Hopper,
    _walkers.Walker2d,
    _walkers.HalfCheetah,
    _walkers.Ant,
    _walkers.Humanoid,
    _walkers.HumanoidStandup,
    _handling.PickAndPlace,
    _handling.Carry,
    _grasp.Grasp,
    _games.Platforms,
    _games.KnockDown,
    _terrain.RoughTerrain,
    _pixels.Catch,
    _go1.Go1,
    _yam.Yam,
)
TASKS = {re.sub("(?<=.)([A-Z])", r"_\1", kind.__name__).lower(): kind for kind in _CLASSES}


def known_name(name: str) -> str:
    """Case, hyphens and underscores do not matter, and a Gymnasium id will do."""
    plain = re.sub(r"^jointwise/|-v\d+$|[-_ ]", "", name.lower())
    for known in TASKS:
        if known.replace("_", "") == plain:
            return known
    raise ValueError(f"There is no task named {name!r}. {suggestion(name.lower(), TASKS)} `envs.names()` lists them.")


def as_task(task: Any, options: dict[str, Any]) -> Task:
    """From a name, a class, a task, or an environment that holds one."""
    task = TASKS[known_name(task)] if isinstance(task, str) else getattr(getattr(task, "unwrapped", 0), "task", task)
    if isinstance(task, type) and issubclass(task, Task):
        accepted = inspect.signature(task).parameters
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in accepted.values()):
            for name in options.keys() - accepted.keys():
                raise TypeError(f"{task.__name__} has no option {name!r}. {suggestion(name, accepted)}")
        return task(**options)
    if not isinstance(task, Task):
        raise TypeError(f"A task must be a name such as 'ant', or an `envs.Task`, not {task!r}.")
    if options:
        raise TypeError(f"This task is already made, so it takes no options: {', '.join(options)}. Give its class.")
    return task


def episodes_of(task: Any, randomization: Randomization | None, backend: str, options: dict[str, Any]) -> Episodes:
    return Episodes(as_task(task, options), randomization, backend)


def to_gymnasium(
    task: Any,
    num_envs: int | None = None,
    autoreset_mode: Any = "next_step",
    array: str = "numpy",
    *,
    max_episode_steps: int | None = None,
    render_mode: str | None = None,
    randomization: Randomization | None = None,
    backend: str = "auto",
    **options: Any,
) -> VectorEnv:
    """A Gymnasium `VectorEnv` of a task, its class or its name. `options` go to the task's class.

    With no `num_envs`, it has as many as keep the device busy. `autoreset_mode` is an `AutoresetMode`, "next_step",
    "same_step" or "disabled". `array` is "numpy", "jax" or "torch".
    As in Gymnasium, a `max_episode_steps` of -1 is no limit.
    """
    episodes = episodes_of(task, randomization, backend, options)
    most = episodes.task.episode_length if max_episode_steps is None else max_episode_steps
    return VectorEnv(episodes, num_envs, autoreset_mode, array, None if most == -1 else most, render_mode)


def _single(
    task: str,
    render_mode: str | None = None,
    randomization: Randomization | None = None,
    backend: str = "auto",
    **options: Any,
) -> SingleEnv:
    length = options.get("episode_length")
    if length is not None and length > (limit := TASKS[task].episode_length):
        raise ValueError(
            f"`gymnasium.make` ends this task's episodes after {limit} steps, whatever its `episode_length`. "
            f"Give it `max_episode_steps={length}` in place of that."
        )
    return SingleEnv(episodes_of(task, randomization, backend, options), render_mode, length)


def _vector(task: str, max_episode_steps: int | None = None, **options: Any) -> VectorEnv:
    """`make_vec` always passes the registered limit, which must not override the task's own option."""
    if "episode_length" in options and max_episode_steps == TASKS[task].episode_length:
        max_episode_steps = None
    return to_gymnasium(task, max_episode_steps=max_episode_steps, **options)


def register() -> None:
    for name, kind in TASKS.items():
        gymnasium.register(
            f"jointwise/{kind.__name__}-v0",
            entry_point=f"{__name__}:_single",
            vector_entry_point=f"{__name__}:_vector",
            max_episode_steps=kind.episode_length,
            kwargs={"task": name},
        )
