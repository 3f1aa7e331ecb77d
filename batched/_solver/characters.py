"""Characters: dynamic bodies that stay upright, and whose velocity follows their inputs.

The solver still stops them at walls and lets them push and be pushed. What it does to their velocity feeds back into
their speeds, so they push with no more than their mass times their acceleration.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import DYNAMIC, CharacterArrays
from jointwise._tuning import KICK_SPEED
from jointwise.fuse import Table, each, when
from jointwise.spatial import cosine_and_sine, direction, matvec, norm, ratio, vecmat

from .bodies import Gait

_MEMORY = [name for name, field in CharacterArrays.fields.items() if not field.is_property]


class Characters:
    """`table` is that of `CharacterArrays`."""

    def __init__(self, numbers: np.ndarray, table: Table, bodies: Table, h: Array) -> None:
        self.body_of, self.table, self.bodies, self.h = Table.constant(numbers), table, bodies, h
        flag = Table.field(dtype=bool)
        self.gait = Table.zeros(len(bodies) + 1, Gait(flag, flag, Table.field()))
        self.grounded = Table.zeros(len(numbers), flag)  # It began this step on a floor, and is not leaving it.
        self._heading = Table.empty(len(numbers), Table.field(2, 2))

    def each_active(self, body: Callable[[Array, Array], None]) -> None:
        def if_active(c: Array) -> None:
            b = self.body_of[c]
            when(self.gait.walking[b], lambda: body(c, b))

        each(len(self.body_of), if_active)

    def drive(self) -> None:
        """Set the bodies' velocities for this step, as if there were nothing under them."""

        def start(c: Array) -> None:
            b, own = self.body_of[c], self.table[c]
            active = own.enabled & self.bodies.enabled[b] & (self.bodies.type[b] == DYNAMIC)
            self.gait[b] = Gait(active, active & ~own.can_be_pushed, jnp.where(active, own.max_stair_height, 0))

            def forget() -> None:
                for name in _MEMORY:
                    getattr(self.table, name)[c] = 0

            when(~active, forget)

        each(len(self.body_of), start)
        self.each_active(self._drive)

    def finish(self) -> None:
        """Take in what the solver did."""

        def finish_one(c: Array, b: Array) -> None:
            own, velocity = self.table[c], self.bodies.linear_velocity[b]
            actual = matvec(self._heading[c], (velocity - own.carried)[:2])
            self.table.speeds[c] = jnp.where(own.climbing, own.speeds, actual)  # A stair only holds it up.
            self.table.last_velocity[c] = velocity
            self.table.jumping[c] = own.jumping & ~own.on_floor & (velocity[2] > own.carried[2])
            self.table.yaw.add(c, self.h * own.turn_rate)

        self.each_active(finish_one)

    def _drive(self, c: Array, b: Array) -> None:
        own, table, bodies, h = self.table[c], self.table, self.bodies, self.h
        rotation = direction(bodies.rotation[b] * np.array([1, 0, 0, 1], h.dtype), np.array([1, 0, 0, 0], h.dtype))[0]
        w, _, _, z = rotation
        cosine, sine = jnp.where(
            own.heading_follows_yaw, jnp.stack([w * w - z * z, 2 * w * z]), cosine_and_sine(own.yaw)
        )
        heading = self._heading[c] = jnp.stack([jnp.stack([cosine, sine]), jnp.stack([-sine, cosine])])
        kick = bodies.linear_velocity[b] - own.last_velocity
        speeds = own.speeds + matvec(heading, kick[:2])
        speeds = table.speeds[c] = jnp.where(own.sliding, speeds, _steered(own, speeds, h))

        leaps = own.on_floor & own.jump & ~own.jump_used
        grounded = self.grounded[c] = own.on_floor & ~leaps & (kick[2] < KICK_SPEED)
        held_steps = jnp.maximum(jnp.round(own.jump_sustain_time / h), 1)
        sustained = own.jumping & own.jump & (own.sustain_steps > 0)
        gravity, floor = own.gravity, own.carried[2]
        vertical = jnp.where(grounded, floor, bodies.linear_velocity[b][2])
        vertical = jnp.where(sustained, vertical, jnp.maximum(vertical - h * gravity, -own.max_falling_speed))
        rising = jnp.where(own.climbing, floor, jnp.maximum(own.last_velocity[2], floor))
        vertical = jnp.where(leaps, rising + _jump_speed(own.jump_height, gravity, h * (held_steps - 0.5)), vertical)

        table.sustain_steps[c] = jnp.where(leaps, held_steps - 1, jnp.where(sustained, own.sustain_steps - 1, 0))
        table.jumping[c], table.jump_used[c] = own.jumping | leaps, own.jump & (own.jump_used | leaps)
        table.on_floor[c], table.turn_rate[c] = False, jnp.where(grounded, own.turn_rate, 0)
        bodies.rotation[b], bodies.angular_velocity[b] = rotation, jnp.pad(table.turn_rate[c][None], (2, 0))
        bodies.linear_velocity[b] = jnp.append(own.carried[:2] + vecmat(speeds, heading), vertical)


@jax.jit
def _steered(own: CharacterArrays, speeds: Array, h: Array) -> Array:
    """Forward and sideways speed, a step nearer to the inputs times their tops, and inside the tops' ellipse."""

    def both(pattern: str) -> Array:
        return jnp.stack([own[pattern.format(axis)] for axis in ("forward", "sideways")])

    tops, gain, loss = both("max_{}_speed"), both("{}_acceleration"), both("{}_deceleration")
    inputs = jnp.clip(both("{}"), -1, 1)
    target = tops * inputs / jnp.maximum(norm(inputs), 1)
    rate = jnp.where(
        speeds * target < 0, jnp.maximum(gain, loss), jnp.where(jnp.abs(target) > jnp.abs(speeds), gain, loss)
    )
    new = jnp.clip(target, speeds - h * rate, speeds + h * rate)
    # A kick may take it outside the ellipse, but its own inputs may not.
    size, allowed = norm(ratio(new, tops)), jnp.maximum(norm(ratio(speeds, tops)), 1)
    return new * (allowed / jnp.maximum(size, allowed))


@jax.jit
def _jump_speed(height: Array, gravity: Array, held: Array) -> Array:
    """The speed v for which height = v held + v² / 2g."""
    pull = gravity * held
    return norm(jnp.stack([pull, jnp.sqrt(jnp.maximum(2 * gravity * height, 1e-30))])) - pull
