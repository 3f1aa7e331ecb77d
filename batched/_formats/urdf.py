"""Prepare a URDF file for MuJoCo's compiler, which reads few mesh formats, no package paths and no mimic joints."""

import copy
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from scipy.spatial import ConvexHull

from jointwise._model import Shape

from .meshes import TOLERANCE, decomposed, given_parts, read_mesh
from .options import Options
from .unsupported import Omissions
from .urdf_joints import mend_joints, take_mimics
from .urdf_packages import find_file
from .urdf_text import checked_robot, number
from .urdf_visuals import read_visuals
from .xml_files import Document

_LEAST_MASS, _POINT_INERTIA = 1e-12, 1e-6  # kg, and m²: a ball of 1.6 mm.
_ROUNDED = 1e-3  # A flat plate's moments, typed with few digits, can be out by this much.
_MOMENTS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")


def prepare(
    path: Path, document: Document, options: Options, parse: Callable[[Document], Any], omissions: Omissions
) -> tuple[Any, dict[str, list[Shape]]]:
    """Gives an MjSpec, which `parse` makes from a document, and each link's visuals."""
    robot, given = checked_robot(document, omissions), options.package_dirs
    folder = getattr(robot.find("mujoco/compiler"), "attrib", {}).get("meshdir", "")

    def find(name: str, what: str = "mesh") -> Path:
        return find_file(
            what, name, path.absolute().parent, folder, [given] if isinstance(given, str | os.PathLike) else given
        )

    meshes, mimics, visuals = _read_meshes(robot, find), take_mimics(robot), read_visuals(robot, find, omissions)
    _give_masses(robot, options.floating, omissions)

    spec = parse(document)
    spec.compiler.fusestatic, spec.compiler.discardvisual = False, True
    spec.compiler.boundmass = max(spec.compiler.boundmass, _LEAST_MASS)
    spec.compiler.boundinertia = max(spec.compiler.boundinertia, _LEAST_MASS / 100)
    for mesh in spec.meshes:
        if (name := Path(mesh.file).name) in meshes:
            mesh.file, (mesh.uservert, mesh.userface) = "", map(np.ravel, meshes[name])
    mend_joints(robot, spec, mimics, omissions)
    _paint(robot, spec)
    return spec, visuals


def _read_meshes(robot: ElementTree.Element, find: Callable[[str], Path]) -> dict[str, Any]:
    """Each convex part becomes a collision of its own. Gives their vertices and faces, by their new names."""
    names: dict[tuple[Path, bool], list[str]] = {}
    meshes: dict[str, Any] = {}

    def part_names(file: Path, concave: bool) -> list[str]:
        whole = read_mesh(file)
        parts = decomposed(*whole, TOLERANCE, str(file)) if concave else given_parts(*whole)
        stem = re.sub(r"[^A-Za-z0-9]", "", file.stem)
        own = list(map(_hull, parts)) if len(parts) > 1 else [whole]
        found = {f"collision{len(meshes) + i}_{stem}.stl": part for i, part in enumerate(own)}
        meshes.update(found)
        return list(found)

    for link in robot.iterfind("link"):
        for collision in link.findall("collision"):
            if (mesh := collision.find("geometry/mesh")) is None:
                continue
            try:
                file = find(mesh.get("filename", ""))
                key = file, collision.get("concave", "no").lower() in ("yes", "true", "1")
                names[key] = names.get(key) or part_names(*key)
            except ValueError as error:
                raise ValueError(f"In the link {link.get('name')!r}: {error}") from None
            for i, name in list(enumerate(names[key]))[::-1]:
                mesh.set("filename", name)
                if i:
                    link.append(part := copy.deepcopy(collision))
                    part.attrib |= {"name": f"{part.get('name')}_{i + 1}"} if part.get("name") else {}
    return meshes


def _hull(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With each face anticlockwise from outside."""
    faces = ConvexHull(points).simplices
    inward = np.linalg.det((points - points.mean(0))[faces]) < 0
    return points, np.where(inward[:, None], faces[:, ::-1], faces)


def _give_masses(robot: ElementTree.Element, floating: bool, omissions: Omissions) -> None:
    """A link with no <inertial> has no mass. Its shapes count only if a body would then move with none."""
    links = {link.get("name", ""): link for link in robot.iterfind("link")}
    above = {
        child.get("link"): (parent.get("link", ""), joint.get("type") == "fixed")
        for joint in robot.iterfind("joint")
        for child, parent in zip(joint.findall("child"), joint.findall("parent"), strict=False)
    }

    def top(name: str) -> str:
        for _ in links:
            name = above[name][0] if name in above and above[name][1] else name
        return name

    groups = {name: top(name) for name in links}
    weighed = {groups[name] for name, link in links.items() if link.find("inertial") is not None}
    for name, link in links.items():
        moves = groups[name] in above or floating
        if link.find("inertial") is None and link.find("collision") is not None:
            if moves and groups[name] not in weighed:
                omissions.add("links that move with no <inertial>", [name], "their shapes weigh as much as water")
            else:
                ElementTree.SubElement(ElementTree.SubElement(link, "inertial"), "mass", value="0")
        for inertial in link.iterfind("inertial"):
            _give_inertia(inertial, name, omissions)


def _give_inertia(inertial: ElementTree.Element, link: str, omissions: Omissions) -> None:
    """A mass that has none is a point. No solid's greatest principal moment exceeds the sum of the other two."""
    mass, inertia = number(inertial.find("mass"), "value", 0, link), inertial.find("inertia")
    inertia = ElementTree.SubElement(inertial, "inertia") if inertia is None else inertia
    moments = [number(inertia, name, 0, link) for name in _MOMENTS]
    moments = moments if any(moments) else [mass * _POINT_INERTIA] * 3 + [0] * 3
    least, middle, most = principal = np.linalg.eigvalsh(np.array(moments)[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]])
    if (excess := most - middle - least) > _ROUNDED * most:
        omissions.add("an inertia that no solid has", [link], "such a link gets the mean size of its three moments")
        moments = [float(np.abs(principal).mean())] * 3 + [0.0] * 3
    elif most > 0 and (lack := float(max(excess + 1e-9 * most, _LEAST_MASS / 10 - least))) > 0:
        moments = [moment + lack for moment in moments[:3]] + moments[3:]
    inertia.attrib |= dict(zip(_MOMENTS, map(repr, moments), strict=True))


def _paint(robot: ElementTree.Element, spec: Any) -> None:
    """The shapes that a link collides with take the colour of its first visual."""
    colors = {
        one.get("name"): color.get("rgba", "") for one in robot.iter("material") for color in one.findall("color")
    }
    materials = {link.get("name"): link.find("visual/material") for link in robot.iterfind("link")}
    for body in spec.bodies:
        if (material := materials.get(body.name)) is not None:
            own = material.find("color")
            rgba = (colors.get(material.get("name"), "") if own is None else own.get("rgba", "")).split()
            for geom in body.geoms if len(rgba) == 4 else ():
                geom.rgba = [*map(float, rgba[:3]), 1]
