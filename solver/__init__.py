"""One world's step, as a fused kernel."""

from .bounds import Bounds
from .cars import WHEELS, wheel_mount
from .kernels import kernel_of
from .layout import MIXES, PAIR_PROPERTIES, Layout, Materials
from .rays import Targets
from .script import SCRIPT_STEPS, Cue
from .step import step_kernel, step_settings

__all__ = [
    "MIXES",
    "PAIR_PROPERTIES",
    "SCRIPT_STEPS",
    "WHEELS",
    "Bounds",
    "Cue",
    "Layout",
    "Materials",
    "Targets",
    "kernel_of",
    "step_kernel",
    "step_settings",
    "wheel_mount",
]
