import json
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jointwise as jw

SAMPLE = Path(__file__).with_name("worlds_v1.npz")


def sway(t):
    return jnp.stack([2 + jnp.sin(t), 0 * t, 1 + 0 * t])


def busy_scene():
    """Something of everything that has state."""
    scene, random = jw.Scene(dt=0.01), np.random.default_rng(0)
    scene.add_body("ground", jw.Heightfield(random.uniform(0, 0.03, (6, 5)), (4, 3)), type="static")
    scene.add_body("rock", jw.ConvexHull(random.normal(size=(20, 3)) * 0.1), position=(-1, 0, 0.3))
    for i, name in enumerate(("left", "right")):
        scene.add_body(name, jw.Capsule(0.05, 0.1), position=(0.3, i, 1))
        scene.add_joint(name, "hinge", name, anchor=(0, i, 1), axis=(0, 1, 0), enable_limits=True)
    scene.add_tendon("belt", {"left": 1, "right": 2}, limits=(-0.1, 0.1))
    scene.add_actuator("motor", tendon="belt", control=0.2)
    scene.add_site("imu", "rock", position=(0, 0, 0.1))
    scene.add_controller(scene.add_body("lift", jw.Box((0.2, 0.2, 0.02)), type="kinematic", position=(2, 0, 1)))
    scene.add_variable("a/b\0é", [1, 2])
    return scene


def busy_worlds():
    worlds = busy_scene().build(3).bodies["rock"].set(mass=np.array([1.0, 2, 3]))
    worlds = worlds.joints["left"].set(break_force=1, where=np.array([False, True, False]))
    return jw.step(worlds.controllers["lift"].move_to((2, 1, 1), 2), 40)


def same(a, b):
    pairs = zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    bits = all(x.dtype == y.dtype and x.shape == y.shape and x.tobytes() == y.tobytes() for x, y in pairs)
    return bits and jax.tree.structure(a) == jax.tree.structure(b)


@pytest.fixture(scope="module")
def worlds():
    return busy_worlds()


def test_a_loaded_run_goes_on_bit_for_bit(tmp_path, worlds):
    jw.save(path := tmp_path / "my rün.JW", worlds)
    assert worlds.contacts.valid.any() and worlds.joints.is_broken.any()
    assert same(loaded := jw.load(str(path)), worlds)
    assert same(jw.step(loaded, 40), jw.step(worlds, 40))
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("count", [None, 2])
def test_an_imported_model_keeps_its_structure(tmp_path, count):
    scene = jw.Scene.from_file(jw.model_path("swimmer"))
    worlds = scene.build(count, "xla")
    scene.bodies["torso"].type = "static"
    jw.save(tmp_path / "a", worlds)
    assert same(jw.load(tmp_path / "a"), worlds)
    assert jw.load(tmp_path / "a", backend="fused").backend == "fused"


def test_float64_needs_its_mode_and_functions_are_given_again(tmp_path):
    scene = busy_scene()
    scene.controllers["lift"].set(functions=[sway])
    with jax.enable_x64():
        jw.save(tmp_path / "a", worlds := scene.build(1))
        with pytest.raises(ValueError, match="'lift' had 1 functions"):
            jw.load(tmp_path / "a")
        assert same(jw.load(tmp_path / "a", functions={"lift": [sway]}), worlds)
    with pytest.raises(ValueError, match=r"float64.*jax_enable_x64"):
        jw.load(tmp_path / "a")


def test_a_failed_write_leaves_the_earlier_file(tmp_path, worlds, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "a").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space left"):
        jw.save(path, worlds)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (b"earlier", ["a"])
    with pytest.raises(FileNotFoundError, match=r"nowhere.a'"):
        jw.save(tmp_path / "nowhere" / "a", worlds)


def rewritten(path, drop=None, **header):
    with np.load(SAMPLE) as stored:
        arrays = {name: stored[name] for name in stored if name != drop}
    arrays["header"] = np.frombuffer(json.dumps(json.loads(arrays["header"].tobytes()) | header).encode(), np.uint8)
    np.savez(path, **arrays)


def flipped(path):
    raw = bytearray(SAMPLE.read_bytes())
    raw[500] ^= 1
    path.write_bytes(raw)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(SAMPLE.read_bytes()[:9000]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (flipped, "damaged"),
        (lambda path: path.write_text("<mujoco/>"), "Scene.from_file"),
        (lambda path: np.savez(path, header=np.array([print])), "not from `jw.save`"),
        (lambda path: rewritten(path, version=4), "version 4.*Upgrade"),
        (lambda path: rewritten(path, drop="bodies/mass"), "bodies/mass is missing"),
        (lambda path: rewritten(path, worlds=[2**31 - 1]), "worlds of this scene need"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, spoil, cause):
    spoil(tmp_path / "a.npz")
    with pytest.raises(ValueError, match=cause):
        jw.load(tmp_path / "a.npz")


def test_version_1_still_loads_and_goes_on(worlds):
    loaded = jw.load(SAMPLE)
    assert jax.tree.structure(loaded) == jax.tree.structure(worlds)
    assert (loaded.bodies["rock"].mass.tolist(), loaded.joints["left"].is_broken.tolist()) == ([1, 2, 3], [0, 1, 0])
    np.testing.assert_allclose(loaded.time, 0.4)
    assert (loaded.contacts.body_a[loaded.contacts.valid] == 1).all() and loaded.contacts.valid.any()
    end = jw.step(loaded, 160)
    jw.check(end)
    np.testing.assert_allclose(end.bodies["lift"].position, [(2, 1, 1)] * 3, atol=1e-5)


@pytest.mark.parametrize("version", [2, 3])
def test_a_saved_robot_steps_on_by_the_compiled_step_with_the_contacts_that_it_had(version):
    loaded = jw.load(SAMPLE.with_stem(f"robot_v{version}"))
    np.testing.assert_allclose(loaded.time, 0.2)
    end = jw.step(loaded, 1500)
    assert end.on_fast_path.all() and end.contacts.valid.any(1).all()
    assert ("solref" in end._data.shapes) == (version == 3)
    np.testing.assert_allclose(end.bodies.contact_force[..., 1:, 2].sum(1), 2 * 9.81, rtol=1e-3)


def test_version_2_still_loads_whole():
    loaded = jw.load(SAMPLE.with_stem("worlds_v2"))
    assert loaded.shapes["skin"].rolling_friction.tolist() == [0, 0.25] and loaded.shapes["coat"].visual.all()
    assert loaded.cameras["eye"].fovy.tolist() == [0.5, 1] and loaded.sensors.names == ("height",)
    np.testing.assert_allclose(loaded.act, 1 - np.exp(-1), rtol=0.02)
    np.testing.assert_allclose(jw.step(loaded, 400).act, 1, rtol=0.01)
