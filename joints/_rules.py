"""Turn typed joints into data for one formula: what each of a joint's six axes may do."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, routine, when

from ._graph import JointGraph
from ._impedance import creep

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
    most_impulse: Array


class Rules(NamedTuple):
    joints: Table[JointRule]
    dofs: Table[DofRule]
    creep: Table | None  # Of each axis, in a scene where some have a `friction_solref`.


def derive_rules(graph: JointGraph, joints: Table, h: Array, tied: np.ndarray) -> Rules:
    """`joints` is the table of `JointArrays`. Tendons read any axis of the `tied` joints, so none of those is plain."""
    count, flag, real = len(graph.lead), Table.field(dtype=bool), Table.field()
    rules = Table.empty(count, JointRule._make([flag] * 8 + [real] * 3))
    dofs = Table.empty((count, 6), DofRule(flag, flag, flag, *[real] * 9))
    creeps = Table.empty((count, 6), Table.field(2)) if "friction_solref" in joints else None
    shape, untied = Table.constant(graph), Table.constant(~np.isin(np.arange(count), tied))

    def derive(j: Array) -> None:
        lead, compound = shape.lead[j], shape.compound[j]

        def derive_axis(k: Array, whole: JointRule) -> JointRule:
            member = shape.member[j, k]
            source = jnp.where(member < 0, lead, member)
            joint, sign = joints[source], shape.sign[j, k]
            own_axis = jnp.where(compound, member >= 0, k == jnp.where(joint.type == HINGE, 3, 0))
            single = own_axis & ((joint.type == HINGE) | (joint.type == SLIDER))
            rule = when(single, lambda _: _single_rule(joints[source], sign), _locked_rule(h))
            several = (joint.type == SIX_DOF) | ((joint.type == BALL) & (k >= 3))
            rule = dofs[j, k] = when(several, lambda _: _rule_among_several(joints[source], k), rule)
            if creeps is not None:
                creeps[j, k] = when(rule.driven, lambda _: creep(joints[source], h), jnp.zeros(2, h.dtype))
            loose = rule.free & ~rule.bounded & (rule.stiffness == 0) & ~shape.actuated[j, k]
            return whole._replace(
                enabled=whole.enabled & joint.enabled,
                collide=whole.collide | joint.enable_collision,
                idle=whole.idle & loose & (rule.damping + rule.armature == 0),
                euler=whole.euler | ((k >= 3) & ~loose),
                beyond_x=whole.beyond_x | ((k != 3) & rule.free),
                plain=whole.plain & jnp.where(rule.free, k == 3, rule.lower == 0),
                spins=whole.spins | ((k >= 3) & (rule.upper - rule.lower > 2 * np.pi)),
                most_force=jnp.minimum(whole.most_force, joint.break_force),
                most_impulse=jnp.minimum(whole.most_impulse, joint.break_impulse),
                most_torque=jnp.minimum(whole.most_torque, joint.break_torque),
            )

        never = jnp.full((), jnp.inf, h.dtype)
        whole = each(6, derive_axis, JointRule(True, False, True, False, False, False, True, False, *[never] * 3))  # type: ignore[arg-type]
        ball = joints.type[lead] == BALL
        plain = whole.plain & ~ball & untied[j]
        weld = plain & ~dofs.free[j, 3]  # It has no angles, so it has no singular pose, however far it is forced open.
        rules[j] = whole._replace(euler=(whole.euler | compound) & ~ball & ~weld, cone=whole.euler & ball, plain=plain)

    routine(lambda: each(count, derive, parallel=True), "derive_rules")()  # So that groups of worlds can share it.
    return Rules(rules, dofs, creeps)


def _locked_rule(like: Array) -> DofRule:
    return DofRule._make([*[jnp.bool(False)] * 3, *[jnp.zeros_like(like)] * 9])


def _bounded_rule(unlocked: Any, limited: Array, limits: Array) -> DofRule:
    lower, upper = jnp.where(limited, limits, jnp.where(unlocked, jnp.array([-UNBOUNDED, UNBOUNDED]), 0))
    return _locked_rule(lower)._replace(free=lower < upper, bounded=(lower < upper) & limited, lower=lower, upper=upper)


def _single_rule(joint: Any, sign: Array) -> DofRule:
    """Of a hinge's or a slider's own axis."""
    rule = _bounded_rule(True, joint.enable_limits, jnp.where(sign > 0, joint.limits, -joint.limits[::-1]))
    motor_force = jnp.minimum(joint.max_motor_force, 1e20)
    driven = rule.free & (joint.friction_loss + motor_force > 0)
    return rule._replace(
        bounded=rule.bounded | driven,
        driven=driven,
        stiffness=joint.stiffness,
        equilibrium=sign * joint.equilibrium,
        damping=joint.damping,
        armature=joint.armature,
        friction=joint.friction_loss,
        motor_speed=sign * joint.motor_speed,
        motor_force=motor_force,
    )


def _rule_among_several(joint: Any, k: Array) -> DofRule:
    """Of one of a ball's turns, or of any axis of a 6dof joint."""
    six = joint.type == SIX_DOF

    def on_axis(values: Array) -> Array:
        return jnp.where(jnp.arange(6) == k, values.T, 0).sum(-1)

    def six_dof(name: str) -> Array:
        return on_axis(jnp.concatenate([joint["linear_" + name], joint["angular_" + name]]))

    # A swing about Y leans X towards Z, so it is `swing_limit_z` that bounds it.
    half_angle = on_axis(jnp.stack([joint.twist_limit] * 4 + [joint.swing_limit_z, joint.swing_limit_y]))
    motion, spring = six_dof("motion"), jnp.where(six, six_dof("stiffness"), 0)
    limits = jnp.where(six, six_dof("limits"), jnp.stack([-half_angle, half_angle]))
    return _bounded_rule(
        ~six | (motion != LOCKED), jnp.where(six, motion == LIMITED, joint.enable_limits), limits
    )._replace(
        stiffness=spring,
        equilibrium=six_dof("equilibrium"),
        damping=joint.free_damping + jnp.where(spring > 0, six_dof("damping"), 0),
        armature=joint.free_armature,
    )
