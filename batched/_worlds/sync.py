"""Messages that keep a replica of one body in step. Sending them is up to the user."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jointwise._checks import Property, whole_number
from jointwise._schema import BODY_TYPES, PROPERTIES
from jointwise._views import Bodies, batch_of, is_one_item

from .worlds import Worlds, require_concrete, require_worlds

_STATE = ("position", "rotation", "linear_velocity", "angular_velocity", "layers", "masks")
_ACTIVE = {"character_active": "characters", "car_active": "cars"}
_FIELDS = {name: PROPERTIES["bodies"][name] for name in _STATE}
_FIELDS |= {name: Property(name, True, "", "") for name in _ACTIVE}
_FIELDS |= {"body_type": Property("body_type", "dynamic", "", "", choices=BODY_TYPES)}


def sync_message(worlds: Worlds, body: Any, world: int = 0) -> dict[str, Any]:
    """One body of one world as JSON-ready data: its pose, velocities, filter and type, and what drives it."""
    chosen = _one(require_concrete(worlds, "sync_message", "worlds.bodies"), body)
    name, world = chosen.names[0], whole_number("world", world, 0, (worlds.num_worlds or 1) - 1)

    def read(array: Any) -> Any:
        return np.asarray(array[np.unravel_index(world, batch_of(worlds))] if batch_of(worlds) else array).tolist()

    message = {field: read(getattr(chosen, field)) for field in _STATE}
    if not all(np.isfinite(value).all() for value in message.values()):
        raise ValueError(f"Body {name!r} is not finite in world {world}, which has diverged. Reset that world.")
    drivers = {field: getattr(worlds, group) for field, group in _ACTIVE.items()}
    active = {field: read(view[name].enabled) for field, view in drivers.items() if name in view}
    return message | {"body_type": BODY_TYPES[read(chosen.type)]} | active


def apply_sync(worlds: Worlds, body: Any, message: Mapping[str, Any], where: Any = None) -> Worlds:
    """Overwrite what the message has, at once. Absent fields stay as they are, and unknown ones are skipped.

    Characters and cars are switched first, then the type as by `set_body_type`, and then the rest.
    """
    name = _one(require_worlds(worlds), body).names[0]
    if not isinstance(message, Mapping):
        hint = " Parse it with `json.loads` first." if isinstance(message, str | bytes) else ""
        raise TypeError(f"A sync message must be a dict, not {type(message).__name__}.{hint}")
    given = {field: message[field] for field in _FIELDS if message.get(field) is not None}
    if not isinstance(given.get("body_type", ""), str):
        raise TypeError(
            f"The sync message: `body_type` must be {_FIELDS['body_type'].allowed}, not {given['body_type']!r}."
        )
    for field, value in given.items():
        if (shape := _FIELDS[field].as_array("The sync message", value).shape) != _FIELDS[field].shape:
            raise ValueError(f"The sync message: `{field}` must have shape {_FIELDS[field].shape}, not {shape}.")
        _FIELDS[field].checked("The sync message", value)
    for field, group in _ACTIVE.items():
        if field in given and name in getattr(worlds, group):
            worlds = getattr(worlds, group)[name].set(enabled=given[field], where=where)
    state = {field: given.get(field) for field in _STATE}
    return worlds.bodies[name].set(type=given.get("body_type"), **state, where=where)


def _one(worlds: Worlds, body: Any) -> Bodies:
    chosen = worlds.bodies[body]
    if not is_one_item(chosen):
        raise TypeError(f"A sync message is for one body. Give its name, handle or number, not {body!r}.")
    return chosen
