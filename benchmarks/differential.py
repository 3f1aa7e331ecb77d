"""Compare `jointwise.mjx` with MuJoCo on generated models, field by field, as JSON.

A model that differs is tried again with a quarter of the step. Exits with 1 if any still differs.
"""

import argparse
import json
import sys
from pathlib import Path

import jax

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from beside_mujoco import TIMESTEP, mismatches, random_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments, found = parser.parse_args(), {}
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.models):
        first = mismatches(random_model(seed), seed)
        found[seed] = first and mismatches(random_model(seed, TIMESTEP / 4), seed)
        print(seed, first, found[seed], file=sys.stderr, flush=True)
        jax.clear_caches()
    print(json.dumps({"models": len(found), "mismatches": {seed: own for seed, own in found.items() if own}}))
    sys.exit(any(found.values()))


if __name__ == "__main__":
    main()
