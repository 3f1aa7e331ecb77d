"""Processes that stay up and time a job when asked, so that two set-ups can take turns."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import cache

from harness.workload import with_benchmarks

JOBS = ("ant", "humanoid", "g1", "ragdolls", "boxes", "chain", "lost_limbs", "gradient")
RIGID = ":rigid"  # After a robot's name or a model's path.


class Worker(subprocess.Popen):
    def __init__(self, environment: Mapping[str, str] = os.environ, cores: int = 0) -> None:
        """With `cores`, it may use only that many."""
        command = [sys.executable, "-m", __name__, str(cores)]
        super().__init__(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=with_benchmarks(environment)
        )

    def rate(self, job: str) -> float:
        print(job, file=self.stdin, flush=True)
        if not (answer := self.stdout.readline()):
            raise SystemExit(f"The job {job!r} failed, with the error above.")
        return float(answer)


def alternate(workers: list[Worker], job: str, rounds: int) -> list[list[float]]:
    """Each worker's steps per second in each round, after one in which they compile. They take turns to go first."""
    rates: dict[Worker, list[float]] = {worker: [] for worker in workers}
    for number in range(rounds + 1):
        for worker in workers[:: (-1) ** number]:
            rates[worker].append(worker.rate(job))
    return [own[1:] for own in rates.values()]


def robots(name: str, soft_contacts: bool | None) -> tuple:
    """One of Gymnasium's, the G1 of `gpu_robots`, or a model file, which starts from its first keyframe."""
    import jax
    import numpy as np

    import jointwise as jw

    from harness.workload import MODELS, STEPS, model_file, random_controls
    from speed.robots import FEWER_WORLDS

    options = {} if soft_contacts is None else {"soft_contacts": soft_contacts}
    if name == "g1":
        from gpu.robots import robot

        g1 = robot(name)
        worlds = jw.Scene.from_mujoco(g1.model, **options).build(FEWER_WORLDS).set_state(*g1.job(FEWER_WORLDS)[:2])
        return worlds, jax.device_put(random_controls(g1.control_range, STEPS, FEWER_WORLDS))
    worlds = jw.Scene.from_file(model_file(name) if name in MODELS else name, **options).build(FEWER_WORLDS)
    worlds = worlds.set_keyframe(worlds.keyframes[0]) if worlds.keyframes else worlds
    bounds = np.nan_to_num(worlds.actuators.control_range[0], posinf=1, neginf=-1)
    return worlds, jax.device_put(random_controls(bounds, STEPS, FEWER_WORLDS))


@cache
def prepared(job: str) -> tuple[Callable, int]:
    import jax

    import jointwise as jw

    from harness.workload import EVERY, GRADIENT_STEPS, STEPS
    from speed import robots as speed

    if job == "gradient":
        from speed import gradients

        distance, arguments = gradients.job(GRADIENT_STEPS, EVERY)
        gradient = jax.jit(jax.grad(distance))
        return lambda: gradient(*arguments), gradients.WORLDS * GRADIENT_STEPS
    if job == "boxes":
        from speed import crowds

        worlds = crowds.bin_of_boxes()[1]
        return lambda: jw.step(worlds, crowds.BOX_STEPS), worlds.num_worlds * crowds.BOX_STEPS
    if job == "ragdolls":
        worlds = speed.ragdolls.spin(speed.ragdolls.ragdolls().build(speed.FEWER_WORLDS))
        return lambda: jw.step(worlds, speed.RAGDOLL_STEPS), worlds.num_worlds * speed.RAGDOLL_STEPS
    if job == "chain":
        from speed import crowds

        worlds = crowds.chain(200)
        return lambda: jw.step(worlds, crowds.CHAIN_STEPS), worlds.num_worlds * crowds.CHAIN_STEPS
    if job == "lost_limbs":
        worlds, controls = speed.robots("humanoid", speed.FEWER_WORLDS)
        worlds = speed.losing_limbs(worlds)
    else:
        worlds, controls = robots(job.removesuffix(RIGID), False if job.endswith(RIGID) else None)
    return lambda: speed.driven(worlds, controls), worlds.num_worlds * STEPS


def serve(cores: int) -> None:
    if cores:  # Before JAX starts, since XLA sizes its thread pool by it.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    from harness.rounds import rate

    for line in sys.stdin:
        print(rate(*prepared(line.strip())), flush=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
