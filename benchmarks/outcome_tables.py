"""The tables of what comes out right, and not how fast: errors, other packages' models, kernels and policies."""

import argparse
import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

from cases import CASES
from report import DOCS, PEERS, accelerator, child, python_for, table
from workload import CORES

LEARNED = {"inverted_pendulum": 950, "ant": 3000} | dict.fromkeys(
    ("reacher", "pick_and_place", "carry", "platforms", "knock_down", "rough_terrain")
)
CASE_SECONDS = 90


def cuda(_: argparse.Namespace) -> str:
    results = child("assemble.py")
    groups = {"Gymnasium's models": "(?!demo|gradient)", "The demos": "demo", "Ant's gradient": "gradient"}

    def row(label: str, start: str) -> list[str]:
        scenes = [kernels for name, kernels in results.items() if re.match(start, name)]
        most = (max(one[name] for kernels in scenes for one in kernels) for name in ("registers", "stack"))
        return [label, *map(str, (len(scenes), sum(map(len, scenes)), *most))]

    header = ["", "Scenes", "Kernels assembled", "Most registers", "Most bytes of stack"]
    return table(header, [row(*group) for group in groups.items()])


def accuracy(arguments: argparse.Namespace) -> str:
    """Nothing is timed here, so the runs share the cores."""
    engines = {"jointwise": "jointwise", "mujoco": "MuJoCo"} | PEERS

    def cell(number: int, engine: str) -> str:
        try:
            result = child("accuracy.py", engine, number, python=python_for(arguments, engine), seconds=CASE_SECONDS)
        except RuntimeError as error:
            print(error, file=sys.stderr)
            return f"over {CASE_SECONDS} s" if "took over" in str(error) else "did not run"
        if not math.isfinite(error := result["error"]):
            return "not finite"
        shown = f"{error:,.0f}" if 10 <= error < 1e6 else f"{error:.2g}"
        return shown if error > CASES[number].bar else f"**{shown}**"

    with ThreadPoolExecutor(1 if accelerator() else CORES) as pool:
        cells = [[pool.submit(cell, number, engine) for engine in engines] for number in range(len(CASES))]
    rows = [
        [case.label, f"{case.bar:g}", *(one.result() for one in own)] for case, own in zip(CASES, cells, strict=True)
    ]
    met = [str(sum(row[2 + i].startswith("**") for row in rows)) for i in range(len(engines))]
    return table(["Error", "Bar", *engines.values()], [*rows, [f"Within the bar, of {len(rows)}", "", *met]])


def learning(arguments: argparse.Namespace) -> str:
    from learning import draw

    with TemporaryDirectory() as folder:
        results = {name: child("learning.py", name, arguments.runs or folder, seconds=3600) for name in LEARNED}
    if arguments.write:
        draw(results, DOCS / "learning.png")

    def row(name: str, result: dict) -> list[str]:
        last, bar = result["curve"][-1], LEARNED[name]
        passed = [
            f"{bar:,} after {point['seconds']:.0f} s" for point in result["curve"] if bar and point["return"] > bar
        ]
        returns = (f"{result[key]:,.1f}" if key in result else "" for key in ("random", "still", "trained", "mujoco"))
        spent = f"{last['steps'] / 1e6:.1f}", f"{last['seconds']:.0f}"
        return [f"`{name}`", result["trainer"], *spent, *returns, *(passed[:1] or [""])]

    policies = "Random policy", "Standing still", "Trained", "In MuJoCo"
    header = ["Task", "Trainer", "Million steps", "Seconds", *policies, "Passes"]
    return table(header, [row(*one) for one in results.items()])


def zoo(_: argparse.Namespace) -> str:
    return zoo_table(child("zoo.py", seconds=3600))


def zoo_table(results: dict[str, dict]) -> str:
    counts = {"mujoco": "MuJoCo loads", "run": "Of those, run unflagged", "whole": "And lack no feature"}
    counts["others"] = "URDF files that run, and MuJoCo refuses"
    rows = [[label, *(str(one[key]) for one in results.values())] for key, label in counts.items()]
    rows.append(["Largest error of a pose", *(f"{one['pose_error']:.1e}" for one in results.values())])
    failed = [f"- `{name}`: {cause}" for one in results.values() for name, cause in one["failed"].items()]
    text = table(["", *(f"`{package}`" for package in results)], rows)
    return "\n".join([text, "", "These do not run unflagged:", "", *failed]) if failed else text


SECTIONS = cuda, accuracy, zoo, learning
