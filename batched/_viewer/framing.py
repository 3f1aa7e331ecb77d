"""Find the scale of a recording, and a view that takes in what moves."""

from typing import Any, NamedTuple

import numpy as np

from jointwise._checks import Error
from jointwise._schema import STATIC
from jointwise._views import batch_of, topology_of
from jointwise._worlds import Worlds
from jointwise.collision import HEIGHTFIELD, PLANE

from . import solids
from .frames import Frames
from .picture import Camera

_MOST_SAMPLES = 50  # Of the frames.
_FIT = 3.2  # The distance that fits a ball of radius 1 in the page's field of view.
# What covers this many times its own size is followed. Without tiled ground, little would show that the camera moves.
_ROAMING_ON_TILES, _ROAMING = 2, 6
_DEFAULT = Camera(azimuth=-1.1, elevation=0.35)


class Framing(NamedTuple):
    length: float  # Of a typical part, which sizes marks and sets the precision.
    weight: float  # Of all that moves, which sizes the arrows of forces.
    view: dict[str, Any]


def framing(worlds: Worlds, frames: Frames, camera: Camera | None) -> Framing:
    topology, camera = topology_of(worlds), camera or _DEFAULT
    scenery, stride = topology.scenery, -(-len(frames["world"]["steps"]) // _MOST_SAMPLES)
    bodies, shapes = (
        {name: x[::stride] for name, x in own.items()} for own in (frames["bodies"], solids.every_shape(frames, 2))
    )
    numbers = np.flatnonzero((scenery.kind != PLANE) & solids.shown(scenery))
    with np.errstate(all="ignore"):  # Diverged worlds are left out below.
        lower, upper = solids.bounds(topology, shapes, numbers)
        body = scenery.body[numbers]
        centers = bodies["position"][:, :, body] + solids.rotated(bodies["rotation"][:, :, body], (lower + upper) / 2)
        radii = np.linalg.norm(upper - lower, axis=-1) / 2
        usable = bodies["enabled"][:, :, body] & np.isfinite(centers.sum(-1) + radii)
    usable &= (frames["world"]["errors"][::stride, :, None] & Error.DIVERGED.value) == 0
    moves = (bodies["type"] != STATIC).any((0, 1))
    # What is there from the start comes first, so that a ball that is fired far away does not widen the view.
    choices = (usable & moves[body] & usable[:1], usable & moves[body], usable)
    framed = next((choice for choice in choices if choice.any()), None)
    mass = np.nan_to_num(np.asarray(worlds.bodies.mass[(0,) * len(batch_of(worlds))], float), posinf=0) * moves
    follow = None if camera.follow is None else worlds.bodies.index(camera.follow)

    length, target, radius = 0.2, np.zeros(3), 1.0
    if framed is not None:
        length = float(np.median(radii[framed])) or length
        lower = np.where(framed[..., None], centers - radii[..., None], np.inf).min(2)[framed.any(2)]
        upper = np.where(framed[..., None], centers + radii[..., None], -np.inf).max(2)[framed.any(2)]
        own = np.percentile(np.linalg.norm(upper - lower, axis=-1), 75) / 2
        target, radius = (lower.min(0) + upper.max(0)) / 2, np.linalg.norm(upper.max(0) - lower.min(0)) / 2
        roaming = _ROAMING_ON_TILES if np.isin(scenery.kind, (PLANE, HEIGHTFIELD)).any() else _ROAMING
        if follow is None and camera.target is None and radius > roaming * own and moves.any():
            follow = int(np.argmax(mass + moves * bodies["enabled"][0, 0] * (mass.max() + 1)))
        radius = 0.8 * radius if follow is None else 1.3 * own
    view = {
        "follow": follow,
        "target": np.asarray(target if camera.target is None else camera.target, float).tolist(),
        "distance": float(camera.distance or _FIT * max(radius, length)),
        "azimuth": float(camera.azimuth),
        "elevation": float(camera.elevation),
    }
    return Framing(length, 9.81 * float(mass.sum()) or 1.0, view)
