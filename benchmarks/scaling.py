"""python scaling.py WORLDS: Humanoid's time to its first step, then its speed and peak memory, as JSON."""

import json
import sys
import time


def measure(count: int) -> dict:
    began = time.perf_counter()
    import jax
    from workload import EVERY, peak_bytes, random_controls, scene_of

    import jointwise as jw

    worlds = scene_of("humanoid").build(count)
    worlds = jax.block_until_ready(jw.step(worlds))
    first_step = time.perf_counter() - began

    @jax.jit(donate_argnums=0)
    def advance(worlds: jw.Worlds, control: jax.Array) -> tuple[jw.Worlds, jax.Array]:
        worlds = jw.step(worlds.actuators.set(control=control), EVERY)
        return worlds, worlds.qpos

    controls, groups = random_controls(worlds.actuators.control_range[0], 4 * EVERY, count), 40
    worlds = jax.block_until_ready(advance(worlds, controls[0]))[0]
    began = time.perf_counter()
    for group in range(groups):
        worlds = jax.block_until_ready(advance(worlds, controls[group % len(controls)]))[0]
    return {
        "first_step_seconds": first_step,
        "step_seconds": (time.perf_counter() - began) / (groups * EVERY),
        "peak_bytes": peak_bytes(),
    }


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
