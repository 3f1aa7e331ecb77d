"""Read a model file's text, however it was saved."""

import codecs
import re
from pathlib import Path

from jointwise._checks import ModelError, suggestion

FORMATS = "It must be an MJCF or URDF file, or a scene saved as JSON."
_MOST_BYTES = 256 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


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
        raise ModelError(f"{path} is empty. {FORMATS}")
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
