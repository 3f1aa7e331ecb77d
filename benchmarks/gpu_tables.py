"""The tables of docs/devices.md that are about a GPU."""

import argparse

from gpu_robots import NAMES
from report import accelerator, child, table

SIZES = (4096, 65536)
_COSTS = {
    "shared_bytes": "Scratch on the chip, bytes a world",
    "global_bytes": "Scratch off it, bytes a world",
    "registers": "Registers",
    "spilled": "Bytes spilled",
    "instructions": "Instructions in the code",
    "loads": "A step's loads",
    "stores": "A step's stores",
    "global_stores": "Of those, off the chip",
    "arithmetic": "A step's arithmetic",
    "path": "Serial path, mean",
    "longest_path": "Serial path, slowest warp",
}


def costs(_: argparse.Namespace) -> str:
    """It needs no GPU."""
    results = {f"{name}, {layout}": own for name in NAMES for layout, own in child("costs.py", name).items()}
    rows = [[label, *(f"{own[key]:,.0f}" for own in results.values())] for key, label in _COSTS.items()]
    return table(["Robot, layout", *results], rows)


def gpu(_: argparse.Namespace) -> str:
    if not accelerator():
        raise RuntimeError("JAX has no GPU here")
    rows = []
    for name in NAMES:
        for count in SIZES:
            ours, theirs = (child("gpu.py", engine, name, count) for engine in ("jointwise", "warp"))
            timed = {layout: rate for layout, rate in ours["layouts"].items() if not isinstance(rate, str)}
            rates = (f"{rate / 1e6:.2f}" for rate in (ours["rate"], ours["randomised"], theirs["rate"]))
            ratio = f"**{ours['rate'] / theirs['rate']:.2f}**"
            rows.append([f"{name}, {count:,} worlds", max(timed, key=timed.__getitem__), *rates, ratio])
    return table(["Millions of steps a second", "Layout", "jointwise", "Randomised", "MuJoCo Warp", "Ratio"], rows)


SECTIONS = (costs, gpu)
