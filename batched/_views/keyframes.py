"""Put worlds at one of an imported model's keyframes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import suggestion
from .._model.parts import COORDINATE_SIZES

if TYPE_CHECKING:
    from .worlds import Worlds


def at_keyframe(worlds: "Worlds", name: str, where: Any) -> "Worlds":
    topology, keyframes = worlds._topology, dict(worlds._topology.keyframes)
    if name not in keyframes:
        raise ValueError(f"There is no keyframe named {name!r}. {suggestion(name, keyframes)}")
    keyframe = keyframes[name]
    for body, pose in keyframe.poses:
        worlds = worlds.bodies[body].set(position=pose[:3], rotation=pose[3:], where=where)
    if controls := dict(keyframe.control):
        worlds = worlds.actuators[list(controls)].set(control=np.ravel(list(controls.values())), where=where)

    def filled(now: Any, given: dict[str, tuple[float, ...]], which: int) -> Any:
        places: list[int] = []
        values: list[float] = []
        start = 0
        for kind, joint in topology.coordinates or ():
            numbers = given.get(topology.joints[joint], ())
            places += range(start, start + len(numbers))
            values += numbers
            start += COORDINATE_SIZES[kind][which]
        return now.at[..., np.array(places, int)].set(np.array(values, now.dtype))

    qpos, qvel = filled(worlds.qpos, dict(keyframe.qpos), 0), filled(worlds.qvel, dict(keyframe.qvel), 1)
    return worlds.set_state(qpos, qvel, where=where)
