"""The speed of `jointwise.mjx` beside that of the native interface, as JSON.

Run `python -m speed.through_mjx MODEL`.
"""

import json
import sys
import warnings
from functools import partial

import jax
import mujoco

import jointwise as jw
from jointwise import mjx

from harness.rounds import race
from harness.workload import EVERY, random_controls
from speed.robots import drive

WORLDS, STEPS = 4096, 100


def measure(name: str) -> dict:
    """Both have MuJoCo's soft contacts, and new controls every five steps."""
    model = mujoco.MjModel.from_xml_path(str(jw.model_path(name)))
    worlds, ours = jw.Scene.from_mujoco(model, soft_contacts=True).build(WORLDS), mjx.put_model(model)
    controls = jax.device_put(random_controls(worlds.actuators.control_range[0], STEPS, WORLDS))

    def act(data: mjx.Data, control: jax.Array) -> tuple:
        return jax.lax.scan(lambda now, _: (mjx.step(ours, now), None), data.replace(ctrl=control), length=EVERY)[
            0
        ], None

    through = jax.jit(jax.vmap(lambda data, own: jax.lax.scan(act, data, own)[0].qpos, (0, 1)))
    data = jax.vmap(lambda _: mjx.make_data(model))(controls[0])
    runs = {"mjx": lambda: through(data, controls)}
    for label, every in (("Native, one step a call", 1), ("Native, five steps a call", EVERY)):
        native = jax.jit(lambda w, own, every=every: jw.rollout(w, STEPS, drive, every=every, inputs=own)[0].qpos)
        runs[label] = partial(native, worlds, controls.repeat(EVERY // every, 0))
        jax.block_until_ready(runs[label]())
    return race({label: (run, WORLDS * STEPS) for label, run in runs.items()}, "mjx")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(sys.argv[1])))
