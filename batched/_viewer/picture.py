"""Draw a world by casting rays, which needs no display and no GPU."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import whole_number
from jointwise._model import Scenery, assets_of
from jointwise._solver import kernel_of
from jointwise._views import batch_of, own_geometry, state_of, topology_of
from jointwise._worlds import Worlds, require_concrete
from jointwise.collision import GROUNDS, HEIGHTFIELD, NEVER, PLANE, Hit, Solid, first_hit
from jointwise.fuse import Table, each, routine
from jointwise.spatial import Pose, axes_of, dot, matvec

from .solids import shown as shown_at_first

_SUN = np.array([-0.36, -0.48, 0.8], np.float32)
_SKY = np.array([0.86, 0.91, 0.97], np.float32)
_HALF_VIEW = 0.36  # The tangent of half the angle from the picture's top to its bottom.
_MOST_PIXELS = 4096


@dataclass(frozen=True, kw_only=True)
class Camera:
    """It looks at the body that it is to `follow`, or at `target`. By default it takes in all shapes but the ground.

    It stands in the direction `azimuth`, counted from X towards Y, and `elevation` above the level.
    """

    follow: str | None = None
    target: tuple[float, float, float] | None = None
    distance: float | None = None
    azimuth: float = -math.pi / 2
    elevation: float = 0.3

    def __post_init__(self) -> None:
        if self.distance is not None and not 0 < self.distance < math.inf:
            raise ValueError(f"A camera's `distance` must be finite and above 0, not {self.distance}.")
        if self.target is not None and (np.shape(self.target) != (3,) or self.follow is not None):
            raise ValueError("A camera takes a body to `follow` or a `target` of three numbers, and not both.")


def render(
    worlds: Worlds, camera: Camera | None = None, *, world: int = 0, width: int = 480, height: int = 360
) -> np.ndarray:
    """A picture of one world, as bytes with shape (height, width, 3)."""
    require_concrete(worlds, "render")
    size = whole_number("height", height, 1, _MOST_PIXELS), whole_number("width", width, 1, _MOST_PIXELS)
    number, camera = whole_number("world", world, 0, (worlds.num_worlds or 1) - 1), camera or Camera()
    topology, place = topology_of(worlds), np.unravel_index(number, batch_of(worlds))
    if not shown_at_first(topology.scenery).any():
        return np.tile(np.uint8(255 * _SKY), (*size, 1))
    bodies, scenery = jax.tree.map(lambda x: np.asarray(x)[place], state_of(worlds).bodies), topology.scenery
    shapes = {
        name: np.asarray(getattr(worlds.shapes, name))[place] for name in ("position", "rotation", "size", "color")
    }
    geometry = jax.tree.map(lambda x: np.asarray(x[place]), own_geometry(worlds))
    colors = shapes["color"].astype(np.float32)
    shapes["size"], is_there = map(np.asarray, scenery.as_drawn(False, shapes["size"], geometry))
    solids = _placed(bodies["position"][scenery.body], bodies["rotation"][scenery.body], shapes)
    shown = bodies["enabled"][scenery.body] & (colors[:, 3] > 0) & shown_at_first(scenery) & is_there
    framed = shown & ~np.isin(scenery.kind, GROUNDS)
    centers, radii = np.asarray(solids.center)[framed], shapes["size"].sum(-1)[framed]
    target: Any = camera.target if camera.follow is None else bodies["position"][worlds.bodies.index(camera.follow)]
    if target is None:
        target = (centers.min(0) + centers.max(0)) / 2 if framed.any() else np.zeros(3)
    distance = (
        camera.distance or 1.1 * (np.linalg.norm(centers - target, axis=-1) + radii).max(initial=0.01) / _HALF_VIEW
    )
    view = np.array([*target, distance, camera.azimuth, camera.elevation], np.float32)
    seen = {"solid": solids, "color": colors[:, :3], "shown": shown}
    return np.array(_draw(scenery, worlds.backend, size, seen, geometry, view))


@jax.jit
def _placed(position: Array, rotation: Array, shapes: dict[str, Any]) -> Solid:
    center, rotation = Pose(position, rotation).carrying(shapes["position"], shapes["rotation"])
    return Solid(*(x.astype(np.float32) for x in (center, axes_of(rotation), shapes["size"])))


@jax.jit(static_argnums=(0, 1, 2))
def _draw(
    scenery: Scenery, backend: str, size: tuple[int, int], shapes: dict[str, Any], geometry: Any, view: Array
) -> Array:
    """Each row of pixels is one of the kernel's worlds."""
    distance, azimuth, elevation = view[3:]
    right = jnp.stack([-jnp.sin(azimuth), jnp.cos(azimuth), 0])
    back = jnp.stack([right[1] * jnp.cos(elevation), -right[0] * jnp.cos(elevation), jnp.sin(elevation)])
    ys, xs = ((np.arange(n, dtype=np.float32) - (n - 1) / 2) * (2 * _HALF_VIEW / size[0]) for n in size)
    headings = xs[:, None] * right - ys[:, None, None] * jnp.cross(back, right) - back
    lens = {"eye": view[:3] + distance * back, "distance": distance, "tile": 2 ** jnp.round(jnp.log2(distance / 6))}
    *common, parts = jax.tree.map(
        lambda x: jnp.broadcast_to(x, (size[0], *x.shape)), (shapes, lens, geometry["shapes"])
    )
    geometry = jax.tree.map(lambda x: x[None].astype(np.float32), geometry) | {"shapes": parts}
    headings /= jnp.linalg.norm(headings, axis=-1, keepdims=True)
    colors = kernel_of(_draw_row, scenery)(*common, headings, geometry, backend=backend)[2]
    return (255 * jnp.clip(colors, 0, 1)).astype(np.uint8)


def _draw_row(scenery: Scenery, shapes: Table, lens: Table, pixels: Table, geometry: Table) -> None:
    """Each pixel starts as its heading, and ends as its colour."""
    shown = shown_at_first(scenery)
    assets, everything = assets_of(scenery, False, shown, geometry), np.flatnonzero(shown)
    eye, distance = lens.eye[()], lens.distance[()]

    @routine
    def cast(origin: Array, heading: Array) -> Hit:
        never = jnp.full_like(distance, NEVER)
        return first_hit(assets, everything, shapes.solid.__getitem__, shapes.shown.__getitem__, origin, heading, never)

    def draw(x: Array) -> None:
        far, normal, s = cast(eye, pixels[x])
        point = eye + pixels[x] * jnp.minimum(far, 1e6)
        shade = cast(point + 1e-3 * distance * normal, jnp.asarray(_SUN)).shape
        lit = (shade < 0) | (assets.kind[shade] == PLANE)
        tiles = matvec(shapes.solid.axes[s], point)[:2] / lens.tile[()]
        squares = jnp.floor(tiles).sum() / 2
        tiled = (assets.kind[s] == PLANE) | (assets.kind[s] == HEIGHTFIELD)
        color = shapes.color[s] * jnp.where(tiled & (squares == jnp.floor(squares)), 0.85, 1)
        color *= 0.5 + 0.1 * normal[2] + 0.5 * lit * jnp.maximum(dot(normal, _SUN), 0)
        pixels[x] = color + (_SKY - color) * jnp.clip((far / distance - 1.5) / 8, 0, 1)

    each(len(pixels), draw, parallel=True)
