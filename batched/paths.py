"""Trajectories: pure functions of time, for `follow_path` or for sampling on their own.

Any parameter may have leading axes, such as one for worlds, and may be traced. A bad concrete one raises. A bad traced
one makes the path NaN, and `follow_path` refuses it in that world.
"""

from ._motion import (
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
    "Ballistic",
    "Bezier",
    "CatmullRom",
    "Circular",
    "DampedSpring",
    "Elliptical",
    "Linear",
    "Parabolic",
    "Parametric",
    "Path",
]
