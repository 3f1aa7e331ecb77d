"""Refuse what cannot fit in memory."""

from typing import Any

import jax
import psutil

from .choice import default_device


def physical_memory() -> float:
    return psutil.virtual_memory().total


def require_memory(worlds: int, one: Any) -> None:
    """Only on a CPU, where running out would kill the process. Other devices refuse by themselves."""
    bytes_each = sum(array.nbytes for array in jax.tree.leaves(one))
    memory = physical_memory()
    if default_device().platform == "cpu" and worlds * bytes_each > memory:
        raise ValueError(
            f"{worlds:,} worlds of this scene need {worlds * bytes_each / 1e9:,.0f} GB, and this machine has "
            f"{memory / 1e9:.0f} GB. Build fewer."
        )
