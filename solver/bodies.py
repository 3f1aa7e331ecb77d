"""The bodies within one step: where they are, their inertia, the forces on them, and their motion."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._schema import DYNAMIC, STATIC
from jointwise.fuse import Table, each, when
from jointwise.spatial import (
    Frame,
    Pose,
    advance,
    axes_of,
    cross,
    dot,
    from_rotation_vector,
    joined,
    matmul,
    matvec,
    norm,
    outer,
    point_velocity,
    ratio,
    skew,
    solve_3x3,
    trace,
    vecmat,
)

from .fluid import Fluid

MOST_TURN = 1.5  # rad a step. A dynamic body's spin is capped there.
_CALMING = 0.1  # The part of the momentum of added inertia that is lost in each step.


class Gait(NamedTuple):
    """What the solver must know of a body's character."""

    walking: Array  # It is active: upright, frictionless, and with its own gravity.
    firm: Array  # Other characters cannot push it.
    reach: Array  # It looks for contacts this much further, for stairs.


class Bodies:
    """`table` is that of `BodyArrays`. The row after the last body is the world."""

    def __init__(self, table: Table, count: int, h: Array, gait: Table[Gait] | None, fluid: Fluid | None) -> None:
        self.table, self.count, self.h, self.gait, self._fluid = table, count, h, gait, fluid
        vector, six, flag = Table.field(3), Table.field(6), Table.field(dtype=bool)
        pose, tensor = Pose(vector, Table.field(4)), Table.field(3, 3, symmetric=True)
        self.frames = Table.empty(count + 1, Frame(pose, vector, six, flag))
        self.enabled = Table.empty(count + 1, flag)
        self.spatial_inertia = Table.empty(count + 1, Table.field(6, 6, symmetric=True))
        self.velocity_change = Table.empty(count + 1, six)  # The change of twist that the velocity pass gave.
        self.ahead = Table.empty(count + 1, pose)
        self.inertia = Table.empty(count, tensor)
        self._tension = Table.zeros(count + 1, tensor)
        self._stiffened = Table.empty(count, tensor)
        self.gyroscopic = Table.empty(count, vector)
        self._center_ahead, self._rounding_ahead = Table.empty(count, vector), Table.empty(count, vector)

    def each_movable(self, body: Callable[[Array], None]) -> None:
        each(self.count, lambda b: when(self.frames.movable[b], lambda: body(b)), parallel=True)

    def place(self) -> None:
        def place_body(b: Array) -> None:
            body = self.table[b]
            axes, enabled = axes_of(body.rotation), body.enabled
            movable, moving = enabled & (body.type == DYNAMIC), enabled & (body.type != STATIC)
            center = jnp.where(movable, vecmat(body.center_of_mass, axes), 0)
            spin = body.angular_velocity
            twist = jnp.where(moving, joined(body.linear_velocity + cross(spin, center), spin), 0)
            self.frames[b] = Frame(Pose(body.position, body.rotation), center, twist, movable)
            self.enabled[b], self.inertia[b] = enabled, matmul(axes.T, matmul(body.inertia, axes))

        each(self.count, place_body, parallel=True)
        zeros, world = jnp.zeros(6, self.h.dtype), self.count
        pose = Pose(zeros[:3], jnp.array([1, 0, 0, 0], zeros.dtype))
        self.frames[world] = Frame(pose, zeros[:3], zeros, jnp.bool(False))
        self.ahead[world], self.enabled[world] = pose, True

    def add_tension(self, b: Array, force: Array, arm: Array) -> None:
        """Note a joint's load. A pulled arm acts as a spring of stiffness |force| |arm| against turning."""
        self._tension.add(b, _turning_stiffness(force, arm))

    def set_inertia(self, b: Array) -> None:
        """Set a body's inertia. Where the joints' tension would make it flutter, it gets enough more to stop that.

        This is geometric stiffness (Tournier et al., 2015), used only where it exceeds the body's inertia.
        """
        inertia = self._stiffened[b] = _stiffened(self.inertia[b], self.h * self.h * self._tension[b])
        self.spatial_inertia[b] = _spatial(self.table.mass[b], inertia)
        if self._fluid:
            self.spatial_inertia.add(b, self._fluid.set_resistance(b, self.table[b], self.frames.twist[b]), alone=True)

    def momentum(self, b: Array, twist: Array) -> Array:
        own = joined(self.table.mass[b] * twist[:3], matvec(self._stiffened[b], twist[3:]))
        return own + matvec(self._fluid.resistance[b], twist) if self._fluid else own

    def external_impulse(self, b: Array, gravity: Array) -> Array:
        """With a first estimate of the gyroscopic impulse."""
        body, twist, h = self.table[b], self.frames.twist[b], self.h

        def lost(rate: Array) -> Array:
            decay = h * rate * (1 + h * rate / 2)
            return decay / (1 + decay)

        gravity = gravity if self.gait is None else jnp.where(self.gait.walking[b], 0, gravity)
        linear = body.mass * (h * body.gravity_scale * gravity - lost(body.linear_damping) * twist[:3])
        angular = -lost(body.angular_damping) * matvec(self.inertia[b], twist[3:])
        angular -= _CALMING * matvec(self._stiffened[b] - self.inertia[b], twist[3:])
        gyroscopic = self.gyroscopic[b] = _gyroscopic_step(self.inertia[b], twist[3:], jnp.zeros_like(angular), h)
        angular += gyroscopic
        impulse = joined(linear + h * body.force, angular + h * body.torque)
        return impulse + self._fluid.impulse(b, twist) if self._fluid else impulse

    def gyroscopic_impulse(self, b: Array, change: Array) -> Array:
        """What to add to the gyroscopic impulse so far, given the change of twist that came with it."""
        added = _gyroscopic_step(self.inertia[b], self.frames.twist[b][3:] + change[3:] / 2, self.gyroscopic[b], self.h)
        self.gyroscopic.add(b, added, alone=True)
        return added

    def is_stiffened(self, b: Array) -> Array:
        return trace(self._stiffened[b]) > trace(self.inertia[b])

    def store_velocities(self, change: Table) -> None:
        self.each_movable(lambda b: self.velocity_change.__setitem__(b, change[b]))

    def look_ahead(self, change: Table, poses_only: bool = False) -> None:
        """Find the poses that the twists with this change lead to, and else also what `integrate` needs."""

        def move(b: Array) -> None:
            frame = self.frames[b]
            linear, angular = jnp.split(self.h * (frame.twist + change[b]), 2)

            def turn_far(_: Array) -> Array:
                return from_rotation_vector(angular * jnp.where(frame.movable, ratio(MOST_TURN, norm(angular)), 1))

            turn = when(dot(angular, angular) > MOST_TURN**2, turn_far, from_rotation_vector(angular, MOST_TURN))
            self.ahead[b], *rest = advance(frame.pose, frame.center, linear, turn, self.table.rounding[b])
            if not poses_only:
                self._center_ahead[b], self._rounding_ahead[b] = rest

        each(self.count, move, parallel=True)

    def integrate(self) -> None:
        """Take the poses ahead, and the twists of the velocity pass."""

        def move(b: Array) -> None:
            (position, rotation), frame = self.ahead[b], self.frames[b]
            # A kinematic body that does not turn keeps its rotation's bits, and still has a derivative.
            unturned = lax.stop_gradient(frame.pose.rotation) + (rotation - lax.stop_gradient(rotation))
            self.table.position[b] = position
            self.table.rotation[b] = jnp.where(frame.movable | (frame.twist[3:] != 0).any(), rotation, unturned)
            self.table.rounding[b] = self._rounding_ahead[b]

        def keep(b: Array) -> None:
            twist = self._capped(self.frames.twist[b] + self.velocity_change[b])
            self.table.linear_velocity[b] = point_velocity(twist, -self._center_ahead[b])
            self.table.angular_velocity[b] = twist[3:]

        each(
            self.count, lambda b: when(self.enabled[b] & (self.table.type[b] != STATIC), lambda: move(b)), parallel=True
        )
        self.each_movable(keep)

    def _capped(self, twist: Array) -> Array:
        too_fast = self.h * self.h * dot(twist[3:], twist[3:]) > MOST_TURN**2
        return joined(twist[:3], when(too_fast, lambda spin: spin * ratio(MOST_TURN, self.h * norm(spin)), twist[3:]))


@jax.jit
def _turning_stiffness(force: Array, arm: Array) -> Array:
    square = dot(arm, arm)
    return (square * np.eye(3, dtype=arm.dtype) - outer(arm, arm)) * ratio(norm(force), norm(arm))


@jax.jit
def _stiffened(inertia: Array, needed: Array) -> Array:
    inverse = ratio(1, jnp.maximum(trace(needed), 1e-7 * trace(inertia)))  # Less would only make derivatives huge.
    present = dot(inertia.ravel(), needed.ravel() * inverse)
    return inertia + needed * jnp.maximum(1 - 2 * present * inverse, 0)


@jax.jit
def _spatial(mass: Array, inertia: Array) -> Array:
    zero = jnp.zeros_like(inertia)
    return jnp.block([[mass * np.eye(3, dtype=inertia.dtype), zero], [zero, inertia]])


@jax.jit
def _gyroscopic_step(inertia: Array, middle: Array, so_far: Array, h: Array) -> Array:
    """Improve the implicit-midpoint impulse h L x ω, with L = I ω at the `middle` spin as now estimated.

    The change of spin e solves (I - h/2 [L]x) e = h L x ω - so_far. For a free body each such step keeps the
    energy exactly, whatever the estimate, because the impulse is at right angles to the new middle spin.
    """
    momentum = matvec(inertia, middle)
    return matvec(inertia, solve_3x3(inertia - skew(momentum * (h / 2)), h * cross(momentum, middle) - so_far))
