"""One world's step, as a fused kernel."""

from .articulate import articulate
from .bodies import Bodies
from .bounds import Bounds
from .cars import WHEELS, wheel_mount
from .fluid import Fluid
from .kernels import kernel_of
from .layout import CONES, MIXES, Drag, FrictionCone, Layout, Materials
from .materials import by_pair, is_there
from .near_misses import convex_pairs, find_near_misses
from .rays import Targets
from .script import SCRIPT_STEPS, Cue
from .step import find_fast_path, step_kernel, step_settings, take_steps
