"""What a robot's value and gradient by its controls cost, and its linearized step, as JSON.

Run `python -m speed.gradients cost [MODEL]|memory|linearize`.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np

import jointwise as jw

from harness.rounds import race
from harness.workload import CORES, EVERY, GRADIENT_STEPS, HAS_MUJOCO, model_file, peak_bytes, random_controls, scene_of
from speed.robots import drive, driven, robots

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


def linearize() -> dict:
    """In worlds a second, for Humanoids that random controls have brought to the floor. MuJoCo's is one-sided."""
    worlds = driven(*robots("humanoid", WORLDS))[0]
    runs = {"jointwise": (lambda: jw.dynamics.linearize(worlds), WORLDS)}
    if HAS_MUJOCO:
        states = np.asarray(worlds.qpos), np.asarray(worlds.qvel), np.asarray(worlds.actuators.control)
        runs |= {f"MuJoCo ({solver})": (partial(by_mujoco, solver, *states), WORLDS) for solver in ("Newton", "PGS")}
    return race(runs)


def by_mujoco(solver: str, qpos: np.ndarray, qvel: np.ndarray, control: np.ndarray) -> None:
    import mujoco

    model = mujoco.MjModel.from_xml_path(str(model_file("humanoid")))
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    model.opt.solver = getattr(mujoco.mjtSolver, "mjSOL_" + solver.upper())
    a, b = (np.zeros((WORLDS, 2 * model.nv, columns)) for columns in (2 * model.nv, model.nu))

    def every_nth(first: int) -> None:
        data = mujoco.MjData(model)
        for i in range(first, WORLDS, CORES):
            data.qpos, data.qvel, data.ctrl = qpos[i], qvel[i], control[i]
            mujoco.mjd_transitionFD(model, data, 1e-6, False, a[i], b[i], None, None)

    with ThreadPoolExecutor(CORES) as threads:
        list(threads.map(every_nth, range(CORES)))


if __name__ == "__main__":
    print(json.dumps({"cost": cost, "memory": memory, "linearize": linearize}[sys.argv[1]](*sys.argv[2:])))
