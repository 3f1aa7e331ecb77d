"""The views of cameras and lights."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._model import Beam, Lens, Mount
from jointwise._schema import CAMERA_MODES
from jointwise.spatial import Pose, cross, direction, from_axes, multiply, ratio, rotate

from .batch import Batch, W
from .bodies import Bodies
from .selection import Selection

_X, _, _Z = np.eye(3, dtype=np.float32)


class Cameras(Selection[W]):
    """The view of cameras. `jw.capture` gives what one sees."""

    _group = "cameras"

    @property
    def world_position(self) -> Array:
        """Where it now is."""
        return self._read(self._poses().position)

    @property
    def world_rotation(self) -> Array:
        """From its axes to the world's. It looks along its -Z, with Y up."""
        return self._read(self._poses().rotation)

    def _poses(self) -> Pose:
        worlds, positions, rotations = self._worlds, self._stored("position"), self._stored("rotation")
        for i, mount in enumerate(worlds._topology.camera_mounts):
            holder = _holder(worlds, mount)
            position = holder.position + rotate(holder.rotation, positions[..., i, :])
            if CAMERA_MODES[mount.mode].startswith("target"):
                back = direction(position - _focus(worlds, mount), _Z)[0]
                right = direction(cross(jnp.broadcast_to(_Z, back.shape), back), _X)[0]
                rotation = from_axes(jnp.stack([right, cross(back, right), back], -2))
            else:
                rotation = multiply(holder.rotation, rotations[..., i, :])
            positions, rotations = positions.at[..., i, :].set(position), rotations.at[..., i, :].set(rotation)
        return Pose(positions, rotations)

    def _stored(self, name: str) -> Array:
        mounts = self._worlds._topology.camera_mounts
        if name == "mode":
            return self._constant(np.array([mount.mode for mount in mounts], int))
        if name in Lens._fields:
            return self._constant(np.array([getattr(mount.lens, name) for mount in mounts], float))
        return super()._stored(name)


class Lights(Selection[W]):
    """The view of lights."""

    _group = "lights"

    @property
    def world_position(self) -> Array:
        """Where it now is."""
        return self._read(self._placed("position"))

    @property
    def world_direction(self) -> Array:
        """The way that it shines, as a unit vector."""
        ways = self._placed("direction")
        for i, mount in enumerate(self._worlds._topology.light_mounts):
            if mount.target:
                aim = _point_of(self._worlds, mount.target, mount.beam.target_com)
                ways = ways.at[..., i, :].set(aim - self._placed("position")[..., i, :])
        return self._read(direction(ways, -_Z)[0])

    def _placed(self, name: str) -> Array:
        vectors = self._stored(name)
        for i, mount in enumerate(self._worlds._topology.light_mounts):
            holder = _holder(self._worlds, mount)
            turned = rotate(holder.rotation, vectors[..., i, :])
            vectors = vectors.at[..., i, :].set(turned + holder.position * (name == "position"))
        return vectors

    def _stored(self, name: str) -> Array:
        mounts = self._worlds._topology.light_mounts
        if name in Beam._fields:
            return self._constant(np.array([getattr(one.beam, name) for one in mounts], type(getattr(Beam(), name))))
        return (
            self._constant(np.array([one.mode > 0 for one in mounts], bool))
            if name == "tracks"
            else super()._stored(name)
        )


def _holder(worlds: Batch, mount: Mount) -> Pose:
    """The frame in which a camera or a light has its own pose."""
    bodies, origin = worlds._data.bodies, jnp.zeros_like(worlds._data.world.gravity)
    upright = jnp.concatenate([origin[..., :1] + 1, origin], -1)
    if CAMERA_MODES[mount.mode].startswith("track") and mount.focus != (-1,):
        return Pose(_focus(worlds, mount), upright)
    if mount.body < 0:
        return Pose(origin, upright)
    return Pose(bodies.position[..., mount.body, :], bodies.rotation[..., mount.body, :])


def _focus(worlds: Batch, mount: Mount) -> Array:
    return _point_of(worlds, mount.focus, CAMERA_MODES[mount.mode].endswith("com"))


def _point_of(worlds: Batch, numbers: tuple[int, ...], is_com: bool) -> Array:
    bodies = Bodies(worlds)[list(numbers)]
    if not is_com:
        return bodies.position[..., 0, :]
    mass, centers = bodies.mass[..., None], bodies.com_position
    return centers[..., 0, :] + (mass * (centers - centers[..., :1, :])).sum(-2) * ratio(1, mass.sum(-2))
