"""One world's joints: their coordinates, limits, motors and springs, and the direct solve of trees and loops.

These are the engine's parts, written for use inside a `jointwise.fuse.Kernel`. Programs use `jointwise` itself.
"""

from ._activation import DYNAMICS
from ._actuator_kinds import ACTUATOR_KINDS, USUAL_KINDS
from ._actuators import Actuators
from ._bounds import POSITION_PASS, SETTLED_SPEED, VELOCITY_PASS, decay, least_speeds, position_noise, soft_speeds
from ._coordinates import euler, frame_to_capture, local_frame, mount, swing_and_twist, unwrap
from ._graph import Forest, JointGraph, span
from ._impedance import soft_law
from ._joints import MOST_CLOSING_TURN, Joints, follow_rules, joint_ends
from ._loops import Loops
from ._paths import Paths, Segments
from ._rules import BALL, FREE, HINGE, JOINT_TYPES, LIMITED, LOCKED, MOTIONS, SIX_DOF, SLIDER, Rules, derive_rules
from ._tendons import DEGREE, Tendons, Terms
from ._transmissions import (
    BALL_IN_OWN_AXES,
    FREE_IN_OWN_AXES,
    FREE_IN_WORLD_AXES,
    IN_OTHER_AXES,
    IN_OWN_AXES,
    NO_FRAMES,
    SLIDER_CRANK,
    Transmissions,
    measure_frames,
)
from ._traversal import Traversal
from ._trees import Trees

__all__ = [
    "ACTUATOR_KINDS",
    "BALL",
    "BALL_IN_OWN_AXES",
    "DEGREE",
    "DYNAMICS",
    "FREE",
    "FREE_IN_OWN_AXES",
    "FREE_IN_WORLD_AXES",
    "HINGE",
    "IN_OTHER_AXES",
    "IN_OWN_AXES",
    "JOINT_TYPES",
    "LIMITED",
    "LOCKED",
    "MOST_CLOSING_TURN",
    "MOTIONS",
    "NO_FRAMES",
    "POSITION_PASS",
    "SETTLED_SPEED",
    "SIX_DOF",
    "SLIDER",
    "SLIDER_CRANK",
    "USUAL_KINDS",
    "VELOCITY_PASS",
    "Actuators",
    "Forest",
    "JointGraph",
    "Joints",
    "Loops",
    "Paths",
    "Rules",
    "Segments",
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
    "measure_frames",
    "mount",
    "position_noise",
    "soft_law",
    "soft_speeds",
    "span",
    "swing_and_twist",
    "unwrap",
]
