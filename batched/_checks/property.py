"""One declared property: its default, what it allows, and how a given value becomes an array."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .errors import suggestion


class Rule(NamedTuple):
    allowed: str
    holds: Callable[[Any], Any]  # On NumPy or JAX arrays; may reduce the property's own axes.
    bounds: tuple[float, float] = (-np.inf, np.inf)


def _is_unit(quaternion: Any) -> Any:
    return abs((quaternion * quaternion).sum(-1, keepdims=True) - 1) < 0.02


def _is_inertia(matrix: Any) -> Any:
    """Symmetric, and with no negative principal moment, to rounding."""
    trace = (matrix[..., 0, 0] + matrix[..., 1, 1] + matrix[..., 2, 2])[..., None, None]
    unit = matrix / (abs(trace) + (trace == 0))
    (a, b, c), (_, d, e), (_, _, f) = ([unit[..., i, j] for j in range(3)] for i in range(3))
    minors = a * d + a * f + d * f - b * b - c * c - e * e
    determinant = a * (d * f - e * e) - b * (b * f - e * c) + c * (b * e - d * c)
    positive = ((minors > -1e-6) & (determinant > -1e-7))[..., None, None]
    return positive & (trace >= 0) & (abs(unit - unit.swapaxes(-1, -2)) < 1e-4)


def _in_order(limits: Any) -> Any:
    return limits[..., :1] <= limits[..., 1:]


def _are_gears(ratios: Any) -> Any:
    return (ratios > 0) & (ratios < np.inf) & (ratios[..., 1:] <= ratios[..., :-1]).all(-1, keepdims=True)


def _whole(least: int, most: int) -> Rule:
    allowed = f"a whole number from {least} to {most:,}"
    return Rule(allowed, lambda x: (x >= least) & (x <= most) & (x % 1 == 0), (least, most))


ANY_NUMBER = Rule("a number", lambda x: (x == x) | (x != x))
FINITE = Rule("finite", lambda x: abs(x) < np.inf)
POSITIVE = Rule("finite and above 0", lambda x: (x > 0) & (x < np.inf), (0, np.inf))
NEGATIVE = Rule("finite and below 0", lambda x: (x < 0) & (x > -np.inf), (-np.inf, 0))
NOT_NEGATIVE = Rule("finite and at least 0", lambda x: (x >= 0) & (x < np.inf), (0, np.inf))
THRESHOLD = Rule("at least 0, or infinite", lambda x: x >= 0, (0, np.inf))
FRACTION = Rule("from 0 to 1", lambda x: (x >= 0) & (x <= 1), (0, 1))
HALF_ANGLE = Rule("from 0 to π", lambda x: (x >= 0) & (x <= np.pi + 1e-6), (0, np.pi))
QUARTER_TURN = Rule("from 0 to π/2", lambda x: (x >= 0) & (x <= np.pi / 2 + 1e-6), (0, np.pi / 2))
NIBBLE, BYTE, POINTS = _whole(0, 15), _whole(0, 255), _whole(2, 10_000)
BITS = Rule("a whole number from 0 to 2³² - 1", lambda x: (x >= 0) & (x < 2**32) & (x % 1 == 0), (0, 2**32 - 1))
WHOLE = Rule("a whole number", lambda x: (abs(x) < 2.0**31) & (x % 1 == 0))
DIRECTION = Rule("finite and not zero", lambda x: (abs(x) < np.inf) & (abs(x).max(-1, keepdims=True) > 0))
UNIT = Rule("a unit quaternion (w, x, y, z)", _is_unit)
INERTIA = Rule("symmetric, with no negative principal moment", _is_inertia)
LIMITS = Rule("finite, with lower <= upper", lambda x: _in_order(x) & (abs(x) < np.inf))
LENGTHS = Rule("finite, with 0 <= lower <= upper", lambda x: _in_order(x) & (x >= 0) & (x < np.inf), (0, np.inf))
GEARS = Rule("finite, above 0, and each at most the one before", _are_gears, (0, np.inf))
RANGE = Rule(
    "(lower, upper) with lower <= upper", lambda x: _in_order(x) & (x[..., :1] < np.inf) & (x[..., 1:] > -np.inf)
)
EULER_LIMITS = Rule(
    "lower <= upper, within ±π about X and Z and inside ±π/2 about Y",
    lambda x: _in_order(x) & (abs(x) < np.array([[np.pi + 1e-6], [np.pi / 2], [np.pi + 1e-6]], np.float32)),
)


@dataclass(frozen=True)
class Property:
    name: str
    default: Any
    unit: str
    description: str
    rule: Rule = FINITE
    choices: tuple[str, ...] = ()  # Stored as their positions here.
    role: str = "parameter"  # `_schema` says what each role means.
    section: str = ""  # Its group in `describe`.
    label: str = ""  # By default, from its name.

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.default)

    @property
    def kind(self) -> type:
        return int if self.choices else {"b": bool, "i": int, "u": int, "f": float}[np.asarray(self.default).dtype.kind]

    @property
    def allowed(self) -> str:
        if self.choices:
            return "one of " + ", ".join(map(repr, self.choices))
        return "true or false" if self.kind is bool else self.rule.allowed

    def as_array(self, owner: str, value: Any) -> Any:
        """A NumPy copy of a concrete value, or a JAX array if any of it is traced. Its shape is not checked yet."""
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
            array: Any = jnp.asarray(value)
        else:
            try:
                array = np.array(value)
            except ValueError:
                array = np.array(None)
        if self.choices and array.dtype.kind == "U":
            for word in array.flat:
                if word not in self.choices:
                    raise ValueError(
                        f"{owner}: `{self.name}` cannot be {str(word)!r}. {suggestion(word, self.choices)}"
                    )
            return np.vectorize(self.choices.index, otypes=[int])(array)
        if (not jnp.issubdtype(array.dtype, jnp.number) and array.dtype != bool) or array.dtype.kind == "c":
            wanted = self.allowed if self.choices or self.kind is bool else "a number or an array of numbers"
            raise TypeError(f"{owner}: `{self.name}` must be {wanted}, not {value!r}.")
        if self.rule is INERTIA and array.shape[-2:] != (3, 3) and array.shape[-1:] in ((), (3,)):
            return array[..., None] * np.eye(3, dtype=np.float32)
        return array

    def valid(self, array: Any) -> Any:
        """For each value in an array of them, whether it is allowed."""
        if self.choices:
            holds = (array >= 0) & (array < len(self.choices)) & (array % 1 == 0)
        elif self.kind is bool:
            holds = (array == 0) | (array == 1)
        else:
            with np.errstate(all="ignore"):
                holds = self.rule.holds(array)
        return holds.all(tuple(range(array.ndim - len(self.shape), array.ndim)))

    def refusal(self, owner: str, value: np.ndarray) -> ValueError:
        shown = np.array2string(value, separator=", ", threshold=20, formatter={"float_kind": "{:g}".format}).replace(
            "\n", ""
        )
        return ValueError(f"{owner}: `{self.name}` must be {self.allowed}, not {shown}.")

    def checked(self, owner: str, value: Any) -> Any:
        """One concrete value, as a scene stores it."""
        array = self.as_array(owner, value)
        if not isinstance(array, np.ndarray):
            raise TypeError(
                f"{owner}: `{self.name}` is traced. Build the scene outside `jit`, then `set` it on the worlds."
            )
        if array.shape != self.shape and not (array.shape == () and self.name.startswith(("linear_", "angular_"))):
            raise ValueError(f"{owner}: `{self.name}` must have shape {self.shape}, not {array.shape}.")
        array = np.broadcast_to(array, self.shape)
        if not self.valid(array):
            raise self.refusal(owner, array)
        array = array.astype(self.kind)
        # A stored quaternion keeps its bits when it is given again.
        return array / length if self.rule is UNIT and abs((length := np.linalg.norm(array)) - 1) > 1e-14 else array

    def shown(self, stored: np.ndarray) -> Any:
        """A stored value as a scene's user reads it."""
        if self.choices:
            return tuple(self.choices[i] for i in stored) if stored.ndim else self.choices[stored]
        return stored.copy() if stored.ndim else stored.item()


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be a Python int, not {value!r}.")
    if not least <= int(value) <= most:
        raise ValueError(f"`{name}` must be from {least} to {most:,}, not {value}.")
    return int(value)
