"""Solve directly the rows that have no bounds: loop joints, locked tendons, and tendons' springs and servos.

Each is taken out of the system by a square-root update (Potter's; Battin, 1964). For the row y, with n = y · y:

    z = G z' + b y        G = 1 - g y yᵀ        y' = G y  for every other row

A rigid row has g = 1 / n, so G projects. One with the diagonal d has g = d / (s + √s), where s = 1 + d n. What is left
is again a whitened system, so each contact and limit feels the loops within its own sweep.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._tuning import LEAST_PIVOT, REDUNDANT
from jointwise.fuse import Table, clear, each, when
from jointwise.joints import POSITION_PASS, VELOCITY_PASS, JointGraph, Tendons, inverse_weights, soft_joint
from jointwise.spatial import dot, joined, ratio, shift_twist, shift_wrench

from .links import Impulses, Links
from .rows import Rows, Unknowns


class Equalities:
    def __init__(self, links: Links, graph: JointGraph, joints: Table, tendons: Tendons | None) -> None:
        """`joints` is the table of `JointArrays`."""
        tree, real = links.tree, Table.field()
        self._links, self._tendons, self._tree, self._own = links, tendons, tree, Table.constant(tree.equalities)
        self._ends = Table.constant(np.stack([graph.body_a, graph.body_b], 1)[tree.loops])
        self._count, self._joints = len(tree.equalities.loop), joints
        self._is_soft, self._leads = graph.soft[tree.loops], Table.constant(graph.lead[tree.loops])
        # For each loop: the change of its relative twist that it wants in each pass, and its compliances.
        self._wanted = Table.empty(len(tree.loops), (Table.field(2, 6), Table.field(2)))
        self._loads = Table.empty(len(tree.loops), Table.field(6))
        self._original, self._rows = Rows(tree, self._count), Rows(tree, self._count)
        self._g, self._b = Table.empty(self._count, real), Table.empty(self._count, Table.field(2))
        # A row is redundant by comparison with the others of its joint, since it may be all rounding itself.
        groups = np.where(
            tree.equalities.loop < 0,
            2 * len(tree.loops) + np.arange(self._count),
            2 * tree.equalities.loop + tree.equalities.axis // 3,
        )
        self._group, self._sizes = Table.constant(groups), Table.zeros(int(groups.max()) + 1, real)

    def prepare(self, impulses: Impulses) -> None:
        """The links must have their velocity terms."""

        def whiten(i: Array) -> None:
            support = self._own.support[i]
            self._apply(i, impulses, 1.0)
            impulses.whiten(self._original, i, support)
            self._sizes.add(self._group[i], self._original.dot(i, self._original, i, support)[0, 0])

        def eliminate(i: Array) -> None:
            own = self._own[i]
            self._rows.set(i, self._original, i, own.support)
            offsets = self.project(self._rows, i, own.support, i)[:, 0]
            size, (diagonal, wanted) = self._rows.dot(i, self._rows, i, own.support)[0, 0], self._law(i)
            inverse = jnp.where(size > REDUNDANT * self._sizes[self._group[i]], ratio(diagonal, size), 0)
            softened = 1 + diagonal * size
            self._g[i] = jnp.where(own.rigid, inverse, diagonal / (softened + lax.sqrt(softened)))
            self._b[i] = jnp.where(own.rigid, (wanted - offsets) * inverse, (wanted - diagonal * offsets) / softened)

        each(len(self._wanted), self._aim_loop, parallel=True)
        each(self._count, whiten)
        each(self._count, eliminate)

    def project(self, rows: Rows, r: Any, support: Any, limit: Array | None = None) -> Array:
        """Turn y into y'. Returns the speeds that the equalities give the row: in each pass, and in each direction."""

        def through(i: Array, offsets: Array) -> Array:
            def reflect(offsets: Array) -> Array:
                return offsets + self._b[i][:, None] * self._reflect(rows, r, i)

            return when(support & self._own.support[i] != 0, reflect, offsets, masked=False)

        return each(self._count, through, jnp.zeros((2, rows.size), self._links.h.dtype), limit=limit)

    def restore(self, z: Unknowns, phase: Any) -> None:
        """Turn z' into z."""

        def through(i: Array) -> None:
            self._reflect(z, 0, i)
            z.push(self._rows, i, self._own.support[i], self._b[i, phase])

        each(self._count, through, reverse=True)

    def find_soft_loads(self, impulses: Impulses) -> None:
        """Find and apply the impulses of the soft loops' rows. It comes before the other loads."""

        def find(i: Array) -> None:
            (diagonal, wanted), ends = self._law(i), self._ends[self._own.loop[i]]
            change = sum(
                dot(wrench, self._links.change_of(b)) for b, wrench in zip(ends, self._wrenches(i), strict=True)
            )
            self._load(i, impulses, wanted[VELOCITY_PASS] - diagonal * change)

        clear(self._loads)
        each(np.flatnonzero((self._tree.equalities.loop >= 0) & ~self._tree.equalities.rigid), find)

    def find_rigid_loads(self, excess: Unknowns, impulses: Impulses) -> None:
        """From the `excess` of z over what all other impulses give, find and apply those of the rigid rows."""

        def find(i: Array) -> None:
            own = self._own[i]
            impulse = excess.speeds(self._rows, i, own.support)[0] * self._g[i]
            excess.push(self._original, i, own.support, -impulse)
            self._load(i, impulses, impulse)

        each(int(self._tree.equalities.rigid.sum()), find, reverse=True)

    def record_loads(self, record: Callable[[Array, Array, Array], None]) -> None:
        """`record(joint, impulse, arm)` gets each loop joint's, as `record_load` wants it."""
        joints, geometry = Table.constant(self._tree.loops), self._links.coordinates.loops
        each(len(joints), lambda i: record(joints[i], self._loads[i], geometry.arms[i, 0]), parallel=True)

    def _load(self, i: Array, impulses: Impulses, impulse: Array) -> None:
        self._apply(i, impulses, impulse)
        self._by_kind(
            i,
            lambda: self._loads.add(self._own.loop[i], self._wrenches(i)[0] * impulse),
            lambda tendons: tendons.load.add(self._own.tendon[i], impulse),
        )

    def _reflect(self, rows: Rows, r: Any, i: Array) -> Array:
        support = self._own.support[i]
        along = rows.dot(r, self._rows, i, support)
        rows.add(r, self._rows, i, support, -self._g[i] * along)
        return along

    def _by_kind(self, i: Array, of_loop: Callable, of_tendon: Callable, *carry: Any) -> Any:
        result = when(bool(len(self._tree.loops)) and self._own.loop[i] >= 0, of_loop, *carry)
        wanted = self._tendons is not None and self._own.tendon[i] >= 0
        return when(wanted, lambda *carried: of_tendon(self._tendons, *carried), result)

    def _unit(self, i: Array) -> Array:
        """A loop's row, as a wrench at its anchor."""
        own = self._own[i]
        axis = self._links.coordinates.loops.axes[own.loop, own.axis]
        return joined(jnp.where(own.axis < 3, axis, 0), jnp.where(own.axis < 3, 0, axis))

    def _wrenches(self, i: Array) -> tuple[Array, Array]:
        arms = self._links.coordinates.loops.arms[self._own.loop[i]]
        return shift_wrench(self._unit(i), arms[0]), -shift_wrench(self._unit(i), arms[1])

    def _apply(self, i: Array, impulses: Impulses, impulse: Array | float) -> None:
        def of_loop() -> None:
            for body, wrench in zip(self._ends[self._own.loop[i]], self._wrenches(i), strict=True):
                impulses.apply_impulse(body, wrench * impulse)

        self._by_kind(i, of_loop, lambda tendons: tendons.pull(impulses, self._own.tendon[i], impulse))

    def _aim_loop(self, i: Array) -> None:
        """Bodies move along arcs, so a gap's rate over a step is half a step's acceleration from that at its start."""
        links, h, ends = self._links, self._links.h, self._ends[i]
        geometry, bodies = links.coordinates.loops[i], links.coordinates.bodies
        a, b = (
            jnp.stack([shift_twist(bodies.frames.twist[body], arm), h / 2 * links.bias_of(body, arm)[1]])
            for body, arm in zip(ends, geometry.arms, strict=True)
        )
        relative, bend = a - b

        def yield_softly() -> None:
            weights = inverse_weights(bodies.table, ends, bodies.frames.movable)
            rate, compliance = soft_joint(self._joints[self._leads[i]], weights, geometry.gap, relative - bend, h)
            self._wanted[i] = jnp.stack([rate - relative - bend] * 2), compliance

        self._wanted[i] = -jnp.stack([relative + bend, relative + bend + geometry.gap / h]), 0
        when(self._is_soft.any() and Table.constant(self._is_soft)[i], yield_softly)

    def _law(self, i: Array) -> tuple[Array, Array]:
        """A spring's diagonal and impulse. A rigid row has 1 while it holds, and the change of speed that it wants."""
        own, h = self._own[i], self._links.h

        def of_loop(_: Any) -> tuple[Array, Array]:
            wanted, (linear, angular) = self._wanted[own.loop]
            least = LEAST_PIVOT * REDUNDANT * self._sizes[self._group[i]]
            diagonal = jnp.where(own.rigid, 1, ratio(1, jnp.maximum(jnp.where(own.axis < 3, linear, angular), least)))
            return diagonal, diagonal * dot(self._unit(i), wanted)

        def of_tendon(tendons: Tendons, _: Any) -> tuple[Array, Array]:
            t = own.tendon
            dof, acts = tendons.dofs[t], tendons.active[t] & ~tendons.is_explicit(t)
            excess = jnp.stack([tendons.excess_velocity(t, phase) for phase in (VELOCITY_PASS, POSITION_PASS)])
            wanted = jnp.where(own.rigid, -excess, dof.explicit_impulse)
            return jnp.where(acts, jnp.where(own.rigid, 1, dof.diagonal), 0), jnp.where(acts, wanted, 0)

        return self._by_kind(i, of_loop, of_tendon, (jnp.zeros_like(h), jnp.zeros(2, h.dtype)))
