"""A scene's cameras and lights."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from jointwise._checks import Property

from .items import Item, name_of
from .rotations import frame_along, to_quaternion
from .textures import Textured

_LOOK_AT = Property("look_at", (0.0, 0.0, 0.0), "m", "")


class _Mounted(Item):
    """On a body, or in the world."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._bodies: dict[str, str | None] = dict.fromkeys(("body", "target"))

    @property
    def body(self) -> str | None:
        """The name of its body. None is the world."""
        return self._bodies["body"]

    @property
    def target(self) -> str | None:
        """The name of the body that it turns towards. A camera needs a mode that has one."""
        return self._bodies["target"]

    def set(self, **properties: Any) -> Self:
        given = {key: properties.pop(key, None) for key in self._bodies}
        bodies = {key: name_of(body, "bodies") for key, body in given.items() if body is not None}
        super().set(**properties)
        self._bodies |= bodies
        return self

    def _rename(self, renamed: Callable[[str, str], str]) -> None:
        self._bodies = {key: body and renamed("bodies", body) for key, body in self._bodies.items()}


class MountedCamera(_Mounted, Textured):
    """A camera of a scene, for `jw.capture`. `Scene.add_camera` makes one."""

    _group = "cameras"
    _texture_key = "sky"

    def set(self, **properties: Any) -> Self:
        """`look_at` is a point in the axes of `position`. It gives the rotation that faces it, with Z up."""
        if (point := properties.pop("look_at", None)) is not None:
            if properties.get("rotation") is not None:
                raise ValueError(f"{self} got both `rotation` and `look_at`. Give one or the other.")
            position = self._checked({"position": properties.get("position")}).get("position", self.position)
            if not (back := position - _LOOK_AT.checked(str(self), point)).any():
                raise ValueError(f"{self} cannot look at its own position. Give another `look_at`.")
            z, y, minus_x = frame_along(back, np.eye(3)[2 if back[:2].any() else 1]).T
            properties["rotation"] = to_quaternion(np.stack([-minus_x, y, z], 1))
        if properties.get("target") is not None and not self.mode.startswith("target"):
            properties.setdefault("mode", "targetbody")
        sky = self._take_texture(properties)
        super().set(**properties)
        self._texture = sky
        return self


class Light(_Mounted):
    """A light of a scene, for the colours of `jw.capture`. `Scene.add_light` makes one."""

    _group = "lights"
