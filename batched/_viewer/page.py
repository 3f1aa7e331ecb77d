"""Put a page together: one file that holds its scripts, its styles and its data."""

import base64
import hashlib
import html
import json
from importlib.resources import files
from typing import Any

from jointwise._checks import CAUSES
from jointwise._model import Topology

from . import solids
from .framing import Framing
from .packing import pack

_SHARED = ("elements", "recording", "textures", "shapes", "marks", "stage", "options")


def page(title: str, scripts: tuple[str, ...], data: dict[str, Any], connects: bool = False) -> str:
    """The policy lets only our own script run, and lets it reach nothing but, if it `connects`, its own server."""
    own = "".join(_read(f"web/{name}.js") for name in (*_SHARED, *scripts))
    script = (
        f'/* three.js\n\n{_read("three/LICENSE")}*/\n{_read("three/three.min.js")}(() => {{\n"use strict";\n{own}}})();'
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:"
    # With no "<" in it, nothing in the data can end its element.
    text = json.dumps(data | {"title": title}, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}{"; connect-src 'self'" * connects}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title.encode(errors="replace").decode())}</title>
<link rel="icon" href="data:,">
<style>{_read("web/page.css")}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script id="data" type="application/json">{text}</script>
<script>{script}</script>
</body>
</html>
"""


def scenery(topology: Topology, framing: Framing) -> dict[str, Any]:
    """What is the same in every frame and world."""
    (shapes, parts, meshes), is_imported = solids.listed(topology), topology.coordinates is not None
    colors = {
        tuple(one["color"]) for one in shapes if one.get("isShown") and one["kind"] not in ("plane", "heightfield")
    }
    has_visuals = len(topology.scenery.kind) > len(topology.layout.shape_kind)
    return {
        "bodies": topology.bodies,
        "shapes": shapes,
        "parts": parts,
        "isColored": has_visuals or (is_imported and len(colors) > 1) or any("texture" in one for one in shapes),
        "meshes": pack(meshes),
        "causes": [{"bit": error.value, "name": error.name, "text": text} for error, text in CAUSES.items()],
        "length": framing.length,
        "view": framing.view,
    }


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
