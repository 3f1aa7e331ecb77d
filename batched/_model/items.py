"""The named things in a scene. Each is its own handle."""

from collections.abc import Container, Iterator, Mapping
from functools import cache
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from jointwise._checks import suggestion
from jointwise._schema import DRIVERS, PROPERTIES, SINGULAR, declared


@cache
def default_values(group: str) -> dict[str, np.ndarray]:
    return {name: row.checked(group, row.default) for name, row in PROPERTIES[group].items()}


class Item:
    """Its properties read as attributes, and are changed with `set`."""

    _group: ClassVar[str]

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._values = dict(default_values(self._group))

    @property
    def name(self) -> str:
        """It is unique among the scene's items of its kind."""
        return self._name  # type: ignore[return-value]

    def set(self, **properties: Any) -> Self:
        """Change properties in place. None leaves one as it is. If any value is refused, none is taken."""
        self._values.update(self._checked(properties))
        return self

    def _checked(self, properties: dict[str, Any]) -> dict[str, np.ndarray]:
        rows = {name: declared(self._group, str(self), name) for name in properties}
        return {name: rows[name].checked(str(self), value) for name, value in properties.items() if value is not None}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in PROPERTIES[self._group]:
            raise AttributeError(f"{self} has no property {name!r}. {suggestion(name, PROPERTIES[self._group])}")
        return PROPERTIES[self._group][name].shown(self._values[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            self.set(**{name: value})

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *PROPERTIES[self._group]]

    def __repr__(self) -> str:
        return type(self).__name__ if self._name is None else f"{type(self).__name__} {self._name!r}"


def name_of(reference: Any, group: str) -> str:
    """The name behind a name or a handle."""
    if isinstance(reference, str):
        return reference
    if (
        isinstance(reference, Item)
        and reference._name is not None
        and reference._group in (group, "bodies" if group in DRIVERS else group)
    ):
        return reference.name
    raise TypeError(f"A {SINGULAR[group]} is given by its name or its handle, not by {reference!r}.")


def unknown(name: str, group: str, known: Any) -> ValueError:
    return UnknownNameError(f"There is no {SINGULAR[group]} named {name!r}. {suggestion(name, known)}")


def number_of(name: str, numbers: Mapping[str, int], group: str, user: object) -> int:
    if name not in numbers:
        raise UnknownNameError(f"{user}: {unknown(name, group, numbers)}")
    return numbers[name]


class UnknownNameError(ValueError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


Kind = TypeVar("Kind", bound=Item)


class Items(Generic[Kind]):
    """A scene's items of one kind, in the order in which they were added."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._items: dict[str, Kind] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._items)

    def index(self, item: str | Kind) -> int:
        return self.names.index(self[item].name)

    def __getitem__(self, item: str | Kind) -> Kind:
        name = name_of(item, self._group)
        if name not in self._items:
            raise unknown(name, self._group, self._items)
        return self._items[name]

    def __contains__(self, item: object) -> bool:
        return (item.name if isinstance(item, Item) else item) in self._items

    def __iter__(self) -> Iterator[Kind]:
        return iter(self._items.values())

    def __len__(self) -> int:
        return len(self._items)

    def _require_unused(self, name: Any) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"A {SINGULAR[self._group]}'s name must be a string that is not empty, not {name!r}.")
        if name in self._items:
            fix = "A body can have only one" if self._group in DRIVERS else "Choose another name"
            raise ValueError(f"There is already a {SINGULAR[self._group]} named {name!r}. {fix}.")

    def _add(self, item: Kind) -> Kind:
        self._require_unused(item._name)
        self._items[item.name] = item
        return item


def unused_name(items: Items, stem: str, reserved: Container[str] = ()) -> str:
    name, number = stem, 1
    while name in items or name in reserved:
        name = f"{stem}_{(number := number + 1)}"
    return name
