"""How the simulation's gradient compares with a sampled one as the horizon grows, as `docs/horizons.png`.

Run `python -m outcomes.horizons FOLDER ...`, with the folders of trained runs, each named after its task.
"""

import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from matplotlib.figure import Figure

from jointwise import envs
from jointwise.envs._episodes import Episodes

STATES, DRAWS, NOISE, LEAD_IN = 8, 512, 0.2, 60
HORIZONS = 2 ** np.arange(6)


def measure(folder: Path) -> np.ndarray:
    """For each horizon: its seconds, the angle between the two means, and the ratio of the two variances."""
    episodes, policy = Episodes(envs.to_gymnasium(folder.name, 1).task, None, "auto"), envs.load_policy(folder)
    episodes.differentiates_forces = False

    def act(moment: object, offset: jax.Array) -> tuple:
        moment, outcome = jax.vmap(episodes.advance)(moment, policy(moment.observation) + offset)
        return moment, outcome.reward

    @jax.jit
    def returns_and_slopes(start: object, noise: jax.Array, horizon: int) -> tuple:
        def returns(first: jax.Array) -> tuple:
            rewards = lax.scan(act, start, noise.at[0].set(first))[1]
            own = jnp.where(jnp.arange(len(noise))[:, None] < horizon, rewards, 0).sum(0)
            return own.sum(), own

        return jax.grad(returns, has_aux=True)(noise[0])[::-1]

    size, rows = len(episodes.action_range), []
    start = jax.jit(jax.vmap(partial(episodes.begin, episodes.start)))(jax.random.split(jax.random.PRNGKey(0), STATES))
    start = jax.tree.map(lambda x: x.repeat(DRAWS, 0), lax.scan(act, start, jnp.zeros((LEAD_IN, STATES, size)))[0])
    noise = NOISE * jax.random.normal(jax.random.key(1), (HORIZONS[-1], STATES * DRAWS, size))
    for horizon in HORIZONS:
        own, slopes = (
            np.asarray(x, float).reshape(STATES, DRAWS, -1) for x in returns_and_slopes(start, noise, horizon)
        )
        sampled = (own - own.mean(1, keepdims=True)) * np.reshape(noise[0], slopes.shape) / NOISE**2
        a, b = (x.mean(1) / np.linalg.norm(x.mean(1), axis=-1, keepdims=True) for x in (slopes, sampled))
        angle, ratio = np.degrees(np.arccos((a * b).sum(-1))), slopes.var(1).sum(-1) / sampled.var(1).sum(-1)
        rows.append([horizon * episodes.dt, np.nanmedian(angle), np.nanmedian(ratio)])
    return np.array(rows)


if __name__ == "__main__":
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    angles, ratios = figure.subplots(1, 2)
    for folder in map(Path, sys.argv[1:]):
        seconds, angle, ratio = (found := measure(folder)).T
        print(folder.name, found.tolist())
        angles.semilogx(seconds, angle, "o-", label=folder.name)
        ratios.loglog(seconds, ratio, "o-")
    angles.set(xlabel="horizon, s", ylabel="degrees from the sampled gradient")
    ratios.set(xlabel="horizon, s", ylabel="variance, over the sampled one's")
    angles.legend()
    figure.savefig(Path(__file__).parents[2] / "docs/horizons.png", dpi=80)
