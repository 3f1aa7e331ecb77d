"""Sensors of one frame's pose and motion: inertial ones on sites, and those of any frame relative to another."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.spatial import axes_of, conjugate, cross, multiply

from .kind import Kind
from .readings import IDENTITY, ZERO, Moving, Readings


def _relative(read: Callable[[Readings, Moving, Moving], Array]) -> Callable[..., Array]:
    def sensor(
        readings: Readings,
        objtype: str,
        objname: str | None,
        reftype: str = "xbody",
        refname: str | None = None,
        objpos: Any = ZERO,
        objquat: Any = IDENTITY,
        refpos: Any = ZERO,
        refquat: Any = IDENTITY,
    ) -> Array:
        own = readings.frame(objtype, objname, objpos, objquat)
        return read(readings, own, readings.frame(reftype, refname, refpos, refquat))

    return sensor


def _axis(number: int) -> Kind:
    return Kind(_relative(lambda _, own, other: other.inward(axes_of(own.rotation)[..., number, :])), cutoff="")


def _linear_velocity(_: Readings, own: Moving, other: Moving) -> Array:
    carried = other.linear_velocity + cross(other.angular_velocity, own.position - other.position)
    return other.inward(own.linear_velocity - carried)


def _linear_acceleration(readings: Readings, own: Moving, _: Moving) -> Array:
    """Less gravity, as MuJoCo has it."""
    if own.body is None:
        return -readings.gravity
    linear, angular = jnp.split(readings.state.bodies.acceleration[..., own.body, :], 2, -1)
    arm, spin = own.position - readings.bodies[own.body].com_position, own.angular_velocity
    return linear + cross(angular, arm) + cross(spin, cross(spin, arm)) - readings.gravity


def _angular_acceleration(readings: Readings, own: Moving, _: Moving) -> Array:
    return readings.constant(ZERO) if own.body is None else readings.state.bodies.acceleration[..., own.body, 3:]


def _velocimeter(readings: Readings, site: str) -> Array:
    frame = readings.frame("site", site)
    return frame.inward(frame.linear_velocity)


def _magnetometer(readings: Readings, site: str, field: Any = (0, -0.5, 0)) -> Array:
    return readings.frame("site", site).inward(readings.constant(field))


def _inside(readings: Readings, site: str, objtype: str, objname: str | None, objpos: Any = ZERO) -> Array:
    return readings.in_zone(site, readings.frame(objtype, objname, objpos).position[..., None, :])


def _projection(
    readings: Readings,
    site: str,
    focal: Any,
    resolution: Any,
    refname: str | None = None,
    refpos: Any = ZERO,
    refquat: Any = IDENTITY,
) -> Array:
    """In pixels. The camera is a frame on the body `refname`, and looks along its -Z."""
    camera = readings.frame("xbody", refname, refpos, refquat)
    seen = camera.inward(readings.sites[site].position - camera.position)
    depth = jnp.where(jnp.abs(seen[..., 2:]) < 1e-15, 1e-15, seen[..., 2:])
    return readings.constant(np.multiply(focal, (-1, 1))) * seen[..., :2] / depth + readings.constant(resolution) / 2


KINDS = {
    "accelerometer": Kind(lambda readings, site: readings.sites[site].accelerometer),
    "gyro": Kind(lambda readings, site: readings.sites[site].gyro),
    "velocimeter": Kind(_velocimeter),
    "magnetometer": Kind(_magnetometer),
    "framepos": Kind(_relative(lambda _, own, other: other.inward(own.position - other.position))),
    "framequat": Kind(_relative(lambda _, own, other: multiply(conjugate(other.rotation), own.rotation)), cutoff=""),
    "framexaxis": _axis(0),
    "frameyaxis": _axis(1),
    "framezaxis": _axis(2),
    "framelinvel": Kind(_relative(_linear_velocity)),
    "frameangvel": Kind(_relative(lambda _, own, other: other.inward(own.angular_velocity - other.angular_velocity))),
    "framelinacc": Kind(_relative(_linear_acceleration), needs_acceleration=True),
    "frameangacc": Kind(_relative(_angular_acceleration), needs_acceleration=True),
    "insidesite": Kind(_inside),
    "camprojection": Kind(_projection),
    "clock": Kind(lambda readings: readings.state.world.steps * (readings.h * readings.topology.substeps)),
    "user": Kind(lambda readings, dim: readings.constant(np.zeros(dim))),  # It only keeps a place in `sensordata`.
}
