"""The views that read and write one kind of item in running worlds."""

from .actuators import Actuators
from .batch import Batch, batch_of, mesh_of, replaced, run_kernel, state_of, step_time, topology_of
from .bodies import Bodies, Shapes
from .cameras import Cameras, Lights
from .contacts import Contacts, NearContacts
from .coordinates import (
    Entry,
    entries,
    posed,
    qpos_of,
    quaternion_starts,
    qvel_of,
    read_coordinates,
    sizes,
    write_coordinates,
)
from .drivers import Cars, Characters, Controllers
from .geometry import own_geometry
from .joint_readings import free_axes, joint_rates
from .joints import Joints
from .keyframes import at_keyframe
from .measuring import fluid_wrenches
from .pairs import Pairs
from .selection import NO_BODY, is_one_item, selected
from .sites import Sites
from .tendons import Tendons, tendon_slopes, tendon_stretch, tendon_wrenches, tendons_act
from .variables import Variables
