"""Where a point of a shape lies on its texture, as in MuJoCo. All is in the shape's own axes."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision import BOX, CAPSULE, CYLINDER, ELLIPSOID, PLANE, SPHERE, MeshData
from jointwise.spatial import norm

_TINY = 1e-12


class Spot(NamedTuple):
    """A point of a shape."""

    point: Array
    normal: Array
    size: Array  # For a plane, as it is drawn.
    repeat: Array
    is_uniform: Array


class Mapped(NamedTuple):
    place: Array  # Across and down, in sides of the image.
    rate: Array  # How fast each changes along the surface, per metre.


def on_image(kind: int, spot: Spot) -> Mapped:
    """For a flat texture. A hull, a mesh or a heightfield takes it from above."""
    point, size = spot.point, jnp.maximum(spot.size, _TINY)
    repeat, flipped = _repeats(kind, spot), point[:2] * np.array([1, -1], np.float32)
    if kind == PLANE:
        rate = 0.5 * jnp.where(spot.size[:2] > 0, repeat / size[:2], spot.repeat)
        return Mapped(rate * flipped + jnp.where(spot.size[:2] > 0, repeat / 2, -0.5), jnp.abs(rate))
    if kind not in _UNWRAPPED:
        return Mapped(0.5 * repeat / size[:2] * flipped - 0.5, jnp.abs(0.5 * repeat / size[:2]))
    place, rate = _UNWRAPPED[kind](point, spot.normal, size)
    return Mapped(place * repeat, rate * jnp.abs(repeat))


def by_texcoords(spot: Spot, affine: Array) -> Mapped:
    """`affine` is the triangle's row of `texcoord_maps`."""
    slope, repeat = affine[:, :3] / jnp.maximum(spot.size, _TINY), _repeats(-1, spot)
    return Mapped(((slope * spot.point).sum(1) + affine[:, 3]) * repeat, norm(slope) * jnp.abs(repeat))


def texcoord_maps(mesh: MeshData) -> np.ndarray:
    """(triangles, 2, 4): the affine map from a point within ±1 to its texture coordinates."""
    assert mesh.texcoords is not None
    corners, places = mesh.unit_points[mesh.faces[mesh.stored_faces]], mesh.texcoords[mesh.stored_faces]
    slope = (np.linalg.pinv(corners[:, 1:] - corners[:, :1], rtol=1e-6) @ (places[:, 1:] - places[:, :1])).mT
    return np.concatenate([slope, places[:, 0, :, None] - slope @ corners[:, 0, :, None]], 2)


def in_cube(kind: int, spot: Spot) -> tuple[Array, Array]:
    """The direction in which a cube texture is looked up, and how fast that changes per metre."""
    point, extents = spot.point, _extents(kind, spot.size)
    extents = jnp.where(extents > 0, extents, 1)
    unit = extents if kind in _UNWRAPPED else jnp.ones_like(extents)
    if kind in (SPHERE, CAPSULE):  # A capsule counts as one whose ends are as long as half its straight part.
        half = spot.size[1]
        is_end = (jnp.abs(point[2]) > half) & (half > 0) & (np.arange(3) == 2)
        point = jnp.where(is_end, jnp.sign(point) * half * (1 + (jnp.abs(point) - half) / unit[0]), point)
    scale = jnp.where(spot.is_uniform, extents, 1) / unit
    return point * scale, scale.max()


def on_cube(way: Array, rate: Any) -> tuple[Array, Mapped]:
    """The face that a direction meets, and where. The faces are turned as in OpenGL."""
    (x, y, z), size = way, jnp.abs(way)
    most = jnp.maximum(size.max(), _TINY)
    on_x, on_y = size[0] >= most, size[1] >= most
    on_y &= ~on_x
    is_back = jnp.where(on_x, x, jnp.where(on_y, y, z)) < 0
    sign = jnp.where(is_back, -1, 1).astype(way.dtype)
    place = jnp.stack([jnp.where(on_x, -sign * z, jnp.where(on_y, x, sign * x)), jnp.where(on_y, sign * z, -y)])
    face = (jnp.where(on_x, 0, jnp.where(on_y, 2, 4)) + is_back).astype(np.int32)
    return face, Mapped(place * (0.5 / most) + 0.5, jnp.broadcast_to(rate * (0.5 / most), 2))


def _extents(kind: int, size: Array) -> Array:
    """The size, as MuJoCo's renderer has it."""
    if kind in (SPHERE, CAPSULE, CYLINDER):
        return jnp.stack([size[0], size[0], jnp.where(size[1] > 0, size[1], size[0])])
    return size


def _repeats(kind: int, spot: Spot) -> Array:
    return spot.repeat * jnp.where(spot.is_uniform, _extents(kind, spot.size)[:2], 1)


def _on_box(point: Array, normal: Array, size: Array) -> Mapped:
    on_x, _, on_z = jnp.abs(normal) > 0.5
    along, half = (jnp.stack([jnp.where(on_x, v[1], v[0]), jnp.where(on_z, v[1], v[2])]) for v in (point, size))
    return Mapped(0.5 + along * np.array([0.5, -0.5], np.float32) / half, 0.5 / half)


def _azimuth(point: Array) -> Array:
    turns = jnp.arctan2(point[1], point[0]) / (2 * np.pi)
    return turns - jnp.floor(turns)


def _on_ellipsoid(point: Array, _: Array, size: Array) -> Mapped:
    unit = point / size
    place = jnp.stack([_azimuth(unit), jnp.arctan2(norm(unit[:2]), unit[2]) / np.pi])
    return Mapped(place, jnp.array([0.5, 1], size.dtype) / (np.pi * size.min()))


def _on_tube(point: Array, size: Array) -> Mapped:
    rate = 0.5 / (size[:2] * np.array([np.pi, 1], np.float32))
    return Mapped(jnp.stack([_azimuth(point), 0.5 - point[2] * rate[1]]), rate)


def _on_rounded(point: Array, normal: Array, size: Array) -> Mapped:
    """Each end of a capsule takes the whole image, as its side does."""
    (place, rate), (side, side_rate) = _on_ellipsoid(normal, normal, jnp.ones_like(size)), _on_tube(point, size)
    is_capsule, on_side = size[1] > _TINY, jnp.abs(point[2]) < size[1]
    down = jnp.where(is_capsule, 2 * place[1] - (point[2] < 0), place[1])
    rate = rate * jnp.where(is_capsule & (np.arange(2) == 1), 2, 1) / size[0]
    return Mapped(jnp.stack([place[0], jnp.where(on_side, side[1], down)]), jnp.where(on_side, side_rate, rate))


def _on_cylinder(point: Array, normal: Array, size: Array) -> Mapped:
    cap = Mapped(0.5 + 0.5 * point[:2] / size[0], jnp.broadcast_to(0.5 / size[0], 2))
    return Mapped._make(
        jnp.where(jnp.abs(normal[2]) > 0.5, *own) for own in zip(cap, _on_tube(point, size), strict=True)
    )


_UNWRAPPED = {
    BOX: _on_box,
    ELLIPSOID: _on_ellipsoid,
    SPHERE: _on_rounded,
    CAPSULE: _on_rounded,
    CYLINDER: _on_cylinder,
}
