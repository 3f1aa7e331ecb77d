"""Sensors that map a touch over a pad: how deep it is at each taxel, and the force on each cell of a grid."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._checks import whole_number
from jointwise._solver import Layout, Targets, kernel_of
from jointwise._views import run_kernel
from jointwise.collision import depth_in
from jointwise.fuse import Table, each, when
from jointwise.spatial import axes_of, cross, matvec, rotate

from .contacts import pressing
from .kind import Kind
from .readings import Readings

_MOST_TAXELS = 65_536


def _tactile(
    readings: Readings, geom: str, points: Any, tangents: Any = None, members: Sequence[str] | None = None
) -> Array:
    """For the shapes that touch the `members`, or else the geom's body: the greatest depth of each of the `points`,
    and then the speeds at which they slide along each one's two `tangents`. All is in the geom's axes.
    """
    points = np.array(points, float)
    if points.ndim != 2 or points.shape[1] != 3 or len(points) > _MOST_TAXELS:
        raise ValueError(f"`points` must have shape (n, 3), with n up to {_MOST_TAXELS:,}, and not {points.shape}")
    tangents = np.zeros((len(points), 2, 3)) if tangents is None else np.array(tangents, float)
    if tangents.shape != (len(points), 2, 3):
        raise ValueError(f"`tangents` must have shape {(len(points), 2, 3)}, and not {tangents.shape}")
    frame, layout, contacts = readings.frame("geom", geom), readings.topology.layout, readings.contacts
    own = np.arange(layout.bodies) == frame.body if members is None else readings.subtree(None, members)
    is_own, shapes = jnp.asarray(np.append(own, False)), np.arange(len(layout.shape_body))
    partners = jnp.where(
        is_own[contacts.body_a], contacts.shape_b, jnp.where(is_own[contacts.body_b], contacts.shape_a, -1)
    )
    arms = rotate(frame.rotation[..., None, :], readings.constant(points))
    taxels = {
        "position": frame.position[..., None, :] + arms,
        "velocity": frame.linear_velocity[..., None, :] + cross(frame.angular_velocity[..., None, :], arms),
        "tangents": rotate(frame.rotation[..., None, None, :], readings.constant(tangents)),
    }
    touches = (partners[..., None] == shapes).any(-2) & ~own[layout.shape_body]
    found = jnp.zeros_like(arms)
    found = (
        run_kernel(readings.worlds, kernel_of(_feel, layout), touches, taxels, found)[-1] if len(contacts) else found
    )
    return found.mT


def _feel(layout: Layout, data: Table, touches: Table, taxels: Table, found: Table) -> None:
    targets, assets = Targets(layout, data, layout.pairs.shapes), layout.assets(data)

    def feel(s: Array, i: Array) -> None:
        solid, taxel = targets.solids[s], taxels[i]
        depth = depth_in(assets, s, matvec(solid.axes, taxel["position"] - solid.center), solid.size)

        def note() -> None:
            body = data.bodies[targets.body_of[s]]
            velocity = body.linear_velocity + cross(body.angular_velocity, taxel["position"] - body.position)
            slips = jnp.abs(matvec(taxel["tangents"], taxel["velocity"] - velocity))
            found[i] = jnp.append(jnp.maximum(found[i][0], depth), found[i][1:] + slips)

        when(depth > 0, note)

    each(layout.pairs.shapes, lambda s: when(touches[s], lambda: each(len(found), lambda i: feel(s, i), parallel=True)))


def _force_grid(readings: Readings, site: str, resolution: Any) -> Array:
    """On each cell of a box site's XY face: the force that presses along -Z, and then the shear along X and along Y.

    The contacts are those that `touch` counts. Each is shared among the nearest cells, so the map changes smoothly.
    """
    shape, size = readings.topology.site_zones[readings.sites.index(site)]
    if shape != "box" or np.shape(resolution) != (2,):
        raise ValueError("it needs a `site` with shape='box', and a `resolution` of two counts, along its X and its Y")
    counts = [whole_number("resolution", count, 1, int(_MOST_TAXELS**0.5)) for count in resolution]
    frame, contacts, side = readings.frame("site", site), readings.contacts, pressing(readings, site)
    axes = axes_of(frame.rotation)[..., None, :, :]
    x, y, z = jnp.unstack(matvec(axes, contacts.force * side[..., None]), axis=-1)
    place = matvec(axes, contacts.position - frame.position[..., None, :])

    def shares(axis: int) -> Array:
        count = counts[axis]
        cell = jnp.clip((place[..., axis] / size[axis] + 1) * count / 2 - 0.5, 0, count - 1)
        return jnp.maximum(1 - jnp.abs(cell[..., None] - np.arange(count, dtype=cell.dtype)), 0)

    forces = jnp.stack([-z, x, y], -1)
    return jnp.einsum("...ck,...cy,...cx->...kyx", forces, shares(1), shares(0), precision=lax.Precision.HIGHEST)


KINDS = {"tactile": Kind(_tactile), "force_grid": Kind(_force_grid)}
