"""The live page: one running world, served to a browser on this machine."""

from .panel import control_ranges
from .playground import Playground
from .server import listen, serving
