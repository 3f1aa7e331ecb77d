"""The classes of `jointwise.paths`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import ANY_NUMBER, FINITE, NOT_NEGATIVE, POSITIVE, Property, Rule, is_traced

from . import clock, formulas


class _Arguments:
    """Checks a path's arguments. Concrete ones stay in float64, so that a derived duration is exact."""

    def __init__(self, path: "Path") -> None:
        self._owner = type(path).__name__
        self.valid: Any = np.True_
        self.xp: Any = np  # JAX's version, once any argument is traced.

    def number(self, name: str, value: Any, rule: Rule = FINITE, shape: tuple[int, ...] = ()) -> Any:
        row = Property(name, np.zeros(shape), "", "", rule)
        array = row.as_array(self._owner, value)
        if array.shape[array.ndim - len(shape) :] != shape:
            raise ValueError(f"{self._owner}: `{name}` must have shape {shape}, or end in it; not {array.shape}.")
        valid = row.valid(array)
        if is_traced(array):
            self.valid, self.xp = self.valid & valid, jnp
        elif not valid.all():
            raise row.refusal(self._owner, array[~valid][0])
        return array.astype(float)

    def point(self, name: str, value: Any) -> Any:
        return self.number(name, value, shape=(3,))

    def duration(self, given: Any, above: Any, below: Any) -> Any:
        """The one given, or else `above / below`, which is infinite unless both are positive."""
        if given is not None:
            return self.number("duration", given, ANY_NUMBER)
        ends = (above > 0) & (below > 0)
        return self.xp.where(ends, above / self.xp.where(ends, below, 1), np.inf)


class Path:
    """The base of the paths. Sampling is never clamped: outside its duration, a path's formula goes on."""

    _family: ClassVar[Callable[..., Array]]
    _function: Callable[[Array], Any] | None = None

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    @property
    def duration(self) -> Any:
        """In seconds."""
        return self._duration[..., 0]

    def position(self, t: Any) -> Array:
        """Times broadcast against the parameters' leading axes, and the result has one more, of 3."""
        return _sample(self, jnp.asarray(t, float), 0)

    def velocity(self, t: Any) -> Array:
        """At these times."""
        return _sample(self, jnp.asarray(t, float), 1)

    def acceleration(self, t: Any) -> Array:
        """At these times."""
        return _sample(self, jnp.asarray(t, float), 2)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(duration={self.duration})"

    def _pack(self, given: _Arguments, duration: Any, vectors: list[Any], numbers: list[Any]) -> None:
        xp = given.xp
        parts = [*vectors, *(xp.asarray(number)[..., None] for number in numbers)]
        shapes = [part.shape[:-1] for part in parts] + [np.shape(duration)]
        try:
            leading = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(f"{type(self).__name__}: the arguments' leading axes {shapes} do not match.") from None
        packed = xp.concatenate([xp.broadcast_to(part, (*leading, part.shape[-1])) for part in parts], -1)
        packed = xp.where(given.valid[..., None], packed, np.nan)
        self._parameters = packed.astype(jax.dtypes.canonicalize_dtype(float))
        self._duration = clock.split(xp.broadcast_to(duration, leading))

    def _flatten(self) -> tuple[tuple[Any, Any], Any]:
        return (self._parameters, self._duration), self._function

    @classmethod
    def _unflatten(cls, function: Any, arrays: Any) -> Self:
        path = object.__new__(cls)
        path._function, (path._parameters, path._duration) = function, arrays
        return path


@jax.jit(static_argnums=2)
def _sample(path: Path, t: Array, order: int) -> Array:
    if order:
        return jax.jvp(lambda t: _sample(path, t, order - 1), (t,), (jnp.ones_like(t),))[1]
    formula = partial(formulas.parametric, path._function) if path._function else type(path)._family
    return formula(path._parameters, path.duration, t + jnp.zeros(path.duration.shape, t.dtype))


class Linear(Path):
    """A straight line, at a constant speed."""

    _family = formulas.quadratic

    def __init__(self, start: Any, end: Any, duration: Any) -> None:
        given = _Arguments(self)
        start, end = given.point("start", start), given.point("end", end)
        self._pack(given, given.number("duration", duration, POSITIVE), [start, end - start, np.zeros(3)], [1.0])


class Parabolic(Path):
    """By default it lasts until it is back at the level of its start, or for ever if it never is."""

    _family = formulas.quadratic

    def __init__(self, start: Any, velocity: Any, acceleration: Any, duration: Any = None) -> None:
        given = _Arguments(self)
        start = given.point("start", start)
        v = given.point("velocity", velocity)
        a = given.point("acceleration", acceleration)
        self._pack(given, given.duration(duration, -2 * (v * a).sum(-1), (a * a).sum(-1)), [start, v, a], [0.0])


class Ballistic(Parabolic):
    """A `Parabolic` path whose acceleration is, by default, that of gravity."""

    def __init__(self, start: Any, velocity: Any, acceleration: Any = (0, 0, -9.81), duration: Any = None) -> None:
        super().__init__(start, velocity, acceleration, duration)


class Elliptical(Path):
    """Level, and counter-clockwise from above for a positive `angular_speed`. By default it lasts one turn."""

    _family = formulas.ellipse

    def __init__(
        self, center: Any, radius_x: Any, radius_y: Any, angular_speed: Any, phase: Any = 0, duration: Any = None
    ) -> None:
        self._turn(center, [("radius_x", radius_x), ("radius_y", radius_y)], angular_speed, phase, duration)

    def _turn(self, center: Any, radii: list[tuple[str, Any]], speed: Any, phase: Any, duration: Any) -> None:
        given = _Arguments(self)
        numbers = [given.number(*named) for named in (*radii, ("angular_speed", speed), ("phase", phase))]
        center = given.point("center", center)
        self._pack(given, given.duration(duration, math.tau, abs(numbers[2])), [center], numbers)


class Circular(Elliptical):
    """An `Elliptical` path with one radius."""

    def __init__(self, center: Any, radius: Any, angular_speed: Any, phase: Any = 0, duration: Any = None) -> None:
        self._turn(center, [("radius", radius)] * 2, angular_speed, phase, duration)


class Bezier(Path):
    """A cubic, which advances evenly in its parameter and not in its length."""

    _family = formulas.bezier

    def __init__(self, p0: Any, p1: Any, p2: Any, p3: Any, duration: Any) -> None:
        given = _Arguments(self)
        points = [given.point(f"p{i}", point) for i, point in enumerate((p0, p1, p2, p3))]
        self._pack(given, given.number("duration", duration, POSITIVE), points, [])


class CatmullRom(Path):
    """Through every one of `points`. An `alpha` of 0 is uniform, 0.5 centripetal and 1 chordal."""

    _family = formulas.spline

    def __init__(self, points: Any, duration: Any, alpha: Any = 0.5) -> None:
        given = _Arguments(self)
        shape = Property("points", 0.0, "", "").as_array("CatmullRom", points).shape
        if len(shape) < 2 or shape[-2] < 2:
            raise ValueError(f"CatmullRom: `points` must be two or more points, with shape (n, 3), not {shape}.")
        points, alpha = given.number("points", points, shape=(shape[-2], 3)), given.number("alpha", alpha, NOT_NEGATIVE)
        duration = given.number("duration", duration, POSITIVE)
        points = given.xp.broadcast_to(points, (*np.broadcast_shapes(shape[:-2], alpha.shape), *shape[-2:]))
        self._pack(given, duration, [formulas.spline_parameters(given.xp, points, alpha)], [])


class DampedSpring(Path):
    """Released from rest at `start`; `frequency` is in Hz. By default it lasts four of its slowest time constants."""

    _family = formulas.spring

    def __init__(self, start: Any, end: Any, frequency: Any, damping_ratio: Any, duration: Any = None) -> None:
        given = _Arguments(self)
        ends = [given.point("start", start), given.point("end", end)]
        rate = math.tau * given.number("frequency", frequency, POSITIVE)
        ratio, xp = given.number("damping_ratio", damping_ratio, NOT_NEGATIVE), given.xp
        decay = rate * xp.where(ratio > 1, 1 / (ratio + xp.sqrt(xp.where(ratio > 1, ratio * ratio - 1, 1))), ratio)
        self._pack(given, given.duration(duration, 4.0, decay), ends, [rate, ratio])


class Parametric(Path):
    """`function` is pure JAX, from one time to one position. A controller must have it among its `functions`."""

    def __init__(self, function: Callable[[Array], Any], duration: Any) -> None:
        given, self._function = _Arguments(self), formulas.checked_function("Parametric", function)
        self._pack(given, given.number("duration", duration, ANY_NUMBER), [], [0.0])
