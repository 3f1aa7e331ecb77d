"""Processes that stay up and time a job when asked, so that two set-ups can take turns."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import cache

JOBS = ("ant", "humanoid", "ragdolls", "boxes", "gradient")


class Worker(subprocess.Popen):
    def __init__(self, environment: Mapping[str, str] = os.environ, cores: int = 0) -> None:
        """With `cores`, it may use only that many."""
        command = [sys.executable, __file__, str(cores)]
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)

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


@cache
def prepared(job: str) -> tuple[Callable, int]:
    import jax
    import speed
    from workload import EVERY, GRADIENT_STEPS, STEPS

    import jointwise as jw

    if job == "gradient":
        import gradients

        distance, arguments = gradients.job(GRADIENT_STEPS, EVERY)
        gradient = jax.jit(jax.grad(distance))
        return lambda: gradient(*arguments), gradients.WORLDS * GRADIENT_STEPS
    if job == "boxes":
        import crowds

        worlds = crowds.bin_of_boxes()[1]
        return lambda: jw.step(worlds, crowds.BOX_STEPS), worlds.num_worlds * crowds.BOX_STEPS
    if job == "ragdolls":
        worlds = speed.ragdolls.spin(speed.ragdolls.ragdolls().build(speed.FEWER_WORLDS))
        return lambda: jw.step(worlds, speed.RAGDOLL_STEPS), worlds.num_worlds * speed.RAGDOLL_STEPS
    worlds, controls = speed.robots(job, speed.FEWER_WORLDS)
    return lambda: speed.driven(worlds, controls), worlds.num_worlds * STEPS


def serve(cores: int) -> None:
    if cores:  # Before JAX starts, since XLA sizes its thread pool by it.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    from rounds import rate

    for line in sys.stdin:
        print(rate(*prepared(line.strip())), flush=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
