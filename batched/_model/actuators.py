"""A scene's actuators, and what each is connected to."""

from collections.abc import Callable
from typing import Any, Self

from jointwise._checks import POSITIVE, Property

from .items import Item, name_of

_NAMES = {"joint": "joints", "tendon": "tendons", "site": "sites", "reference_site": "sites", "body": "bodies"}
_VALUES = {
    "wrench": Property("wrench", (0.0,) * 6, "", ""),
    "rod_length": Property("rod_length", 1.0, "m", "", POSITIVE),
    "in_parent": Property("in_parent", False, "", ""),
}
_WAYS = "joint, tendon, body, joint wrench, joint wrench in_parent, site wrench, site reference_site wrench"
_TRANSMISSIONS = [way.split() for way in f"{_WAYS}, site reference_site rod_length".split(", ")]


class Actuator(Item):
    """A force, a servo or a muscle. `Scene.add_actuator` makes one."""

    _group = "actuators"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._transmission: dict[str, Any] = {}

    @property
    def joint(self) -> str | None:
        """The name of the joint that it drives, or None."""
        return self._transmission.get("joint")

    @property
    def tendon(self) -> str | None:
        """The name of the tendon that it drives, or None."""
        return self._transmission.get("tendon")

    @property
    def transmission(self) -> dict[str, Any]:
        """What it is connected to, as the keywords of `Scene.add_actuator`."""
        return dict(self._transmission)

    def set(self, **properties: Any) -> Self:
        """Change properties in place. A new transmission replaces all of the old one."""
        given = {key: value for key in (*_NAMES, *_VALUES) if (value := properties.pop(key, None)) is not None}
        if given.keys() >= {"joint", "tendon"}:
            raise ValueError(f"{self} got both a `joint` and a `tendon`. Give one or the other.")
        if given and list(given) not in _TRANSMISSIONS:
            ways = "; ".join(", ".join(way) for way in _TRANSMISSIONS)
            raise ValueError(f"{self} cannot be connected by {', '.join(given)}. Give one of these sets: {ways}.")
        for key, value in given.items():
            given[key] = (
                name_of(value, _NAMES[key]) if key in _NAMES else _VALUES[key].checked(str(self), value).tolist()
            )
        super().set(**properties)
        self._transmission = given or self._transmission
        return self

    def _named(self) -> list[tuple[str, str]]:
        return [(group, self._transmission[key]) for key, group in _NAMES.items() if key in self._transmission]

    def _rename(self, renamed: Callable[[str, str], str]) -> None:
        own = self._transmission
        own |= {key: renamed(group, own[key]) for key, group in _NAMES.items() if key in own}
