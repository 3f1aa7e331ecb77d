"""Give a kinematic body that is placed anew in each step the velocity of that motion, while a rigid joint holds it.

Without it the joint would move its other body, and leave behind whatever that carries. A *jump* is how far the body was
placed from where the last step left it. Only the part that repeats the last jump counts, so one alone flings nothing.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import KINEMATIC
from jointwise.fuse import Table, each, when
from jointwise.joints import joint_ends
from jointwise.spatial import conjugate, dot, from_rotation_vector, multiply, ratio, to_rotation_vector

from .layout import Layout


class Holders:
    """Make it before the step, and `restore` after."""

    def __init__(self, layout: Layout, data: Table, h: Array) -> None:
        bodies, graph, self._numbers = data.bodies, layout.graph, Table.constant(layout.holders)
        self._motion = Table.join(bodies.position, bodies.rotation, bodies.linear_velocity, bodies.angular_velocity)
        self._last_pose, vector = Table.join(bodies.last_position, bodies.last_rotation), Table.field(3)
        self._written = Table.empty(len(layout.holders), (vector, Table.field(4), vector, vector))
        self._moves = Table.empty(len(layout.holders), Table.field(dtype=bool))
        may_hold = graph.rewirable | np.isin(graph.body_a, layout.holders) | np.isin(graph.body_b, layout.holders)
        ends, attached = joint_ends(graph, data.joint_state), data.joint_state.attached

        def start(i: Array) -> None:
            b = self._numbers[i]
            (position, rotation, linear, angular), last = self._motion[b], self._last_pose[b]
            jump = jnp.stack([position - last[0], to_rotation_vector(multiply(rotation, conjugate(last[1])))])
            jump = jnp.where(jnp.stack([True, (rotation != last[1]).any()])[:, None], jump, 0)
            steady = jump * jnp.clip(ratio(dot(jump, bodies.last_jump[b]), dot(jump, jump)), 0, 1)[:, None]
            bodies.last_jump[b], self._written[i] = jump, (position, rotation, linear, angular)

            def holds(j: Array, so_far: Array) -> Array:
                return so_far | (attached[j] & ((ends[j][0] == b) | (ends[j][1] == b)))

            def step_back() -> None:
                turned = multiply(from_rotation_vector(-steady[1]), rotation)
                self._motion[b] = position - steady[0], turned, linear + steady[0] / h, angular + steady[1] / h

            is_held = each(np.flatnonzero(may_hold & ~graph.soft), holds, np.False_)
            moves = self._moves[i] = is_held & (bodies.type[b] == KINEMATIC) & bodies.enabled[b] & (steady != 0).any()
            when(moves, step_back)

        each(len(layout.holders), start, parallel=True)

    def restore(self) -> None:
        """The step has moved each to where it was placed. One with no velocity of its own is put there to the bit."""

        def restore_one(i: Array) -> None:
            b, written = self._numbers[i], self._written[i]

            def put_back() -> None:
                pairs = zip(written[2:], written[:2], self._motion[b][:2], strict=True)
                self._motion[b] = *(jnp.where((own != 0).any(), moved, old) for own, old, moved in pairs), *written[2:]

            when(self._moves[i], put_back)
            self._last_pose[b] = self._motion[b][:2]

        each(len(self._numbers), restore_one, parallel=True)
