"""Model files. `mujoco` is imported only when a file is loaded."""

from .archives import read_archive, write_archive
from .description import json_ready, read_scene, write_scene
from .files import load_file, load_mujoco
from .meshes import convex_parts
from .named import model_names, model_path
from .options import Options
from .saving import load, save

__all__ = [
    "Options",
    "convex_parts",
    "json_ready",
    "load",
    "load_file",
    "load_mujoco",
    "model_names",
    "model_path",
    "read_archive",
    "read_scene",
    "save",
    "write_archive",
    "write_scene",
]
