"""The view of the last physics step's contacts."""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.spatial import norm, rotate

from .._solver.layout import DYNAMIC
from .selection import NO_BODY
from .writes import expand

if TYPE_CHECKING:
    from .worlds import Worlds


class Contacts:
    """Arrays of shape (worlds, slots, ...). Slots that are not `valid` hold zeros, and `NO_BODY` for bodies."""

    def __init__(self, worlds: "Worlds") -> None:
        self._worlds, self._stored, self._layout = worlds, worlds._data["contacts"], worlds._topology.layout

    def __len__(self) -> int:
        return self._layout.max_contacts

    @property
    def valid(self) -> Array:
        """The shapes overlapped at the start of the step, or pushed on each other during it."""
        used = np.arange(len(self)) < self._worlds._data["world"]["contacts"][..., None]
        return used & (self._stored["loaded"] | (self._stored["gap"] <= 0))

    @property
    def shape_a(self) -> Array:
        return self._by_pair(self._layout.pairs.shape_a)

    @property
    def shape_b(self) -> Array:
        return self._by_pair(self._layout.pairs.shape_b)

    @property
    def body_a(self) -> Array:
        return self._by_pair(self._layout.shape_body[self._layout.pairs.shape_a])

    @property
    def body_b(self) -> Array:
        return self._by_pair(self._layout.shape_body[self._layout.pairs.shape_b])

    @property
    def position(self) -> Array:
        """Midway between the two surfaces, or on A's where it was about to hit, carried along with A."""
        bodies = self._worlds._data["bodies"]
        arms = jnp.where(
            (bodies["type"] == DYNAMIC)[..., None], rotate(bodies["rotation"], bodies["center_of_mass"]), 0
        )
        centers = jnp.take_along_axis(bodies["position"] + arms, self.body_a[..., None], -2)
        return self._masked(centers + self._stored["arm"])

    @property
    def normal(self) -> Array:
        """From B to A."""
        return self._masked(self._stored["normal"])

    @property
    def depth(self) -> Array:
        """The overlap at the start of the step, margins included."""
        return self._masked(jnp.maximum(-self._stored["gap"], 0))

    @property
    def force(self) -> Array:
        """On A."""
        topology = self._worlds._topology
        return self._masked(self._stored["impulse"] * (topology.substeps / topology.dt))

    def _masked(self, values: Array) -> Array:
        return jnp.where(expand(self.valid, values.ndim), values, 0)

    def _by_pair(self, numbers: np.ndarray) -> Array:
        padded = jnp.asarray(np.append(numbers, NO_BODY), np.int32)
        return padded[jnp.where(self.valid, self._stored["pair"], len(numbers))]

    def _hardest_partner(self, bodies: Array, counted: Array) -> Array:
        """For each of these bodies, the `counted` one at the other end of its most loaded contact."""
        if not len(self):
            return jnp.full_like(bodies, NO_BODY)
        own = bodies.reshape(*self._worlds._batch, -1, 1)
        a, b = self.body_a, self.body_b
        a_counts, b_counts = (jnp.take_along_axis(counted, end, -1) & self.valid for end in (a, b))
        as_a, as_b = (
            (a[..., None, :] == own) & b_counts[..., None, :],
            (b[..., None, :] == own) & a_counts[..., None, :],
        )
        partners = jnp.where(as_a, b[..., None, :], jnp.where(as_b, a[..., None, :], NO_BODY))
        loads = jnp.where(as_a | as_b, norm(self._stored["impulse"])[..., None, :], -1)
        return jnp.take_along_axis(partners, loads.argmax(-1, keepdims=True), -1).reshape(bodies.shape)

    def _total_force(self, sources: Any) -> Array:
        """For each body, the force from the bodies marked in `sources`, or from all."""
        count = self._layout.bodies

        def of_one_world(a: Array, b: Array, force: Array, source: Array) -> Array:
            on_a, on_b = jnp.where(source[b][:, None], force, 0), jnp.where(source[a][:, None], -force, 0)
            return jnp.zeros((count, 3), force.dtype).at[a].add(on_a).at[b].add(on_b)

        total = jnp.vectorize(of_one_world, signature="(c),(c),(c,k),(n)->(n,k)")
        return total(self.body_a, self.body_b, self.force, np.ones(count, bool) if sources is None else sources)
