"""An imported model's equations of motion in the coordinates of `qvel`, for controllers.

    mass_matrix @ qacc + bias_force = applied forces + passive forces + contacts

Everything here is plain JAX, with the world axis first. It takes the model's joints as attached and its base as still.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ._checks import suggestion, whole_number
from ._model import Site
from ._views import Dofs, dofs_of, moved, tendon_slopes, topology_of
from ._worlds import Worlds, require_worlds
from .spatial import (
    axes_of,
    conjugate,
    cross,
    dot,
    joined,
    matmul,
    matvec,
    multiply,
    norm,
    shift_twist,
    to_rotation_vector,
    vecmat,
)

__all__ = ["Solution", "bias_force", "inverse_dynamics", "inverse_kinematics", "jacobian", "mass_matrix"]

_einsum = partial(jnp.einsum, precision=lax.Precision.HIGHEST)
_LONGEST_STEP = 0.5  # rad or m, of one iteration of inverse kinematics.


class Solution(NamedTuple):
    """What `inverse_kinematics` found."""

    qpos: Array
    error: Array  # The length of the error that is left: metres and, with a rotation, radians.


@jax.jit
def mass_matrix(worlds: Worlds) -> Array:
    """With shape (worlds, nv, nv), and with the armature of joints and of fixed tendons."""
    dofs, (mass, inertia) = dofs_of(require_worlds(worlds)), _inertias(worlds)
    linear, angular = jnp.split(dofs.at(worlds.bodies.com_position), 2, -1)
    matrix = _einsum("...b,...bik,...bjk->...ij", mass, linear, linear)
    matrix += _einsum("...bik,...bkl,...bjl->...ij", angular, inertia, angular)
    if len(worlds.tendons):
        slopes = _tendon_jacobian(worlds, dofs)
        matrix += _einsum("...t,...it,...jt->...ij", worlds.tendons.armature, slopes, slopes)
    return matrix + dofs.of_joints(worlds.joints.armature, worlds.joints.free_armature)[..., None] * jnp.eye(
        len(dofs.joint)
    )


@jax.jit
def bias_force(worlds: Worlds) -> Array:
    """Gravity's, the Coriolis and the centrifugal forces, as MuJoCo's `qfrc_bias`. It has shape (worlds, nv)."""
    dofs, (mass, inertia) = dofs_of(require_worlds(worlds)), _inertias(worlds)
    moving, centers = dofs.motion * worlds.qvel[..., None], worlds.bodies.com_position
    # Each axis is carried along by the degrees of freedom before it (Featherstone, 2008, section 5.3).
    carrying = _einsum("ij,...jk->...ik", dofs.before.astype(mass.dtype), moving)
    (v, w), (own_v, own_w) = jnp.split(carrying, 2, -1), jnp.split(moving, 2, -1)
    turning = joined(cross(w, own_v) + cross(v, own_w), cross(w, own_w))
    twist, change = (
        shift_twist(_einsum("bi,...ik->...bk", dofs.moves.astype(mass.dtype), x), centers - dofs.origin)
        for x in (moving, turning)
    )
    velocity, spin = jnp.split(twist, 2, -1)
    force = mass[..., None] * (change[..., :3] + cross(spin, velocity) - worlds.gravity[..., None, :])
    torque = matvec(inertia, change[..., 3:]) + cross(spin, matvec(inertia, spin))
    return _einsum("...bik,...bk->...i", dofs.at(centers), joined(force, torque))


def jacobian(worlds: Worlds, site: Any) -> Array:
    """Takes `qvel` to a site's or a body's velocity and spin, in world axes. It has shape (worlds, 6, nv)."""
    return _jacobian(worlds, *_located(require_worlds(worlds), site))


def inverse_dynamics(worlds: Worlds, qacc: Any) -> Array:
    """The forces that give this acceleration, if no contact, limit or friction acts. They have the shape of `qvel`.

    As in MuJoCo, they also make up for the springs and dampers of joints and fixed tendons, and for `gravity_scale`.
    """
    if np.shape(qacc) not in (shape := require_worlds(worlds).qvel.shape, shape[-1:]):
        raise ValueError(f"`qacc` must have the shape of `qvel`, {shape}, not {np.shape(qacc)}.")
    return matvec(mass_matrix(worlds), jnp.asarray(qacc, worlds.gravity.dtype)) + bias_force(worlds) - _passive(worlds)


def inverse_kinematics(
    worlds: Worlds, site: Any, position: Any, rotation: Any = None, *, iterations: int = 50, damping: float = 0.01
) -> Solution:
    """Coordinates within the limits that bring a site or a body to a position, and perhaps to a rotation.

    It is damped least squares from the present `qpos`, so it finds a nearby solution. A floating base stays where it
    is, unless nothing else moves the site. `damping` is in metres, and more of it takes shorter steps.
    """
    located, batch = _located(require_worlds(worlds), site), worlds.gravity.shape[:-1]
    for name, given, size in (("position", position, 3), ("rotation", rotation, 4)):
        if given is not None and np.shape(given) not in ((size,), (*batch, size)):
            raise ValueError(f"`{name}` must have shape ({size},) or {(*batch, size)}, not {np.shape(given)}.")
    target = (None if x is None else jnp.asarray(x, worlds.gravity.dtype) for x in (position, rotation))
    return _solve(worlds, *located, *target, whole_number("iterations", iterations, 1, 100_000), damping)


def _located(worlds: Worlds, item: Any) -> tuple[str, int]:
    """A name that is both a site's and a body's means the site."""
    is_site = isinstance(item, Site) or (isinstance(item, str) and item in worlds.sites)
    if not is_site and isinstance(item, str) and item not in worlds.bodies:
        known = *worlds.sites.names, *worlds.bodies.names
        raise ValueError(f"There is no site or body named {item!r}. {suggestion(item, known)}")
    return ("sites", worlds.sites.index(item)) if is_site else ("bodies", worlds.bodies.index(item))


def _body(worlds: Worlds, group: str, number: int) -> int:
    return int(topology_of(worlds).layout.site_body[number]) if group == "sites" else number


@jax.jit(static_argnums=(1, 2))
def _jacobian(worlds: Worlds, group: str, number: int) -> Array:
    dofs = dofs_of(worlds)
    arm = getattr(worlds, group)[number].position[..., None, :] - dofs.origin
    return jnp.where(dofs.moves[_body(worlds, group, number), :, None], shift_twist(dofs.motion, arm), 0).swapaxes(
        -1, -2
    )


def _inertias(worlds: Worlds) -> tuple[Array, Array]:
    axes = axes_of(worlds.bodies.rotation)
    return worlds.bodies.mass, _einsum("...ki,...kl,...lj->...ij", axes, worlds.bodies.inertia, axes)


def _tendon_jacobian(worlds: Worlds, dofs: Dofs) -> Array:
    """(worlds, nv, tendons), of the fixed ones."""
    return jnp.stack(
        [tendon_slopes(worlds, int(j)) * single for j, single in zip(dofs.joint, dofs.single, strict=True)], -2
    )


@jax.jit
def _passive(worlds: Worlds) -> Array:
    dofs, joints, bodies = dofs_of(worlds), worlds.joints, worlds.bodies
    force = dofs.of_joints(joints.stiffness * (joints.equilibrium - joints.position), 0 * joints.stiffness)
    force -= dofs.of_joints(joints.damping, joints.free_damping) * worlds.qvel
    lift = (bodies.mass * (bodies.gravity_scale - 1))[..., None] * worlds.gravity[..., None, :]
    force += _einsum("...bik,...bk->...i", dofs.at(bodies.com_position)[..., :3], lift)
    if len(tendons := worlds.tendons):
        stretch = tendons.length - tendons.equilibrium
        pull = tendons.stiffness * (stretch - jnp.clip(stretch, -tendons.slack, tendons.slack))
        force -= matvec(_tendon_jacobian(worlds, dofs), pull + tendons.damping * tendons.velocity)
    return force


@jax.jit(static_argnums=(1, 2, 5))
def _solve(
    worlds: Worlds, group: str, number: int, position: Array, rotation: Array | None, iterations: int, damping: Array
) -> Solution:
    dofs, joints = dofs_of(worlds), worlds.joints
    used = dofs.moves[_body(worlds, group, number)]
    used = used & ~dofs.floats if (used & ~dofs.floats).any() else used
    reference = np.array(topology_of(worlds).joint_reference, worlds.gravity.dtype)[:, None]
    limits = jnp.where(
        joints.enable_limits[..., None], joints.limits + reference, np.array([-1e9, 1e9], reference.dtype)
    )
    lower, upper = (
        dofs.of_joints(x, jnp.full_like(x, free))
        for x, free in zip(jnp.unstack(limits, axis=-1), (-1e9, 1e9), strict=True)
    )

    def room(qpos: Array) -> tuple[Array, Array]:
        return lower - qpos[..., dofs.qpos], upper - qpos[..., dofs.qpos]

    def error_of(posed: Worlds) -> Array:
        own = getattr(posed, group)[number]
        if rotation is None:
            return position - own.position
        return joined(position - own.position, to_rotation_vector(multiply(rotation, conjugate(own.rotation))))

    def improve(qpos: Array, _: None) -> tuple[Array, None]:
        posed, (least, most) = worlds.set_state(qpos), room(qpos)
        error = error_of(posed)
        rows = _jacobian(posed, group, number)[..., : error.shape[-1], :] * used
        # A joint that is at a limit, and that the error presses further, is left out.
        pull = vecmat(error, rows)
        rows = jnp.where((((pull > 0) & (most <= 0)) | ((pull < 0) & (least >= 0)))[..., None, :], 0, rows)
        damped = (damping**2 + 0.1 * dot(error, error))[..., None, None] * jnp.eye(error.shape[-1])
        step = vecmat(jnp.linalg.solve(matmul(rows, rows.swapaxes(-1, -2)) + damped, error[..., None])[..., 0], rows)
        step *= _LONGEST_STEP / jnp.maximum(jnp.abs(step).max(-1, keepdims=True), _LONGEST_STEP)
        return moved(topology_of(worlds), qpos, jnp.clip(step, least, most)), None

    qpos = lax.scan(improve, worlds.qpos, length=iterations)[0]
    return Solution(qpos, norm(error_of(worlds.set_state(qpos))))
