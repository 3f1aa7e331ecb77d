"""Write properties.md from `jw.describe`."""

from collections.abc import Iterator
from pathlib import Path

import jointwise as jw
from jointwise._cli.describe import shown
from jointwise._model import KINDS

INTRODUCTION = """# Properties

The `add_*` calls and the shapes take these by name, and both scenes and worlds read them and `set` them. `reset` always
restores *state*; it restores *parameters* unless `keep_parameters`. A *fixed* property is set only in the scene. A
joint keeps the properties that its type does not use, and they have no effect. `jointwise describe` prints the same.
"""


def rows(section: dict, above: str = "") -> Iterator[str]:
    if title := section["title"]:
        yield f"| *{above} > {title}* | | | | | |" if section["is_subgroup"] else f"| **{title}** | | | | | |"
    for field in section["fields"]:
        if "fields" in field:
            yield from rows(field, title)
        else:
            default = "" if field["default"] is None else shown(field["default"])
            cells = f"`{field['name']}`", default, field["unit"], field.get("allowed", "a body, or None"), field["role"]
            yield f"| {' | '.join(cells)} | {field['description']} |"


def page() -> str:
    parts = [INTRODUCTION]
    for kind, group in KINDS.items():
        lines = [f"## {group.capitalize()}\n", "| Name | Default | Unit | Allowed | Role | Notes |", "| --- " * 6 + "|"]
        parts.append("\n".join(lines + [row for section in jw.describe(kind) for row in rows(section)]) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("properties.md").write_text(page(), encoding="utf-8")
