"""python stress.py MINUTES [FIRST_SEED]: generated scenes under random operations, and what went wrong, as JSON."""

import itertools
import json
import sys
import time
from pathlib import Path

import jax

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from random_scenes import STEPS, abuse, random_scene, varied

WORLDS, OPERATIONS, RUNS_OF_A_SCENE = 1536, 24, 16


def stress(minutes: float, first_seed: int = 0) -> dict:
    found = {"scenes": 0, "steps": 0, "diverged": [], "energy": 0.0, "momentum": 0.0, "speed": 0.0}
    end = time.monotonic() + 60 * minutes
    for seed in itertools.count(first_seed):
        worlds, found["scenes"] = random_scene(seed).build(WORLDS), found["scenes"] + 1
        for run in range(seed * RUNS_OF_A_SCENE, (seed + 1) * RUNS_OF_A_SCENE):
            seen = jax.device_get(abuse(varied(worlds, run), jax.random.key(run), OPERATIONS))
            found["steps"] += WORLDS * OPERATIONS * STEPS
            found["diverged"] += [(seed, run, int(world)) for world in seen["diverged"].nonzero()[0]]
            for name in ("energy", "momentum", "speed"):
                found[name] = max(found[name], float(seen[name][~seen["diverged"]].max()))
            print(found, file=sys.stderr, flush=True)
            if time.monotonic() > end:
                return found
    raise AssertionError


if __name__ == "__main__":
    print(json.dumps(stress(float(sys.argv[1]), *map(int, sys.argv[2:]))))
