"""The commands that a kinematic controller takes, in a world or on its own."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import jax.numpy as jnp
import numpy as np

from jointwise._checks import ANY_NUMBER, NOT_NEGATIVE, Property, Write, is_traced
from jointwise._schema import MOVE

from . import clock, formulas
from .controller import CHANNELS
from .paths import CatmullRom, Path

Result = TypeVar("Result")

_POSITION, _ROTATION = Property("position", (0.0,) * 3, "m", ""), Property("rotation", (1.0, 0.0, 0.0, 0.0), "", "")
_DURATION = Property("duration", 0.0, "s", "", NOT_NEGATIVE)
_PATH_DURATION = Property("duration", 0.0, "s", "", ANY_NUMBER)
_LOOP = Property("loop", False, "", "")


class Commands(Generic[Result]):
    """Translation and rotation each run one command, which the next replaces. Only a step moves the body."""

    _begin: Callable[[Any], Write]
    _assign: Callable[[Write, dict[str, Any]], Result]

    def _state(self, name: str) -> Any:
        raise NotImplementedError

    def _capacity(self, function: Callable | None) -> tuple[Any, int, Any]:
        """The most points of a spline, the function's number among all those declared, and whether it may be used."""
        raise NotImplementedError

    @property
    def command_generation(self) -> Any:
        """Counts commands and cancellations. While it is unchanged, the last command is running or has finished."""
        return self._state("command_generation")

    @property
    def translation_active(self) -> Any:
        """Whether a `move_to` or a `follow_path` has still to finish."""
        return self._state("translation_active")

    @property
    def rotation_active(self) -> Any:
        """Whether a `rotate_to` has still to finish."""
        return self._state("rotation_active")

    @property
    def duration(self) -> Any:
        """Of the last `move_to` or `follow_path`."""
        return self._state("translation_duration")[..., 0]

    def move_to(self, position: Any, duration: Any = 0, *, where: Any = None) -> Result:
        """Go in a straight line at a constant speed, from wherever the body is when the command first runs."""
        write = self._begin(where)
        values = {"kind": MOVE, "loop": False, "parameters": self._padded(write.value(_POSITION, position))}
        return self._issue(write, "translation", self._seconds(write, _DURATION, duration), values)

    def rotate_to(self, rotation: Any, duration: Any = 0, *, where: Any = None) -> Result:
        """Turn by the shortest arc at a constant rate. The quaternion is taken as it is, and must be unit."""
        write = self._begin(where)
        target = write.value(_ROTATION, rotation)
        write.forbid(
            abs((target * target).sum(-1) - 1) > 0.02, "needs a unit quaternion (w, x, y, z) as its `rotation`"
        )
        return self._issue(write, "rotation", self._seconds(write, _DURATION, duration), {"rotation_target": target})

    def follow_path(self, path: Path, loop: Any = False, *, where: Any = None) -> Result:
        """Take the position from one of `jw.paths`, in world axes. The body jumps onto it in the first step."""
        if not isinstance(path, Path):
            raise TypeError(f"`follow_path` needs one of `jw.paths`, such as `Linear(...)`, not {path!r}.")
        write, (most_points, number, declared) = self._begin(where), self._capacity(path._function)
        if path._function:
            write.forbid(
                ~declared, "cannot follow a function that is not among its `functions`. Declare it with the controller"
            )
        parameters = path._parameters
        if isinstance(path, CatmullRom):
            points = parameters.shape[-1] // formulas.SPLINE_ROW
            write.forbid(most_points < points, f"cannot follow a spline of {points} points. Raise its `max_points`")
        write.require_shape("path", path.duration.shape)
        write.forbid(~(abs(parameters) < np.inf).all(-1), "got a path whose parameters are not valid")
        kind = len(formulas.FAMILIES) + number if path._function else formulas.FAMILIES.index(type(path)._family)
        values = {"kind": kind, "loop": write.value(_LOOP, loop), "parameters": self._padded(parameters)}
        return self._issue(write, "translation", path._duration, values)

    def cancel_translation(self, *, where: Any = None) -> Result:
        """Stop moving, at the position reached."""
        return self._change(self._begin(where), 1, {"translation_active": False})

    def cancel_rotation(self, *, where: Any = None) -> Result:
        """Stop turning, at the rotation reached."""
        return self._change(self._begin(where), 1, {"rotation_active": False})

    def cancel(self, *, where: Any = None) -> Result:
        """Stop both channels at the pose reached."""
        return self._change(self._begin(where), 2, {f"{channel}_active": False for channel in CHANNELS})

    def _with_duration(self, duration: Any, where: Any) -> Result:
        write = self._begin(where)
        seconds = self._seconds(write, _PATH_DURATION, duration)
        bad = ~_DURATION.valid(seconds[..., 0]) & (self._state("kind") == MOVE)
        write.forbid(bad, "is not on a path, so its `duration` must be finite and at least 0")
        return self._change(write, 0, {"translation_duration": seconds})

    def _seconds(self, write: Write, row: Property, given: Any) -> Any:
        checked = write.value(row, given)
        exact = checked if is_traced(checked) else np.broadcast_to(np.asarray(given, float), checked.shape)
        return clock.split(exact, self.duration.dtype)

    def _padded(self, parameters: Any) -> Any:
        room = self._state("parameters").shape[-1]
        return jnp.pad(
            parameters[..., :room], [(0, 0)] * (parameters.ndim - 1) + [(0, max(room - parameters.shape[-1], 0))]
        )

    def _issue(self, write: Write, channel: str, duration: Any, values: dict[str, Any]) -> Result:
        start = {"active": True, "started": False, "clock": 0, "duration": duration}
        return self._change(write, 1, values | {f"{channel}_{name}": value for name, value in start.items()})

    def _change(self, write: Write, commands: int, values: dict[str, Any]) -> Result:
        values["command_generation"] = self.command_generation + commands
        return self._assign(write, {name: jnp.broadcast_to(x, self._state(name).shape) for name, x in values.items()})
