"""Every array of a world, declared once with its shape, unit and role.

Defaults, checks, allocation, resets, saving, the kernel's tables, the views and docs/properties.md follow from here.
"""

from .bodies import BODY_TYPES, DYNAMIC, KINEMATIC, NO_PART, SITE_SHAPES, STATIC, BodyArrays, TerrainArrays
from .cameras import CAMERA_MODES
from .drivers import MOVE, CarArrays, CharacterArrays, ControllerArrays
from .field import PARAMETER, READING, STATE, WARM_START, Group
from .joints import JointState
from .state import DRIVERS, GROUPS, PROPERTIES, SINGULAR, Changes, State, declared, field_at, move_hints
from .world import COMPILED, FLUID, GENERAL, POSED, UNRESOLVED, ContactArrays, WorldArrays
