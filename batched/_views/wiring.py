"""Which bodies each joint of the solver holds, and the capture of its frame. `JointState` explains the arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import expand
from jointwise._schema import JointState
from jointwise.joints import frame_to_capture, local_frame
from jointwise.spatial import Pose

from .batch import Batch, batch_of

_OF_THE_WORLD = {"position": (0, 0, 0), "rotation": (1, 0, 0, 0), "enabled": True}


def members(worlds: Batch) -> np.ndarray:
    """Each joint's members, repeated to make six."""
    graph = worlds._topology.layout.graph
    return np.where(graph.member < 0, graph.lead[:, None], graph.member)


def switched_on(worlds: Batch) -> Array:
    """Whether each joint has an A, and all its members are enabled."""
    has_body = worlds._data.joint_state.body_a < worlds._topology.layout.bodies
    return has_body & worlds._data.joints.enabled[..., members(worlds)].all(-1)


@jax.jit
def frames(worlds: Batch) -> Pose:
    """The frames that a capture would take now, in world axes."""
    joint_state, carrier = worlds._data.joint_state, _pose(worlds, "carrier")
    arm, rotation = _arm_and_rotation(joint_state, carrier)
    return Pose(jnp.where(joint_state.pending[..., :1], joint_state.written_anchor, carrier.position + arm), rotation)


@jax.jit
def released(worlds: Batch) -> dict[str, Array]:
    """Let go of the joints that are off, or that have a disabled body."""
    return {"attached": worlds._data.joint_state.attached & _can_attach(worlds)}


@jax.jit
def captured(worlds: Batch, chosen: Array, afresh: Array) -> dict[str, Array]:
    """Re-arm the chosen joints, and fix their frames to their bodies. One that must wait is captured again later.

    Where a joint starts `afresh` with a new A, its frame starts at that body and not where the carrier has it.
    """
    joint_state = worlds._data.joint_state
    a, b, carrier = (_pose(worlds, end) for end in ("body_a", "body_b", "carrier"))
    arm, rotation = _arm_and_rotation(joint_state, carrier)
    restarts = (afresh & (joint_state.body_a != joint_state.carrier))[..., None]
    arm = jnp.where(restarts & ~joint_state.pending[..., :1], 0, carrier.position - a.position + arm)
    rotation = jnp.where(restarts, joint_state.written_rotation, rotation)

    placed: dict[str, Any] = {"carrier": joint_state.body_a}
    placed["anchor_a"], placed["rotation_a"] = local_frame(a, arm, rotation)
    placed["anchor_b"], placed["rotation_b"] = local_frame(b, a.position - b.position + arm, rotation)
    can_attach, has_body = _can_attach(worlds), joint_state.body_a < worlds._topology.layout.bodies
    restarted = joint_state.forgotten() | {"broken": False, "angles": 0}
    restarted |= {"pending": joint_state.pending & ~can_attach[..., None]}
    return {
        name: jnp.where(expand(mask, joint_state[name].ndim), value, joint_state[name])
        for mask, values in ((chosen & has_body, placed), (chosen, restarted))
        for name, value in values.items()
    } | {"attached": (joint_state.attached | chosen) & can_attach}


def _arm_and_rotation(joint_state: JointState, carrier: Pose) -> tuple[Array, Array]:
    copy = Pose(joint_state.anchor_a, joint_state.rotation_a)
    written = Pose(joint_state.written_anchor, joint_state.written_rotation)
    return frame_to_capture(carrier, copy, written, joint_state.pending)


def _can_attach(worlds: Batch) -> Array:
    return switched_on(worlds) & _at(worlds, "body_a", "enabled") & _at(worlds, "body_b", "enabled")


def _pose(worlds: Batch, end: str) -> Pose:
    return Pose(_at(worlds, end, "position"), _at(worlds, end, "rotation"))


def _at(worlds: Batch, end: str, name: str) -> Array:
    """A property of the body at one end of each joint."""
    array, axis = worlds._data.bodies[name], len(batch_of(worlds))
    world = jnp.broadcast_to(
        np.array(_OF_THE_WORLD[name], array.dtype), (*batch_of(worlds), 1, *array.shape[axis + 1 :])
    )
    numbers = expand(worlds._data.joint_state[end], array.ndim)
    return jnp.take_along_axis(jnp.concatenate([array, world], axis), numbers, axis, "clip")
