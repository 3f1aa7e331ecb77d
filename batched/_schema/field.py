"""How an array of a world is declared, and the immutable groups that hold such arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, overload

import jax
import numpy as np
from jax import Array

from jointwise._checks import FINITE, Property, Rule

PARAMETER = "parameter"  # Only the user changes it, and `reset` can keep it.
STATE = "state"  # What a world goes on from.
WARM_START = "warm start"  # The last step's solution, which is only a first guess for the next.
READING = "reading"  # A result of the last step.
FIXED = "fixed"  # At build time, so worlds have no array for it.
ZERO, ONES, IDENTITY = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0), (1.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Field:
    """Read from a group, it is the array. Its default gives its shape and its type."""

    row: Property
    is_property: bool  # Users read and write it by its name.
    key: str = ""  # Its name in saved files and in pytree paths, where that is not its own.
    optional: bool = False  # A scene that does not use it has no array for it.
    since: int = 1  # The first version of saved worlds that has it. Older files get the scene's own value.
    hint: str = ""  # How kernels use it, as one of the hints that a `fuse.Kernel` takes.

    @overload
    def __get__(self, group: None, kind: type) -> Self: ...
    @overload
    def __get__(self, group: "Group", kind: type) -> Array: ...
    def __get__(self, group: Any, kind: type) -> Any:
        if group is None:
            return self
        raise AttributeError(f"These {kind.__name__} have no array for that field.")  # One that is there comes first.


def declare(
    role: str,
    default: Any,
    unit: str,
    description: str,
    rule: Rule = FINITE,
    *,
    optional: bool = False,
    since: int = 1,
    **shown: Any,
) -> Field:
    """A property. A `section`, under which `describe` shows it, holds for those that follow too."""
    return Field(Property("", default, unit, description, rule, role=role, **shown), True, "", optional, since)


def internal(
    role: str,
    default: Any,
    unit: str,
    description: str,
    *,
    key: str = "",
    optional: bool = False,
    since: int = 1,
    hint: str = "",
) -> Field:
    """An array that the engine keeps, and that users can at most read."""
    return Field(Property("", default, unit, description, role=role), False, key, optional, since, hint)


class Record(Mapping[str, Any]):
    """An immutable pytree of named parts, which are also its attributes. A part that a scene lacks is absent."""

    saved_keys: ClassVar[dict[str, str]]  # By name, in the order of the leaves.

    def __init__(self, **parts: Any) -> None:
        self.__dict__.update((name, parts.pop(name)) for name in self.saved_keys if name in parts)
        if parts:
            raise TypeError(f"{type(self).__name__} has no field {next(iter(parts))!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable. Use `|`.")

    def __getitem__(self, name: str) -> Any:
        return self.__dict__[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__dict__)

    def __len__(self) -> int:
        return len(self.__dict__)

    def __or__(self, changes: Mapping[str, Any]) -> Self:
        return type(self)(**{**self.__dict__, **changes})

    @classmethod
    def _register(cls, keys: dict[str, str]) -> None:
        def flatten(record: Record) -> tuple[Any, tuple[str, ...]]:
            return record.__dict__.values(), tuple(record.__dict__)

        def flatten_with_keys(record: Record) -> tuple[Any, tuple[str, ...]]:
            return [(jax.tree_util.DictKey(keys[name]), part) for name, part in record.items()], tuple(record)

        def unflatten(names: tuple[str, ...], parts: Any) -> Record:
            record = object.__new__(cls)
            record.__dict__.update(zip(names, parts, strict=True))
            return record

        cls.saved_keys = dict(sorted(keys.items(), key=lambda pair: pair[1]))
        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


class Group(Record):
    """The arrays of one kind of item. Inside a kernel, one row of them."""

    fields: ClassVar[dict[str, Field]]

    def __init_subclass__(cls) -> None:
        cls.fields, section = {}, ""
        for name, field in vars(cls).items():
            if isinstance(field, Field):
                section = field.row.section or section
                cls.fields[name] = replace(field, row=replace(field.row, name=name, section=section))
        cls._register({name: field.key or name for name, field in cls.fields.items() if field.row.role != FIXED})

    @classmethod
    def properties(cls) -> dict[str, Property]:
        return {name: field.row for name, field in cls.fields.items() if field.is_property}

    @classmethod
    def allocate(cls, *items: int, **given: Any) -> Self:
        """NumPy arrays with `items` as their first axes. Those that are not given hold their defaults."""
        rows = {name: cls.fields[name].row for name in cls.saved_keys}
        defaults: dict[str, np.ndarray] = {
            name: np.full((*items, *row.shape), _stored_default(row), row.kind)
            for name, row in rows.items()
            if not cls.fields[name].optional
        }
        return cls(**defaults | {name: np.array(value, rows[name].kind) for name, value in given.items()})

    def with_role(self, *roles: str) -> dict[str, Any]:
        return {name: array for name, array in self.items() if self.fields[name].row.role in roles}

    def forgotten(self) -> dict[str, Any]:
        """The warm starts and the readings, each as one item has it before its first step."""
        return {name: _stored_default(self.fields[name].row) for name in self.with_role(WARM_START, READING)}


def _stored_default(row: Property) -> np.ndarray:
    return row.checked(row.name, row.default)
