"""What a robot's value and gradient by its controls cost, as JSON.

Run `python -m speed.gradients cost [MODEL]|memory`.
"""

import json
import sys
import time

import jax
import numpy as np

import jointwise as jw

from harness.rounds import race
from harness.workload import EVERY, GRADIENT_STEPS, peak_bytes, random_controls, scene_of
from speed.robots import drive

WORLDS, LONG_STEPS = 1024, 1000


def job(steps: int, every: int, model: str = "ant") -> tuple:
    def distance(controls: jax.Array, worlds: jw.Worlds) -> jax.Array:
        return jw.rollout(worlds, steps, drive, every=every, inputs=controls)[0].qpos[:, 0].sum()

    worlds = scene_of(model).build(WORLDS)
    return distance, (
        jax.device_put(random_controls(worlds.actuators.control_range[0], steps * EVERY // every, WORLDS)),
        worlds,
    )


def cost(model: str = "ant") -> dict:
    distance, arguments = job(GRADIENT_STEPS, EVERY, model)
    began = time.perf_counter()
    gradient = jax.jit(jax.value_and_grad(distance)).lower(*arguments).compile()
    compile_seconds, forward, steps = time.perf_counter() - began, jax.jit(distance), WORLDS * GRADIENT_STEPS
    assert np.isfinite(gradient(*arguments)[1]).all()
    runs = {"forward": (lambda: forward(*arguments), steps), "gradient": (lambda: gradient(*arguments), steps)}
    return race(runs, "forward") | {"compile_seconds": compile_seconds}


def memory() -> dict:
    """With new controls at every step, which keeps the most states."""
    distance, arguments = job(LONG_STEPS, 1)
    gradient = jax.jit(jax.value_and_grad(distance)).lower(*arguments).compile()
    jax.block_until_ready(gradient(*arguments))
    sizes = gradient.memory_analysis()
    arrays = sizes.temp_size_in_bytes + sizes.argument_size_in_bytes + sizes.output_size_in_bytes
    return {"array_bytes": arrays, "peak_bytes": peak_bytes()}


if __name__ == "__main__":
    print(json.dumps({"cost": cost, "memory": memory}[sys.argv[1]](*sys.argv[2:])))
