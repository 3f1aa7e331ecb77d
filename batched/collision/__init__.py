"""One world's shapes: which pairs may touch, where they do, and the buffer that holds those contacts.

These are the engine's parts, written for use inside a `jointwise.fuse.Kernel`. Programs use `jointwise` itself.
"""

from ._buffer import ContactBuffer
from ._convex import ShapeAssets
from ._depth import depth_in
from ._distance import nearest_points
from ._filter import effective_filter, filters_meet
from ._geometry import (
    BOX,
    CAPSULE,
    CYLINDER,
    ELLIPSOID,
    GROUNDS,
    HEIGHTFIELD,
    HULL,
    MESH,
    NEVER,
    PLANE,
    ROUND,
    SPHERE,
    PlacedShape,
    Point,
    Solid,
    half_extents,
    on_resized,
)
from ._mesh_data import MeshData, MeshTables, gather, hull_of
from ._mesh_rays import enter_drawn, hit_triangle
from ._pairs import EXCLUDED, MOST_SHAPES, Filter, Pair, Pairs, either_way, key_of, list_pairs, shapes_of
from ._rays import Hit, entries, first_hit
from ._search import Search
from ._sweep import SweepAndPrune
