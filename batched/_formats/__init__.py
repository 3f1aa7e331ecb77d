"""Model files. `mujoco` is imported only when a file is loaded."""

from .archives import read_archive, write_archive
from .description import json_ready, read_scene, write_scene
from .files import load_file, load_mujoco
from .meshes import convex_parts
from .named import model_names, model_path
from .options import Options
from .saving import load, save
