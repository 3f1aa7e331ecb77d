"""Properties as plain data in sections, for editors and for the reference pages."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jointwise._checks import BITS, BYTE, NIBBLE, UNIT, Property, suggestion
from jointwise._schema import PROPERTIES, SINGULAR

from .parts import FRAME, LAYER_PARTS

KINDS = {singular: group for group, singular in SINGULAR.items() if PROPERTIES[group]}
_WITHOUT_DEFAULT = ("mass", "inertia", "center_of_mass", "size", "texture", "sky")  # From shapes, or none.
_FIELD = {"label": "", "description": "", "kind": None, "unit": "", "default": None, "range": None, "choices": None}


def describe(kind: str | Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Arrange the properties of a kind of item, such as "body" or "joint", or a list of your own, into sections.

    A property is a dict with a `name`, and perhaps `label`, `description`, `kind`, `unit`, `default`, `range`,
    `choices` and `group`. A section is a dict of `title`, `is_subgroup` and `fields`. Ungrouped properties come first,
    under the title "", and then the groups by name. A group "G > S" is a section among G's fields, at the place of its
    first property.
    """
    if isinstance(kind, str) and KINDS.get(kind, kind) not in PROPERTIES:
        raise ValueError(f"There is no kind of item {kind!r} to describe. {suggestion(kind, KINDS)}")
    if not isinstance(kind, Iterable) or isinstance(kind, Mapping):
        raise TypeError(f"`describe` needs a kind such as 'body', or a list of dicts, not {type(kind).__name__}.")
    sections: dict[tuple[str, ...], dict[str, Any]] = {}

    def section_at(path: tuple[str, ...]) -> dict[str, Any]:
        if path not in sections:
            sections[path] = {"title": path[-1], "is_subgroup": len(path) > 1, "fields": []}
            if len(path) > 1:
                section_at(path[:-1])["fields"].append(sections[path])
        return sections[path]

    for field in _own_fields(KINDS.get(kind, kind)) if isinstance(kind, str) else kind:
        if not isinstance(field, Mapping) or not isinstance(field.get("name"), str):
            raise TypeError(f"Each property must be a dict with a `name`, not {field!r}.")
        if not isinstance(group := field.get("group") or "", str):
            raise TypeError(f"Property {field['name']!r}: `group` must be a string such as 'A > B', not {group!r}.")
        path = tuple(filter(None, map(str.strip, group.split(">")))) or ("",)
        label = field.get("label") or field["name"].replace("_", " ").capitalize()
        section_at(path)["fields"].append({"name": "", **_FIELD, **field, "label": label, "group": " > ".join(path)})
    return [sections[path] for path in sorted(sections, key=lambda path: (path[0].casefold(), path)) if len(path) == 1]


def _own_fields(group: str) -> list[dict[str, Any]]:
    rows = list(PROPERTIES[group].values())
    if group == "bodies":
        place = rows.index(PROPERTIES["bodies"]["layers"])
        rows[place : place + 1] = [part.row for part in LAYER_PARTS.values()]
    fields = [_field(row) for row in rows]
    if group == "joints":
        ends = {"body_a": "With none, the joint is off.", "body_b": "With none, A is pinned to the world."}
        fields += [
            {"name": name, "label": f"Body {name[-1].upper()}", "description": text, "kind": "body", "role": "state"}
            for name, text in ends.items()
        ]
        fields += [_field(FRAME[name]) for name in ("anchor", "frame_rotation")]
    return fields


def _field(row: Property) -> dict[str, Any]:
    if row.choices or row.rule in (UNIT, BITS, BYTE, NIBBLE):
        kind = "choice" if row.choices else "quaternion" if row.rule is UNIT else "bits"
    else:
        kind = {bool: "boolean", int: "integer", float: "number"}[row.kind]
    return {
        "name": row.name,
        "label": row.label,
        "description": row.description,
        "kind": kind,
        "shape": list(row.shape),
        "unit": row.unit,
        "default": None if row.name in _WITHOUT_DEFAULT else np.asarray(row.default).tolist(),
        "range": None if row.choices or row.kind is bool else list(row.rule.bounds),
        "choices": list(row.choices) or None,
        "allowed": row.allowed,
        "role": row.role,
        "group": row.section,
    }
