"""Which bodies the joints connect, and the spanning trees through them. All of it is fixed at build time."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MOST_LOOP_JOINTS = 128
_ROWS_PER_LOOP, _ROWS_PER_TENDON = 12, 2  # A spring and a bound on each axis.
_SPARE_ROWS_PER_BODY, _MOST_SPARE_ROWS = 8, 48


class JointGraph(NamedTuple):
    """One entry for each joint of the solver.

    That is one of the scene's joints, or a *compound* of the hinges and sliders that a model file puts in one body.
    """

    body_a: np.ndarray
    body_b: np.ndarray  # The number of bodies stands for the world.
    rewirable: np.ndarray  # Its bodies may differ by world, so it is in no tree.
    soft: np.ndarray  # It was built with a `solref`, so it is in none either.
    lead: np.ndarray  # Its first member, by the scene's numbers.
    member: np.ndarray  # (joints, 6): the member that rules each axis, or -1 where a compound is locked.
    sign: np.ndarray  # (joints, 6): -1 where that member's axis points against the compound's.
    compound: np.ndarray
    actuated: np.ndarray  # (joints, 6)


class Forest(NamedTuple):
    order: np.ndarray  # Bodies, depth first.
    parent: np.ndarray
    joint: np.ndarray  # To the parent, or -1.
    sign: np.ndarray  # 1 where the body is its joint's A, -1 where it is B.
    euler_tour: np.ndarray  # (visits, 3): body; whether it is being entered; whether its parent has children to come.
    loop_rows: int  # Room for the rows that the trees leave out.

    @property
    def loose(self) -> np.ndarray:
        """For each body, whether it is a whole tree by itself."""
        count = len(self.parent)
        return (self.parent == count) & ~np.isin(np.arange(count), self.parent)

    @property
    def root(self) -> np.ndarray:
        """For each body, the top one of its tree. The world follows, as its own."""
        count = len(self.parent)
        root = np.arange(count + 1)
        for body in self.order[self.parent[self.order] < count]:
            root[body] = root[self.parent[body]]
        return root

    @property
    def subtree_ends(self) -> np.ndarray:
        """For each place in `order`, the place after the last body below that one."""
        sizes = np.ones(len(self.parent) + 1, int)
        for body in self.order[::-1]:
            sizes[self.parent[body]] += sizes[body]
        return np.arange(len(self.order)) + sizes[self.order]

    @property
    def depth(self) -> np.ndarray:
        """For each body, the bodies above it."""
        depth = np.full(len(self.parent) + 1, -1)
        for body in self.order:
            depth[body] = depth[self.parent[body]] + 1
        return depth[:-1]


def span(
    graph: JointGraph, anchored: Sequence[bool], preferred: Sequence[bool], leaders: Sequence[int], tendons: int
) -> Forest:
    """Grow trees from the world, then from the `anchored` (immovable) bodies, then the `leaders`, then the rest.

    Joints that are not `preferred` enter a tree only if nothing else joins their bodies.
    """
    world = len(anchored)
    ends = np.where(graph.rewirable | graph.soft, world, [graph.body_a, graph.body_b]).T.tolist()
    fixed = [*anchored, True]
    chosen = _spanning_joints(ends, fixed, preferred)
    neighbours: list[list[tuple[int, int]]] = [[] for _ in fixed]
    for j in sorted(chosen):
        neighbours[ends[j][0]].append((j, ends[j][1]))
        neighbours[ends[j][1]].append((j, ends[j][0]))

    parent, joint, sign = np.full(world, world), np.full(world, -1), np.ones(world, int)
    children: list[list[int]] = [[] for _ in fixed]
    seen: set[int] = set()
    for root in [world, *sorted(range(world), key=lambda body: (not fixed[body], body not in leaders))]:
        if root in seen:
            continue
        if root != world:
            children[world].append(root)
        seen.add(root)
        queue = deque([root])
        while queue:
            above = queue.popleft()
            for j, body in neighbours[above]:
                if body not in seen:
                    seen.add(body)
                    queue.append(body)
                    children[above].append(body)
                    parent[body], joint[body], sign[body] = above, j, 1 if ends[j][0] == body else -1

    loops = len(ends) - len(chosen)
    if loops > MOST_LOOP_JOINTS:
        raise ValueError(
            f"The scene's joints close {loops} loops, counting one for each soft or rewirable joint, and at most "
            f"{MOST_LOOP_JOINTS} can be solved. "
            "Remove redundant joints, or merge bodies that never part."
        )
    visits = _euler_tour(children, joint)
    spare = min(
        _SPARE_ROWS_PER_BODY * int((parent != world).sum()) + 6 * len(chosen) * bool(loops + tendons), _MOST_SPARE_ROWS
    )
    rows = _ROWS_PER_LOOP * loops + _ROWS_PER_TENDON * tendons
    return Forest(visits[visits[:, 1] == 1, 0], parent, joint, sign, visits, rows + spare)


def _spanning_joints(ends: Sequence[Sequence[int]], fixed: Sequence[bool], preferred: Sequence[bool]) -> set[int]:
    """Kruskal's method. Immovable bodies count as one, so that none ends up below a movable body."""
    group = list(range(len(fixed)))

    def find(body: int) -> int:
        while group[body] != body:
            group[body] = group[group[body]]
            body = group[body]
        return body

    def connect(a: int, b: int) -> bool:
        a, b = find(a), find(b)
        group[a] = b
        return a != b

    chosen = {j for j, (a, b) in enumerate(ends) if fixed[a] and fixed[b] and connect(a, b)}
    for body in np.flatnonzero(fixed).tolist():
        connect(body, len(fixed) - 1)
    return chosen | {j for j in sorted(range(len(ends)), key=lambda j: not preferred[j]) if connect(*ends[j])}


def _euler_tour(children: Sequence[Sequence[int]], joint: np.ndarray) -> np.ndarray:
    visits = []
    pending = [(root, 1, 0) for root in reversed(children[-1])]
    while pending:
        body, entering, more = visit = pending.pop()
        visits.append(visit)
        if entering:
            if joint[body] >= 0:
                pending.append((body, 0, more))
            pending.extend((child, 1, int(child != children[body][-1])) for child in reversed(children[body]))
    return np.array(visits, int).reshape(-1, 3)
