"""One engine's error on one of the cases, as JSON.

Run `python -m outcomes.accuracy ENGINE NUMBER`.
Only its own engine imports jointwise, so that Brax can run in an environment with the older MuJoCo that it needs.
"""

import importlib
import json
import sys
import warnings
from collections.abc import Callable

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from outcomes.cases import CASES, Case, Motion


def compiled(case: Case) -> mujoco.MjModel:
    """With the round friction cone, which is MuJoCo's more exact one. With it and nothing to collide, MJX fails."""
    model = mujoco.MjModel.from_xml_string(case.xml)
    if (model.geom_condim > 1).all() and np.count_nonzero(model.geom_contype) > 1:
        model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    return model


def scanned(case: Case, state: object, step: Callable, read: Callable) -> tuple:
    return jax.lax.scan(lambda state, _: (after := step(state), read(after)), state, length=case.steps)[1]


def with_jointwise(case: Case, qpos: jax.Array, qvel: jax.Array) -> tuple:
    import jointwise as jw

    warnings.simplefilter("ignore", jw.UnsupportedFeatureWarning)  # `adapt` makes up for those.
    with jax.ensure_compile_time_eval():
        scene = jw.Scene.from_mujoco(compiled(case), soft_contacts=False)  # A `solref` there is for the peers.
        if case.adapt:
            case.adapt(scene)
    worlds, moving = scene.build().set_state(qpos, qvel), [body.name for body in scene.bodies if body.type == "dynamic"]

    def read(worlds: jw.Worlds) -> tuple:
        return worlds.bodies[moving].position, worlds.bodies[moving].rotation, worlds.bodies[moving].angular_velocity

    return jw.rollout(worlds.actuators.set(control=1), case.steps, record=read)[1]


def with_mujoco(case: Case, qpos: np.ndarray, qvel: np.ndarray) -> tuple:
    model, frames = compiled(case), []
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = qpos, qvel, 1
    for _ in range(case.steps):
        mujoco.mj_step(model, data)
        for update in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
            update(model, data)
        frames.append([data.xpos[1:].copy(), data.xquat[1:].copy(), data.cvel[1:, :3].copy()])
    diverged = data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number  # MuJoCo then starts again by itself.
    return tuple(np.array(part) * (np.nan if diverged else 1) for part in zip(*frames, strict=True))


def with_mjx(case: Case, qpos: jax.Array, qvel: jax.Array) -> tuple:
    from mujoco import mjx

    with jax.ensure_compile_time_eval():
        model, data = mjx.put_model(compiled(case)), mjx.make_data(compiled(case))

    def read(data: object) -> tuple:
        data = mjx.com_vel(model, mjx.com_pos(model, mjx.kinematics(model, data)))
        return data.xpos[1:], data.xquat[1:], data.cvel[1:, :3]

    start = data.replace(qpos=qpos, qvel=qvel, ctrl=jnp.ones(model.nu))
    return scanned(case, start, lambda data: mjx.step(model, data), read)


def with_brax(name: str) -> Callable:
    def simulate(case: Case, qpos: jax.Array, qvel: jax.Array) -> tuple:
        from brax.io import mjcf

        with jax.ensure_compile_time_eval():
            pipeline, system = importlib.import_module(f"brax.{name}.pipeline"), mjcf.loads(case.xml)
        start, controls = pipeline.init(system, qpos, qvel), jnp.ones(system.act_size())
        return scanned(
            case, start, lambda s: pipeline.step(system, s, controls), lambda s: (s.x.pos, s.x.rot, s.xd.ang)
        )

    return simulate


ENGINES = {"jointwise": with_jointwise, "mujoco": with_mujoco, "mjx": with_mjx}
ENGINES |= {name: with_brax(name) for name in ("generalized", "positional", "spring")}


def measure(engine: str, number: str) -> float:
    """Derivatives are the engine's own, and for MuJoCo central differences."""
    case, simulate = CASES[int(number)], ENGINES[engine]
    model = compiled(case)
    start = model.qpos0, np.pad(np.array(case.qvel, float), (0, model.nv - len(case.qvel)))
    nudge = [
        np.pad(np.array(x, float), (0, len(y) - len(x))) for x, y in zip(case.nudge or ((), ()), start, strict=True)
    ]

    def nudged(amount: float) -> tuple:
        return simulate(case, *(x + amount * direction for x, direction in zip(start, nudge, strict=True)))

    if engine == "mujoco":
        motion, slopes = nudged(0), (nudged(1e-6)[0] - nudged(-1e-6)[0]) / 2e-6 if case.nudge else [0]
    elif case.nudge:
        motion, (slopes, *_) = jax.jit(lambda amount: jax.jvp(nudged, [amount], [1.0]))(0.0)
    else:
        motion, slopes = jax.jit(nudged)(0.0), [0]
    motion = Motion(*(np.asarray(part, float) for part in (*motion, slopes[-1])))
    return float(case.error(motion)) if all(np.isfinite(part).all() for part in motion) else np.nan


if __name__ == "__main__":
    print(json.dumps({"error": measure(*sys.argv[1:])}))
