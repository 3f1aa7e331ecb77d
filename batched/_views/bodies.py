"""The views of bodies and shapes."""

from collections.abc import Collection
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import Property, Write, expand, is_traced
from jointwise._model import LAYER_PARTS, SIZE, SIZE_PARTS, Variants, sized
from jointwise._schema import DYNAMIC, KINEMATIC, PROPERTIES, STATIC
from jointwise.collision import GROUNDS, HEIGHTFIELD, MESH
from jointwise.spatial import conjugate, cross, invert_symmetric, matvec, ratio, rotate

from . import wiring
from .batch import W, replaced
from .contacts import Contacts
from .drivers import locked
from .geometry import checked_heights, of_all_shapes, read_heights, shapes_of_variants, to_all_shapes, with_heights
from .selection import Selection, is_one_item

_VELOCITIES = ("linear_velocity", "angular_velocity")
_IMPULSE, _POINT = Property("impulse", (0.0, 0.0, 0.0), "", ""), Property("point", (0.0, 0.0, 0.0), "", "")


class Bodies(Selection[W]):
    """The view of bodies: their poses, velocities, types, masses and contacts."""

    _group = "bodies"

    @property
    def is_static(self) -> Array:
        """Whether it never moves."""
        return self._read(self._stored("type") == STATIC)

    @property
    def is_dynamic(self) -> Array:
        """Whether forces move it."""
        return self._read(self._stored("type") == DYNAMIC)

    @property
    def is_kinematic(self) -> Array:
        """Whether it follows its controller or its own velocity, whatever the forces."""
        return self._read(self._stored("type") == KINEMATIC)

    @property
    def static_layers(self) -> Array:
        """The low four bits of `layers`, which count while it is static."""
        return LAYER_PARTS["static_layers"].of(self.layers)

    @property
    def moving_layers(self) -> Array:
        """The high four bits of `layers`, which count while it is not static."""
        return LAYER_PARTS["moving_layers"].of(self.layers)

    @property
    def com_position(self) -> Array:
        """Of the centre of mass, in the world."""
        return self.position + rotate(self.rotation, self.center_of_mass)

    @property
    def local_linear_velocity(self) -> Array:
        """Of its origin, in the body's own axes."""
        return rotate(conjugate(self.rotation), self.linear_velocity)

    @property
    def local_angular_velocity(self) -> Array:
        """In the body's own axes."""
        return rotate(conjugate(self.rotation), self.angular_velocity)

    @property
    def contact_force(self) -> Array:
        """The sum of the contact forces on the body in the last physics step."""
        return self._read(Contacts(self._worlds)._total_wrench(None))[..., :3]

    @property
    def contact_torque(self) -> Array:
        """Of those forces, about the centre of mass."""
        return self._read(Contacts(self._worlds)._total_wrench(None))[..., 3:]

    def contact_force_from(self, other: Any) -> Array:
        """The part of `contact_force` that comes from another body, or from a list of them."""
        return self._read(Contacts(self._worlds)._total_wrench(Bodies(self._worlds)[other]._chosen()))[..., :3]

    def touching(self, others: Any = None) -> Array:
        """The number of the body that it touched in the last physics step, or `NO_BODY`.

        `others` are the bodies that count; by default all. Of several, it is the one that pressed hardest.
        """
        every = Bodies(self._worlds)
        counted = (every if others is None else every[others])._chosen() & every.enabled
        own = self._read(jnp.where(every.enabled, np.arange(1, len(every) + 1, dtype=np.int32), 0)) - 1
        return Contacts(self._worlds)._hardest_partner(own, counted)

    def set_body_type(self, type: Any, *, where: Any = None) -> W:
        """Make bodies "static", "dynamic" or "kinematic". Only turning static changes the velocity, to zero.

        A body with a mesh, or with a character or car that is enabled, ignores it.
        """
        return self.set(type=type, where=where)

    def apply_impulse(self, impulse: Any, point: Any = None, *, where: Any = None) -> W:
        """Change a dynamic body's velocity at once. `point` is in the world, and defaults to the centre of mass."""
        write = self._begin(where)
        impulse = self._finite(write, _IMPULSE, impulse)
        arm = jnp.zeros_like(impulse) if point is None else self._finite(write, _POINT, point) - self.com_position
        return self._kick(write, impulse, cross(arm, impulse))

    def apply_angular_impulse(self, impulse: Any, *, where: Any = None) -> W:
        """Change a dynamic body's spin at once. The impulse is in world axes."""
        write = self._begin(where)
        impulse = self._finite(write, _IMPULSE, impulse)
        return self._kick(write, jnp.zeros_like(impulse), impulse)

    def _unused(self, name: str) -> np.ndarray:
        bodies = self._worlds._topology.scene.bodies
        return (
            np.reshape([body.drag_axes for body in bodies], (-1, 4)) if name == "drag_axes" else super()._unused(name)
        )

    def _finite(self, write: Write, row: Property, given: Any) -> Array:
        value = jnp.asarray(write.value(row, given), self._stored("mass").dtype)
        return jnp.where(jnp.isfinite(value), value, 0)

    def _kick(self, write: Write, linear: Array, angular: Array) -> W:
        inverse = jnp.vectorize(invert_symmetric, signature="(n,n)->(n,n)")(self.inertia)
        spin = matvec(inverse, rotate(conjugate(self.rotation), angular))
        at_origin = linear * ratio(1, self.mass)[..., None] - rotate(self.rotation, cross(spin, self.center_of_mass))
        write.where = write.where & self.is_dynamic & self.enabled
        velocities = {
            "linear_velocity": self.linear_velocity + at_origin,
            "angular_velocity": self.angular_velocity + rotate(self.rotation, spin),
        }
        return self._no_longer_commanded(super()._assign(write, velocities), write, velocities)

    def _no_longer_commanded(self, worlds: W, write: Write, given: Collection[str]) -> W:
        """A velocity that the user gives is not dropped when the body's controller falls idle."""
        scripted, channels = worlds._topology.layout.scripted, np.array([name in given for name in _VELOCITIES])
        if not (len(scripted) and channels.any()):
            return worlds
        written = self._reached(write)[..., scripted, None] & channels
        return replaced(worlds, {"controllers": {"commanded": worlds._data.controllers.commanded & ~written}})

    def _values(self, write: Write, properties: dict[str, Any]) -> dict[str, Any]:
        parts = {name: properties.pop(name, None) for name in LAYER_PARTS}
        values = super()._values(write, properties)
        for name, given in parts.items():
            if given is not None:
                bits = write.value(LAYER_PARTS[name].row, given).astype(np.int32)
                values["layers"] = LAYER_PARTS[name].into(values.get("layers", self.layers).astype(np.int32), bits)
        return values

    def _value(self, write: Write, row: Property, given: Any) -> Any:
        if row.name == "variant" and (variants := self._worlds._topology.variants):
            value, counts = write.value(row, given), self._fixed(variants.counts)
            write.forbid(
                (value < 0) | (value >= counts), "has no such `variant`. They count from 0, in the order given"
            )
            return value
        # An imported model may have massless links, and scaling all its masses must not trip over those.
        return write.value(row, given, (lambda mass: _stays_massless(mass, self.mass)) if row.name == "mass" else None)

    def _assign(self, write: Write, values: dict[str, Any]) -> W:
        given, variants = set(values), self._worlds._topology.variants
        if variants and "variant" in values:
            values |= self._masses_of(variants, values)
        if "mass" in values and "inertia" not in values:
            mass = jnp.where(write.applies, values["mass"], self.mass)
            values["inertia"] = self.inertia * expand(
                jnp.where(self.mass > 0, ratio(mass, self.mass), 1), mass.ndim + 2
            )
        if "position" in values:
            values["rounding"] = np.zeros(values["position"].shape, np.float32)
        if "type" in values:
            layout = self._worlds._topology.layout
            has_ground, has_mesh = (
                self._fixed(np.isin(np.arange(layout.bodies), layout.shape_body[np.isin(layout.shape_kind, kinds)]))
                for kinds in (GROUNDS, MESH)
            )
            ignored = self._read(locked(self._worlds)) | has_mesh | (has_ground & (values["type"] == DYNAMIC))
            values["type"] = jnp.where(ignored, self.type, values["type"])
        for name in _VELOCITIES:
            if "type" in values or name in values:
                static = values.get("type", self.type) == STATIC
                values[name] = jnp.where(static[..., None], 0, values.get(name, getattr(self, name)))
        worlds = self._no_longer_commanded(super()._assign(write, values), write, given)
        if variants and "variant" in values:
            worlds = replaced(worlds, shapes_of_variants(worlds, variants, self._reached(write)))
        return replaced(worlds, {"joint_state": wiring.released(worlds)}) if "enabled" in values else worlds

    def _masses_of(self, variants: Variants, values: dict[str, Any]) -> dict[str, Any]:
        """The chosen variant's mass properties, but for those that are among the `values` too."""
        row, found = self._fixed(variants.first_mass) + jnp.asarray(values["variant"], np.int32), {}
        for name, every in variants.masses.items():
            old = getattr(self, name)
            varies = expand(jnp.broadcast_to(self._fixed(variants.counts) > 1, row.shape), old.ndim)
            found[name] = jnp.where(varies, jnp.asarray(every, old.dtype)[row], old)
        if "mass" in values:
            found["inertia"] *= jnp.where(found["mass"] > 0, ratio(values["mass"], found["mass"]), 1)[..., None, None]
        return found | values


def _stays_massless(new: Any, old: Array) -> Any:
    if not is_traced(new) and is_traced(old):
        return (new == 0) & (old == 0) if (new >= 0).all() else np.zeros(new.shape, bool)
    return (new == 0) & (old == 0)


class Shapes(Selection[W]):
    """The view of shapes: their sizes, places on their bodies, and materials."""

    _group = "shapes"

    @property
    def radius(self) -> Array:
        """Of a sphere, a capsule or a cylinder."""
        return self.size[..., 0]

    @property
    def half_length(self) -> Array:
        """Of a capsule or a cylinder."""
        return self.size[..., 1]

    @property
    def half_extents(self) -> Array:
        """A box's name for `size`."""
        return self.size

    @property
    def heights(self) -> Array:
        """Of one heightfield, with a row for each Y and a column for each X."""
        return read_heights(self._worlds, self._heightfield(), self.size)

    @property
    def body(self) -> Array:
        """The number of its body."""
        return self._read(self._constant(self._worlds._topology.scenery.body))

    def _stored(self, name: str) -> Array:
        return of_all_shapes(self._worlds, name) if name in self._worlds._data.shapes else super()._stored(name)

    def _unused(self, name: str) -> np.ndarray:
        row, constants = PROPERTIES["shapes"][name], dict(self._worlds._topology.shape_constants)
        if name not in constants:
            return super()._unused(name)
        return np.array(constants[name], row.kind).reshape(-1, *row.shape)

    def _assign(self, write: Write, values: dict[str, Any]) -> W:
        written = {name: self._written(self._stored(name), value, write.applies) for name, value in values.items()}
        return replaced(self._worlds, to_all_shapes(self._worlds, written), write.refused)

    def set(self, *, where: Any = None, **properties: Any) -> W:
        """`radius`, `half_length` and `half_extents` write their part of `size`, and `heights` sets its third."""
        write, heights = self._begin(where), properties.pop("heights", None)
        if properties.get("color") is not None:
            properties["color"] = self._with_opacity(properties["color"])
        parts = {name: properties.pop(name) for name in SIZE_PARTS if properties.get(name) is not None}
        values = self._values(write, properties)
        for name, given in parts.items():
            row, place = SIZE_PARTS[name]
            values["size"] = jnp.asarray(values.get("size", self.size)).at[..., place].set(write.value(row, given))
        if "size" in values:
            size, suits = sized(self._fixed(self._worlds._topology.scenery.kind), values["size"])
            write.require(suits, values["size"], SIZE)
            values["size"] = size
        if heights is None:
            return self._assign(write, values)
        if self._worlds._topology.scenery.first_height[shape := self._heightfield()] < 0:
            raise ValueError(f"{self._owner(())} has heights that all worlds share. Build it with `writable=True`.")
        units, unit = checked_heights(self._worlds, shape, write, heights)
        values["size"] = jnp.asarray(values.get("size", self.size)).at[..., 2].set(unit)
        return replaced(self._assign(write, values), with_heights(self._worlds, shape, write, units))

    def _heightfield(self) -> int:
        if not is_one_item(self) or self._worlds._topology.scenery.kind[self._index] != HEIGHTFIELD:
            raise ValueError("Only a heightfield has `heights`. Choose one, as in `worlds.shapes['ground']`.")
        return int(self._index)

    def _with_opacity(self, given: Any) -> Any:
        """A colour of three numbers is opaque."""
        color = PROPERTIES["shapes"]["color"].as_array(self._owner(()), given)
        if color.shape[-1:] != (3,):
            return color
        return (jnp if is_traced(color) else np).concatenate([color, np.ones((*color.shape[:-1], 1), color.dtype)], -1)
