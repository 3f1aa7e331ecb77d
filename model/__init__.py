"""The description of a world on the host, and how it becomes arrays."""

from .actuators import Actuator
from .arrays import initial_state
from .cameras import Light, MountedCamera
from .copies import Copies, all_items, copy_into, named_items
from .drivers import Car, Character, Controller
from .fittings import KEYFRAME_GROUPS, ContactPair, Keyframe, Site, Tendon
from .items import Item, UnknownNameError, default_values, name_of, unknown
from .parts import COORDINATE_SIZES, FRAME, LAYER_PARTS, Body, Coordinate, Joint, Share
from .rotations import compose, frame_along, to_matrix, to_quaternion
from .scene import SceneSpec
from .scenery import Mount, Scenery
from .sections import KINDS, describe
from .sensors import Sensor, SensorSpec
from .shapes import SIZE, SIZE_PARTS, Box, Capsule, Cylinder, Ellipsoid, Plane, Shape, Sphere, sized
from .surfaces import MOST_POINTS, ConvexHull, Heightfield, Mesh
from .topology import Topology, require_room, resolve
from .variables import VARIABLE_KINDS, as_kind, as_property

__all__ = [
    "COORDINATE_SIZES",
    "FRAME",
    "KEYFRAME_GROUPS",
    "KINDS",
    "LAYER_PARTS",
    "MOST_POINTS",
    "SIZE",
    "SIZE_PARTS",
    "VARIABLE_KINDS",
    "Actuator",
    "Body",
    "Box",
    "Capsule",
    "Car",
    "Character",
    "ContactPair",
    "Controller",
    "ConvexHull",
    "Coordinate",
    "Copies",
    "Cylinder",
    "Ellipsoid",
    "Heightfield",
    "Item",
    "Joint",
    "Keyframe",
    "Light",
    "Mesh",
    "Mount",
    "MountedCamera",
    "Plane",
    "SceneSpec",
    "Scenery",
    "Sensor",
    "SensorSpec",
    "Shape",
    "Share",
    "Site",
    "Sphere",
    "Tendon",
    "Topology",
    "UnknownNameError",
    "all_items",
    "as_kind",
    "as_property",
    "compose",
    "copy_into",
    "default_values",
    "describe",
    "frame_along",
    "initial_state",
    "name_of",
    "named_items",
    "require_room",
    "resolve",
    "sized",
    "to_matrix",
    "to_quaternion",
    "unknown",
]
