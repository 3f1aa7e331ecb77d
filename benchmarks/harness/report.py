"""Run a benchmark in its own process, and lay results out as tables."""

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
from functools import cache, partial
from pathlib import Path

from jointwise._devices.verdicts import versions
from jointwise.fuse import instruction_set

from harness.workload import BENCHMARKS, CORES, with_benchmarks

DOCS = BENCHMARKS.parent / "docs"
PEERS = {"mjx": "MJX", "generalized": "Brax generalized", "positional": "Brax positional", "spring": "Brax spring"}


def child(module: str, *arguments: object, python: str = sys.executable, seconds: int = 1800, cache: str = "") -> dict:
    """`cache` is its JOINTWISE_CACHE."""
    environment = with_benchmarks(os.environ) | ({"JOINTWISE_CACHE": cache} if cache else {})
    print("running", module, *arguments, file=sys.stderr, flush=True)
    command, pipes = (
        [python, "-m", module, *map(str, arguments)],
        {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE},
    )
    with subprocess.Popen(command, text=True, start_new_session=True, env=environment, **pipes) as process:
        try:
            output, complaints = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"{module} took over {seconds} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise RuntimeError(f"{module} failed: {complaints.strip().splitlines()[-1:]}")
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
    """A column for each result of `speed.robots`."""

    def row(label: str, cell: Callable[[dict], str]) -> list[str]:
        return [label, *map(cell, results.values())]

    def rate(label: str, result: dict) -> str:
        return f"{result['rates'][label]:,.0f}" if label in result["rates"] else ""

    labels = next(iter(results.values()))["rates"]
    return table(
        ["", *results],
        [
            *(row(f"{label}, steps/s", partial(rate, label)) for label in labels),
            row(f"**{ratio}** (range over rounds)", lambda result: spread(result, digits)),
            *(error_rows(results) if "gap_mm" in next(iter(results.values())) else ()),
        ],
    )


def chosen_peers(arguments: argparse.Namespace) -> dict[str, str]:
    return {engine: label for engine, label in PEERS.items() if engine in arguments.peers}


def python_for(arguments: argparse.Namespace, engine: str) -> str:
    return arguments.brax_python if PEERS.get(engine, "").startswith("Brax") else sys.executable


def peer(arguments: argparse.Namespace, module: str, engine: str, *more: object) -> dict | None:
    try:
        return child(module, engine, *more, python=python_for(arguments, engine))
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return None


def beside(ours: float, theirs: dict | None) -> str:
    if theirs is None:
        return "did not run"
    batch = f" in {theirs['worlds']:,} worlds" if accelerator() and "worlds" in theirs else ""
    return f"{theirs['rate']:,.0f} at {1e3 * theirs['dt']:.3g} ms{batch}; {ours / theirs['rate']:.1f}"
