"""The pairs of shapes that may ever touch. A scene with few lists them all, and any other sweeps for most of them."""

from typing import Any, NamedTuple

import numpy as np
from jax import lax

from ._geometry import BOX, CAPSULE, CYLINDER, ELLIPSOID, GROUNDS, HEIGHTFIELD, HULL, MESH, PLANE, SHAPE_KINDS, SPHERE

MOST_SHAPES, MOST_PAIRS = 20_000, 500_000
_MOST_UNSWEPT = 2048  # Pairs of solids. Up to here, testing them all is about as fast as sorting.
_MOST_JOINTED = 16_384  # The same, with few loose bodies. A robot's near pairs are much the same in all worlds.
_FEW_LOOSE = 32  # Shapes.
_STRIDE = 20_011  # A prime above MOST_SHAPES, so that keys spread evenly over a hash table.
NO_BOND, EXCLUDED = -1, -2
ROUNDED_RANK, CYLINDER_RANK, BOX_RANK, HULL_RANK, PLANE_RANK, MESH_RANK, HEIGHTFIELD_RANK = RANKS = range(7)
RANK = np.zeros(len(SHAPE_KINDS), int)
RANK[[CYLINDER, BOX, HULL, PLANE, MESH, HEIGHTFIELD]] = RANKS[1:]
RANK[ELLIPSOID] = HULL_RANK  # The finder of hulls takes any convex shape.
MOST_POINTS = np.zeros((len(SHAPE_KINDS),) * 2, int)
for _first, _row in {
    SPHERE: (1, 1, 1, 1, 1, 1, 3, 3),
    CAPSULE: (1, 3, 3, 3, 3, 2, 5, 5),
    CYLINDER: (0, 0, 9, 9, 6, 8, 8, 8),
    BOX: (0, 0, 0, 8, 6, 8, 8, 8),
    HULL: (0, 0, 0, 0, 6, 8, 8, 8),
}.items():
    MOST_POINTS[_first, [SPHERE, CAPSULE, CYLINDER, BOX, HULL, PLANE, MESH, HEIGHTFIELD]] = _row
MOST_POINTS[ELLIPSOID] = MOST_POINTS[:, ELLIPSOID] = np.where(np.isin(SHAPE_KINDS, (MESH, HEIGHTFIELD)), 3, 1)


class Pair(NamedTuple):
    """A has the lower rank, or else the higher number."""

    shape_a: Any
    shape_b: Any
    bond: Any  # The number of the jointed pair of bodies that it is on, or NO_BOND.
    explicit: Any  # Its number among the pairs that collide whatever the filters say, or -1.
    points: Any  # The most contacts that it can have.


class Filter(NamedTuple):
    """What keeps shapes apart for good."""

    kind: np.ndarray
    body: np.ndarray
    bits: np.ndarray  # (shapes, 2): type and affinity.
    bond_keys: np.ndarray  # Of pairs of bodies, in order.
    bonds: np.ndarray  # For each, a number or EXCLUDED.
    explicit_keys: np.ndarray  # Of pairs of shapes, in order.


class Pairs(NamedTuple):
    listed: Pair  # Of arrays, in the order of their ranks.
    swept: np.ndarray  # Shapes whose pairs with each other are not listed, unless they are explicit.
    filter: Filter

    @property
    def shapes(self) -> np.ndarray:
        """Those that are in any pair."""
        return np.unique(np.concatenate([self.listed.shape_a, self.listed.shape_b, self.swept]))

    @property
    def most_points(self) -> int:
        return int(self.listed.points.sum()) + int(MOST_POINTS.max()) * len(self.swept) ** 2 // 2


def key_of(a: Any, b: Any) -> Any:
    return a * _STRIDE + b


def either_way(a: Any, b: Any) -> Any:
    """The same key for both orders."""
    return key_of(a + (b - a) * (b > a), b + (a - b) * (b > a))


def shapes_of(key: Any) -> tuple[Any, Any]:
    a = lax.div(key, np.int32(_STRIDE))
    return a, key - a * _STRIDE


def list_pairs(rules: Filter, is_loose: np.ndarray) -> Pairs:
    """`is_loose` says of each body whether it moves with no joint to another."""
    kind, body, (types, affinities) = rules.kind, rules.body, rules.bits.T
    colliding, is_ground = (types | affinities) != 0, np.isin(kind, GROUNDS)
    solids, grounds = np.flatnonzero(colliding & ~is_ground), np.flatnonzero(colliding & is_ground)

    def look_up(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        places = np.searchsorted(keys, wanted)
        return np.where(np.append(keys, -1)[places] == wanted, np.append(values, 0)[places], -1)

    def bond(a: Any, b: np.ndarray) -> np.ndarray:
        return look_up(rules.bond_keys, rules.bonds, either_way(body[a], body[b]))

    def partners(firsts: np.ndarray, earlier_only: bool, most: int) -> list[np.ndarray] | None:
        found, total = [], 0
        for a in firsts.tolist():
            b = solids[solids < a] if earlier_only else solids
            b = b[((types[b] & affinities[a]) | (affinities[b] & types[a]) != 0) & (body[b] != body[a])]
            found.append(either_way(a, b[bond(a, b) != EXCLUDED]))
            if (total := total + len(found[-1])) > most:
                return None
        return found

    most = _MOST_JOINTED if is_loose[body[solids]].sum() <= _FEW_LOOSE else _MOST_UNSWEPT
    on_ground, unswept = partners(grounds, False, MOST_PAIRS), partners(solids, True, most)
    if on_ground is None:
        raise ValueError(
            f"The scene has over {MOST_PAIRS:,} pairs of a shape and a plane, mesh or heightfield. Merge meshes, or "
            "keep groups of shapes apart with `collision_type` and `collision_affinity`."
        )
    keys = np.unique(np.concatenate([rules.explicit_keys, *on_ground, *(unswept or ())]))
    ends = np.stack(np.divmod(keys, _STRIDE))
    a, b = np.where(RANK[kind[ends[0]]] > RANK[kind[ends[1]]], ends[::-1], ends)
    explicit = look_up(rules.explicit_keys, np.arange(len(rules.explicit_keys)), keys)
    listed = Pair(a, b, np.where(explicit < 0, bond(a, b), NO_BOND), explicit, MOST_POINTS[kind[a], kind[b]])
    order = np.lexsort((RANK[kind[b]], RANK[kind[a]]))
    return Pairs(Pair(*(column[order] for column in listed)), solids if unswept is None else solids[:0], rules)
