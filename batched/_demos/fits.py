"""Demos that find numbers by following a gradient through a rollout."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from .._model.scene import Scene
from .._model.shapes import Box, Plane, Sphere
from .._stepping import rollout, step
from .._views.worlds import Worlds

Loss = Callable[[dict[str, Array]], tuple[Array, dict[str, Array]]]  # It also gives, by label, what to report.


@dataclass(frozen=True)
class Fit:
    name: str
    summary: str
    first_guess: dict[str, float]  # By label. Each unknown is positive, and its logarithm is what is optimised.
    make_loss: Callable[[str], Loss]  # For a backend.


TRUE_MASS, TRUE_FRICTION = 2.5, 0.35


def _identify(backend: str) -> Loss:
    """A box is pushed for half a second, and then coasts. The coasting shows the friction, and the push the mass."""
    scene = Scene(dt=0.005)
    scene.add_body("ground", Plane(), type="static")
    scene.add_body("box", Box((0.2, 0.2, 0.05)), position=(0, 0, 0.05), linear_velocity=(1, 0, 0))
    worlds, pushes = scene.build(backend=backend), np.outer(np.arange(20) < 10, (15.0, 5, 0))

    def motion(mass: Array | float, friction: Array | float) -> Array:
        start = worlds.bodies["box"].set(mass=mass).shapes.set(friction=friction)
        return rollout(start, 200, _push, _box_position, every=10, inputs=pushes)[1]

    recorded = motion(TRUE_MASS, TRUE_FRICTION)

    def loss(guess: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        error = jnp.square(motion(guess["mass, kg"], guess["friction"]) - recorded).sum(-1).mean()
        return error, {"error, mm": 1e3 * jnp.sqrt(error)}

    return loss


def _push(worlds: Worlds, force: Array) -> Worlds:
    return worlds.bodies["box"].set(force=force)


def _box_position(worlds: Worlds) -> Array:
    return worlds.bodies["box"].position


def _throw(backend: str) -> Loss:
    """A ball is thrown at the floor from a height of 1.5 m, and must be at the hoop one second later."""
    scene, hoop = Scene(dt=1 / 240), np.array([5, 0, 1.2])
    scene.add_body("ground", Plane(), type="static")
    scene.add_body("ball", Sphere(0.12, restitution=0.8), position=(0, 0, 1.5), mass=0.6)
    worlds = scene.build(backend=backend)

    def loss(guess: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        thrown = worlds.bodies["ball"].set(linear_velocity=(guess["forward, m/s"], 0, -guess["down, m/s"]))
        error = jnp.square(step(thrown, 240).bodies["ball"].position - hoop).sum()
        return error, {"miss, mm": 1e3 * jnp.sqrt(error)}

    return loss


BREAK_FORCE, _MARGIN = 400.0, 0.98


def _cushion(backend: str) -> Loss:
    """A load rides on a sprung joint in a falling crate. The stiffest spring that the joint survives travels least.

    The joint is unbreakable while its load is tuned: once it had broken, the load would say nothing of by how much.
    """
    scene = Scene(dt=0.001)
    scene.add_body("ground", Plane(), type="static")
    scene.add_body("crate", Box((0.3, 0.3, 0.05)), position=(0, 0, 0.55), mass=5)
    scene.add_body("load", position=(0, 0, 1), mass=2)
    scene.add_joint("mount", "slider", "load", "crate", axis=(0, 0, 1), damping=10)
    worlds = scene.build(backend=backend)

    def loss(guess: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        sprung = worlds.joints["mount"].set(stiffness=guess["stiffness, N/m"])
        peak = rollout(sprung, 500, record=_mount_force)[1].max()
        broke = step(sprung.joints["mount"].set(break_force=BREAK_FORCE), 500).joints["mount"].is_broken
        return jnp.square(jnp.log(peak / (_MARGIN * BREAK_FORCE))), {"peak load, N": peak, "breaks": broke}

    return loss


def _mount_force(worlds: Worlds) -> Array:
    return worlds.joints["mount"].force[2]


FITS = (
    Fit(
        "identify",
        f"gradients find a box's mass ({TRUE_MASS} kg) and friction ({TRUE_FRICTION}) from its recorded motion",
        {"mass, kg": 1.0, "friction": 0.6},
        _identify,
    ),
    Fit("throw", "gradients aim a ball at a hoop, over a bounce", {"forward, m/s": 3.0, "down, m/s": 8.0}, _throw),
    Fit(
        "cushion",
        f"gradients tune a spring so that a joint that breaks at {BREAK_FORCE:g} N just survives a drop",
        {"stiffness, N/m": 50_000.0},
        _cushion,
    ),
)
