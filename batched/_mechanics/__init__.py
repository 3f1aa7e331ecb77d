"""What follows from the worlds' state, in plain JAX. Sensors, `mjx`, `dynamics` and `testing` all read it here."""

from .dofs import dofs_of, moved
from .energy import elastic_energy, gravitational_energy, kinetic_energy
from .forces import actuator_forces, external_wrench, joint_actuator_force, passive_force
from .joint_space import bias_force, loop_equations, mass_matrix, point_jacobian
from .masses import Masses, masses_of

__all__ = [
    "Masses",
    "actuator_forces",
    "bias_force",
    "dofs_of",
    "elastic_energy",
    "external_wrench",
    "gravitational_energy",
    "joint_actuator_force",
    "kinetic_energy",
    "loop_equations",
    "mass_matrix",
    "masses_of",
    "moved",
    "passive_force",
    "point_jacobian",
]
