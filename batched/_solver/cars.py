"""Cars: one chassis on four sprung wheels, which are rays.

Each wheel is three rows, solved against the chassis's response before the contacts are: a spring that ends in a hard
stop, and two of friction that share a circle. Traction control and anti-lock brakes keep every tyre from spinning, so
the wheels and the engine need no state of their own. A car that stands on a movable body is solved again in each sweep,
against that body's response too.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import CarArrays
from jointwise._tuning import FRICTION_USED, MOST_STOP_SPEED, SETTLED_SPEED, SHIFT, STOP_RECOVERY, STOPPED, WHEEL_SWEEPS
from jointwise.fuse import Table, each, when
from jointwise.joints import Trees
from jointwise.spatial import (
    Frame,
    axes_of,
    cosine_and_sine,
    cross,
    direction,
    dot,
    joined,
    matvec,
    norm,
    point_velocity,
    ratio,
    vecmat,
    wrench_at,
)

from .bounds import Bounds
from .layout import Layout
from .materials import mixed
from .rays import Targets

WHEELS = np.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])  # Front or back, then left or right.
_UP = np.array([0, 0, 1], np.float32)


class _Wheel(NamedTuple):
    """Its rows are along the ground's normal, the way it rolls, and across that."""

    touches: Array
    ground: Array
    arm: Array
    ground_arm: Array
    axes: Array
    wrenches: Array  # (3, 6): on the chassis, for a unit impulse in each row.
    on_ground: Array  # (3, 6): the same, on the ground.
    velocity: Array  # Of each row at the start of the step.
    spring: Array  # Its impulse if the wheel did not move, and what each unit of speed takes from that.
    least_speed: Array
    friction: Array


class _Drive(NamedTuple):
    pedal: Array
    braking: Array
    target: Array  # The speed that the wheels that drive or brake are to reach.
    most: Array  # The most impulse for each of them.


class Cars:
    """`table` is that of `CarArrays`."""

    def __init__(self, layout: Layout, data: Table, bounds: Table[Bounds], trees: Trees, h: Array) -> None:
        self.layout, self.data, self.table, self.bounds, self.trees, self.h = layout, data, data.cars, bounds, trees, h
        self.body_of, self.corners = Table.constant(layout.cars), Table.constant(WHEELS)
        vector, real = Table.field(3), Table.field()
        flag, index, axes = Table.field(dtype=bool), Table.field(dtype=int), Table.field(3, 3)
        count, wrenches = len(layout.cars), Table.field(3, 6)
        self.wheels = Table.empty(
            (count, 4),
            _Wheel(flag, index, vector, vector, axes, wrenches, wrenches, vector, Table.field(2), real, real),
        )
        self._drives = Table.empty(count, _Drive(real, flag, real, real))
        self._is_active, self._moves_ground = Table.empty(count, flag), Table.zeros(count, flag)

    def drive(self) -> None:
        """The trees' twists must be up to date."""
        targets = Targets(self.layout, self.data)

        def if_active(c: Array) -> None:
            b = self.body_of[c]
            active = self._is_active[c] = self.table.enabled[c] & self.trees.frames.movable[b]
            self.table.wheel_impulses[c] = jnp.where(active, self.table.wheel_impulses[c], 0)
            when(active, lambda: self._drive(c, b, targets))

        each(len(self.body_of), if_active)

    def solve(self, number: Array, unsettled: Table) -> None:
        """One sweep over the wheels of the cars that stand on something movable."""
        trees = self.trees

        def solve_wheel(c: Array, i: Array) -> None:
            wheel, old = self.wheels[c, i], self.table.wheel_impulses[c, i]
            trees.outward_pass()
            ends, wrenches = (self.body_of[c], wheel.ground), (wheel.wrenches, wheel.on_ground)
            answers = jnp.concatenate(
                [matvec(trees.response[b], own) for b, own in zip(ends, wrenches, strict=True)], 1
            )
            change = jnp.concatenate([trees.change[b] for b in ends])
            moved = self._solve_wheel(c, i, jnp.concatenate(wrenches, 1), answers, change) - change
            unsettled.add((), norm(moved) > SETTLED_SPEED)
            self._apply(c, i, self.table.wheel_impulses[c, i] - old)
            trees.inward_pass()

        def solve_car(c: Array) -> None:
            each(4, lambda i: self._if_touching(c, _in_turn(number, i), solve_wheel))

        each(len(self.body_of), lambda c: when(self._moves_ground[c], lambda: solve_car(c), rare=True))

    def record(self) -> None:
        table = self.table

        def record_wheel(c: Array, i: Array) -> None:
            wheel, impulses = self.wheels[c, i], table.wheel_impulses[c, i]
            table.on_floor.add(c, (impulses[0] > 0) | (table.suspension_lengths[c, i] < _lengths(table[c])[1]))
            table.wheel_grounds[c, i], table.wheel_arms[c, i] = wheel.ground, wheel.arm
            table.wheel_loads[c, i] = vecmat(impulses, wheel.axes) / self.h

        def record_car(c: Array) -> None:
            table.on_floor[c], table.wheel_loads[c] = False, 0
            when(self._is_active[c], lambda: each(4, lambda i: self._if_touching(c, i, record_wheel)))

        each(len(self.body_of), record_car)

    def _if_touching(self, c: Array, i: Array, body: Callable[[Array, Array], None]) -> None:
        when(self.wheels.touches[c, i], lambda: body(c, i))

    def _apply(self, c: Array, i: Array, impulses: Array) -> None:
        wheel = self.wheels[c, i]
        self.trees.apply_impulse(self.body_of[c], vecmat(impulses, wheel.wrenches))
        self.trees.apply_impulse(wheel.ground, vecmat(impulses, wheel.on_ground))

    def _solve_wheel(self, c: Array, i: Array, wrenches: Array, answers: Array, change: Array) -> Array:
        """`answers` are the changes of twist for the `wrenches`. Returns the new `change`."""
        own, front, impulses = self.table[c], self.corners[i][0] > 0, self.table.wheel_impulses
        driven = jnp.where(front, own.front_wheel_drive, own.back_wheel_drive)
        locking = jnp.where(own.hand_brake & ~front, self.h * own.hand_brake_torque / own.wheel_radius, 0)
        wheel = self.wheels[c, i]._replace(wrenches=wrenches)
        impulses[c, i], change = _solve_rows(wheel, self._drives[c], driven, locking, answers, impulses[c, i], change)
        return change

    def _drive(self, c: Array, b: Array, targets: Targets) -> None:
        table, trees, wheels, h = self.table, self.trees, self.wheels, self.h
        table.steering_angle[c] = _steered(table[c], h)
        each(4, lambda i: self._probe(c, b, i, targets))
        own, response, frame = table[c], trees.response[b], trees.frames[b]
        forward, _, up = axes_of(frame.pose.rotation)

        def add_speed(i: Array, sums: Array) -> Array:
            ground = point_velocity(trees.frames.twist[wheels.ground[c, i]], wheels.ground_arm[c, i])
            return sums + jnp.where(wheels.touches[c, i], jnp.stack([dot(ground, forward), 1]), 0)

        ground_speed, touching = each(4, add_speed, jnp.zeros(2, h.dtype))
        speed = dot(frame.twist[:3], forward) - ratio(ground_speed, touching)
        self._drives[c], table.gear[c], table.engine_speed[c] = _drivetrain(own, speed, self.data.bodies.mass[b], h)
        tilt_axis, tilt_speed = _tilt_row(up, forward, own.max_tilt, h)

        def warm(i: Array, change: Array) -> Array:
            return change + matvec(response, vecmat(table.wheel_impulses[c, i], wheels.wrenches[c, i]))

        def solve_wheel(i: Array, change: Array) -> Array:
            wrenches = wheels.wrenches[c, i]
            solve = partial(self._solve_wheel, c, i, wrenches, matvec(response, wrenches))
            return when(wheels.touches[c, i], solve, change)

        def sweep(number: Array, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
            change = each(4, lambda i, change: solve_wheel(_in_turn(number, i), change), so_far[0])
            answer = matvec(response, tilt_axis)
            righting = jnp.maximum(
                so_far[1] + ratio(tilt_speed - dot(tilt_axis, frame.twist + change), dot(tilt_axis, answer)), 0
            )
            return change + answer * (righting - so_far[1]), righting

        def apply(c: Array, i: Array) -> None:
            self._apply(c, i, table.wheel_impulses[c, i])
            self._moves_ground.add(c, trees.frames.movable[wheels.ground[c, i]])

        start = each(4, warm, trees.change[b]), jnp.zeros_like(h)
        trees.apply_impulse(b, tilt_axis * each(WHEEL_SWEEPS, sweep, start)[1])
        each(4, lambda i: self._if_touching(c, i, apply))

    def _probe(self, c: Array, b: Array, i: Array, targets: Targets) -> None:
        own, frame, h, corner = self.table[c], self.trees.frames[b], self.h, self.corners[i]
        axes, (shortest, longest), radius = axes_of(frame.pose.rotation), _lengths(own), own.wheel_radius
        mount, heading = wheel_mount(own, self.bounds[b], corner)
        arm, up = vecmat(mount, axes) - frame.center, axes[2]
        reach = longest + radius + h * jnp.maximum(-dot(point_velocity(frame.twist + self.trees.change[b], arm), up), 0)
        center = frame.pose.position + frame.center
        hit = targets.cast(center + arm, -up, reach, targets.met_by(b))
        upright, length = dot(hit.normal, up), hit.distance - radius
        touches = (hit.shape >= 0) & (upright > 0.3)
        ground = jnp.where(touches, targets.body_of[hit.shape], self.layout.bodies)
        arm, under = arm - up * hit.distance, self.trees.frames[ground]
        ground_arm = (frame.pose.position - under.pose.position) + (frame.center - under.center) + arm
        rows, wrenches, velocity = _rows(
            frame, under, arm, ground_arm, hit.normal, vecmat(heading, axes), own.roll_influence
        )

        mass, rate = self.data.bodies.mass[b] / 4, 2 * np.pi * own.suspension_frequency
        # The spring is preloaded to carry its share of the weight halfway along its travel.
        weight = mass * norm(self.data.world.gravity[()]) * self.data.bodies.gravity_scale[b]
        preload = h * (weight + mass * rate * rate * ((shortest + longest) / 2 - length))
        spring = jnp.stack([preload, h * mass * rate * (h * rate + 2 * own.suspension_damping)])
        self.wheels[c, i] = _Wheel(
            touches=touches,
            ground=ground,
            arm=arm,
            ground_arm=ground_arm,
            axes=rows,
            wrenches=wrenches,
            on_ground=-wrench_at(rows, jnp.stack([ground_arm] * 3)),
            velocity=velocity,
            spring=jnp.where(length < longest, spring, 0),
            least_speed=_least_speed((length - shortest) * upright, h),
            friction=mixed(own.tire_friction, self.data.shapes.friction[hit.shape], "geometric"),
        )
        self.table.suspension_lengths[c, i] = jnp.where(touches, jnp.clip(length, shortest, longest), longest)
        self.table.wheel_impulses[c, i] = jnp.where(touches, self.table.wheel_impulses[c, i], 0)


def _in_turn(sweep: Array, i: Array) -> Array:
    """Alternating the order keeps one side from taking more of the load."""
    return jnp.where(sweep % 2 == 0, i, 3 - i)


def _lengths(own: CarArrays) -> Array:
    return own.suspension_range * own.wheel_radius


def _least_speed(gap: Array, h: Array) -> Array:
    return jnp.where(gap > 0, -gap / h, jnp.minimum(-STOP_RECOVERY * gap / h, MOST_STOP_SPEED))


@jax.jit
def _steered(own: CarArrays, h: Array) -> Array:
    target = jnp.clip(own.steering, -1, 1) * own.max_steering_angle
    angle = jnp.where(own.steering_angle * target > 0, own.steering_angle, 0)
    lock = jnp.minimum(ratio(jnp.abs(angle), own.max_steering_angle), 1)
    step = h * (own.center_steering_rate * (1 - lock) + own.lock_steering_rate * lock)
    return jnp.clip(target, angle - step, angle + step)


@jax.jit
def wheel_mount(own: CarArrays, bounds: Bounds, corner: Array) -> tuple[Array, Array]:
    """The top of a wheel's suspension and the way it rolls, in the body's axes. Both front wheels circle one point."""
    radius, (middle, half) = own.wheel_radius, ((bounds.upper + sign * bounds.lower) / 2 for sign in (1, -1))
    ahead, behind = half[0] - radius + own.front_wheel_offset, half[0] - radius + own.back_wheel_offset
    side = corner[1] * (half[1] - own.wheel_width / 2 + own.side_wheel_offset)
    height = radius - half[2] - own.height_wheel_offset
    cosine, sine = cosine_and_sine(jnp.where(corner[0] > 0, own.steering_angle, 0))
    base = jnp.maximum(ahead + behind, radius)
    heading = jnp.stack([base * cosine - side * sine, base * sine, 0])
    return middle + jnp.stack([jnp.where(corner[0] > 0, ahead, -behind), side, height]), heading


@jax.jit
def _rows(
    chassis: Frame, ground: Frame, arm: Array, ground_arm: Array, normal: Array, heading: Array, roll: Array
) -> tuple[Array, Array, Array]:
    rolling = direction(heading - normal * dot(normal, heading), 0 * _UP)[0]
    axes = jnp.stack([normal, rolling, cross(normal, rolling)])
    raised = arm - normal * (dot(normal, arm) * (1 - roll))
    wrenches = wrench_at(axes, jnp.stack([arm, arm, raised]))
    return axes, wrenches, matvec(wrenches, chassis.twist) - matvec(axes, point_velocity(ground.twist, ground_arm))


@jax.jit
def _drivetrain(own: CarArrays, speed: Array, mass: Array, h: Array) -> tuple[_Drive, Array, Array]:
    """Also returns the gear, from 1 or -1 for reverse, and the engine's speed."""
    pedal, radius, ratios = jnp.clip(own.accelerator, -1, 1), own.wheel_radius, own.gear_ratios
    braking = (pedal * speed < 0) & (jnp.abs(speed) >= STOPPED)
    gear = (speed * ratios[:-1] > SHIFT * own.max_engine_speed * radius).sum(dtype=np.int32)
    reversing = jnp.where(jnp.abs(speed) >= STOPPED, speed < 0, pedal < 0)
    gearing = (
        jnp.where(reversing, own.reverse_ratio, jnp.where(jnp.arange(len(ratios)) == gear, ratios, 0).sum()) / radius
    )
    # Part of the torque goes into spinning the engine itself up.
    force = own.engine_torque * jnp.abs(gearing) * ratio(mass, mass + own.engine_inertia * gearing * gearing)
    wheels = 2.0 * own.front_wheel_drive + 2.0 * own.back_wheel_drive
    most = h * jnp.where(braking, own.brake_torque / radius, ratio(force, wheels))
    drive = _Drive(pedal, braking, jnp.where(braking, 0, own.max_engine_speed / gearing), most)
    return drive, jnp.where(reversing, -1, gear + 1), jnp.abs(speed * gearing)


@jax.jit
def _tilt_row(up: Array, forward: Array, most: Array, h: Array) -> tuple[Array, Array]:
    """The wrench that rights the chassis, and how fast it must turn that way at least."""
    axis, sine = direction(cross(up, jnp.zeros_like(up) + _UP), forward)
    least = jnp.where(most < np.pi - 1e-3, _least_speed(most - jnp.arctan2(sine, up[2]), h), -1e9)
    return joined(jnp.zeros_like(axis), axis), least


@jax.jit
def _solve_rows(
    wheel: _Wheel, drive: _Drive, driven: Array, locking: Array, answers: Array, old: Array, change: Array
) -> tuple[Array, Array]:
    """The wheel's new impulses, and the change of twist with them."""
    inverse_mass = dot(answers, wheel.wrenches)
    unloaded = wheel.velocity[0] + dot(wheel.wrenches[0], change) - inverse_mass[0] * old[0]
    sprung = (wheel.spring[0] - wheel.spring[1] * unloaded) / (1 + wheel.spring[1] * inverse_mass[0])
    load = jnp.maximum(jnp.maximum(sprung, ratio(wheel.least_speed - unloaded, inverse_mass[0])), 0)
    change, most_friction = change + answers[0] * (load - old[0]), wheel.friction * load

    most = jnp.abs(drive.pedal) * jnp.minimum(drive.most, FRICTION_USED * most_friction) * (driven | drive.braking)
    stops = drive.braking | (locking > 0)
    most = jnp.where(locking > 0, locking + most * drive.braking, most)
    slip = wheel.velocity[1:] + matvec(wheel.wrenches[1:], change) - jnp.stack([jnp.where(stops, 0, drive.target), 0])
    along, across = old[1:] - ratio(slip, inverse_mass[1:].max())
    along = jnp.clip(along, -most, most)
    # A locked wheel slides whichever way it moves. A rolling one keeps its drive, and steers with what is left.
    left = jnp.sqrt(jnp.maximum(most_friction * most_friction - along * along, 1e-30))
    friction = jnp.stack([along, jnp.where(locking > 0, across, jnp.clip(across, -left, left))])
    friction = friction * jnp.minimum(ratio(most_friction, norm(friction)), 1)
    return jnp.concatenate([load[None], friction]), change + vecmat(friction - old[1:], answers[1:])
