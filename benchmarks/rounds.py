"""Time several runs in alternating rounds, and set MuJoCo's C engine up as one of them."""

import statistics
import time
from collections.abc import Callable

import jax
import numpy as np
from workload import CORES, HAS_MUJOCO

ROUNDS = 3
PEER_WORLDS = 64 * CORES  # MuJoCo steps one world at a time on each core, so more of them only take longer.
SOLVERS = {"Newton": ("NEWTON", None), "PGS": ("PGS", None), "PGS, 4 iterations": ("PGS", 4)}
Run = tuple[Callable[[], object], int]  # It, and the steps that it takes in all its worlds together.


def mujoco_runs(
    xml: Callable[[], str], controls: np.ndarray, spins: dict | None = None, qpos: np.ndarray | None = None
) -> dict:
    """A run for each solver, if MuJoCo is installed. `controls` has shape (worlds, steps, controls).

    `spins` has a start for some free bodies, by name, in their own axes, and `qpos` one for each world.
    """
    if not HAS_MUJOCO:
        return {}
    import mujoco
    import mujoco.rollout

    def run_with(solver: str, iterations: int | None) -> Run:
        model = mujoco.MjModel.from_xml_string(xml())
        model.opt.integrator, model.opt.solver = (
            mujoco.mjtIntegrator.mjINT_EULER,
            getattr(mujoco.mjtSolver, "mjSOL_" + solver),
        )
        model.opt.iterations = iterations or model.opt.iterations
        datas, whole = [mujoco.MjData(model) for _ in range(CORES)], mujoco.mjtState.mjSTATE_FULLPHYSICS
        starts = np.zeros((len(controls), mujoco.mj_stateSize(model, whole)))
        for i, start in enumerate(starts):
            datas[0].qpos = model.qpos0 if qpos is None else qpos[i]
            for name, spin in (spins or {}).items():
                datas[0].qvel[model.body(name).dofadr[0] + np.arange(3, 6)] = spin[i]
            mujoco.mj_getState(model, datas[0], start, whole)
        return lambda: mujoco.rollout.rollout(model, datas, starts, controls), len(controls) * controls.shape[1]

    controls = np.ascontiguousarray(controls, float)
    return {f"MuJoCo ({label})": run_with(*solver) for label, solver in SOLVERS.items()}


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
