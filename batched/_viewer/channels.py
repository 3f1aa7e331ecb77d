"""Turn frames into what a page reads: named arrays of shape (frames, worlds, ...), each with its precision."""

import numpy as np

from jointwise._model import Topology
from jointwise.joints import BALL, HINGE, LIMITED, SIX_DOF, SLIDER

from . import solids
from .frames import Frames
from .framing import Framing
from .packing import Channel

_HIDDEN = 3  # A body's state is otherwise its type.
_FARTHEST = 1e7  # In typical lengths. A body beyond it would take the precision of all others.
_TURN = 2e-4  # The precision of quaternions and angles.
_HEIGHT = 1e-3  # That of a terrain, as a part of its size.


def channels(topology: Topology, frames: Frames, framing: Framing) -> dict[str, Channel]:
    with np.errstate(all="ignore"):  # A diverged world is hidden, whatever is worked out from it.
        shapes, fine = solids.placed(topology, frames), 1e-5 * framing.length
        steps = frames["world"]["steps"]
        drawn = _bodies(frames, framing) | _joints(topology, frames, fine) | _contacts(frames, framing)
    drawn |= {
        "errors": Channel(frames["world"]["errors"]),
        "continues": Channel(np.diff(steps, axis=0, append=steps[-1:]) > 0),
        "shapePosition": Channel(shapes["position"], fine),
        "shapeRotation": Channel(shapes["rotation"], 1e-6),
        "shapeSize": Channel(shapes["size"], fine),
    }
    if topology.variants:
        drawn["shapePart"] = Channel(solids.every_shape(frames, 2)["part"])
    if "terrain" in frames:
        drawn["heights"] = Channel(frames["terrain"]["heights"], _HEIGHT)
    # What never changes is stored for one frame.
    return {name: Channel(x[:1] if (x == x[:1]).all() else x, step) for name, (x, step) in drawn.items()}


def _bodies(frames: Frames, framing: Framing) -> dict[str, Channel]:
    bodies = frames["bodies"]
    near = (abs(bodies["position"]) < _FARTHEST * framing.length).all(-1) & (abs(bodies["rotation"]) < 2).all(-1)
    return {
        "bodyState": Channel(np.where(bodies["enabled"] & near, bodies["type"], _HIDDEN)),
        "bodyPosition": Channel(np.where(near[..., None], bodies["position"], 0), 1e-3 * framing.length),
        "bodyRotation": Channel(np.where(near[..., None], bodies["rotation"], (1, 0, 0, 0)), _TURN),
    }


def _joints(topology: Topology, frames: Frames, fine: float) -> dict[str, Channel]:
    joints, j = frames["joints"], np.array(topology.solver_joint, int)
    state = {name: x[:, :, j] for name, x in frames["links"].items()}
    coned = (joints["type"] == BALL) & joints["enable_limits"]
    stiffness = np.where(joints["type"] == SIX_DOF, joints["linear_stiffness"].max(-1), joints["stiffness"])
    return {
        "jointSprung": Channel(np.isin(joints["type"], (SLIDER, SIX_DOF)) & (stiffness > 0)),
        "jointState": Channel(state["attached"] + 2 * state["broken"]),
        "jointBodies": Channel(np.stack([state["body_a"], state["body_b"]], 3)),
        "jointAnchors": Channel(np.stack([state["anchor_a"], state["anchor_b"]], 3), fine),
        "jointRotations": Channel(np.stack([state["rotation_a"], state["rotation_b"]], 3), _TURN),
        "jointLimits": Channel(_limits(topology, joints), min(fine, _TURN)),
        "jointCone": Channel(np.stack([coned, joints["swing_limit_y"], joints["swing_limit_z"]], 3), _TURN),
    }


def _limits(topology: Topology, joints: dict[str, np.ndarray]) -> np.ndarray:
    """(limited, lower, upper) along X, Y and Z of each joint's frame and then about them, whatever its type."""
    kind, enabled, axes = joints["type"][..., None], joints["enable_limits"][..., None], np.arange(6)
    shared, sign = (np.array(x, int)[:, None] for x in (topology.joint_axis, topology.joint_sign))
    own_axis = axes == np.where(shared >= 0, shared, np.where(kind == SLIDER, 0, 3))
    motion = np.concatenate([joints["linear_motion"], joints["angular_motion"]], -1)
    limited = np.where(kind == SIX_DOF, motion == LIMITED, enabled & own_axis & np.isin(kind, (BALL, HINGE, SLIDER)))
    single = np.where(kind == BALL, joints["twist_limit"][..., None] * np.array([-1, 1], np.float32), joints["limits"])
    ranges = np.where(
        kind[..., None] == SIX_DOF,
        np.concatenate([joints["linear_limits"], joints["angular_limits"]], -2),
        np.sort(single * sign.astype(np.float32))[..., None, :],
    )
    return np.concatenate([limited[..., None], np.where(limited[..., None], ranges, 0)], -1)


def _contacts(frames: Frames, framing: Framing) -> dict[str, Channel]:
    """The valid ones come first, and slots that none fills are cut. An arrow's length is the root of its force."""
    position, force = frames["contacts"]["position"], frames["contacts"]["force"]
    size = np.linalg.norm(force, axis=-1, keepdims=True)
    valid = frames["contacts"]["valid"] & (abs(position) < _FARTHEST * framing.length).all(-1)
    order = np.argsort(~valid, axis=-1, kind="stable")[..., : valid.sum(-1).max(), None]
    arrow = force / np.maximum(np.sqrt(size * framing.weight), size / 2)
    position, arrow = (np.take_along_axis(np.where(valid[..., None], x, 0), order, 2) for x in (position, arrow))
    return {
        "contactCount": Channel(valid.sum(-1)),
        "contactPosition": Channel(position, 1e-2 * framing.length),
        "contactArrow": Channel(arrow, 0.02),
    }
