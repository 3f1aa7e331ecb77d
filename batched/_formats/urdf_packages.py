"""Find the meshes and textures that a URDF names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from .xml_files import parse_xml


def find_file(what: str, given: str, home: Path, mesh_dir: str, package_dirs: Sequence[str | os.PathLike]) -> Path:
    """A name that Windows wrote may have backslashes, and any case."""
    name = re.sub(r"^(file://)?\$\(find (\S+)\)", r"package://\2", given.strip().replace("\\", "/")).removeprefix(
        "file://"
    )
    if in_package := re.fullmatch(r"(?:package|model)://([^/]*)/(.*)", name):
        roots = *(Path(folder).expanduser() for folder in package_dirs), home, *home.parents
        package, inside = in_package.groups()
        places = [(root, inside) for root in roots if _package_name(root) == package]
        places += [(root, f"{package}/{inside}") for root in roots]
        places += [(root, inside) for root in roots]  # Its folder may have been renamed.
        fix = f"Give the folder that holds {in_package[1]!r} in `package_dirs`"
    else:
        places, fix = [(home / mesh_dir, name), (home, name)], f"Its path counts from {home}"
    for root, inside in [*places, (home / mesh_dir, Path(name).name)]:
        for spelling in (inside, unquote(inside)):
            if found := _in_any_case(root, spelling):
                return found
    raise ValueError(f"The {what} {given} was not found. {fix}.")


def _package_name(folder: Path) -> str:
    manifest = folder / "package.xml"
    try:
        return parse_xml(manifest.read_bytes()).root.findtext("name") or folder.name
    except (OSError, ValueError):
        return folder.name


def _in_any_case(folder: Path, name: str) -> Path | None:
    for part in Path(name).parts:
        alike = (other for other in folder.glob("*") if other.name.casefold() == part.casefold())
        folder = folder / part if (folder / part).exists() else next(alike, folder / part)
    return folder.resolve() if folder.is_file() else None
