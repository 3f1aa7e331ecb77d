"""How the real-valued fields of a `mujoco.MjModel` become properties. It is written once, for NumPy and for JAX.

The importer applies each rule to the model's own numbers. `jointwise.mjx` applies it again to any that are replaced.
"""

from . import actuators, bodies, joints
from .actuators import acts, has_one_gear
from .bodies import tracks
from .joints import equality_bodies, equality_frames, needs_tendon
from .rule import Fields, Rule, field_of, is_disabled

RULES = (*bodies.RULES, *joints.RULES, *actuators.RULES)

__all__ = [
    "RULES",
    "Fields",
    "Rule",
    "acts",
    "equality_bodies",
    "equality_frames",
    "field_of",
    "has_one_gear",
    "is_disabled",
    "needs_tendon",
    "tracks",
]
