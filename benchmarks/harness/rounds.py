"""Time several runs in alternating rounds, and set MuJoCo's C engine up as one of them."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from harness.workload import CORES, EVERY, HAS_MUJOCO

ROUNDS = 3
PEER_WORLDS = 64 * CORES  # MuJoCo steps one world at a time on each core, so more of them only take longer.
SOLVERS = {"Newton": ("NEWTON", None), "PGS": ("PGS", None), "PGS, 4 iterations": ("PGS", 4)}
Run = tuple[Callable[[], object], int]  # It, and the steps that it takes in all its worlds together.


def mujoco_runs(
    xml: Callable[[], str],
    controls: np.ndarray,
    spins: dict | None = None,
    qpos: np.ndarray | None = None,
    with_batch: bool = False,
) -> dict:
    """A run for each solver, if MuJoCo is installed. `controls` has shape (worlds, steps, controls).

    `spins` has a start for some free bodies, by name, in their own axes, and `qpos` one for each world.
    """
    if not HAS_MUJOCO:
        return {}
    import mujoco

    runs = {}
    for label, (solver, iterations) in SOLVERS.items():
        model = mujoco.MjModel.from_xml_string(xml())
        model.opt.integrator, model.opt.iterations = (
            mujoco.mjtIntegrator.mjINT_EULER,
            iterations or model.opt.iterations,
        )
        model.opt.solver, qvel = getattr(mujoco.mjtSolver, "mjSOL_" + solver), np.zeros((len(controls), model.nv))
        for name, spin in (spins or {}).items():
            qvel[:, model.body(name).dofadr[0] + np.arange(3, 6)] = spin[: len(controls)]
        start = model.qpos0 if qpos is None else qpos[: len(controls)], qvel
        runs[f"MuJoCo ({label})"] = by_rollout(model, *start, controls)
        if with_batch:
            runs[f"`mujoco.batch` ({label})"] = by_batch(model, *start, controls)
    return runs


def by_rollout(model: Any, qpos: np.ndarray, qvel: np.ndarray | float, controls: np.ndarray) -> Run:
    import mujoco
    import mujoco.rollout

    datas, whole = [mujoco.MjData(model) for _ in range(CORES)], mujoco.mjtState.mjSTATE_FULLPHYSICS
    starts, controls = (
        np.zeros((len(controls), mujoco.mj_stateSize(model, whole))),
        np.ascontiguousarray(controls, float),
    )
    starts[:, 1 : 1 + model.nq], starts[:, 1 + model.nq : 1 + model.nq + model.nv] = qpos, qvel  # After the time.
    return lambda: mujoco.rollout.rollout(model, datas, starts, controls), len(controls) * controls.shape[1]


def by_batch(model: Any, qpos: np.ndarray, qvel: np.ndarray | float, controls: np.ndarray) -> Run:
    """It takes `EVERY` steps a call, so the controls must hold for as long."""
    import mujoco
    from mujoco.batch import Batch

    batch, held = Batch(model, len(controls), CORES), np.ascontiguousarray(controls[:, ::EVERY].swapaxes(0, 1), float)

    def run() -> None:
        batch.reset(stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        batch.qpos, batch.qvel = qpos, qvel
        for control in held:
            batch.ctrl = control
            batch.step(nstep=EVERY)

    return run, len(controls) * controls.shape[1]


def rate(run: Callable[[], object], steps: int) -> float:
    began = time.perf_counter()
    jax.block_until_ready(run())
    return steps / (time.perf_counter() - began)


def race(runs: dict[str, Run], ours: str = "jointwise") -> dict:
    """Each run's median steps per second, and each round's ratio of `ours` to the fastest of the others."""
    jax.block_until_ready(runs[ours][0]())
    others = runs.keys() - {ours}
    rounds = [{label: rate(*run) for label, run in runs.items()} for _ in range(ROUNDS)]
    return {
        "rates": {label: statistics.median(one[label] for one in rounds) for label in runs},
        "ratios": sorted(one[ours] / max(one[label] for label in others) for one in rounds if others),
    }
