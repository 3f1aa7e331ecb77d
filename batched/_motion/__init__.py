"""Scripted motion: paths, and the controller that follows them."""

from . import clock
from .commands import Commands
from .controller import Arrays, advance_controller
from .formulas import checked_function, room_for
from .paths import (
    Ballistic,
    Bezier,
    CatmullRom,
    Circular,
    DampedSpring,
    Elliptical,
    Linear,
    Parabolic,
    Parametric,
    Path,
)
