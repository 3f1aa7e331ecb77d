"""The scenes of `jointwise demo`."""

from .catalog import DEMOS, FITS
from .demo import Demo, add_projectiles, fire
from .pointer import add_pointer, grab, release
