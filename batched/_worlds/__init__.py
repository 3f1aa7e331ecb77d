"""Running worlds, and the views that read and write them."""

from .batch import state_of, topology_of
from .coordinates import actuator_forces
from .events import Events
from .raycast import height_scan, raycast
from .scanning import scan_changes
from .selection import NO_BODY
from .sharding import shard
from .standalone import KinematicController, Transform
from .stepping import check, rollout, step, step_once
from .sync import apply_sync, sync_message
from .tuning import tune, tune_once, usual_batch
from .worlds import Worlds, build, require_concrete, require_worlds

__all__ = [
    "NO_BODY",
    "Events",
    "KinematicController",
    "Transform",
    "Worlds",
    "actuator_forces",
    "apply_sync",
    "build",
    "check",
    "height_scan",
    "raycast",
    "require_concrete",
    "require_worlds",
    "rollout",
    "scan_changes",
    "shard",
    "state_of",
    "step",
    "step_once",
    "sync_message",
    "topology_of",
    "tune",
    "tune_once",
    "usual_batch",
]
