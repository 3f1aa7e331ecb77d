"""`jointwise describe`: the properties of each kind of item."""

import textwrap
from collections.abc import Iterator
from typing import Any

from jointwise._formats import json_ready
from jointwise._model import KINDS, describe

_WIDTH = 100


def run(kind: str | None) -> dict[str, Any]:
    return {name: json_ready(describe(name)) for name in ([kind] if kind else KINDS)}


def shown(value: Any) -> str:
    if isinstance(value, list):
        return f"({', '.join(map(shown, value))})"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def as_text(report: dict[str, Any]) -> str:
    def lines(section: dict[str, Any], indent: str) -> Iterator[str]:
        if section["title"]:
            yield f"\n{indent}{section['title']}" + (
                "" if section["is_subgroup"] else f"\n{'-' * len(section['title'])}"
            )
        for field in section["fields"]:
            if "fields" in field:
                yield from lines(field, indent + "  ")
                continue
            default = "" if field["default"] is None else f" = {shown(field['default'])}"
            yield f"{indent}  {field['label']}: {field['name']}{default} {field['unit']}".rstrip()
            allowed = f" Must be {field['allowed']}." if field["kind"] not in ("boolean", "body") else ""
            yield from textwrap.wrap(
                (field["description"] + allowed).strip(),
                _WIDTH,
                initial_indent=indent + " " * 6,
                subsequent_indent=indent + " " * 6,
            )

    pages = (
        [kind.capitalize(), "=" * len(kind), *(line for section in sections for line in lines(section, ""))]
        for kind, sections in report.items()
    )
    return "\n\n".join(map("\n".join, pages))
