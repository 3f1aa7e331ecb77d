"""A scene's trees in joint space: all that its compiled step takes as constant. It is structure, and has no lengths.

A *link* is one degree of freedom, with all the bodies that are welded below it. Links are numbered depth first, and
the number after the last is the ground. A *branch* is a run of links with no fork in it. A row of the solver is zero
outside its *support*, which is a set of branches, kept as the bits of an integer.
"""

from typing import Any, NamedTuple

import numpy as np

from jointwise.collision import Pairs
from jointwise.joints import has_friction, locks

WELD, HINGE, EULER, BALL = range(4)  # How a joint turns: not, about X, by intrinsic XYZ angles, or about any axis.


class Links(NamedTuple):
    parent: np.ndarray
    joint: np.ndarray  # -1 for the links of a loose body.
    axis: np.ndarray  # Among its joint's six.
    carrier: np.ndarray  # The link whose spin turns its axis.
    is_first: np.ndarray  # Of its joint, whose links all share one reference point.
    has_bodies: np.ndarray
    floats: np.ndarray
    base: np.ndarray  # The immovable body that its tree stands on, or the world.
    branch: np.ndarray
    place: np.ndarray  # In its branch.
    tree: np.ndarray


class Branches(NamedTuple):
    start: np.ndarray
    length: np.ndarray
    depth: np.ndarray  # How many lie between it and the ground.


class Trees(NamedTuple):
    support: np.ndarray
    passive: np.ndarray  # No actuator drives it.
    undamped: np.ndarray  # It turns about a joint that has no servo, and too little damping, to hide a gain of energy.


class Members(NamedTuple):
    """The dynamic bodies, parents first, or one of them."""

    body: Any
    parent: Any
    joint: Any  # To the parent, or -1.
    turning: np.ndarray
    free: np.ndarray  # (members, 6)
    links: np.ndarray  # (members, 6): of each axis, or the ground if it is locked.
    floats: np.ndarray  # It is a floating base: its six axes are alike, so they can be the world's.


class Owners(NamedTuple):
    """For each body, and then for the world."""

    link: np.ndarray
    support: np.ndarray
    tree: np.ndarray  # An immovable body has the number after the last.
    base: np.ndarray  # As a link's. An immovable body is its own.
    dynamic: np.ndarray


class Equalities(NamedTuple):
    """The rows that are solved directly: locked axes of loop joints, and implicit tendons. Rigid ones come first."""

    loop: np.ndarray  # Its number in `Articulation.loops`, or -1.
    axis: np.ndarray
    tendon: np.ndarray  # Or -1.
    support: np.ndarray
    rigid: np.ndarray


class AsBuilt(NamedTuple):
    """What a world must keep, if it is to take the compiled step."""

    holds: np.ndarray  # For each joint of the solver.
    free: np.ndarray  # (joints, 6)
    turning: np.ndarray
    floats: np.ndarray
    collide: np.ndarray
    soft_shapes: np.ndarray  # They have a `solref`,
    soft_pairs: np.ndarray  # and so do these explicit pairs.
    locked_tendons: np.ndarray
    implicit_tendons: np.ndarray  # They are locked, also softly, or have a spring, a damper, armature or a servo.
    bounded_tendons: np.ndarray  # They have limits or friction.
    actuator_kinds: np.ndarray


class Articulation(NamedTuple):
    links: Links
    branches: Branches
    trees: Trees
    members: Members
    loose: np.ndarray  # The members that are a tree by themselves, with no joint, tendon or loop to hold them.
    owners: Owners
    link_of: np.ndarray  # (joints, 6)
    link_support: np.ndarray
    tendon_support: np.ndarray
    loops: np.ndarray  # The joints that close them.
    equalities: Equalities
    pairs: Pairs  # Without those that a joint parts, or that cannot move.
    as_built: AsBuilt
    soft_contacts: bool  # All of them have a `solref`.
    rigid_limits: bool  # Some joint has a limit that has none.
    spin_friction: bool

    @property
    def ground(self) -> int:
        return len(self.links.parent)

    @property
    def hinged_leaves(self) -> np.ndarray:
        """For each member, whether it has only a hinge, and carries no other. It may be a rotor."""
        members = self.members
        return (members.turning == HINGE) & (members.free.sum(1) == 1) & ~np.isin(members.body, members.parent)

    @property
    def members_by_depth(self) -> np.ndarray:
        """Parents still come first, but a member seldom has to wait for the one just before it."""
        depths: dict[int, int] = {}
        for body, parent in zip(self.members.body, self.members.parent, strict=True):
            depths[body] = depths.get(parent, 0) + 1
        return np.argsort(list(depths.values()), kind="stable")

    @property
    def swinging_trees(self) -> np.ndarray:
        """For each tree, whether it is passive and has a mass matrix that changes, unlike one link or a loose body."""
        is_loose = np.isin(np.arange(len(self.trees.support)), self.owners.tree[self.members.body[self.loose]])
        return self.trees.passive & (np.bincount(self.links.tree) > 1) & ~is_loose

    @property
    def watched_members(self) -> np.ndarray:
        """Those whose energy the step checks. A loose body can gain some only from rigid contacts."""
        trees, is_loose = self.owners.tree[self.members.body], np.isin(np.arange(len(self.members.body)), self.loose)
        swings = self.swinging_trees | (self.trees.undamped & (np.bincount(self.links.tree) > 1))
        return np.flatnonzero(swings[trees] | (is_loose & self.trees.passive[trees] & (not self.soft_contacts)))

    @property
    def whole_support(self) -> int:
        return (1 << len(self.branches.start)) - 1


def tendon_needs(tendon: Any) -> tuple[Any, Any, Any]:
    """Whether it is locked rigidly, whether it is implicit, and whether it has bounds. `AsBuilt` explains each."""
    locked, sprung = locks(tendon)
    implicit = locked | sprung | (tendon.stiffness + tendon.damping + tendon.armature > 0)
    if "stiffness_polynomial" in tendon:
        implicit |= (tendon.stiffness_polynomial != 0).any(-1) | (tendon.damping_polynomial != 0).any(-1)
    return locked, implicit, ~locked & ~sprung & (tendon.enable_limits | has_friction(tendon))
