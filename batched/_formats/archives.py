"""Files of named arrays with a JSON header: a NumPy .npz, with no pickle, that is written whole or not at all."""

import contextlib
import json
import os
import platform
import stat
import uuid
import zipfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from jointwise._devices import physical_memory

_DAMAGE = (
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    EOFError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
)


def write_archive(path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """`header` has a `format` and a `version`. An earlier file keeps its mode, and survives an interruption."""
    text, target = json.dumps(header).encode(), path.resolve()
    host = zlib.crc32(platform.node().encode())
    unfinished = target.with_name(f".{host}.{os.getpid()}.{uuid.uuid4().hex}.unfinished")
    for left in target.parent.glob(f".{host}.*.unfinished"):  # By a process that was killed as it saved.
        with contextlib.suppress(OSError, ValueError, OverflowError):
            if not psutil.pid_exists(int(left.name.split(".")[2])):
                left.unlink()
    try:
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        with open(unfinished, "wb", opener=partial(os.open, mode=0o666 if mode is None else 0o600)) as file:
            np.savez(file, allow_pickle=False, header=np.frombuffer(text, np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            unfinished.chmod(mode)
        unfinished.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        if unfinished.exists():
            unfinished.unlink()


def read_archive(path: Path, format: str, newest: int, damaged: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header, less its format, and the arrays. `damaged` is the message for any other file."""
    try:
        with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as stored:
            if (size := sum(member.file_size for member in archive.infolist())) > physical_memory():
                raise MemoryError(f"{path} holds {size / 1e9:,.0f} GB, which is more than this machine's memory.")
            header = json.loads(stored["header"].tobytes())
            ours, version = header.pop("format") == format, int(header["version"])
            arrays = {name: stored[name] for name in stored if name != "header" and ours and version <= newest}
    except _DAMAGE:
        raise ValueError(damaged) from None
    if not ours:
        raise ValueError(damaged)
    if version > newest:
        raise ValueError(f"{path} has format version {version}, and this jointwise reads up to {newest}. Upgrade it.")
    return header, arrays
