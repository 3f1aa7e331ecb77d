"""What files say of a scene beyond its items' properties. Users have no names for these, and formats ask here."""

from typing import Any, NamedTuple

import numpy as np

from .fittings import Keyframe
from .items import Item, Items, Kind, default_values
from .parts import Body, Coordinate, Joint, Share
from .scene import SceneSpec
from .shapes import Shape
from .textures import Texture


class Extras(NamedTuple):
    """The scene's own containers, which a reader fills."""

    variables: dict[str, np.ndarray]
    keyframes: dict[str, Keyframe]
    excluded: set[tuple[str, str]]
    coordinates: list[Coordinate] | None
    textures: dict[Texture, None]


class Origin(NamedTuple):
    """What a model file says of a joint."""

    imported: bool
    reference: float
    share: Share | None
    frame_b: tuple[np.ndarray, np.ndarray] | None


def extras_of(scene: SceneSpec) -> Extras:
    return Extras(scene._variables, scene._keyframes, scene._excluded, scene._coordinates, scene._textures)


def add_coordinates(scene: SceneSpec, *coordinates: Coordinate) -> None:
    """Even with none, the scene then has a `qpos`."""
    scene._coordinates = [*(scene._coordinates or ()), *coordinates]


def let_softness_win(scene: SceneSpec) -> None:
    """Over a file's `solref`s that nobody asked for."""
    scene._is_soft_by_default = True


def add_item(items: Items[Kind], item: Kind) -> Kind:
    return items._add(item)


def given_values(item: Item) -> dict[str, Any]:
    """Those that are not their defaults, and those of a body that do not follow its shapes."""
    defaults = default_values(item._group)
    changed = {name: getattr(item, name) for name, value in item._values.items() if (value != defaults[name]).any()}
    return changed | item._given if isinstance(item, Body) else changed


def bodies_of(item: Item) -> dict[str, str | None]:
    """Of a joint, a camera or a light, by their properties' names."""
    return item._bodies


def give_mass(body: Body, **properties: Any) -> None:
    """Unchecked, because a link may have no mass of its own."""
    body._given |= {name: np.array(value, float) for name, value in properties.items()}


def origin_of(joint: Joint) -> Origin:
    return Origin(joint._imported, joint._reference, joint._share, joint._frame_b)


def set_origin(joint: Joint, **parts: Any) -> None:
    joint._imported, joint._reference, joint._share, joint._frame_b = origin_of(joint)._replace(**parts)


def name_shape(shape: Shape, name: str) -> None:
    shape._name = name


def surface_of(shape: Shape) -> Any:
    """The triangles that are drawn in its place, if any."""
    return shape._surface


def give_surface(hull: Shape, drawn: Shape) -> None:
    hull._surface = drawn._mesh
