"""Small kernels: joint coordinates from the bodies' motion, and the bodies' motion from joint coordinates."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import GENERAL, STATIC, UNRESOLVED
from jointwise._solver import Layout, kernel_of
from jointwise.fuse import Table, clear, each, routine, when
from jointwise.joints import BALL, euler, from_euler, joint_ends, mount, swing_and_twist, unwrap
from jointwise.spatial import (
    Pose,
    axes_of,
    conjugate,
    cross,
    dot,
    joined,
    matvec,
    multiply,
    rotate,
    vecmat,
)

from .batch import Batch, run_kernel

_NEAR = 2e-3, 5e-3, 0.05, 0.05  # Of a position, a quaternion, a velocity and a spin: the last solution is a good start.


def measure_joints(worlds: Batch) -> dict[str, Array]:
    """Each joint's six coordinates as "position", and their velocities as "velocity"."""
    zeros = jnp.zeros_like(worlds._data.joint_state.impulse)
    readings = {"position": zeros, "velocity": zeros}
    layout = worlds._topology.layout
    return (
        run_kernel(worlds, kernel_of(_measure, layout), readings)[1] if layout.bodies and zeros.shape[-2] else readings
    )


def _end(layout: Layout, data: Table, body: Array) -> tuple[Pose, Array, Array]:
    """A body's pose, velocity and spin, or the world's."""
    row, real = data.bodies[body], body < layout.bodies
    moving = real & (row.type != STATIC)
    pose = Pose(jnp.where(real, row.position, 0), jnp.where(real, row.rotation, np.array([1, 0, 0, 0])))
    return pose, jnp.where(moving, row.linear_velocity, 0), jnp.where(moving, row.angular_velocity, 0)


def _measure(layout: Layout, data: Table, readings: Table) -> None:
    def measure(j: Array) -> None:
        readings[j] = {name: joined(*parts) for name, parts in joint_reading(layout, data, j).items()}

    each(len(data.joint_state), measure, parallel=True)


def joint_reading(layout: Layout, data: Table, j: Array) -> dict[str, tuple[Array, Array]]:
    """Its "position" and its "velocity", each with a linear and an angular part."""
    joint_state, ends = data.joint_state, joint_ends(layout.graph, data.joint_state)
    (a, velocity_a, spin_a), (b, velocity_b, spin_b) = (_end(layout, data, body) for body in ends[j])
    turned_a = multiply(a.rotation, joint_state.rotation_a[j])
    turned_b = multiply(b.rotation, joint_state.rotation_b[j])
    axes_b, arm_a = axes_of(turned_b), rotate(a.rotation, joint_state.anchor_a[j])
    arm_b, turning = a.position - b.position + arm_a, euler(axes_of(turned_a), axes_b)
    angles = when(
        data.joints.type[Table.constant(layout.graph.lead)[j]] == BALL,
        lambda _: swing_and_twist(turned_a, turned_b)[0],
        unwrap(turning.angles, joint_state.angles[j]),
    )
    sliding = velocity_a + cross(spin_a, arm_a) - velocity_b - cross(spin_b, arm_b)
    return {
        "position": (matvec(axes_b, arm_b - rotate(b.rotation, joint_state.anchor_b[j])), angles),
        "velocity": (matvec(axes_b, sliding), matvec(turning.duals, spin_a - spin_b)),
    }


def place_bodies(layout: Layout, order: tuple[int, ...], data: Table, given: Table, locked: Table) -> Array:
    """Move the A of each of these joints, in turn, to its coordinates.

    `given` has each joint's "position" and "velocity" (6), and a "rotation" and "spin" (in A's copy of the frame) that
    follow its angles. Returns whether the bodies stay about as they were. If so, the `locked` axes keep the velocities
    that the general step left them, which no coordinate shows.
    """
    graph, joint_state, bodies = Table.constant(layout.graph), data.joint_state, data.bodies
    motion = Table.join(bodies.position, bodies.rotation, bodies.linear_velocity, bodies.angular_velocity)
    before = Table.empty(layout.bodies, tuple(Table.field(size) for size in (3, 4, 3, 3)))
    kept, ends = Table.zeros(len(joint_state), Table.field(6)), joint_ends(layout.graph, joint_state)

    def keep(j: Array) -> None:
        kept[j] = jnp.where(locked[j], joined(*joint_reading(layout, data, j)["velocity"]), 0)

    def and_stays(b: Array, so_far: Array) -> Array:
        new, old = motion[b], list(before[b])
        old[1] *= jnp.sign(dot(new[1], old[1]))  # A quaternion's sign is free.
        return (
            so_far
            & jnp.stack([(jnp.abs(x - y) < most).all() for x, y, most in zip(new, old, _NEAR, strict=True)]).all()
        )

    def place(j: Array) -> None:
        a, row = graph.body_a[j], given[j]
        b, velocity_b, spin_b = _end(layout, data, graph.body_b[j])
        on_b = mount(b, Pose(joint_state.anchor_b[j], joint_state.rotation_b[j]))
        (offset, angles), (sliding, velocities) = jnp.split(row["position"], 2), jnp.split(row["velocity"] + kept[j], 2)
        frame, spin = from_euler(on_b.rotation, angles, velocities)
        frame = multiply(frame, row["rotation"])
        spin = spin_b + spin + rotate(frame, row["spin"])
        rotation = multiply(frame, conjugate(joint_state.rotation_a[j]))
        arm_a, arm_b = rotate(rotation, joint_state.anchor_a[j]), on_b.arm + vecmat(offset, on_b.axes)
        velocity = velocity_b + cross(spin_b, arm_b) + vecmat(sliding, on_b.axes) - cross(spin, arm_a)
        moving = bodies.type[a] != STATIC
        bodies.position[a], bodies.rotation[a] = b.position + (arm_b - arm_a), rotation
        bodies.rounding[a] = 0
        bodies.linear_velocity[a], bodies.angular_velocity[a] = (
            jnp.where(moving, velocity, 0),
            jnp.where(moving, spin, 0),
        )

    def place_unless_rewired(j: Array) -> None:
        a, b = ends[j]
        when((a == graph.body_a[j]) & (b == graph.body_b[j]), lambda: place(j))

    def afresh() -> None:
        clear(kept)
        place_all()

    place_all, last = routine(lambda: each(order, place_unless_rewired), "place_all"), data.world.last_step[()]
    is_on_chords = (last == GENERAL) | (last == UNRESOLVED)
    each(layout.bodies, lambda b: before.__setitem__(b, motion[b]), parallel=True)
    when(is_on_chords, lambda: each(order, keep, parallel=True), rare=True)
    place_all()
    stays = each(layout.bodies, and_stays, np.True_)
    when(is_on_chords & ~stays, afresh, rare=True)
    return stays
