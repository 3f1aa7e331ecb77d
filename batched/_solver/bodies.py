"""The bodies within one step: where they are, their inertia, the forces on them, and their motion."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._schema import DYNAMIC, STATIC
from jointwise._tuning import FLUTTER_MEMORY, MOST_TURN, TENSION_DAMPING
from jointwise.fuse import Table, each, when
from jointwise.spatial import (
    Frame,
    Pose,
    advance,
    axes_of,
    cross,
    differential,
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
    symmetric,
    trace,
    vecmat,
)

from .fluid import Fluid


class Gait(NamedTuple):
    """What the solver must know of a body's character."""

    walking: Array  # It is active: upright, frictionless, and with its own gravity.
    firm: Array  # Other characters cannot push it.
    reach: Array  # It looks for contacts this much further, for stairs.


def world_frame(like: Array) -> Frame:
    zeros = jnp.zeros(6, like.dtype)
    return Frame(Pose(zeros[:3], jnp.array([1, 0, 0, 0], zeros.dtype)), zeros[:3], zeros, jnp.bool(False))


class PlacedBodies:
    """`table` is that of `BodyArrays`. The row after the last body is the world."""

    def __init__(self, table: Table, count: int, h: Array, gait: Table[Gait] | None = None) -> None:
        self.table, self.count, self.h, self.gait = table, count, h, gait
        vector, flag = Table.field(3), Table.field(dtype=bool)
        self.frames = Table.empty(count + 1, Frame(Pose(vector, Table.field(4)), vector, Table.field(6), flag))
        self.enabled = Table.empty(count + 1, flag)
        self.inertia = Table.empty(count, Table.field(3, 3, symmetric=True))

    def place(self, bodies: np.ndarray | None = None) -> None:
        """These bodies, or all, and the world."""

        def place_body(b: Array) -> None:
            body = self.table[b]
            self.frames[b] = self.frame_of(
                b, body.enabled & (body.type == DYNAMIC), body.enabled & (body.type != STATIC)
            )
            self.enabled[b], self.inertia[b] = body.enabled, self.inertia_at(b, body.rotation)

        each(self.count if bodies is None else bodies, place_body, parallel=True)
        self.frames[self.count], self.enabled[self.count] = world_frame(self.h), True

    def frame_of(self, b: Array, movable: Any, moving: Any) -> Frame:
        body = self.table[b]
        center, spin = jnp.where(movable, vecmat(body.center_of_mass, axes_of(body.rotation)), 0), body.angular_velocity
        twist = jnp.where(moving, joined(body.linear_velocity + cross(spin, center), spin), 0)
        return Frame(Pose(body.position, body.rotation), center, twist, movable)

    def inertia_at(self, b: Array, rotation: Array) -> Array:
        """In world axes. Only its lower triangle is worked out."""
        axes = axes_of(rotation)
        return symmetric(matmul(axes.T, matmul(self.table.inertia[b], axes)))

    def moved(self, b: Array, twist: Array) -> tuple[Pose, Array, Array]:
        """What `advance` gives for a step at this twist."""
        frame, (linear, angular) = self.frames[b], jnp.split(self.h * twist, 2)

        def turn_far(_: Array) -> Array:
            return from_rotation_vector(angular * jnp.where(frame.movable, ratio(MOST_TURN, norm(angular)), 1))

        turn = when(dot(angular, angular) > MOST_TURN**2, turn_far, from_rotation_vector(angular, MOST_TURN))
        return advance(frame.pose, frame.center, linear, turn, self.table.rounding[b])

    def store_pose(self, b: Array, pose: Pose, rounding: Array) -> None:
        frame = self.frames[b]
        # A kinematic body that does not turn keeps its rotation's bits, and still has a derivative.
        unturned = lax.stop_gradient(frame.pose.rotation) + differential(pose.rotation)
        self.table.position[b], self.table.rounding[b] = pose.position, rounding
        self.table.rotation[b] = jnp.where(frame.movable | (frame.twist[3:] != 0).any(), pose.rotation, unturned)

    def inverse_mass(self, b: Array) -> Array:
        return jnp.where(self.frames.movable[b], ratio(1, self.table.mass[b]), 0)

    def is_moving(self, b: Array) -> Array:
        return self.enabled[b] & (self.table.type[b] != STATIC)

    def applied_impulse(
        self, b: Array, twist: Array, inertia: Array, gravity: Array, added: Array | None = None
    ) -> Array:
        """Of gravity, damping and the user's forces, with the momentum of any `added` twist."""
        body, h = self.table[b], self.h

        def lost(rate: Array) -> Array:
            decay = h * rate * (1 + h * rate / 2)
            return decay / (1 + decay)

        gravity = gravity if self.gait is None else jnp.where(self.gait.walking[b], 0, gravity)
        change = joined(
            h * body.gravity_scale * gravity - lost(body.linear_damping) * twist[:3],
            -lost(body.angular_damping) * twist[3:],
        )
        linear, angular = jnp.split(change if added is None else change + added, 2)
        return joined(body.mass * linear + h * body.force, matvec(inertia, angular) + h * body.torque)


class Bodies(PlacedBodies):
    """In maximal coordinates, each with its own inertia and motion."""

    def __init__(self, table: Table, count: int, h: Array, gait: Table[Gait] | None, fluid: Fluid | None) -> None:
        super().__init__(table, count, h, gait)
        self._fluid, vector, tensor = fluid, Table.field(3), Table.field(3, 3, symmetric=True)
        self.spatial_inertia = Table.empty(count + 1, Table.field(6, 6, symmetric=True))
        self.velocity_change = Table.empty(count + 1, Table.field(6))  # Of the twist, by the velocity pass.
        self.ahead = Table.empty(count + 1, Pose(vector, Table.field(4)))
        self._tension = Table.zeros(count + 1, tensor)
        self._stiffened = Table.empty(count, tensor)
        self.gyroscopic = Table.empty(count, vector)
        self._center_ahead, self._rounding_ahead = Table.empty(count, vector), Table.empty(count, vector)

    def each_movable(self, body: Callable[[Array], None]) -> None:
        each(self.count, lambda b: when(self.frames.movable[b], lambda: body(b)), parallel=True)

    def place(self, bodies: np.ndarray | None = None) -> None:
        super().place(bodies)
        self.ahead[self.count] = self.frames.pose[self.count]

    def add_tension(self, b: Array, force: Array, arm: Array) -> None:
        """Note a joint's load. A pulled arm acts as a spring of stiffness |force| |arm| against turning."""
        self._tension.add(b, _turning_stiffness(force, arm))

    def set_inertia(self, b: Array) -> None:
        """Set a body's inertia. Where the joints' tension would make it flutter, it gets enough more to stop that.

        This is geometric stiffness (Tournier et al., 2015), used only where it exceeds the body's inertia.
        """
        inertia = self._stiffened[b] = _stiffened(self.inertia[b], self.h * self.h * self._tension[b])
        self.spatial_inertia[b] = spatial_inertia(self.table.mass[b], inertia)
        if self._fluid:
            self.spatial_inertia.add(b, self._fluid.set_resistance(b, self.table[b], self.frames.twist[b]))

    def momentum(self, b: Array, twist: Array) -> Array:
        own = joined(self.table.mass[b] * twist[:3], matvec(self._stiffened[b], twist[3:]))
        return own + matvec(self._fluid.resistance[b], twist) if self._fluid else own

    def external_impulse(self, b: Array, gravity: Array) -> Array:
        """With a first estimate of the gyroscopic impulse."""
        twist, inertia = self.frames.twist[b], self.inertia[b]
        gyroscopic = self.gyroscopic[b] = _gyroscopic_step(inertia, twist[3:], jnp.zeros_like(gravity), self.h)
        angular = gyroscopic - self._stiffness_impulse(b, jnp.zeros_like(gravity))
        impulse = self.applied_impulse(b, twist, inertia, gravity) + jnp.pad(angular, (3, 0))
        return impulse + self._fluid.impulse(b, twist) if self._fluid else impulse

    def inertial_impulse(self, b: Array) -> Array:
        """The angular impulse of the gyroscopic term and of geometric stiffness, over the velocity pass."""
        return self.gyroscopic[b] - self._stiffness_impulse(b, self.velocity_change[b][3:])

    def gyroscopic_impulse(self, b: Array, change: Array) -> Array:
        """What to add to the gyroscopic impulse so far, given the change of twist that came with it."""
        added = _gyroscopic_step(self.inertia[b], self.frames.twist[b][3:] + change[3:] / 2, self.gyroscopic[b], self.h)
        self.gyroscopic.add(b, added)
        return added

    def is_stiffened(self, b: Array) -> Array:
        return trace(self._stiffened[b]) > trace(self.inertia[b])

    def store_velocities(self, change: Table) -> None:
        self.each_movable(lambda b: self.velocity_change.__setitem__(b, change[b]))

    def look_ahead(self, change: Table, poses_only: bool = False) -> None:
        """Find the poses that the twists with this change lead to, and else also what `integrate` needs."""

        def move(b: Array) -> None:
            self.ahead[b], *rest = self.moved(b, self.frames.twist[b] + change[b])
            if not poses_only:
                self._center_ahead[b], self._rounding_ahead[b] = rest

        each(self.count, move, parallel=True)

    def integrate(self) -> None:
        """Take the poses ahead, and the twists of the velocity pass."""

        def move(b: Array) -> None:
            self.store_pose(b, self.ahead[b], self._rounding_ahead[b])

        def keep(b: Array) -> None:
            twist = self.frames.twist[b] + self.velocity_change[b]
            self.table.linear_velocity[b] = point_velocity(twist, -self._center_ahead[b])
            self.table.angular_velocity[b] = twist[3:]
            if "flutter" in self.table:
                self.table.flutter[b] = FLUTTER_MEMORY * self.table.flutter[b] + self.velocity_change[b][3:]

        each(self.count, lambda b: when(self.is_moving(b), lambda: move(b)), parallel=True)
        self.each_movable(keep)

    def _stiffness_impulse(self, b: Array, change: Array) -> Array:
        flutter = self.table.flutter[b] if "flutter" in self.table else 0
        return matvec(self._stiffened[b] - self.inertia[b], change + TENSION_DAMPING * flutter)


def is_off_center(mass: Array, inertia: Array, arm: Array) -> Array:
    """Whether an anchor is well off a body's centre, unlike that of a rotor or a gimbal."""
    return 10 * mass * dot(arm, arm) > trace(inertia)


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
def spatial_inertia(mass: Array, inertia: Array) -> Array:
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
