"""Demos that find numbers by following a gradient through a rollout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise import Scene
from jointwise._model import Box, Plane, Sphere
from jointwise._viewer import Camera
from jointwise._worlds import Worlds, rollout, step

Guess = dict[str, Any]
Loss = Callable[[Guess], tuple[Array, dict[str, Array]]]  # It also gives, by label, what to report.
_FOR_SHOW: dict[str, Any] = {"collision_type": 0, "collision_affinity": 0}


@dataclass(frozen=True)
class Fit:
    name: str
    summary: str
    first_guess: dict[str, float]  # By label. Each unknown is positive, and its logarithm is what is optimised.
    make_loss: Callable[[str], Loss]  # For a backend.
    replay: Callable[[Guess, str], "Attempts"]  # For guesses with a number for each world, and a backend.


class Attempts(NamedTuple):
    """A world for each guess, to be watched."""

    worlds: Worlds
    steps: int
    control: Callable[[Worlds, Array], Worlds] | None = None  # It gets the step's number.
    camera: Camera | None = None


TRUE_MASS, TRUE_FRICTION = 2.5, 0.35
_PUSHES = np.outer(np.arange(20) < 10, (15.0, 5, 0))  # Each lasts 10 steps.


def _sliding_box() -> Scene:
    scene = Scene(dt=0.005)
    scene.add_body("ground", Plane(), type="static")
    scene.add_body("box", Box((0.2, 0.2, 0.05)), position=(0, 0, 0.05), linear_velocity=(1, 0, 0))
    return scene


def _identify(backend: str) -> Loss:
    """A box is pushed for half a second, and then coasts. The coasting shows the friction, and the push the mass."""
    worlds = _sliding_box().build(backend=backend)

    def motion(mass: Array | float, friction: Array | float) -> Array:
        start = worlds.bodies["box"].set(mass=mass).shapes.set(friction=friction)
        return rollout(start, 200, _push, _box_position, every=10, inputs=_PUSHES)[1]

    recorded = motion(TRUE_MASS, TRUE_FRICTION)

    def loss(guess: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        error = jnp.square(motion(guess["mass, kg"], guess["friction"]) - recorded).sum(-1).mean()
        return error, {"error, mm": 1e3 * jnp.sqrt(error)}

    return loss


def _replay_identify(guess: Guess, backend: str) -> Attempts:
    """A pale twin, which passes through the box, has the true values."""
    scene = _sliding_box()
    twin = Box((0.21, 0.21, 0.06), color=(1, 1, 1, 0.4), position=(0, 0, 0.01), friction=TRUE_FRICTION, priority=1)
    scene.add_body("recorded", twin, position=(0, 0, 0.05), linear_velocity=(1, 0, 0), mass=TRUE_MASS)
    scene.exclude_collision("box", "recorded")
    worlds = scene.build(len(guess["friction"]), backend).bodies["box"].set(mass=guess["mass, kg"])
    worlds = worlds.shapes[[0, 1]].set(friction=np.outer(guess["friction"], (1, 1)))
    return Attempts(
        worlds,
        200,
        lambda w, n: w.bodies[["box", "recorded"]].set(force=jnp.asarray(_PUSHES)[n // 10]),
        Camera(follow="recorded", distance=3.5, azimuth=-1.3, elevation=0.5),
    )


def _push(worlds: Worlds, force: Array) -> Worlds:
    return worlds.bodies["box"].set(force=force)


def _box_position(worlds: Worlds) -> Array:
    return worlds.bodies["box"].position


_HOOP = np.array([5, 0, 1.2])


def _court() -> Scene:
    scene = Scene(dt=1 / 240)
    scene.add_body("ground", Plane(), type="static")
    scene.add_body("ball", Sphere(0.12, restitution=0.8), position=(0, 0, 1.5), mass=0.6)
    return scene


def _thrown(worlds: Worlds, guess: Guess) -> Worlds:
    forward, down = guess["forward, m/s"], guess["down, m/s"]
    return worlds.bodies["ball"].set(linear_velocity=jnp.stack([forward, 0 * forward, -down], -1))


def _throw(backend: str) -> Loss:
    """A ball is thrown at the floor from a height of 1.5 m, and must be at the hoop one second later."""
    worlds = _court().build(backend=backend)

    def loss(guess: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        error = jnp.square(step(_thrown(worlds, guess), 240).bodies["ball"].position - _HOOP).sum()
        return error, {"miss, mm": 1e3 * jnp.sqrt(error)}

    return loss


def _replay_throw(guess: Guess, backend: str) -> Attempts:
    scene, turns = _court(), np.linspace(0, 2 * np.pi, 36, endpoint=False)
    beads = (Sphere(0.025, position=(0, 0.25 * np.cos(turn), 0.25 * np.sin(turn)), **_FOR_SHOW) for turn in turns)
    scene.add_body("hoop", *beads, type="kinematic", position=_HOOP)
    worlds = _thrown(scene.build(len(guess["down, m/s"]), backend), guess)
    return Attempts(worlds, 240, camera=Camera(target=(2.5, 0, 1.2), distance=6, azimuth=-1.9))


BREAK_FORCE, _MARGIN = 400.0, 0.98


def _crate() -> Scene:
    scene = Scene(dt=0.001)
    scene.add_body("ground", Plane(), type="static")
    rail = Box((0.015, 0.015, 0.3), position=(0, 0, 0.35), density=0, **_FOR_SHOW)
    scene.add_body("crate", Box((0.3, 0.3, 0.05)), rail, position=(0, 0, 0.55), mass=5)
    scene.add_body("load", Sphere(0.1, **_FOR_SHOW), position=(0, 0, 1), mass=2)
    scene.add_joint("mount", "slider", "load", "crate", axis=(0, 0, 1), damping=10)
    return scene


def _cushion(backend: str) -> Loss:
    """A load rides on a sprung joint in a falling crate. The stiffest spring that the joint survives travels least.

    The joint is unbreakable while its load is tuned: once it had broken, the load would say nothing of by how much.
    """
    worlds = _crate().build(backend=backend)

    def loss(guess: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        sprung = worlds.joints["mount"].set(stiffness=guess["stiffness, N/m"])
        peak = rollout(sprung, 500, record=_mount_force)[1].max()
        broke = step(sprung.joints["mount"].set(break_force=BREAK_FORCE), 500).joints["mount"].is_broken
        return jnp.square(jnp.log(peak / (_MARGIN * BREAK_FORCE))), {"peak load, N": peak, "breaks": broke}

    return loss


def _replay_cushion(guess: Guess, backend: str) -> Attempts:
    stiffness = guess["stiffness, N/m"]
    worlds = _crate().build(len(stiffness), backend).joints["mount"].set(stiffness=stiffness, break_force=BREAK_FORCE)
    return Attempts(worlds, 500, camera=Camera(target=(0, 0, 0.5), distance=2.5, azimuth=-1.1))


def _mount_force(worlds: Worlds) -> Array:
    return worlds.joints["mount"].force[2]


FITS = (
    Fit(
        "identify",
        f"gradients find a box's mass ({TRUE_MASS} kg) and friction ({TRUE_FRICTION}) from its recorded motion",
        {"mass, kg": 1.0, "friction": 0.6},
        _identify,
        _replay_identify,
    ),
    Fit(
        "throw",
        "gradients aim a ball at a hoop, over a bounce",
        {"forward, m/s": 3.0, "down, m/s": 8.0},
        _throw,
        _replay_throw,
    ),
    Fit(
        "cushion",
        f"gradients tune a spring so that a joint that breaks at {BREAK_FORCE:g} N just survives a drop",
        {"stiffness, N/m": 50_000.0},
        _cushion,
        _replay_cushion,
    ),
)
