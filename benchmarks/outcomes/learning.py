"""Train, and give the curve and some other returns, as JSON.

Run `python -m outcomes.learning TASK FOLDER [ALGORITHM SEED]`.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np

from jointwise import envs
from jointwise._cli import train

EPISODES = 64


def mean_return(env: gymnasium.vector.VectorEnv, policy: Callable) -> float:
    """Of each world's first episode."""
    observation, total, running = env.reset(seed=1)[0], np.zeros(env.num_envs), np.ones(env.num_envs, bool)
    while running.any():
        observation, reward, terminated, truncated, _ = env.step(np.asarray(policy(observation)))
        total, running = total + reward * running, running & ~terminated & ~truncated
    return float(total.mean())


def measure(name: str, folder: str, algorithm: str | None = None, seed: str = "0") -> dict:
    if algorithm:
        return train.run(name, Path(folder, name), "auto", None, algorithm=algorithm, seed=int(seed))
    ours, run = envs.to_gymnasium(name, EPISODES), Path(folder, name)
    ours.action_space.seed(0)
    result = {"random": mean_return(ours, lambda _: ours.action_space.sample())}
    if name in ("go1", "catch"):
        result["still"] = mean_return(ours, lambda _: np.zeros(ours.action_space.shape, np.float32))
    if name == "catch":
        result["state"] = envs.train(envs.Catch(pixels=False), run.with_name("state"), name=name)["curve"][-1]["return"]
    curve, policy = train.run(name, run, "auto", None)["curve"], envs.load_policy(run)
    result |= {"trainer": "PPO", "curve": curve, "trained": mean_return(ours, policy)}
    if name == "yam":
        observation = ours.reset(seed=1)[0]
        for _ in range(ours.task.episode_length):
            observation, *_, info = ours.step(np.asarray(policy(observation)))
        result["placed"] = float(info["placed"].mean())
    if (original := f"{type(ours.task).__name__}-v5") in gymnasium.registry:
        result["mujoco"] = mean_return(gymnasium.make_vec(original, EPISODES), policy)
    return result


def draw(results: dict[str, dict], path: Path) -> None:
    from matplotlib.figure import Figure

    from jointwise.envs._pictures import plot_curve

    figure = Figure(figsize=(12, 5), layout="constrained")
    for i, (name, result) in enumerate(results.items()):
        axes = figure.add_subplot(2, -(-len(results) // 2), i + 1)
        plot_curve(axes, result["curve"], f"{name}, {result['trainer']}")
        axes.axhline(result["random"], color="grey", linestyle="--")
    figure.savefig(path, dpi=80)


def draw_algorithms(runs: dict[tuple[str, str], list[dict]], path: Path) -> None:
    """`runs` has each seed's, by task and algorithm."""
    from matplotlib.figure import Figure

    figure, names = Figure(figsize=(9, 10), layout="constrained"), list(dict.fromkeys(name for name, _ in runs))
    for name, row in zip(names, figure.subplots(len(names), 2, squeeze=False), strict=True):
        for axes, key in zip(row, ("steps", "seconds"), strict=True):
            for color, algorithm in enumerate(("ppo", "shac")):
                for seed, run in enumerate(runs[name, algorithm]):
                    x, y = ([point[one] for point in run["curve"][1:]] for one in (key, "return"))
                    axes.plot(x, y, color=f"C{color}", label=None if seed else algorithm.upper())
            axes.set(title=name, xlabel=key, ylabel="return", xscale="log" if key == "steps" else "linear")
            axes.legend()
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
