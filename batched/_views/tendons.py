"""The view of tendons."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.joints import DEGREE, beyond_slack
from jointwise.spatial import cross, rotate

from .batch import Batch, W, replaced
from .kinematics import measure_joints
from .selection import Selection
from .transmissions import measure_paths


class Tendons(Selection[W]):
    """The view of tendons."""

    _group = "tendons"

    @property
    def length(self) -> Array:
        """With the joints where they now are."""
        q, coefficients = _of_terms(self._worlds, "position")
        of_joints = jnp.stack([coefficients[..., n] * q ** (n + 1) for n in range(DEGREE)]).sum((0, -1))
        return self.offset + self._read(of_joints + measure_paths(self._worlds)[..., 0])

    @property
    def velocity(self) -> Array:
        """How fast the length grows."""
        of_joints = (_slopes(self._worlds) * _of_terms(self._worlds, "velocity")[0]).sum(-1)
        return self._read(of_joints + measure_paths(self._worlds)[..., 1])

    @property
    def force(self) -> Array:
        """Towards a greater length in the last physics step: limits, spring, friction and actuators together."""
        return self._read(self._stored("force"))


def tendons_act(worlds: Batch) -> Array:
    """Whether each is enabled, with its joints attached and the bodies of its path enabled."""
    data, terms, ends = worlds._data, worlds._topology.layout.terms, worlds._topology.layout.segments.bodies[:, :2]
    used, place = (
        np.arange(terms.joint.shape[1]) < terms.used[:, None],
        np.arange(len(ends)) - terms.first_segment[:, None],
    )
    loose = (used & ~data.joint_state.attached[..., terms.joint]).any(-1)
    cut = ~data.bodies.enabled[..., ends].all(-1)[..., None, :] & (place >= 0) & (place < terms.segments[:, None])
    return data.tendons.enabled & ~loose & ~cut.any(-1)


def tendon_stretch(worlds: Batch) -> Array:
    """Of each one's spring, beyond its slack."""
    tendons = Tendons(worlds)
    return beyond_slack(tendons.length - tendons.equilibrium, tendons.slack)


def tendon_slopes(worlds: Batch, joint: int) -> Array:
    """How fast each tendon that is made of joints lengthens with one hinge or slider of the scene."""
    topology, terms = worlds._topology, worlds._topology.layout.terms
    axis = topology.joint_axis[joint]
    own = (terms.joint == topology.solver_joint[joint]) & ((terms.axis == axis) | (axis < 0))
    return jnp.where(own, _slopes(worlds), 0).sum(-1) * topology.joint_sign[joint]


def _slopes(worlds: Batch) -> Array:
    q, coefficients = _of_terms(worlds, "position")
    return jnp.stack([(n + 1) * coefficients[..., n] * q**n for n in range(DEGREE)]).sum(0)


def _of_terms(worlds: Batch, name: str) -> tuple[Array, np.ndarray]:
    """With their coefficients."""
    terms, dtype = worlds._topology.layout.terms, worlds._data.world.gravity.dtype
    return jnp.asarray(measure_joints(worlds)[name])[..., terms.joint, terms.axis], terms.coefficients.astype(dtype)


@jax.jit
def tendon_wrenches(worlds: Batch, forces: Array) -> tuple[Array, Array]:
    """What the spatial tendons' `forces` give each body: the force, and the torque about its centre of mass."""
    bodies = worlds._data.bodies
    if not len(worlds._topology.layout.segments.shape):
        return jnp.zeros_like(bodies.force), jnp.zeros_like(bodies.torque)

    def speeds(linear: Array, angular: Array) -> Array:
        linear -= cross(angular, rotate(bodies.rotation, bodies.center_of_mass))
        return measure_paths(replaced(worlds, {"bodies": {"linear_velocity": linear, "angular_velocity": angular}}))[
            ..., 1
        ]

    # By the principle of virtual work.
    return jax.vjp(speeds, bodies.linear_velocity, bodies.angular_velocity)[1](forces)
