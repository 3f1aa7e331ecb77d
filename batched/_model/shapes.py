"""Collision shapes, and the mass that they give a body."""

from collections.abc import Sequence
from math import pi
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jointwise.collision._geometry import BOX, CAPSULE, CYLINDER, MESH, PLANE, SPHERE

from . import rotations
from .items import Item
from .property import NOT_NEGATIVE, POSITIVE, Property, Rule


class _Part(NamedTuple):
    row: Property
    place: int | slice


# Other names for `size`, or for a part of it.
SIZE_PARTS = {
    "radius": _Part(Property("radius", 1.0, "m", "", POSITIVE), 0),
    "half_length": _Part(Property("half_length", 1.0, "m", "", NOT_NEGATIVE), 1),
    "half_extents": _Part(Property("half_extents", (1.0, 1.0, 1.0), "m", "", POSITIVE), slice(None)),
}
SIZE = Property(
    "size",
    (0.0, 0.0, 0.0),
    "m",
    "",
    Rule("above 0 for a radius, a cylinder's half length or a box's half extents, and otherwise at least 0", bool),
)


def sized(kind: Any, size: Any) -> tuple[Any, Any]:
    """Each size with zeros where its kind of shape has no use for a number, and whether it suits that kind."""
    kind, place = kind[..., None], np.arange(3)
    needed = (kind == BOX) | (((kind == SPHERE) | (kind == CAPSULE)) & (place == 0))
    needed |= (kind == CYLINDER) & (place < 2)
    return size * (needed | ((kind == CAPSULE) & (place == 1))), ((size > 0) | ~needed).all(-1)


class Shape(Item):
    """The base of the shapes. Each takes `name` and any shape property, such as `position` or `friction`."""

    _group = "shapes"
    _kind: ClassVar[int]

    def __init__(self, name: str | None, properties: dict[str, Any], **size: Any) -> None:
        super().__init__(name)
        self._body: str | None = None
        self.set(**{key: SIZE_PARTS[key].row.checked(str(self), value) for key, value in size.items()}, **properties)

    @property
    def body(self) -> str | None:
        return self._body

    def set(self, **properties: Any) -> Self:
        if np.shape(properties.get("color", ())) == (3,):
            properties["color"] = (*properties["color"], 1)
        for name, part in SIZE_PARTS.items():
            if (given := properties.pop(name, None)) is not None:
                size = self.size if properties.get("size") is None else np.array(properties["size"], float)
                size[part.place] = part.row.checked(str(self), given)
                properties["size"] = size
        values = self._checked(properties)
        if "size" in values:
            size, suits = sized(np.array(self._kind), values["size"])
            if not suits:
                raise SIZE.refusal(str(self), values["size"])
            values["size"] = size
        self._values.update(values)
        return self

    def _volume_and_moments(self) -> tuple[float, np.ndarray]:
        """The principal moments are for unit density."""
        radius, half, _ = self._values["size"]
        ball, tube = 4 / 3 * pi * radius**3, 2 * pi * radius**2 * half
        along = radius**2 * (0.4 * ball + 0.5 * tube)
        across = tube * (radius**2 / 4 + half**2 / 3) + ball * (0.4 * radius**2 + half**2 + 0.75 * half * radius)
        return ball + tube, np.array([across, across, along])


class Plane(Shape):
    """All space below the plane Z = 0. Its body cannot be dynamic."""

    _kind = PLANE

    def __init__(self, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties)


class Sphere(Shape):
    _kind = SPHERE

    def __init__(self, radius: float, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties, radius=radius)

    @property
    def radius(self) -> float:
        return self.size[0].item()


class _Rod(Shape):
    def __init__(self, radius: float, half_length: float, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties, radius=radius, half_length=half_length)

    @property
    def radius(self) -> float:
        return self.size[0].item()

    @property
    def half_length(self) -> float:
        return self.size[1].item()


class Capsule(_Rod):
    """Along Z. `half_length` leaves out the round ends."""

    _kind = CAPSULE


class Cylinder(_Rod):
    """Along Z."""

    _kind = CYLINDER

    def _volume_and_moments(self) -> tuple[float, np.ndarray]:
        volume, across = 2 * pi * self.radius**2 * self.half_length, self.radius**2 / 4 + self.half_length**2 / 3
        return volume, volume * np.array([across, across, self.radius**2 / 2])


class Box(Shape):
    _kind = BOX

    def __init__(self, half_extents: Any, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties, half_extents=half_extents)

    @property
    def half_extents(self) -> np.ndarray:
        return self.size

    def _volume_and_moments(self) -> tuple[float, np.ndarray]:
        volume, squares = 8 * self.size.prod(), self.size**2
        return volume, volume * (squares.sum() - squares) / 3


class Mesh(Shape):
    """Triangles, as rows of three numbers of `vertices`. Its body is always static. Nothing collides with it yet."""

    _kind = MESH

    def __init__(self, vertices: Any, faces: Any, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties)
        self._vertices = self._rows(Property("vertices", (0.0, 0.0, 0.0), "m", ""), vertices)
        count = len(self._vertices)
        numbers = Rule(
            f"whole numbers below {count}, the number of vertices", lambda x: (x >= 0) & (x < count) & (x % 1 == 0)
        )
        self._faces = self._rows(Property("faces", (0, 0, 0), "", "", numbers), faces)

    @property
    def vertices(self) -> np.ndarray:
        return self._vertices.copy()

    @property
    def faces(self) -> np.ndarray:
        return self._faces.copy()

    def _rows(self, row: Property, given: Any) -> np.ndarray:
        array = row.as_array(str(self), given)
        if not isinstance(array, np.ndarray) or array.ndim != 2 or array.shape[1] != 3 or not len(array):
            raise ValueError(f"{self}: `{row.name}` must be concrete, with shape (n, 3), not {array.shape}.")
        if not (valid := row.valid(array)).all():
            raise row.refusal(str(self), array[~valid][0])
        return array.astype(row.kind)


def mass_properties(shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    """Of uniform solids. With no solid, those of a 1 kg ball of radius 0.1 m."""
    parts = [(shape, *shape._volume_and_moments()) for shape in shapes]
    mass = sum(shape.density * volume for shape, volume, _ in parts)
    if mass == 0:
        return {"mass": np.array(1.0), "center_of_mass": np.zeros(3), "inertia": 0.004 * np.eye(3)}
    center = sum(shape.density * volume * shape.position for shape, volume, _ in parts) / mass
    inertia = np.zeros((3, 3))
    for shape, volume, moments in parts:
        turn, arm = rotations.matrix(shape.rotation), shape.position - center
        inertia += shape.density * (turn * moments @ turn.T + volume * (arm @ arm * np.eye(3) - np.outer(arm, arm)))
    return {"mass": np.array(mass), "center_of_mass": center, "inertia": inertia}
