"""Physics steps a second from mid-run states, as JSON. `run.py gpu` calls this.

Run `python -m gpu.race ENGINE ROBOT WORLDS...`.
ENGINE is `warp` or `jointwise`.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

from gpu.robots import STEPS, robot
from harness.workload import EVERY

RUNS = 4
BUFFERS = {"ant": (16, 96), "humanoid": (24, 64), "g1": (48, 192)}  # MuJoCo Warp's contacts and rows for a world.


def timed(run: Callable[[], object], worlds: int) -> dict:
    """The best rate, and the mean height at the end, by which to see that the engines did the same job."""
    times = []
    for _ in range(1 + RUNS):
        began = time.perf_counter()
        qpos = run()
        times.append(time.perf_counter() - began)
    qpos = qpos.numpy()[None] if hasattr(qpos, "numpy") else np.asarray(qpos)
    if not np.isfinite(qpos).all():
        raise SystemExit("A world is not finite.")
    return {"rate": worlds * STEPS / min(times[1:]), "height": float(qpos[-1, :, 2].mean())}


def jointwise(name: str, count: int) -> dict:
    import jax

    import jointwise as jw

    from speed.robots import drive, read_qpos

    worlds, controls = robot(name).worlds(count), jax.device_put(robot(name).job(count)[2])
    roll = jax.jit(
        lambda worlds, controls: jw.rollout(worlds, STEPS, drive, read_qpos, every=EVERY, inputs=controls)[1]
    )

    def varied(values: jax.Array) -> jax.Array:
        return values * np.random.default_rng(0).uniform(0.8, 1.2, values.shape)

    randomised = worlds.bodies.set(mass=varied(worlds.bodies.mass)).shapes.set(friction=varied(worlds.shapes.friction))
    usual, other = (
        timed(lambda own=own: jax.block_until_ready(roll(own, controls)), count) for own in (worlds, randomised)
    )
    return usual | {"randomised": other["rate"]}


def warp(name: str, count: int) -> dict:
    import mujoco_warp
    import warp

    model, (contacts, rows) = robot(name).model, BUFFERS[name]
    on_device, data = mujoco_warp.put_model(model), mujoco_warp.make_data(model, count, nconmax=contacts, njmax=rows)
    on_device.opt.warn_overflow = False  # It would print a line for each world that uses all its iterations.
    (qpos, qvel, controls), read = map(warp.array, robot(name).job(count)), warp.empty_like(data.qpos)

    def group() -> None:
        for _ in range(EVERY):
            mujoco_warp.step(on_device, data)
        warp.copy(read, data.qpos)

    group()
    if on_gpu := warp.get_device().is_cuda:
        with warp.ScopedCapture() as capture:
            group()

    def run() -> object:
        warp.copy(data.qpos, qpos)
        warp.copy(data.qvel, qvel)
        for i in range(len(controls)):
            warp.copy(data.ctrl, controls[i])
            warp.capture_launch(capture.graph) if on_gpu else group()
        warp.synchronize()
        return read

    return timed(run, count)


if __name__ == "__main__":
    engine = {"jointwise": jointwise, "warp": warp}[sys.argv[1]]
    print(json.dumps({count: engine(sys.argv[2], int(count)) for count in sys.argv[3:]}))
