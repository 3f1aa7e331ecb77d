"""Prepare a URDF file for MuJoCo's compiler, which reads few mesh formats, no package paths and no mimic joints."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

import mujoco
import numpy as np

from jointwise._model import MOST_POINTS

from .unsupported import Omissions

_MOST_MESH_BYTES = 256 << 20
_LEAST_MASS, _POINT_INERTIA = 1e-12, 1e-6  # kg, and m²: a ball of 1.6 mm.
_VECTORS = ("xyz", "rpy", "size", "scale")
_MOMENTS = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")


def is_urdf(text: str) -> bool:
    """`text` has no comments."""
    return re.match(r"\s*(<[?!][^>]*>\s*)*<robot[\s>]", text) is not None


def prepare(
    path: Path, text: str, package_dirs: Sequence[str | os.PathLike], parse: Callable[[str], Any], omissions: Omissions
) -> Any:
    """Gives an MjSpec. `parse` makes one from text."""
    robot = _tree(text)
    _refuse_xacro(robot)
    folder = getattr(robot.find("mujoco/compiler"), "attrib", {}).get("meshdir", "")
    files: dict[Path, str] = {}
    for mesh in robot.iterfind("link/collision/geometry/mesh"):
        found = _find_mesh(mesh.get("filename", ""), path.absolute().parent, folder, package_dirs)
        mesh.set(
            "filename", files.setdefault(found, f"collision{len(files)}_{re.sub(r'[^A-Za-z0-9]', '', found.stem)}.stl")
        )
    for inertial in robot.iterfind("link/inertial"):
        _give_inertia(inertial)
    mimics = []
    for joint in robot.iterfind("joint"):
        for mimic in joint.findall("mimic"):
            joint.remove(mimic)
            mimics += [(joint.get("name", ""), mimic)] * (joint.get("type") != "fixed")
    if names := [link.get("name", "") for link in robot.iterfind("link[contact]")]:
        omissions.add("Bullet's <contact> settings", names)

    spec = parse(ElementTree.tostring(robot, encoding="unicode"))
    spec.compiler.fusestatic, spec.compiler.discardvisual = False, True
    spec.compiler.boundmass = max(spec.compiler.boundmass, _LEAST_MASS)
    spec.compiler.boundinertia = max(spec.compiler.boundinertia, _LEAST_MASS / 100)
    read = {name: _read_mesh(file) for file, name in files.items()}
    for mesh in spec.meshes:
        if (name := Path(mesh.file).name) in read:
            mesh.file, (mesh.uservert, mesh.userface) = "", read[name]
    for name, mimic in mimics:
        equality = spec.add_equality(name=f"{name}_mimic", type=mujoco.mjtEq.mjEQ_JOINT, name1=name)
        equality.name2 = mimic.get("joint", "")
        equality.data[:2] = float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1))
    _paint(robot, spec)
    return spec


def _tree(text: str) -> ElementTree.Element:
    """Without namespaces, since robots' files often use prefixes that they never declare."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    line = 1

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal line
        # Each tag keeps its line, for the compiler's messages. Some exporters write "1, 2, 3".
        if tag != "robot":
            builder.data("\n" * (parser.CurrentLineNumber - line))
            line = parser.CurrentLineNumber
        builder.start(tag, {k: v.replace(", ", " ") if k in _VECTORS else v for k, v in attributes.items()})

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    end = re.search(r"</robot\s*>(?![\s\S]*</robot)", text)
    try:
        parser.Parse(re.sub(r"<\?xml[^>]*>", "", text[: end.end() if end else None]), True)
    except expat.ExpatError as error:
        raise ValueError(f"Its XML is malformed or cut short: {error}.") from None
    return builder.close()


def _refuse_xacro(robot: ElementTree.Element) -> None:
    def unexpanded() -> Iterator[str]:
        yield from (
            f"<{one.tag}>" for one in robot.iter() if one.tag.startswith("xacro:") and one.tag != "xacro:property"
        )
        for part in (*robot.findall("link"), *robot.findall("joint")):
            yield from (
                value
                for one in part.iter()
                for value in one.attrib.values()
                if re.search(r"\$\{|\$\((arg|env|optenv|eval)", value)
            )

    if sign := next(unexpanded(), None):
        raise ValueError(
            f"It is a xacro file that was not expanded: it has {sign}. Run `xacro FILE > robot.urdf` first."
        )


def _find_mesh(given: str, home: Path, mesh_dir: str, package_dirs: Sequence[str | os.PathLike]) -> Path:
    """A name that Windows wrote may have backslashes, and any case."""
    name = re.sub(r"^(file://)?\$\(find (\S+)\)", r"package://\2", given.strip().replace("\\", "/")).removeprefix(
        "file://"
    )
    if in_package := re.fullmatch(r"(?:package|model)://([^/]*)/(.*)", name):
        roots = *(Path(folder).expanduser() for folder in package_dirs), home, *home.parents
        places = [(root, inside) for root in roots for inside in ("/".join(in_package.groups()), in_package[2])]
        fix = f"Give the folder that holds {in_package[1]!r} in `package_dirs`"
    else:
        places, fix = [(home / mesh_dir, name), (home, name)], f"Its path counts from {home}"
    for root, inside in [*places, (home / mesh_dir, Path(name).name)]:
        for spelling in (inside, unquote(inside)):
            if found := _in_any_case(root, spelling):
                return found
    raise ValueError(f"The mesh {given} was not found. {fix}.")


def _in_any_case(folder: Path, name: str) -> Path | None:
    for part in Path(name).parts:
        alike = (other for other in folder.glob("*") if other.name.casefold() == part.casefold())
        folder = folder / part if (folder / part).exists() else next(alike, folder / part)
    return folder.resolve() if folder.is_file() else None


def _read_mesh(file: Path) -> tuple[np.ndarray, np.ndarray]:
    import trimesh

    if file.stat().st_size > _MOST_MESH_BYTES:
        raise ValueError(f"The mesh {file} is over {_MOST_MESH_BYTES >> 20} MB. Simplify it.")
    try:
        scene = trimesh.load_scene(file, file_type=file.suffix[1:].lower(), skip_materials=True)
        mesh = (scene.convert_units("meters") if scene.units else scene).to_mesh()
    except Exception as error:  # Each of its readers fails in its own way.
        raise ValueError(f"The mesh {file} cannot be read ({error}). Save it as STL, OBJ, PLY or COLLADA.") from None
    if not 4 <= len(mesh.vertices) <= MOST_POINTS:
        raise ValueError(f"The mesh {file} has {len(mesh.vertices):,} vertices. It needs from 4 to {MOST_POINTS:,}.")
    return np.ravel(mesh.vertices), np.ravel(mesh.faces)


def _give_inertia(inertial: ElementTree.Element) -> None:
    """A mass that has none is a point."""
    mass = float(getattr(inertial.find("mass"), "attrib", {}).get("value", 0))
    inertia = inertial.find("inertia")
    inertia = ElementTree.SubElement(inertial, "inertia") if inertia is None else inertia
    moments = [float(inertia.get(name, 0)) for name in _MOMENTS]
    moments = moments if any(moments) else [mass * _POINT_INERTIA] * 3 + [0] * 3
    inertia.attrib |= dict(zip(_MOMENTS, map(repr, moments), strict=True))


def _paint(robot: ElementTree.Element, spec: Any) -> None:
    """Visuals are not loaded, so a link's shapes take the colour of its first."""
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
