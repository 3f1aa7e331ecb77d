"""An imported model's equations of motion in the coordinates of `qvel`, for controllers.

    mass_matrix @ qacc + bias_force = applied forces + passive forces + contacts

Every array has the world axis first. The model's base is taken as still. A limb that has broken
off is left out of the rest's equations, and its own are those of a limb that hangs from something still.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from . import _mechanics
from ._checks import suggestion, whole_number
from ._mechanics import dofs_of, loop_equations, moved, passive_force, point_jacobian
from ._model import Site
from ._views import entries, sizes, topology_of
from ._worlds import Worlds, require_worlds, transition_matrices
from .spatial import (
    conjugate,
    dot,
    joined,
    matmul,
    matvec,
    multiply,
    norm,
    to_rotation_vector,
    vecmat,
)

__all__ = ["Solution", "bias_force", "inverse_dynamics", "inverse_kinematics", "jacobian", "linearize", "mass_matrix"]

_LONGEST_STEP = 0.5  # rad or m, of one iteration of inverse kinematics.
_CLOSING = 4  # More iterations, which only close the loops. A goal out of reach would keep them a little open.
_REDUNDANT = 1e-4  # Of their Jacobian's greatest singular value.


class Solution(NamedTuple):
    """What `inverse_kinematics` found."""

    qpos: Array
    error: Array  # The length of the error that is left, with any loop's gap: metres and, with a rotation, radians.


def mass_matrix(worlds: Worlds) -> Array:
    """With shape (worlds, nv, nv), and with the armature of joints and tendons."""
    return _mechanics.mass_matrix(require_worlds(worlds))


def bias_force(worlds: Worlds) -> Array:
    """Gravity's, the Coriolis and the centrifugal forces, as MuJoCo's `qfrc_bias`. It has shape (worlds, nv)."""
    return _mechanics.bias_force(require_worlds(worlds))


def jacobian(worlds: Worlds, site: Any) -> Array:
    """Takes `qvel` to a site's or a body's velocity and spin, in world axes. It has shape (worlds, 6, nv)."""
    return _jacobian(worlds, *_located(require_worlds(worlds), site))


def inverse_dynamics(worlds: Worlds, qacc: Any) -> Array:
    """The forces that give this acceleration, if no contact, limit, friction or loop acts, in the shape of `qvel`.

    As in MuJoCo, they also make up for springs and dampers, for a fluid and for `gravity_scale`.
    """
    if np.shape(qacc) not in (shape := require_worlds(worlds).qvel.shape, shape[-1:]):
        raise ValueError(f"`qacc` must have the shape of `qvel`, {shape}, not {np.shape(qacc)}.")
    return (
        matvec(mass_matrix(worlds), jnp.asarray(qacc, worlds.gravity.dtype))
        + bias_force(worlds)
        - passive_force(worlds)
    )


def inverse_kinematics(
    worlds: Worlds, site: Any, position: Any, rotation: Any = None, *, iterations: int = 50, damping: float = 0.01
) -> Solution:
    """Coordinates within the limits that bring a site or a body to a position, and perhaps to a rotation.

    It is damped least squares from the present `qpos`, so it finds a nearby solution. Loops and couplings stay closed.
    A floating base stays where it is, unless a loop holds it or nothing else moves the site.
    `damping` is in metres, and more of it takes shorter steps.
    """
    located, batch = _located(require_worlds(worlds), site), worlds.gravity.shape[:-1]
    for name, given, size in (("position", position, 3), ("rotation", rotation, 4)):
        if given is not None and np.shape(given) not in ((size,), (*batch, size)):
            raise ValueError(f"`{name}` must have shape ({size},) or {(*batch, size)}, not {np.shape(given)}.")
    target = (None if x is None else jnp.asarray(x, worlds.gravity.dtype) for x in (position, rotation))
    return _solve(worlds, *located, *target, whole_number("iterations", iterations, 1, 100_000), damping)


def linearize(worlds: Worlds) -> tuple[Array, Array]:
    """`A` and `B` of one step, with the present controls: a small change `dx` and `du` become `A @ dx + B @ du`.

    As in MuJoCo's `mjd_transitionFD`, `dx` is a change of `qpos` in the coordinates of `qvel`, then one of `qvel`, and
    then one of `act`. They are the step's own derivatives, so they include its contacts, limits and loops.
    """
    if not sizes(topology_of(require_worlds(worlds)))[1]:
        raise ValueError("This model has no joints, so it has no dynamics.")
    return transition_matrices(worlds)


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
    return point_jacobian(dofs_of(worlds), _body(worlds, group, number), getattr(worlds, group)[number].position).mT


@jax.jit(static_argnums=(1, 2, 5))
def _solve(
    worlds: Worlds, group: str, number: int, position: Array, rotation: Array | None, iterations: int, damping: Array
) -> Solution:
    dofs, joints = dofs_of(worlds), worlds.joints
    moves, loops = dofs.moves[..., _body(worlds, group, number), :], loop_equations(worlds)
    used = ~(moves & dofs.floats) | ~(moves & ~dofs.floats).any(-1, keepdims=True)
    used |= False if loops is None else (loops[1] != 0).any(-2)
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

    def improve(qpos: Array, seeks: Array) -> tuple[Array, None]:
        posed, (least, most) = worlds.set_state(qpos), room(qpos)
        error, loops = error_of(posed) * seeks, loop_equations(posed)
        rows = _jacobian(posed, group, number)[..., : error.shape[-1], :]

        def within_loops(used: Array) -> tuple[Any, Array]:
            """The step that closes them, and the site's Jacobian among the motions that keep them closed."""
            if loops is None:
                return jnp.zeros_like(least), rows * used[..., None, :]
            gaps, own, closing = loops[0], rows * used[..., None, :], loops[1] * used[..., None, :]
            inverse = jnp.linalg.pinv(closing, _REDUNDANT)
            return -matvec(inverse, gaps), own - matmul(matmul(own, inverse), closing)

        # A joint that is at a limit, and that the error presses further, is left out.
        step, free = within_loops(used)
        pull = step + vecmat(error, free)
        step, free = within_loops(used & ~(((pull > 0) & (most <= 0)) | ((pull < 0) & (least >= 0))))
        damped = matmul(free, free.mT) + (damping**2 + 0.1 * dot(error, error))[..., None, None] * jnp.eye(
            error.shape[-1]
        )
        step += vecmat(jnp.linalg.solve(damped, (error - seeks * matvec(rows, step))[..., None])[..., 0], free)
        step *= _LONGEST_STEP / jnp.maximum(jnp.abs(step).max(-1, keepdims=True), _LONGEST_STEP)
        return moved(entries(topology_of(worlds)), qpos, jnp.clip(step, least, most)), None

    qpos = lax.scan(improve, worlds.qpos, jnp.arange(iterations + _CLOSING * (loops is not None)) < iterations)[0]
    posed = worlds.set_state(qpos)
    gaps = [equations[0] for equations in [loop_equations(posed)] if equations]
    return Solution(qpos, norm(jnp.concatenate([error_of(posed), *gaps], -1)))
