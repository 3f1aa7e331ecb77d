"""Keep the angular momentum of bodies that turn through a good part of a radian in one step.

The step's usual velocity terms are of second order in that angle, and are solved by two iterations. Here they are
exact, and are solved to the end:

- A body in free flight takes the energy-momentum rule of Simo and Wong (1991), which keeps both exactly.
- Any other tree takes the variational rule, with its joints met at the end of the step as in SHAKE. That keeps the
  momentum exactly, as it is between two steps, and the energy nearly.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import (
    DIVERGING,
    FAST,
    FAST_IN_FLIGHT,
    MOST_TURN,
    NEWTON_STEPS,
    SPIN_ITERATIONS,
    STEADY,
    TOO_FAST,
)
from jointwise.fuse import Table, clear, each, repeat, routine, when
from jointwise.joints import VELOCITY_PASS, Loops, Trees
from jointwise.spatial import (
    cross,
    dot,
    from_rotation_vector,
    joined,
    matmul,
    matvec,
    norm,
    ratio,
    rotate,
    skew,
    solve_3x3,
    trace,
)

from .bodies import Bodies, is_off_center
from .contact_solver import ContactSolver


class FastSpin:
    def __init__(self, bodies: Bodies, trees: Trees, loops: Loops | None, contacts: ContactSolver | None) -> None:
        self._bodies, self._trees, self._loops, self._contacts = bodies, trees, loops, contacts
        self._root, self._loose = Table.constant(trees.forest.root), np.flatnonzero(trees.forest.loose)
        self._exact = Table.zeros(len(self._root), Table.field(dtype=bool))  # For the root of each tree.

    def is_exact(self, *bodies: Array) -> Array:
        """Whether `solve` has found the velocity terms of any of these bodies' trees."""
        return jnp.stack([self._exact[self._root[b]] for b in bodies]).any()

    def solve(self) -> None:
        """Find the trees that need it, and iterate their terms. The twists must be up to date, and stay so."""
        trees, joints, wanted = self._trees, self._trees.joints, Table.zeros((), Table.field(dtype=bool))

        def mark(b: Array) -> None:
            spins = ~trees.jointed[b] | joints.rules.spins[trees.joint[b]] if joints else True
            when(spins & ~self.in_flight(b), lambda: self._exact.add(self._root[b], True))

        self._bodies.each_movable(lambda b: when(self._turn_square(b) > FAST**2, lambda: mark(b)))
        each(np.unique(trees.forest.root[:-1]), lambda root: wanted.add((), self._exact[root]), parallel=True)
        when(wanted[()], routine(self._iterate), rare=True)

    def fly(self) -> None:
        """Give each body in free flight the spin that turns it in this step, and the one that it then has."""
        bodies, change = self._bodies, self._trees.change

        def fly_one(b: Array) -> None:
            spin, inertia = bodies.frames.twist[b][3:], bodies.inertia[b]
            kicked = spin + bodies.velocity_change[b][3:] - solve_3x3(inertia, bodies.gyroscopic[b])
            mean, last = free_rotation(inertia, kicked, bodies.h)
            change[b] = joined(change[b][:3], mean - spin)
            bodies.velocity_change[b] = joined(bodies.velocity_change[b][:3], last - spin)

        def if_flying(b: Array) -> None:
            square = self._turn_square(b)
            fast = bodies.frames.movable[b] & (square > FAST_IN_FLIGHT**2) & (square < MOST_TURN**2)
            when(fast, lambda: when(self.in_flight(b), lambda: fly_one(b)))

        each(self._loose, if_flying, parallel=True)

    def _turn_square(self, b: Array) -> Array:
        turn = self._bodies.h * (self._bodies.frames.twist[b] + self._trees.change[b])[3:]
        return dot(turn, turn)

    def _swings(self, b: Array) -> Array:
        """Whether it turns freely about an anchor that is well off its centre."""
        trees, bodies, joints = self._trees, self._bodies, self._trees.joints
        if not joints:
            return jnp.bool(False)
        arm, j = joints.geometry.arm_a[trees.joint[b]], trees.joint[b]
        off_center = is_off_center(bodies.table.mass[b], bodies.inertia[b], arm)
        return bodies.frames.movable[b] & trees.jointed[b] & joints.rules.spins[j] & off_center

    def in_flight(self, b: Array) -> Array:
        constrained = self._trees.jointed[b] | ~Table.constant(self._trees.forest.loose)[b]
        constrained |= self._loops.touched[b] if self._loops else False
        constrained |= self._contacts.touches(b) if self._contacts else False
        return ~constrained if self._bodies.gait is None else ~constrained & ~self._bodies.gait.walking[b]

    def _iterate(self) -> None:
        """A tree whose tension or turn the step does not resolve goes back to the usual terms, which only lose."""
        bodies, trees, joints, h = self._bodies, self._trees, self._trees.joints, self._bodies.h
        flag, vector, root = Table.field(dtype=bool), Table.field(3), self._root
        failed, lost, changing = (Table.zeros(len(root), flag) for _ in range(3))
        first, spins = Table.empty(bodies.count, vector), Table.empty(bodies.count, vector)
        first_coriolis = Table.empty(joints.count if joints else 1, Table.field(6))
        tolerance, unsettled = max(30 * jnp.finfo(h.dtype).eps, 1e-11), Table.empty((), flag)

        def each_body(body: Callable[[Array], None]) -> None:
            bodies.each_movable(lambda b: when(self.is_exact(b), lambda: body(b)))

        def each_joint(body: Callable[[Array], None]) -> None:
            if joints:
                joints.each_active(lambda j: when(self.is_exact(*joints.ends[j]), lambda: body(j)))

        def start(b: Array) -> None:
            first[b], spins[b] = bodies.gyroscopic[b], trees.change[b][3:]
            above, is_steady = Table.constant(trees.forest.parent), h * norm(spins[b]) < STEADY
            # Where a whip cracks, the exact terms converge, and yet add energy.
            whips = bodies.is_stiffened(b) | (self._swings(b) & self._swings(above[b]) & self._swings(above[above[b]]))
            failed.add(root[b], (whips & ~is_steady) | (self._turn_square(b) > TOO_FAST**2))

        def set_gyroscopic(b: Array) -> None:
            spin = bodies.frames.twist[b][3:]
            exact = _variational_impulse(bodies.inertia[b], spin, spin + trees.change[b][3:], h)
            impulse = jnp.where(failed[root[b]], first[b], exact)
            trees.apply_angular_impulse(b, impulse - bodies.gyroscopic[b])
            bodies.gyroscopic[b] = impulse

        def set_coriolis(j: Array) -> None:
            assert joints
            a, b = joints.ends[j]
            exact = joints.exact_coriolis(j, trees.change)
            joints.set_coriolis(j, jnp.where(failed[root[a]] | failed[root[b]], first_coriolis[j], exact))
            trees.update_target(j)

        def compare(last: Array, b: Array) -> None:
            moved = h * norm(trees.change[b][3:] - spins[b])
            spins[b] = trees.change[b][3:]
            changing.add(root[b], moved > tolerance)
            lost.add(root[b], ~(moved < jnp.where(last, 100 * tolerance, DIVERGING)))

        def iterate(number: Array) -> Array:
            each_body(set_gyroscopic)
            each_joint(set_coriolis)
            trees.inward_pass()
            trees.outward_pass()
            if self._loops:
                self._loops.if_any(partial(self._close_loops, unsettled))
            clear(changing)
            each_body(partial(compare, number == SPIN_ITERATIONS - 2))
            unsettled[()] = False
            each(len(root), judge, parallel=True)
            return unsettled[()]

        def judge(r: Array) -> None:
            unsettled.add((), (changing[r] | lost[r]) & ~failed[r])
            failed[r] |= lost[r]

        each_body(start)
        if joints:
            each_joint(lambda j: first_coriolis.__setitem__(j, joints.coriolis[j]))
        repeat(SPIN_ITERATIONS, iterate)
        each(len(root), lambda r: self._exact.__setitem__(r, self._exact[r] & ~failed[r]), parallel=True)

    def _close_loops(self, unsettled: Table) -> None:
        assert self._loops
        self._loops.solve(jnp.int32(VELOCITY_PASS), unsettled)
        self._trees.outward_pass()


@jax.jit
def _variational_impulse(inertia: Array, before: Array, after: Array, h: Array) -> Array:
    """The gyroscopic impulse for which the momentum that one step ends with is the one that the next starts with.

    With θ = h ω and L = I ω, those are L ∓ θ x L / 2 + c θ x θ x L, where c = (1 - θ/2 cot θ/2) / θ².
    """

    def offset(spin: Array, sign: int) -> Array:
        turn, square = h * spin, h * h * dot(spin, spin)
        once = cross(turn, matvec(inertia, spin))
        return once * (sign / 2) + cross(turn, once) * (1 / 12 + square * (1 / 720 + square / 30240))

    return offset(before, -1) - offset(after, 1)


def free_rotation(inertia: Array, spin: Array, h: Array) -> tuple[Array, Array]:
    """The mean spin m of a body on which no torque acts, and its spin at the end of the step.

    Newton's method solves 2 I (m - ω) = k h (I m) x m. With k = tan(θ/2) / (θ/2), the momentum in the body's axes then
    turns back by just the angle θ = h |m| through which the body turns.
    """
    inertia = inertia * ratio(1, trace(inertia))

    def improve(_: Array, mean: Array) -> Array:
        x, momentum = h * h * dot(mean, mean) / 4, matvec(inertia, mean)
        time = h * (1 + x * (1 / 3 + x * (2 / 15 + x * (17 / 315 + x * 62 / 2835))))
        residual = 2 * matvec(inertia, mean - spin) - time * cross(momentum, mean)
        return mean - solve_3x3(2 * inertia - time * (skew(momentum) - matmul(skew(mean), inertia)), residual)

    mean = each(NEWTON_STEPS, improve, spin)
    return mean, rotate(from_rotation_vector(h * mean, 2 * MOST_TURN), 2 * mean - spin)
