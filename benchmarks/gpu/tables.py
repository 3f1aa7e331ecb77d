"""The table of docs/devices.md that is about a GPU."""

import argparse

from gpu.robots import NAMES
from harness.report import accelerator, child, table

SIZES = (1024, 4096, 16384, 65536)


def gpu(_: argparse.Namespace) -> str:
    if not accelerator():
        raise RuntimeError("JAX has no GPU here")
    rows = []
    for name in NAMES:
        results = (child("gpu.race", engine, name, *SIZES).values() for engine in ("jointwise", "warp"))
        for count, ours, theirs in zip(SIZES, *results, strict=True):
            rates = (f"{rate / 1e6:.1f}" for rate in (ours["rate"], ours["randomised"], theirs["rate"]))
            ratio, heights = f"**{ours['rate'] / theirs['rate']:.1f}**", f"{ours['height']:.3f}; {theirs['height']:.3f}"
            rows.append([f"{name}, {count:,} worlds", *rates, ratio, heights])
    header = ["Million steps a second", "jointwise", "Randomised", "MuJoCo Warp", "Ratio", "Mean heights at the end, m"]
    return table(header, rows)


SECTIONS = (gpu,)
