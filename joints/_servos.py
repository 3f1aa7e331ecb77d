"""The kinds of actuator whose force is linear: a plain force, two servos, and MuJoCo's affine gain and bias."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array


class Output(NamedTuple):
    """A kind of actuator is a function `(actuator, drive, length, velocity)` that gives this.

    `actuator` is its row of `ActuatorArrays`. `drive` is its clamped control, or its activation if it has dynamics.
    """

    force: Array
    stiffness: Array | float = 0.0  # How fast the force falls with the length, and with the velocity. What is given
    damping: Array | float = 0.0  # here is solved implicitly where it is above 0, so any amount is stable.


def plain_force(actuator: Any, drive: Array, length: Array, velocity: Array) -> Output:
    return Output(actuator.gain * drive + actuator.bias)


def position_servo(actuator: Any, drive: Array, length: Array, velocity: Array) -> Output:
    kp, kd = actuator.kp, actuator.kd
    return Output(
        actuator.gain * (drive * kp) + actuator.bias - kp * length - kd * velocity, *jnp.maximum(jnp.stack([kp, kd]), 0)
    )


def velocity_servo(actuator: Any, drive: Array, length: Array, velocity: Array) -> Output:
    kd = actuator.kd
    return Output(actuator.gain * (drive * kd) + actuator.bias - kd * velocity, damping=jnp.maximum(kd, 0))


def affine(actuator: Any, drive: Array, length: Array, velocity: Array) -> Output:
    """The `parameters` are a gain and a bias, each as a constant and its slopes by length and by velocity."""
    terms = actuator.gain * drive * actuator.parameters[:3] + actuator.parameters[3:6]
    force = terms[0] + terms[1] * length + terms[2] * velocity + actuator.bias
    return Output(force, jnp.maximum(-terms[1], 0), jnp.maximum(-terms[2], 0))
