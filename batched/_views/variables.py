"""The view of a scene's variables."""

from collections.abc import Iterator, Mapping
from typing import Any, Generic

import numpy as np
from jax import Array

from jointwise._checks import suggestion
from jointwise._model import UnknownNameError, as_property

from .batch import W, batch_of


class Variables(Mapping[str, Array], Generic[W]):
    """The user's own arrays, by name. The physics ignores them, and `reset` restores them."""

    def __init__(self, worlds: W) -> None:
        self._worlds, self._stored = worlds, worlds._data.get("variables", {})

    def __getitem__(self, name: str) -> Array:
        if name not in self._stored:
            raise UnknownNameError(
                f"There is no variable {name!r}. {suggestion(name, self._stored)} `Scene.add_variable` adds one."
            )
        return self._stored[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def set(self, *, where: Any = None, **values: Any) -> W:
        """Write variables by name. A value has the variable's own shape, or that shape behind a world axis."""
        worlds = self._worlds
        write, own = worlds._begin(where), {name: self[name] for name in values}
        rows = {name: as_property(name, np.zeros(x.shape[len(batch_of(worlds)) :], x.dtype)) for name, x in own.items()}
        written = {name: write.value(rows[name], values[name]).astype(old.dtype) for name, old in own.items()}
        return worlds._replace_where(write, {"variables": written}) if own else worlds
