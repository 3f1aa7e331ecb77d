"""The replay page and the live playground. `web/` holds what runs in the browser."""

from .channels import channels
from .frames import MOST_WORLDS, Frames, frame
from .framing import framing
from .packing import pack
from .page import page, scenery
from .picture import Camera, render
from .replay import FPS, to_html
from .solids import rotated

__all__ = [
    "FPS",
    "MOST_WORLDS",
    "Camera",
    "Frames",
    "channels",
    "frame",
    "framing",
    "pack",
    "page",
    "render",
    "rotated",
    "scenery",
    "to_html",
]
