"""Every kind of sensor, by the name of its MJCF element."""

from . import contacts, distances, frames, joints, subtrees, touch
from .kind import Kind

SENSOR_KINDS: dict[str, Kind] = {
    **frames.KINDS,
    **joints.KINDS,
    **subtrees.KINDS,
    **contacts.KINDS,
    **distances.KINDS,
    **touch.KINDS,
}
