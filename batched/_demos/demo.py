"""What a demo is made of, and the parts that several share."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Scene
from jointwise._model import Body, Box, Sphere
from jointwise._viewer import Camera
from jointwise._worlds import Worlds


def _unchanged(worlds: Worlds, strength: Any) -> Worlds:
    return worlds


@dataclass(frozen=True)
class Demo:
    """`strength` has a number for each world, from 1 down towards 0, which scales what disturbs the scene."""

    name: str
    summary: str
    scene: Callable[[], Scene]
    seconds: float
    observe: Callable[[Worlds], dict[str, Array]]  # By label, a number for each world.
    start: Callable[[Worlds, np.ndarray], Worlds] = _unchanged
    control: Callable[[Worlds, Array], Worlds] = _unchanged  # Runs before each step, under `jit`.
    camera: Camera | None = None
    shot_speed: float | None = None  # Of its projectiles, in m/s. Live, a demo that has any is played by hand.
    remark: str = ""  # For the live page to show.

    @property
    def is_scripted(self) -> bool:
        return self.control is not _unchanged


def add_box(scene: Scene, name: str, size: Sequence[float], position: Sequence[float], **properties: Any) -> Body:
    """A box by its full size. One with no `mass` is static."""
    shape = Box(np.divide(size, 2), restitution=properties.pop("restitution", None))
    return scene.add_body(
        name, shape, type="dynamic" if "mass" in properties else "static", position=position, **properties
    )


def add_projectiles(scene: Scene, count: int, radius: float, mass: float) -> None:
    for i in range(count):
        scene.add_body(f"projectile{i}", Sphere(radius), mass=mass, enabled=False)


def fire(worlds: Worlds, position: Any, velocity: Any, where: Any = None) -> Worlds:
    """Launch the first unused projectile, or the first one again if all are in use."""
    pool = np.array([i for i, name in enumerate(worlds.bodies.names) if re.fullmatch(r"projectile\d+", name)])
    chosen = jnp.asarray(pool)[worlds.bodies.enabled[..., pool].argmin(-1)]
    motion = {"position": position, "linear_velocity": velocity, "angular_velocity": 0}
    return worlds.bodies[chosen].set(enabled=True, **motion, where=where)


def at(worlds: Worlds, seconds: float) -> Array:
    """Whether the next step is the one that starts at this time."""
    return jnp.abs(worlds.time - round(seconds / worlds.dt) * worlds.dt) < worlds.dt / 2
