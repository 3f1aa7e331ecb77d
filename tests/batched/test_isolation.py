import hashlib
import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jointwise as jw

CONTROLS = np.random.default_rng(0).uniform(-0.4, 0.4, (60, 50, 17)).astype(np.float32)


def drive(worlds, control):
    return worlds.actuators.set(control=control)


def flail(controls, prepare=lambda worlds: worlds):
    worlds = prepare(jw.Scene.from_file(jw.model_path("humanoid")).build(controls.shape[1]))
    return jw.rollout(worlds, 300, drive, every=5, inputs=controls)[0]


def fingerprint(worlds, chosen=slice(None)):
    return hashlib.sha256(b"".join(np.asarray(leaf)[chosen].tobytes() for leaf in jax.tree.leaves(worlds))).hexdigest()


@pytest.fixture(scope="module")
def together():
    return flail(CONTROLS)


@pytest.mark.parametrize("chosen", [[7], np.random.default_rng(1).permutation(50)[:19]])
def test_a_world_is_bit_identical_whatever_its_neighbours_and_place(together, chosen):
    assert together.contacts.valid.any()
    assert fingerprint(flail(CONTROLS[:, chosen])) == fingerprint(together, chosen)


def test_a_world_is_bit_identical_on_one_thread(together):
    code = "import test_isolation as t; print(t.fingerprint(t.flail(t.CONTROLS)))"
    environment = os.environ | {"JOINTWISE_THREADS": "1", "PYTHONPATH": os.path.dirname(__file__)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == fingerprint(
        together
    )


def test_a_nan_control_flags_its_world_alone(together):
    controls, others = CONTROLS.copy(), np.arange(50) != 20
    controls[30, 20, 3] = np.nan
    end = flail(controls)
    np.testing.assert_array_equal(end.errors, np.where(others, 0, jw.Error.BAD_VALUE))
    assert fingerprint(end, others) == fingerprint(together, others)


def test_a_nan_in_any_array_flags_its_world_alone(together):
    """World i gets a NaN in the ith array of floats."""
    leaves, structure = jax.tree.flatten(together)
    # No step reads cameras, lights, colours or textures. The next test has the two that only some steps read.
    unread = "cameras|lights|color|texture|flutter|last_impulses"
    read = [not re.search(unread, str(path)) for path, _ in jax.tree.leaves_with_path(together)]
    floats = [i for i, leaf in enumerate(leaves) if leaf.dtype.kind == "f" and read[i]]
    clean = jw.step(together, 5)
    for batch in (floats[:40], floats[40:]):
        poisoned = [
            jnp.asarray(leaf).at[batch.index(i)].set(np.nan) if i in batch else leaf for i, leaf in enumerate(leaves)
        ]
        end = jw.step(jax.tree.unflatten(structure, poisoned), 5)
        np.testing.assert_array_equal(end.diverged, np.arange(50) < len(batch))
        assert fingerprint(end, slice(len(batch), None)) == fingerprint(clean, slice(len(batch), None))
    with pytest.raises(jw.SimulationError, match="DIVERGED in world 0"):
        jw.check(end)
    assert fingerprint(end.reset(clean, where=end.diverged)) == fingerprint(clean)


@pytest.mark.parametrize("name", ["flutter", "last_impulses"])
def test_a_nan_in_a_warm_start_flags_a_world_that_reads_it_and_harms_no_other(together, name):
    """World 0 is on the general step and has joints that can break. World 1 has neither."""
    first = np.arange(50) == 0
    worlds = together.joints.set(break_force=np.where(first[:, None], np.full(20, 1e9), np.inf))
    worlds = worlds.joints[1].set(enabled=~first)
    poisoned = jax.tree.map_with_path(lambda path, x: x.at[:2].set(np.nan) if name in str(path) else x, jw.step(worlds))
    end = jw.step(poisoned, 5)
    np.testing.assert_array_equal(end.diverged, first)
    np.testing.assert_array_equal(end.qvel[1:], jw.step(jw.step(worlds), 5).qvel[1:])
