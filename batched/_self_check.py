"""python -m jointwise._self_check PLATFORM NUMBER: check the fused backend on one device.

A GPU's kernels are compared with the CPU's, which compile in seconds, and a CPU's with the XLA backend. The last line
printed is "passed", or else says what went wrong.
"""

import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ._devices import NO_DEVICE
from ._model import Capsule, Plane, Sphere
from ._scene import Scene
from ._worlds import Worlds, rollout, step, step_once, with_compiled_step

_WORLDS, _STEPS = 70, 40  # The last warp is only partly full.
_CROWD = 16_384  # Worlds that fill a GPU, so that its warps share blocks.
_TOLERANCES = {"position": 1e-4, "rotation": 1e-3, "linear_velocity": 1e-2, "angular_velocity": 1e-1}
_GRADIENT_TOLERANCE = 1e-2


def leg() -> Scene:
    """A driven, limited and breakable joint, and contacts with the ground and with a loose ball."""
    scene, lying = Scene(dt=0.005), (0.5**0.5, 0, 0.5**0.5, 0)
    scene.add_body("ground", Plane(), type="static")
    scene.add_body("thigh", Capsule(0.05, 0.15), position=(0, 0, 0.06), rotation=lying)
    scene.add_body("shin", Capsule(0.05, 0.15), position=(0.4, 0, 0.06), rotation=lying)
    scene.add_body("ball", Sphere(0.08), position=(0, 0.01, 0.25))
    scene.add_joint("knee", "hinge", "shin", "thigh", anchor=(0.2, 0, 0.06), axis=(0, 1, 0))
    scene.joints["knee"].set(enable_limits=True, limits=(-0.2, 0.2))
    scene.add_actuator("muscle", "knee")
    return scene


def varied(worlds: Worlds) -> Worlds:
    """Every world is different, and every fifth breaks, and so takes the general step."""
    count = worlds.num_worlds or 1
    worlds = worlds.actuators["muscle"].set(control=np.linspace(-8, 8, count))
    return worlds.joints["knee"].set(break_force=0.0, where=np.arange(count) % 5 == 0)


def steps_disagree(reference: Callable[[Worlds], Worlds], name: str) -> str:
    """Both take each step from the same state, so that rounding has no time to grow."""
    state = varied(with_compiled_step(leg().build(_WORLDS, "fused")))
    if state.backend != "fused":
        return "the fused backend is unavailable"
    for number in range(_STEPS):
        expected, state = reference(state), step(state)
        for field, tolerance in _TOLERANCES.items():
            errors = np.abs(np.asarray(getattr(state.bodies, field)) - np.asarray(getattr(expected.bodies, field)))
            if not (errors <= tolerance).all():
                return f"`{field}` differs from {name}'s by {errors.max():.2g} in step {number + 1}"
        if not np.array_equal(state.joints.is_broken, expected.joints.is_broken) or np.any(np.asarray(state.errors)):
            return f"its breaks or error flags are wrong in step {number + 1}"
    return ""


def rollout_disagrees() -> str:
    """XLA treats a kernel in a loop differently, and a GPU runs a large batch differently."""
    few, every = varied(with_compiled_step(leg().build(_WORLDS, "fused"))), _STEPS // 4
    picks, controls = np.arange(_CROWD) % _WORLDS, np.linspace(-8, 8, 4 * _WORLDS).reshape(4, _WORLDS, 1)

    def drive(worlds: Worlds, control: Any) -> Worlds:
        return worlds.actuators.set(control=control)

    crowd = jax.tree.map(lambda array: jax.device_put(np.asarray(array)[picks]), few)
    _, records = rollout(crowd, _STEPS, drive, lambda own: own.bodies.position, every=every, inputs=controls[:, picks])
    for control, record in zip(controls, np.asarray(records), strict=True):
        few = step(drive(few, control), every)
        if not (np.abs(record - np.asarray(few.bodies.position)[picks]) <= _TOLERANCES["position"]).all():
            return "a rollout of many worlds differs from single calls on a few"
    return ""


def slide_gradient() -> np.ndarray:
    """Of how far balls slide, by their friction. The scene is tiny, since a gradient is slow to compile."""
    scene = Scene(dt=0.005)
    scene.add_body("ground", Plane(), type="static")
    scene.add_body("ball", Sphere(0.1), position=(0, 0, 0.1), linear_velocity=(3, 0, 0))
    worlds = scene.build(_WORLDS, "fused")

    def distance(friction: jax.Array) -> jax.Array:
        return step(worlds.shapes["ball"].set(friction=friction), _STEPS).bodies["ball"].position[:, 0].sum()

    return np.asarray(jax.jit(jax.grad(distance))(np.linspace(0.1, 0.3, _WORLDS, dtype=worlds.gravity.dtype)))


def on_cpu(function: Callable[..., Any], *arguments: Any) -> Any:
    cpu = jax.devices("cpu")[0]
    with jax.default_device(cpu):
        return function(*jax.device_put(arguments, cpu))


def gpu_problem() -> str:
    if problem := steps_disagree(lambda worlds: on_cpu(step, worlds), "the CPU") or rollout_disagrees():
        return problem
    error = np.abs(slide_gradient() / on_cpu(slide_gradient) - 1).max()
    return "" if error <= _GRADIENT_TOLERANCE else f"a gradient differs from the CPU's by {error:.2g} of itself"


def cpu_problem() -> str:
    return steps_disagree(lambda worlds: step_once(worlds.with_backend("xla")), "xla")


def main(platform: str, number: str) -> int:
    try:
        if platform == "gpu":
            jax.config.update("jax_platforms", "cuda,cpu")
            jax.config.update("jax_cuda_visible_devices", number)
        device = jax.devices(platform)[0]
        jax.device_put(np.zeros(()), device).block_until_ready()
    except Exception as error:
        print(" ".join(str(error).split()))
        return NO_DEVICE
    try:
        with jax.default_device(device):
            problem = gpu_problem() if platform == "gpu" else cpu_problem()
    except Exception as error:
        print(" ".join(str(error).split()))
        return NO_DEVICE if "RESOURCE_EXHAUSTED" in str(error) or "OUT_OF_MEMORY" in str(error) else 1
    print(problem or "passed")
    return int(bool(problem))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
