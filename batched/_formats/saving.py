"""Worlds in a file: their scene's description, and all their arrays. docs/scenes.md gives the format."""

import copy
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jointwise._checks import whole_number
from jointwise._devices import require_memory
from jointwise._model import SceneSpec
from jointwise._schema import State
from jointwise._views import batch_of, state_of, topology_of
from jointwise._worlds import Worlds, build, require_concrete
from jointwise.fuse import digest

from . import description
from .archives import read_archive, write_archive
from .description import read_scene

VERSION = 3
_FORMAT = "jointwise worlds"
_GEOMETRY = ("vertices", "faces", "heights", "texcoords")


def save(path: str | os.PathLike, worlds: Worlds) -> None:
    """Write worlds to one file, from which `load` goes on bit for bit. An interruption leaves an earlier file whole."""
    if isinstance(path, Worlds):
        raise TypeError("`save` takes the path first, and then the worlds.")
    topology = topology_of(require_concrete(worlds, "save"))
    if not all(getattr(leaf, "is_fully_addressable", True) for leaf in jax.tree.leaves(worlds)):
        raise ValueError("These worlds lie on several hosts. Gather them on one, or save each host's own part.")
    scene = copy.deepcopy(topology.scene)
    scene.max_contacts = topology.layout.max_contacts
    functions = {one.name: len(one.functions) for one in scene.controllers if one.functions}
    for controller in scene.controllers:
        controller.set(functions=())
    data, arrays = description.as_data(scene), {}
    for shape in _shapes(data):
        for name in shape.keys() & _GEOMETRY:
            member = f"geometry/{digest(shape[name].shape, shape[name].tobytes()).hex()[:16]}/{name}"
            arrays[member], shape[name] = shape[name], member
    for group, own in state_of(worlds).items():
        arrays |= {
            _member(group, name, own): _once_if_equal(np.asarray(x), batch_of(worlds)) for name, x in own.items()
        }
    header = {"format": _FORMAT, "version": VERSION, "worlds": batch_of(worlds), "functions": functions}
    header |= {"backend": worlds.backend, "scene": description.json_ready(data)}
    write_archive(Path(path).expanduser(), header, arrays)


def load(
    path: str | os.PathLike, *, backend: str | None = None, functions: Mapping[str, Sequence[Callable]] | None = None
) -> Worlds:
    """Read what `save` wrote, on the backend that it had unless one is given.

    A file cannot hold code. Where controllers had `functions`, give those again, by body and in their order.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Give one that `jw.save` wrote.")
    damaged = f"{path} is truncated or damaged, or is not from `jw.save`. For a model, use `Scene.from_file`."
    header, arrays = read_archive(path, _FORMAT, VERSION, damaged)
    try:
        for shape in _shapes(header["scene"]):
            shape |= {name: arrays[shape[name]] for name in shape.keys() & _GEOMETRY}
        scene, needed = read_scene(header["scene"], SceneSpec()), dict(header["functions"])
        batch = tuple(whole_number("worlds", count, 0, 2**31 - 1) for count in header["worlds"])
        backend, real = backend or header["backend"], arrays["world/gravity"].dtype
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{damaged} ({error})") from None
    if jax.dtypes.canonicalize_dtype(real) != real:
        raise ValueError(f"{path} holds float64 worlds. Call `jax.config.update('jax_enable_x64', True)` first.")
    for body, count in needed.items():
        if len(scene.controllers[body].set(functions=(functions or {}).get(body, ())).functions) != count:
            raise ValueError(f"The controller of {body!r} had {count} functions. Give `functions={{{body!r}: [...]}}`.")
    with jax.enable_x64(real == np.float64):
        one = build(scene, None, backend)
    require_memory(math.prod(batch), one)

    def restored(group: str, name: str, own: Any) -> jax.Array:
        member, like = _member(group, name, own), own[name]
        is_newer = group != "variables" and own.fields[name].since > header["version"]
        array = np.asarray(like) if is_newer else arrays.get(member)
        if array is None or array.dtype != like.dtype or array.shape not in (like.shape, (*batch, *like.shape)):
            raise ValueError(f"{damaged} ({member} is missing, or does not fit the scene)")
        return jax.device_put(np.broadcast_to(array, (*batch, *like.shape)))

    data = state_of(one).replace(
        {group: {name: restored(group, name, own) for name in own} for group, own in state_of(one).items()}
    )
    return Worlds(topology_of(one), data)


def _shapes(data: dict[str, Any]) -> list[dict[str, Any]]:
    """With the surfaces of hulls."""
    lists = (own for body in data["bodies"] for own in (body["shapes"], *body.get("variants", ())))
    shapes = [shape for own in lists for shape in own]
    return shapes + [shape["surface"] for shape in shapes if "surface" in shape]


def _member(group: str, name: str, own: Any) -> str:
    """A variable goes by its number, since its name may be any text."""
    return f"{State.saved_keys[group]}/{sorted(own).index(name) if group == 'variables' else own.saved_keys[name]}"


def _once_if_equal(array: np.ndarray, batch: tuple[int, ...]) -> np.ndarray:
    if not array.size:
        return array
    first, bits = np.asarray(array[(0,) * len(batch)]), f"u{array.itemsize}"
    return first if (array.view(bits) == first.view(bits)).all() else array
