"""Tendons: lengths that are sums over hinges and sliders. `Loops` solves them together with the trees.

    length = offset + Σ (c₁ q + c₂ q² + c₃ q³ + c₄ q⁴)        rate = Σ slope · q̇

Equal limits lock the length, which couples the joints as gears do.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Table, clear, each, when
from jointwise.spatial import ratio

from ._bounds import driven_rate, least_speeds
from ._links import Links

DEGREE = 4
_NOISE = 1e-6


class Terms(NamedTuple):
    """A row for each tendon, padded to the longest."""

    used: np.ndarray
    link: np.ndarray
    axis: np.ndarray
    coefficients: np.ndarray  # (tendons, terms, DEGREE), of the link's own coordinate.


class _Stretch(NamedTuple):
    """A length, with the meanings of a link's `Axis`."""

    position: Array
    rate: Array
    push: Array
    soft: Array
    spring: Array
    lag: Array
    change: Array


class Tendons:
    """`table` has a field for each tendon property, and keeps the `force` and the warm start, `impulse`."""

    def __init__(self, terms: Terms, table: Table, links: Links) -> None:
        self.terms, self.table, self.links = Table.constant(terms), table, links
        (count, self._most), real, flag = terms.link.shape, Table.field(), Table.field(dtype=bool)
        self.active, self.locked, self.bounded = (Table.empty(count, flag) for _ in range(3))
        self.axes = Table.empty(count, _Stretch(*[real] * 7))
        self.load, self.bound_impulse = Table.zeros(count, real), Table.empty(count, real)
        self._slopes = Table.empty((count, self._most), real)
        self._speeds = Table.empty((2, count), (real, real))  # Least and most, for each of the two twists.

    def each_active(self, body: Callable[[Array], None]) -> None:
        each(len(self.active), lambda t: when(self.active[t], lambda: body(t)), parallel=True)

    def each_term(self, t: Array, body: Callable, carry: Any = None) -> Any:
        """Call `body(link, axis, slope)`, with the carry if there is one."""

        def visit(i: Array, *carried: Any) -> Any:
            return body(self.terms.link[t, i], self.terms.axis[t, i], self._slopes[t, i], *carried)

        return each(self._most, visit, carry, limit=self.terms.used[t])

    def measure(self) -> None:
        """A tendon lets go while one of its joints does."""
        links, h = self.links, self.links.h

        def measure_one(t: Array) -> None:
            def add_term(i: Array, sums: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                j, k, (c1, c2, c3, c4) = self.terms.link[t, i], self.terms.axis[t, i], self.terms.coefficients[t, i]
                q, rate = (jnp.where(links.active[j], x[j, k], 0) for x in (links.axes.position, links.axes.rate))
                slope = self._slopes[t, i] = c1 + q * (2 * c2 + q * (3 * c3 + q * 4 * c4))
                length = q * (c1 + q * (c2 + q * (c3 + q * c4)))
                return sums[0] + length, sums[1] + slope * rate, sums[2] & links.active[j]

            own = self.table[t]
            start = own["offset"], jnp.zeros_like(h), own["enabled"]
            length, rate, self.active[t] = each(self._most, add_term, start, limit=self.terms.used[t])
            stretch = length - own["equilibrium"]
            taut = jnp.abs(stretch) >= own["slack"]
            stretch -= jnp.clip(stretch, -own["slack"], own["slack"])
            spring = jnp.where(taut, h * h * own["stiffness"], 0)
            push = -h * (own["stiffness"] * stretch + own["damping"] * rate)
            self.axes[t] = _Stretch(length, rate, push, own["armature"] + h * own["damping"] + spring, spring, 1, 0)  # type: ignore[arg-type]
            lower, upper = jnp.where(own["enable_limits"], own["limits"], np.array([-1e9, 1e9], h.dtype))
            self.locked[t] = lower == upper
            self.bounded[t] = bounded = (lower < upper) & (own["enable_limits"] | (own["friction_loss"] > 0))
            self.bound_impulse[t] = jnp.where(bounded, own["impulse"], 0)
            least, most = (least_speeds(gap, _NOISE, 0.0, h) for gap in (length - lower, upper - length))
            for twist in (0, 1):
                self._speeds[twist, t] = least[twist], -most[twist]

        each(len(self.active), measure_one, parallel=True)

    def excess_rate(self, t: Array, twist: Array) -> Array:
        """Of a locked tendon at the start of the step, over the rate that returns it to its length."""
        least, most = self._speeds[twist, t]
        return self.axes.rate[t] - jnp.minimum(jnp.maximum(least, 0), most)

    def bounded_impulse(self, t: Array, change: Array, response: Array, twist: Array) -> Array:
        """Solve its limits and friction, and return the added impulse."""
        old, zero = self.bound_impulse[t], jnp.zeros_like(change)
        unforced = self.axes.rate[t] + change - response * old
        rate = driven_rate(unforced, zero, zero, response * self.links.h * self.table.friction_loss[t])
        new = self.bound_impulse[t] = ratio(jnp.clip(rate, *self._speeds[twist, t]) - unforced, response)
        return new - old

    def record(self) -> None:
        def record_one(t: Array) -> None:
            self.table.force[t], self.table.impulse[t] = self.load[t] / self.links.h, self.bound_impulse[t]

        clear(Table.join(self.table.force, self.table.impulse))
        self.each_active(record_one)
