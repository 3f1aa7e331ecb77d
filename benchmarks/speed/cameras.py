"""Depth images of Humanoid from `jw.capture`, MuJoCo's rays and MJX's, as JSON.

Run `python -m speed.cameras`.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import jax
import mujoco
import numpy as np
from mujoco import mjx

import jointwise as jw

from harness.rounds import race
from harness.workload import CORES, model_file

WORLDS, PEER_WORLDS, SIDE, CAMERA = 1024, 64, 64, "track"


def measure() -> dict:
    model = mujoco.MjModel.from_xml_path(model_file("humanoid"))
    controls = np.random.default_rng(0).uniform(-0.4, 0.4, (WORLDS, model.nu))
    worlds = jw.step(jw.Scene.from_mujoco(model).build(WORLDS).actuators.set(control=controls), 100)
    places = (
        (np.indices((SIDE, SIDE)).reshape(2, -1) - (SIDE - 1) / 2)
        * 2
        * np.tan(np.radians(model.cam_fovy[0]) / 2)
        / SIDE
    )
    headings, datas = (
        np.stack([places[1], -places[0], -np.ones(SIDE**2)], 1),
        [mujoco.MjData(model) for _ in range(PEER_WORLDS)],
    )
    for data, qpos in zip(datas, np.asarray(worlds.qpos), strict=False):
        data.qpos = qpos
        mujoco.mj_forward(model, data)

    def cast(data: mujoco.MjData) -> np.ndarray:
        geoms, depth, rays = np.zeros(SIDE**2, np.int32), np.zeros(SIDE**2), headings @ data.cam_xmat[0].reshape(3, 3).T
        mujoco.mj_multiRay(model, data, data.cam_xpos[0], rays.ravel(), None, 1, -1, geoms, depth, None, SIDE**2, 1e6)
        return np.where(geoms < 0, np.inf, depth).reshape(SIDE, SIDE)

    def cast_in_mjx(data: mjx.Data) -> jax.Array:
        return jax.vmap(lambda ray: mjx.ray(theirs, data, data.cam_xpos[0], ray)[0])(headings @ data.cam_xmat[0].T)

    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON  # MJX has no PGS.
    theirs = mjx.put_model(model, impl="jax")
    start = mjx.make_data(model, impl="jax")
    posed = jax.jit(
        jax.vmap(lambda q: mjx.camlight(theirs, mjx.com_pos(theirs, mjx.kinematics(theirs, start.replace(qpos=q)))))
    )
    states, by_mjx = posed(worlds.qpos[:PEER_WORLDS]), jax.jit(jax.vmap(cast_in_mjx))
    ours = jax.jit(lambda worlds: jw.capture(worlds, CAMERA, SIDE, SIDE).depth)
    jax.block_until_ready(by_mjx(states))
    with ThreadPoolExecutor(CORES) as pool:
        runs = {"jointwise": (lambda: ours(worlds), WORLDS), "MJX": (lambda: by_mjx(states), PEER_WORLDS)}
        runs["MuJoCo"] = lambda: list(pool.map(cast, datas)), PEER_WORLDS
        agreement = np.isclose(ours(worlds)[:PEER_WORLDS], runs["MuJoCo"][0](), rtol=1e-3).mean()
        spare = ours.lower(worlds).compile().memory_analysis().temp_size_in_bytes
        return race(runs) | {"agreement": float(agreement), "spare_bytes": spare}


if __name__ == "__main__":
    print(json.dumps(measure()))
