"""What a textured image costs beside a depth image. The last line is JSON.

Run `python -m speed.colors NAME`, with `humanoid` or one of Playground's environments.
"""

import json
import sys
from functools import partial

import jax
import mujoco

import jointwise as jw

from harness.rounds import race
from harness.workload import model_file
from outcomes.pictures import posed

WORLDS, SIDE = 256, 64


def measure(name: str) -> dict:
    if name == "humanoid":
        model = mujoco.MjModel.from_xml_path(model_file(name))
        data = mujoco.MjData(model)
    else:
        model, data = posed(name)
    worlds = jw.Scene.from_mujoco(model).build(WORLDS).set_state(qpos=data.qpos)

    @jax.jit(static_argnums=(1, 2))
    def image(worlds: jw.Worlds, field: str, shadows: bool) -> jax.Array:
        return getattr(jw.capture(worlds, 0, SIDE, SIDE, shadows=shadows), field)

    jobs = {"Depth": ("depth", False), "Colour": ("color", False), "Colour with shadows": ("color", True)}
    calls = 30 if len(worlds.shapes) < 30 else 1  # Meshes take far longer.

    def film(*job: object) -> None:
        for _ in range(calls):
            image(worlds, *job).block_until_ready()

    jax.block_until_ready([image(worlds, *job) for job in jobs.values()])
    return race({label: (partial(film, *job), WORLDS * calls) for label, job in jobs.items()}, "Depth")


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
