"""What each actuator drives: one degree of freedom, a tendon, two frames, or a body's contacts."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, when
from jointwise.spatial import (
    Frame,
    Pose,
    conjugate,
    dot,
    joined,
    multiply,
    ratio,
    shift_wrench,
    to_rotation_vector,
    vecmat,
)

from ._coordinates import mount

# Between frames, the actuator's six numbers are a wrench on A. It is in A's axes, or in B's, which then takes it back.
NO_FRAMES, IN_OWN_AXES, IN_OTHER_AXES, BALL_IN_OWN_AXES, FREE_IN_OWN_AXES, FREE_IN_WORLD_AXES, SLIDER_CRANK = range(7)


class Transmissions(NamedTuple):
    """One entry for each actuator. A number that does not apply is -1."""

    joint: np.ndarray
    tendon: np.ndarray
    axis: np.ndarray
    sign: np.ndarray
    reference: np.ndarray  # The joint's coordinate in its model file, where ours is zero.
    frames: np.ndarray  # One of the ways above.
    frame_joint: np.ndarray  # The joint whose frames they are. With none, they are sites.
    sites: np.ndarray  # (actuators, 2)
    bodies: np.ndarray  # (actuators, 2). The number of bodies stands for the world.
    wrench: np.ndarray  # (actuators, 6). A slider-crank has its rod's length first.
    sticks: np.ndarray  # The body that it makes adhere.
    dynamics: np.ndarray
    early: np.ndarray


class FrameTransmission(NamedTuple):
    length: Array
    velocity: Array
    wrenches: Array  # (2, 6): on each body, about its centre, for a unit force.


def measure_frames(
    own: Transmissions, data: Table, frames: Table[Frame], has_sites: bool | np.bool, has_joints: bool | np.bool
) -> FrameTransmission:
    """Of one actuator. `own` is its row."""
    a, b = frames[own.bodies[0]], frames[own.bodies[1]]

    def local(end: int) -> Pose:
        pose = Pose(jnp.zeros_like(a.center), jnp.array([1, 0, 0, 0], a.center.dtype))
        if has_sites:
            site = Table.join(data.sites.local_position, data.sites.local_rotation)
            pose = when(own.sites[end] >= 0, lambda _: Pose(*site[own.sites[end]]), pose)
        if has_joints:
            copy = Table.join(*(getattr(data.joint_state, name + "ab"[end]) for name in ("anchor_", "rotation_")))
            pose = when(own.frame_joint >= 0, lambda _: Pose(*copy[own.frame_joint]), pose)
        return pose

    on_a, on_b, way = mount(a.pose, local(0)), mount(b.pose, local(1)), own.frames
    arm_b = a.pose.position - b.pose.position + on_a.arm
    offset, is_free = arm_b - on_b.arm, (way == FREE_IN_OWN_AXES) | (way == FREE_IN_WORLD_AXES)
    other_axes = jnp.where(is_free, np.eye(3, dtype=offset.dtype), on_b.axes)
    force = vecmat(own.wrench[:3], jnp.where(way == IN_OWN_AXES, on_a.axes, other_axes))
    torque = vecmat(
        own.wrench[3:], jnp.where((way == IN_OTHER_AXES) | (way == FREE_IN_WORLD_AXES), other_axes, on_a.axes)
    )
    turn = to_rotation_vector(multiply(conjugate(on_b.rotation), on_a.rotation))
    length = jnp.where(is_free | (way == IN_OWN_AXES), 0, dot(force, offset) + dot(own.wrench[3:], turn))

    def crank(_: Any) -> tuple[Array, Array, Array]:
        """A is the crank's pin. B slides along its Z, and a rod of fixed length joins the two."""
        axis = on_b.axes[2]
        along = dot(axis, offset)
        square = along * along + own.wrench[0] ** 2 - dot(offset, offset)
        reach = jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1)), 0)
        return along - reach, axis + ratio(offset - axis * along, reach), 0 * torque

    length, force, torque = when(way == SLIDER_CRANK, crank, (length, force, torque))
    wrench = joined(force, torque)
    wrenches = jnp.stack([shift_wrench(wrench, on_a.arm - a.center), -shift_wrench(wrench, arm_b - b.center)])
    return FrameTransmission(length, dot(wrenches[0], a.twist) + dot(wrenches[1], b.twist), wrenches)
