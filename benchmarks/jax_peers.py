"""python jax_peers.py ENGINE FILE: the steps per second of MJX, or of one of Brax's pipelines, as JSON.

It does not import jointwise, so that it can run in an environment with the older MuJoCo that Brax needs.
Each core runs its own process, with its own worlds.
"""

import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
from workload import CORES, EVERY, random_controls

WORLDS_PER_CORE, STEPS = 64, 200


def mjx_engine(path: str) -> tuple:
    from mujoco import mjx

    model = mujoco.MjModel.from_xml_path(path)
    model.opt.integrator, model.opt.solver = mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.iterations, model.opt.ls_iterations = 4, 8
    device_model = mjx.put_model(model)
    return (
        mjx.make_data(model),
        lambda data, control: mjx.step(device_model, data.replace(ctrl=control)),
        "qpos",
        model.actuator_ctrlrange,
        model.opt.timestep,
    )


def brax_engine(pipeline: str, path: str) -> tuple:
    """Brax's own copy of the robot, which is tuned for each pipeline and has fewer collision pairs."""
    from brax import envs

    env = envs.get_environment(Path(path).stem, backend=pipeline)
    start = jax.jit(env.pipeline_init)(env.sys.init_q, jnp.zeros(env.sys.qd_size()))
    return (
        start,
        lambda state, control: env._pipeline.step(env.sys, state, control),
        "q",
        env.sys.actuator.ctrl_range,
        env.sys.opt.timestep,
    )


def measure_on_core(engine: str, path: str, core: int, ready: object) -> tuple[float, float]:
    if hasattr(os, "sched_setaffinity"):  # Before JAX starts, since XLA sizes its thread pool by it.
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[core]])
    start, step, coordinates, control_range, dt = mjx_engine(path) if engine == "mjx" else brax_engine(engine, path)

    def group(state: object, control: jax.Array) -> tuple:
        state = jax.lax.scan(lambda state, _: (step(state, control), None), state, length=EVERY)[0]
        return state, getattr(state, coordinates)

    controls = random_controls(control_range, STEPS, WORLDS_PER_CORE).swapaxes(0, 1)
    run = jax.jit(jax.vmap(lambda controls: jax.lax.scan(group, start, controls)[1])).lower(controls).compile()
    ready.wait()
    began = time.perf_counter()
    jax.block_until_ready(run(controls))
    return WORLDS_PER_CORE * STEPS / (time.perf_counter() - began), float(dt)


def measure(engine: str, path: str) -> dict:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(CORES) as pool:
        ready = manager.Barrier(CORES)
        results = pool.starmap(measure_on_core, [(engine, path, core, ready) for core in range(CORES)], 1)
    return {"rate": sum(rate for rate, _ in results), "dt": results[0][1], "mujoco": mujoco.__version__}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
