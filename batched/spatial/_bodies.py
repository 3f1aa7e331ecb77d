"""A rigid body's place and motion."""

from typing import NamedTuple

import jax
from jax import Array, lax

from ._quaternions import multiply, rotate
from ._vectors import dot


class Pose(NamedTuple):
    position: Array
    rotation: Array

    def carrying(self, position: Array, rotation: Array) -> "Pose":
        """Of a frame that is given in this one's axes."""
        return Pose(self.position + rotate(self.rotation, position), multiply(self.rotation, rotation))


class Frame(NamedTuple):
    """A body at the start of a step. Its centre is its centre of mass or, if it is immovable, its origin."""

    pose: Pose
    center: Array  # From the origin, in world axes. Differences of such arms stay exact far from the world's origin.
    twist: Array  # At the centre.
    movable: Array


@jax.jit
def advance(pose: Pose, center: Array, linear: Array, turn: Array, rounding: Array) -> tuple[Pose, Array, Array]:
    """Move a body's `center`, and turn the body about it. Also returns the turned `center`, and the new `rounding`.

    That is what the position could not hold of earlier moves (Kahan's summation). Carried on, it neither wanders
    nor swallows slow motion far from the origin.
    """
    rotation, turned = multiply(turn, pose.rotation), rotate(turn, center)
    shift = linear + (center - turned) + rounding
    position = pose.position + shift
    return (
        Pose(position, rotation * (1 / lax.sqrt(dot(rotation, rotation)))),
        turned,
        shift - (position - pose.position),
    )
