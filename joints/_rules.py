"""Turn typed joints into data for one formula: what each of a joint's six axes may do."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, routine

from ._graph import JointGraph

JOINT_TYPES = ("fixed", "ball", "hinge", "slider", "6dof")
FIXED, BALL, HINGE, SLIDER, SIX_DOF = range(5)
MOTIONS = ("locked", "limited", "free")
LOCKED, LIMITED, FREE = range(3)
UNBOUNDED = 1e9  # Finite, since infinity would turn derivatives into NaN.


class DofRule(NamedTuple):
    free: Array
    bounded: Array  # It has a limit, a motor or friction, and so needs iterating.
    driven: Array  # It has a motor or friction.
    lower: Array  # Also where a locked axis is held.
    upper: Array
    stiffness: Array
    equilibrium: Array
    damping: Array
    armature: Array
    friction: Array
    motor_speed: Array
    motor_force: Array


class JointRule(NamedTuple):
    enabled: Array
    collide: Array
    idle: Array  # All six axes are free and nothing acts on them.
    euler: Array  # Its angles are intrinsic XYZ.
    cone: Array  # Its angles are swing and twist. With neither, it turns freely about orthonormal axes.
    beyond_x: Array  # Some axis is free besides the turn about X.
    plain: Array  # A hinge or a weld: all other axes are locked at zero.
    spins: Array  # It can turn without end.
    most_force: Array
    most_torque: Array


class Rules(NamedTuple):
    joints: Table[JointRule]
    dofs: Table[DofRule]


def derive_rules(graph: JointGraph, joints: Table, h: Array, tied: np.ndarray) -> Rules:
    """`joints` is the table of `JointArrays`. Tendons read any axis of the `tied` joints, so none of those is plain."""
    count, flag, real = len(graph.lead), Table.field(dtype=bool), Table.field()
    rules = Table.empty(count, JointRule._make([flag] * 8 + [real] * 2))
    dofs = Table.empty((count, 6), DofRule(flag, flag, flag, *[real] * 9), graph.usual_dofs())
    shape, untied = Table.constant(graph), Table.constant(~np.isin(np.arange(count), tied))

    def derive(j: Array) -> None:
        lead, compound = shape.lead[j], shape.compound[j]

        def derive_axis(k: Array, whole: JointRule) -> JointRule:
            member = shape.member[j, k]
            joint = joints[jnp.where(member < 0, lead, member)]
            own_axis = jnp.where(compound, member >= 0, k == jnp.where(joint.type == HINGE, 3, 0))
            rule = _dof_rule(joint, k, own_axis, shape.sign[j, k])
            dofs[j, k] = rule
            loose = rule.free & ~rule.bounded & (rule.stiffness == 0) & ~shape.actuated[j, k]
            return whole._replace(
                enabled=whole.enabled & joint.enabled,
                collide=whole.collide | joint.enable_collision,
                idle=whole.idle & loose & (rule.damping + rule.armature == 0),
                euler=whole.euler | ((k >= 3) & ~loose),
                beyond_x=whole.beyond_x | ((k != 3) & rule.free),
                plain=whole.plain & jnp.where(rule.free, k == 3, rule.lower == 0),
                spins=whole.spins | ((k >= 3) & (rule.upper - rule.lower > 2 * np.pi)),
                most_force=jnp.minimum(
                    whole.most_force,
                    jnp.minimum(jnp.minimum(joint.break_impulse, 1e30) / h, joint.break_force),
                ),
                most_torque=jnp.minimum(whole.most_torque, joint.break_torque),
            )

        never = jnp.full((), jnp.inf, h.dtype)
        whole = each(6, derive_axis, JointRule(True, False, True, False, False, False, True, False, never, never))  # type: ignore[arg-type]
        ball = joints.type[lead] == BALL
        plain = whole.plain & ~ball & untied[j]
        weld = plain & ~dofs.free[j, 3]  # It has no angles, so it has no singular pose, however far it is forced open.
        rules[j] = whole._replace(euler=(whole.euler | compound) & ~ball & ~weld, cone=whole.euler & ball, plain=plain)

    routine(lambda: each(count, derive, parallel=True), "derive_rules")()  # So that groups of worlds can share it.
    return Rules(rules, dofs)


def _dof_rule(joint: Any, k: Array, own_axis: Array, sign: Array) -> DofRule:
    kind, is_k = joint.type, jnp.arange(6) == k
    single = own_axis & ((kind == HINGE) | (kind == SLIDER))
    ball, six = (kind == BALL) & (k >= 3), kind == SIX_DOF

    def on_axis(values: Array) -> Array:
        return jnp.where(is_k, values.T, 0).sum(-1)

    def six_dof(name: str) -> Array:
        return on_axis(jnp.concatenate([joint["linear_" + name], joint["angular_" + name]]))

    def choose(if_single: Array, otherwise: Array | float = 0.0) -> Array:
        return jnp.where(single, if_single, otherwise)

    motion = six_dof("motion")
    # A swing about Y leans X towards Z, so it is `swing_limit_z` that bounds it.
    half_angle = on_axis(jnp.stack([joint.twist_limit] * 4 + [joint.swing_limit_z, joint.swing_limit_y]))
    limits = choose(
        jnp.where(sign > 0, joint.limits, -joint.limits[::-1]),
        jnp.where(six, six_dof("limits"), jnp.stack([-half_angle, half_angle])),
    )
    unlocked = single | ball | (six & (motion != LOCKED))
    limited = unlocked & jnp.where(six, motion == LIMITED, joint.enable_limits)
    lower, upper = jnp.where(limited, limits, jnp.where(unlocked, jnp.array([-UNBOUNDED, UNBOUNDED]), 0))
    free, spring = lower < upper, jnp.where(six, six_dof("stiffness"), 0)
    friction, motor_force = choose(joint.friction_loss), choose(jnp.minimum(joint.max_motor_force, 1e20))
    driven = free & (friction + motor_force > 0)
    return DofRule(
        free=free,
        bounded=driven | (free & limited),
        driven=driven,
        lower=lower,
        upper=upper,
        stiffness=choose(joint.stiffness, spring),
        equilibrium=choose(sign * joint.equilibrium, six_dof("equilibrium")),
        damping=choose(joint.damping, joint.free_damping + jnp.where(spring > 0, six_dof("damping"), 0)),
        armature=choose(joint.armature, joint.free_armature),
        friction=friction,
        motor_speed=sign * joint.motor_speed,
        motor_force=motor_force,
    )
