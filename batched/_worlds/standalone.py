"""The kinematic controller on its own, with no physics."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import NOT_NEGATIVE, Error, Property, Write, choose, in_default_precision, whole_number
from jointwise._model import Controller
from jointwise._motion import Commands, advance_controller, room_for
from jointwise._schema import PROPERTIES, ControllerArrays, State
from jointwise.spatial import Pose

_KEY = State.saved_keys["controllers"]
_DT = Property("dt", 0.0, "s", "", NOT_NEGATIVE)


class _Transform(NamedTuple):
    position: Any
    rotation: Any
    version: Any


class Transform(_Transform):
    """A pose, and a `version` that rises by one for each channel that writes it."""

    def __new__(cls, position: Any = (0, 0, 0), rotation: Any = (1, 0, 0, 0), version: Any = 0) -> "Transform":
        # As arrays, so that it has the same structure before a step as after, as `lax.scan` needs.
        position, rotation = (jnp.asarray(x, float) if isinstance(x, list | tuple) else x for x in (position, rotation))
        return super().__new__(cls, position, rotation, version)


@jax.tree_util.register_pytree_node_class
class KinematicController(Commands["KinematicController"]):
    """An immutable pytree: each command returns a new one. With `num_worlds` it is that many, on a first axis."""

    def __init__(self, max_points: int = 16, functions: Sequence[Callable] = (), num_worlds: int | None = None) -> None:
        declared = Controller("standalone").set(max_points=max_points, functions=functions)
        shape = () if num_worlds is None else (whole_number("num_worlds", num_worlds, 1, 2**31 - 1),)
        arrays = dict(ControllerArrays.allocate(*shape, parameters=np.zeros((*shape, room_for(declared.max_points)))))
        arrays["errors"] = np.zeros(shape, int)
        self._declared = declared.max_points, declared.functions
        self._arrays = {name: jnp.asarray(in_default_precision(array)) for name, array in arrays.items()}

    def tree_flatten(self) -> tuple[tuple[Any], Any]:
        """For JAX."""
        return ({_KEY: self._arrays},), self._declared

    @classmethod
    def tree_unflatten(cls, declared: Any, children: tuple[Any]) -> "KinematicController":
        """For JAX."""
        made = object.__new__(cls)
        made._declared, made._arrays = declared, children[0][_KEY]
        return made

    @property
    def errors(self) -> Array:
        """`Error.BAD_VALUE` where a bad traced value was ignored."""
        return self._arrays["errors"]

    def set(self, *, duration: Any, where: Any = None) -> "KinematicController":
        """Change the duration of the running `move_to` or `follow_path`."""
        return self._with_duration(duration, where)

    def step(self, transform: Transform, dt: Any) -> tuple["KinematicController", Transform]:
        """Advance by `dt`, which may differ from call to call, and write the transform."""
        if not isinstance(transform, Transform):
            raise TypeError(f"`step` needs a `Transform` and then `dt`, not {type(transform).__name__}.")
        write, dtype = self._begin(None), self.duration.dtype
        rows = PROPERTIES["bodies"]["position"], Property("rotation", (1.0, 0.0, 0.0, 0.0), "", "")
        pose = Pose(*(jnp.asarray(write.value(row, getattr(transform, row.name)), dtype) for row in rows))
        seconds = self._seconds(write, _DT, dt)
        changed, motion = _advance(self._arrays, pose, seconds, write.applies, self._declared[1])
        version = jnp.asarray(transform.version) + motion.wrote.sum(-1, np.int32)
        return self._assign(write, changed), Transform(motion.pose.position, motion.pose.rotation, version)

    def __repr__(self) -> str:
        return f"KinematicController(max_points={self._declared[0]})"

    def _state(self, name: str) -> Array:
        return self._arrays[name]

    def _capacity(self, function: Callable | None) -> tuple[Any, int, Any]:
        points, functions = self._declared
        return (
            np.array(points),
            functions.index(function) if function in functions else 0,
            np.array(function in functions),
        )

    def _begin(self, where: Any) -> Write:
        return Write(
            self.errors.shape,
            (),
            where,
            lambda place: "The controller" + (f" in world {place[0]}" if any(place) else ""),
        )

    def _assign(self, write: Write, values: dict[str, Any]) -> "KinematicController":
        new = copy.copy(self)
        new._arrays = self._arrays | choose(write.applies, values, {name: self._arrays[name] for name in values})
        new._arrays["errors"] = self.errors | jnp.where(write.refused, np.int32(Error.BAD_VALUE), np.int32(0))
        return new


_advance = jax.jit(advance_controller, static_argnums=4)
