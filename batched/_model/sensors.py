"""A scene's sensors. `_sensors` knows what their kinds and options mean."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jointwise._checks import NOT_NEGATIVE, Property

from .items import Item

_CUTOFF = Property("cutoff", 0.0, "", "", NOT_NEGATIVE)
_OBJECTS = {"body": "bodies", "xbody": "bodies", "geom": "shapes", "site": "sites"}
_REFERENCES = {
    "joint": "joints",
    "tendon": "tendons",
    "actuator": "actuators",
    "subtree": "bodies",
    "members": "bodies",
}


class SensorSpec(NamedTuple):
    name: str
    kind: str
    cutoff: float
    options: tuple[tuple[str, Any], ...]


class Sensor(Item):
    """Something that is measured in every world. `Scene.add_sensor` makes one."""

    _group = "sensors"

    def __init__(self, name: str, kind: str, cutoff: float, options: Mapping[str, Any]) -> None:
        super().__init__(name)
        self._kind, self._cutoff = kind, _CUTOFF.checked(str(self), cutoff).item()
        self._options = {key: _plain(str(self), key, value) for key, value in options.items()}

    @property
    def kind(self) -> str:
        """The name of its MJCF element."""
        return self._kind

    @property
    def cutoff(self) -> float:
        """The most that it reads, or 0 for no bound."""
        return self._cutoff

    @property
    def options(self) -> dict[str, Any]:
        """What it measures, by the names of MJCF's attributes."""
        return dict(self._options)

    def _references(self) -> dict[str, str]:
        """For each option that names items, their group."""
        groups = {key: (_OBJECTS | _REFERENCES).get(key.rstrip("12")) for key in self._options}
        groups |= {end + "name": _OBJECTS.get(self._options.get(end + "type", "xbody")) for end in ("obj", "ref")}
        return {key: group for key, group in groups.items() if group and self._options.get(key) is not None}

    def _named(self) -> list[tuple[str, str]]:
        """The group and the name of each item that it refers to."""
        return [
            (group, str(name)) for key, group in self._references().items() for name in np.ravel(self._options[key])
        ]

    def _rename(self, renamed: Callable[[str, str], str]) -> None:
        for key, group in self._references().items():
            old = self._options[key]
            self._options[key] = (
                renamed(group, old) if isinstance(old, str) else tuple(renamed(group, one) for one in old)
            )


def _plain(owner: str, key: str, value: Any) -> Any:
    """Hashable, and fit for JSON."""
    value = value.name if isinstance(value, Item) else value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return tuple(_plain(owner, key, part) for part in value)
    if not (value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))):
        raise TypeError(f"{owner}: `{key}` must be a name, a handle, finite numbers or a list, not {value!r}.")
    return value


def spec_of(sensor: Sensor) -> SensorSpec:
    return SensorSpec(sensor.name, sensor._kind, sensor._cutoff, tuple(sorted(sensor._options.items())))
