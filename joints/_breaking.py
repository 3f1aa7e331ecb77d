"""Whether a step's loads break a joint.

A rigid hit can fall across two steps: the first slows it to close the gap, and the second stops it. So the last four
steps' impulses p are looked at together. What both the middle ones have over the outer ones is one hit, of

    p1 + p2 - max(p0, p3)

For a load that is steady, that sets in or that ends, this is no more than one step's impulse.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jointwise.fuse import Table, each, when
from jointwise.spatial import cross, norm

from ._rules import JointRule

_UNBREAKABLE = 1e29  # N, N·m or N·s


def can_break(rule: JointRule) -> Array:
    return jnp.minimum(jnp.minimum(rule.most_force, rule.most_torque), rule.most_impulse) < _UNBREAKABLE


def record_load(state: Table, j: Array, load: Array, arm: Array) -> None:
    """`load` and the anchor's `arm` refer to A's centre."""
    state.force[j], state.torque[j] = load[:3], load[3:] - cross(arm, load[:3])


def judge_loads(rules: Table[JointRule], state: Table, hit_began: Any, h: Array) -> None:
    """Note the peaks, and break the joints that bore too much.

    Two steps count as one force or torque only if a `hit_began` in the first. Otherwise a motor's pulse would double.
    """

    def judge(j: Array) -> None:
        rule = rules[j]
        earlier = state.last_impulses[j]
        loads = jnp.stack([norm(state.force[j]), norm(state.torque[j])])
        impulses = h * loads
        state.last_impulses[j] = jnp.concatenate([earlier[1:], jnp.append(impulses, hit_began)[None]])
        hit = jnp.maximum(earlier[1, :2] + earlier[2, :2] - jnp.maximum(earlier[0, :2], impulses), impulses)
        loads = jnp.where(earlier[1, 2] > 0, jnp.maximum(loads, hit / h), loads)
        if "peak" in state:
            state.peak[j] = jnp.maximum(state.peak[j], loads)

        def snap() -> None:
            state.broken[j], state.just_broke[j], state.attached[j] = True, True, False

        when((loads[0] > rule.most_force) | (loads[1] > rule.most_torque) | (hit[0] > rule.most_impulse), snap)

    each(len(rules), lambda j: when(state.attached[j], lambda: judge(j)), parallel=True)
