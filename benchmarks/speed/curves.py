"""Speed by the number of worlds, or error and cost by the step size, as JSON.

Run `python -m speed.curves worlds|steps MODEL`.
"""

import json
import sys
from pathlib import Path

import jax
import mujoco
import mujoco.rollout
import numpy as np

import jointwise as jw

from harness.rounds import PEER_WORLDS, mujoco_runs, race
from harness.workload import EVERY, STEPS, model_file, random_controls, scene_of
from speed.robots import FEWER_WORLDS, drive, read_qpos

COUNTS = [4**power for power in range(9)]
MOST_STEPS = 2**23  # Of all worlds together. The largest batches stop early.
HOLD, HOLDS = 0.016, 15  # Each control lasts this many seconds, and a run has this many.
DIVISIONS, FINEST = (1, 2, 4, 8, 16, 32), 256  # Steps for each control.


def by_worlds(name: str) -> dict:
    scene, results = scene_of(name), {}
    for count in COUNTS:
        worlds, steps = scene.build(count), min(STEPS, MOST_STEPS // count // EVERY * EVERY)
        controls = random_controls(np.asarray(worlds.actuators.control_range[0]), steps, count)
        theirs = np.repeat(controls[:, :PEER_WORLDS], EVERY, 0).swapaxes(0, 1)
        runs = mujoco_runs(lambda: Path(model_file(name)).read_text(), theirs, with_batch=True)

        def run(worlds: jw.Worlds = worlds, controls: np.ndarray = controls) -> tuple:
            return jw.rollout(worlds, EVERY * len(controls), drive, read_qpos, every=EVERY, inputs=controls)

        results[count] = race(runs | {"jointwise": (run, count * steps)})
    return results


def by_step_size(name: str, flying: bool) -> dict:
    """Each engine's cost of a simulated second, and its bodies' mean distance from the reference at the end."""
    spec = mujoco.MjSpec.from_file(model_file(name))
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    if flying:
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_LIMIT
    model = spec.compile()
    controls = random_controls(model.actuator_ctrlrange, HOLDS * EVERY, FEWER_WORLDS) * (0.25 if flying else 1)
    start = np.tile(model.qpos0, (FEWER_WORLDS, 1))
    if not flying:  # Half a second in, every robot is on the floor and within its limits.
        start = np.asarray(
            jw.step(jw.Scene.from_mujoco(model).build(FEWER_WORLDS), round(0.5 / model.opt.timestep)).qpos
        )

    def places(qpos: np.ndarray) -> np.ndarray:
        data, found = mujoco.MjData(model), []
        for data.qpos in qpos[:PEER_WORLDS]:
            mujoco.mj_kinematics(model, data)
            found.append(data.xipos[1:].copy())
        return np.array(found)

    def runs_at(division: int) -> dict:
        spec.option.timestep = HOLD / division
        theirs = np.repeat(controls[:, :PEER_WORLDS], division, 0).swapaxes(0, 1)
        worlds = jw.Scene.from_mujoco(spec.compile()).build(FEWER_WORLDS).set_state(start)

        def ours() -> jax.Array:
            return jw.rollout(worlds, HOLDS * division, drive, every=division, inputs=controls)[0].qpos

        return mujoco_runs(spec.to_xml, theirs, qpos=start) | {"jointwise": (ours, FEWER_WORLDS * HOLDS * division)}

    def end(run: tuple) -> np.ndarray:
        result = run[0]()
        return places(result[0][:, -1, 1 : 1 + model.nq] if isinstance(result, tuple) else np.asarray(result))

    finest = runs_at(FINEST)
    truth = end(finest["MuJoCo (Newton)"])
    own_truth, curves = truth if flying else end(finest["jointwise"]), {label: [] for label in finest}
    for division in DIVISIONS:
        runs = runs_at(division)
        for label, rate in race(runs)["rates"].items():
            misses = np.linalg.norm(end(runs[label]) - (own_truth if label == "jointwise" else truth), axis=-1)
            curves[label].append((1e3 * division / HOLD / rate, 1e3 * np.median(misses.mean(1))))
    return curves


def draw_worlds(results: dict[str, dict], path: Path) -> None:
    panels = {
        model: {
            "jointwise": [(int(count), one["rates"]["jointwise"]) for count, one in by_count.items()],
            "MuJoCo at its fastest": [
                (int(count), max(rate for label, rate in one["rates"].items() if label != "jointwise"))
                for count, one in by_count.items()
            ],
        }
        for model, by_count in results.items()
    }
    draw(panels, "Worlds", "Steps a second", path)


def draw(panels: dict[str, dict], across: str, up: str, path: Path) -> None:
    from matplotlib.figure import Figure

    rows = -(-len(panels) // 2)
    figure = Figure(figsize=(10, 3.6 * rows), layout="constrained")
    for i, (title, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, 2, i + 1, title=title, xlabel=across, ylabel=up)
        for label, points in sorted(curves.items(), key=lambda curve: curve[0] != "jointwise"):
            axes.loglog(*np.transpose(points), "o-", label=label)
        axes.grid(alpha=0.3)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:,.10g}")
            axis.set_minor_formatter("")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=80)


def by_steps(name: str) -> dict:
    return {"in flight": by_step_size(name, True), "on the floor": by_step_size(name, False)}


if __name__ == "__main__":
    print(json.dumps({"worlds": by_worlds, "steps": by_steps}[sys.argv[1]](sys.argv[2])))
