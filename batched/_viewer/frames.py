"""Record what a page draws, and check recordings."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jointwise._checks import is_traced, whole_number
from jointwise._model import Scenery
from jointwise._schema import State
from jointwise._views import batch_of, state_of, topology_of
from jointwise._worlds import Worlds, require_worlds

Frames = dict[str, dict[str, Any]]  # Arrays by group and name.
MOST_WORLDS = 16  # Unless others are selected.
_MOST_DRAWN = 129  # Points along a side of a writable heightfield, since every frame has them all.

_RECORDED = {
    "world": ("steps", "errors"),
    "bodies": ("position", "rotation", "type", "enabled"),
    "shapes": ("position", "rotation", "size", "part"),
    "visuals": ("position", "rotation", "size", "part"),
    "joint_state": (
        *("body_a", "anchor_a", "rotation_a", "body_b", "anchor_b", "rotation_b"),
        *("attached", "broken", "just_broke"),
    ),
    "joints": (
        *("type", "enable_limits", "limits", "swing_limit_y", "swing_limit_z", "twist_limit"),
        *("linear_motion", "angular_motion", "linear_limits", "angular_limits"),
        *("stiffness", "linear_stiffness"),
    ),
    "cars": (
        *("wheel_radius", "wheel_width", "steering_angle", "suspension_lengths", "suspension_range"),
        *("front_wheel_offset", "back_wheel_offset", "side_wheel_offset", "height_wheel_offset"),
    ),
}
_HOW = "Record them with `worlds, frames = jw.rollout(worlds, steps, record=jw.frame)`."


def frame(worlds: Worlds, select: Sequence[int] | None = None) -> Frames:
    """What `to_html` shows of one moment, as a pytree. It holds the worlds in `select`, or else the first 16.

    Pass it to `rollout` as `record`, or call it in a loop of your own and keep the frames in a list.
    """
    count = require_worlds(worlds).num_worlds
    if select is None:
        return _frame(worlds, None if count is None else tuple(range(min(count, MOST_WORLDS))))
    if count is None:
        raise ValueError("`select` needs a batch of worlds, and this is one with no batch axis. Leave it out.")
    if is_traced(select) or np.ndim(select) != 1 or not len(select):
        raise TypeError(f"`select` must be a concrete list of worlds' numbers, such as [0, 7], not {select!r}.")
    return _frame(worlds, tuple(whole_number("select", n, 0, count - 1) for n in np.asarray(select).tolist()))


@jax.jit(static_argnums=1)
def _frame(worlds: Worlds, select: tuple[int, ...] | None) -> Frames:
    if select is not None:
        places = np.unravel_index(select, batch_of(worlds))
        worlds = jax.tree.map(lambda x: x[places], worlds)
    data, contacts = state_of(worlds), worlds.contacts
    recorded = {
        State.saved_keys[group]: {name: data[group][name] for name in names if name in data[group]}
        for group, names in _RECORDED.items()
        if group in data
    }
    if "terrain" in data:
        scenery = topology_of(worlds).scenery
        points = [
            scenery.first_height[s] + drawn_points(scenery, s).ravel()
            for s in np.flatnonzero(scenery.first_height >= 0).tolist()
        ]
        recorded["terrain"] = {"heights": data.terrain.heights[..., np.concatenate(points)]}
    recorded["world"]["number"] = jnp.asarray(-1 if select is None else select, np.int32)
    return recorded | {"contacts": {"valid": contacts.valid, "position": contacts.position, "force": contacts.force}}


def drawn_points(scenery: Scenery, shape: int) -> np.ndarray:
    """The numbers of a writable heightfield's points that a frame keeps, as a grid."""
    mesh = scenery.meshes[shape]
    assert mesh
    rows, columns = (np.linspace(0, n - 1, min(n, _MOST_DRAWN)).round().astype(int) for n in mesh.points.shape[:2])
    return rows[:, None] * mesh.points.shape[1] + columns


def on_host(worlds: Worlds, frames: Any) -> Frames:
    """Frames in any form that `to_html` takes, as NumPy arrays of shape (frames, worlds, ...)."""
    one = jax.eval_shape(lambda worlds: _frame(worlds, (0,) if batch_of(worlds) else None), worlds)
    is_list = isinstance(frames, list | tuple)
    if is_list and not frames:
        raise ValueError(f"There are no frames. {_HOW}")
    parts = list(frames) if is_list else [frames]
    for part in parts:
        if not isinstance(part, dict) or not isinstance(part.get("world"), dict):
            raise TypeError(f"`frames` must come from `jw.frame`, and this is {type(part).__name__}. {_HOW}")
        if any(map(is_traced, jax.tree.leaves(part))):
            raise TypeError("`to_html` runs on the host. Return the frames from `jit`, and call it outside.")
        if not _is_like(part, one):
            raise ValueError("These frames were recorded from another scene. Give the worlds that they came from.")
    if len({np.shape(part["world"]["steps"]) for part in parts}) > 1:
        raise ValueError("The frames in the list hold different numbers of worlds. Record each in the same way.")
    frames = jax.tree.map(lambda *parts: np.stack(parts) if is_list else np.asarray(parts[0]), *parts)
    lead, batched = frames["world"]["steps"].shape, (frames["world"]["number"] >= 0).all()
    if 0 in lead:
        raise ValueError(f"There are no frames. {_HOW}")
    if len(lead) > 2:
        raise ValueError(f"`frames` needs the axes (time, worlds), not {lead}. Join recordings along time first.")
    # A single axis is time, unless it is that of one frame's several worlds.
    is_single = len(lead) == 1 and batched and np.ptp(frames["world"]["number"]) > 0
    shape = (1, *lead) if is_single else (lead[0] if lead else 1, math.prod(lead[1:]))
    frames = jax.tree.map(lambda x: x.reshape(*shape, *x.shape[len(lead) :]), frames)
    steps = frames["world"]["steps"]
    if not batched and shape[1] > 1 and (steps == steps[0]).all() and (np.diff(steps[0]) > 0).all():
        raise ValueError(
            "`frames` needs time first, and these have the worlds first. Give `vmap` an `out_axes` of 1 for them."
        )
    return frames


def _is_like(frames: Frames, one: Frames) -> bool:
    if {group: set(frames[group]) for group in frames} != {group: set(one[group]) for group in one}:
        return False
    lead, own = np.shape(frames["world"]["steps"]), one["world"]["steps"].ndim
    pairs = zip(jax.tree.leaves(frames), jax.tree.leaves(one), strict=True)
    return all(np.shape(given) == (*lead, *wanted.shape[own:]) for given, wanted in pairs)
