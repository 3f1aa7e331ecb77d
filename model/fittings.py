"""What is fitted to bodies and joints: sites, tendons and keyframes."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from jointwise._checks import Property
from jointwise.joints import DEGREE

from .items import Item, name_of

_COEFFICIENT = Property("joints", 0.0, "", "")


class Site(Item):
    """In a scene, `position` and `rotation` are other names for `local_position` and `local_rotation`."""

    _group = "sites"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._body = ""

    @property
    def body(self) -> str:
        """The name of its body."""
        return self._body

    @property
    def position(self) -> np.ndarray:
        """In the body's axes."""
        return self.local_position

    @property
    def rotation(self) -> np.ndarray:
        """Relative to the body."""
        return self.local_rotation

    def set(self, **properties: Any) -> Self:
        body = properties.pop("body", None)
        body = self._body if body is None else name_of(body, "bodies")
        for name in ("position", "rotation"):
            if (given := properties.pop(name, None)) is not None:
                properties["local_" + name] = given
        super().set(**properties)
        self._body = body
        return self


class Tendon(Item):
    """A length that depends on some joints. `Scene.add_tendon` makes one."""

    _group = "tendons"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._joints: dict[str, tuple[float, ...]] = {}

    @property
    def joints(self) -> dict[str, Any]:
        """Each joint's coefficient, or those of its first, second and higher powers."""
        return {name: powers if len(powers) > 1 else powers[0] for name, powers in self._joints.items()}

    def set(self, **properties: Any) -> Self:
        """`limits` turns `enable_limits` on, unless that is given too."""
        given = properties.pop("joints", None)
        joints = self._joints if given is None else self._checked_joints(given)
        if properties.get("limits") is not None:
            properties.setdefault("enable_limits", True)
        super().set(**properties)
        self._joints = joints
        return self

    def _checked_joints(self, given: Any) -> dict[str, tuple[float, ...]]:
        if not isinstance(given, Mapping) or not given:
            raise TypeError(f"{self}: `joints` must be a dict from joints to their coefficients, not {given!r}.")
        joints = {}
        for joint, value in given.items():
            powers = np.atleast_1d(_COEFFICIENT.as_array(str(self), value))
            if powers.ndim > 1 or not 1 <= len(powers) <= DEGREE or not np.isfinite(powers).all():
                raise ValueError(f"{self}: {joint!r} needs a finite coefficient, or up to {DEGREE}, not {value!r}.")
            joints[name_of(joint, "joints")] = tuple(powers.astype(float).tolist())
        return joints


class Keyframe(NamedTuple):
    """A stored state of an imported model, as (name, numbers) pairs, so that it holds in a scene with more in it."""

    qpos: tuple[tuple[str, tuple[float, ...]], ...]  # By joint.
    qvel: tuple[tuple[str, tuple[float, ...]], ...]
    control: tuple[tuple[str, tuple[float, ...]], ...]  # By actuator.
    poses: tuple[tuple[str, tuple[float, ...]], ...]  # A position and a rotation, by mocap body.


KEYFRAME_GROUPS = {"qpos": "joints", "qvel": "joints", "control": "actuators", "poses": "bodies"}
