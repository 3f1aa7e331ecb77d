"""The centripetal, Coriolis and gyroscopic terms of each tree, which depend on the very change that they cause."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import (
    FAST,
    FAST_IN_FLIGHT,
    FAST_PASSIVE_TOLERANCE,
    MOST_CORRECTIONS,
    MOST_FAST_CORRECTIONS,
    PASSIVE_TOLERANCE,
    TOLERANCE,
)
from jointwise.fuse import Table, each, repeat, when
from jointwise.spatial import solve_3x3

from ..fast_spin import free_rotation
from .links import Links
from .rows import Unknowns


def settle(
    links: Links, z: Unknowns, added: Unknowns, add: Callable[[Callable], None], find_changes: Callable[[], None]
) -> Array:
    """Take the terms at the middle of the step, which makes it reversible. Returns whether they settled.

    One correction is usually enough. After it, a motion of x rad a step would still grow by x⁴ / 4. A share of x² / 8
    more cancels that, and the Coriolis terms turn at up to twice a body's spin. `add(whiten)` adds to z, by way of
    `added`. Each tree is judged alone, so that it moves as it would in a scene of its own.
    """
    tree, turn_squares = links.tree, links.coordinates.turn_square
    trees, unsettled = Table.constant(tree.trees), Table.empty(len(tree.trees.support), Table.field(dtype=bool))
    is_alone = len(trees) == 1

    def correct(number: Array, support: Array) -> tuple[Array, Array]:
        def share(t: Array) -> Array:
            return (1 + jnp.where(number == 0, turn_squares[t], 0)) / 2

        def judge(t: Array, left: Array) -> Array:
            own = trees[t]
            is_fast = (own.passive & (turn_squares[t] > FAST**2)) | links.coordinates.has_rotor[t]
            change, total = (rows.speeds(rows, 0, own.support)[0] for rows in (added, z))
            tolerance = jnp.where(is_fast, FAST_PASSIVE_TOLERANCE, jnp.where(own.passive, PASSIVE_TOLERANCE, TOLERANCE))
            most = jnp.where(is_fast, MOST_FAST_CORRECTIONS, MOST_CORRECTIONS)
            unsettled[t], again = (~(change <= bar**2 * total) for bar in (TOLERANCE, tolerance))
            return left | jnp.where(again & (number + 1 < most), own.support, 0)

        def judge_if_corrected(t: Array, left: Array) -> Array:
            return when(is_alone or support & trees.support[t] != 0, partial(judge, t), left)

        add(lambda rows: links.update_velocity_terms(rows, share, tree.whole_support if is_alone else support))
        left = each(len(trees), judge_if_corrected, np.int32(0), unroll=True)
        when(left != 0, find_changes, rare=True)
        return left, left != 0

    most = MOST_FAST_CORRECTIONS if tree.trees.passive.any() or tree.hinged_leaves.any() else MOST_CORRECTIONS
    repeat(most, correct, np.int32(tree.whole_support))
    return each(len(trees), lambda t, settled: settled & ~unsettled[t], np.True_, unroll=True)


def fly(links: Links, touched: Array | int, velocity: Table) -> None:
    """Give each body in free flight the change that turns it in this step, and the `velocity` that it then has.

    `touched` is the support of all the contacts.
    """
    coordinates = links.coordinates

    def fly_one(own: list[Array]) -> None:
        inertia = links.masses.inertia.tensor[own[-1]]
        kicked = jnp.stack([velocity[k] for k in own]) - solve_3x3(inertia, links.bias[own[-1]][3:])
        for k, mean, last in zip(own, *free_rotation(inertia, kicked, links.h), strict=True):
            links.dofs.change[k], velocity[k] = mean - links.dofs.velocity[k], last

    def if_flying(m: Array) -> None:
        member = coordinates.members[m]
        owner = coordinates.owners[member.body]
        fast = coordinates.turn_square[owner.tree] > FAST_IN_FLIGHT**2
        flies = fast & coordinates.is_idle(member.joint) & (owner.support & touched == 0)
        when(flies, partial(fly_one, [member.links[k] for k in range(3, 6)]))

    each(links.tree.loose, if_flying)
