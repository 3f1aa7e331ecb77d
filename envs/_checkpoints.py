"""A training run on disk. docs/learning.md gives the format."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jointwise._formats import read_archive, write_archive

from ._learner import Learned, Learner, Training
from ._networks import Normalizer

VERSION = 2
FILE = "checkpoint.npz"
_FORMAT = "jointwise checkpoint"
_NEEDED = ("normalizer/mean", "normalizer/std", "action_range", "policy/hidden_0/kernel")


class Checkpoint(NamedTuple):
    run: dict[str, Any]  # The task, the settings, and the curve so far.
    arrays: dict[str, np.ndarray]


def write(folder: Path, checkpoint: Checkpoint) -> None:
    """An interruption leaves the last one whole."""
    write_archive(folder / FILE, {"format": _FORMAT, "version": VERSION} | checkpoint.run, checkpoint.arrays)


def read(path: str | os.PathLike) -> Checkpoint:
    path = Path(path).expanduser()
    path = path / FILE if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(f"There is no checkpoint at {path}. Give the folder that `jointwise train` wrote.")
    damaged = f"{path} is damaged, or is not from `jointwise train`. Move it away, or use another folder."
    run, arrays = read_archive(path, _FORMAT, VERSION, damaged)
    if not all(name in arrays for name in _NEEDED):
        raise ValueError(damaged)
    return Checkpoint({key: value for key, value in run.items() if key != "version"}, arrays)


def arrays_of(training: Training, learner: Learner) -> dict[str, np.ndarray]:
    learned, batch = jax.device_get((training.learned, training.batch))
    arrays = {"action_range": learner.episodes.action_range}
    arrays |= {f"observation/{name}": np.array(shape) for name, shape in learner.policy_parts.items()}
    for name in ("policy", "value"):
        arrays |= {f"{name}/{key}": array for key, array in getattr(learned, name).items()}
    for name in ("normalizer", "value_normalizer"):
        own = getattr(learned, name)
        arrays |= {f"{name}/{key}": np.asarray(getattr(own, key)) for key in (*own._fields, "std")}
    arrays |= {name: np.asarray(x) for name, x in _named("optimizer", (training.optimizer, training.key)).items()}
    arrays["batch"] = np.array(len(batch.steps))
    # An array in which the worlds do not differ is stored for one of them.
    return arrays | {name: x[:1] if (x == x[:1]).all() else x for name, x in _named("batch", batch).items()}


def learned_in(checkpoint: Checkpoint, like: Learned, folder: Path) -> Learned:
    """The networks and normalisers. Version 1 has one normaliser for both networks."""
    arrays: dict[str, Any] = checkpoint.arrays
    other = "value_normalizer" if "value_normalizer/mean" in arrays else "normalizer"
    normalizers = (Normalizer(*(arrays[f"{own}/{key}"] for key in Normalizer._fields)) for own in ("normalizer", other))
    learned = Learned(layers_in(arrays, "policy"), layers_in(arrays, "value"), *normalizers)
    if jax.tree.map(np.shape, learned) != jax.tree.map(np.shape, like):
        raise ValueError(
            f"The task's observation or action has changed size since {folder} was made. Choose another --out."
        )
    return jax.tree.map(lambda x, model: jnp.asarray(x, model.dtype), learned, like)


def resumed(checkpoint: Checkpoint, fresh: Training) -> Training:
    """With the saved optimiser and episodes, unless they are missing or no longer fit the scene.

    An array that the scene has gained since, such as its contacts' softness, keeps the scene's own value.
    """

    def restored(prefix: str, tree: Any, skipped_axes: int) -> Any:
        wanted = _named(prefix, tree)
        saved = {name: checkpoint.arrays.get(name, x) for name, x in wanted.items()}
        if any(saved[name].shape[skipped_axes:] != x.shape[skipped_axes:] for name, x in wanted.items()):
            return tree
        leaves = [jnp.broadcast_to(jnp.asarray(saved[name], x.dtype), x.shape) for name, x in wanted.items()]
        return jax.tree.unflatten(jax.tree.structure(tree), leaves)

    optimizer, key = restored("optimizer", (fresh.optimizer, fresh.key), 0)
    same_count = checkpoint.arrays.get("batch") == len(fresh.batch.steps)
    return Training(restored("batch", fresh.batch, 1) if same_count else fresh.batch, fresh.learned, optimizer, key)


def layers_in(arrays: dict[str, np.ndarray], network: str) -> dict[str, Any]:
    return {name.partition("/")[2]: x for name, x in arrays.items() if name.startswith(network + "/")}


def _named(prefix: str, tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {f"{prefix}/{jax.tree_util.keystr(path, simple=True, separator='/')}": x for path, x in leaves}
