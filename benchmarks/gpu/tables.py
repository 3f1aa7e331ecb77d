"""The table of docs/devices.md that is about a GPU."""

import argparse

from gpu.robots import NAMES
from harness.report import accelerator, child, table

SIZES = (4096, 65536)


def gpu(_: argparse.Namespace) -> str:
    if not accelerator():
        raise RuntimeError("JAX has no GPU here")
    rows = []
    for name in NAMES:
        for count in SIZES:
            ours, theirs = (child("gpu.race", engine, name, count) for engine in ("jointwise", "warp"))
            rates = (f"{rate / 1e6:.2f}" for rate in (ours["rate"], ours["randomised"], theirs["rate"]))
            ratio = f"**{ours['rate'] / theirs['rate']:.2f}**"
            rows.append([f"{name}, {count:,} worlds", *rates, ratio])
    return table(["Millions of steps a second", "jointwise", "Randomised", "MuJoCo Warp", "Ratio"], rows)


SECTIONS = (gpu,)
