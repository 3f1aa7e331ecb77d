"""What dynamic bodies conserve. The three quantities can be traced and differentiated."""

from typing import Any

import jax
import numpy as np
from jax import Array

from jointwise._mechanics import Masses, elastic_energy, gravitational_energy, kinetic_energy, masses_of
from jointwise._worlds import Worlds, require_concrete, require_worlds

from ._report import checked_tolerance, in_world, require_within, shown


def _masses(worlds: Worlds) -> Masses:
    return masses_of(require_worlds(worlds)).only(worlds.bodies.is_dynamic & worlds.bodies.enabled)


def _weighed(worlds: Worlds) -> Masses:
    """With the masses that gravity acts on."""
    masses = _masses(worlds)
    return masses._replace(mass=masses.mass * worlds.bodies.gravity_scale[..., None])


def momentum(worlds: Worlds) -> Array:
    """Of each world's dynamic bodies."""
    return _masses(worlds).momenta.sum(-2)


def angular_momentum(worlds: Worlds) -> Array:
    """Of each world's dynamic bodies, about their common centre of mass."""
    return _masses(worlds).angular_momentum


def energy(worlds: Worlds) -> Array:
    """Of each world: its dynamic bodies' motion and height, and the springs and armature of joints and tendons."""
    kinetic, height, stored = _energies(require_worlds(worlds))
    return kinetic + height + stored


@jax.jit
def _energies(worlds: Worlds) -> tuple[Array, Array, Array]:
    return (
        kinetic_energy(worlds, _masses(worlds)),
        gravitational_energy(worlds, _weighed(worlds)),
        elastic_energy(worlds),
    )


def assert_momentum_conserved(before: Worlds, after: Worlds, tolerance: float = 1e-3, *, angular: bool = True) -> None:
    """Linear momentum changed only by gravity's impulse, and `angular` momentum not at all.

    The tolerance is relative to the sum of the sizes of the bodies' own momenta, so a total of zero can be checked.
    """
    tolerance = _checked("assert_momentum_conserved", before, after, tolerance)
    fall = _weighed(before).mass.sum(-2) * before.gravity * (after.time - before.time)[..., None]
    parts = [(own.momenta, own.orbital_momenta, own.spin_momenta) for own in map(_masses, (before, after))]
    sizes = np.linalg.norm(parts, axis=-1).sum(-1).max(0)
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
