"""The tables of what comes out right, and not how fast: errors, other packages' models, kernels and policies."""

import argparse
import math
import os
import re
import statistics
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

from harness.report import DOCS, PEERS, accelerator, child, python_for, table
from harness.workload import CORES
from outcomes.cases import CASES

SPEED_HEADER = "On the fast path", "Times MuJoCo's speed"
LEARNED = {"ant": 3000, "inverted_pendulum": 950} | dict.fromkeys(
    ("go1", "catch", "pick_and_place", "carry", "grasp", "platforms", "knock_down", "rough_terrain", "yam")
)
CASE_SECONDS = 90


def cuda(_: argparse.Namespace) -> str:
    results = child("gpu.assemble")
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
            result = child(
                "outcomes.accuracy", engine, number, python=python_for(arguments, engine), seconds=CASE_SECONDS
            )
        except RuntimeError as error:
            print(error, file=sys.stderr)
            return f"over {CASE_SECONDS} s" if "took over" in str(error) else "did not run"
        if not math.isfinite(error := result["error"]):
            return "not finite"
        return f"{error:,.0f}" if 10 <= error < 1e6 else f"{error:.2g}"

    with ThreadPoolExecutor(1 if accelerator() else CORES) as pool:
        cells = [[pool.submit(cell, number, engine) for engine in engines] for number in range(len(CASES))]
    rows = [[case.label, *(one.result() for one in own)] for case, own in zip(CASES, cells, strict=True)]
    return table(["Error", *engines.values()], rows)


def _trained(arguments: argparse.Namespace, jobs: list[tuple]) -> list[dict]:
    """Each job is a task, and perhaps an algorithm and a seed. On a CPU, each runs on a core of its own."""
    free: SimpleQueue[int] = SimpleQueue()
    for core in [-1] if accelerator() else os.sched_getaffinity(0):
        free.put(core)

    def train(job: tuple) -> dict:
        if (core := free.get()) >= 0:
            os.sched_setaffinity(0, {core})  # Of this thread, from which its child takes it.
        try:
            own = Path(arguments.runs or folder, "".join(map(str, job[1:])))
            return child("outcomes.learning", job[0], own, *job[1:], seconds=3600)
        finally:
            free.put(core)

    with TemporaryDirectory() as folder, ThreadPoolExecutor(free.qsize()) as pool:
        return list(pool.map(train, jobs))


def learning(arguments: argparse.Namespace) -> str:
    from outcomes.learning import draw

    results = dict(zip(arguments.tasks, _trained(arguments, [(name,) for name in arguments.tasks]), strict=True))
    if arguments.write:
        draw(results, DOCS / "learning.png")

    def row(name: str, result: dict) -> list[str]:
        last, bar = result["curve"][-1], LEARNED.get(name)
        passed = [
            f"{bar:,} after {point['seconds']:.0f} s" for point in result["curve"] if bar and point["return"] > bar
        ]
        passed += [f"{result['placed']:.0%} are placed and let go"] if "placed" in result else []
        returns = (
            f"{result[key]:,.1f}" if key in result else "" for key in ("random", "still", "trained", "state", "mujoco")
        )
        spent = f"{last['steps'] / 1e6:.1f}", f"{last['seconds']:.0f}"
        return [f"`{name}`", result["trainer"], *spent, *returns, *(passed[:1] or [""])]

    policies = "Random policy", "Standing still", "Trained", "From the state", "In MuJoCo"
    header = ["Task", "Trainer", "Million steps", "Seconds", *policies, "Passes"]
    return table(header, [row(*one) for one in results.items()])


def zoo(arguments: argparse.Namespace) -> str:
    return zoo_table(child("outcomes.zoo", arguments.every, seconds=10800))


def zoo_table(results: dict[str, dict]) -> str:
    def converges(own: dict) -> bool:
        return own["errors"][1] < max(own["errors"][0] / 2, 1e-5)

    def summary(label: str, own: list[dict]) -> list[str]:
        ran = [one for one in own if "speed" in one]
        counts = len(own), sum(not one["lacks"] for one in own), len(ran), sum(one["finite"] for one in ran)
        median = f"{statistics.median(one['speed'] for one in ran):.1f}" if ran else ""
        return [label, *map(str, (*counts, sum(map(converges, ran)))), median]

    def row(name: str, own: dict) -> list[str]:
        errors = " to ".join(f"{1e3 * error:.2g}" for error in own["errors"])
        return [
            f"`{name.split('/')[0]}`",
            f"`{'/'.join(name.split('/')[-2:])}`",
            "yes" if own["finite"] else "no",
            errors,
            *speed_cells(own),
        ]

    packages = dict.fromkeys(name.split("/")[0] for name in results)
    rows = [summary(f"`{one}`", [own for name, own in results.items() if name.startswith(one)]) for one in packages]
    header = [
        "Package",
        "Models",
        "Lack nothing",
        "Were run",
        "Stay finite",
        "Converge",
        "Times MuJoCo's speed, median",
    ]
    lacks = Counter(feature for own in results.values() for feature in own["lacks"])
    each = [row(name, own) for name, own in results.items() if "speed" in own]
    parts = (
        table(header, [*rows, summary("**All**", list(results.values()))]),
        table(["What is lacking", "Models"], [[name, str(n)] for name, n in lacks.most_common()]),
    )
    return "\n\n".join(
        [*parts[: 1 + bool(lacks)], table(["Package", "Model", "Finite", "Error, mm", *SPEED_HEADER], each)]
    )


def speed_cells(result: dict) -> list[str]:
    return [f"{result['on_fast_path']:.0%}", f"{result['speed']:.1f}"]


def menagerie(_: argparse.Namespace) -> str:
    results = child("outcomes.menagerie", seconds=3600)
    rows = [[f"`{name}`", *speed_cells(own)] for name, own in results.items()]
    median = statistics.median(own["speed"] for own in results.values())
    return table(["Scene", *SPEED_HEADER], [*rows, ["**Median**", "", f"**{median:.1f}**"]])


def metaworld(_: argparse.Namespace) -> str:
    results = child("outcomes.metaworld", seconds=7200)
    rows = [[f"`{name}`", *map(str, own)] for name, own in results.items() if own[0] != own[1]]
    totals = (f"**{sum(column)}**" for column in zip(*results.values(), strict=True))
    return table(["Successes", "jointwise", "MuJoCo"], [*rows, [f"**All {len(results)} tasks**", *totals]])


def grippers(_: argparse.Namespace) -> str:
    results = child("outcomes.grippers")
    rows = [
        [name, *("; ".join("yes" if x else "no" for x in both) for both in own.values())]
        for name, own in results.items()
    ]
    return table(["In jointwise; in MuJoCo", *(f"{int(grams):,} g" for grams in next(iter(results.values())))], rows)


def first_order(arguments: argparse.Namespace) -> str:
    from outcomes.learning import draw_algorithms

    jobs = [
        (name, algorithm, seed)
        for name in ("half_cheetah", "go1", "ant", "hopper")
        for algorithm in ("ppo", "shac")
        for seed in range(arguments.seeds)
    ]
    runs: dict[tuple[str, str], list[dict]] = {}
    for job, run in zip(jobs, _trained(arguments, jobs), strict=True):
        runs.setdefault(job[:2], []).append(run)
    if arguments.write:
        draw_algorithms(runs, DOCS / "algorithms.png")

    def row(name: str) -> list[str]:
        ppo, shac = ([seed["curve"][-1] for seed in runs[name, algorithm]] for algorithm in ("ppo", "shac"))
        shares = (
            sum(end[key] for end in shac) / sum(end[key] for end in ppo) for key in ("steps", "seconds", "return")
        )
        returns = ("; ".join(f"{end['return']:,.0f}" for end in ends) for ends in (shac, ppo))
        return [f"`{name}`", *(f"{share:.0%}" for share in shares), *returns]

    header = ["SHAC as a share of PPO", "Steps", "Seconds", "Final return", "SHAC's, by seed", "PPO's, by seed"]
    return table(header, [row(name) for name in dict.fromkeys(name for name, _ in runs)])


SECTIONS = cuda, accuracy, zoo, menagerie, metaworld, grippers, learning, first_order
