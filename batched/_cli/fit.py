"""`jointwise demo` for the demos that follow a gradient: minimise the loss, print it, and plot it."""

import sys
from collections import OrderedDict
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._demos import FITS
from jointwise._viewer import MOST_WORLDS

from . import replay
from .demo import table_row

_MOST_TRIES, _GOOD_ENOUGH = 60, 1e-8
_PICTURES = (".png", ".svg", ".pdf")
_BAR = 30


def run(name: str, backend: str, plot: Path | None, html: Path | None) -> dict[str, Any]:
    from scipy.optimize import minimize  # Importing it would slow every other command.

    if plot is not None:
        plot = plot.expanduser()
        if plot.suffix.lower() not in _PICTURES or not plot.parent.is_dir():
            raise ValueError(
                f"--plot needs a file in a folder that exists, ending in {', '.join(_PICTURES)}; not {plot}."
            )
    print(f"{name}: compiling", file=sys.stderr, flush=True)
    fit, tries = FITS[name], []
    loss = fit.make_loss(backend)

    def of_logarithms(logarithms: Array) -> tuple[Array, dict[str, Array]]:
        guess = dict(zip(fit.first_guess, jnp.exp(logarithms), strict=True))
        value, observed = loss(guess)
        return value, OrderedDict(guess | observed)  # `jit` would sort a plain dict.

    with_gradient = jax.jit(jax.value_and_grad(of_logarithms, has_aux=True))

    def evaluate(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        (value, observed), gradient = with_gradient(logarithms)
        tries.append({"loss": float(value)} | {label: float(x) for label, x in observed.items()})
        return float(value), np.asarray(gradient, float) * (float(value) > _GOOD_ENOUGH)  # No slope ends the search.

    start = np.log(list(fit.first_guess.values()))
    minimize(evaluate, start, jac=True, method="L-BFGS-B", options={"maxfun": _MOST_TRIES, "ftol": 0, "gtol": 0})
    report = {"demo": name, "summary": fit.summary, "tries": tries, "best": min(tries, key=lambda one: one["loss"])}
    if plot is not None:
        _draw(report, plot)
    if html is not None:
        _write_replay(report, backend, html)
    return report


def _write_replay(report: dict[str, Any], backend: str, path: Path) -> None:
    """The best try comes first, and then others in their order."""
    fit, tries = FITS[report["demo"]], report["tries"]
    best = tries.index(report["best"])
    numbers = [best, *(n for n in replay.spread(len(tries), MOST_WORLDS - 1).tolist() if n != best)]
    attempts = fit.replay({label: np.array([tries[n][label] for n in numbers]) for label in fit.first_guess}, backend)
    frames = replay.film(attempts.worlds, np.arange(len(numbers)), attempts.steps, attempts.control)
    labels = [f"Try {n + 1}{', the best' * (n == best)}" for n in numbers]
    replay.write(path, attempts.worlds, frames, f"{fit.name}: {fit.summary}", labels, attempts.camera)


def _losses(report: dict[str, Any]) -> np.ndarray:
    return np.maximum([one["loss"] for one in report["tries"]], _GOOD_ENOUGH / 100)


def _draw(report: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure, losses = Figure(figsize=(6, 3.5), layout="constrained"), _losses(report)
    axes = figure.subplots()
    axes.semilogy(range(1, len(losses) + 1), losses, marker="o")
    axes.set(title=f"jointwise demo {report['demo']}", xlabel="gradient evaluations", ylabel="loss")
    axes.locator_params("x", integer=True)
    try:
        figure.savefig(path, dpi=150)
    except OSError as error:
        raise ValueError(f"The plot cannot be written to {path}: {error.strerror}. Choose another file.") from None


def as_text(report: dict[str, Any]) -> str:
    labels, decades = ["try", *report["best"]], np.log10(_losses(report))
    lengths = 1 + np.round((_BAR - 1) * (decades - decades.min()) / (np.ptp(decades) or 1)).astype(int)

    def row(first: Any, one: dict[str, float]) -> str:
        loss, *others = one.values()
        return table_row(labels, [first, f"{loss:.1e}", *others])

    lines = [f"{report['demo']}: {report['summary']}", "", table_row(labels, labels) + "   log of the loss"]
    lines += [f"{row(i + 1, one)}   {'#' * lengths[i]}" for i, one in enumerate(report["tries"])]
    return "\n".join([*lines, row("best", report["best"])])
