"""Run the benchmarks, one at a time and each in its own process, and print the tables of docs/performance.md."""

import argparse
import json
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from workload import CORES, MODELS, WORLDS

import jointwise as jw
from jointwise.fuse import instruction_set

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "performance.md"
PEERS = {"mjx": "MJX", "generalized": "Brax generalized", "positional": "Brax positional", "spring": "Brax spring"}
MOST_SECONDS = 900


def child(script: str, *arguments: object, python: str = sys.executable, **environment: str) -> dict:
    print("running", script, *arguments, *environment.values(), file=sys.stderr, flush=True)
    command, pipes = (
        [python, str(HERE / script), *map(str, arguments)],
        {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE},
    )
    with subprocess.Popen(command, env=os.environ | environment, text=True, start_new_session=True, **pipes) as process:
        try:
            output, complaints = process.communicate(timeout=MOST_SECONDS)
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"{script} took over {MOST_SECONDS} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise RuntimeError(f"{script} failed: {complaints.strip().splitlines()[-1:]}")
    return json.loads(output.splitlines()[-1])


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{package} {version(package)}" for package in ("jax", "mujoco", "brax"))
    processor = f"{named[1] if named else platform.processor()}, {CORES} cores, {instruction_set()}"
    return f"{processor}; Python {platform.python_version()}, {versions}."


def raced(results: dict[str, dict], ratio: str = "Times the fastest MuJoCo", digits: int = 1) -> str:
    """A column for each result of speed.py."""

    def row(label: str, cell: Callable[[dict], str]) -> list[str]:
        return [label, *map(cell, results.values())]

    def spread(result: dict) -> str:
        least, *_, most = result["ratios"]
        return f"**{statistics.median(result['ratios']):.{digits}f}** ({least:.{digits}f} to {most:.{digits}f})"

    labels = next(iter(results.values()))["rates"]
    return table(
        ["", *results],
        [
            *(row(f"{label}, steps/s", lambda r, label=label: f"{r['rates'][label]:,.0f}") for label in labels),
            row(f"**{ratio}** (range over rounds)", spread),
            row("Joint gap, mm: 99th percentile; most", lambda r: "{:.2g}; {:.2g}".format(*r["gap_mm"])),
            row("Penetration, mm: 99th percentile; most", lambda r: "{:.2g}; {:.2g}".format(*r["depth_mm"])),
            row("Flagged worlds", lambda r: str(r["flagged"])),
        ],
    )


def robots(_: argparse.Namespace) -> str:
    return raced({model.capitalize(): child("speed.py", "robot", model) for model in MODELS})


def jax_peers(arguments: argparse.Namespace) -> str:
    ours = {model: child("speed.py", "alone", model)["rates"]["jointwise"] for model in MODELS}

    def cell(engine: str, model: str) -> str:
        python = sys.executable if engine == "mjx" else arguments.brax_python
        try:
            peer = child("jax_peers.py", engine, jw.model_path(model), python=python)
        except RuntimeError as error:
            print(error, file=sys.stderr)
            return "did not run"
        return f"{peer['rate']:,.0f} at {1e3 * peer['dt']:.3g} ms; {ours[model] / peer['rate']:.1f}"

    header = ["Steps/s at its time step; times that jointwise is faster", *map(str.capitalize, MODELS)]
    rows = [[label, *(cell(engine, model) for model in MODELS)] for engine, label in PEERS.items()]
    return table(header, [["jointwise", *(f"{rate:,.0f}" for rate in ours.values())], *rows])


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


SECTIONS = {section.__name__: section for section in (robots, ragdolls, changes, jax_peers, scaling)}


def write(section: str, text: str) -> None:
    """The robots have a table for each instruction set, which one machine may not be able to fill."""
    mark = f"<!-- {section}{' ' + instruction_set() if section == 'robots' else ''} -->\n"
    before, found, rest = PAGE.read_text(encoding="utf-8").partition(mark)
    if not found:
        raise SystemExit(f"{PAGE} has no place for this table. Add the lines {mark.strip()} and <!-- end -->.")
    PAGE.write_text(before + mark + text + rest[rest.index("\n<!-- end -->") :], encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--write", action="store_true", help="also put each table into docs/performance.md")
    parser.add_argument("--brax-python", default=sys.executable, help="a Python whose MuJoCo suits Brax's pipelines")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}; choose from {', '.join(SECTIONS)}")
    for section in arguments.sections or SECTIONS:
        text = f"{machine()}\n\n{SECTIONS[section](arguments)}"
        print(text, end="\n\n", flush=True)
        if arguments.write:
            write(section, text)


if __name__ == "__main__":
    main()
