"""The part of a scene that shapes the step's code. Scenes with equal layouts share one compiled kernel."""

import hashlib
from dataclasses import dataclass, fields
from functools import cached_property

import jax
import numpy as np

from jointwise.collision._geometry import PLANE
from jointwise.collision._pairs import Pairs
from jointwise.joints._actuators import Transmissions
from jointwise.joints._layout import Forest, Linkage
from jointwise.joints._tendons import Terms

BODY_TYPES = ("static", "dynamic", "kinematic")
STATIC, DYNAMIC, KINEMATIC = range(3)
MIXES = ("geometric", "max", "min", "mean")


@dataclass(frozen=True, eq=False)
class Layout:
    bodies: int
    linkage: Linkage
    forest: Forest
    transmissions: Transmissions
    terms: Terms
    site_body: np.ndarray
    shape_body: np.ndarray
    shape_kind: np.ndarray
    shape_solid: np.ndarray  # False for a shape that is only for show, and that rays pass through.
    scripted: np.ndarray  # The body of each controller,
    characters: np.ndarray  # character
    cars: np.ndarray  # and car.
    pairs: Pairs
    pair_joint: np.ndarray  # The number of the jointed pair of bodies that a pair of shapes is on, or -1.
    link_joint: np.ndarray  # The same number, for each link that is not rewirable.
    pair_ruler: np.ndarray  # Whose material counts: 0 both, mixed; 1 A's; 2 B's.
    pair_frictionless: np.ndarray
    max_contacts: int
    friction_mix: str
    restitution_mix: str
    by_levels: bool  # The schedule of the sweeps.
    is_soft: bool
    drag_axes: np.ndarray | None  # Each body's principal axes, in a scene that has a fluid.

    @cached_property
    def can_pile(self) -> bool:
        """Whether solids of two separate trees can touch."""
        root = self.forest.root
        separate = root[self.shape_body[self.pairs.shape_a]] != root[self.shape_body[self.pairs.shape_b]]
        return bool((separate & (self.shape_kind[self.pairs.shape_b] != PLANE)).any())

    @cached_property
    def solids_meet(self) -> bool:
        """Whether any contact can have two movable bodies."""
        return bool((self.shape_kind[self.pairs.shape_b] != PLANE).any())

    @cached_property
    def most_body_contacts(self) -> int:
        """That one movable body can have."""
        pairs, solid = self.pairs, self.shape_kind[self.pairs.shape_b] != PLANE
        ends = self.shape_body[np.concatenate([pairs.shape_a, pairs.shape_b[solid]])]
        return int(np.bincount(ends, np.concatenate([pairs.points, pairs.points[solid]])).max())

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.blake2b()
        for leaf in map(np.asarray, jax.tree.leaves([getattr(self, field.name) for field in fields(self)])):
            digest.update(f"{leaf.dtype}{leaf.shape}".encode() + leaf.tobytes())
        return digest.digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.digest == other.digest
