"""What sensors share: the views, and the frames of bodies, shapes and sites."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import suggestion
from jointwise._views import (
    Actuators,
    Batch,
    Bodies,
    Contacts,
    Joints,
    Shapes,
    Sites,
    Tendons,
    state_of,
    step_time,
    topology_of,
)
from jointwise.collision import NEVER
from jointwise.spatial import Pose, axes_of, conjugate, cross, dot, matvec, multiply, ratio, rotate

IDENTITY, ZERO = (1.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
OBJECT_TYPES = ("body", "xbody", "geom", "site")


class Moving(NamedTuple):
    """A frame on a body, in world axes."""

    body: int | None
    position: Array
    rotation: Array
    linear_velocity: Array
    angular_velocity: Array

    def inward(self, vector: Array) -> Array:
        """In the frame's own axes."""
        return rotate(conjugate(self.rotation), vector)


class Readings:
    """One moment of some worlds."""

    def __init__(self, worlds: Batch) -> None:
        self.worlds, self.topology, self.state = worlds, topology_of(worlds), state_of(worlds)
        self.bodies, self.shapes, self.sites = Bodies(worlds), Shapes(worlds), Sites(worlds)
        self.joints, self.tendons, self.actuators = Joints(worlds), Tendons(worlds), Actuators(worlds)
        self.contacts, self.gravity = Contacts(worlds), self.state.world.gravity
        self.h = step_time(worlds)

    def constant(self, values: Any) -> Array:
        values = jnp.asarray(values, self.gravity.dtype)
        return jnp.broadcast_to(values, (*self.gravity.shape[:-1], *values.shape))

    def frame(self, kind: str, name: str | None, position: Any = ZERO, rotation: Any = IDENTITY) -> Moving:
        """Of an object, or of the world if there is no name. As in MuJoCo, a "body" is at its centre of mass.

        A `position` and a `rotation` move the frame, in the object's own axes.
        """
        if kind not in OBJECT_TYPES:
            raise ValueError(f"There is no type of object {kind!r}. {suggestion(kind, OBJECT_TYPES)}")
        offset, turn, layout = self.constant(position), self.constant(rotation), self.topology.layout
        if name is None:
            return Moving(None, offset, turn, self.constant(ZERO), self.constant(ZERO))
        if kind == "site":
            number, own = layout.site_body[self.sites.index(name)], self.sites[name]
            offset, turn = Pose(own.local_position, own.local_rotation).carrying(offset, turn)
        elif kind == "geom":
            number, shape = self.topology.scenery.body[self.shapes.index(name)], self.shapes[name]
            offset, turn = Pose(shape.position, shape.rotation).carrying(offset, turn)
        else:
            number = self.bodies.index(name)
            offset += self.bodies[name].center_of_mass if kind == "body" else 0
        body = self.bodies[int(number)]
        arm, spin = rotate(body.rotation, offset), body.angular_velocity
        velocity = body.linear_velocity + cross(spin, arm)
        return Moving(int(number), body.position + arm, multiply(body.rotation, turn), velocity, spin)

    def subtree(self, root: str | None, members: Sequence[str] | None) -> np.ndarray:
        """For each body, whether it is among the `members`. By default those are all that hang from the root."""
        forest, count = self.topology.layout.forest, len(self.topology.bodies)
        if members is not None:
            return np.isin(np.arange(count), [self.bodies.index(name) for name in members])
        if root is None:
            return np.ones(count, bool)
        place = int(np.flatnonzero(forest.order == self.bodies.index(root))[0])
        return np.isin(np.arange(count), forest.order[place : forest.subtree_ends[place]])

    def in_zone(self, site: str, start: Array, heading: Array | None = None) -> Array:
        """Whether points are inside a site's shape or, with a `heading`, whether rays from them meet it."""
        frame, (shape, sizes) = self.frame("site", site), self.topology.site_zones[self.sites.index(site)]
        axes = axes_of(frame.rotation)[..., None, :, :]
        point = matvec(axes, start - frame.position[..., None, :])
        way = jnp.zeros_like(point) if heading is None else matvec(axes, heading)
        radius, half, size = sizes[0], sizes[1], np.array(sizes, point.dtype)
        if shape == "box":
            return _meet(_slab(point, way, size))
        if shape in ("sphere", "ellipsoid"):
            scale = size if shape == "ellipsoid" else radius
            return _meet(_ball(point / scale, way / scale))
        tube = _meet(_slab(point[..., 2:], way[..., 2:], half), _ball(point[..., :2] / radius, way[..., :2] / radius))
        ends = np.array([[0, 0, half], [0, 0, -half]], point.dtype)[: 2 * (shape == "capsule")]
        return jnp.stack([tube, *(_meet(_ball((point - end) / radius, way / radius)) for end in ends)]).any(0)


def _meet(*spans: tuple[Array, Array]) -> Array:
    enter, leave = (jnp.stack(ends) for ends in zip(*spans, strict=True))
    return jnp.maximum(enter.max(0), 0) <= leave.min(0)


def _slab(point: Array, way: Array, half: Any) -> tuple[Array, Array]:
    """The span of a ray that is within ±`half` along every axis."""
    still, inside = way == 0, jnp.abs(point) <= half
    middle, reach = -point / jnp.where(still, 1, way), half / jnp.where(still, 1, jnp.abs(way))
    always = jnp.where(inside, NEVER, -NEVER)
    return jnp.where(still, -always, middle - reach).max(-1), jnp.where(still, always, middle + reach).min(-1)


def _ball(point: Array, way: Array) -> tuple[Array, Array]:
    """The span of a ray that is within the unit ball."""
    square = dot(way, way)
    middle = ratio(-dot(point, way), square)
    slack = 1 - jnp.square(point + way * middle[..., None]).sum(-1)
    reach = jnp.where(slack < 0, -NEVER, jnp.where(square > 0, jnp.sqrt(ratio(jnp.abs(slack), square)), NEVER))
    return middle - reach, middle + reach
