"""Compile an MJCF or URDF file with MuJoCo."""

import re
import warnings
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from jointwise._checks import ModelError
from jointwise._model import Shape

from . import urdf
from .options import Options
from .unsupported import Omissions
from .xml_files import Document, parse_xml, read_bytes

_MOST_NESTING = 64


def compile_model(path: Path, raw: bytes, options: Options) -> tuple[Any, dict[str, list[Shape]] | None]:
    """The model and, if it was a URDF, its visuals."""
    # MuJoCo reads the parsed file under a name in the file's own folder, so that relative paths work.
    name, omissions = str(path.absolute().with_name(path.name + ".xml")), Omissions(str(path), options.ignore)

    def parse(document: Document) -> Any:
        return mujoco.MjSpec.from_file(name, include=_with_includes(name, raw, document))

    try:
        is_urdf = (document := parse_xml(raw)).root.tag == "robot"
        _refuse_cycles(path.absolute().parent, [path.resolve()], document)
        spec, visuals = urdf.prepare(path, document, options, parse, omissions) if is_urdf else (parse(document), None)
        for body in spec.worldbody.bodies if options.floating else ():
            if not body.joints and not body.mocap:
                body.add_freejoint()
        model = _compile(spec) if is_urdf else _compile_without_broken_visuals(spec, omissions)
    except (ValueError, mujoco.FatalError) as error:
        cause = " ".join(str(error).split()).removeprefix("Error: ")
        cause = cause if cause.endswith(".") else f"Correct what MuJoCo's compiler reports: {cause}"
        raise ModelError(f"{path} is not a valid model. {cause}") from None
    omissions.report()
    return model, visuals


def _compile(spec: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is deprecated")  # That is between MuJoCo and the file's author.
        return spec.compile()


def _compile_without_broken_visuals(spec: Any, omissions: Omissions) -> Any:
    while True:
        try:
            return _compile(spec)
        except ValueError as error:
            cause = " ".join(str(error).split()).removeprefix("Error: ").removesuffix(".")
            if _drop_mesh(spec, cause):
                omissions.add_broken_visual(f"MuJoCo's compiler reports: {cause}.")
            elif _drop_texture(spec, cause):
                omissions.refuse("missing_texture", [cause])
            else:
                raise


def _is_blamed(asset: Any, cause: str) -> bool:
    files = (re.escape(Path(file).name) for file in (asset.file, *getattr(asset, "cubefiles", ())) if file)
    return any(re.search(rf"(?<![\w.-]){file}(?![\w-])", cause) for file in files) or f"name '{asset.name}'" in cause


def _drop_mesh(spec: Any, cause: str) -> bool:
    """The one that the compiler blames, if its geoms neither collide nor weigh anything."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}

    def is_for_show(geom: Any) -> bool:
        weighs = not (geom.mass == 0 or (geom.density == 0 and np.isnan(geom.mass)) or geom.parent.explicitinertial)
        return not (
            geom.contype or geom.conaffinity or geom.name in paired or (weighs and geom.parent != spec.worldbody)
        )

    for mesh in spec.meshes:
        users = [geom for geom in spec.geoms if geom.meshname == (mesh.name or Path(mesh.file).stem)]
        if _is_blamed(mesh, cause) and all(map(is_for_show, users)):
            for element in (*users, mesh):
                spec.delete(element)
            return True
    return False


def _drop_texture(spec: Any, cause: str) -> bool:
    """The one that the compiler blames."""
    for texture in spec.textures:
        if _is_blamed(texture, cause):
            name = texture.name or Path(texture.file).stem
            for material in spec.materials:
                material.textures = ["" if own == name else own for own in material.textures]
            spec.delete(texture)
            return True
    return False


def _refuse_cycles(folder: Path, chain: list[Path], document: Document) -> None:
    """MuJoCo would follow a model that is its own asset until its stack overflowed. `folder` is the nearest model's."""
    for element in (
        *document.root.iter("include"),
        *document.root.iterfind(".//asset/model"),
        *document.root.iterfind("model"),
    ):
        if not (
            file := next(
                filter(Path.is_file, (own / element.get("file", "") for own in (folder, chain[-1].parent))), None
            )
        ):
            continue
        if file.resolve() in chain or len(chain) > _MOST_NESTING:
            way = " > ".join(one.name for one in (*chain[:8], file))
            raise ValueError(
                f"It includes itself, or nests over {_MOST_NESTING} files deep: {way}. Remove one of those links."
            )
        try:
            nested = parse_xml(read_bytes(file))
        except ValueError:  # It may be a binary model. If not, that is reported where it is used.
            continue
        _refuse_cycles(folder if element.tag == "include" else file.parent, [*chain, file.resolve()], nested)


def _with_includes(name: str, raw: bytes, document: Document) -> dict[str, bytes]:
    """Each in UTF-8. MuJoCo's parser forgives more than XML does, so it gets a file that is not well formed as it is.

    It also reports one that is not found.
    """
    found, pending = {}, [(name, raw, document)]
    while pending:
        own, raw, (root, fault) = pending.pop()
        found[own] = raw if fault else ElementTree.tostring(root, "utf-8")
        for file in (Path(name).parent / include.get("file", "") for include in root.iter("include")):
            if str(file) not in found and file.is_file():
                try:
                    pending.append((str(file), content := read_bytes(file), parse_xml(content)))
                except ValueError as error:
                    raise ValueError(f"In {file}: {error}") from None
    return found
