"""The views that read and write one kind of item in running worlds."""

from .actuators import Actuators, actuator_forces
from .batch import Batch, state_of, topology_of
from .bodies import Bodies, Shapes
from .cameras import Cameras, Lights
from .contacts import Contacts
from .coordinates import entries, posed, qpos_of, quaternion_starts, qvel_of, sizes
from .dofs import Dofs, dofs_of, moved
from .drivers import Cars, Characters, Controllers
from .joints import Joints
from .keyframes import at_keyframe
from .pairs import Pairs
from .selection import NO_BODY
from .sites import Sites
from .tendons import Tendons, tendon_slopes, tendon_wrenches
from .variables import Variables

__all__ = [
    "NO_BODY",
    "Actuators",
    "Batch",
    "Bodies",
    "Cameras",
    "Cars",
    "Characters",
    "Contacts",
    "Controllers",
    "Dofs",
    "Joints",
    "Lights",
    "Pairs",
    "Shapes",
    "Sites",
    "Tendons",
    "Variables",
    "actuator_forces",
    "at_keyframe",
    "dofs_of",
    "entries",
    "moved",
    "posed",
    "qpos_of",
    "quaternion_starts",
    "qvel_of",
    "sizes",
    "state_of",
    "tendon_slopes",
    "tendon_wrenches",
    "topology_of",
]
