"""Which backend runs on a device, and the check that decides it on a GPU."""

from . import verdicts
from .choice import BACKENDS, choose_backend, default_device, platform_of
from .memory import physical_memory, require_memory
from .verdicts import NO_DEVICE

__all__ = [
    "BACKENDS",
    "NO_DEVICE",
    "choose_backend",
    "default_device",
    "physical_memory",
    "platform_of",
    "require_memory",
    "verdicts",
]
