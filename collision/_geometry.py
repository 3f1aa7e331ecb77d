"""Shapes as the contact finders see them."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

PLANE, SPHERE, CAPSULE, BOX, MESH, CYLINDER = range(6)


class Solid(NamedTuple):
    """A shape in world axes. A sphere is a capsule of no length."""

    center: Array  # From the centre of the pair's first shape, which keeps rounding small far from the origin.
    axes: Array  # Rows. A capsule or cylinder lies along the last one, which is also a plane's normal.
    size: Array  # A box's half extents, or (radius, half length, 0).


# report(wanted, position, normal, gap): the position is midway between the surfaces, the normal points from the
# second shape to the first, and the gap is negative where they overlap. A finder calls it for each candidate point.
Report = Callable[[Array | bool, Array, Array, Array], None]
