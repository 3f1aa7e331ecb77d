"""The links' state within one step: their geometry, and what their rates must satisfy."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jointwise.fuse import Table, each, routine, when
from jointwise.spatial import Frame, Pose, cross, dot, joined, matvec, norm, ratio, shift_twist, vecmat

from ._bounds import driven_rate, least_speeds, position_noise, soft_speeds
from ._coordinates import Turning, cone, euler, frame_to_capture, local_frame, mount, sharpness, unwrap
from ._layout import Linkage
from ._rules import AxisRule, LinkRule

_LIMIT_SLOP = 1e-4  # m or rad
_SURPRISE_RATE = 0.25  # m/s or rad/s
_JOLT = 0.1  # rad: a change of spin, times the step, at which the step no longer resolves the motion.
_STRAINED = 0.1  # Of the widest gap that one step can close.
_MOST_CLOSING_TURN = 0.3  # rad a step. A gap beyond the reach of the linear model closes over several steps.


class Geometry(NamedTuple):
    arm_a: Array  # From each body's centre to A's anchor.
    arm_b: Array
    slides: Array  # The axes of the linear rates, which are their own duals.
    turns: Array
    duals: Array


class Axis(NamedTuple):
    """A rate. If it is free, the step gives it the impulse  push - soft * change - lag * spring * rate."""

    position: Array
    rate: Array  # At the start of the step; zero if locked.
    push: Array
    soft: Array  # Armature + h damping + h² stiffness.
    spring: Array  # h² stiffness.
    lag: Array  # From 0, which conserves a soft spring's energy, to 1, which calms one too stiff for the step.
    change: Array  # Of the rate, as last solved.
    iterated: Array  # The tour solves its bounds.


class _Reading(NamedTuple):
    geometry: Geometry
    position: Array
    swing_bounds: Array


class Links:
    """`state` holds each link's bodies, frames, status, turn count, warm start and load from step to step."""

    def __init__(
        self,
        linkage: Linkage,
        rules: tuple[Table[LinkRule], Table[AxisRule]],
        state: Table,
        frames: Table[Frame],
        h: Array,
        softness: Array | None,
    ) -> None:
        self.count, self.shape = len(linkage.lead), Table.constant(linkage)
        self.state, self.frames, self.h, self.ends = state, frames, h, link_ends(linkage, state)
        (self.rules, self.axis_rules), self._softness = rules, softness
        vector, matrix, real, flag = Table.field(3), Table.field(3, 3), Table.field(), Table.field(dtype=bool)
        geometry = Geometry(vector, vector, matrix, matrix, matrix)
        self.active = Table.empty(self.count, flag)
        self.in_tree = Table.zeros(self.count, flag)
        self.strained = Table.zeros((), flag)  # Some gap is too wide for the pose twist to close well.
        self.geometry = Table.empty(self.count, geometry)
        self.axes = Table.empty((self.count, 6), Axis(real, real, real, real, real, real, real, flag))
        # The change of relative twist, in rates, that keeps the link's free rates and stops its locked ones.
        self.correction = Table.empty((self.count, 6), real)
        self.load = Table.zeros(self.count, Table.field(6))  # The impulse on A, about its centre.
        self._kept_impulse = Table.empty(self.count, Table.field(6))
        self._bend = Table.empty(self.count, Table.field(6))
        self._speeds = Table.empty((2, self.count, 6), (real, real))  # Least and most, for each of the two twists.
        self._read_at = routine(self._read_link)

    def attach(self, enabled: Table) -> None:
        """Let go of links that are off, broken or without a body, and capture the frames of those that return."""

        def update(j: Array) -> None:
            (a, b), rule, state = self.ends[j], self.rules[j], self.state
            attached = rule.enabled & enabled[a] & enabled[b] & (a != len(enabled) - 1) & ~state.broken[j]

            def capture() -> None:
                written = Pose(state.written_anchor[j], state.written_rotation[j])
                pose_a, pose_b = self.frames.pose[a], self.frames.pose[b]
                arm, rotation = frame_to_capture(pose_a, self._frame(j, "a"), written, state.pending[j])
                state.anchor_a[j], state.rotation_a[j] = local_frame(pose_a, arm, rotation)
                arm_b = pose_a.position - pose_b.position + arm
                state.anchor_b[j], state.rotation_b[j] = local_frame(pose_b, arm_b, rotation)
                state.angles[j], state.impulse[j], state.force[j], state.pending[j] = 0, 0, 0, False

            when(attached & ~state.attached[j], capture, rare=True)
            self.state.attached[j] = attached
            self.active[j] = attached & ~rule.idle & (self.frames.movable[a] | self.frames.movable[b])

        each(self.count, update, parallel=True)

    def each_active(self, body: Callable[[Array], None]) -> None:
        each(self.count, lambda j: when(self.active[j], lambda: body(j)), parallel=True)

    def measure(self, j: Array) -> None:
        (a, b), rule, h = (self.frames[body] for body in self.ends[j]), self.axis_rules[j], self.h
        geometry, position, swing_bounds = self._read_at(j, a.pose, b.pose)
        geometry = geometry._replace(arm_a=geometry.arm_a - a.center, arm_b=geometry.arm_b - b.center)
        raw, bend = _rates(geometry, a.twist, b.twist, self.rules.euler[j], h)
        rate = jnp.where(rule.free, raw + bend, 0)
        self.geometry[j], self._bend[j] = geometry, bend
        self.correction[j] = rate - raw + bend

        spring = h * h * rule.stiffness
        push = h * (rule.stiffness * (rule.equilibrium - position) - rule.damping * rate)
        self.axes[j] = Axis(position, rate, push, rule.armature + h * rule.damping + spring, spring, 1, 0, rule.bounded)  # type: ignore[arg-type]
        self.state.impulse[j] = jnp.where(rule.bounded, self.state.impulse[j], 0)

        def find_speeds(k: Array) -> None:
            own, here = self.axis_rules[j, k], self.axes.position[j, k]
            in_cone, bound = self.rules.cone[j] & (k >= 4), jnp.where(k == 4, swing_bounds[0], swing_bounds[1])
            noise = jnp.where(k < 3, position_noise(a.pose.position), 1e-6)
            gaps = here - jnp.where(in_cone, -bound, own.lower), jnp.where(in_cone, bound, own.upper) - here
            least, most = (
                least_speeds(gap, noise, _LIMIT_SLOP, h)
                if self._softness is None
                else soft_speeds(gap, sign * self.axes.rate[j, k], self._softness, h)
                for gap, sign in zip(gaps, (1, -1), strict=True)
            )
            for twist in (0, 1):
                self._speeds[twist, j, k] = least[twist], -most[twist]

        def steady_cone() -> None:
            """Pressed into the tip of a narrow cone, a body would rattle from side to side unless that is implicit."""
            added = h * jnp.abs(self.state.impulse[j, 4]) * sharpness(self.axis_rules.upper[j][4:], swing_bounds[0])
            Table.join(self.axes.soft, self.axes.spring).add((j, 5), (added, added))

        each(6, lambda k: when(self.axis_rules.bounded[j, k], lambda: find_speeds(k)), parallel=True)
        when(self.rules.cone[j], steady_cone)

    def refine(self, j: Array, change: Table) -> None:
        """Take the centripetal terms from the twists as solved so far, which are the ones that will move the bodies."""
        a, b = self.ends[j]
        twists = self.frames.twist[a] + change[a], self.frames.twist[b] + change[b]
        bend = _rates(self.geometry[j], *twists, self.rules.euler[j], self.h)[1]
        self.correction.add(j, bend * _trust(change[a], change[b], self.h) - self._bend[j])

    def close_gap(self, j: Array, ahead: Table[Pose]) -> None:
        """Aim the locked rates at the gap that the kept twist would leave, with the bodies at `ahead`."""
        now, (linear, angular) = self.geometry[j], self.gap(j, ahead)
        width, reach = norm(linear), _MOST_CLOSING_TURN * (norm(now.arm_a) + norm(now.arm_b) + 0.01)
        self.strained.add((), width > _STRAINED * reach)
        # Closing a wide gap by the linear model would fling the bodies round. A tree's is left to `Trees.reseat`.
        share = reach / jnp.maximum(width, reach)
        linear = linear * jnp.where(self.in_tree[j], share * share, share)
        angular = angular * (_MOST_CLOSING_TURN / jnp.maximum(norm(angular), _MOST_CLOSING_TURN))
        self.correction.add(j, joined(matvec(now.slides, linear), matvec(now.duals, angular)) * (-1 / self.h))

    def gap(self, j: Array, poses: Table[Pose]) -> tuple[Array, Array]:
        """How far A is off its locked axes, along and about the world's, with the bodies at `poses`."""
        geometry, position, _ = self._read_at(j, *(poses[body] for body in self.ends[j]))
        linear, angular = jnp.split(jnp.where(self.axis_rules.free[j], 0, position - self.axis_rules.lower[j]), 2)
        return vecmat(linear, geometry.slides), vecmat(angular, geometry.turns)

    def near_limit(self, j: Array, k: Array) -> Array:
        """Whether a rate pushed on a limit in the last step, or may well reach one in this."""
        (least, most), rate = self._speeds[0, j, k], 2 * self.axes.rate[j, k]
        return (self.state.impulse[j, k] != 0) | (rate - _SURPRISE_RATE < least) | (rate + _SURPRISE_RATE > most)

    def bounded_impulse(self, j: Array, k: Array, change: Array, response: Array, twist: Array) -> Array:
        """Solve one rate's limits, motor and friction, and return the added impulse. A limit wins."""
        old, (least, most) = self.state.impulse[j, k], self._speeds[twist, j, k]
        unforced = self.axes.rate[j, k] + change - response * old

        def drive(rate: Array) -> Array:
            rule, reach = self.axis_rules[j, k], response * self.h
            return driven_rate(rate, rule.motor_speed, reach * rule.motor_force, reach * rule.friction)

        rate = jnp.clip(when(self.axis_rules.driven[j, k], drive, unforced), least, most)
        new = self.state.impulse[j, k] = ratio(rate - unforced, response)
        return new - old

    def record(self, j: Array) -> None:
        """Keep the load, the turn count and the warm start, and break the link if the load is too much."""
        load, rule, axes = self.load[j] / self.h, self.rules[j], self.axes[j]
        force, torque = load[:3], load[3:] - cross(self.geometry.arm_a[j], load[:3])
        self.state.force[j], self.state.torque[j] = force, torque
        self._kept_impulse[j] = self.state.impulse[j]
        self.state.angles[j] = (axes.position + self.h * (axes.rate + axes.change))[3:]

        def snap() -> None:
            self.state.broken[j], self.state.just_broke[j], self.state.attached[j] = True, True, False

        when((norm(force) > rule.most_force) | (norm(torque) > rule.most_torque), snap)

    def record_drag(self, j: Array) -> None:
        self.state.drag[j] = self.load[j][:3] / self.h

    def tension(self, j: Array) -> Array:
        """The last step's force, and its `drag`: what the pose twist added, which is found only where loops pull."""
        return self.state.force[j] + self.state.drag[j]

    def forget_pose_impulses(self) -> None:
        """Go back to the warm starts that `record` kept."""

        def restore(j: Array) -> None:
            self.state.impulse[j] = self._kept_impulse[j]

        self.each_active(restore)

    def _frame(self, j: Array, end: str) -> Pose:
        return Pose(getattr(self.state, "anchor_" + end)[j], getattr(self.state, "rotation_" + end)[j])

    def _read_link(self, j: Array, a: Pose, b: Pose) -> _Reading:
        """The geometry, with arms from the bodies' origins, and the coordinates."""
        rule = self.rules[j]
        on_a, on_b = mount(a, self._frame(j, "a")), mount(b, self._frame(j, "b"))
        arm_b = a.position - b.position + on_a.arm
        offset, nothing = matvec(on_b.axes, arm_b - on_b.arm), jnp.zeros_like(arm_b)

        def by_euler(_: Turning) -> Turning:
            turning = euler(on_a.axes, on_b.axes)
            near = jnp.where(self.axis_rules.free[j][3:], self.state.angles[j], self.axis_rules.lower[j][3:])
            return turning._replace(angles=unwrap(turning.angles, near))

        turning = when(rule.euler, by_euler, Turning(nothing, on_a.axes, on_a.axes))
        turning, bounds = when(
            rule.cone, lambda _: cone(on_a, on_b, self.axis_rules.upper[j][4:]), (turning, nothing[:2])
        )
        geometry = Geometry(on_a.arm, arm_b, on_b.axes, turning.axes, turning.duals)
        return _Reading(geometry, joined(offset, turning.angles), bounds)


def link_ends(linkage: Linkage, state: Table) -> Table[tuple[Array, Array]]:
    """Each link's A and B. Where none can change, all worlds share them, which makes cheaper indices."""
    source = state if linkage.rewirable.any() else Table.constant(linkage)
    return Table.join(source.body_a, source.body_b)


@jax.jit
def axis_of(slides: Array, turns: Array, k: Array) -> Array:
    """Row `k` of the six, as a twist or a wrench at the anchor."""
    is_k = jnp.arange(6) == k
    rows = jnp.where(is_k[:, None], jnp.concatenate([slides, turns]), 0)
    return joined(rows[:3].sum(0), rows[3:].sum(0))


@jax.jit
def _rates(geometry: Geometry, twist_a: Array, twist_b: Array, is_euler: Array, h: Array) -> tuple[Array, Array]:
    """The relative twist in rates, and its *bend*: what half a step of centripetal and Coriolis terms adds to it.

    Bodies move along chords. With the bend, a chord ends on the joint's arc, as in SHAKE, and energy is kept.
    """
    spin_a, spin_b = twist_a[3:], twist_b[3:]
    sliding, turning = jnp.split(shift_twist(twist_a, geometry.arm_a) - shift_twist(twist_b, geometry.arm_b), 2)
    turn_rates = matvec(geometry.duals, turning)
    first, second, third = geometry.turns * turn_rates[:, None]
    linear = cross(spin_b, cross(spin_b, geometry.arm_b) + 2 * sliding) - cross(spin_a, cross(spin_a, geometry.arm_a))
    angular = cross(spin_b, turning) + jnp.where(is_euler, cross(first, second) + cross(first + second, third), 0)
    # The series fails as the turn in a step nears a radian. Fading it leaves a projection, which only loses energy.
    turn = h * h * jnp.maximum(dot(spin_a, spin_a), dot(spin_b, spin_b))
    bend = joined(matvec(geometry.slides, linear), matvec(geometry.duals, angular)) * (h / (2 + 2 * turn * turn))
    return joined(matvec(geometry.slides, sliding), turn_rates), bend


@jax.jit
def _trust(change_a: Array, change_b: Array, h: Array) -> Array:
    """Fades the bend where a whip cracks. There it would add energy, while leaving it out only loses some."""
    return 1 / (1 + jnp.maximum(dot(change_a[3:], change_a[3:]), dot(change_b[3:], change_b[3:])) * (h / _JOLT) ** 2)
