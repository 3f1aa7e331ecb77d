"""Controls that reach their actuators late."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each

from ._transmissions import Transmissions

INTERPOLATIONS = ("hold", "linear", "cubic")
_HOLD, _LINEAR, _CUBIC = range(3)
_ROUNDING = 1e-3  # Of a step. A delay that is this near a whole number of steps is that number.


def delay_controls(transmissions: Transmissions, actuators: Table, h: Array) -> None:
    """Once in each physics step. `history` has the earlier steps' controls, newest first."""
    own, ages = Table.constant(transmissions), np.arange(transmissions.samples.max())

    def delay(i: Array) -> None:
        actuator, oldest = actuators[i], own.samples[i] - 1
        age = jnp.clip(actuator.delay / h - 1, 0, oldest)
        older = jnp.ceil(age - _ROUNDING)
        first, start, end, last = (jnp.where(ages == older - n, actuator.history, 0).sum() for n in range(-1, 3))
        x, rise = jnp.where(own.interpolation[i] == _HOLD, 0, jnp.maximum(older - age, 0)), end - start
        # A Catmull-Rom spline, which is flat at both ends of the history.
        leaving, arriving = jnp.where(older < oldest, (end - first) / 2, 0), jnp.where(older > 1, (last - start) / 2, 0)
        bend = jnp.where(own.interpolation[i] == _CUBIC, (1 - x) * (leaving - rise) - x * (arriving - rise), 0)
        is_late = (actuator.delay > 0) & (oldest >= 0)
        actuators.delayed_control[i] = jnp.where(is_late, start + x * (rise + (1 - x) * bend), actuator.control)
        actuators.history[i] = jnp.concatenate([actuator.control[None], actuator.history[:-1]])

    each(len(actuators), delay, parallel=True)
