"""What the live page's panel shows of one world, and the edits that it makes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jointwise._checks import suggestion, whole_number
from jointwise._formats import json_ready
from jointwise._model import KINDS, describe
from jointwise._schema import BODY_TYPES, DYNAMIC
from jointwise._views import topology_of
from jointwise._worlds import Worlds
from jointwise.collision import GROUNDS, MESH
from jointwise.joints import JOINT_TYPES

_SECTIONS = {kind: describe(kind) for kind in ("body", "joint", "character", "car")}
_MOST_MASS_RATIO = 1e5  # Beyond it, float32 rounds a light body's inertia away beside that of a heavy one.
_OF_AXIS, _OF_SEVERAL = ("hinge", "slider"), ("ball", "6dof")
# The types of joint that read a property: by its name, or else by its section.
_READ_BY = {
    "enable_limits": (*_OF_AXIS, "ball"),
    "Limits > Ball": ("ball",),
    "Spring and friction > Ball and 6dof": _OF_SEVERAL,
}
_READ_BY |= dict.fromkeys(("Limits", "Motor", "Spring and friction"), _OF_AXIS)
_READ_BY |= dict.fromkeys(("Six degrees of freedom", "Six degrees of freedom > Springs"), ("6dof",))
_STATUS = {"joint": ("is_attached", "is_waiting", "is_broken", "force", "torque")}


def _fields(sections: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for entry in sections:
        yield from _fields(entry["fields"]) if "fields" in entry else [entry]


_FIELDS = {kind: {field["name"]: field for field in _fields(sections)} for kind, sections in _SECTIONS.items()}


def outline(worlds: Worlds) -> dict[str, Any]:
    """For each kind of item that the scene has, their names and the sections of their properties."""
    names = {kind: getattr(worlds, KINDS[kind]).names for kind in _SECTIONS}
    return {kind: {"names": own, "sections": json_ready(_SECTIONS[kind])} for kind, own in names.items() if own}


def sliders(worlds: Worlds) -> list[dict[str, Any]]:
    """The name and the range of each actuator."""
    ranges = zip(worlds.actuators.names, *(ends.tolist() for ends in control_ranges(worlds)), strict=True)
    return [{"name": name, "lower": lower, "upper": upper} for name, lower, upper in ranges]


def read(worlds: Worlds) -> dict[str, dict[str, Any]]:
    """Every item's values. Under `jit` that costs less than reading one item's."""
    views = {kind: getattr(worlds, KINDS[kind]) for kind in _SECTIONS}
    return {"actuator": {"control": worlds.actuators.control[0]}} | {
        kind: {name: getattr(view, name)[0] for name in (*_FIELDS[kind], *_STATUS.get(kind, ()))}
        for kind, view in views.items()
        if len(view)
    }


def shown(values: dict[str, dict[str, Any]], kind: str, item: int) -> dict[str, list[Any]]:
    """One item's values, each as a flat list. JSON has no infinity, so that is a word."""
    if kind not in (kinds := [own for own in _SECTIONS if own in values]):
        raise ValueError(f"There is no kind of item {kind!r} here. {suggestion(kind, kinds)}")
    item = whole_number("item", item, 0, len(values[kind]["enabled"]) - 1)
    return {
        name: [x if math.isfinite(x) else str(x) for x in np.ravel(np.asarray(array)[item]).tolist()]
        for name, array in values[kind].items()
    }


def idle_fields(kind: str, values: dict[str, list[Any]]) -> list[str]:
    """Those that would do nothing for this item."""
    if kind != "joint":
        return []
    own = JOINT_TYPES[values["type"][0]]
    idle = [
        name for name, one in _FIELDS[kind].items() if own not in _READ_BY.get(name, _READ_BY.get(one["group"], [own]))
    ]
    return idle + ["body_a", "body_b"] * (not values["rewirable"][0])


def edited(
    worlds: Worlds, values: dict[str, list[Any]], kind: str, item: int, name: str, place: int, given: Any
) -> Worlds:
    """Change the number at one `place` among the item's `values` of a property. The worlds' own rules check it."""
    if name not in _FIELDS[kind]:
        raise ValueError(f"A {kind} has no property {name!r}. {suggestion(name, _FIELDS[kind])}")
    field, numbers = _FIELDS[kind][name], np.array(values[name], float)
    place = whole_number("place", place, 0, len(numbers) - 1)
    try:
        numbers[place] = float(given)
    except (TypeError, ValueError):
        raise ValueError(f"{field['label']} must be a number, not {given!r}.") from None
    value: Any = numbers.reshape(field.get("shape", ()))
    if name == "inertia":
        value.T.flat[place] = numbers[place]
    elif field["kind"] == "quaternion" and 0 < (length := np.linalg.norm(value)) < np.inf:
        value /= length
    changed = getattr(worlds, KINDS[kind])[item].set(**{name: value})
    if (kind, name) == ("body", "mass"):
        _require_bearable(worlds, item, float(value))
    if (kind, name) == ("body", "type") and changed.bodies[item].type[0] != value:
        raise ValueError(f"{worlds.bodies.names[item]!r} cannot be {BODY_TYPES[int(value)]}: {_why(worlds, item)}.")
    return changed


def control_ranges(worlds: Worlds) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper ends of each actuator's control: its own, or ±1 where it has none."""
    lower, upper = np.asarray(worlds.actuators.control_range[0]).T
    lower = np.where(np.isfinite(lower), lower, np.minimum(upper - 2, -1))
    return lower, np.where(np.isfinite(upper), upper, np.maximum(lower + 2, 1))


def _require_bearable(worlds: Worlds, body: int, mass: float) -> None:
    masses, names = np.asarray(worlds.bodies.mass[0], float), worlds.bodies.names
    others = np.flatnonzero(
        (np.asarray(worlds.bodies.type[0]) == DYNAMIC) & (masses > 0) & (np.arange(len(masses)) != body)
    )
    for other in others[np.argsort(-abs(np.log(masses[others] / mass)))][:1]:
        least, most = masses[other] / _MOST_MASS_RATIO, masses[other] * _MOST_MASS_RATIO
        if not min(least, masses[body]) <= mass <= max(most, masses[body]):
            raise ValueError(
                f"The mass must be {f'at most {most:.3g}' if mass > most else f'at least {least:.3g}'} kg. Beside "
                f"{names[other]!r}, of {masses[other]:.3g} kg, it would be past the precision of float32."
                + " To make a body immovable, make it static or kinematic."
                * bool(mass > most)
            )


def _why(worlds: Worlds, body: int) -> str:
    """The reason that a body keeps its type."""
    layout = topology_of(worlds).layout
    kinds = layout.shape_kind[layout.shape_body == body]
    if MESH in kinds:
        return "a body with a triangle mesh is always static"
    if np.isin(kinds, GROUNDS).any():
        return "a plane or a heightfield has no mass"
    return "its character or car keeps it dynamic. Turn off Enabled there first"
