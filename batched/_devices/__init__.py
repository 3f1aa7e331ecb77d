"""Which backend runs on a device, and the check that decides it on a GPU."""

from .choice import BACKENDS, choose_backend, default_device, platform_of
from .memory import physical_memory, require_memory
from .replication import serve_brax_trainers
from .verdicts import NO_DEVICE, driver_of, run_self_check, versions
