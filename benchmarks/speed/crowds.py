"""Terrain, loose boxes and long chains, as JSON. JOB is one of `JOBS`.

Run `python -m speed.crowds JOB`.
"""

import json
import sys
import time

import jax
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

import jointwise as jw
from jointwise.envs._terrain import QUADRUPED, rough_ground

from harness.rounds import PEER_WORLDS, mujoco_runs, race
from harness.workload import CORES, EVERY
from speed.robots import FEWER_WORLDS, errors, read_errors, read_positions

STANCE_STEPS, BOX_STEPS, BOX_WORLDS, CHAIN_STEPS, CHAIN_WORLDS = 400, 600, 16 * CORES, 200, 64 * CORES
SIDES = (1, 0), (-1, 0), (0, 1), (0, -1)


def numbers(values: object) -> str:
    return " ".join(f"{x:.7g}" for x in np.ravel(values))


def beside_mujoco(xml: str, worlds: jw.Worlds, steps: int, peers: int, without: str = "") -> tuple[dict, jw.Worlds]:
    """MuJoCo starts as the first worlds do, and holds their controls."""
    controls = np.repeat(np.asarray(worlds.actuators.control[:peers, None]), steps, 1)
    runs = mujoco_runs(lambda: xml, controls, qpos=np.asarray(worlds.qpos))
    runs.pop(without, None)

    def fall(record: object) -> tuple:
        return jw.rollout(worlds, steps, record=record, every=EVERY)

    runs["jointwise"] = lambda: fall(read_positions), worlds.num_worlds * steps
    end, samples = fall(read_errors)
    return race(runs) | errors(end, samples), end


def stance(rough: bool) -> dict:
    """The quadruped drops 2 cm onto its own part of the ground, and stands."""
    asset, ground = "", 'type="plane" size="1 1 1"'
    if rough:
        field = rough_ground(hills=0.04, bumps=0.006)
        heights, size = field.heights, numbers([*field.size[:2], np.ptp(field.heights), 1])
        rows = len(heights)
        asset = f'<hfield name="h" nrow="{rows}" ncol="{rows}" size="{size}" elevation="{numbers(heights)}"/>'
        ground = f'type="hfield" hfield="h" pos="0 0 {heights.min()}"'
    xml = QUADRUPED.read_text().replace("<worldbody>", f'<asset>{asset}</asset><worldbody><geom contype="1" {ground}/>')
    model = mujoco.MjModel.from_xml_string(xml)
    worlds, qpos = jw.Scene.from_mujoco(model).build(FEWER_WORLDS), np.tile(model.key_qpos, (FEWER_WORLDS, 1))
    qpos[:, :2] = np.random.default_rng(0).uniform(-9, 9, (FEWER_WORLDS, 2))
    feet = [(x, y) for x in (-0.18, 0.18) for y in (-0.13, 0.13)]
    qpos[:, 2] += 0.02 + jw.height_scan(worlds.set_state(qpos), "trunk", feet).max(-1)
    result, end = beside_mujoco(xml, worlds.set_keyframe("stand").set_state(qpos), STANCE_STEPS, PEER_WORLDS)
    data, heights = mujoco.MjData(model), np.asarray(end.qpos[:, 2])

    def miss(world: int, noslip: int) -> float:
        model.opt.noslip_iterations = noslip
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qpos = qpos[world]
        mujoco.mj_step(model, data, STANCE_STEPS)
        return 1e3 * abs(heights[world] - data.qpos[2])

    misses = [[miss(world, noslip) for world in range(PEER_WORLDS)] for noslip in (0, 10)]
    return result | {"height_mm": np.percentile(misses, [50, 95, 100], axis=1).T.tolist()}


def bin_of_boxes() -> tuple[str, jw.Worlds]:
    """100 boxes fall into a bin, each world's turned in their own ways."""
    walls = [((x * 0.55, y * 0.55, 0.5), (0.05 + 0.55 * abs(y), 0.05 + 0.55 * abs(x), 0.5)) for x, y in SIDES]
    places = (np.stack(np.unravel_index(np.arange(100), (7, 4, 4))[::-1], 1) - (1.5, 1.5, -0.6)) * 0.24
    xml = "".join(
        [
            '<mujoco><option timestep="0.005"/><size memory="200M"/>',
            '<default><geom type="box" friction="0.5"/></default>',
            '<worldbody><geom type="plane" size="1 1 1"/>',
            *(f'<geom pos="{numbers(place)}" size="{numbers(size)}"/>' for place, size in walls),
            *(f'<body pos="{numbers(place)}"><freejoint/><geom size="0.08 0.06 0.05"/></body>' for place in places),
            "</worldbody></mujoco>",
        ]
    )
    worlds = jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(xml)).build(BOX_WORLDS)
    turns = Rotation.random(BOX_WORLDS * 100, rng=0).as_quat(scalar_first=True).reshape(-1, 100, 4)
    return xml, worlds.bodies[1:].set(rotation=turns)


def boxes() -> dict:
    return beside_mujoco(*bin_of_boxes(), BOX_STEPS, CORES, without="MuJoCo (PGS)")[0]  # That takes minutes.


def chain(links: int) -> jw.Worlds:
    """It hangs from its top and swings, a little differently in each world. Any two links can collide."""
    scene = jw.Scene(dt=0.005)
    for i in range(links):
        scene.add_body(f"{i}", jw.Capsule(0.01, 0.04), position=(0, 0, -0.1 * i - 0.05))
        scene.add_joint(f"{i}", "ball", f"{i}", f"{i - 1}" if i else None, anchor=(0, 0, -0.1 * i))
    winds = np.random.default_rng(0).normal(size=(CHAIN_WORLDS, 3)) * (2, 2, 0)
    return scene.build(CHAIN_WORLDS).set(gravity=winds - (0, 0, 9.81))


def chains() -> dict:
    began = time.perf_counter()
    long = jax.block_until_ready(jw.step(chain(200)))
    seconds, short = time.perf_counter() - began, jw.step(chain(20))
    runs = {
        f"{len(worlds.bodies)} links": (lambda worlds=worlds: jw.step(worlds, CHAIN_STEPS), CHAIN_WORLDS * CHAIN_STEPS)
        for worlds in (short, long)
    }
    jax.block_until_ready(runs["200 links"][0]())
    end, samples = jw.rollout(long, CHAIN_STEPS, record=read_errors, every=EVERY)
    return race(runs, "20 links") | errors(end, samples) | {"first_step_seconds": seconds}


JOBS = {"plane": lambda: stance(False), "heightfield": lambda: stance(True), "boxes": boxes, "chains": chains}

if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[1]]()))
