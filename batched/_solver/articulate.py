"""Work out a scene's `Articulation` from its first state, if a compiled step can serve it."""

from collections.abc import Iterable, Sequence

import numpy as np

from jointwise import joints as kinds
from jointwise._schema import DYNAMIC, State
from jointwise._tuning import SHORTEST_FREE_CHAIN, SLOWEST_DECAY
from jointwise.collision import Pair, Pairs

from .articulation import (
    BALL,
    EULER,
    HINGE,
    WELD,
    Articulation,
    AsBuilt,
    Branches,
    Equalities,
    Links,
    Members,
    Owners,
    Trees,
    tendon_needs,
)
from .layout import Layout

# A row is dense in its support, and the code grows with the links. Beyond these, the general step is the faster.
MOST_LINKS, MOST_BRANCHES, MOST_EQUALITIES = 128, 31, 48
_LONGEST_BRANCH = 8
_EXPLICIT_KINDS = [kinds.ACTUATOR_KINDS.index(name) for name in ("force", "muscle")]


def articulate(layout: Layout, state: State) -> Articulation | None:
    """`state` is one world's, in NumPy arrays."""
    graph, forest, bodies = layout.graph, layout.forest, state.bodies
    if len(layout.characters) + len(layout.cars) + len(layout.pairs.swept):
        return None
    dynamic, built = np.append(np.asarray(bodies.type) == DYNAMIC, False), _as_built(layout, state)
    order = forest.order[dynamic[forest.order]]
    tree_joints = forest.joint[order][forest.joint[order] >= 0]
    moves = built.holds & (dynamic[graph.body_a] | dynamic[graph.body_b])
    loops = np.setdiff1d(np.flatnonzero(moves), tree_joints)
    limited_balls = ((state.joints.type == kinds.BALL) & state.joints.enable_limits)[graph.lead]
    if (
        not (len(tree_joints) and bodies.enabled[order].all() and built.holds[tree_joints].all())
        or (forest.sign[order] < 0).any()
        or (moves & (graph.rewirable | limited_balls)).any()
        or built.free[loops, :3].any()
        or not np.isin(built.turning[loops], (WELD, BALL)).all()
    ):
        return None
    members, links, link_of_body, bases = _links(layout, order, built)
    if not 0 < len(links.parent) <= MOST_LINKS or _has_free_chain(layout, state, members):
        return None
    links, branches = _branches(links)
    if len(branches.start) > MOST_BRANCHES:
        return None
    link_of = np.full((len(graph.lead), 6), len(links.parent))
    link_of[tree_joints] = members.links[members.joint >= 0]

    chains = [0] * (len(links.parent) + 1)
    for k, parent in enumerate(links.parent):
        chains[k] = chains[parent] | 1 << int(links.branch[k])
    of_tendons = [_union(chains, own) for own in _tendon_links(layout, link_of, link_of_body)]
    of_loops = [_union(chains, link_of_body[[graph.body_a[j], graph.body_b[j]]]) for j in loops]
    rows: list[tuple] = [
        (i, k, -1, of_loops[i], not graph.soft[j]) for i, j in enumerate(loops) for k in np.flatnonzero(~built.free[j])
    ]
    rows += [(-1, 0, t, of_tendons[t], built.locked_tendons[t]) for t in np.flatnonzero(built.implicit_tendons)]
    rows.sort(key=lambda row: not row[-1])
    if len(rows) > MOST_EQUALITIES:
        return None
    loop, axis, tendon, supports, rigid = np.array(rows, int).reshape(-1, 5).T
    link_support = _widened(chains, supports)
    pairs = _pairs(layout, built, dynamic)
    tree_of_body = np.append(links.tree, links.tree[-1] + 1)[link_of_body]
    trees = _trees(layout, state, links, link_support[link_of_body], np.array(of_tendons, int))
    holding = np.flatnonzero(built.implicit_tendons | built.bounded_tendons | (layout.terms.used > 0))
    tied = _union(of_tendons, holding) | _union(of_loops, range(len(of_loops)))
    is_alone = np.bincount(tree_of_body)[tree_of_body[order]] == 1
    return Articulation(
        links=links,
        branches=branches,
        trees=trees,
        members=members,
        loose=np.flatnonzero(members.floats & is_alone & (trees.support[tree_of_body[order]] & tied == 0)),
        owners=Owners(link_of_body, link_support[link_of_body], tree_of_body, bases, dynamic),
        link_of=link_of,
        link_support=link_support,
        tendon_support=_widened(of_tendons, supports),
        loops=loops,
        equalities=Equalities(loop, axis, tendon, _widened(supports, supports), rigid == 1),
        pairs=pairs,
        as_built=built,
        soft_contacts=_has_only_soft_contacts(layout, state, pairs.listed, built),
        rigid_limits=_has_rigid_limits(state),
        spin_friction=any(
            bool((group[name] > 0).any())
            for group in (state.shapes, *[state["pairs"] for _ in range("pairs" in state)])
            for name in ("rolling_friction", "torsional_friction")
        ),
    )


def _as_built(layout: Layout, state: State) -> AsBuilt:
    graph, joints, none = layout.graph, state.joints, np.zeros(0, bool)
    kind, axis = np.asarray(joints.type)[graph.lead, None], np.arange(6)
    motion = np.concatenate([joints.linear_motion, joints.angular_motion], 1)[graph.lead]
    free = np.select(
        [graph.compound[:, None], kind == kinds.HINGE, kind == kinds.SLIDER, kind == kinds.BALL, kind == kinds.SIX_DOF],
        [graph.member >= 0, axis == 3, axis == 0, axis >= 3, motion != kinds.LOCKED],
        False,
    )
    stiffness = np.concatenate([joints.linear_stiffness, joints.angular_stiffness], 1)[graph.lead]
    loose = (kind == kinds.SIX_DOF) & (motion == kinds.FREE) & (stiffness == 0) & ~graph.actuated
    is_ball, floats = (kind[:, 0] == kinds.BALL) | loose[:, 3:].all(1), loose.all(1) & (graph.body_b == layout.bodies)
    floats[layout.terms.tied] = False
    collide = np.where(graph.member >= 0, joints.enable_collision[graph.member], False).any(1)
    needs = np.zeros((3, len(layout.terms.used)), bool)
    if "tendons" in state:
        needs[:, : len(state.tendons.enabled)] = tendon_needs(state.tendons)
    locked, implicit, bounded = needs
    pulled = layout.transmissions.tendon[~np.isin(state.actuators.kind, _EXPLICIT_KINDS)]
    implicit[pulled[pulled >= 0]] = True
    return AsBuilt(
        holds=np.asarray(state.joint_state.attached),
        free=free,
        turning=np.select([is_ball, free[:, 4:].any(1), free[:, 3]], [BALL, EULER, HINGE], WELD),
        floats=floats,
        collide=np.asarray(collide),
        soft_shapes=np.asarray(state.shapes.solref[:, 0] != 0) if layout.cone else none,
        soft_pairs=np.asarray(state.pairs.solref[:, 0] != 0) if layout.cone and "pairs" in state else none,
        locked_tendons=locked,
        implicit_tendons=implicit,
        bounded_tendons=bounded,
        actuator_kinds=np.asarray(state.actuators.kind),
    )


def _links(layout: Layout, order: np.ndarray, built: AsBuilt) -> tuple[Members, Links, np.ndarray, np.ndarray]:
    """Also gives each body's link and base. The links have no branches yet."""
    joint, parent = layout.forest.joint[order], layout.forest.parent[order]
    free, turning = built.free[joint] | (joint < 0)[:, None], np.where(joint < 0, BALL, built.turning[joint])
    ground = int(free.sum())
    own = np.where(free, np.cumsum(free).reshape(free.shape) - 1, ground)
    link_of_body, bases, rows = np.full(layout.bodies + 1, ground), np.arange(layout.bodies + 1), []
    for m, body in enumerate(order):
        bases[body] = bases[parent[m]]
        above = carrier = link_of_body[parent[m]]
        for count, k in enumerate(np.flatnonzero(free[m])):
            carrier = carrier if turning[m] == BALL and k > 3 else above
            rows.append((above, joint[m], k, carrier, count == 0, bases[body]))
            above = own[m, k]
        link_of_body[body] = above
    above, joints, axes, carriers, is_first, base = np.array(rows, int).reshape(-1, 6).T
    has_bodies, tree = np.isin(np.arange(ground), link_of_body), np.cumsum(above == ground) - 1
    floats = np.append(built.floats, True)
    links = Links(above, joints, axes, carriers, is_first == 1, has_bodies, floats[joints], base, above, above, tree)
    return Members(order, parent, joint, turning, free, own, floats[joint]), links, link_of_body, bases


def _has_free_chain(layout: Layout, state: State, members: Members) -> bool:
    """Whether several joints in a row swing freely. The general step keeps such a chain's energy far better."""
    graph, joints = layout.graph, state.joints
    resists = joints.armature + joints.free_armature + joints.stiffness + joints.angular_stiffness.sum(1) > 0
    restrained = np.asarray((graph.actuated | ((graph.member >= 0) & np.asarray(resists)[graph.member])).any(1))
    restrained[layout.terms.tied] = restrained[layout.segments.joint[layout.segments.joint >= 0]] = True
    run = np.zeros(layout.bodies + 1, int)
    for body, parent, j, turning, free in zip(*members[:5], strict=True):
        run[body] = 0 if free.all() or restrained[j] else run[parent] + (turning != WELD)
    return bool(run.max() >= SHORTEST_FREE_CHAIN)


def _branches(links: Links) -> tuple[Links, Branches]:
    ground, starts = len(links.parent), [0]
    children = np.bincount(links.parent, minlength=ground + 1)
    for k in range(1, ground):
        if links.parent[k] != k - 1 or children[k - 1] > 1 or k - starts[-1] == _LONGEST_BRANCH:
            starts.append(k)
    start = np.array(starts)
    branch = np.searchsorted(start, np.arange(ground), "right") - 1
    depth = np.zeros(len(start), int)
    for s, above in enumerate(links.parent[start]):
        depth[s] = 0 if above == ground else depth[branch[above]] + 1
    branches = Branches(start, np.diff(start, append=ground), depth)
    return links._replace(branch=branch, place=np.arange(ground) - start[branch]), branches


def _trees(layout: Layout, state: State, links: Links, of_bodies: np.ndarray, of_tendons: np.ndarray) -> Trees:
    """The last two are supports."""
    graph, drives = layout.graph, layout.transmissions
    joints = drives.joint[drives.joint >= 0]
    bodies = np.concatenate([graph.body_a[joints], graph.body_b[joints]])
    driven = _union(of_bodies, bodies) | _union(of_tendons, drives.tendon[drives.tendon >= 0])
    support = np.zeros(links.tree[-1] + 1, int)
    np.bitwise_or.at(support, links.tree, 1 << links.branch)
    own, is_servo = state.joints, np.asarray(state.actuators.kind) != kinds.ACTUATOR_KINDS.index("force")
    child = np.minimum(graph.body_a, layout.bodies - 1)
    mass, center, tensor = (np.asarray(state.bodies[name])[child] for name in ("mass", "center_of_mass", "inertia"))
    inertia = np.einsum("jkk->j", tensor) / 2 + mass * np.square(state.joint_state.anchor_a - center).sum(1)
    damping = np.asarray(own.damping + own.free_damping)[graph.member]
    is_damped = (graph.member >= 0) & (damping * SLOWEST_DECAY > inertia[:, None])
    servos = is_servo & (drives.joint >= 0)
    is_damped[drives.joint[servos], drives.axis[servos]] = True
    swings = ~links.floats & (links.axis >= 3) & ~is_damped[links.joint, links.axis]
    return Trees(support, support & driven == 0, np.isin(np.arange(len(support)), links.tree[swings]))


def _tendon_links(layout: Layout, link_of: np.ndarray, link_of_body: np.ndarray) -> Iterable[list[int]]:
    terms = layout.terms
    for used, joints, axes, first, count in zip(
        terms.used, terms.joint, terms.axis, terms.first_segment, terms.segments, strict=True
    ):
        bodies = layout.segments.bodies[first : first + count, :3].ravel()
        yield [*link_of[joints[:used], axes[:used]], *link_of_body[bodies]]


def _union(supports: Sequence[int] | np.ndarray, chosen: Iterable[int]) -> int:
    return int(np.bitwise_or.reduce([0, *(supports[i] for i in chosen)]))


def _widened(supports: Iterable[int], equalities: np.ndarray) -> np.ndarray:
    """An equality passes an impulse on to all of its own support, and so to other equalities."""
    wide = np.array(list(supports), int)
    for other in np.tile(equalities, len(equalities)):
        wide |= np.where(wide & other, other, 0)
    return wide


def _pairs(layout: Layout, built: AsBuilt, dynamic: np.ndarray) -> Pairs:
    listed = layout.pairs.listed
    parted = np.isin(listed.bond, layout.joint_bond[built.holds & ~built.collide & ~layout.graph.rewirable])
    kept = ~parted & (dynamic[layout.shape_body[listed.shape_a]] | dynamic[layout.shape_body[listed.shape_b]])
    return layout.pairs._replace(listed=Pair(*(column[kept] for column in listed)))


def _has_only_soft_contacts(layout: Layout, state: State, listed: Pair, built: AsBuilt) -> bool:
    if layout.cone is None or state.shapes.restitution.any():
        return False
    soft = built.soft_shapes[listed.shape_a] | built.soft_shapes[listed.shape_b]
    if "pairs" not in state:
        return bool(soft.all())
    own = (listed.explicit >= 0) & built.soft_pairs[layout.materials.explicit[listed.explicit]]
    return bool((soft | own).all() and (state.pairs.softness < 0).all())


def _has_rigid_limits(state: State) -> bool:
    joints = state.joints
    limited = joints.enable_limits | (
        np.concatenate([joints.linear_motion, joints.angular_motion], 1) == kinds.LIMITED
    ).any(1)
    return bool((limited & (joints.limit_solref[:, 0] == 0) if "limit_solref" in joints else limited).any())
