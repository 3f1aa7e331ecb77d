"""Read a URDF's visuals, as shapes that are only for show."""

import copy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from jointwise._model import (
    Box,
    Capsule,
    Cylinder,
    Mesh,
    Shape,
    Sphere,
    Texture,
    name_shape,
)

from .meshes import read_colored_parts
from .unsupported import Omissions


def read_visuals(robot: ElementTree.Element, find: Callable[..., Path], omissions: Omissions) -> dict[str, list[Shape]]:
    """By link. `find` gives the file of a mesh or a texture."""
    named = {one.get("name"): one for one in robot.iter("material") if len(one)}
    visuals: dict[str, list[Shape]] = {}

    @cache
    def meshes(name: str, scale: tuple[float, ...]) -> list[Shape]:
        parts = read_colored_parts(find(name), omissions.add_broken_visual)
        return [Mesh(points * scale, faces, **look) for points, faces, look in parts]

    @cache
    def texture(name: str) -> Texture | None:
        try:
            return Texture(find(name, "texture"))
        except (ValueError, OSError) as error:
            omissions.add_broken_visual(str(error))
            return None

    for link in robot.iterfind("link"):
        name = link.get("name", "")
        for visual in link.iterfind("visual"):
            try:
                origin, material = visual.find("origin"), visual.find("material")
                turn = Rotation.from_euler("xyz", _numbers(origin, "rpy", "0 0 0")).as_quat(scalar_first=True)
                own = {"position": _numbers(origin, "xyz", "0 0 0"), "rotation": turn}
                own |= _look(
                    material if material is None or len(material) else named.get(material.get("name")), texture
                )
                shapes = [copy.deepcopy(shape).set(visual=True, **own) for shape in _shapes(visual, meshes)]
            except ValueError as error:
                omissions.add_broken_visual(f"In the link {name!r}: {error}")
                continue
            for shape in shapes:
                name_shape(shape, f"{name}/visual{len(visuals.setdefault(name, [])) + 1}")
                visuals[name].append(shape)
    return visuals


def _look(material: ElementTree.Element | None, texture: Callable[[str], Texture | None]) -> dict[str, Any]:
    if material is None:
        return {}
    color, image = material.find("color"), material.find("texture[@filename]")
    own = texture(name) if image is not None and (name := image.get("filename")) else None
    plain = None if own is None else np.ones(4)
    return {
        "texture": own,
        "color": plain if color is None else np.clip(_numbers(color, "rgba", "0.7 0.7 0.7 1"), 0, 1),
    }


def _shapes(visual: ElementTree.Element, meshes: Callable[[str, tuple[float, ...]], list[Shape]]) -> list[Shape]:
    match getattr(solid := visual.find("geometry/*"), "tag", None):
        case "box":
            return [Box(_numbers(solid, "size", "0 0 0") / 2)]
        case "sphere":
            return [Sphere(_numbers(solid, "radius", "0")[0])]
        case "cylinder" | "capsule" as kind:
            radius, length = (_numbers(solid, name, "0")[0] for name in ("radius", "length"))
            return [(Cylinder if kind == "cylinder" else Capsule)(radius, length / 2)]
        case "mesh":
            assert solid is not None
            return meshes(solid.get("filename", ""), tuple(_numbers(solid, "scale", "1 1 1")))
    raise ValueError("A <visual> needs a <geometry> that is a box, sphere, cylinder, capsule or mesh.")


def _numbers(element: ElementTree.Element | None, attribute: str, default: str) -> np.ndarray:
    text, count = default if element is None else element.get(attribute, default), len(default.split())
    try:
        return np.array(text.split(), float).reshape(count)
    except ValueError:
        raise ValueError(f'`{attribute}="{text}"` must be {count} number{"s" * (count > 1)}.') from None
