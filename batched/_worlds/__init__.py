"""`Worlds`, and what steps, shards and probes them."""

from .events import Events
from .linearization import transition_matrices
from .raycast import height_scan, raycast
from .sampling import moment_of, motion_of
from .scanning import scan_changes
from .sharding import shard
from .standalone import KinematicController, Transform
from .stepping import check, rollout, step, step_alike, step_once
from .sync import apply_sync, sync_message
from .worlds import Worlds, build, require_concrete, require_worlds, usual_batch, with_compiled_step
