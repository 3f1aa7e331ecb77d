"""The live page: one running world, served to a browser on this machine."""

from .playground import Playground
from .server import listen, serving

__all__ = ["Playground", "listen", "serving"]
