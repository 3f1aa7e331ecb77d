"""The links' state within one step: their geometry, and what their rates must satisfy."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, each, routine, when
from jointwise.spatial import Frame, Pose, cross, dot, joined, matvec, norm, ratio, rotate, vecmat

from ._bounds import driven_rate, least_speeds, position_noise, soft_speeds
from ._coordinates import (
    Mount,
    Turning,
    cone,
    euler,
    frame_to_capture,
    hinge_angle,
    local_frame,
    misalignment,
    mount,
    sharpness,
    unwrap,
)
from ._layout import Linkage
from ._rules import AxisRule, LinkRule

_LIMIT_SLOP = 1e-4  # m or rad
_OVERRUN = 0.03  # m or rad past a limit, which shows that the sweeps do not carry its load.
_SURPRISE_RATE = 0.25  # m/s or rad/s
_JOLT = 0.1  # rad: a change of spin, times the step, at which the step no longer resolves the motion.
_STRAINED = 0.1  # Of the widest gap that one step can close.
_MOST_CLOSING_TURN = 0.3  # rad a step. A gap beyond the reach of the linear model closes over several steps.


class Geometry(NamedTuple):
    """Of the axes, a link on the short path has only a hinge's: the first of `turns` and of `duals`."""

    arm_a: Array  # From each body's centre to A's anchor.
    arm_b: Array
    slides: Array  # The axes of the linear rates, which are their own duals.
    turns: Array
    duals: Array


class Axis(NamedTuple):
    """A rate. If it is free, the step gives it the impulse  push - soft * change - lag * spring * rate.

    A locked rate has only `iterated` and, off the short path, `position` and `rate`.
    """

    position: Array
    rate: Array  # At the start of the step; zero if locked.
    push: Array
    soft: Array  # Armature + h damping + h² stiffness.
    spring: Array  # h² stiffness.
    lag: Array  # From 0, which conserves a soft spring's energy, to 1, which calms one too stiff for the step.
    change: Array  # Of the rate, as last solved.
    iterated: Array  # The tour solves its bounds.


class _Rates:
    """Reads each link's relative twist at the anchor by `[link, axis]`, as one of its rates."""

    def __init__(self, twists: Table, geometry: Table[Geometry]) -> None:
        self._twists, self._geometry = twists, geometry

    def __getitem__(self, index: tuple[Array, Array]) -> Array:
        j, k = index
        return dot(axis_of(self._geometry.slides[j], self._geometry.duals[j], k), self._twists[j])


class Links:
    """`state` holds each link's bodies, frames, status, turn count, warm start and load from step to step.

    With `short_paths`, a tree's hinges and welds skip what only other links need. XLA would run both ways.
    """

    def __init__(
        self,
        linkage: Linkage,
        rules: tuple[Table[LinkRule], Table[AxisRule]],
        state: Table,
        frames: Table[Frame],
        h: Array,
        softness: Array | None,
        short_paths: bool,
    ) -> None:
        self.count, self.shape = len(linkage.lead), Table.constant(linkage)
        self.state, self.frames, self.h, self.ends = state, frames, h, link_ends(linkage, state)
        (self.rules, self.axis_rules), self._softness, self._short_paths = rules, softness, short_paths
        vector, matrix, real, flag = Table.field(3), Table.field(3, 3), Table.field(), Table.field(dtype=bool)
        geometry, usual = Geometry(vector, vector, matrix, matrix, matrix), linkage.usual_axes()
        self.usual_axes = usual
        self.active = Table.empty(self.count, flag)
        self.in_tree = Table.zeros(self.count, flag)
        self.strained = Table.zeros((), flag)  # Some gap is too wide for the pose twist to close well.
        self.overrun = Table.zeros((), flag)  # Some rigid limit is giving way.
        self.limits_unsettled = Table.zeros((), flag)  # Then: whether the last sweep moved any by more than its slop.
        self.geometry = Table.empty(self.count, geometry)
        self.axes = Table.empty((self.count, 6), Axis(real, real, real, real, real, real, real, flag), usual)
        # The change of relative twist at the anchor that keeps the link's free rates and stops its locked ones.
        self.aim = Table.empty(self.count, Table.field(6))
        self.correction = _Rates(self.aim, self.geometry)
        self.load = Table.empty(self.count, Table.field(6))  # The impulse on A, about its centre.
        self._kept_impulse = Table.empty((self.count, 6), real, usual)
        self._bend = Table.empty(self.count, Table.field(6))
        pair = Table.field(2)
        self._speeds = Table.empty((self.count, 6), (pair, pair), usual)  # Least and most, for each of the two twists.
        self._any_gap = routine(self._gap_of_any)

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

    def each_free(self, j: Array, body: Callable[[Any], None]) -> None:
        """Each of a link's free rates, in no order."""
        if self._short_paths:
            self.in_turn(j, body)
        else:
            each(6, lambda k: when(self.axis_rules.free[j, k], lambda: body(k)), parallel=True)

    def in_turn(self, j: Array, body: Callable, carry: Any = None, reverse: bool = False) -> Any:
        """Each of a link's free rates, in an order that never changes."""
        free = self.axis_rules.free

        def if_free(k: Any, *carried: Any) -> Any:
            return when(free[j, k], lambda *inner: body(k, *inner), *carried)

        def three(sliding: Array, *carried: Any) -> Any:
            return each(3, lambda i, *c: if_free(3 - 3 * sliding + i, *c), *carried, reverse=reverse, unroll=True)

        def others(*carried: Any) -> Any:
            return each((4, 5, 0, 1, 2), if_free, *carried, reverse=reverse)

        if not self._short_paths:  # One trip for the turning rates, and another only if some link of the level slides.
            return each(2, three, carry, limit=1 + free[j][:3].any(), reverse=not reverse)
        if reverse:
            return if_free(3, when(self.rules.beyond_x[j], others, carry))
        return when(self.rules.beyond_x[j], others, if_free(3, carry))

    def measure(self, j: Array) -> None:
        """`in_tree` must be known."""
        h, short = self.h, self._is_short(j)

        def start_rate(k: Any) -> None:
            rule, axes, spring = self.axis_rules[j, k], self.axes, h * h * self.axis_rules.stiffness[j, k]
            push = h * (rule.stiffness * (rule.equilibrium - axes.position[j, k]) - rule.damping * axes.rate[j, k])
            soft = rule.armature + h * rule.damping + spring
            Table.join(axes.push, axes.soft, axes.spring, axes.lag, axes.change)[j, k] = push, soft, spring, 1, 0
            when(rule.bounded, lambda: find_speeds(k))

        def find_speeds(k: Any) -> None:
            own, here = self.axis_rules[j, k], self.axes.position[j, k]
            in_cone, bound = self.rules.cone[j] & (k >= 4), jnp.where(k == 4, swing_bounds[0], swing_bounds[1])
            noise = jnp.where(k < 3, position_noise(self.frames.pose.position[self.ends[j][0]]), 1e-6)
            gaps = here - jnp.where(in_cone, -bound, own.lower), jnp.where(in_cone, bound, own.upper) - here
            least, most = (
                least_speeds(gap, noise, _LIMIT_SLOP, h)
                if self._softness is None
                else soft_speeds(gap, sign * self.axes.rate[j, k], self._softness, h)
                for gap, sign in zip(gaps, (1, -1), strict=True)
            )
            if self._softness is None:
                self.overrun.add((), jnp.minimum(*gaps) < -_OVERRUN)
            for twist in (0, 1):
                self._speeds[j, k, twist] = least[twist], -most[twist]

        def steady_cone() -> None:
            """Pressed into the tip of a narrow cone, a body would rattle from side to side unless that is implicit."""
            added = h * jnp.abs(self.state.impulse[j, 4]) * sharpness(self.axis_rules.upper[j][4:], swing_bounds[0])
            Table.join(self.axes.soft, self.axes.spring).add((j, 5), (added, added), alone=True)

        when(short, lambda: self._measure_plain(j))
        swing_bounds = when(~short, lambda _: self._measure_any(j), jnp.zeros(2, h.dtype))
        self.axes.iterated[j] = self.axis_rules.bounded[j]
        self.each_free(j, start_rate)
        when(self.rules.cone[j] & self.axis_rules.free[j, 5], steady_cone)

    def refine(self, j: Array, change: Table) -> None:
        """Take the centripetal terms from the twists as solved so far, which are the ones that will move the bodies."""
        (a, b), geometry = self.ends[j], self.geometry
        twists = self.frames.twist[a] + change[a], self.frames.twist[b] + change[b]
        relative, bend, scale = _motion(geometry.arm_a[j], geometry.arm_b[j], *twists, self.h)
        bend = when(
            ~self._is_short(j) & self.rules.euler[j],
            lambda own: own + _euler_bend(geometry.turns[j], geometry.duals[j], relative[3:]),
            bend,
        )
        self.aim.add(j, bend * (scale * _trust(change[a], change[b], self.h)) - self._bend[j], alone=True)

    def close_gap(self, j: Array, ahead: Table[Pose]) -> None:
        """Aim the locked rates at the gap that the kept twist would leave, with the bodies at `ahead`."""
        gaps, arm_a, arm_b = self.gap(j, ahead), self.geometry.arm_a[j], self.geometry.arm_b[j]

        def held_back(_: Array) -> Array:
            width, reach = norm(gaps[0]), _MOST_CLOSING_TURN * (norm(arm_a) + norm(arm_b) + 0.01)
            self.strained.add((), width > _STRAINED * reach)
            # Closing a wide gap by the linear model would fling the bodies round. A tree's is left to `Trees.reseat`.
            share = reach / jnp.maximum(width, reach)
            linear = gaps[0] * jnp.where(self.in_tree[j], share * share, share)
            return joined(linear, gaps[1] * (_MOST_CLOSING_TURN / jnp.maximum(norm(gaps[1]), _MOST_CLOSING_TURN)))

        calm = (_STRAINED * _MOST_CLOSING_TURN) ** 2 * (dot(arm_a, arm_a) + dot(arm_b, arm_b) + 1e-4)
        wide = (dot(gaps[0], gaps[0]) > calm) | (dot(gaps[1], gaps[1]) > _MOST_CLOSING_TURN**2)
        self.aim.add(j, when(wide, held_back, joined(*gaps)) * (-1 / self.h), alone=True)

    def gap(self, j: Array, poses: Table[Pose]) -> tuple[Array, Array]:
        """How far A is off its locked axes, along and about the world's, with the bodies at `poses`."""
        (a, b), short = self.ends[j], self._is_short(j)

        def of_plain(_: Any) -> tuple[Array, Array]:
            on_a, on_b, arm_b = self._mounts(j, poses[a], poses[b])
            return arm_b - on_b.arm, misalignment(on_a.rotation, on_b.rotation, self.axis_rules.free[j, 3])

        gaps = when(short, of_plain, (jnp.zeros(3, self.h.dtype),) * 2)
        return when(~short, lambda _: self._any_gap(j, poses[a], poses[b]), gaps)

    def near_limit(self, j: Array, k: Array) -> Array:
        """Whether a rate pushed on a limit in the last step, or may well reach one in this."""
        (least, most), rate = self._speeds[j, k, 0], 2 * self.axes.rate[j, k]
        return (self.state.impulse[j, k] != 0) | (rate - _SURPRISE_RATE < least) | (rate + _SURPRISE_RATE > most)

    def bounded_impulse(self, j: Array, k: Array, change: Array, response: Array, twist: Array) -> Array:
        """Solve one rate's limits, motor and friction, and return the added impulse. A limit wins."""
        old, (least, most), mass = self.state.impulse[j, k], self._speeds[j, k, twist], ratio(1, response)
        unforced = (self.axes.rate[j, k] - response * old) + change

        def drive(rate: Array) -> Array:
            rule, reach = self.axis_rules[j, k], response * self.h
            return driven_rate(rate, rule.motor_speed, reach * rule.motor_force, reach * rule.friction)

        rate = jnp.clip(when(self.axis_rules.driven[j, k], drive, unforced), least, most)
        new = self.state.impulse[j, k] = (rate - unforced) * mass

        def note_progress() -> None:
            self.limits_unsettled.add((), jnp.abs(new - old) * response * self.h > _LIMIT_SLOP)

        when(self._softness is None and self.overrun[()], note_progress)
        return new - old

    def record(self, j: Array) -> None:
        """Keep the load, the turn count and the warm start, and break the link if the load is too much."""
        load, rule = self.load[j] * (1 / self.h), self.rules[j]
        force, torque = load[:3], load[3:] - cross(self.geometry.arm_a[j], load[:3])
        self.state.force[j], self.state.torque[j] = force, torque

        def keep_rate(k: Any) -> None:
            def count_turns() -> None:
                self.state.angles[j, k - 3] = axis.position + self.h * (axis.rate + axis.change)

            axis, self._kept_impulse[j, k] = self.axes[j, k], self.state.impulse[j, k]
            when(k >= 3, count_turns)

        self.each_free(j, keep_rate)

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

        def restore(j: Array, k: Any) -> None:
            self.state.impulse[j, k] = self._kept_impulse[j, k]

        self.each_active(lambda j: self.each_free(j, partial(restore, j)))

    def _is_short(self, j: Array) -> Any:
        return self.rules.plain[j] & self.in_tree[j] if self._short_paths else np.False_

    def _frame(self, j: Array, end: str) -> Pose:
        return Pose(getattr(self.state, "anchor_" + end)[j], getattr(self.state, "rotation_" + end)[j])

    def _mounts(self, j: Array, a: Pose, b: Pose) -> tuple[Mount, Mount, Array]:
        """Both copies of the frame, and the arm from B's origin to A's anchor."""
        on_a, on_b = mount(a, self._frame(j, "a")), mount(b, self._frame(j, "b"))
        return on_a, on_b, a.position - b.position + on_a.arm

    def _measure_plain(self, j: Array) -> None:
        (a, b), geometry = (self.frames[body] for body in self.ends[j]), self.geometry
        arm = rotate(a.pose.rotation, self.state.anchor_a[j])
        arms = geometry.arm_a[j], geometry.arm_b[j] = arm - a.center, a.pose.position - b.pose.position + arm - b.center
        relative, bend, scale = _motion(*arms, a.twist, b.twist, self.h)
        bend = self._bend[j] = bend * scale

        def turn(aim: Array) -> Array:
            on_a, on_b, _ = self._mounts(j, *(self.frames.pose[body] for body in self.ends[j]))
            axis = geometry.turns[j, 0] = geometry.duals[j, 0] = on_b.axes[0]
            rate = self.axes.rate[j, 3] = dot(axis, relative[3:] + bend[3:])
            self.axes.position[j, 3] = unwrap(hinge_angle(on_a.rotation, on_b.rotation), self.state.angles[j, 0])
            return aim + axis * rate

        aim = bend - relative
        self.aim[j] = joined(aim[:3], when(self.axis_rules.free[j, 3], turn, aim[3:]))

    def _measure_any(self, j: Array) -> Array:
        """Returns the bounds of a cone's swings."""
        a, b = (self.frames[body] for body in self.ends[j])
        on_a, on_b, arm_b = self._mounts(j, a.pose, b.pose)
        arms, slides = (on_a.arm - a.center, arm_b - b.center), on_b.axes
        (angles, turns, duals), swing_bounds = self._turning(j, on_a, on_b)
        relative, bend, scale = _motion(*arms, a.twist, b.twist, self.h)
        bend = self._bend[j] = (
            bend + jnp.where(self.rules.euler[j], _euler_bend(turns, duals, relative[3:]), 0)
        ) * scale
        sliding, turning = jnp.split(relative + bend, 2)
        rate = jnp.where(self.axis_rules.free[j], joined(matvec(slides, sliding), matvec(duals, turning)), 0)
        self.geometry[j], self.load[j] = Geometry(*arms, slides, turns, duals), 0
        self.axes.position[j], self.axes.rate[j] = joined(matvec(slides, arm_b - on_b.arm), angles), rate
        self.aim[j] = bend - relative + joined(vecmat(rate[:3], slides), vecmat(rate[3:], turns))
        return swing_bounds

    def _gap_of_any(self, j: Array, a: Pose, b: Pose) -> tuple[Array, Array]:
        (on_a, on_b, arm_b), free, held = self._mounts(j, a, b), self.axis_rules.free[j], self.axis_rules.lower[j]

        def turned(_: Array) -> Array:
            turning = self._turning(j, on_a, on_b)[0]
            return vecmat(jnp.where(free[3:], 0, turning.angles - held[3:]), turning.axes)

        linear = vecmat(jnp.where(free[:3], 0, matvec(on_b.axes, arm_b - on_b.arm) - held[:3]), on_b.axes)
        return linear, when(~free[3:].all(), turned, jnp.zeros_like(linear))

    def _turning(self, j: Array, on_a: Mount, on_b: Mount) -> tuple[Turning, Array]:
        """With the bounds of a cone's swings."""
        rule, nothing = self.rules[j], jnp.zeros_like(on_a.arm)

        def by_euler(_: Turning) -> Turning:
            turning = euler(on_a.axes, on_b.axes)
            near = jnp.where(self.axis_rules.free[j][3:], self.state.angles[j], self.axis_rules.lower[j][3:])
            return turning._replace(angles=unwrap(turning.angles, near))

        turning = when(rule.euler, by_euler, Turning(nothing, on_a.axes, on_a.axes))
        return when(rule.cone, lambda _: cone(on_a, on_b, self.axis_rules.upper[j][4:]), (turning, nothing[:2]))


def follow_rules(axis_rules: Table[AxisRule], state: Table) -> None:
    """Drop the warm starts of bounds that are gone, and count a locked angle's turns from where it is held."""

    def follow(j: Array) -> None:
        state.impulse[j] = jnp.where(axis_rules.bounded[j], state.impulse[j], 0)
        state.angles[j] = jnp.where(axis_rules.free[j][3:], state.angles[j], axis_rules.lower[j][3:])

    each(len(axis_rules), follow, parallel=True)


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
def _motion(arm_a: Array, arm_b: Array, twist_a: Array, twist_b: Array, h: Array) -> tuple[Array, Array, Array]:
    """The relative twist at the anchor, its centripetal and Coriolis terms, and the scale that makes those its *bend*.

    The bend is what they add in half a step. Bodies move along chords. With the bend, a chord ends on the joint's
    arc, as in SHAKE, and energy is kept.
    """
    spin_a, spin_b = twist_a[3:], twist_b[3:]
    around_a, around_b = cross(spin_a, arm_a), cross(spin_b, arm_b)
    sliding, turning = (twist_a[:3] + around_a) - (twist_b[:3] + around_b), spin_a - spin_b
    linear = cross(spin_b, around_b + 2 * sliding) - cross(spin_a, around_a)
    # The series fails as the turn in a step nears a radian. Fading it leaves a projection, which only loses energy.
    turn = h * h * jnp.maximum(dot(spin_a, spin_a), dot(spin_b, spin_b))
    return joined(sliding, turning), joined(linear, cross(spin_b, turning)), h / (2 + 2 * turn * turn)


@jax.jit
def _euler_bend(turns: Array, duals: Array, turning: Array) -> Array:
    """The terms that come from each axis being carried by those before it."""
    first, second, third = turns * matvec(duals, turning)[:, None]
    return joined(jnp.zeros_like(turning), cross(first, second) + cross(first + second, third))


@jax.jit
def _trust(change_a: Array, change_b: Array, h: Array) -> Array:
    """Fades the bend where a whip cracks. There it would add energy, while leaving it out only loses some."""
    return 1 / (1 + jnp.maximum(dot(change_a[3:], change_a[3:]), dot(change_b[3:], change_b[3:])) * (h / _JOLT) ** 2)
