"""What the live page's panel shows of one world, and the edits that it makes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jointwise._checks import suggestion, whole_number
from jointwise._formats import json_ready
from jointwise._model import KINDS, describe
from jointwise._worlds import Worlds

_SECTIONS = {kind: describe(kind) for kind in ("body", "joint", "character", "car")}
_STATUS = {"joint": ("is_attached", "is_waiting", "is_broken", "force", "torque")}


def _fields(sections: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for entry in sections:
        yield from _fields(entry["fields"]) if "fields" in entry else [entry]


_FIELDS = {kind: {field["name"]: field for field in _fields(sections)} for kind, sections in _SECTIONS.items()}


def outline(worlds: Worlds) -> dict[str, Any]:
    """For each kind of item that the scene has, their names and the sections of their properties."""
    names = {kind: getattr(worlds, KINDS[kind]).names for kind in _SECTIONS}
    return {kind: {"names": own, "sections": json_ready(_SECTIONS[kind])} for kind, own in names.items() if own}


def read(worlds: Worlds) -> dict[str, dict[str, Any]]:
    """Every item's values. Under `jit` that costs less than reading one item's."""
    views = {kind: getattr(worlds, KINDS[kind]) for kind in _SECTIONS}
    return {
        kind: {name: getattr(view, name)[0] for name in (*_FIELDS[kind], *_STATUS.get(kind, ()))}
        for kind, view in views.items()
        if len(view)
    }


def shown(values: dict[str, dict[str, Any]], kind: str, item: int) -> dict[str, list[Any]]:
    """One item's values, each as a flat list. JSON has no infinity, so that is a word."""
    if kind not in values:
        raise ValueError(f"There is no kind of item {kind!r} here. {suggestion(kind, values)}")
    item = whole_number("item", item, 0, len(values[kind]["enabled"]) - 1)
    return {
        name: [x if math.isfinite(x) else str(x) for x in np.ravel(np.asarray(array)[item]).tolist()]
        for name, array in values[kind].items()
    }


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
    return getattr(worlds, KINDS[kind])[item].set(**{name: value})
