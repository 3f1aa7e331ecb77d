"""`worlds.sensors` and `worlds.sensordata`, and the checks of a sensor's options."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import suggestion
from jointwise._model import SensorSpec, name_of, unknown
from jointwise._views import Batch, topology_of

from .kinds import SENSOR_KINDS
from .readings import Readings


class SensorView:
    """One sensor of running worlds."""

    def __init__(self, worlds: Batch, sensor: SensorSpec) -> None:
        self._worlds, self._sensor = worlds, sensor

    @property
    def kind(self) -> str:
        """The name of its MJCF element."""
        return self._sensor.kind

    @property
    def value(self) -> Array:
        """Its part of `sensordata`, with shape (worlds, size)."""
        return _values(self._worlds, (self._sensor,))


class Sensors(Mapping[str, SensorView]):
    """The view of sensors, by name and in the order of `sensordata`."""

    def __init__(self, worlds: Batch) -> None:
        self._worlds, self._sensors = worlds, {sensor.name: sensor for sensor in topology_of(worlds).sensors}

    @property
    def names(self) -> tuple[str, ...]:
        """In the order of `sensordata`."""
        return tuple(self._sensors)

    def __getitem__(self, sensor: Any) -> SensorView:
        if (name := name_of(sensor, "sensors")) not in self._sensors:
            raise unknown(name, "sensors", self._sensors)
        return SensorView(self._worlds, self._sensors[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._sensors)

    def __len__(self) -> int:
        return len(self._sensors)


def sensor_data(worlds: Batch) -> Array:
    return _values(worlds, topology_of(worlds).sensors)


@jax.jit(static_argnums=1)
def _values(worlds: Batch, sensors: tuple[SensorSpec, ...]) -> Array:
    readings, alike = Readings(worlds), dict[Any, list[SensorSpec]]()
    for sensor in sensors:
        others = dict(sensor.options)
        is_listed = others.pop(SENSOR_KINDS[sensor.kind].listed, None) is not None
        alike.setdefault((sensor.kind, sensor.cutoff, *others.items()) if is_listed else sensor, []).append(sensor)
    places, values = dict[str, range](), [readings.constant(np.zeros(0))]
    for group in alike.values():
        start, value = sum(part.shape[-1] for part in values), _value(readings, group)
        size = value.shape[-1] // len(group)
        places |= {sensor.name: range(start + i * size, start + (i + 1) * size) for i, sensor in enumerate(group)}
        values.append(value)
    order, found = np.array([i for sensor in sensors for i in places[sensor.name]], int), jnp.concatenate(values, -1)
    return found if (np.diff(order) == 1).all() else found[..., order]


def _value(readings: Readings, group: list[SensorSpec]) -> Array:
    sensor = group[0]
    kind, cutoff = SENSOR_KINDS[sensor.kind], sensor.cutoff
    options = dict(sensor.options) | ({"cutoff": cutoff} if kind.cutoff == "option" else {})
    if options.get(kind.listed) is not None:
        options[kind.listed] = [dict(one.options)[kind.listed] for one in group]
    try:
        value = kind.read(readings, **options)
    except (TypeError, ValueError) as error:
        for one in group if len(group) > 1 else ():  # To name the one that is at fault.
            _value(readings, [one])
        raise type(error)(f"Sensor {sensor.name!r}: {str(error).removesuffix('.')}.") from None
    value = jnp.reshape(value, (*readings.gravity.shape[:-1], -1)).astype(readings.gravity.dtype)
    if not cutoff or kind.cutoff not in ("real", "positive"):
        return value
    return jnp.clip(value, -cutoff if kind.cutoff == "real" else None, cutoff)


def check_sensor(sensor: SensorSpec) -> None:
    """Its kind, and the names of its options. What they refer to is known only when the scene is built."""
    if sensor.kind not in SENSOR_KINDS:
        raise ValueError(f"Sensor {sensor.name!r} cannot be a {sensor.kind!r}. {suggestion(sensor.kind, SENSOR_KINDS)}")
    _, *known = inspect.signature(SENSOR_KINDS[sensor.kind].read).parameters.values()
    given, names = dict(sensor.options), [option.name for option in known]
    for name in given.keys() - names:
        raise TypeError(f"Sensor {sensor.name!r} has no option {name!r}. {suggestion(name, [*names, 'cutoff'])}")
    for option in known:
        if option.default is option.empty and option.name not in given:
            raise TypeError(f"Sensor {sensor.name!r} is a {sensor.kind}, and needs `{option.name}`.")


def needs_acceleration(sensors: Iterable[SensorSpec]) -> bool:
    return any(SENSOR_KINDS[sensor.kind].needs_acceleration for sensor in sensors)
