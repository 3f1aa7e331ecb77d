"""The degrees of freedom of an imported model's `qvel`: what each one moves, and how."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._model import COORDINATE_SIZES
from jointwise._views import Batch, Entry, batch_of, entries, sizes, state_of, topology_of
from jointwise.joints import euler
from jointwise.spatial import (
    axes_of,
    conjugate,
    cross,
    from_rotation_vector,
    joined,
    multiply,
    rotate,
    shift_twist,
    to_rotation_vector,
)

einsum = partial(jnp.einsum, precision=lax.Precision.HIGHEST)


class Dofs(NamedTuple):
    motion: Array  # (worlds, nv, 6): the twist of a unit velocity, at the origin.
    origin: Array  # (worlds, 1, 3). It lies among the bodies, which keeps rounding small.
    moves: Array  # (worlds, bodies, nv). None moves a body across a joint that has let go.
    before: Array  # (worlds, nv, nv): whether the second carries the first one's axis.
    joint: np.ndarray  # Each one's, by the scene's numbers.
    single: np.ndarray  # It is a hinge or a slider.
    floats: np.ndarray  # It is one of a free joint's.
    qpos: np.ndarray  # Where its joint starts there.

    def at(self, points: Array) -> Array:
        """(worlds, bodies, nv, 6): each body's twist at its own point, for a unit velocity of each."""
        twists = jnp.where(self.moves[..., None], self.motion[..., None, :, :], 0)
        return shift_twist(twists, (points - self.origin)[..., None, :])

    def generalized(self, wrenches: Array, points: Array) -> Array:
        """The force on each, of a wrench on each body at its own point."""
        return einsum("...bik,...bk->...i", self.at(points), wrenches)

    def of_joints(self, if_single: Array, otherwise: Array) -> Array:
        """One of two properties of each one's joint."""
        return jnp.where(self.single, if_single[..., self.joint], otherwise[..., self.joint])


def dofs_of(worlds: Batch) -> Dofs:
    topology, bodies, state = topology_of(worlds), state_of(worlds).bodies, state_of(worlds).joint_state
    graph, count = topology.layout.graph, sizes(topology)[1]
    rows = [
        (entry.solver_joint, joint, entry.kind, i, entry.slot % 6, entry.sign, entry.qpos)
        for entry, (_, joint) in zip(entries(topology), topology.coordinates or (), strict=True)
        for i in range(COORDINATE_SIZES[entry.kind][1])
    ]
    if not rows:
        raise ValueError("This model has no joints, so it has no dynamics.")
    j, joint, kind, part, axis, sign, starts = map(np.array, zip(*rows, strict=True))
    single, floats = np.isin(kind, ("hinge", "slide")), kind == "free"
    slides = (kind == "slide") | (floats & (part < 3))

    identity = jnp.broadcast_to(np.array([1, 0, 0, 0], bodies.mass.dtype), (*batch_of(worlds), 1, 4))
    rotations, a = jnp.concatenate([bodies.rotation, identity], -2), graph.body_a[j]
    on_a = axes_of(multiply(rotations[..., a, :], state.rotation_a[..., j, :]))
    on_b = axes_of(multiply(rotations[..., graph.body_b[j], :], state.rotation_b[..., j, :]))
    of_free = jnp.where(slides[:, None, None], np.eye(3, dtype=on_a.dtype), axes_of(rotations[..., a, :]))
    of_single = jnp.where(slides[:, None, None], on_b, euler(on_a, on_b).axes)
    axes = jnp.where(single[:, None, None], of_single, jnp.where(floats[:, None, None], of_free, on_a))
    way = axes[..., np.arange(count), np.where(single, axis, part) % 3, :] * sign[:, None].astype(axes.dtype)
    origin = bodies.position[..., a, :].mean(-2, keepdims=True)
    anchor = bodies.position[..., a, :] - origin + rotate(rotations[..., a, :], state.anchor_a[..., j, :])
    motion = jnp.where(slides[:, None], joined(way, 0 * way), joined(cross(anchor, way), way))

    above = np.zeros((len(topology.bodies) + 1, len(graph.lead)), bool)  # Each body's joints, up to the world.
    for own in topology.imported_joints:
        above[graph.body_a[own]] = above[graph.body_b[own]] | (np.arange(len(graph.lead)) == own)
    cuts = (above[:-1] & ~state.attached[..., None, :]).sum(-1)
    moves = above[:-1, j] & (cuts[..., None] == cuts[..., None, a])
    earlier = np.tri(count, k=-1, dtype=bool) & ((joint[:, None] != joint) | slides)
    return Dofs(motion, origin, moves, moves[..., a, :] & earlier, joint, single, floats, starts)


def moved(coordinates: Sequence[Entry], qpos: Array, step: Array) -> Array:
    """The coordinates after a velocity of `step` has acted for unit time."""
    parts = []
    for entry in coordinates:
        positions, velocities = COORDINATE_SIZES[entry.kind]
        own, change = qpos[..., entry.qpos : entry.qpos + positions], step[..., entry.qvel : entry.qvel + velocities]
        if positions == 1:
            parts.append(own + change)
        else:
            parts += [own[..., :-4] + change[..., :-3], multiply(own[..., -4:], from_rotation_vector(change[..., -3:]))]
    return jnp.concatenate(parts, -1)


def displacement(coordinates: Sequence[Entry], start: Array, end: Array) -> Array:
    """The step by which `moved` takes one `qpos` to another."""
    parts = []
    for entry in coordinates:
        old, new = (x[..., entry.qpos : entry.qpos + COORDINATE_SIZES[entry.kind][0]] for x in (start, end))
        if old.shape[-1] == 1:
            parts.append(new - old)
        else:
            turn = multiply(conjugate(old[..., -4:]), new[..., -4:])
            parts += [new[..., :-4] - old[..., :-4], to_rotation_vector(turn)]
    return jnp.concatenate(parts, -1)
