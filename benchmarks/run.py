"""Run the benchmarks, one at a time and each in its own process, and print the tables of the docs."""

import argparse
import json
import math
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import CASES
from workload import CORES, MODELS, SAVED, WORLDS, scene_of

from jointwise._devices.verdicts import versions
from jointwise.fuse import instruction_set

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"
PEERS = {"mjx": "MJX", "generalized": "Brax generalized", "positional": "Brax positional", "spring": "Brax spring"}
LEARNED = {"inverted_pendulum": 950, "ant": 3000} | dict.fromkeys(
    ("reacher", "pick_and_place", "carry", "platforms", "knock_down")
)
CASE_SECONDS = 90


def child(script: str, *arguments: object, python: str = sys.executable, seconds: int = 1800) -> dict:
    print("running", script, *arguments, file=sys.stderr, flush=True)
    command, pipes = (
        [python, str(HERE / script), *map(str, arguments)],
        {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE},
    )
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            output, complaints = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"{script} took over {seconds} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise RuntimeError(f"{script} failed: {complaints.strip().splitlines()[-1:]}")
    return json.loads(output.splitlines()[-1])


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


@cache
def accelerator() -> str:
    """Its name, if JAX has one. A child asks, so that this process takes none of its memory."""
    code = "import jax; device = jax.devices()[0]; print('' if device.platform == 'cpu' else device.device_kind)"
    return subprocess.check_output([sys.executable, "-c", code], text=True).strip()


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    packages = ", ".join(f"{name} {number}" for name, number in versions().items() if name in ("jax", "mujoco", "brax"))
    processor = f"{named[1] if named else platform.processor()}, {CORES} cores, {instruction_set()}"
    return f"{accelerator() and accelerator() + '; '}{processor}; Python {platform.python_version()}, {packages}."


def error_rows(results: dict[str, dict]) -> list[list[str]]:
    cells = {
        "Joint gap, mm: 99th percentile; most": "{gap_mm[0]:.2g}; {gap_mm[1]:.2g}",
        "Penetration, mm: 99th percentile; most": "{depth_mm[0]:.2g}; {depth_mm[1]:.2g}",
        "Flagged worlds": "{flagged}",
    }
    return [[label, *(cell.format(**result) for result in results.values())] for label, cell in cells.items()]


def spread(result: dict, digits: int) -> str:
    if not result["ratios"]:
        return "no peer is installed"
    least, *_, most = result["ratios"]
    return f"**{statistics.median(result['ratios']):.{digits}f}** ({least:.{digits}f} to {most:.{digits}f})"


def raced(results: dict[str, dict], ratio: str = "Times the fastest MuJoCo", digits: int = 1) -> str:
    """A column for each result of speed.py."""

    def row(label: str, cell: Callable[[dict], str]) -> list[str]:
        return [label, *map(cell, results.values())]

    labels = next(iter(results.values()))["rates"]
    return table(
        ["", *results],
        [
            *(row(f"{label}, steps/s", lambda r, label=label: f"{r['rates'][label]:,.0f}") for label in labels),
            row(f"**{ratio}** (range over rounds)", lambda result: spread(result, digits)),
            *error_rows(results),
        ],
    )


def robots(_: argparse.Namespace) -> str:
    return raced({model.capitalize(): child("speed.py", "robot", model) for model in MODELS})


def python_for(arguments: argparse.Namespace, engine: str) -> str:
    return arguments.brax_python if PEERS.get(engine, "").startswith("Brax") else sys.executable


def peer(arguments: argparse.Namespace, script: str, engine: str, *more: object) -> dict | None:
    try:
        return child(script, engine, *more, python=python_for(arguments, engine))
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return None


def beside(ours: float, theirs: dict | None) -> str:
    if theirs is None:
        return "did not run"
    batch = f" in {theirs['worlds']:,} worlds" if accelerator() else ""
    return f"{theirs['rate']:,.0f} at {1e3 * theirs['dt']:.3g} ms{batch}; {ours / theirs['rate']:.1f}"


def jax_peers(arguments: argparse.Namespace) -> str:
    def fused_rate(model: str) -> float:
        if accelerator():
            return child("jax_peers.py", "fused", model)["rate"]
        return child("speed.py", "alone", model)["rates"]["jointwise"]

    ours = {model: fused_rate(model) for model in MODELS}
    engines = {"xla": "jointwise, xla"} | ({"warp": "MuJoCo Warp"} if accelerator() else {}) | PEERS
    rows = [
        [label, *(beside(ours[model], peer(arguments, "jax_peers.py", engine, model)) for model in MODELS)]
        for engine, label in engines.items()
    ]
    header = ["Steps/s at its time step; times that fused is faster", *map(str.capitalize, MODELS)]
    return table(header, [["jointwise, fused", *(f"{rate:,.0f}" for rate in ours.values())], *rows])


def levels(_: argparse.Namespace) -> str:
    results = {model.capitalize(): child("speed.py", "levels", model) for model in MODELS}
    stages = ["Serial stages in a step", *(str(result["stages"]) for result in results.values())]
    return table(["", *results], [stages, *error_rows(results)])


def gradients(arguments: argparse.Namespace) -> str:
    cost, memory = (child("gradients.py", job) for job in ("cost", "memory"))
    ours = cost["rates"]["gradient"]
    rows = {
        "Forward, steps/s": f"{cost['rates']['forward']:,.0f}",
        "Value and gradient, steps/s": f"{ours:,.0f}",
        "**Times the cost of forward** (range over rounds)": spread(cost, 1),
        "Compiling, s": f"{cost['compile_seconds']:.0f}",
        "1,000 steps: XLA's arrays, MB": f"{memory['array_bytes'] / 1e6:,.0f}",
        "1,000 steps: peak memory, MB": f"{memory['peak_bytes'] / 1e6:,.0f}",
    }
    for engine, label in PEERS.items():
        theirs = peer(arguments, "jax_peers.py", engine, "ant", "gradient")
        rows[f"{label}: steps/s; times that jointwise is faster"] = beside(ours, theirs)
    return table(["", "Ant"], [list(row) for row in rows.items()])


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


def environments(arguments: argparse.Namespace) -> str:
    vector, brax = (child("environments.py", job) for job in ("vector", "brax"))
    rows = {f"{label}, steps/s": f"{rate:,.0f}" for label, rate in vector["rates"].items() if label != "jointwise"}
    rows["jointwise's `VectorEnv`, steps/s"] = f"{vector['rates']['jointwise']:,.0f}"
    rows["**Times Gymnasium's fastest** (range over rounds)"] = spread(vector, 1)
    rows["Times the cost of its physics"] = spread(vector["cost"], 2)
    rows["jointwise in `envs.wrap`, steps/s"] = f"{brax['rates']['jointwise']:,.0f}"
    rows["Times the cost of its physics, in `envs.wrap`"] = spread(brax, 2)
    for engine, label in PEERS.items():
        theirs = peer(arguments, "jax_peers.py", engine, "ant", "env")
        rows[f"{label}: steps/s; times that jointwise is faster"] = beside(brax["rates"]["jointwise"], theirs)
    return table(["", "Ant"], [list(row) for row in rows.items()])


def learning(arguments: argparse.Namespace) -> str:
    from learning import draw

    with TemporaryDirectory() as folder:
        results = {name: child("learning.py", name, arguments.runs or folder) for name in LEARNED}
    if arguments.write:
        draw(results, DOCS / "learning.png")

    def row(name: str, result: dict) -> list[str]:
        last, bar = result["curve"][-1], LEARNED[name]
        passed = [
            f"{bar:,} after {point['seconds']:.0f} s" for point in result["curve"] if bar and point["return"] > bar
        ]
        returns = (f"{result[key]:,.1f}" if key in result else "" for key in ("random", "trained", "mujoco"))
        spent = f"{last['steps'] / 1e6:.1f}", f"{last['seconds']:.0f}"
        return [f"`{name}`", result["trainer"], *spent, *returns, *(passed[:1] or [""])]

    header = ["Task", "Trainer", "Million steps", "Seconds", "Random policy", "Trained", "In MuJoCo", "Passes"]
    return table(header, [row(*one) for one in results.items()])


def ragdolls(_: argparse.Namespace) -> str:
    return raced({"Three ragdolls": child("speed.py", "ragdolls")})


def changes(_: argparse.Namespace) -> str:
    jobs = {"Half have lost a limb": "lost_limbs", "Half hang from a kinematic forearm": "hanging"}
    jobs["All have a scripted body"] = "scripted"
    return raced({label: child("speed.py", job) for label, job in jobs.items()}, "Times the cost of plain", digits=2)


def scaling(_: argparse.Namespace) -> str:
    results = {count: child("scaling.py", count) for count in (WORLDS, 4 * WORLDS, 10 * WORLDS)}
    base, rows = results[WORLDS], []
    for count, result in results.items():
        added = f"{(result['peak_bytes'] - base['peak_bytes']) / (count - WORLDS) / 1e3:.1f}" if count > WORLDS else ""
        timings = f"{result['first_step_seconds']:.1f}", f"{1e6 * result['step_seconds'] / count:.2f}"
        rows.append([f"{count:,}", *timings, f"{result['peak_bytes'] / 1e6:,.0f}", added])
    header = (
        "Humanoid worlds",
        "Cold start to first step, s",
        "µs a world step",
        "Peak memory, MB",
        "KB for each added world",
    )
    return table(list(header), rows)


SECTIONS = {
    section.__name__: section
    for section in (
        robots,
        ragdolls,
        changes,
        jax_peers,
        levels,
        gradients,
        environments,
        scaling,
        cuda,
        accuracy,
        learning,
    )
}


def write(section: str, text: str) -> None:
    """A GPU's tables have their own places, and so has each instruction set's table of the robots."""
    kind = " gpu" if accelerator() else f" {instruction_set()}" if section == "robots" else ""
    mark = f"<!-- {section}{kind} -->\n"
    for page in DOCS.glob("*.md"):
        before, found, rest = page.read_text(encoding="utf-8").partition(mark)
        if found:
            page.write_text(before + mark + text + "\n" + rest[rest.index("<!-- end -->") :], encoding="utf-8")
            return
    print(f"No page has a place for this table. Add the lines {mark.strip()} and <!-- end -->.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--write", action="store_true", help="also put each table into its page of the docs")
    parser.add_argument("--save-scenes", action="store_true", help="only save the robots, for a machine without mujoco")
    parser.add_argument("--brax-python", default=sys.executable, help="a Python whose MuJoCo suits Brax's pipelines")
    parser.add_argument("--runs", help="a folder in which `learning` keeps its runs, and goes on with those it finds")
    arguments = parser.parse_args()
    if arguments.save_scenes:
        SAVED.mkdir(exist_ok=True)
        for name in MODELS:
            (SAVED / f"{name}.json").write_text(json.dumps(scene_of(name).to_dict()), encoding="utf-8")
        return
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}; choose from {', '.join(SECTIONS)}")
    failures = []
    for section in arguments.sections or SECTIONS:
        try:
            text = f"{machine()}\n\n{SECTIONS[section](arguments)}"
        except RuntimeError as error:
            failures.append(f"{section}: {error}")
            continue
        print(text, end="\n\n", flush=True)
        if arguments.write:
            write(section, text)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
