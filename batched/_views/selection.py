"""What the views of items share: choosing items, reading and writing them."""

from collections.abc import Iterator
from typing import Any, ClassVar, Generic, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import Property, Write, expand, is_traced, suggestion
from jointwise._model import Item, Texture, name_of, unknown
from jointwise._schema import GROUPS, PROPERTIES, SINGULAR, declared

from .batch import W, batch_of, replaced

NO_BODY = -1


_NEEDED = {"color": "a camera"} | dict.fromkeys(("texture", "texture_repeat", "sky"), "a camera and a texture")


class Selection(Generic[W]):
    """All the items of one kind, or some of them. Reads give arrays; writes return new `Worlds`."""

    _group: ClassVar[str]

    def __init__(self, worlds: W, index: Any = None, per_world: bool = False) -> None:
        self._worlds, self._index, self._per_world = worlds, index, per_world
        self._all_names: tuple[str, ...] = getattr(worlds._topology, self._group)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the selected items, in the order of the arrays."""
        if self._per_world:
            raise TypeError("This selection differs by world, so it has no fixed names.")
        return self._all_names if self._index is None else tuple(self._all_names[i] for i in np.ravel(self._index))

    def index(self, item: str | Item) -> int:
        """The item's number, as in the item axis of the arrays."""
        name, numbers = name_of(item, self._group), self._worlds._topology.numbers[self._group]
        if name not in numbers:
            raise unknown(name, self._group, numbers)
        return numbers[name]

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Self]:
        return (type(self)(self._worlds)[name] for name in self.names)

    def __contains__(self, item: object) -> bool:
        return (item.name if isinstance(item, Item) else item) in self.names

    def __getitem__(self, key: Any) -> Self:
        """By a name, handle or number; a list or slice of them; or an integer array with an entry for each world."""
        if self._index is not None:
            raise TypeError(f"These {self._group} are already chosen. Index `worlds.{self._group}` once.")
        if isinstance(key, slice):
            return type(self)(self._worlds, np.arange(len(self))[key])
        if isinstance(key, list | tuple):
            return type(self)(self._worlds, np.array([self._number(item) for item in key], int))
        if not isinstance(key, np.ndarray | jax.Array):
            return type(self)(self._worlds, np.array(self._number(key)), per_world=key == NO_BODY)
        batch = batch_of(self._worlds)
        if key.dtype.kind not in "iu" or key.shape not in ((), batch):
            raise ValueError(
                f"An array of {self._group} must hold integers and have shape {batch}, one for each world; got "
                f"{key.dtype} {key.shape}. To choose several in every world, give a list."
            )
        if not is_traced(key):
            key = np.asarray(key)
            for extreme in (key.min(), key.max()):
                self._number(int(extreme))
        return type(self)(self._worlds, key, per_world=True)

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        if hasattr(type(self), name):  # A reader raised AttributeError itself.
            return object.__getattribute__(self, name)
        if name not in PROPERTIES[self._group]:
            known = [word for word in dir(self) if not word.startswith("_")]
            raise AttributeError(f"`worlds.{self._group}` has no {name!r}. {suggestion(name, known)}")
        return self._read(self._stored(name))

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"Worlds are immutable. Use `worlds = worlds.{self._group}[...].set({name}=...)`.")
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *PROPERTIES[self._group]]

    def __repr__(self) -> str:
        return f"<{self._group}: {'one for each world' if self._per_world else ', '.join(self.names)}>"

    def set(self, *, where: Any = None, **properties: Any) -> W:
        """Write properties. A value has the selection's own shape, or that shape behind a world axis."""
        write = self._begin(where)
        return self._assign(write, self._values(write, properties))

    def _values(self, write: Write, properties: dict[str, Any]) -> dict[str, Any]:
        values = {}
        for name, given in properties.items():
            row = declared(self._group, self._owner(()), name)
            if row.role == "fixed":
                raise TypeError(f"`{name}` is fixed at build time. Set it in the scene.")
            if given is None:
                continue
            values[name] = self._value(write, row, given)
            if self._all_names and name not in self._worlds._data[self._group]:
                # The scene has no array for it. Writing back what was read is still fine.
                value = values.pop(name)
                differs = (value != self._fixed(self._unused(name)).astype(value.dtype)).reshape(*write.shape, -1)
                needed = _NEEDED.get(name, f"{self._group} that use it")
                write.forbid(differs.any(-1), f"cannot change its `{name}` in this scene. Build it with {needed}")
        return values

    def _value(self, write: Write, row: Property, given: Any) -> Any:
        if row.name not in ("texture", "sky"):
            return write.value(row, given)
        textures = self._worlds._topology.scenery.textures
        if isinstance(given, Texture):
            if given not in textures:
                raise ValueError(
                    f"{given} is not among these worlds' textures. Call `scene.add_texture` before `build`."
                )
            given = textures.index(given)
        value = write.value(row, given)
        reason = f"has no such `{row.name}`. The scene has {len(textures)} textures, which count from 0, and -1 is none"
        write.forbid((value < -1) | (value >= len(textures)), reason)
        return value

    def _assign(self, write: Write, values: dict[str, Any]) -> W:
        changed = {name: self._written(self._stored(name), value, write.applies) for name, value in values.items()}
        return replaced(self._worlds, {self._group: changed}, write.refused)

    def _number(self, item: Any) -> int:
        if type(item) is not int and not isinstance(item, np.integer):
            return self.index(item)
        if not NO_BODY <= item < len(self._all_names):
            raise ValueError(f"There is no {SINGULAR[self._group]} number {item}; there are {len(self._all_names)}.")
        return int(item)

    def _stored(self, name: str) -> Array:
        if name in (arrays := self._worlds._data.get(self._group, {})):
            return arrays[name]
        return self._constant(self._unused(name))

    def _unused(self, name: str) -> np.ndarray:
        """Every item's value of a property for which the scene has no array."""
        row = GROUPS[self._group].fields[name].row
        return np.broadcast_to(row.checked(name, row.default), (len(self._all_names), *row.shape))

    def _constant(self, values: Any) -> Array:
        """Values for every item, the same in each world."""
        values = jnp.asarray(values)
        return jnp.broadcast_to(values, (*batch_of(self._worlds), *values.shape))

    def _fixed(self, values: np.ndarray) -> Any:
        """The selected ones of values for every item. Under `jit` they are traced only if the selection is."""
        if self._per_world and is_traced(self._index):
            return self._read(self._constant(values))
        return np.asarray(values if self._index is None else values[self._index])

    def _owner(self, place: tuple[int, ...]) -> str:
        """Names what is at that place in a write's arrays, or the whole selection."""
        worlds = len(batch_of(self._worlds))
        if self._per_world or (len(self.names) != 1 and len(place) <= worlds):
            owner = f"`worlds.{self._group}`"
        else:
            owner = f"{SINGULAR[self._group].capitalize()} {self.names[place[-1] if len(place) > worlds else 0]!r}"
        return owner + (f" in world {', '.join(map(str, place[:worlds]))}" if any(place[:worlds]) else "")

    def _read(self, array: Array) -> Array:
        """The selected items of an array of all of them. `NO_BODY` reads as zeros."""
        if self._index is None:
            return array
        axis = len(batch_of(self._worlds))
        if not self._per_world:
            return array[(slice(None),) * axis + (self._index if self._index.ndim else int(self._index),)]
        index = expand(jnp.broadcast_to(self._index, batch_of(self._worlds)), array.ndim)
        zero = array.dtype.type(0).item()
        return jnp.take_along_axis(array, index, axis, "fill", zero, wrap_negative_indices=False).squeeze(axis)

    def _begin(self, where: Any) -> Write:
        items = () if self._per_world else (len(self._all_names),) if self._index is None else self._index.shape
        write = Write(batch_of(self._worlds), items, where, self._owner)
        if self._per_world:
            if is_traced(self._index):
                write.refuse((self._index < NO_BODY) | (self._index >= len(self._all_names)))
            write.where = write.where & (self._index != NO_BODY)
        elif self._index is not None and len(set(self._index.flat)) != self._index.size:
            raise ValueError(f"A write names a {SINGULAR[self._group]} twice: {', '.join(self.names)}.")
        return write

    def _chosen(self) -> Any:
        """For each of all the items, whether it is selected; behind a world axis if that differs by world."""
        items = np.arange(len(self._all_names))
        if self._per_world:
            return self._index[..., None] == items
        return np.isin(items, items if self._index is None else self._index)

    def _places(self) -> np.ndarray | None:
        """For each of all the items, its place in a selection of several."""
        if self._index is None or self._per_world or self._index.ndim == 0:
            return None
        places = np.zeros(len(self._all_names), int)
        places[self._index] = np.arange(len(self._index))
        return places

    def _reached(self, write: Write) -> Array:
        """For each of all the items, whether the write applies to it."""
        return self._written(
            jnp.zeros((*batch_of(self._worlds), len(self._all_names)), bool), write.applies, write.applies
        )

    def _written(self, array: Array, value: Any, applies: Any) -> Array:
        """`array`, of all items, with `value` in the selected ones where the write applies."""
        if np.size(applies) == 0:
            return array
        value, axis = jnp.asarray(value, array.dtype), len(batch_of(self._worlds))
        places = self._places()
        is_one = self._index is not None and places is None
        return _merged(array, value, applies, self._chosen(), places, axis, is_one)


@jax.jit(static_argnames=("axis", "is_one"), inline=True)
def _merged(
    array: Array, value: Array, applies: Array, chosen: Array, places: Array | None, axis: int, is_one: bool
) -> Array:
    """Outside `jit`, XLA then compiles once, and not for each operation."""

    def spread(selected: Array) -> Array:
        """As an array that broadcasts against all items."""
        if places is not None:
            return jnp.take(selected, places, axis)
        return jnp.expand_dims(selected, axis) if is_one else selected

    return jnp.where(expand(spread(applies) & chosen, array.ndim), spread(value), array)


def selected(view: Selection) -> Any:
    return view._chosen()


def is_one_item(view: Selection) -> bool:
    """And the same one in every world."""
    return not view._per_world and not np.ndim(view._index)
