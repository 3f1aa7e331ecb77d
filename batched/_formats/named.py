"""The model files that Gymnasium ships, by name."""

import importlib.util
from pathlib import Path

from jointwise._checks import ModelError, suggestion


def _folder() -> Path:
    spec = importlib.util.find_spec("gymnasium")  # Importing it would take most of a second.
    if spec is None or spec.origin is None:
        raise ModelError(
            "Named models come from the `gymnasium` package, which is missing. Run `pip install gymnasium`."
        )
    return Path(spec.origin).parent / "envs" / "mujoco" / "assets"


def model_names() -> tuple[str, ...]:
    """The names that `model_path` knows, such as "ant" and "humanoid"."""
    return tuple(sorted(path.stem for path in _folder().glob("*.xml")))


def model_path(name: str) -> Path:
    """The MJCF file of one of Gymnasium's models. Case, hyphens and underscores do not matter."""

    def plain(text: str) -> str:
        return text.lower().replace("_", "").replace("-", "")

    for known in model_names():
        if plain(known) == plain(name):
            return _folder() / f"{known}.xml"
    raise ModelError(f"Gymnasium has no model named {name!r}. {suggestion(name, model_names())}")
