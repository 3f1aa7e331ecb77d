"""The bodies' motion at the end of a step, from the links' moves and velocities."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import MOST_TURN
from jointwise.fuse import Table, each, when
from jointwise.joints import from_euler, mount, turned
from jointwise.spatial import (
    Pose,
    axes_of,
    conjugate,
    cross,
    dot,
    from_rotation_vector,
    joined,
    multiply,
    norm,
    point_velocity,
    ratio,
    rotate,
    vecmat,
)

from ..articulation import BALL, EULER, HINGE
from ..bodies import world_frame
from .coordinates import Coordinates

ByLink = Callable[[Array], Array]


def integrate(coordinates: Coordinates, angles: Table, velocity: ByLink, travel: ByLink) -> None:
    """`angles` is that of `JointState`."""
    bodies = coordinates.bodies

    def move_kinematic(b: Array) -> None:
        pose, _, rounding = bodies.moved(b, bodies.frames.twist[b])
        bodies.store_pose(b, pose, rounding)

    immovable = np.flatnonzero(~coordinates.tree.owners.dynamic[:-1])
    each(immovable, lambda b: when(bodies.is_moving(b), partial(move_kinematic, b)), parallel=True)
    each(coordinates.tree.members_by_depth, partial(_move_member, coordinates, angles, velocity, travel), unroll=True)


def _move_member(coordinates: Coordinates, angles: Table, velocity: ByLink, travel: ByLink, m: Array) -> None:
    member = coordinates.members[m]
    bodies = coordinates.bodies.table
    frames = coordinates.bodies.frames
    of_link = coordinates.of_link
    (in_a, in_b), zero = coordinates.joint_frames(member), jnp.zeros(3, coordinates.h.dtype)
    moved = Table.join(
        bodies.position, bodies.rotation, bodies.linear_velocity, bodies.angular_velocity, bodies.rounding
    )

    def on_immovable(_: Any) -> tuple[Array, ...]:
        is_body = member.parent < coordinates.bodies.count
        frame = when(is_body, lambda _: frames[member.parent], world_frame(zero))
        position, rotation, _, _, rounding = moved[member.parent]
        pose = (jnp.where(is_body, new, old) for new, old in zip((position, rotation), frame.pose, strict=True))
        return *pose, frame.twist[:3], frame.twist[3:], jnp.where(is_body, rounding, 0)

    *pose_b, velocity_b, spin_b, rounding_b = when(
        ~coordinates.owners.dynamic[member.parent], on_immovable, moved[member.parent]
    )
    b = Pose(*pose_b)
    on_b = mount(b, in_b)

    def three(value: ByLink, first: int) -> Array:
        values = jnp.stack([value(member.links[k]) for k in range(first, first + 3)])
        return jnp.where(member.free[first : first + 3], values, 0)

    def as_hinge(_: Any) -> tuple[Array, Array]:
        k = member.links[3]
        angles[member.joint, 0] = of_link.position[k] + travel(k)
        return turned(on_b.rotation, 0, of_link.phase[k] + travel(k)), axes_of(on_b.rotation)[0] * velocity(k)

    def by_euler(_: Any) -> tuple[Array, Array]:
        turn = three(travel, 3)
        angles[member.joint] = three(of_link.position.__getitem__, 3) + turn
        return from_euler(on_b.rotation, three(of_link.phase.__getitem__, 3) + turn, three(velocity, 3))

    def as_ball(_: Any) -> tuple[Array, Array]:
        turn = three(travel, 3)
        turn = when(dot(turn, turn) > MOST_TURN**2, lambda far: far * ratio(MOST_TURN, norm(far)), turn)
        turning, before, spin = from_rotation_vector(turn, MOST_TURN), coordinates.relative[m], three(velocity, 3)

        def in_own_axes(_: Any) -> tuple[Array, Array]:
            frame = multiply(on_b.rotation, multiply(before, turning))
            return frame, rotate(frame, spin)

        return when(~member.floats, in_own_axes, (multiply(turning, before), spin))

    found = on_b.rotation, zero
    for kind, turn in ((HINGE, as_hinge), (EULER, by_euler), (BALL, as_ball)):
        found = when(member.turning == kind, turn, found)
    rotation, spin, old = multiply(found[0], conjugate(in_a.rotation)), spin_b + found[1], bodies.rotation[member.body]
    has_flipped = dot(rotation, old) < 0  # Nothing else depends on the sign, so nothing waits for it.
    # No sum near 1 is formed. It would round one way more often than the other, and a spinning body's energy with it.
    w, x, y, z = jnp.unstack(rotation)
    rotation += rotation * ((1 - w * w - x * x - y * y - z * z) / 2)
    arm_a = rotate(rotation, in_a.position)

    def slide(_: Any) -> tuple[Array, Array, Array]:
        """By its move, and not from its whole offset, whose rounding would be too coarse after a long way."""
        offset, axes = coordinates.offset[m], axes_of(on_b.rotation)
        step = jnp.where(member.free[:3], three(travel, 0), -offset)

        def with_parent(shift: Array) -> Array:
            before = frames.pose[member.parent]
            was, rounding = mount(before, in_b), rounding_b - coordinates.parent_rounding[m]
            return (
                shift
                + (b.position - before.position)
                + rounding
                + (on_b.arm - was.arm)
                + vecmat(offset, axes - was.axes)
            )

        shift = vecmat(step, axes) + (rotate(old, in_a.position) - arm_a) + bodies.rounding[member.body]
        sliding = vecmat(three(velocity, 0), axes) + cross(spin_b, vecmat(offset + step, axes))
        return bodies.position[member.body], when(member.parent < coordinates.bodies.count, with_parent, shift), sliding

    start, shift, sliding = when(member.free[:3].any(), slide, (b.position, on_b.arm - arm_a + rounding_b, zero))
    position = start + shift
    linear = point_velocity(joined(velocity_b, spin_b), on_b.arm) + sliding - cross(spin, arm_a)
    moved[member.body] = position, jnp.where(has_flipped, -rotation, rotation), linear, spin, shift - (position - start)
