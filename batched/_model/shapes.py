"""Collision shapes, and the mass that they give a body."""

from collections.abc import Iterator, Sequence
from math import pi
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from jointwise._checks import NOT_NEGATIVE, POSITIVE, Property, Rule
from jointwise.collision import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    GROUNDS,
    HEIGHTFIELD,
    HULL,
    MESH,
    PLANE,
    SPHERE,
    MeshData,
)

from .items import Items
from .rotations import to_matrix
from .textures import Textured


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
    Rule("above 0 for a radius, a cylinder's half length or a solid's half extents, and otherwise at least 0", bool),
)


def sized(kind: Any, size: Any) -> tuple[Any, Any]:
    """Each size with zeros where its kind of shape has no use for a number, and whether it suits that kind."""
    kind, place = kind[..., None], np.arange(3)
    needed = (
        (kind == BOX) | (kind == HULL) | (kind == ELLIPSOID) | (((kind == SPHERE) | (kind == CAPSULE)) & (place == 0))
    )
    needed |= ((kind == CYLINDER) | (kind == HEIGHTFIELD)) & (place < 2)
    used = needed | ((kind == CAPSULE) & (place == 1)) | (kind == MESH) | (kind == HEIGHTFIELD)
    return size * used, ((size > 0) | ~needed).all(-1)


Slot = list["Shape | None"]  # For each of a body's variants, the part that one shape stands for.
_LEAST_MOMENT = 1e-6  # Of the largest. Turned into world axes, a smaller one would be lost in float32.
_PLACEMENT = ("size", "position", "rotation", "density")


class Shape(Textured):
    """The base of the shapes. Each takes `name` and any shape property, such as `position` or `friction`."""

    _group = "shapes"
    _texture_key = "texture"
    _kind: ClassVar[int]
    _mesh: MeshData | None = None
    _surface: MeshData | None = None  # What is drawn in its place.
    _slot: Slot | None = None

    def __init__(self, name: str | None, properties: dict[str, Any], **size: Any) -> None:
        super().__init__(name)
        self._body: str | None = None
        self.set(**{key: SIZE_PARTS[key].row.checked(str(self), value) for key, value in size.items()}, **properties)

    @property
    def body(self) -> str | None:
        """The name of its body, or None until it is given to one."""
        return self._body

    @property
    def _is_solid(self) -> bool:
        return not self.visual and bool(self.collision_type or self.collision_affinity)

    def set(self, **properties: Any) -> Self:
        if np.shape(properties.get("color", ())) == (3,):
            properties["color"] = (*properties["color"], 1)
        for name, part in SIZE_PARTS.items():
            if (given := properties.pop(name, None)) is not None:
                size = self.size if properties.get("size") is None else np.array(properties["size"], float)
                size[part.place] = part.row.checked(str(self), given)
                properties["size"] = size
        is_covered, texture = properties.get("texture") is not None, self._take_texture(properties)
        values = self._checked(properties)
        if self._body is not None and self.visual and not values.get("visual", True) and self._kind in GROUNDS:
            raise ValueError(f"{self} was added as visual, and its body may move. Add a shape that collides instead.")
        if "size" in values:
            size, suits = sized(np.array(self._kind), values["size"])
            if not suits:
                raise SIZE.refusal(str(self), values["size"])
            values["size"] = size
        for other in filter(None, self._slot or ()):
            other._values.update({name: value for name, value in values.items() if name not in _PLACEMENT})
            other._texture = texture if is_covered else other._texture
        self._texture = texture
        self._values.update(values)
        return self

    def _unit_mass(self) -> tuple[float, np.ndarray, np.ndarray]:
        """The mass, its centre and the inertia about that, in its own axes and for unit density."""
        volume, moments = (0.0, np.zeros(3)) if self._kind in GROUNDS else self._volume_and_moments()
        return volume, np.zeros(3), np.diag(moments)

    def _volume_and_moments(self) -> tuple[float, np.ndarray]:
        """The principal moments are for unit density."""
        radius, half, _ = self._values["size"]
        ball, tube = 4 / 3 * pi * radius**3, 2 * pi * radius**2 * half
        along = radius**2 * (0.4 * ball + 0.5 * tube)
        across = tube * (radius**2 / 4 + half**2 / 3) + ball * (0.4 * radius**2 + half**2 + 0.75 * half * radius)
        return ball + tube, np.array([across, across, along])


class ShapeItems(Items[Shape]):
    """Those that are only for show come last, so that adding one renumbers no other."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(shape.name for shape in self)

    def __iter__(self) -> Iterator[Shape]:
        return iter(sorted(self._items.values(), key=lambda shape: shape.visual))


class Plane(Shape):
    """All space below the plane Z = 0. Its body cannot be dynamic."""

    _kind = PLANE

    def __init__(self, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties)


class Sphere(Shape):
    """A ball about its origin."""

    _kind = SPHERE

    def __init__(self, radius: float, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties, radius=radius)

    @property
    def radius(self) -> float:
        """In metres."""
        return self.size[0].item()


class _Rod(Shape):
    def __init__(self, radius: float, half_length: float, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties, radius=radius, half_length=half_length)

    @property
    def radius(self) -> float:
        """In metres."""
        return self.size[0].item()

    @property
    def half_length(self) -> float:
        """From its middle to either end of its straight part."""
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


class _Stretched(Shape):
    _volume: ClassVar[float]  # At unit half extents,
    _moment: ClassVar[float]  # and its mean square distance from a plane through its middle.

    def __init__(self, half_extents: Any, *, name: str | None = None, **properties: Any) -> None:
        super().__init__(name, properties, half_extents=half_extents)

    @property
    def half_extents(self) -> np.ndarray:
        """Half its length along each axis."""
        return self.size

    def _volume_and_moments(self) -> tuple[float, np.ndarray]:
        volume, squares = self._volume * self.size.prod(), self.size**2
        return volume, volume * (squares.sum() - squares) * self._moment


class Box(_Stretched):
    """A box about its origin, with its edges along its own axes."""

    _kind, _volume, _moment = BOX, 8, 1 / 3


class Ellipsoid(_Stretched):
    """A ball that is stretched along its own axes."""

    _kind, _volume, _moment = ELLIPSOID, 4 / 3 * pi, 1 / 5


def mass_properties(shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    """Of uniform solids. With no solid, those of a 1 kg ball of radius 0.1 m."""
    parts = []
    for shape in (shape for shape in shapes if not shape.visual):
        (volume, center, inertia), turn = shape._unit_mass(), to_matrix(shape.rotation)
        parts.append((shape.density * volume, shape.position + turn @ center, shape.density * turn @ inertia @ turn.T))
    mass = sum(own for own, _, _ in parts)
    if mass == 0:
        return {"mass": np.array(1.0), "center_of_mass": np.zeros(3), "inertia": 0.004 * np.eye(3)}
    center, inertia = sum(own * place for own, place, _ in parts) / mass, np.zeros((3, 3))
    for own, place, about_itself in parts:
        arm = place - center
        inertia += about_itself + own * (arm @ arm * np.eye(3) - np.outer(arm, arm))
    least, _, most = np.linalg.eigvalsh(inertia)
    inertia += max(_LEAST_MOMENT * most - least, 0) * np.eye(3)
    return {"mass": np.array(mass), "center_of_mass": center, "inertia": inertia}
