"""Steps per second of an engine other than MuJoCo's C one, as JSON.

Run `python -m speed.jax_peers ENGINE MODEL [gradient|env]`.
Only the engines "fused" and "xla" import jointwise, so that Brax can run in an environment with the older MuJoCo that
it needs. On a CPU each core runs its own process, with its own worlds. On a GPU the best batch size counts.
"""

import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from harness.workload import CORES, EVERY, GRADIENT_STEPS, model_file, random_controls, scene_of

WORLDS_PER_CORE, STEPS, ENV_STEPS = 64, 200, 100
GPU_BATCHES = (1024, 4096, 16_384, 65_536)
Job = tuple[Callable, np.ndarray, float]  # From controls to coordinates, both time first; the controls' range; dt.


def mujoco_model(name: str, iterations: int) -> object:
    import mujoco

    model = mujoco.MjModel.from_xml_path(model_file(name))
    model.opt.integrator, model.opt.solver = mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.iterations, model.opt.ls_iterations = iterations, 8
    return model


def vectorised(start: object, step: Callable, coordinates: str) -> Callable:
    def group(state: object, control: jax.Array) -> tuple:
        state = jax.lax.scan(lambda state, _: (step(state, control), None), state, length=EVERY)[0]
        return state, getattr(state, coordinates)

    return jax.vmap(lambda controls: jax.lax.scan(group, start, controls)[1], 1, 1)


def mjx_job(name: str, gradient: bool) -> Job:
    """MJX has a reverse derivative only with one iteration."""
    from mujoco import mjx

    model = mujoco_model(name, 1 if gradient else 4)
    on_device = mjx.put_model(model)
    run = vectorised(
        mjx.make_data(model), lambda data, control: mjx.step(on_device, data.replace(ctrl=control)), "qpos"
    )
    return run, model.actuator_ctrlrange, model.opt.timestep


def brax_job(pipeline: str, name: str) -> Job:
    """Brax's own copy of the robot, which is tuned for each pipeline and has fewer collision pairs."""
    from brax import envs

    env = envs.get_environment(name, backend=pipeline)
    start = jax.jit(env.pipeline_init)(env.sys.init_q, jnp.zeros(env.sys.qd_size()))
    run = vectorised(start, lambda state, control: env._pipeline.step(env.sys, state, control), "q")
    return run, env.sys.actuator.ctrl_range, env.sys.opt.timestep


def jointwise_job(backend: str, name: str) -> Job:
    import jointwise as jw

    from speed.robots import drive, read_qpos

    one = scene_of(name).build(backend=backend)

    def run(controls: jax.Array) -> jax.Array:
        worlds = jax.tree.map(lambda x: jnp.broadcast_to(x, (controls.shape[1], *x.shape)), one)
        return jw.rollout(worlds, EVERY * len(controls), drive, read_qpos, every=EVERY, inputs=controls)[1]

    return run, one.actuators.control_range, one.dt


def warp_run(name: str, worlds: int, steps: int) -> tuple[Callable, float]:
    """MuJoCo Warp is driven without JAX, through a CUDA graph where there is a GPU."""
    import mujoco_warp
    import warp

    model = mujoco_model(name, 4)
    on_device, data = mujoco_warp.put_model(model), mujoco_warp.make_data(model, worlds)
    controls, qpos = warp.array(random_controls(model.actuator_ctrlrange, steps, worlds)), warp.empty_like(data.qpos)

    def group() -> None:
        for _ in range(EVERY):
            mujoco_warp.step(on_device, data)
        warp.copy(qpos, data.qpos)

    group()
    if on_gpu := warp.get_device().is_cuda:
        with warp.ScopedCapture() as capture:
            group()

    def run() -> None:
        for i in range(len(controls)):
            warp.copy(data.ctrl, controls[i])
            warp.capture_launch(capture.graph) if on_gpu else group()
        warp.synchronize()

    return run, model.opt.timestep


def env_run(pipeline: str, name: str, worlds: int, steps: int) -> tuple[Callable, float]:
    """Brax's own environment, wrapped as for training. Its steps are those of the environment."""
    from brax import envs

    def step(state: object, action: jax.Array) -> tuple:
        state = env.step(state, action)
        return state, (state.obs.sum(), state.reward)

    env = envs.training.wrap(envs.get_environment(name, backend=pipeline))
    start = jax.jit(env.reset)(jax.random.split(jax.random.PRNGKey(0), worlds))
    actions = jax.device_put(random_controls(env.sys.actuator.ctrl_range, steps * EVERY, worlds))
    compiled = jax.jit(lambda *given: jax.lax.scan(step, *given)).lower(start, actions).compile()
    return lambda: jax.block_until_ready(compiled(start, actions)), env.dt


def jax_run(engine: str, name: str, gradient: bool, worlds: int, steps: int) -> tuple[Callable, float]:
    if engine == "mjx":
        job, control_range, dt = mjx_job(name, gradient)
    else:
        job, control_range, dt = (jointwise_job if engine in ("fused", "xla") else brax_job)(engine, name)
    controls = jax.device_put(random_controls(control_range, steps, worlds))
    function = jax.value_and_grad(lambda controls: job(controls)[-1, :, 0].sum()) if gradient else job
    compiled = jax.jit(function).lower(controls).compile()
    return lambda: jax.block_until_ready(compiled(controls)), dt


def timed(engine: str, name: str, job: str, worlds: int, before: Callable) -> dict:
    steps = {"": STEPS, "gradient": GRADIENT_STEPS, "env": ENV_STEPS}[job]
    if job == "env":
        run, dt = env_run(engine, name, worlds, steps)
    elif engine == "warp":
        run, dt = warp_run(name, worlds, steps)
    else:
        run, dt = jax_run(engine, name, job == "gradient", worlds, steps)
    before(run)
    began = time.perf_counter()
    run()
    return {"rate": worlds * steps / (time.perf_counter() - began), "dt": float(dt), "worlds": worlds}


def on_core(engine: str, name: str, job: str, core: int, ready: object) -> dict:
    if hasattr(os, "sched_setaffinity"):  # Before JAX starts, since XLA sizes its thread pool by it.
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[core]])
    return timed(engine, name, job, WORLDS_PER_CORE, lambda _: ready.wait())


def on_gpu(engine: str, name: str, job: str) -> dict:
    results = []
    for worlds in GPU_BATCHES:
        try:
            results.append(timed(engine, name, job, worlds, lambda run: run()))
        except RuntimeError as error:
            if not results or not any(sign in str(error) for sign in ("RESOURCE_EXHAUSTED", "Failed to allocate")):
                raise
            break
    return max(results, key=lambda result: result["rate"])


def measure(engine: str, name: str, job: str = "") -> dict:
    if engine == "warp":
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if jax.default_backend() != "cpu":
        return on_gpu(engine, name, job)
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(CORES) as pool:
        ready = manager.Barrier(CORES)
        results = pool.starmap(on_core, [(engine, name, job, core, ready) for core in range(CORES)], 1)
    return results[0] | {name: sum(result[name] for result in results) for name in ("rate", "worlds")}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
