"""The step that is compiled for a scene's structure, in joint space."""

from .coordinates import Coordinates
from .masses import Masses
from .step import CompiledStep
from .structure import for_all, is_as_built
