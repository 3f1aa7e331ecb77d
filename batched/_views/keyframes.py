"""Put worlds at one of an imported model's keyframes."""

from typing import Any

import numpy as np
from jax import Array

from jointwise._checks import suggestion
from jointwise._model import COORDINATE_SIZES

from .actuators import Actuators
from .batch import W
from .bodies import Bodies
from .coordinates import qpos_of, qvel_of


def at_keyframe(worlds: W, name: str, where: Any) -> tuple[W, Array, Array]:
    """The worlds with its controls and mocap poses, and its `qpos` and `qvel`."""
    topology, keyframes = worlds._topology, dict(worlds._topology.keyframes)
    if name not in keyframes:
        raise ValueError(f"There is no keyframe named {name!r}. {suggestion(name, keyframes)}")
    keyframe = keyframes[name]
    for body, pose in keyframe.poses:
        worlds = Bodies(worlds)[body].set(position=pose[:3], rotation=pose[3:], where=where)
    if controls := dict(keyframe.control):
        worlds = Actuators(worlds)[list(controls)].set(control=np.ravel(list(controls.values())), where=where)
    if activations := dict(keyframe.activation):
        worlds = Actuators(worlds)[list(activations)].set(activation=np.ravel(list(activations.values())), where=where)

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

    return worlds, filled(qpos_of(worlds), dict(keyframe.qpos), 0), filled(qvel_of(worlds), dict(keyframe.qvel), 1)
