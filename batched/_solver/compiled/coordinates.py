"""Joint coordinates, from the bodies' motion at the start of a step.

Worlds keep only their bodies' motion. So the two steps can take turns, and a write needs no other to follow it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._schema import UNRESOLVED
from jointwise._tuning import ANGLE_ROUNDING, BALANCED, CALM, FAST, LOOP_ALLOWANCE, TOO_FAST, WIDEST_ANGLE, WIDEST_GAP
from jointwise.fuse import Table, each, when
from jointwise.joints import Rules, euler, misalignment, mount, position_noise, twist_angle, unwrap, weld_axes
from jointwise.spatial import (
    Frame,
    Pose,
    axes_of,
    conjugate,
    cross,
    differential,
    dot,
    invert_symmetric,
    joined,
    matvec,
    multiply,
    outer,
    point_velocity,
    ratio,
    trace,
    vecmat,
)

from ..articulation import BALL, EULER, HINGE, Articulation, Members
from ..bodies import PlacedBodies, world_frame
from ..layout import Layout
from .structure import for_all


class Coordinate(NamedTuple):
    axis: Array  # In world axes.
    position: Array
    velocity: Array
    phase: Array  # An angle without its whole turns, which would take up its digits.


class LoopGeometry(NamedTuple):
    arms: Array  # From each body's centre to A's anchor, or to its own if the joint is soft.
    axes: Array
    gap: Array  # Of A, along and about the world's axes.


class Coordinates:
    """Points are from the first member's origin, which keeps rounding small."""

    def __init__(self, layout: Layout, tree: Articulation, data: Table, rules: Rules, h: Array) -> None:
        self.tree, self.bodies, self.h = tree, PlacedBodies(data.bodies, layout.bodies, h), h
        self._layout, self._data, self._rules, self.owners = layout, data, rules, Table.constant(tree.owners)
        self.members: Table[Members] = Table.constant(tree.members)
        count, vector, real = len(tree.members.body), Table.field(3), Table.field()
        self.of_link = Table.empty(tree.ground + 1, Coordinate(vector, real, real, real))
        self.point = Table.empty(tree.ground + 1, vector)  # Each link's reference point: its joint's anchor.
        self.center = Table.empty(layout.bodies + 1, vector)
        self.loops = Table.empty(len(tree.loops), LoopGeometry(Table.field(2, 3), Table.field(6, 3), Table.field(6)))
        self.turn_square = Table.zeros(len(tree.trees.support), real)  # Of each tree's fastest body, in one step.
        self.has_rotor = Table.zeros(len(tree.trees.support), Table.field(dtype=bool))  # One that spins fast.
        self.turn_share = Table.empty(tree.ground + 1, real)  # For the link of each hinged leaf: how its turn counts.
        # Of a joint that slides: A's offset in B's frame, and B's `rounding`. Of a ball: A's rotation there.
        self.offset, self.parent_rounding = Table.empty(count, vector), Table.empty(count, vector)
        self.relative = Table.empty(count, Table.field(4))
        self._twist = Table.empty(tree.ground + 1, Table.field(2))  # Of a hinge's link: that rotation's w and x.

    def measure(self, note: Callable[[Members, Frame, Array], None] = lambda *_: None) -> Array:
        """Returns whether the world is one for the compiled step.

        A body's frame gets only the twist that its joints allow, which is not all after a write to that body alone.
        `note(member, frame, rest)` is called for each, with the rest of its twist.
        """
        tree, holds, positions = self.tree, Table.constant(self.tree.as_built.holds), self._data.bodies.position
        origin, immovable = positions[int(tree.members.body[0])], np.flatnonzero(~tree.owners.dynamic[:-1])
        self.bodies.place(immovable)
        self.center[self.bodies.count] = -origin
        each(immovable, lambda b: self.center.__setitem__(b, positions[b] - origin), parallel=True)

        is_leaf = Table.constant(tree.hinged_leaves)

        def measure_member(m: Array, fits: Array) -> Array:
            (is_closed, spin), t = self._measure_member(m, origin, note), self.owners.tree[self.members.body[m]]
            square = self.h * self.h * dot(spin, spin)
            square = when(is_leaf[m], lambda own: own * self._weigh_rotor(m, own) ** 2, square)
            self.turn_square[t] = jnp.maximum(self.turn_square[t], square)
            return fits & is_closed

        fits = for_all(len(holds), lambda j: self._data.joint_state.attached[j] == holds[j], unroll=True)
        fits = each(len(self.members), measure_member, fits, unroll=True)
        each(np.flatnonzero(tree.members.turning == HINGE), self._measure_hinge, parallel=True, unroll=True)
        if len(tree.loops):
            fits &= for_all(len(tree.loops), self._measure_loop)
        is_calm = for_all(np.flatnonzero(tree.swinging_trees), lambda t: self.turn_square[t] < CALM**2)
        fits &= is_calm | (self._data.world.last_step[()] != UNRESOLVED)
        return fits & for_all(len(self.turn_square), lambda t: self.turn_square[t] < TOO_FAST**2)

    def is_idle(self, j: Array) -> Array:
        """Whether a member's joint neither holds it nor acts on it."""
        return (j < 0) | self._rules.joints.idle[j]

    def arm(self, b: Array) -> Array:
        """Of a body's centre, from its link's reference point."""
        link = self.owners.link[b]
        return self.center[b] - jnp.where(link < self.tree.ground, self.point[link], 0)

    def joint_frames(self, member: Members) -> tuple[Pose, Pose]:
        """In A and in B. A body that nothing holds turns about its centre of mass, and so keeps its momentum."""
        state, j = self._data.joint_state, member.joint
        frames = Pose(state.anchor_a[j], state.rotation_a[j]), Pose(state.anchor_b[j], state.rotation_b[j])

        def floating(frames: tuple[Pose, Pose]) -> tuple[Pose, Pose]:
            anchor = jnp.where(self.is_idle(j), self._data.bodies.center_of_mass[member.body], frames[0].position)
            origin = world_frame(self.h).pose
            return origin._replace(position=anchor), origin

        return when(member.floats, floating, frames)

    def _measure_member(self, m: Array, origin: Array, note: Callable) -> tuple[Array, Array]:
        """Returns whether its joint is closed, and its spin."""
        member, bodies, frames = self.members[m], self._data.bodies, self.bodies.frames
        a, (in_a, in_b) = self.bodies.frame_of(member.body, True, True), self.joint_frames(member)
        b = when(member.parent == self.bodies.count, lambda _: world_frame(self.h), frames[member.parent])
        on_a, on_b, zero = mount(a.pose, in_a), mount(b.pose, in_b), jnp.zeros_like(origin)
        arm_b = a.pose.position - b.pose.position + on_a.arm
        relative = multiply(conjugate(on_b.rotation), on_a.rotation)
        as_written = when(
            self.owners.dynamic[member.parent], lambda _: bodies.angular_velocity[member.parent], b.twist[3:]
        )
        spin, point = a.twist[3:] - as_written, a.pose.position - origin + on_a.arm
        carried = point_velocity(b.twist, arm_b - b.center)

        def record(k: int, *coordinate: Any) -> None:
            Table.join(self.of_link, self.point)[member.links[k]] = Coordinate(*coordinate), point

        # Each branch works out the axes that it needs, so that a hinge pays for one.
        def slide(_: Any) -> tuple[Array, Array]:
            axes, free = axes_of(on_b.rotation), member.free[:3]
            rounding = jnp.where(member.parent < self.bodies.count, bodies.rounding[member.parent], 0)
            offset = matvec(axes, arm_b - on_b.arm + (bodies.rounding[member.body] - rounding))
            self.offset[m], self.parent_rounding[m] = offset, rounding
            velocities = matvec(axes, point_velocity(a.twist, on_a.arm - a.center) - carried)
            for k in range(3):
                record(k, axes[k], offset[k], velocities[k], 0)
            return jnp.where(free, 0, offset), carried + vecmat(jnp.where(free, velocities, 0), axes)

        def as_hinge(_: Any) -> tuple[Array, Array]:
            axis = axes_of(on_b.rotation)[0]
            hinge = Table.join(self.of_link.axis, self.of_link.velocity, self.point, self._twist)
            hinge[member.links[3]] = axis, dot(axis, spin), point, relative[:2]
            return 4 * dot(relative[2:], relative[2:]), axis * dot(axis, spin)

        def by_euler(_: Any) -> tuple[Array, Array]:
            turning, free = euler(axes_of(on_a.rotation), axes_of(on_b.rotation)), member.free[3:]
            velocities, locked = matvec(turning.duals, spin), jnp.where(free, 0, turning.angles)
            for k in range(3):
                angle, phase = self._angles(turning.angles[k], member.joint, k)
                record(3 + k, turning.axes[k], angle, velocities[k], phase)
            return dot(locked, locked), vecmat(jnp.where(free, velocities, 0), turning.axes)

        def as_ball(_: Any) -> tuple[Array, Array]:
            self.relative[m] = relative
            for k, axis in enumerate(axes_of(jnp.where(member.floats, on_b.rotation, on_a.rotation))):
                record(3 + k, axis, 0, dot(axis, spin), 0)
            return zero[0], spin

        gap, velocity = when(member.free[:3].any(), slide, (arm_b - on_b.arm, carried))
        found = 4 * dot(relative[1:], relative[1:]), zero
        for kind, measure in ((HINGE, as_hinge), (EULER, by_euler), (BALL, as_ball)):
            found = when(member.turning == kind, measure, found)
        spin, arm = b.twist[3:] + found[1], on_a.arm - a.center
        frame = frames[member.body] = a._replace(twist=joined(velocity - cross(spin, arm), spin))
        self.center[member.body] = point - arm
        note(member, frame, a.twist - frame.twist)
        return _is_closed(gap, found[0], a, 1), a.twist[3:]

    def _measure_hinge(self, m: Array) -> None:
        """An arc tangent is a long chain of waits. In a loop of their own, several are under way at once."""
        k, angles = self.members.links[m][3], Table.join(self.of_link.position, self.of_link.phase)
        angles[k] = self._angles(twist_angle(self._twist[k]), self.members.joint[m], 0)

    def _weigh_rotor(self, m: Array, turn_square: Array) -> Array:
        """Nothing depends on a balanced rotor's angle. Its spin counts only by how fast it makes its parent nutate."""
        member, bodies = self.members[m], self._data.bodies

        def weigh(axis: Array, whole: Array) -> Array:
            inertia, parent = bodies.inertia[member.body], bodies.inertia[member.parent]
            along, total = dot(axis, matvec(inertia, axis)), trace(inertia)
            across = (total - along) / 2
            uneven = inertia - across * np.eye(3, dtype=axis.dtype) - (along - across) * outer(axis, axis)
            is_balanced = jnp.abs(uneven).max() < BALANCED * total
            self.has_rotor[self.owners.tree[member.body]] = True
            share = jnp.minimum(ratio(along, across + ratio(1, trace(invert_symmetric(parent)))), 1)
            return jnp.where(is_balanced, jnp.where(self.owners.dynamic[member.parent], share, 0), whole)

        def if_centered(whole: Array) -> Array:
            frame, body = self.joint_frames(member)[0], bodies[member.body]
            axis = axes_of(frame.rotation)[0]
            arm = cross(axis, body.center_of_mass - frame.position)
            return when(body.mass * dot(arm, arm) < BALANCED**2 * trace(body.inertia), partial(weigh, axis), whole)

        share = when(turn_square > FAST**2, if_centered, jnp.ones_like(turn_square))
        share = self.turn_share[member.links[3]] = lax.stop_gradient(share)
        return share

    def _angles(self, measured: Array, j: Array, k: int) -> tuple[Array, Array]:
        """An angle and its phase. The last step's holds while the poses agree with it, or rounding would creep."""
        kept = lax.stop_gradient(self._data.joint_state.angles[j, k])
        same = jnp.abs(measured - kept) < ANGLE_ROUNDING * jnp.finfo(kept.dtype).eps
        phase = jnp.where(same, kept + differential(measured), measured)
        return unwrap(phase, kept), phase

    def _measure_loop(self, i: Array) -> Array:
        j, state, graph = Table.constant(self.tree.loops)[i], self._data.joint_state, Table.constant(self._layout.graph)
        a, b = self.bodies.frames[graph.body_a[j]], self.bodies.frames[graph.body_b[j]]
        on_a = mount(a.pose, Pose(state.anchor_a[j], state.rotation_a[j]))
        on_b = mount(b.pose, Pose(state.anchor_b[j], state.rotation_b[j]))
        arm_b, turns = a.pose.position - b.pose.position + on_a.arm, Table.constant(self.tree.as_built.free)[j, 3]
        gap, angle = arm_b - on_b.arm, jnp.where(turns, 0, misalignment(on_a.rotation, on_b.rotation, False))
        arms = jnp.stack([on_a.arm - a.center, jnp.where(graph.soft[j], on_b.arm, arm_b) - b.center])
        axes = jnp.concatenate([on_b.axes, jnp.where(graph.soft[j], weld_axes(angle), on_b.axes)])
        self.loops[i] = LoopGeometry(arms, axes, joined(gap, angle))
        return graph.soft[j] | _is_closed(gap, dot(angle, angle), a, LOOP_ALLOWANCE)


def _is_closed(gap: Array, angle_square: Array, body: Frame, allowance: float) -> Array:
    widest = allowance * WIDEST_GAP + 4 * position_noise(body.pose.position)
    return (dot(gap, gap) < widest * widest) & (angle_square < (allowance * WIDEST_ANGLE) ** 2)
