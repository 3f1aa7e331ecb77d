"""A scene's bodies, joints and actuators."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jointwise._checks import DIRECTION, NIBBLE, UNIT, Property
from jointwise._schema import DYNAMIC, STATIC
from jointwise.collision import HEIGHTFIELD, MESH, PLANE

from .items import Item, name_of
from .rotations import frame_along, to_matrix, to_quaternion
from .shapes import Shape, Slot, mass_properties

_MASS_PROPERTIES = ("mass", "inertia", "center_of_mass")
FRAME = {
    "anchor": Property("anchor", (0.0, 0.0, 0.0), "m", "By default A's position.", role="state", section="Frame"),
    "frame_rotation": Property(
        "frame_rotation",
        (1.0, 0.0, 0.0, 0.0),
        "",
        "Or give `axis` and `secondary_axis`.",
        UNIT,
        role="state",
        section="Frame",
    ),
    "axis": Property("axis", (1.0, 0.0, 0.0), "", "", DIRECTION),
    "secondary_axis": Property("secondary_axis", (0.0, 1.0, 0.0), "", "", DIRECTION),
}


class LayerPart(NamedTuple):
    """Another name for four bits of `layers`."""

    row: Property
    shift: int

    def of(self, layers: Any) -> Any:
        return layers >> self.shift & 15

    def into(self, layers: Any, bits: Any) -> Any:
        return layers & ~(15 << self.shift) | bits << self.shift


LAYER_PARTS = {
    name: LayerPart(
        Property(name, 1, "", text, NIBBLE, section=f"Collision filtering > If {types}", label=label), shift
    )
    for name, shift, label, types, text in (
        (
            "static_layers",
            0,
            "Layers 1 to 4",
            "static",
            "The low four bits of `layers`. A static body has no masks: "
            "it is hit by the moving bodies whose masks name its layers.",
        ),
        ("moving_layers", 4, "Layers 5 to 8", "dynamic or kinematic", "The high four bits of `layers`."),
    )
}


class Body(Item):
    """A rigid body of a scene. `Scene.add_body` makes one."""

    _group = "bodies"

    def __init__(self, name: str, shapes: Sequence[Shape], slots: Sequence[Slot] = (), variants: int = 0) -> None:
        super().__init__(name)
        self._shapes = (*shapes, *(next(filter(None, slot)) for slot in slots))
        self._variants = tuple(tuple(filter(None, (slot[i] for slot in slots))) for i in range(variants))
        self._given: dict[str, np.ndarray] = {}  # The mass properties that do not follow the shapes.

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """Its own copies of the shapes that it was given, and then those that stand for its variants' parts."""
        return self._shapes

    @property
    def variants(self) -> tuple[tuple[Shape, ...], ...]:
        """The parts of each."""
        return self._variants

    def set(self, **properties: Any) -> Self:
        parts = {name: properties.pop(name) for name in LAYER_PARTS if name in properties}
        values = self._checked(properties)
        for name, bits in parts.items():
            if bits is not None:
                layers, part = values.get("layers", self._values["layers"]), LAYER_PARTS[name]
                values["layers"] = np.array(part.into(layers, part.row.checked(str(self), bits)))
        if not 0 <= values.get("variant", 0) < (len(self._variants) or 1):
            raise ValueError(f"{self} has {len(self._variants)} variants, so it has no variant {values['variant']}.")
        kind = values.get("type", self._values["type"])
        kinds = {shape._kind for shape in self._shapes if not shape.visual}
        if kind != STATIC and MESH in kinds:
            raise ValueError(
                f"{self} has a Mesh, which has no inside, so it cannot move. Give it type='static', or give the Mesh "
                "visual=True."
            )
        if kind == DYNAMIC and PLANE in kinds:
            raise ValueError(f"{self} has a Plane, which is infinite, so it cannot be dynamic. Give it type='static'.")
        if kind == DYNAMIC and HEIGHTFIELD in kinds:
            raise ValueError(f"{self} has a Heightfield, so it cannot be dynamic. Give it type='static'.")
        if "mass" in values and "inertia" not in values and "inertia" in self._given:
            if self._given.get("mass") == 0:
                del self._given["inertia"]
            else:
                values["inertia"] = self._given["inertia"] * values["mass"] / self.mass
        self._given.update({name: values.pop(name) for name in _MASS_PROPERTIES if name in values})
        self._values.update(values)
        return self

    def __eq__(self, other: object) -> bool:
        """A handle equals its name, which is how joints give their bodies back."""
        return other is self or (isinstance(other, str) and other == self._name)

    def __hash__(self) -> int:
        return hash(self._name)

    def _resolved(self) -> dict[str, np.ndarray]:
        return self._values | self._masses(int(self._values["variant"]))

    def _masses(self, variant: int) -> dict[str, np.ndarray]:
        parts = self._variants[variant] if self._variants else ()
        own = mass_properties([*(shape for shape in self._shapes if not shape._slot), *parts])
        own["inertia"] = own["inertia"] * self._given.get("mass", own["mass"]) / own["mass"]
        return own | self._given

    def __getattr__(self, name: str) -> Any:
        if name in _MASS_PROPERTIES:
            value = self._resolved()[name]
            return value.copy() if value.ndim else value.item()
        return LAYER_PARTS[name].of(self.layers) if name in LAYER_PARTS else super().__getattr__(name)


class Share(NamedTuple):
    """A joint's part in a compound: several hinges and sliders between two bodies, with one frame."""

    axis: int  # 0 to 2 slide along X, Y and Z; 3 to 5 turn about them.
    sign: int


class Joint(Item):
    """It holds body A to body B, or to the world. `Scene.add_joint` makes one."""

    _group = "joints"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._bodies: dict[str, str | None] = {"body_a": None, "body_b": None}
        self._anchor: np.ndarray | None = None
        self._rotation = np.array(FRAME["frame_rotation"].default)
        self._share: Share | None = None
        self._imported = False
        self._frame_b: tuple[np.ndarray, np.ndarray] | None = None  # B's copy of the frame, if a file sets it apart.
        self._reference = 0.0  # Its coordinate in its model file, where ours is zero.

    @property
    def body_a(self) -> str | None:
        """The name of A. With None, the joint is off until a world attaches it."""
        return self._bodies["body_a"]

    @property
    def body_b(self) -> str | None:
        """None is the world."""
        return self._bodies["body_b"]

    @property
    def anchor(self) -> np.ndarray | None:
        """None is A's position."""
        return None if self._anchor is None else self._anchor.copy()

    @property
    def frame_rotation(self) -> np.ndarray:
        """From the joint's frame to world axes."""
        return self._rotation.copy()

    @property
    def axis(self) -> np.ndarray:
        """The axis of a hinge or a slider, in world axes."""
        axis, sign = self._share or (0, 1)
        return sign * self._frame[:, axis % 3]

    @property
    def secondary_axis(self) -> np.ndarray:
        """The axis of its frame that follows `axis`."""
        return self._frame[:, ((self._share.axis if self._share else 0) + 1) % 3].copy()

    @property
    def _frame(self) -> np.ndarray:
        return to_matrix(self._rotation)

    def set(self, **properties: Any) -> Self:
        """Change properties in place. None leaves one as it is, but clears `body_a` or `body_b`."""
        given = {end: properties.pop(end) for end in self._bodies if end in properties}
        bodies = self._bodies | {end: None if body is None else name_of(body, "bodies") for end, body in given.items()}
        if bodies["body_a"] is not None and bodies["body_a"] == bodies["body_b"]:
            raise ValueError(f"{self} joins {bodies['body_a']!r} to itself. Leave out `body_b` to pin it to the world.")
        frame = {name: properties.pop(name, None) for name in FRAME}
        frame = {name: FRAME[name].checked(str(self), value) for name, value in frame.items() if value is not None}
        values = self._checked(properties)
        retyped = values.get("type", self._values["type"]) != self._values["type"]
        if self._share and (frame or retyped or bodies != self._bodies or values.get("rewirable")):
            raise ValueError(f"{self} shares its body with other joints, so its type, bodies and frame cannot change.")
        self._rotation = self._turned(frame)
        self._frame_b = None if frame or bodies != self._bodies else self._frame_b
        self._bodies, self._anchor = bodies, frame.get("anchor", self._anchor)
        self._values.update(values)
        return self

    def _turned(self, frame: dict[str, np.ndarray]) -> np.ndarray:
        axis, secondary = frame.get("axis"), frame.get("secondary_axis")
        if axis is None and secondary is None:
            return frame.get("frame_rotation", self._rotation)
        if "frame_rotation" in frame:
            raise ValueError(f"{self} got both `frame_rotation` and an axis. Give one or the other.")
        axis = self._frame[:, 0] if axis is None else axis
        if secondary is not None:
            sine = np.linalg.norm(np.cross(axis, secondary)) / np.linalg.norm(axis) / np.linalg.norm(secondary)
            if sine < 1e-6:
                raise ValueError(f"{self}: `secondary_axis` {secondary} is parallel to `axis`. Give one across it.")
        return to_quaternion(frame_along(axis, secondary))


COORDINATE_SIZES = {"free": (7, 6), "ball": (4, 3), "hinge": (1, 1), "slide": (1, 1)}  # In `qpos` and in `qvel`.


class Coordinate(NamedTuple):
    """One joint's place in an imported model's `qpos` and `qvel`."""

    kind: str
    joint: str
