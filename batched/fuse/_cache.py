"""Keep compiled kernels on disk, between processes.

An entry is a checksum and then plain bytes. It appears whole or not at all, and one that fails its checksum is made
again. Entries hold machine code, so the folder is used only if no other user can write to it.
"""

import contextlib
import hashlib
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import jax
import jaxlib
import llvmlite
import numpy as np

_MOST_BYTES = 256 << 20  # Beyond this, the entries that were used longest ago go.
_DIGEST_BYTES = 20
_ENTRY = re.compile(r"[0-9a-f]{40}(\.\w+\.part)?")


def digest(*parts: Any) -> bytes:
    """Of values whose `repr` says all about them."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=_DIGEST_BYTES).digest()


def source_digest(folders: Iterable[str | Path]) -> bytes | None:
    """None for an install without source. Take it on import, since the files may be edited while a process runs."""
    files = [path for folder in folders for path in sorted(Path(folder).rglob("*.[pl][yl]"))]
    try:
        return digest([hashlib.blake2b(path.read_bytes()).digest() for path in files]) if files else None
    except OSError:
        return None


_VERSIONS = jax.__version__, jaxlib.__version__, llvmlite.__version__, np.__version__, sys.version
_SOURCE = source_digest([Path(__file__).parent])


def cache_folder() -> Path | None:
    """Where results are kept between processes, unless JOINTWISE_CACHE is "off"."""
    chosen = os.environ.get("JOINTWISE_CACHE", "")
    if chosen.lower() == "off":
        return None
    return Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jointwise"))


def remembered(key: Any, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this key in any process with the same versions, or else what it gives now."""
    if (content := recall(key)) is None:
        keep(key, content := make())
    return content


def recall(key: Any) -> bytes | None:
    if path := _path(key):
        with contextlib.suppress(OSError):
            entry = path.read_bytes()
            if entry[:_DIGEST_BYTES] == _checksum(path, content := entry[_DIGEST_BYTES:]):
                with contextlib.suppress(OSError):
                    os.utime(path)
                return content
    return None


def keep(key: Any, content: bytes) -> None:
    if path := _path(key):
        with contextlib.suppress(OSError):  # A full or read-only disk costs only time.
            descriptor, partial = tempfile.mkstemp(".part", path.name + ".", path.parent)
            with open(descriptor, "wb") as file:
                file.write(_checksum(path, content) + content)
            os.replace(partial, path)
        _trim(path.parent)


def _path(key: Any) -> Path | None:
    folder = _private_folder()
    return folder and folder / digest(key, _VERSIONS, _SOURCE).hex()


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_DIGEST_BYTES, key=path.name.encode()).digest()


def _private_folder() -> Path | None:
    home = cache_folder()
    if home is None or _SOURCE is None:
        return None
    folder = home / "kernels"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError as error:
        if os.environ.get("JOINTWISE_CACHE"):  # Many machines have no home to write to, which needs no warning.
            _warn_once(folder, f"it cannot be made ({error.strerror})")
        return None
    if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        _warn_once(folder, "other users can write to it")
        return None
    return folder


@cache
def _warn_once(folder: Path, problem: str) -> None:
    advice = "Set JOINTWISE_CACHE to a folder of your own, or to `off`."
    warnings.warn(f"Compiled kernels are not kept in {folder}, because {problem}. {advice}", RuntimeWarning, 2)


def _trim(folder: Path) -> None:
    """Other processes may remove the same files meanwhile. What a killed one left half written ages out too."""
    entries = []
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        for entry in listing:
            with contextlib.suppress(OSError):
                if _ENTRY.fullmatch(entry.name):
                    entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        if (total := total + size) > _MOST_BYTES:
            with contextlib.suppress(OSError):
                os.unlink(path)
