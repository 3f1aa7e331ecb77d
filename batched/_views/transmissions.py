"""A small kernel that measures spatial tendons, and actuators that act between frames."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._solver import Bodies as PlacedBodies
from jointwise._solver import Layout, kernel_of
from jointwise.fuse import Table, each
from jointwise.joints import Paths, measure_frames
from jointwise.spatial import Frame

from .batch import Batch, run_kernel


def measure_paths(worlds: Batch) -> Array:
    """For each tendon, the length of its path and how fast that grows. They are zero for one that has none."""
    found = jnp.zeros((*worlds._data.tendons.offset.shape, 2), worlds._data.world.gravity.dtype)
    layout = worlds._topology.layout
    return run_kernel(worlds, kernel_of(_paths, layout), found)[1] if len(layout.segments.shape) else found


def measure_frame_transmissions(worlds: Batch) -> Array:
    """The same for each actuator, before its `gear`."""
    found = jnp.zeros((*worlds._data.actuators.gear.shape, 2), worlds._data.world.gravity.dtype)
    layout = worlds._topology.layout
    return run_kernel(worlds, kernel_of(_frames, layout), found)[1] if layout.transmissions.frames.any() else found


def _placed(layout: Layout, data: Table) -> Table[Frame]:
    bodies = PlacedBodies(data.bodies, layout.bodies, jnp.zeros_like(data.world.gravity[()][0]), None, None)
    bodies.place()
    return bodies.frames


def _paths(layout: Layout, data: Table, found: Table) -> None:
    paths = Paths(layout.segments, layout.terms, data, _placed(layout, data))

    def measure(t: Array) -> None:
        found[t] = jnp.stack(paths.measure(t, (*found[t], jnp.bool(True)))[:2])

    each(len(found), measure, parallel=True)


def _frames(layout: Layout, data: Table, found: Table) -> None:
    every, frames = layout.transmissions, _placed(layout, data)
    has_sites, has_joints = (every.sites >= 0).any(), (every.frame_joint >= 0).any()

    def measure(i: Array) -> None:
        found[i] = jnp.stack(measure_frames(Table.constant(every)[i], data, frames, has_sites, has_joints)[:2])

    each(np.flatnonzero(every.frames), measure, parallel=True)
