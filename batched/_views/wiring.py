"""Which bodies each link holds, and the capture of its frame. Arrays are (*worlds, links, ...).

The frame's copies, `anchor_a` and `rotation_a` and those of B, are relative to their bodies. The `carrier` is the body
that holds A's copy: A itself, or the last A of a link that has none. A pose that a user writes waits, in world axes,
as `written_anchor` and `written_rotation`; `pending` says for each whether the next capture takes it.
"""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.joints._coordinates import frame_to_capture, local_frame
from jointwise.spatial import Pose

from .writes import expand

if TYPE_CHECKING:
    from .worlds import Worlds

_OF_THE_WORLD = {"position": (0, 0, 0), "rotation": (1, 0, 0, 0), "enabled": True}


def members(worlds: "Worlds") -> np.ndarray:
    """Each link's joints, repeated to make six."""
    linkage = worlds._topology.layout.linkage
    return np.where(linkage.member < 0, linkage.lead[:, None], linkage.member)


def switched_on(worlds: "Worlds") -> Array:
    """Whether each link has an A, and all its joints are enabled."""
    has_body = worlds._data["links"]["body_a"] < worlds._topology.layout.bodies
    return has_body & worlds._data["joints"]["enabled"][..., members(worlds)].all(-1)


@jax.jit
def frames(worlds: "Worlds") -> Pose:
    """The frames that a capture would take now, in world axes."""
    links, carrier = worlds._data["links"], _pose(worlds, "carrier")
    arm, rotation = _arm_and_rotation(links, carrier)
    return Pose(jnp.where(links["pending"][..., :1], links["written_anchor"], carrier.position + arm), rotation)


@jax.jit
def released(worlds: "Worlds") -> dict[str, Array]:
    """Let go of the links that are off, or that have a disabled body."""
    return {"attached": worlds._data["links"]["attached"] & _can_attach(worlds)}


@jax.jit
def captured(worlds: "Worlds", chosen: Array, afresh: Array) -> dict[str, Array]:
    """Re-arm the chosen links, and fix their frames to their bodies. One that must wait is captured again later.

    Where a link starts `afresh` with a new A, its frame starts at that body and not where the carrier has it.
    """
    links, (a, b, carrier) = worlds._data["links"], (_pose(worlds, end) for end in ("body_a", "body_b", "carrier"))
    arm, rotation = _arm_and_rotation(links, carrier)
    restarts = (afresh & (links["body_a"] != links["carrier"]))[..., None]
    arm = jnp.where(restarts & ~links["pending"][..., :1], 0, carrier.position - a.position + arm)
    rotation = jnp.where(restarts, links["written_rotation"], rotation)

    placed: dict[str, Any] = {"carrier": links["body_a"]}
    placed["anchor_a"], placed["rotation_a"] = local_frame(a, arm, rotation)
    placed["anchor_b"], placed["rotation_b"] = local_frame(b, a.position - b.position + arm, rotation)
    can_attach, has_body = _can_attach(worlds), links["body_a"] < worlds._topology.layout.bodies
    restarted = {"broken": False, "angles": 0, "impulse": 0, "force": 0, "torque": 0, "drag": 0}
    restarted |= {"pending": links["pending"] & ~can_attach[..., None]}
    return {
        name: jnp.where(expand(mask, links[name].ndim), value, links[name])
        for mask, values in ((chosen & has_body, placed), (chosen, restarted))
        for name, value in values.items()
    } | {"attached": (links["attached"] | chosen) & can_attach}


def _arm_and_rotation(links: dict[str, Array], carrier: Pose) -> tuple[Array, Array]:
    copy, written = (
        Pose(links["anchor_a"], links["rotation_a"]),
        Pose(links["written_anchor"], links["written_rotation"]),
    )
    return frame_to_capture(carrier, copy, written, links["pending"])


def _can_attach(worlds: "Worlds") -> Array:
    return switched_on(worlds) & _at(worlds, "body_a", "enabled") & _at(worlds, "body_b", "enabled")


def _pose(worlds: "Worlds", end: str) -> Pose:
    return Pose(_at(worlds, end, "position"), _at(worlds, end, "rotation"))


def _at(worlds: "Worlds", end: str, name: str) -> Array:
    """A property of the body at one end of each link."""
    array, axis = worlds._data["bodies"][name], len(worlds._batch)
    world = jnp.broadcast_to(np.array(_OF_THE_WORLD[name], array.dtype), (*worlds._batch, 1, *array.shape[axis + 1 :]))
    numbers = expand(worlds._data["links"][end], array.ndim)
    return jnp.take_along_axis(jnp.concatenate([array, world], axis), numbers, axis, "clip")
