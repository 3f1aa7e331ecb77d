"""The views of controllers, characters and cars. Each is chosen by its body's name."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import Write, suggestion
from jointwise._motion import Commands
from jointwise._schema import DYNAMIC

from .batch import Batch, W, replaced
from .selection import Selection


class _Drivers(Selection[W]):
    @property
    def body(self) -> Array:
        """The number of its body."""
        return self._read(self._constant(self._bodies()))

    def _bodies(self) -> np.ndarray:
        return np.array([self._worlds._topology.numbers["bodies"][name] for name in self._all_names], np.int32)

    def _stored(self, name: str) -> Array:
        if not self._all_names:
            raise ValueError(f"The scene has no {self._group}. See `Scene.add_{self._group[:-1]}`.")
        return super()._stored(name)


class Controllers(_Drivers[W], Commands[W]):
    """A command runs while its body is kinematic and enabled. Otherwise it is frozen, and goes on later."""

    _group = "controllers"

    @property
    def conflict(self) -> Array:
        """In the last step a command was frozen, because the body was static or dynamic."""
        return self._state("conflict")

    @property
    def max_points(self) -> Array:
        """The most that its `CatmullRom` paths may have."""
        return self._read(self._constant(np.array(self._worlds._topology.controller_points, np.int32)))

    def set(self, *, where: Any = None, **properties: Any) -> W:
        """Write `duration`, that of the running `move_to` or `follow_path`."""
        for name in properties.keys() - {"duration"}:
            raise TypeError(f"{self._owner(())} has no property {name!r} to set. {suggestion(name, ['duration'])}")
        return (
            self._worlds if properties.get("duration") is None else self._with_duration(properties["duration"], where)
        )

    def _state(self, name: str) -> Array:
        return self._read(self._stored(name))

    def _capacity(self, function: Callable | None) -> tuple[Any, int, Any]:
        topology = self._worlds._topology
        declared = np.array([function in own for own in topology.controller_functions])
        number = topology.functions.index(function) if declared.any() else 0
        return self._fixed(np.array(topology.controller_points)), number, self._fixed(declared)


class _Locking(_Drivers[W]):
    """While one is enabled, its body is dynamic and ignores `set_body_type`."""

    @property
    def is_on_floor(self) -> Array:
        """Whether it is enabled, and stood on something in the last step."""
        return self._while_enabled("on_floor")

    def _while_enabled(self, name: str) -> Array:
        return self._read(self._stored(name) & self._stored("enabled"))

    def _assign(self, write: Write, values: dict[str, Any]) -> W:
        worlds = super()._assign(write, values)
        if "enabled" not in values:
            return worlds
        restored = jnp.where(locked(worlds), DYNAMIC, worlds._data.bodies.type)
        return replaced(worlds, {"bodies": {"type": restored}})


def locked(worlds: Batch) -> Array:
    """For each body, whether it has a character or a car that is enabled."""
    mask = jnp.zeros_like(worlds._data.bodies.enabled)
    for view in (Characters(worlds), Cars(worlds)):
        if len(view):
            mask = mask.at[..., view._bodies()].max(view.enabled)
    return mask


class Characters(_Locking[W]):
    """The view of characters, each under its body's name. Write `forward`, `sideways` and `jump` to walk."""

    _group = "characters"

    @property
    def is_jumping(self) -> Array:
        """It is on the way up from a jump."""
        return self._while_enabled("jumping")

    @property
    def is_falling(self) -> Array:
        """It is enabled, and neither on a floor nor jumping."""
        return self.enabled & ~self.is_on_floor & ~self.is_jumping

    @property
    def yaw(self) -> Array:
        """The heading. Where that follows the body's yaw, it is from -π to π."""
        w, _, _, z = jnp.unstack(self._worlds._data.bodies.rotation[..., self._bodies(), :], axis=-1)
        of_body = jnp.arctan2(2 * w * z, jnp.where((w == 0) & (z == 0), 1, w * w - z * z))
        return self._read(jnp.where(self._turns_body(), of_body, self._stored("yaw")))

    def _turns_body(self) -> Array:
        return self._stored("heading_follows_yaw") & self._stored("enabled")

    def _assign(self, write: Write, values: dict[str, Any]) -> W:
        if "heading_follows_yaw" in values and "yaw" not in values:
            return super()._assign(write, values | {"yaw": self.yaw})
        worlds = super()._assign(write, values)
        if "yaw" not in values:
            return worlds
        new, rotations = Characters(worlds), worlds._data.bodies.rotation
        turned = self._reached(write) & new._turns_body()
        half = new._stored("yaw") / 2
        upright = jnp.stack([jnp.cos(half), 0 * half, 0 * half, jnp.sin(half)], -1)
        own = jnp.where(turned[..., None], upright, rotations[..., self._bodies(), :])
        return replaced(worlds, {"bodies": {"rotation": rotations.at[..., self._bodies(), :].set(own)}})


class Cars(_Locking[W]):
    """The view of cars, each under its body's name. Write `accelerator` and `steering` to drive."""

    _group = "cars"

    @property
    def steering_angle(self) -> Array:
        """Of a wheel midway between the front two. Positive is to the left."""
        return self._read(self._stored("steering_angle"))

    @property
    def gear(self) -> Array:
        """From 1, or -1 for reverse."""
        return self._read(self._stored("gear"))

    @property
    def engine_speed(self) -> Array:
        """In rad/s."""
        return self._read(self._stored("engine_speed"))

    @property
    def suspension_lengths(self) -> Array:
        """Front left, front right, back left and back right."""
        return self._read(self._stored("suspension_lengths"))
