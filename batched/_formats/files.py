"""Read a model file, however it was saved."""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import ModelError, suggestion
from . import description

if TYPE_CHECKING:
    from .._model.scene import Scene

_FORMATS = "It must be an MJCF or URDF file, or a scene saved as JSON."
_MOST_BYTES = 256 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def load(scene: "Scene", path: str | os.PathLike, floating: bool, package_dirs: Sequence[str | os.PathLike]) -> "Scene":
    """Fill an empty scene from a file. Its content tells its format, whatever its name."""
    path = Path(path).expanduser()
    text = read_text(path)
    if text.lstrip().startswith("<"):
        from . import compiler, mjcf

        return mjcf.convert(compiler.compile_model(path, text, floating, package_dirs), scene, str(path))
    if not text.lstrip().startswith("{"):
        raise ModelError(f"{path} is not XML or a JSON object. {_FORMATS}")
    if floating:
        raise ModelError(f"{path} is a saved scene, and `floating` is for MJCF and URDF. Disable the root's joint.")
    try:
        return description.read(json.loads(text, object_pairs_hook=_without_repeats), scene)
    except json.JSONDecodeError as error:
        raise ModelError(
            f"{path} is not valid JSON. At line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except RecursionError:
        raise ModelError(f"{path} is nested too deeply to be a scene. Is it the right file?") from None
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is not a valid scene. {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"One object gives {key!r} {count} times. Keep one of them.")
    return dict(pairs)


def read_text(path: Path) -> str:
    try:
        if path.is_dir():
            raise ModelError(f"{path} is a folder. Give the model file in it.")
        if path.stat().st_size > _MOST_BYTES:
            raise ModelError(f"{path} is over {_MOST_BYTES >> 20} MB, the most for a model file. Is it the right file?")
        raw = path.read_bytes()
    except FileNotFoundError:
        others = [other.name for other in path.parent.glob("*") if other.suffix.lower() in (".xml", ".urdf", ".json")]
        raise ModelError(
            f"There is no file {path}. {suggestion(path.name, others) if others else 'Check the path.'}"
        ) from None
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from None
    text = _decode(raw).rstrip("\0\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise ModelError(f"{path} is empty. {_FORMATS}")
    return text


def _decode(raw: bytes) -> str:
    declared = re.match(rb"\s*<\?xml[^>]*encoding=[\"']([\w-]+)", raw)
    marked = [encoding for mark, encoding in _MARKS if raw.startswith(mark)]
    if 0 in raw[:2]:  # Either format starts with an ASCII character.
        marked.append("utf-16-le" if raw[0] else "utf-16-be")
    named = [declared[1].decode()] if declared and not declared[1].lower().startswith(b"utf") else []
    for encoding in (*marked, "utf-8-sig", *named, "cp1252"):
        try:
            return raw.decode(encoding)
        except (UnicodeDecodeError, LookupError):
            continue
    return raw.decode("latin-1")
