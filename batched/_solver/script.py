"""Give kinematic bodies the motion that their controllers worked out ahead."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each
from jointwise.spatial import Pose

SCRIPT_STEPS = 16


class Cue(NamedTuple):
    """One controller's physics step. The last three have an entry for translation, and one for rotation."""

    pose: Pose  # At its end.
    velocities: Array
    sets_velocity: Array
    sets_pose: Array


class Script:
    def __init__(self, scripted: np.ndarray, cues: Table[Cue], step: Array, bodies: Table) -> None:
        self.body_of, self.cues, self.step, self.bodies = Table.constant(scripted), cues, step, bodies

    def set_velocities(self) -> None:
        def set_velocity(c: Array) -> None:
            b, cue = self.body_of[c], self.cues[c, self.step]
            for channel, table in enumerate((self.bodies.linear_velocity, self.bodies.angular_velocity)):
                table[b] = jnp.where(cue.sets_velocity[channel], cue.velocities[channel], table[b])

        each(len(self.body_of), set_velocity, parallel=True)

    def set_poses(self) -> None:
        """The step has moved each body by its velocity. This puts it on its target to the last bit."""

        def set_pose(c: Array) -> None:
            b, cue, bodies = self.body_of[c], self.cues[c, self.step], self.bodies
            bodies.position[b] = jnp.where(cue.sets_pose[0], cue.pose.position, bodies.position[b])
            bodies.rounding[b] = jnp.where(cue.sets_pose[0], 0, bodies.rounding[b])
            bodies.rotation[b] = jnp.where(cue.sets_pose[1], cue.pose.rotation, bodies.rotation[b])

        each(len(self.body_of), set_pose, parallel=True)
