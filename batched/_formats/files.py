"""Fill a scene from a model. MuJoCo is imported only for one that needs it."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jointwise._checks import ModelError
from jointwise._model import SceneSpec

from .description import Filled, read_scene
from .options import Options
from .xml_files import read_bytes

_LEADING = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"  # Byte order marks and space, in UTF-8 and UTF-16.


def load_file(scene: Filled, path: str | os.PathLike, options: Options) -> Filled:
    """Fill an empty scene from a file. Its content tells its format, whatever its name."""
    path = Path(path).expanduser()
    raw = read_bytes(path)
    first = raw.lstrip(_LEADING)[:1]
    if first == b"<":
        from . import compiler, mjcf

        model, visuals = compiler.compile_model(path, raw, options)
        mjcf.convert(model, scene, str(path), options, visuals)
        return scene
    if first not in (b"{", b"/"):
        cause = "is not XML or a JSON object" if first else "is empty"
        raise ModelError(f"{path} {cause}. It must be an MJCF or URDF file, or a scene saved as JSON.")
    if options.decompose or options.soft_contacts is not None:
        raise ModelError(f"{path} is a saved scene, and `decompose` and `soft_contacts` are for MJCF and URDF.")
    if options.floating:
        raise ModelError(f"{path} is a saved scene, and `floating` is for MJCF and URDF. Disable the root's joint.")
    if options.ignore:
        raise ModelError(f"{path} is a saved scene, and `ignore` is for MJCF and URDF.")
    try:
        return read_scene(json.loads(raw, object_pairs_hook=_without_repeats), scene)
    except json.JSONDecodeError as error:
        cause = "JSON allows no comment" if error.doc.startswith(("//", "/*", "#"), error.pos) else error.msg
        raise ModelError(f"{path} is not valid JSON. At line {error.lineno}, column {error.colno}: {cause}.") from None
    except UnicodeDecodeError as error:
        raise ModelError(f"{path} is not valid {error.encoding} at byte {error.start}. Save it as UTF-8.") from None
    except RecursionError:
        raise ModelError(f"{path} is nested too deeply to be a scene. Is it the right file?") from None
    except (ValueError, TypeError) as error:
        raise ModelError(f"{path} is not a valid scene. {error}") from None


def load_mujoco(scene: SceneSpec, model: Any, options: Options) -> Mapping[str, Sequence[str]]:
    """Gives the scene's names for the model's objects, by MuJoCo's word for them and then by number."""
    from . import mjcf

    return mjcf.convert(model, scene, "The model", options)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"One object gives {key!r} {count} times. Keep one of them.")
    return dict(pairs)
