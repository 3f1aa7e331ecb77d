"""How much a loop's joint must yield, near a singular pose or where it cannot be closed.

This is the damping of Levenberg and Marquardt, and it grows with the error, as in Sugihara (2011). It is measured
against the mass of the whole loop, so a light body that bears a heavy one is not made soft.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import dot, norm, ratio, trace

from ._joints import Joints
from ._trees import Trees

_LEAST, _DAMPING = 1e-6, 10  # Of the error, which is relative to the loop's size.
_CLOSED = 2e-3  # Of the loop's size, or rad. A narrower gap is one that the position pass left.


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

    def add_body(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        """The loop moves each subtree that has one of its movable ends, and not the other."""
        (until, totals), c = sums, order[i]
        has_a, has_b = (frames.movable[end] & (i <= place[end]) & (place[end] < ends[i]) for end in (a, b))
        until = jnp.where((has_a != has_b) & frames.movable[c], jnp.maximum(until, ends[i]), until)

        def add(totals: Array) -> Array:
            frame, mass = frames[c], bodies.mass[c]
            offset, spin = frame.pose.position - origin + frame.center - arm, frame.twist[3:]
            inertia = mass * dot(offset, offset) + trace(bodies.inertia[c]) / 2
            armature = jnp.where(trees.jointed[c], joints.dof_rules.armature[trees.joint[c], 3], 0)
            sums = totals[:3] + jnp.stack([mass, inertia, armature])
            return jnp.append(sums, jnp.maximum(totals[3], dot(spin, spin)))

        return until, when((i < until) & frames.movable[c], add, totals)

    mass, inertia, armature, spin_square = each(len(order), add_body, (jnp.int32(0), jnp.zeros(4, h.dtype)))[1]
    size_square = ratio(inertia, mass)
    responses = jnp.stack([size_square, 1]) * ratio(1, inertia + armature)
    linear, angular = joints.gap(j, frames.pose)
    error = jnp.sqrt(ratio(dot(linear, linear), size_square) + dot(angular, angular) + _LEAST**2)
    # A gap that is new, as after a teleport, may well close at once. Only one that lasts is a conflict.
    yielding = jnp.where((error > _CLOSED) & joints.state.was_open[j], jnp.maximum(jnp.sqrt(error), error), 0)
    joints.state.was_open[j] = error > _CLOSED
    # A velocity that the loop does not have yet, or that an immovable end forces on it, may be one that it cannot have.
    asked = jnp.stack([joints.target[j], *(jnp.where(frames.movable[end], 0, frames.twist[end]) for end in (a, b))])
    opening = h * (ratio(norm(asked[:, :3]), jnp.sqrt(jnp.maximum(size_square, 1e-12))) + norm(asked[:, 3:])).sum()
    safe = responses * jnp.minimum(_DAMPING * error + h * h * spin_square + opening, 1)
    return Regularization(responses * yielding, safe, jnp.stack([mass, inertia + armature]))
