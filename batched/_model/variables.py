"""A scene's variables: arrays of the user's own, which each world carries along."""

from typing import Any

import jax
import numpy as np

from jointwise._checks import FINITE, WHOLE, Property, Rule

# An "int" and a "float" have the precision of the worlds' own.
VARIABLE_KINDS = ("bool", "int", "float", "int8", "int16", "uint8", "uint16", "uint32", "float16")


def as_property(name: str, value: np.ndarray) -> Property:
    return Property(name, value, "", "", _whole(value.dtype) if value.dtype.kind in "iu" else FINITE, role="state")


def _whole(dtype: np.dtype) -> Rule:
    if dtype.kind == "i" and dtype.itemsize >= 4:
        return WHOLE
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return Rule(
        f"a whole number from {least} to {most:,}", lambda x: (x >= float(least)) & (x <= float(most)) & (x % 1 == 0)
    )


def checked(name: Any, given: Any, taken: Any) -> np.ndarray:
    if not isinstance(name, str) or name in ("", "where"):
        raise ValueError(f"A variable's name must be a string other than '' and 'where', not {name!r}.")
    if name in taken:
        raise ValueError(f"There is already a variable named {name!r}. Choose another name.")
    if jax.dtypes.issubdtype(getattr(given, "dtype", float), jax.dtypes.prng_key):
        raise TypeError(f"The variable {name!r} cannot hold a typed key. Give `jax.random.key_data(key)`.")
    value = Property(name, 0.0, "", "").as_array("A variable", given)
    usual = {"b": "bool", "i": "int", "u": "uint32"}.get(value.dtype.kind, "float")
    return as_kind(name, value, value.dtype.name if value.dtype.name in VARIABLE_KINDS else usual)


def as_kind(name: str, value: Any, kind: str) -> np.ndarray:
    return as_property(name, np.zeros(value.shape, kind)).checked("A variable", value).astype(kind)
