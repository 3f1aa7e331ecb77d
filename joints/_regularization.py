"""How much a loop's joint must yield, near a singular pose or where it cannot be closed.

This is the damping of Levenberg and Marquardt, and it grows with the error, as in Sugihara (2011). It is measured
against the mass of the whole loop, so a light body that bears a heavy one is not made soft.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import CLOSED_LOOP, LOOP_DAMPING
from jointwise.fuse import Table, each, repeat, when
from jointwise.spatial import dot, norm, ratio, trace

from ._joints import Joints
from ._trees import Trees

_LEAST = 1e-6  # Of the error, whose root would otherwise have no derivative.


class Regularization(NamedTuple):
    """Each has a value for the linear rows, and one for the angular."""

    compliance: Array  # With it, constraints that conflict settle on their least-squares compromise.
    safe_pivot: Array  # With a smaller one, the joint's axes turn too much within the step to be trusted.
    mass: Array  # And inertia, of all that the loop moves.


def regularization(joints: Joints, trees: Trees, bodies: Table, j: Array) -> Regularization:
    """`bodies` is the table of `BodyArrays`."""
    (a, b), frames, h = joints.ends[j], joints.frames, joints.h
    order, ends = Table.constant(trees.forest.order), Table.constant(trees.forest.subtree_ends)
    place = Table.constant(np.append(np.argsort(trees.forest.order), len(order)))
    origin, arm = frames.pose.position[a], frames.center[a] + joints.geometry.arm_a[j]

    def holds(c: Array, end: Array) -> Array:
        return frames.movable[end] & (place[c] <= place[end]) & (place[end] < ends[place[c]])

    def add_body(i: Array, totals: Array) -> Array:
        c = order[i]
        frame, mass = frames[c], bodies.mass[c]
        offset, spin = frame.pose.position - origin + frame.center - arm, frame.twist[3:]
        inertia = mass * dot(offset, offset) + trace(bodies.inertia[c]) / 2
        armature = jnp.where(trees.jointed[c], joints.dof_rules.armature[trees.joint[c], 3], 0)
        sums = totals[:3] + jnp.stack([mass, inertia, armature])
        return jnp.where(frame.movable, jnp.append(sums, jnp.maximum(totals[3], dot(spin, spin))), totals)

    def add_side(side: Array, totals: Array) -> Array:
        """The loop moves the largest subtree that has this movable end, and not the other."""
        own, other, world = jnp.where(side == 0, a, b), jnp.where(side == 0, b, a), len(order)

        def climb(_: Array, state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            top, c = state
            is_apart = (c < world) & frames.movable[own] & ~holds(c, other)
            return (jnp.where(is_apart & frames.movable[c], c, top), trees.parent[c]), is_apart

        top = repeat(int(trees.forest.depth.max()) + 1, climb, (jnp.int32(world), own))[0]
        size = jnp.where(top < world, ends[place[top]] - place[top], 0)
        return each(len(order), lambda i, totals: add_body(place[top] + i, totals), totals, limit=size)

    mass, inertia, armature, spin_square = each(2, add_side, jnp.zeros(4, h.dtype))
    size_square = ratio(inertia, mass)
    responses = jnp.stack([size_square, 1]) * ratio(1, inertia + armature)
    linear, angular = joints.gap(j, frames.pose)
    error = jnp.sqrt(ratio(dot(linear, linear), size_square) + dot(angular, angular) + _LEAST**2)
    # A gap that is new, as after a teleport, may well close at once. Only one that lasts is a conflict.
    yielding = jnp.where((error > CLOSED_LOOP) & joints.state.was_open[j], jnp.maximum(jnp.sqrt(error), error), 0)
    joints.state.was_open[j] = error > CLOSED_LOOP
    # A velocity that the loop does not have yet, or that an immovable end forces on it, may be one that it cannot have.
    asked = jnp.stack([joints.target[j], *(jnp.where(frames.movable[end], 0, frames.twist[end]) for end in (a, b))])
    opening = h * (ratio(norm(asked[:, :3]), jnp.sqrt(jnp.maximum(size_square, 1e-12))) + norm(asked[:, 3:])).sum()
    safe = responses * jnp.minimum(LOOP_DAMPING * error + h * h * spin_square + opening, 1)
    rigid = Regularization(responses * yielding, safe, jnp.stack([mass, inertia + armature]))
    return when(joints.is_soft(j), lambda own: Regularization(joints.compliance[j], 0 * safe, own.mass), rigid)
