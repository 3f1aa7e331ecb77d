"""What can go wrong, at build time and in a running world."""

import difflib
import enum
import inspect
import warnings
from collections.abc import Iterable


class Error(enum.IntFlag):
    """The bits of `worlds.errors`. They stay set until `reset` or `clear_errors`."""

    DIVERGED = 1
    BAD_VALUE = 2
    CONTACT_OVERFLOW = 4
    JOINT_OVERFLOW = 8
    TOO_FAST = 16


CAUSES = {
    Error.DIVERGED: "its state is not finite. Reset it; if it recurs, lower `dt` or the forces",
    Error.BAD_VALUE: "a write of a bad traced value, such as NaN, was ignored. Make it outside `jit` to see why",
    Error.CONTACT_OVERFLOW: "the contact buffer was full, so the shallowest contacts were lost. Raise `max_contacts`",
    Error.JOINT_OVERFLOW: (
        "too many joints hold movable bodies against immovable ones further down their tree, and some were ignored. "
        "Give those bodies their static or kinematic type in the scene, before `build`"
    ),
    Error.TOO_FAST: "a body spun faster than the step can follow, and was slowed. Lower `dt`, or raise `substeps`",
}


class SimulationError(RuntimeError):
    """Raised by `check` when a world has an error flag."""


class ModelError(ValueError):
    """A model file that cannot be read."""


class UnsupportedFeatureWarning(UserWarning):
    """A model file uses something that changes its physics, and that is left out or approximated here."""


class BackendWarning(UserWarning):
    """The fused backend cannot be used, and the slower `xla` one runs in its place."""


def warn_unsupported(message: str) -> None:
    warn(message, UnsupportedFeatureWarning)


def warn(message: str, kind: type[Warning]) -> None:
    """Point the warning at the user's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("jointwise."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, kind, stacklevel=level)


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else some of them."""
    known = list(known)
    if nearest := difflib.get_close_matches(str(name), known, 1):
        return f"Did you mean {nearest[0]!r}?"
    if not known:
        return "There are none."
    return f"The choices are {', '.join(map(repr, known[:12]))}{', ...' if len(known) > 12 else '.'}"
