"""Whether a world still has the structure that its scene's step was compiled for."""

from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import DYNAMIC
from jointwise.fuse import Table, each
from jointwise.joints import UNBOUNDED, Rules, is_soft, joint_ends

from ..articulation import BALL, EULER, Articulation, tendon_needs
from ..layout import Layout


def for_all(items: Any, holds: Callable[[Array], Any], unroll: Literal[True, "gpu"] = "gpu") -> Array:
    fails = Table.zeros((), Table.field(dtype=bool))
    each(items, lambda i: fails.add((), jnp.logical_not(holds(i))), parallel=True, unroll=unroll)
    return ~fails[()]


def is_as_built(layout: Layout, tree: Articulation, data: Table, rules: Rules) -> Array:
    """In all that only the user can change. `Coordinates.measure` checks what a step can."""
    built = Table.constant(tree.as_built)
    dynamic = Table.constant(tree.owners.dynamic)
    graph = Table.constant(layout.graph)
    ends, world = joint_ends(layout.graph, data.joint_state), layout.bodies

    def body_fits(b: Array) -> Array:
        return (data.bodies.enabled[b] & (data.bodies.type[b] == DYNAMIC)) == dynamic[b]

    def joint_holds(j: Array) -> Array:
        a, b = ends[j]
        enabled = (a != world) & data.bodies.enabled[a] & ((b == world) | data.bodies.enabled[b])
        return (rules.joints.enabled[j] & enabled) == built.holds[j]

    def joint_fits(j: Array) -> Array:
        rule, dofs, turning = rules.joints[j], rules.dofs[j], built.turning[j]
        fits = (dofs.free == built.free[j]).all() & (dofs.free | (dofs.lower == 0)).all()
        fits &= (rule.collide == built.collide[j]) & ~rule.cone
        fits &= ~built.floats[j] | (~dofs.bounded & (dofs.stiffness == 0)).all()
        return fits & jnp.where(turning == BALL, ~rule.euler, (turning != EULER) | rule.euler)

    def loop_fits(j: Array) -> Array:
        dofs = rules.dofs[j]
        yields = "solref" in data.joints and is_soft(data.joints[graph.lead[j]])
        return (dofs.damping + dofs.armature == 0).all() & (yields == graph.soft[j])

    def limit_fits(k: Array) -> Array:
        j, axis = Table.constant((tree.links.joint, tree.links.axis))[k]
        rule = rules.dofs[j, axis]
        unlimited = (rule.lower == -UNBOUNDED) & (rule.upper == UNBOUNDED)
        return unlimited | ("limit_solref" in data.joints and data.joints.limit_solref[graph.member[j, axis]][0] != 0)

    def tendon_fits(t: Array) -> Array:
        locked, implicit, bounded = tendon_needs(data.tendons[t])
        fits = (locked == built.locked_tendons[t]) & (built.implicit_tendons[t] | ~implicit)
        return fits & (built.bounded_tendons[t] | ~bounded)

    in_use = np.union1d(tree.members.joint[tree.members.joint >= 0], tree.loops)
    checks = [
        (layout.bodies, body_fits),
        (len(layout.graph.lead), joint_holds),
        (in_use, joint_fits),
        (tree.loops, loop_fits),
        (np.flatnonzero((tree.links.joint >= 0) & (not tree.rigid_limits)), limit_fits),
        (len(data.tendons) if "tendons" in data else 0, tendon_fits),
        (len(tree.as_built.actuator_kinds), lambda i: data.actuators.kind[i] == built.actuator_kinds[i]),
        *_material_checks(layout, tree, data),
    ]
    return jnp.stack([for_all(*check) for check in checks]).all()


def _material_checks(layout: Layout, tree: Articulation, data: Table) -> list[tuple[Any, Callable]]:
    def does_not_resist_spin(table: Table) -> Callable:
        return lambda i: jnp.maximum(table.rolling_friction[i], table.torsional_friction[i]) <= 0

    explicit = len(layout.materials.explicit)
    checks: list[tuple[Any, Callable]] = []
    if not tree.spin_friction:
        checks.append((tree.pairs.shapes, does_not_resist_spin(data.shapes)))
        checks += [(explicit, does_not_resist_spin(data.pairs))] if explicit else []
    if tree.soft_contacts:
        checks.append((np.flatnonzero(tree.as_built.soft_shapes), lambda s: data.shapes.solref[s][0] != 0))
        checks.append((np.flatnonzero(tree.as_built.soft_pairs), lambda p: data.pairs.solref[p][0] != 0))
        checks.append((explicit, lambda p: data.pairs.softness[p] < 0))
        checks.append((tree.pairs.shapes, lambda s: data.shapes.restitution[s] == 0))
    return checks
