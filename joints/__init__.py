"""One world's joints: their coordinates, limits, motors and springs, and the direct solve of trees and loops.

These are the engine's parts, written for use inside a `jointwise.fuse.Kernel`. Programs use `jointwise` itself.
"""

from ._actuators import ACTUATOR_KINDS, Actuators, Transmissions
from ._bounds import POSITION_PASS, SETTLED_SPEED, VELOCITY_PASS, decay, least_speeds, position_noise, soft_speeds
from ._coordinates import euler, frame_to_capture, local_frame, mount, swing_and_twist, unwrap
from ._graph import Forest, JointGraph, span
from ._joints import MOST_CLOSING_TURN, Joints, follow_rules, joint_ends
from ._loops import Loops
from ._rules import BALL, FREE, HINGE, JOINT_TYPES, LIMITED, LOCKED, MOTIONS, SIX_DOF, SLIDER, Rules, derive_rules
from ._tendons import DEGREE, Tendons, Terms
from ._traversal import Traversal
from ._trees import Trees

__all__ = [
    "ACTUATOR_KINDS",
    "BALL",
    "DEGREE",
    "FREE",
    "HINGE",
    "JOINT_TYPES",
    "LIMITED",
    "LOCKED",
    "MOST_CLOSING_TURN",
    "MOTIONS",
    "POSITION_PASS",
    "SETTLED_SPEED",
    "SIX_DOF",
    "SLIDER",
    "VELOCITY_PASS",
    "Actuators",
    "Forest",
    "JointGraph",
    "Joints",
    "Loops",
    "Rules",
    "Tendons",
    "Terms",
    "Transmissions",
    "Traversal",
    "Trees",
    "decay",
    "derive_rules",
    "euler",
    "follow_rules",
    "frame_to_capture",
    "joint_ends",
    "least_speeds",
    "local_frame",
    "mount",
    "position_noise",
    "soft_speeds",
    "span",
    "swing_and_twist",
    "unwrap",
]
