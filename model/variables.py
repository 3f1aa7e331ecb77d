"""A scene's variables: arrays of the user's own, which each world carries along."""

from typing import Any

import numpy as np

from jointwise._checks import FINITE, WHOLE, Property


def as_property(name: str, value: np.ndarray) -> Property:
    return Property(name, value, "", "", WHOLE if value.dtype.kind == "i" else FINITE, role="state")


def checked(name: Any, given: Any, taken: Any) -> np.ndarray:
    if not isinstance(name, str) or name in ("", "where"):
        raise ValueError(f"A variable's name must be a string other than '' and 'where', not {name!r}.")
    if name in taken:
        raise ValueError(f"There is already a variable named {name!r}. Choose another name.")
    value = Property(name, 0.0, "", "").as_array("A variable", given)
    like = np.zeros(value.shape, {"b": bool, "i": int, "u": int}.get(value.dtype.kind, float))
    return as_property(name, like).checked("A variable", value)
