"""Domain randomisation: of properties, and by pushes, late actions and noisy observations."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Scene, Worlds
from jointwise._checks import suggestion, whole_number

_GROUPS = (
    "bodies",
    "shapes",
    "joints",
    "actuators",
    "tendons",
    "sites",
    "pairs",
    "characters",
    "cars",
    "cameras",
    "lights",
)
_QUEUE, _DELAY, _WAITING = "queued_actions", "action_delay", "actions_awaited"
_MOST_DELAY = 1000
Change = Callable[[Worlds, Array], Worlds]


@dataclass(frozen=True)
class Vary:
    """Draw a property uniformly: a factor from `scale`, an offset from `add`, or its value from `between`.

    `property` is such as "bodies.mass" or "gravity". `items` are names, by default all. Each draws its own number,
    unless `together`. An offset or a value is drawn for each part of a vector; a factor is drawn for the whole.
    """

    property: str
    _: KW_ONLY
    scale: tuple[Any, Any] | None = None
    add: tuple[Any, Any] | None = None
    between: tuple[Any, Any] | None = None
    items: str | Sequence[str] | None = None
    together: bool = False

    def __post_init__(self) -> None:
        group = self.property.rpartition(".")[0]
        if group and group not in _GROUPS:
            raise ValueError(f"Vary({self.property!r}): there are no {group!r}. {suggestion(group, _GROUPS)}")
        if self.items is not None and not group:
            raise ValueError(f"Vary({self.property!r}) has no `items`. Name a group, as in 'bodies.mass'.")
        if sum(way is not None for way in (self.scale, self.add, self.between)) != 1:
            raise ValueError(f"Vary({self.property!r}) needs just one of `scale`, `add` and `between`.")
        try:
            low, high = self._bounds()
            ordered = bool(np.isfinite([low, high]).all() and (low <= high).all())
        except (TypeError, ValueError):
            ordered = False
        if not ordered:
            raise ValueError(f"{self} needs a range of two finite numbers or vectors, the lower first.")

    def __call__(self, worlds: Worlds, key: Array) -> Worlds:
        return self._write(worlds, lambda shape: jax.random.uniform(key, shape))

    def _check(self, worlds: Worlds) -> None:
        """A traced write of a bad value would only be ignored, so try both ends of the range outside `jit`."""
        for end in (np.zeros, np.ones):
            try:
                self._write(worlds, end)
            except (AttributeError, TypeError, ValueError) as error:
                raise ValueError(f"Vary({self.property!r}) cannot be applied. {error}") from None

    def _bounds(self) -> tuple[np.ndarray, ...]:
        low, high = next(way for way in (self.scale, self.add, self.between) if way is not None)
        return tuple(np.broadcast_arrays(np.asarray(low, float), np.asarray(high, float)))

    def _write(self, worlds: Worlds, draw: Callable[[tuple[int, ...]], Any]) -> Worlds:
        group, _, name = self.property.rpartition(".")
        view: Any = getattr(worlds, group) if group else worlds
        if self.items is not None:
            view = view[[self.items] if isinstance(self.items, str) else list(self.items)]
        old, (low, high) = getattr(view, name), self._bounds()
        if old.dtype.kind != "f":
            raise TypeError("It is not a real number. Give a function of (worlds, key) that draws it.")
        items, parts = old.shape[: bool(group)], old.shape[bool(group) :]
        shape = (1,) * len(items) if self.together else items
        drawn = low + (high - low) * draw(shape + (parts if self.scale is None else (1,) * len(parts)))
        new = old * drawn if self.scale is not None else old + drawn if self.add is not None else drawn
        return view.set(**{name: jnp.broadcast_to(new, old.shape)})


@dataclass(frozen=True, kw_only=True)
class Randomization:
    """`per_world` changes are drawn once for each world, and `per_episode` ones at each reset, before the task's own.

    Each is a `Vary`, or a function from `(worlds, key)` to worlds.
    """

    per_world: Sequence[Change] = ()
    per_episode: Sequence[Change] = ()
    push_impulse: float = 0  # N·s, at most, in a random level direction.
    push_interval: float = 2  # s, on average.
    push_body: str | None = None  # By default the heaviest dynamic one.
    action_delay: int | tuple[int, int] = 0  # Actions; or the least and the most, to draw from in each episode.
    observation_noise: Any = 0  # A standard deviation, or one for each number; for a dict observation, a dict of those.

    def __post_init__(self) -> None:
        for name in ("per_world", "per_episode"):
            changes = getattr(self, name)
            object.__setattr__(self, name, changes := tuple(changes if isinstance(changes, Sequence) else [changes]))
            if not all(map(callable, changes)):
                raise TypeError(f"`{name}` must be a list of `Vary`s and of functions of (worlds, key), not {changes}.")
        if not (0 <= self.push_impulse < math.inf and self.push_interval > 0):
            raise ValueError("`push_impulse` must be finite and at least 0, and `push_interval` above 0.")
        if len(delays := self._delays()) != 2 or delays[0] > delays[1]:
            raise ValueError(f"`action_delay` must be a count of actions or (least, most), not {self.action_delay}.")
        if not all(np.isfinite(x).all() and np.min(x) >= 0 for x in jax.tree.leaves(self.observation_noise)):
            raise ValueError(f"`observation_noise` must be finite and at least 0, not {self.observation_noise}.")

    def _delays(self) -> tuple[int, ...]:
        given: Any = self.action_delay if np.ndim(self.action_delay) else (self.action_delay,) * 2
        return tuple(whole_number("action_delay", delay, 0, _MOST_DELAY) for delay in given)


class Randomizer:
    """A `Randomization` at work in one scene, to which it adds the variables that it needs."""

    def __init__(self, settings: Randomization, scene: Scene, action_range: np.ndarray, seconds: float) -> None:
        if not isinstance(settings, Randomization):
            raise TypeError(f"`randomization` must be an `envs.Randomization`, not {type(settings).__name__}.")
        self._settings, (self._least_delay, self._most_delay) = settings, settings._delays()
        self._push_chance = min(seconds / settings.push_interval, 1)
        if settings.push_impulse:
            heaviest = max(scene.bodies, key=lambda body: (body.type == "dynamic") * body.mass)
            self._pushed = scene.bodies[settings.push_body or heaviest].name
        if self._most_delay:
            scene.add_variable(_QUEUE, np.tile(np.clip(0.0, *action_range.T), (self._most_delay, 1)))
            scene.add_variable(_DELAY, 0)
            scene.add_variable(_WAITING, 0)
        self._is_noisy = any(map(np.any, jax.tree.leaves(settings.observation_noise)))
        self.draws_each_step = bool(settings.push_impulse) or self._is_noisy

    def check(self, worlds: Worlds) -> None:
        for change in (*self._settings.per_world, *self._settings.per_episode):
            if isinstance(change, Vary):
                change._check(worlds)

    def vary(self, worlds: Worlds, key: Array, world_key: Array) -> Worlds:
        for changes, source in ((self._settings.per_world, world_key), (self._settings.per_episode, key)):
            for i, change in enumerate(changes):
                worlds = change(worlds, jax.random.fold_in(source, i + 1))
                if not isinstance(worlds, Worlds):
                    raise TypeError(f"{change} must return the worlds, not {type(worlds).__name__}.")
        if not self._most_delay:
            return worlds
        delay = jax.random.randint(jax.random.fold_in(key, 0), (), self._least_delay, self._most_delay + 1)
        return worlds.variables.set(**{_DELAY: delay})

    def hold(self, worlds: Worlds) -> Worlds:
        """At an episode's start, no action is on its way."""
        return worlds.variables.set(**{_WAITING: worlds.variables[_DELAY]}) if self._most_delay else worlds

    def delayed(self, worlds: Worlds, action: Array, act: Change) -> Worlds:
        """Queue an action, and apply the one that is due. Until the first arrives, all stays as `reset` left it."""
        if not self._most_delay:
            return act(worlds, action)
        queue, waiting = jnp.concatenate([action[None], worlds.variables[_QUEUE]]), worlds.variables[_WAITING]
        worlds = worlds.variables.set(**{_QUEUE: queue[:-1], _WAITING: jnp.maximum(waiting - 1, 0)})
        acted = act(worlds, queue[worlds.variables[_DELAY]])
        return jax.tree.map(lambda old, new: old if old is new else jnp.where(waiting > 0, old, new), worlds, acted)

    def push(self, worlds: Worlds, key: Array) -> Worlds:
        if not self._settings.push_impulse:
            return worlds
        luck, size, turn = jax.random.uniform(key, (3,))
        heading = jnp.stack([jnp.cos(math.tau * turn), jnp.sin(math.tau * turn), 0])
        impulse = self._settings.push_impulse * size * heading
        return worlds.bodies[self._pushed].apply_impulse(impulse, where=luck < self._push_chance)

    def blur(self, observation: Any, key: Array) -> Any:
        if not self._is_noisy:
            return observation

        def blurred(i: int, clean: Array, deviation: Any) -> Array:
            if isinstance(deviation, Mapping) or np.shape(deviation) not in ((), clean.shape):
                raise ValueError(
                    f"`observation_noise` must be a number, or have the observation's shape {clean.shape}."
                )
            noise = jax.random.normal(jax.random.fold_in(key, i), clean.shape, clean.dtype)
            return clean + np.asarray(deviation, clean.dtype) * noise

        noise = self._settings.observation_noise
        if not isinstance(observation, dict):
            return blurred(0, observation, noise)
        noise = noise if isinstance(noise, Mapping) else dict.fromkeys(observation, noise)
        for name in noise.keys() - observation.keys():
            raise ValueError(f"The observation has no {name!r} to add noise to. {suggestion(name, observation)}")
        return {name: blurred(i, x, noise.get(name, 0)) for i, (name, x) in enumerate(sorted(observation.items()))}
