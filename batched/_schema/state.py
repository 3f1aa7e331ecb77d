"""All of one world's arrays, by group."""

from typing import Any

from jax import Array

from jointwise._checks import Property, suggestion

from .bodies import BodyArrays, PairArrays, ShapeArrays, SiteArrays, TerrainArrays
from .cameras import CameraArrays, LightArrays
from .drivers import CarArrays, CharacterArrays, ControllerArrays
from .field import STATE, Field, Group, Record
from .joints import ActuatorArrays, JointArrays, JointState, TendonArrays
from .world import ContactArrays, WorldArrays

Changes = dict[str, dict[str, Any]]  # New arrays, by group and name.


class State(Record):
    """From `tendons` on, a scene lacks the groups that it has no items in, so no call has to pass them."""

    world: WorldArrays
    bodies: BodyArrays
    shapes: ShapeArrays
    joints: JointArrays
    joint_state: JointState
    actuators: ActuatorArrays
    contacts: ContactArrays
    tendons: TendonArrays
    sites: SiteArrays
    pairs: PairArrays
    visuals: ShapeArrays  # The shapes that are only for show. They stand apart, so that no step reads them.
    terrain: TerrainArrays
    cameras: CameraArrays
    lights: LightArrays
    controllers: ControllerArrays
    characters: CharacterArrays
    cars: CarArrays
    variables: dict[str, Array]  # The user's own.

    def replace(self, changes: Changes) -> "State":
        return self | {group: self[group] | arrays for group, arrays in changes.items() if group in self}

    def with_role(self, *roles: str) -> Changes:
        """Variables count as state."""
        found = {group: arrays.with_role(*roles) for group, arrays in self.items() if isinstance(arrays, Group)}
        return found | ({"variables": self.variables} if STATE in roles and "variables" in self else {})

    def forgotten(self) -> Changes:
        return {group: arrays.forgotten() for group, arrays in self.items() if isinstance(arrays, Group)}


_SAVED_AS = {"joint_state": "links", "controllers": "kinematic-controller"}
State._register({group: _SAVED_AS.get(group, group) for group in State.__annotations__})

GROUPS: dict[str, type[Group]] = {group: kind for group, kind in State.__annotations__.items() if group != "variables"}
PROPERTIES = {group: rows for group, kind in GROUPS.items() if group != "visuals" and (rows := kind.properties())}
PROPERTIES["sensors"] = {}  # They have options, which are fixed, and no arrays.
SINGULAR = {group: "body" if group == "bodies" else group.removesuffix("s") for group in PROPERTIES}
_ALSO_WRITTEN = {  # Their items and views handle these themselves.
    "bodies": ("static_layers", "moving_layers"),
    "shapes": ("radius", "half_length", "half_extents", "heights"),
    "joints": ("body_a", "body_b", "anchor", "frame_rotation", "axis", "secondary_axis"),
}
DRIVERS = ("controllers", "characters", "cars")  # Each has its body's name.


_FIELDS = {
    (State.saved_keys[group], key): kind.fields[name]
    for group, kind in GROUPS.items()
    for name, key in kind.saved_keys.items()
}


def field_at(path: tuple[Any, ...]) -> Field | None:
    """For a path into a kernel's arguments."""
    return _FIELDS.get(tuple(getattr(part, "key", "") for part in path[1:]))  # type: ignore[arg-type]


def move_hints(path: tuple[Any, ...]) -> dict[str, Any]:
    """For a `Kernel`."""
    field = field_at(path)
    return {field.hint: True} if field and field.hint else {}


def declared(group: str, owner: str, name: str) -> Property:
    if name not in PROPERTIES[group]:
        known = [*PROPERTIES[group], *_ALSO_WRITTEN.get(group, ())]
        raise TypeError(f"{owner} has no property {name!r} to set. {suggestion(name, known)}")
    return PROPERTIES[group][name]
