"""Find the pairs of convex shapes that do not touch, but that come within some distance of it."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision import HEIGHTFIELD, MESH, PLANE, nearest_points
from jointwise.fuse import Table, each, when
from jointwise.joints import Joints, derive_rules
from jointwise.spatial import norm

from .bodies import PlacedBodies
from .layout import Layout
from .materials import PairMaterial, pair_filter
from .rays import Targets


def convex_pairs(layout: Layout) -> np.ndarray:
    """Their numbers among the listed pairs."""
    return np.flatnonzero(~np.isin(layout.shape_kind[layout.pairs.listed.shape_b], (MESH, HEIGHTFIELD)))


def find_near_misses(layout: Layout, data: Table, found: Table, reach: Array) -> None:
    """Give each of the `convex_pairs` that is within `reach` its gap, and the nearest point of each shape."""
    bodies, joints = PlacedBodies(data.bodies, layout.bodies, reach), None
    bodies.place()
    if len(layout.graph.lead):
        rules = derive_rules(layout.graph, data.joints, reach, np.zeros(0, int))
        joints = Joints(layout.graph, rules, data, bodies.frames, reach)
    allowed, solids = pair_filter(layout, data, bodies, joints), Targets(layout, data, layout.pairs.shapes).solids
    assets, materials = layout.assets(data), Table.constant(layout.materials)
    listed, numbers = Table.constant(layout.pairs.listed), Table.constant(convex_pairs(layout))

    def measure(i: Array) -> None:
        pair = listed[numbers[i]]
        a, b, margin = solids[pair.shape_a], solids[pair.shape_b], PairMaterial(layout, materials, data, pair).margin()

        def search() -> None:
            distance, points = nearest_points(assets, pair.shape_a, pair.shape_b, a, b, reach + margin)
            found[i] = {"gap": distance - margin, "points": points}

        apart = norm(a.center - b.center) - a.size.sum() - b.size.sum() - margin
        when((jnp.where(assets.kind[pair.shape_b] == PLANE, 0, apart) < reach) & allowed(pair), search)

    each(len(found), measure, parallel=True)
