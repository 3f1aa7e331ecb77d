"""jointwise beside a peer in alternating rounds, and jointwise's errors, as JSON.

Run `python -m speed.robots JOB`.
JOB is `robot MODEL`, or another of `JOBS`.
"""

import json
import sys
from pathlib import Path

import jax
import numpy as np

import jointwise as jw
from jointwise._demos import ragdolls

from harness.as_mjcf import as_mjcf
from harness.rounds import PEER_WORLDS, mujoco_runs, race
from harness.workload import EVERY, STEPS, WORLDS, model_file, random_controls, scene_of

LIMBS = ("right_hip_x", "left_hip_x", "right_shoulder1", "left_shoulder1")
VARIED = {
    "bodies": ("mass", "center_of_mass"),
    "shapes": ("friction", "size"),
    "joints": ("armature", "damping"),
    "actuators": ("gear",),
}
FEWER_WORLDS = 1024  # For the jobs that cost more.
RAGDOLL_STEPS = 600


def drive(worlds: jw.Worlds, control: jax.Array) -> jw.Worlds:
    return worlds.actuators.set(control=control)


def read_qpos(worlds: jw.Worlds) -> jax.Array:
    return worlds.qpos


def read_positions(worlds: jw.Worlds) -> jax.Array:
    return worlds.bodies.position


def read_errors(worlds: jw.Worlds) -> tuple[jax.Array, jax.Array]:
    return worlds.joints.gap.max(-1), worlds.contacts.depth.max(-1)


def errors(end: jw.Worlds, samples: tuple[jax.Array, jax.Array]) -> dict:
    gap, depth = ((1e3 * np.percentile(lengths, [99, 100])).tolist() for lengths in samples)
    return {"gap_mm": gap, "depth_mm": depth, "flagged": int(np.count_nonzero(end.errors))}


def robots(name: str, count: int = WORLDS) -> tuple[jw.Worlds, jax.Array]:
    worlds = scene_of(name).build(count)
    return worlds, jax.device_put(random_controls(np.asarray(worlds.actuators.control_range[0]), STEPS, count))


def driven(worlds: jw.Worlds, controls: jax.Array, record: object = read_qpos) -> tuple:
    return jw.rollout(worlds, STEPS, drive, record, every=EVERY, inputs=controls)


def measure_robot(name: str) -> dict:
    worlds, controls = robots(name)
    peer_controls = np.repeat(controls[:, :PEER_WORLDS], EVERY, 0).swapaxes(0, 1)
    runs = mujoco_runs(lambda: Path(model_file(name)).read_text(), peer_controls, with_batch=True)
    runs["jointwise"] = lambda: driven(worlds, controls), WORLDS * STEPS
    return race(runs) | errors(*driven(worlds, controls, read_errors))


def beside_plain(plain: jw.Worlds, changed: jw.Worlds, controls: jax.Array) -> tuple[dict, jw.Worlds]:
    end, samples = driven(changed, controls, read_errors)
    runs = {"Plain": plain, "Changed": changed}
    runs = {
        label: (lambda worlds=worlds: driven(worlds, controls), FEWER_WORLDS * STEPS) for label, worlds in runs.items()
    }
    return race(runs, "Plain") | errors(end, samples), end


def measure_hanging() -> dict:
    """A random half of the worlds hang by a kinematic forearm, a metre above where they would stand."""
    free, controls = robots("humanoid", FEWER_WORLDS)
    half, parts = np.random.default_rng(0).permutation(FEWER_WORLDS) % 2 == 0, free.bodies[1:]
    lifted = parts.set(position=parts.position + np.array([0, 0, 1]), where=half)
    return beside_plain(free, lifted.bodies["left_lower_arm"].set_body_type("kinematic", where=half), controls)[0]


def measure_scripted() -> dict:
    """Both scenes have one more body. Only the second has a controller, which takes that body round a circle."""
    scene, controls = scene_of("humanoid"), robots("humanoid", FEWER_WORLDS)[1]
    scene.add_body("marker", type="kinematic")
    plain = scene.build(FEWER_WORLDS)
    scene.add_controller("marker")
    scripted = (
        scene.build(FEWER_WORLDS).controllers["marker"].follow_path(jw.paths.Circular((0, 0, 0), 1, 1), loop=True)
    )
    return beside_plain(plain, scripted, controls)[0]


def losing_limbs(intact: jw.Worlds) -> jw.Worlds:
    """A random half of the humanoids lose one of their four limbs in the first step."""
    random = np.random.default_rng(0)
    limbs = np.array([intact.joints.index(name) for name in LIMBS])[random.integers(len(LIMBS), size=FEWER_WORLDS)]
    return intact.joints[limbs].set(break_force=0, where=random.permutation(FEWER_WORLDS) % 2 == 0)


def measure_randomised() -> dict:
    """Each world has its own masses, centres of mass, friction, sizes, armature, damping and gears."""
    plain, controls = robots("humanoid", FEWER_WORLDS)
    worlds, random = plain, np.random.default_rng(0)
    for group, names in VARIED.items():
        for name in names:
            usual = getattr(getattr(worlds, group), name)
            worlds = getattr(worlds, group).set(**{name: usual * random.uniform(0.9, 1.1, usual.shape)})
    return beside_plain(plain, worlds, controls)[0]


def measure_lost_limbs() -> dict:
    intact, controls = robots("humanoid", FEWER_WORLDS)
    result, end = beside_plain(intact, losing_limbs(intact), controls)
    assert end.joints.is_broken.any(-1).sum() == FEWER_WORLDS // 2
    return result


def measure_ragdolls() -> dict:
    scene = ragdolls.ragdolls()
    worlds = ragdolls.spin(scene.build(FEWER_WORLDS))

    pelvises, count = [name for name in worlds.bodies.names if name.endswith("pelvis")], PEER_WORLDS // 4
    spins = np.asarray(jw.step(worlds).bodies[pelvises].local_angular_velocity[:count])
    runs = mujoco_runs(
        lambda: as_mjcf(scene),
        np.zeros((count, RAGDOLL_STEPS, 0)),
        dict(zip(pelvises, spins.swapaxes(0, 1), strict=True)),
    )

    def fall(record: object) -> tuple:
        return jw.rollout(worlds, RAGDOLL_STEPS, record=record, every=EVERY)

    runs["jointwise"] = lambda: fall(read_positions), FEWER_WORLDS * RAGDOLL_STEPS
    return race(runs) | errors(*fall(read_errors))


JOBS = {
    "robot": measure_robot,
    "randomised": measure_randomised,
    "lost_limbs": measure_lost_limbs,
    "hanging": measure_hanging,
    "scripted": measure_scripted,
    "ragdolls": measure_ragdolls,
}

if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[1]](*sys.argv[2:])))
