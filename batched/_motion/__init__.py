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

__all__ = [
    "Arrays",
    "Ballistic",
    "Bezier",
    "CatmullRom",
    "Circular",
    "Commands",
    "DampedSpring",
    "Elliptical",
    "Linear",
    "Parabolic",
    "Parametric",
    "Path",
    "advance_controller",
    "checked_function",
    "clock",
    "room_for",
]
