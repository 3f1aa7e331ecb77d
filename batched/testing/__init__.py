"""Assertions for your own tests of simulations. Each failure says where, and by how much. See docs/gradients.md."""

from ._backends import assert_backends_agree
from ._conservation import angular_momentum, assert_energy_conserved, assert_momentum_conserved, energy, momentum
from ._gradients import assert_gradient

__all__ = [
    "angular_momentum",
    "assert_backends_agree",
    "assert_energy_conserved",
    "assert_gradient",
    "assert_momentum_conserved",
    "energy",
    "momentum",
]
