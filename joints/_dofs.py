"""The laws of one degree of freedom: its spring and damper, its limits, and its motor and friction."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from jointwise._tuning import LAST_MIDDLE_ANGLE, LIMIT_SLOP, OVERRUN, SPECULATIVE_JOINT_SPEED
from jointwise.fuse import Table
from jointwise.spatial import Frame

from ._bounds import Drive, least_speeds, soft_speeds
from ._impedance import soft_law
from ._rules import UNBOUNDED, DofRule, Rules


class Dof(NamedTuple):
    """A joint's coordinate or a tendon's length. The step gives it  explicit_impulse - diagonal * change."""

    position: Array
    velocity: Array  # At the start of the step.
    impulse: Array  # Of its spring, damper and actuators, as at the start of the step.
    diagonal: Array  # What it adds to the mass matrix: armature + h damping + h² stiffness.
    spring: Array  # h² stiffness.
    lag: Array  # From 0, which conserves a soft spring's energy, to 1, which calms one too stiff for the step.
    change: Array  # Of the velocity, as last solved.

    @property
    def explicit_impulse(self) -> Array:
        return self.impulse - self.lag * self.spring * self.velocity


def dof_fields() -> Dof:
    return Dof._make([Table.field()] * len(Dof._fields))


class JointDofs(Protocol):
    """The joints, as actuators and tendons see them. `j` numbers a joint, and `k` one of its six axes."""

    dofs: Table[Dof]

    def place(self, j: Array, k: Array) -> Any:
        """The index in `dofs`."""

    def is_active(self, j: Array) -> Array: ...

    def is_free(self, j: Array, k: Array) -> Array: ...

    def is_tree_dof(self, j: Array, k: Array) -> Array: ...


class Mechanism(Protocol):
    """The bodies, as actuators and tendons see them."""

    frames: Table[Frame]

    def apply_impulse(self, body: Array, impulse: Array) -> None:
        """About the body's centre."""

    def apply_to_dof(self, j: Array, k: Array, impulse: Array) -> None: ...


def start_dof(rule: DofRule, position: Array, velocity: Array, applied: Array | float, h: Array) -> Dof:
    spring, force = h * h * rule.stiffness, rule.stiffness * (rule.equilibrium - position) - rule.damping * velocity
    return Dof(position, velocity, h * (force + applied), rule.armature + h * rule.damping + spring, spring, 1, 0)  # type: ignore[arg-type]


class Limits(NamedTuple):
    speeds: Array  # The least and the most velocity, in each of the two passes.
    compliance: Any  # The speed that a unit impulse gives way by.
    overrun: Any  # It is rigid, and is giving way.


def nears_gimbal_lock(middle: DofRule, angle: Array, rates: Array, h: Array) -> Array:
    """Whether three angles may reach it, although the `middle` one's limits forbid that. Soft ones then turn rigid."""
    forbids = middle.free & (jnp.maximum(-middle.lower, middle.upper) < LAST_MIDDLE_ANGLE)
    return forbids & (jnp.abs(angle) + 2 * h * jnp.abs(rates).max() > LAST_MIDDLE_ANGLE)


def soft_limits(joint: Any, gaps: Array, velocity: Array, h: Array) -> Limits:
    """`joint` may be a tendon too. The `gaps` are to each limit, which has no force until it is overrun."""
    side = jnp.where(gaps[0] < gaps[1], 1, -1)
    law = soft_law(joint.limit_solref, joint.limit_solimp, joint.limit_inverse_weight, gaps.min(), side * velocity, h)
    least, most = jnp.where(gaps < 0, law.least_speed, -UNBOUNDED)
    return Limits(jnp.array([[least, -most]] * 2), law.compliance, False)


def limits(
    joint: Any, gaps: Array, velocity: Array, noise: Array, softness: Array | None, h: Array, may_give: Any = True
) -> Limits:
    """Soft if the `joint` has a `limit_solref`, or else by the world's `softness`. A scene may have neither."""
    least, most = (least_speeds(gap, noise, LIMIT_SLOP, h) for gap in gaps)
    overrun = gaps.min() < -OVERRUN
    if softness is not None:
        least = soft_speeds(gaps[0], velocity, least, softness, h)[:2]
        most = soft_speeds(gaps[1], -velocity, most, softness, h)[:2]
        overrun &= softness == 0
    speeds = jnp.stack([jnp.stack(least), -jnp.stack(most)], 1)
    if joint is None:
        return Limits(speeds, None, overrun)
    soft, is_soft = soft_limits(joint, gaps, velocity, h), (joint.limit_solref[0] != 0) & may_give
    return Limits(jnp.where(is_soft, soft.speeds, speeds), jnp.where(is_soft, soft.compliance, 0), overrun & ~is_soft)


def may_reach(gaps: Array, velocity: Array, h: Array) -> Array:
    """Whether a coordinate that is this far from its limits may well reach one within the step."""
    return (gaps < h * (2 * jnp.stack([-velocity, velocity]) + SPECULATIVE_JOINT_SPEED)).any() | (gaps.min() < 0)


def drive_of(rules: Rules, j: Array, k: Array, velocity: Array, h: Array) -> Drive:
    """Of one of a joint's axes, whose `velocity` is that at the start of the step."""
    rule, creep = rules.dofs[j, k], None if rules.creep is None else rules.creep[j, k] * jnp.stack([velocity, 1])
    return Drive(rule.motor_speed, h * rule.motor_force, h * rule.friction, creep)
