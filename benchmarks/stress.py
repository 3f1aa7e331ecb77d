"""Abuse generated scenes with random operations, and say what went wrong, as JSON. Exits with 1 if anything did."""

import argparse
import json
import math
import sys
from pathlib import Path

import jax
import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from random_scenes import MOST_GAIN, MOST_SPEED, STEPS, abuse, random_scene, speeds_when_refined, varied

MOST_WORLDS, OPERATIONS = 1536, 24
SUBSTEPS = 16  # A world that is flung has diverged, unless it gets half as fast with this many.


def stress(seeds: range, steps: float) -> dict:
    """A world that goes wrong is listed as its scene, its run and its number. One that is flung has two speeds too."""
    found = {
        "scenes": 0,
        "steps": 0,
        "diverged": [],
        "gained": [],
        "flung": [],
        "energy": 0.0,
        "momentum": 0.0,
        "speed": 0.0,
    }
    wanted = steps / (len(seeds) * OPERATIONS * STEPS)
    runs = math.ceil(wanted / MOST_WORLDS)
    count = math.ceil(wanted / runs)
    for seed in seeds:
        worlds, found["scenes"] = random_scene(seed).build(count), found["scenes"] + 1
        for run in range(seed * runs, (seed + 1) * runs):
            trial = varied(worlds, run), jax.random.key(run), OPERATIONS
            seen = jax.tree.map(np.array, abuse(*trial))
            for world in ((seen["speed"] >= MOST_SPEED) & ~seen["diverged"]).nonzero()[0]:
                scene = random_scene(seed)
                scene.substeps = SUBSTEPS
                coarse, fine = speeds_when_refined(*trial, world, scene.build(count))
                found["flung"].append((seed, run, int(world), round(coarse), round(fine)))
                seen["diverged"][world] = not fine > coarse / 2
            found["steps"] += count * OPERATIONS * STEPS
            for name, wrong in (("diverged", seen["diverged"]), ("gained", seen["energy"] >= MOST_GAIN)):
                found[name] += [(seed, run, int(world)) for world in wrong.nonzero()[0]]
            for name in ("energy", "momentum", "speed"):
                found[name] = float(seen[name][~seen["diverged"]].max(initial=found[name]))
            print(found, file=sys.stderr, flush=True)
        jax.clear_caches()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=float, default=1e8, help="of all worlds together")
    parser.add_argument("--scenes", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.scenes < 1 or not 1 <= arguments.steps < math.inf or arguments.first_seed < 0:
        parser.error("--steps and --scenes must be at least 1, and --first-seed at least 0")
    found = stress(range(arguments.first_seed, arguments.first_seed + arguments.scenes), arguments.steps)
    print(json.dumps(found))
    sys.exit(bool(found["diverged"] or found["gained"]))


if __name__ == "__main__":
    main()
