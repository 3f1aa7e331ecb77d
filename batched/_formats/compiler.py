"""Compile an MJCF or URDF file with MuJoCo."""

import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco

from .._errors import ModelError


def compile_model(path: Path, text: str, floating: bool, package_dirs: Sequence[str | os.PathLike]) -> Any:
    is_urdf = re.search(r"<robot[\s>]", text) is not None and "<mujoco model" not in text and "<worldbody" not in text
    try:
        # MuJoCo reads the cleaned text under a name in the file's own folder, so that relative paths work.
        name = str(path.absolute().with_name(path.name + ".xml"))
        spec = mujoco.MjSpec.from_file(name, include={name: text.encode()})
        if is_urdf:
            spec.compiler.fusestatic = False
            for mesh in spec.meshes:
                mesh.file = _in_package(mesh.file, path, package_dirs)
        if floating:
            for body in spec.worldbody.bodies:
                if not body.joints and not body.mocap:
                    body.add_freejoint()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is deprecated")  # That is between MuJoCo and the file's author.
            return spec.compile()
    except (ValueError, mujoco.FatalError) as error:
        cause = " ".join(str(error).split()).removeprefix("Error: ")
        raise ModelError(f"{path} is not a valid model. Correct what MuJoCo's compiler reports: {cause}") from None


def _in_package(file: str, model: Path, package_dirs: Sequence[str | os.PathLike]) -> str:
    if not file.startswith("package://"):
        return file
    package, _, inside = file.removeprefix("package://").partition("/")
    for folder in (*map(Path, package_dirs), *model.absolute().parents):
        for candidate in (folder / package / inside, folder / inside):
            if candidate.is_file():
                return str(candidate.absolute())
    raise ValueError(f"the mesh {file} was not found. Give the folder that holds {package!r} in `package_dirs`.")
