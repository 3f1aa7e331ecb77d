"""The replay page and the live playground. `web/` holds what runs in the browser."""

from .channels import channels
from .frames import MOST_WORLDS, Frames, frame
from .framing import framing
from .packing import pack
from .page import page, scenery
from .picture import Camera, render
from .replay import FPS, to_html
from .solids import rotated
