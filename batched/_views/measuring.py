"""Small kernels that measure the paths of tendons, and what a fluid does to each body."""

import jax.numpy as jnp
from jax import Array

from jointwise._solver import Bodies as PlacedBodies
from jointwise._solver import Fluid, Layout, kernel_of
from jointwise.fuse import Table, each
from jointwise.joints import Paths
from jointwise.spatial import Frame

from .batch import Batch, batch_of, run_kernel


def measure_paths(worlds: Batch) -> Array:
    """For each row of `Terms`, the length of its path and how fast that grows. They are zero for one that has none."""
    layout = worlds._topology.layout
    found = jnp.zeros((*batch_of(worlds), len(layout.terms.used), 2), worlds._data.world.gravity.dtype)
    return run_kernel(worlds, kernel_of(_paths, layout), found)[1] if len(layout.segments.shape) else found


def fluid_wrenches(worlds: Batch) -> Array:
    """On each body, about its centre of mass."""
    layout = worlds._topology.layout
    found = jnp.zeros((*batch_of(worlds), layout.bodies, 6), worlds._data.world.gravity.dtype)
    return run_kernel(worlds, kernel_of(_fluid, layout), found)[1] if layout.drag else found


def _placed(layout: Layout, data: Table) -> Table[Frame]:
    bodies = PlacedBodies(data.bodies, layout.bodies, jnp.zeros_like(data.world.gravity[()][0]), None, None)
    bodies.place()
    return bodies.frames


def _paths(layout: Layout, data: Table, found: Table) -> None:
    paths = Paths(layout.segments, layout.terms, data, _placed(layout, data))

    def measure(t: Array) -> None:
        found[t] = jnp.stack(paths.measure(t, (*found[t], jnp.bool(True)))[:2])

    each(len(found), measure, parallel=True)


def _fluid(layout: Layout, data: Table, found: Table) -> None:
    fluid, frames = Fluid(layout, data, jnp.ones_like(data.world.gravity[()][0])), _placed(layout, data)

    def measure(b: Array) -> None:
        fluid.set_resistance(b, data.bodies[b], frames.twist[b])
        found[b] = jnp.where(frames.movable[b], fluid.impulse(b, frames.twist[b]), 0)

    each(layout.bodies, measure, parallel=True)
