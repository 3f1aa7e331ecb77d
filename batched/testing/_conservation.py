"""What dynamic bodies conserve. The three quantities can be traced and differentiated."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._worlds import Worlds, require_concrete, require_worlds
from jointwise.joints import HINGE, LOCKED, SIX_DOF, SLIDER
from jointwise.spatial import cross, dot, matvec, norm, ratio, rotate

from ._report import checked_tolerance, in_world, require_within, shown


class _Motion(NamedTuple):
    mass: Array  # Zero unless the body is dynamic and enabled.
    center: Array
    velocity: Array
    spin_momentum: Array


def _motion(worlds: Worlds) -> _Motion:
    bodies = require_worlds(worlds).bodies
    counts, center = bodies.is_dynamic & bodies.enabled, bodies.com_position
    velocity = bodies.linear_velocity + cross(bodies.angular_velocity, center - bodies.position)
    spin_momentum = rotate(bodies.rotation, matvec(bodies.inertia, bodies.local_angular_velocity))
    return _Motion(jnp.where(counts, bodies.mass, 0), center, velocity, jnp.where(counts[..., None], spin_momentum, 0))


def _momenta(worlds: Worlds) -> tuple[Array, Array, Array]:
    """Each body's linear momentum, and the two parts of its angular momentum about the common centre of mass."""
    mass, center, velocity, spin_momentum = _motion(worlds)
    share = mass * ratio(1, mass.sum(-1, keepdims=True))
    linear = mass[..., None] * velocity
    return linear, cross(center - (share[..., None] * center).sum(-2, keepdims=True), linear), spin_momentum


def momentum(worlds: Worlds) -> Array:
    """Of each world's dynamic bodies."""
    return _momenta(worlds)[0].sum(-2)


def angular_momentum(worlds: Worlds) -> Array:
    """Of each world's dynamic bodies, about their common centre of mass."""
    _, orbits, spins = _momenta(worlds)
    return (orbits + spins).sum(-2)


def energy(worlds: Worlds) -> Array:
    """Of each world: its dynamic bodies' motion and height, joints' springs, and hinges' and sliders' armature."""
    kinetic, height, stored = _energies(worlds)
    return kinetic + height + stored


def _energies(worlds: Worlds) -> tuple[Array, Array, Array | float]:
    mass, center, velocity, spin_momentum = _motion(worlds)
    kinetic = (mass * dot(velocity, velocity) + dot(spin_momentum, worlds.bodies.angular_velocity)).sum(-1) / 2
    height = -(mass * worlds.bodies.gravity_scale * dot(center, worlds.gravity[..., None, :])).sum(-1)
    if not len(joints := worlds.joints):
        return kinetic, height, 0.0
    single = joints.stiffness * (joints.position - joints.equilibrium) ** 2 + joints.armature * joints.velocity**2
    stored = jnp.where((joints.type == HINGE) | (joints.type == SLIDER), single, 0)
    for part in ("linear", "angular"):
        stiffness, offset, slack, motion = (
            getattr(joints, f"{part}_{name}") for name in ("stiffness", "offset", "equilibrium", "motion")
        )
        acts = (joints.type == SIX_DOF)[..., None] & (motion != LOCKED)
        stored += jnp.where(acts, stiffness * (offset - slack) ** 2, 0).sum(-1)
    return kinetic, height, jnp.where(joints.is_attached, stored, 0).sum(-1) / 2


def assert_momentum_conserved(before: Worlds, after: Worlds, tolerance: float = 1e-3, *, angular: bool = True) -> None:
    """Linear momentum changed only by gravity's impulse, and `angular` momentum not at all.

    The tolerance is relative to the sum of the sizes of the bodies' own momenta, so a total of zero can be checked.
    """
    tolerance = _checked("assert_momentum_conserved", before, after, tolerance)
    weight = (_motion(before).mass * before.bodies.gravity_scale).sum(-1, keepdims=True) * before.gravity
    fall = weight * (after.time - before.time)[..., None]
    sizes = np.maximum(*(np.array([norm(part).sum(-1) for part in _momenta(one)]) for one in (before, after)))
    _compare("Momentum", momentum(after), momentum(before) + fall, tolerance * sizes[0], "kg·m/s")
    if angular:
        found, expected = angular_momentum(after), angular_momentum(before)
        _compare("Angular momentum", found, expected, tolerance * sum(sizes[1:]), "kg·m²/s")


def assert_energy_conserved(before: Worlds, after: Worlds, tolerance: float = 1e-2, *, may_lose: bool = False) -> None:
    """`energy` stayed the same or, with `may_lose`, did not rise.

    The tolerance is relative to the energy in play: that of motion and springs, or what height gave or took.
    """
    tolerance = _checked("assert_energy_conserved", before, after, tolerance)
    (kinetic, height, stored), (new_kinetic, new_height, new_stored) = (
        [np.asarray(part, float) for part in _energies(one)] for one in (before, after)
    )
    in_play = np.max([kinetic + stored, new_kinetic + new_stored, abs(new_height - height)], 0)
    expected, found = kinetic + height + stored, new_kinetic + new_height + new_stored
    noise = 4 * np.finfo(before.gravity.dtype).eps * abs(height)
    require_within(
        np.maximum(found - expected, 0) if may_lose else abs(found - expected),
        tolerance * in_play + noise,
        lambda world: f"Energy{in_world(world)} went from {shown(expected[world])} to {shown(found[world])} J",
        "worlds",
    )


def _checked(function: str, before: Worlds, after: Worlds, tolerance: float) -> float:
    shapes = [require_concrete(one, function).bodies.mass.shape for one in (before, after)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"`{function}` needs the same worlds and bodies twice, not shapes {shapes[0]} and {shapes[1]}."
        )
    return checked_tolerance(function, tolerance)


def _compare(name: str, found: Any, expected: Any, allowed: Any, unit: str) -> None:
    found, expected = jax.device_get((found, expected))

    def describe(world: tuple[int, ...]) -> str:
        return f"{name}{in_world(world)} is {shown(found[world])} {unit} and should be {shown(expected[world])}"

    require_within(np.linalg.norm(found - expected, axis=-1), allowed, describe, "worlds")
