"""The joints within one step: their geometry, and what their velocities must satisfy.

Every joint has six axes, three along its frame and three about it. Those that are not locked are its degrees of
freedom, so one formula serves all types. `j` numbers a joint, and `k` one of its axes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import JOLT, LIMIT_SLOP, MOST_CLOSING_TURN, SPECULATIVE_JOINT_SPEED, STRAIN
from jointwise.fuse import Table, each, routine, when
from jointwise.spatial import (
    Frame,
    Pose,
    conjugate,
    cross,
    dot,
    from_rotation_vector,
    joined,
    matvec,
    multiply,
    norm,
    ratio,
    rotate,
    shift_wrench,
    to_rotation_vector,
    vecmat,
)

from ._bounds import VELOCITY_PASS, bounded_velocity, position_noise, yielding_share
from ._breaking import record_load
from ._coordinates import (
    Mount,
    Turning,
    cone,
    euler,
    frame_to_capture,
    local_frame,
    misalignment,
    mount,
    sharpness,
    twist_angle,
    unwrap,
)
from ._dofs import dof_fields, drive_of, limits, nears_gimbal_lock, start_dof
from ._graph import JointGraph
from ._impedance import inverse_weights, soft_joint, weld_axes
from ._rules import BALL, FIXED, Rules


class Geometry(NamedTuple):
    """Of the axes, a tree's hinge has only its own: the first of `turns` and of `duals`."""

    arm_a: Array  # From each body's centre to A's anchor,
    arm_b: Array  # or to its own if the joint is soft.
    slides: Array  # The linear axes, which are their own duals.
    turns: Array
    duals: Array


class Joints:
    """`state` is the table of `JointState`, which lasts from step to step."""

    def __init__(self, graph: JointGraph, rules: Rules, data: Table, frames: Table[Frame], h: Array) -> None:
        state, self._table, self._bodies, self._rules = data.joint_state, data.joints, data.bodies, rules
        self.count, self.graph, self.ends = len(graph.lead), Table.constant(graph), joint_ends(graph, state)
        self.state, self.frames, self.h, self.rules, self.dof_rules = state, frames, h, rules.joints, rules.dofs
        self._softness = data.world.softness[()] if "softness" in data.world else None
        vector, matrix, real, flag = Table.field(3), Table.field(3, 3), Table.field(), Table.field(dtype=bool)
        self.active = Table.empty(self.count, flag)
        self.in_tree = Table.zeros(self.count, flag)
        self.strained = Table.zeros((), flag)  # Some gap is too wide for the position pass to close well.
        self.overrun = Table.zeros((), flag)  # Some rigid limit is giving way.
        self.limits_unsettled = Table.zeros((), flag)  # Then: whether the last sweep moved any by more than its slop.
        self.geometry = Table.empty(self.count, Geometry(vector, vector, matrix, matrix, matrix))
        # A locked axis has only its position and a velocity of zero, and not even those in a tree's hinge or weld.
        self.dofs = Table.empty((self.count, 6), dof_fields())
        self.iterated = Table.empty((self.count, 6), flag)  # Its tree's sweeps solve its limits, motor and friction.
        # The change of relative twist at the anchor that keeps the joint's own velocities, and stops its locked axes.
        self.target = Table.empty(self.count, Table.field(6))
        self.load = Table.empty(self.count, Table.field(6))  # The impulse on A, about its centre.
        self._stored_impulse = Table.empty((self.count, 6), real)
        self.coriolis = Table.empty(self.count, Table.field(6))
        self._speeds = Table.empty((self.count, 6), Table.field(2, 2))
        self._limit_compliance = Table.empty((self.count, 6), real) if "limit_solref" in self._table else None
        self.compliance = Table.empty(self.count, Table.field(2))  # Of a soft joint: linear, and then angular.
        self._general_gap = routine(self._gap_of_any)

    def attach(self, enabled: Table) -> None:
        """Let go of joints that are off, broken or without a body, and capture the frames of those that return."""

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
                state.last_impulses[j] = 0
                if "peak" in state:
                    state.peak[j] = 0

            when(attached & ~state.attached[j], capture, rare=True)
            self.state.attached[j] = attached
            self.active[j] = attached & ~rule.idle & (self.frames.movable[a] | self.frames.movable[b])

        each(self.count, update, parallel=True)

    def each_active(self, body: Callable[[Array], None]) -> None:
        each(self.count, lambda j: when(self.active[j], lambda: body(j)), parallel=True)

    def each_dof(self, j: Array, body: Callable, carry: Any = None, reverse: bool = False) -> Any:
        """In an order that never changes. A hinge's comes first, and needs no loop."""

        def if_free(k: Any, *carried: Any) -> Any:
            return when(self.dof_rules.free[j, k], lambda *inner: body(k, *inner), *carried)

        def others(*carried: Any) -> Any:
            return each((4, 5, 0, 1, 2), if_free, *carried, reverse=reverse)

        if reverse:
            return if_free(3, when(self.rules.beyond_x[j], others, carry))
        return when(self.rules.beyond_x[j], others, if_free(3, carry))

    def place(self, j: Array, k: Array) -> tuple[Array, Array]:
        return j, k

    def is_active(self, j: Array) -> Array:
        return self.active[j]

    def is_free(self, j: Array, k: Array) -> Array:
        return self.active[j] & self.dof_rules.free[j, k]

    def is_tree_dof(self, j: Array, k: Array) -> Array:
        return self.in_tree[j] & self.dof_rules.free[j, k]

    def is_soft(self, j: Array) -> Any:
        return "solref" in self._table and self.graph.soft[j] & is_soft(self._table[self.graph.lead[j]])

    def measure(self, j: Array) -> None:
        """Find a joint's geometry, coordinates, springs and limits. `in_tree` must be known."""
        h, plain, dofs = self.h, self._is_plain(j), self.dofs

        def start(k: Any) -> None:
            rule, applied = self.dof_rules[j, k], self.state.applied[j, k] if "applied" in self.state else 0.0
            dofs[j, k] = start_dof(rule, dofs.position[j, k], dofs.velocity[j, k], applied, h)
            when(rule.bounded, lambda: self._find_speeds(j, k, swing_bounds))

        def stiffen_cone() -> None:
            """Pressed into the tip of a narrow cone, a body would rattle from side to side unless that is implicit."""
            added = h * jnp.abs(self.state.impulse[j, 4]) * sharpness(self.dof_rules.upper[j][4:], swing_bounds[0])
            Table.join(dofs.diagonal, dofs.spring).add((j, 5), (added, added))

        when(plain, lambda: self._measure_plain(j))
        swing_bounds = when(~plain, lambda _: self._measure_any(j), jnp.zeros(2, h.dtype))
        self.iterated[j] = self.dof_rules.bounded[j]
        self.each_dof(j, start)
        when(self.rules.cone[j] & self.dof_rules.free[j, 5], stiffen_cone)

    def update_coriolis(self, j: Array, change: Table) -> None:
        """Take the centripetal and Coriolis terms from the twists as solved so far, which will move the bodies."""
        (a, b), geometry = self.ends[j], self.geometry
        twists = self.frames.twist[a] + change[a], self.frames.twist[b] + change[b]
        relative, coriolis, scale = self._motion(j, geometry.arm_a[j], geometry.arm_b[j], *twists)
        coriolis = when(
            ~self._is_plain(j) & self.rules.euler[j],
            lambda own: own + _euler_coriolis(geometry.turns[j], geometry.duals[j], relative[3:]),
            coriolis,
        )
        self.target.add(j, coriolis * (scale * _fade(change[a], change[b], self.h)) - self.coriolis[j])

    def exact_coriolis(self, j: Array, change: Table) -> Array:
        """All that the linear model leaves out of the relative motion, with the twists as solved so far."""
        (a, b), geometry = self.ends[j], self.geometry
        twists = self.frames.twist[a] + change[a], self.frames.twist[b] + change[b]
        relative = _motion(geometry.arm_a[j], geometry.arm_b[j], *twists, self.h)[0]
        exact = _finite_motion(geometry.arm_a[j], geometry.arm_b[j], *twists, self.h)
        return when(
            ~self._is_plain(j) & self.rules.euler[j],
            lambda own: own + _euler_coriolis(geometry.turns[j], geometry.duals[j], exact[3:]) * (self.h / 2),
            relative - exact,
        )

    def set_coriolis(self, j: Array, coriolis: Array) -> None:
        self.target.add(j, coriolis - self.coriolis[j])
        self.coriolis[j] = coriolis

    def add_position_bias(self, j: Array, ahead: Table[Pose]) -> None:
        """Have the locked axes close the gap that the velocity pass would leave, with the bodies at `ahead`."""
        gaps, arm_a, arm_b = self.gap(j, ahead), self.geometry.arm_a[j], self.geometry.arm_b[j]

        def shortened(_: Array) -> Array:
            width, reach = norm(gaps[0]), MOST_CLOSING_TURN * (norm(arm_a) + norm(arm_b) + 0.01)
            self.strained.add((), width > STRAIN * reach)
            # Closing a wide gap by the linear model would fling the bodies round. A tree's is left to `Trees.project`.
            share = reach / jnp.maximum(width, reach)
            linear = gaps[0] * jnp.where(self.in_tree[j], share * share, share)
            return joined(linear, gaps[1] * (MOST_CLOSING_TURN / jnp.maximum(norm(gaps[1]), MOST_CLOSING_TURN)))

        calm = (STRAIN * MOST_CLOSING_TURN) ** 2 * (dot(arm_a, arm_a) + dot(arm_b, arm_b) + 1e-4)
        wide = (dot(gaps[0], gaps[0]) > calm) | (dot(gaps[1], gaps[1]) > MOST_CLOSING_TURN**2)
        when(
            jnp.logical_not(self.is_soft(j)),
            lambda: self.target.add(j, when(wide, shortened, joined(*gaps)) * (-1 / self.h)),
        )

    def gap(self, j: Array, poses: Table[Pose]) -> tuple[Array, Array]:
        """How far A is off its locked axes, along and about the world's, with the bodies at `poses`."""
        (a, b), plain = self.ends[j], self._is_plain(j)

        def of_plain(_: Any) -> tuple[Array, Array]:
            on_a, on_b, arm_b = self._mounts(j, poses[a], poses[b])
            return arm_b - on_b.arm, misalignment(on_a.rotation, on_b.rotation, self.dof_rules.free[j, 3])

        gaps = when(plain, of_plain, (jnp.zeros(3, self.h.dtype),) * 2)
        return when(~plain, lambda _: self._general_gap(j, poses[a], poses[b]), gaps)

    def near_limit(self, j: Array, k: Array) -> Array:
        """Whether a degree of freedom pressed on a limit in the last step, or may well reach one in this."""
        (least, most), speed = self._speeds[j, k, VELOCITY_PASS], 2 * self.dofs.velocity[j, k]
        pressed = self.state.impulse[j, k] != 0
        return pressed | (speed - SPECULATIVE_JOINT_SPEED < least) | (speed + SPECULATIVE_JOINT_SPEED > most)

    def has_rigid_limits(self, j: Array, k: Any) -> Any:
        is_rigid = True if self._softness is None else self._softness == 0
        return is_rigid & (True if self._limit_compliance is None else self._limit_compliance[j, k] == 0)

    def bounded_impulse(self, j: Array, k: Array, change: Array, response: Array, phase: Array) -> Array:
        """Solve one degree of freedom's limits, motor and friction, and return the added impulse. A limit wins."""
        old, mass = self.state.impulse[j, k], ratio(1, response)
        unforced = (self.dofs.velocity[j, k] - response * old) + change
        share = yielding_share(response, None if self._limit_compliance is None else self._limit_compliance[j, k])
        drive = partial(drive_of, self._rules, j, k, self.dofs.velocity[j, k], self.h)
        velocity = bounded_velocity(
            unforced, response, drive, self.dof_rules.driven[j, k], self._speeds[j, k, phase], share
        )
        new = self.state.impulse[j, k] = (velocity - unforced) * mass

        def note_progress() -> None:
            self.limits_unsettled.add((), jnp.abs(new - old) * response * self.h > LIMIT_SLOP)

        when(self.overrun[()], note_progress)
        return new - old

    def constraint_work(self, j: Array, change: Table) -> Array:
        """Of the locked axes and the rigid limits, at the mean of the twists before and after this `change`."""
        (a, b), geometry, movable = self.ends[j], self.geometry, self.frames.movable
        twists = (self.frames.twist[end] + jnp.where(movable[end], change[end], 0) / 2 for end in (a, b))
        relative = _motion(geometry.arm_a[j], geometry.arm_b[j], *twists, self.h)[0]
        load = shift_wrench(self.load[j], -geometry.arm_a[j])

        def without_dof(k: Any, work: Array) -> Array:
            rule, axes = self.dof_rules[j, k], partial(axis_of, geometry.slides[j], k=k)
            is_rigid = rule.bounded & ~rule.driven & self.has_rigid_limits(j, k)
            own = dot(load, axes(geometry.turns[j])) - jnp.where(is_rigid, self.state.impulse[j, k], 0)
            return work - own * dot(relative, axes(geometry.duals[j]))

        return jnp.where(self.is_soft(j), 0, self.each_dof(j, without_dof, dot(load, relative)))

    def chord_twist(self, j: Array) -> Array:
        """The relative twist on the locked axes that a step leaves, since it moves the bodies along chords."""
        geometry = self.geometry

        def without_dof(k: Any, twist: Array) -> Array:
            axes = partial(axis_of, geometry.slides[j], k=k)
            return twist - axes(geometry.turns[j]) * dot(twist, axes(geometry.duals[j]))

        return self.each_dof(j, without_dof, -self.coriolis[j])

    def record(self, j: Array) -> None:
        """Keep the load, the turn count and the warm start."""

        def record_dof(k: Any) -> None:
            def count_turns() -> None:
                travel = self.h * (dof.velocity + dof.change)  # Near gimbal lock it has no bound.
                self.state.angles[j, k - 3] = dof.position + jnp.clip(travel, -jnp.pi, jnp.pi)

            dof, self._stored_impulse[j, k] = self.dofs[j, k], self.state.impulse[j, k]
            when(k >= 3, count_turns)

        self.each_dof(j, record_dof)
        record_load(self.state, j, self.load[j] * (1 / self.h), self.geometry.arm_a[j])

    def drop_warm_start(self, j: Array, k: Array) -> None:
        """After `record`."""
        self._stored_impulse[j, k] = 0

    def restore_warm_starts(self) -> None:
        """Forget the impulses of the position pass."""

        def restore(j: Array, k: Any) -> None:
            self.state.impulse[j, k] = self._stored_impulse[j, k]

        self.each_active(lambda j: self.each_dof(j, partial(restore, j)))

    def _find_speeds(self, j: Array, k: Any, swing_bounds: Array) -> None:
        """The velocities between which a degree of freedom stays within its limits."""
        own, here, h = self.dof_rules[j, k], self.dofs.position[j, k], self.h

        def nears_lock(_: Array) -> Array:
            return nears_gimbal_lock(self.dof_rules[j, 4], self.dofs.position[j, 4], self.dofs.velocity[j][3:], h)

        in_cone, bound = self.rules.cone[j] & (k >= 4), jnp.where(k == 4, swing_bounds[0], swing_bounds[1])
        noise = jnp.where(k < 3, position_noise(self.frames.pose.position[self.ends[j][0]]), 1e-6)
        gaps = here - jnp.where(in_cone, -bound, own.lower), jnp.where(in_cone, bound, own.upper) - here
        joint = None if self._limit_compliance is None else self._table[self.graph.member[j, k]]
        locks = joint is not None and when(self.rules.euler[j] & ~self.rules.plain[j], nears_lock, np.False_)
        found = limits(
            joint, jnp.stack(gaps), self.dofs.velocity[j, k], noise, self._softness, h, jnp.logical_not(locks)
        )
        self._speeds[j, k] = found.speeds
        self.overrun.add((), found.overrun)
        if self._limit_compliance is not None:
            self._limit_compliance[j, k] = found.compliance

    def _is_plain(self, j: Array) -> Any:
        """A tree's hinge or weld skips what only other joints need."""
        return self.rules.plain[j] & self.in_tree[j]

    def _motion(self, j: Array, *arms_and_twists: Array) -> tuple[Array, Array, Array]:
        """A soft joint's gap is seen from the world, and not from B, so it has no Coriolis term."""
        (relative, coriolis, scale), spin_b = _motion(*arms_and_twists, self.h), arms_and_twists[-1][3:]
        slides = self.dof_rules.free[j][:3].any() & jnp.logical_not(self.is_soft(j))
        linear = when(slides, lambda own: own + 2 * cross(spin_b, relative[:3]), coriolis[:3])
        return relative, joined(linear, coriolis[3:]), scale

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
        relative, coriolis, scale = _motion(*arms, a.twist, b.twist, self.h)
        coriolis = self.coriolis[j] = coriolis * scale

        def turn(target: Array) -> Array:
            on_a, on_b, _ = self._mounts(j, *(self.frames.pose[body] for body in self.ends[j]))
            axis = geometry.turns[j, 0] = geometry.duals[j, 0] = on_b.axes[0]
            velocity = self.dofs.velocity[j, 3] = dot(axis, relative[3:] + coriolis[3:])
            self.dofs.position[j, 3] = unwrap(
                twist_angle(multiply(conjugate(on_b.rotation), on_a.rotation)), self.state.angles[j, 0]
            )
            return target + axis * velocity

        target = coriolis - relative
        self.target[j] = joined(target[:3], when(self.dof_rules.free[j, 3], turn, target[3:]))

    def _measure_any(self, j: Array) -> Array:
        """Returns the bounds of a cone's swings."""
        a, b = (self.frames[body] for body in self.ends[j])
        on_a, on_b, arm_b = self._mounts(j, a.pose, b.pose)
        arms, slides = (on_a.arm - a.center, when(self.is_soft(j), lambda _: on_b.arm, arm_b) - b.center), on_b.axes
        (angles, turns, duals), swing_bounds = self._turning(j, on_a, on_b)
        relative, coriolis, scale = self._motion(j, *arms, a.twist, b.twist)
        coriolis += jnp.where(self.rules.euler[j], _euler_coriolis(turns, duals, relative[3:]), 0)
        coriolis = self.coriolis[j] = coriolis * scale
        sliding, turning = jnp.split(relative + coriolis, 2)
        velocity = jnp.where(self.dof_rules.free[j], joined(matvec(slides, sliding), matvec(duals, turning)), 0)
        self.geometry[j], self.load[j] = Geometry(*arms, slides, turns, duals), 0
        self.dofs.position[j], self.dofs.velocity[j] = joined(matvec(slides, arm_b - on_b.arm), angles), velocity
        self.target[j] = coriolis - relative + joined(vecmat(velocity[:3], slides), vecmat(velocity[3:], turns))

        def yield_softly() -> None:
            joint = self._table[self.graph.lead[j]]
            locked = (np.arange(6) < 3) | (joint.type == FIXED)
            gap = jnp.where(locked, joined(arm_b - on_b.arm, misalignment(on_a.rotation, on_b.rotation, False)), 0)
            weights = inverse_weights(self._bodies, self.ends[j], self.frames.movable)
            wanted, self.compliance[j] = soft_joint(joint, weights, gap, relative + coriolis, self.h)
            self.target.add(j, jnp.where(locked, wanted, 0))
            self.geometry.duals[j] = jnp.where(joint.type == FIXED, weld_axes(gap[3:]), duals)

        when(self.is_soft(j), yield_softly)
        return swing_bounds

    def _gap_of_any(self, j: Array, a: Pose, b: Pose) -> tuple[Array, Array]:
        (on_a, on_b, arm_b), free, locked_at = self._mounts(j, a, b), self.dof_rules.free[j], self.dof_rules.lower[j]

        def turned(_: Array) -> Array:
            turning = self._turning(j, on_a, on_b)[0]
            return vecmat(jnp.where(free[3:], 0, turning.angles - locked_at[3:]), turning.axes)

        linear = vecmat(jnp.where(free[:3], 0, matvec(on_b.axes, arm_b - on_b.arm) - locked_at[:3]), on_b.axes)
        welded = when(self.rules.plain[j], lambda _: misalignment(on_a.rotation, on_b.rotation, free[3]), 0 * linear)
        return linear, when(~free[3:].all() & ~self.rules.plain[j], turned, welded)

    def _turning(self, j: Array, on_a: Mount, on_b: Mount) -> tuple[Turning, Array]:
        """With the bounds of a cone's swings."""
        rule, nothing = self.rules[j], jnp.zeros_like(on_a.arm)

        def by_euler(_: Turning) -> Turning:
            turning = euler(on_a.axes, on_b.axes)
            near = jnp.where(self.dof_rules.free[j][3:], self.state.angles[j], self.dof_rules.lower[j][3:])
            return turning._replace(angles=unwrap(turning.angles, near))

        turning = when(rule.euler, by_euler, Turning(nothing, on_a.axes, on_a.axes))
        return when(rule.cone, lambda _: cone(on_a, on_b, self.dof_rules.upper[j][4:]), (turning, nothing[:2]))


def is_soft(joint: Any) -> Array:
    """Whether a row of `JointArrays` asks to be."""
    return (joint.solref[0] != 0) & ((joint.type == FIXED) | (joint.type == BALL))


def follow_rules(rules: Rules, state: Table) -> None:
    """Drop the warm starts of bounds that are gone, and count a locked angle's turns from where it is held."""

    def follow(j: Array) -> None:
        state.impulse[j] = jnp.where(rules.dofs.bounded[j], state.impulse[j], 0)
        state.angles[j] = jnp.where(rules.dofs.free[j][3:], state.angles[j], rules.dofs.lower[j][3:])

    each(len(rules.dofs), follow, parallel=True, unroll="gpu")


def joint_ends(graph: JointGraph, state: Table) -> Table[tuple[Array, Array]]:
    """Each joint's A and B. Where none can change, all worlds share them, which makes cheaper indices."""
    source = state if graph.rewirable.any() else Table.constant(graph)
    return Table.join(source.body_a, source.body_b)


@jax.jit
def axis_of(slides: Array, turns: Array, k: Array) -> Array:
    """Row `k` of the six, as a twist or a wrench at the anchor."""
    is_k = jnp.arange(6) == k
    rows = jnp.where(is_k[:, None], jnp.concatenate([slides, turns]), 0)
    return joined(rows[:3].sum(0), rows[3:].sum(0))


@jax.jit
def _motion(arm_a: Array, arm_b: Array, twist_a: Array, twist_b: Array, h: Array) -> tuple[Array, Array, Array]:
    """The relative twist at the anchor, its velocity terms but for a slide's, and the time for which those act.

    That is half a step. Bodies move along chords, and a chord then ends on the joint's arc, as in SHAKE, so energy is
    kept. What the position pass would have to close changes the angular momentum, so the chord is of fourth order.
    """

    def shortfall(spin: Array, around: Array) -> Array:
        square = h * dot(spin, spin)
        return cross(spin, around) * (1 - h * square / 12) - around * (square / 3)

    spin_a, spin_b = twist_a[3:], twist_b[3:]
    around_a, around_b = cross(spin_a, arm_a), cross(spin_b, arm_b)
    sliding, turning = (twist_a[:3] + around_a) - (twist_b[:3] + around_b), spin_a - spin_b
    linear = shortfall(spin_b, around_b) - shortfall(spin_a, around_a)
    # The series fails as the turn in a step nears a radian. Fading it leaves a projection, which only loses energy.
    turn = h * h * jnp.maximum(dot(spin_a, spin_a), dot(spin_b, spin_b))
    return joined(sliding, turning), joined(linear, cross(spin_b, turning)), h / (2 + 2 * turn * turn)


@jax.jit
def _finite_motion(arm_a: Array, arm_b: Array, twist_a: Array, twist_b: Array, h: Array) -> Array:
    """How A's copy of the frame moves in a step, as seen from B, over the step's time."""
    turn_a, turn_b = (from_rotation_vector(h * twist[3:]) for twist in (twist_a, twist_b))
    chord = h * (twist_a[:3] - twist_b[:3]) + (rotate(turn_a, arm_a) - arm_a) - (rotate(turn_b, arm_b) - arm_b)
    return joined(rotate(conjugate(turn_b), chord), to_rotation_vector(multiply(conjugate(turn_b), turn_a))) / h


@jax.jit
def _euler_coriolis(turns: Array, duals: Array, turning: Array) -> Array:
    """The terms that come from each axis being carried by those before it."""
    first, second, third = turns * matvec(duals, turning)[:, None]
    return joined(jnp.zeros_like(turning), cross(first, second) + cross(first + second, third))


@jax.jit
def _fade(change_a: Array, change_b: Array, h: Array) -> Array:
    """Where a whip cracks, the Coriolis terms would add energy, while leaving them out only loses some."""
    jolt = jnp.maximum(dot(change_a[3:], change_a[3:]), dot(change_b[3:], change_b[3:])) * (h / JOLT) ** 2
    return 1 / (1 + jolt * jolt)
