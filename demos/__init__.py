"""The scenes of `jointwise demo`."""

from . import pointer
from .catalog import DEMOS, FITS
from .demo import Demo, add_projectiles, fire

__all__ = ["DEMOS", "FITS", "Demo", "add_projectiles", "fire", "pointer"]
