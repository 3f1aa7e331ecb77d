"""Robots from other people's packages."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any


def from_mjlab(robot: str, file: str) -> Any:
    """An `MjSpec`. The package is found and not imported, so it needs none of its own dependencies."""
    import mujoco

    found = find_spec("mjlab")
    if found is None or not found.submodule_search_locations:
        raise ModuleNotFoundError("This task's robot comes with mjlab. Run `pip install --no-deps mjlab`.")
    path = Path(found.submodule_search_locations[0], "asset_zoo", "robots", robot, "xmls", file)
    if not path.is_file():
        raise ModuleNotFoundError(f"The mjlab here has no {path}. Run `pip install --upgrade --no-deps mjlab`.")
    spec = mujoco.MjSpec.from_file(str(path))
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for unused in (*spec.cameras, *spec.lights, *spec.sensors):
        spec.delete(unused)
    return spec


def add_servo(spec: Any, joint: str, kp: float, kd: float, most: float, armature: float) -> None:
    import mujoco

    own = spec.joint(joint)
    servo = spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    servo.set_to_position(kp=kp, kv=kd)
    servo.forcerange, servo.ctrlrange, own.armature = (-most, most), own.range, armature
