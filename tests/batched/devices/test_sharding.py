"""Each test has its own processes, since JAX fixes its devices when it starts."""

import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jointwise as jw

EXAMPLE = Path(__file__).parents[3] / "examples" / "many_hosts.py"
ON_FOUR_DEVICES = """
import re, jax, numpy as np, jointwise as jw

scene = jw.Scene(dt=1 / 60)
scene.add_body("ground", jw.Plane(), type="static")
scene.add_body("hand", type="kinematic", position=(0, 0, 1))
scene.add_body("ball", jw.Sphere(0.1), position=(0, 0, 0.5))
scene.add_joint("grasp", break_force=1000)
scene.add_controller("hand")

def act(worlds, start, speed):
    worlds = worlds.joints["grasp"].attach(jw.raycast(worlds, (0, 0, 1), (0, 0, -1)).body, "hand", where=speed > 1)
    worlds = worlds.controllers["hand"].follow_path(jw.paths.Circular((-1, 0, 1), 1, speed))
    worlds = jw.rollout(worlds, 40, record=lambda w: w.joints.gap, every=20)[0]
    return jw.step(worlds.reset(start, where=speed == 3), 20)

plain, speed = scene.build(8), np.arange(8.0)
spread = jw.shard(plain, jax.make_mesh((2, 2), ("a", "b")))
compiled = jax.jit(act).lower(spread, plain, speed).compile()
assert not re.search("all-reduce|all-gather|all-to-all|collective-|reduce-scatter", compiled.as_text())
end, expected = compiled(spread, plain, speed), jax.jit(act)(plain, plain, speed)
assert [part.data.shape for part in end.bodies.position.addressable_shards] == [(2, 3, 3)] * 4
assert np.ptp(end.bodies["ball"].position[:, 2]) > 0.3
np.testing.assert_allclose(end.bodies.position, expected.bodies.position, atol=1e-5)

def load(mass, worlds):
    worlds = worlds.joints["grasp"].attach("ball", "hand").bodies["ball"].set(mass=mass, force=(1, 0, 0))
    return jw.step(worlds, 3).joints.force.sum()

slope = jax.jit(jax.grad(load))
compiled = slope.lower(speed + 1, spread).compile()
np.testing.assert_allclose(compiled(speed + 1, spread), 9.81, rtol=1e-4)
np.testing.assert_array_equal(compiled(speed + 1, spread), slope(speed + 1, plain))
few = jax.tree.map(lambda x: np.asarray(x)[:3], end)
np.testing.assert_allclose(few.joints.gap, end.joints.gap[:3], atol=1e-6)
"""


def with_devices(count):
    return os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}


def test_sharded_worlds_step_alike_with_no_collective_operation():
    subprocess.run([sys.executable, "-c", ON_FOUR_DEVICES], env=with_devices(4), check=True, timeout=600)


def test_two_processes_with_two_devices_each_give_the_results_of_one():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    direct = {name: value for name, value in with_devices(2).items() if not name.lower().endswith("_proxy")}
    hosts = [
        subprocess.Popen([sys.executable, EXAMPLE, address, "2", number], env=direct, stdout=subprocess.PIPE, text=True)
        for number in "01"
    ]
    try:
        parts = [json.loads(host.communicate(timeout=300)[0].splitlines()[-1]) for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [list(part) for part in parts] == [["0", "16"], ["32", "48"]]
    alone = runpy.run_path(str(EXAMPLE))["heights"](jw.Scene.from_file(jw.model_path("ant")).build(64))[1]
    np.testing.assert_array_equal(np.concatenate([run for part in parts for run in part.values()]), alone)


@pytest.mark.parametrize(
    ("count", "devices", "message"),
    [
        (None, lambda: None, "needs a world axis"),
        (2, lambda: 2, "must be a list"),
        (2, lambda: jax.devices()[:1] * 2, "none twice"),
    ],
)
def test_a_mistake_is_named(count, devices, message):
    scene = jw.Scene()
    scene.add_body("ball")
    with pytest.raises((ValueError, TypeError), match=message):
        jw.shard(scene.build(count), devices())
