"""What more worlds, cores and scenes cost, as JSON. JOB is one of `JOBS`, with its arguments.

Run `python -m speed.scaling JOB`.
JAX is imported late, since the time to a first step counts that.
"""

import gc
import json
import sys
import time

import psutil

from harness.workers import Worker, alternate

SCENES, WARMING_SCENES = 200, 5


def first_step(name: str, count: str) -> dict:
    began = time.perf_counter()
    import jax

    import jointwise as jw

    from harness.workload import scene_of

    imported = time.perf_counter()
    jax.block_until_ready(jw.step(scene_of(name).build(int(count))))
    return {"seconds": time.perf_counter() - began, "import_seconds": imported - began}


def memory(name: str, count: str) -> dict:
    import jax
    import numpy as np

    import jointwise as jw

    from harness.workload import EVERY, peak_bytes, random_controls, scene_of

    @jax.jit(donate_argnums=0)
    def advance(worlds: jw.Worlds, control: jax.Array) -> tuple[jw.Worlds, jax.Array]:
        worlds = jw.step(worlds.actuators.set(control=control), EVERY)
        return worlds, worlds.qpos

    worlds = scene_of(name).build(int(count))
    groups = max(4, min(40, 2_000_000 // worlds.num_worlds))
    controls = random_controls(worlds.actuators.control_range[0], 4 * EVERY, worlds.num_worlds)
    worlds = jax.block_until_ready(advance(worlds, controls[0]))[0]
    began = time.perf_counter()
    for group in range(groups):
        worlds = jax.block_until_ready(advance(worlds, controls[group % len(controls)]))[0]
    seconds = (time.perf_counter() - began) / (groups * EVERY)
    return {"step_seconds": seconds, "peak_bytes": peak_bytes(), "flagged": int(np.count_nonzero(worlds.errors))}


def cores(name: str) -> dict:
    with Worker(cores=1) as one, Worker(cores=2) as two:
        return {"ratios": sorted(b / a for a, b in zip(*alternate([one, two], name, 5), strict=True))}


def resident_bytes() -> int:
    gc.collect()
    return psutil.Process().memory_info().rss


def scenes(count: str = str(SCENES)) -> dict:
    """No two have the same numbers of links and loose bodies, so each compiles its own kernel."""
    import jax

    import jointwise as jw

    def build_and_drop(number: int) -> None:
        scene, (loose, links) = jw.Scene(), divmod(number, 15)
        scene.add_body("floor", jw.Plane(), type="static")
        for i in range(links + 1):
            scene.add_body(f"link{i}", jw.Sphere(0.1), position=(0.3 * i, 0, 1))
            scene.add_joint(f"joint{i}", "hinge", f"link{i}", f"link{i - 1}" if i else None)
        for i in range(loose):
            scene.add_body(f"ball{i}", jw.Sphere(0.1), position=(0.3 * i, 1, 1))
        jax.block_until_ready(jw.step(scene.build(64)))

    sizes = []
    for number in range(WARMING_SCENES + int(count)):
        build_and_drop(number)
        sizes.append(resident_bytes())
        print(number, sizes[-1] // 10**6, "MB", file=sys.stderr, flush=True)
    return {"growth_bytes": max(sizes) - sizes[WARMING_SCENES - 1]}


JOBS = {job.__name__: job for job in (first_step, memory, cores, scenes)}

if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[1]](*sys.argv[2:])))
