"""Tendons: lengths that are sums over hinges and sliders, or paths in space. `Loops` solves them with the trees.

    length = offset + Σ (c₁ q + c₂ q² + c₃ q³ + c₄ q⁴)        velocity = Σ slope · q̇

Equal limits lock the length, which couples the joints as gears do.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, clear, each, when
from jointwise.spatial import ratio

from ._bounds import POSITION_PASS, VELOCITY_PASS, driven_velocity, least_speeds
from ._joints import Joints
from ._paths import Paths
from ._trees import Trees

DEGREE = 4
_SPECULATIVE_SPEED = 5.0  # m/s. A path that is further from its limits than this goes in a step has no row for them.
_NOISE = 1e-6


class Terms(NamedTuple):
    """A row for each tendon, padded to the longest."""

    used: np.ndarray
    joint: np.ndarray
    axis: np.ndarray
    coefficients: np.ndarray  # (tendons, terms, DEGREE), of the joint's own coordinate.
    first_segment: np.ndarray
    segments: np.ndarray


class _Stretch(NamedTuple):
    """A length, with the meanings of a joint's `Dof`."""

    position: Array
    velocity: Array
    impulse: Array
    diagonal: Array
    spring: Array
    lag: Array
    change: Array


class Tendons:
    """`table` is that of `TendonArrays`."""

    def __init__(self, terms: Terms, table: Table, joints: Joints | None, paths: Paths | None, h: Array) -> None:
        self.terms, self.table, self.joints, self.paths, self.h = Table.constant(terms), table, joints, paths, h
        (count, self._most), real, flag = terms.joint.shape, Table.field(), Table.field(dtype=bool)
        self.active, self.locked, self.bounded, self._in_trees = (Table.empty(count, flag) for _ in range(4))
        self.dofs = Table.empty(count, _Stretch(*[real] * 7))
        self.load, self.bound_impulse = Table.zeros(count, real), Table.empty(count, real)
        self._slopes = Table.empty((count, max(self._most, 1)), real)
        self._speeds = Table.empty((2, count), (real, real))  # Least and most, in each of the two passes.

    def each_active(self, body: Callable[[Array], None]) -> None:
        each(len(self.active), lambda t: when(self.active[t], lambda: body(t)), parallel=True)

    def each_with_rows(self, body: Callable[[Array], None]) -> None:
        self.each_active(lambda t: when(self.bounded[t] | ~self.is_explicit(t), lambda: body(t)))

    def each_term(self, t: Array, body: Callable, carry: Any = None) -> Any:
        """Call `body(joint, axis, slope)`, with the carry if there is one."""

        def visit(i: Array, *carried: Any) -> Any:
            return body(self.terms.joint[t, i], self.terms.axis[t, i], self._slopes[t, i], *carried)

        return each(self._most, visit, carry, limit=self.terms.used[t])

    def each_wrench(self, t: Array, body: Callable, carry: Any = None) -> Any:
        return self.paths.each_wrench(t, body, carry) if self.paths else carry

    def is_explicit(self, t: Array) -> Array:
        """With no spring, damper or lock, its impulse is known. If the trees can take that, it needs no row."""
        return self._in_trees[t] & ~self.locked[t] & (self.dofs.diagonal[t] == 0)

    def apply_explicit(self, trees: Trees) -> None:
        def apply(t: Array) -> None:
            dof = self.dofs[t]
            impulse = self.load[t] = dof.impulse - dof.spring * dof.velocity  # No spring yet, but it has a derivative.
            self.each_term(t, lambda j, k, slope: trees.apply_to_dof(j, k, slope * impulse))
            self.each_wrench(t, lambda b, wrench: trees.apply_impulse(b, wrench * impulse))

        each(len(self.active), lambda t: when(self.active[t] & self.is_explicit(t), lambda: apply(t)))

    def measure(self) -> None:
        """A tendon lets go while one of its joints does, or while a body on its path is disabled."""
        joints, h = self.joints, self.h

        def measure_one(t: Array) -> None:
            def add_term(i: Array, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                assert joints
                j, k, (c1, c2, c3, c4) = self.terms.joint[t, i], self.terms.axis[t, i], self.terms.coefficients[t, i]
                q, velocity = (
                    jnp.where(joints.active[j], x[j, k], 0) for x in (joints.dofs.position, joints.dofs.velocity)
                )
                slope = self._slopes[t, i] = c1 + q * (2 * c2 + q * (3 * c3 + q * 4 * c4))
                self._in_trees[t] &= joints.is_tree_dof(j, k)
                length = q * (c1 + q * (c2 + q * (c3 + q * c4)))
                return sums[0] + length, sums[1] + slope * velocity, sums[2] & joints.active[j]

            own, self._in_trees[t] = self.table[t], True
            start = own.offset, jnp.zeros_like(h), own.enabled
            sums = each(self._most, add_term, start, limit=self.terms.used[t])
            length, velocity, self.active[t] = self.paths.measure(t, sums) if self.paths else sums
            stretch = length - own.equilibrium
            taut = jnp.abs(stretch) >= own.slack
            stretch -= jnp.clip(stretch, -own.slack, own.slack)
            spring = jnp.where(taut, h * h * own.stiffness, 0)
            impulse = -h * (own.stiffness * stretch + own.damping * velocity)
            self.dofs[t] = _Stretch(length, velocity, impulse, own.armature + h * own.damping + spring, spring, 1, 0)  # type: ignore[arg-type]
            lower, upper = jnp.where(own.enable_limits, own.limits, np.array([-1e9, 1e9], h.dtype))
            self.locked[t] = lower == upper
            near = jnp.minimum(length - lower, upper - length) < h * (2 * jnp.abs(velocity) + _SPECULATIVE_SPEED)
            limited = own.enable_limits & (near | (self.terms.segments[t] == 0))
            self.bounded[t] = bounded = (lower < upper) & (limited | (own.friction_loss > 0))
            self.bound_impulse[t] = jnp.where(bounded, own.impulse, 0)
            least, most = (least_speeds(gap, _NOISE, 0.0, h) for gap in (length - lower, upper - length))
            for phase in (VELOCITY_PASS, POSITION_PASS):
                self._speeds[phase, t] = least[phase], -most[phase]

        each(len(self.active), measure_one, parallel=True)

    def excess_velocity(self, t: Array, phase: Array) -> Array:
        """Of a locked tendon at the start of the step, over the velocity that returns it to its length."""
        least, most = self._speeds[phase, t]
        return self.dofs.velocity[t] - jnp.minimum(jnp.maximum(least, 0), most)

    def bounded_impulse(self, t: Array, change: Array, response: Array, phase: Array) -> Array:
        """Solve its limits and friction, and return the added impulse."""
        old, zero = self.bound_impulse[t], jnp.zeros_like(change)
        unforced = self.dofs.velocity[t] + change - response * old
        velocity = driven_velocity(unforced, zero, zero, response * self.h * self.table.friction_loss[t])
        new = self.bound_impulse[t] = ratio(jnp.clip(velocity, *self._speeds[phase, t]) - unforced, response)
        return new - old

    def record(self) -> None:
        def record_one(t: Array) -> None:
            self.table.force[t], self.table.impulse[t] = self.load[t] / self.h, self.bound_impulse[t]

        clear(Table.join(self.table.force, self.table.impulse))
        self.each_active(record_one)
