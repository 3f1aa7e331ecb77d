"""Compile an MJCF or URDF file with MuJoCo."""

import re
import warnings
from pathlib import Path
from typing import Any

import mujoco

from jointwise._checks import ModelError

from . import urdf, urdf_text
from .options import Options
from .text import read_text
from .unsupported import Omissions


def compile_model(path: Path, text: str, options: Options) -> tuple[Any, bool]:
    """The model, and whether it was a URDF."""
    # MuJoCo reads the cleaned text under a name in the file's own folder, so that relative paths work.
    name, omissions, text = str(path.absolute().with_name(path.name + ".xml")), Omissions(str(path)), _bare(text)

    def parse(text: str) -> Any:
        return mujoco.MjSpec.from_file(name, include={name: text.encode(), **_included(text, path.absolute().parent)})

    try:
        is_urdf = urdf_text.is_urdf(text)
        spec = urdf.prepare(path, text, options, parse, omissions) if is_urdf else parse(text)
        for body in spec.worldbody.bodies if options.floating else ():
            if not body.joints and not body.mocap:
                body.add_freejoint()
        try:
            model = _compile(spec)
        except ValueError as error:
            if not (is_urdf and "A + B >= C" in str(error)):
                raise
            omissions.add("an inertia that no solid has", (), "such a link gets the mean of its three moments")
            spec.compiler.balanceinertia = True
            model = _compile(spec)
    except (ValueError, mujoco.FatalError) as error:
        cause = " ".join(str(error).split()).removeprefix("Error: ")
        cause = cause if cause.endswith(".") else f"Correct what MuJoCo's compiler reports: {cause}"
        raise ModelError(f"{path} is not a valid model. {cause}") from None
    omissions.warn()
    return model, is_urdf


def _compile(spec: Any) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*is deprecated")  # That is between MuJoCo and the file's author.
        return spec.compile()


def _bare(text: str) -> str:
    """Without comments, but with its lines where they were."""
    return re.sub(r"<!--.*?(-->|\Z)", lambda comment: "\n" * comment[0].count("\n"), text, flags=re.DOTALL)


def _included(text: str, folder: Path) -> dict[str, bytes]:
    """The files that it includes, and theirs, as plain UTF-8. One that is not found is left for MuJoCo to report."""
    found: dict[str, bytes] = {}
    pending = [text]
    while pending:
        for _, name in re.findall(r"<include\s+file\s*=\s*([\"'])(.*?)\1", pending.pop()):
            if str(file := folder / name) not in found and file.is_file():
                pending.append(_bare(read_text(file)))
                found[str(file)] = pending[-1].encode()
    return found
