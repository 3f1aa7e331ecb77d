"""Derivatives that see contacts ahead (after Paulus et al., 2025, "Hard Contacts with Soft Gradients").

Two shapes that miss each other by a gap g, which is less than the scene's `gradient_smoothing` d, get a soft force

    f = m (ω² d s³ / 3 + 2 ω s² v)        s = 1 - g / d

along their normal, where m is their reduced mass and v their approach. It is a spring and a damper that fade out at d.
The motion never feels it: only its derivative is added, to that of the forces on the two bodies. The step's own
derivative then carries that through joints and real contacts.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._schema import Changes
from jointwise._solver import convex_pairs, find_near_misses, kernel_of
from jointwise._views import batch_of, replaced, run_kernel, state_of, topology_of
from jointwise.collision import PLANE, on_resized
from jointwise.spatial import (
    Pose,
    conjugate,
    cross,
    differential,
    direction,
    dot,
    invert_symmetric,
    matvec,
    norm,
    ratio,
    rotate,
)

from .scanning import scan_changes
from .worlds import Worlds

_FREQUENCY, _MOST_TURN = 5.0, 0.1  # ω in rad/s, and the most of it in one step, which keeps the derivative stable.
_TOUCHING = 1e-3  # m. A pair that is nearer, or that is within a tenth of d if that is less, has its real contact.
_UP = np.array([0, 0, 1], np.float32)


@jax.jit(static_argnums=(1, 2))
def step_smoothly(worlds: Worlds, steps: int, step: Callable[[Worlds, int], Worlds]) -> Changes:
    def advance(worlds: Worlds, *_: None) -> tuple[Worlds, None, None]:
        own = {name: state_of(worlds).bodies[name] for name in ("force", "torque")}
        return replaced(step(replaced(worlds, {"bodies": _applied(worlds)}), 1), {"bodies": own}), None, None

    return scan_changes(worlds, advance, None, steps)[0]


@jax.custom_jvp
def _applied(worlds: Worlds) -> dict[str, Array]:
    return {"force": worlds.bodies.force, "torque": worlds.bodies.torque}


@_applied.defjvp
def _with_near_misses(primals: tuple[Worlds], tangents: tuple[Worlds]) -> tuple[Any, Any]:
    (worlds,), topology = lax.stop_gradient(primals), topology_of(primals[0])
    shape, dtype = (*batch_of(worlds), len(convex_pairs(topology.layout))), worlds.gravity.dtype
    found = {"gap": jnp.full(shape, topology.gradient_smoothing, dtype), "points": jnp.zeros((*shape, 2, 3), dtype)}
    kernel = kernel_of(find_near_misses, topology.convex_layout)
    found = run_kernel(worlds, kernel, found, settings=(topology.gradient_smoothing,))[1]
    return _applied(*primals), jax.jvp(lambda worlds: _with_soft_forces(worlds, **found), primals, tangents)[1]


class _Side(NamedTuple):
    """One of the two shapes of every pair."""

    body: np.ndarray
    center: Array
    up: Array  # The shape's Z.
    point: Array  # It moves with the shape.
    arm: Array  # From its body's centre of mass.
    velocity: Array
    inverse_mass: Array
    inverse_inertia: Array  # In the body's axes.
    rotation: Array  # The body's.

    def response(self, normal: Array) -> Array:
        """The speed that a unit impulse along the normal would give the point, if its body were free."""
        lever = rotate(conjugate(self.rotation), cross(self.arm, normal))
        return self.inverse_mass + dot(lever, matvec(self.inverse_inertia, lever))


def _side(worlds: Worlds, shapes: np.ndarray, point: Array) -> _Side:
    layout = topology_of(worlds).layout
    shape, body = worlds.shapes[shapes.tolist()], worlds.bodies[layout.shape_body[shapes].tolist()]
    center, rotation = Pose(body.position, body.rotation).carrying(shape.position, shape.rotation)
    local = lax.stop_gradient(rotate(conjugate(rotation), point - center))
    point = center + rotate(rotation, on_resized(layout.shape_kind[shapes], local, shape.size))
    velocity = body.linear_velocity + cross(body.angular_velocity, point - body.position)
    inverse = jnp.vectorize(invert_symmetric, signature="(n,n)->(n,n)")(body.inertia)
    return _Side(
        layout.shape_body[shapes],
        center,
        rotate(rotation, jnp.broadcast_to(_UP, center.shape)),
        point,
        point - body.com_position,
        velocity,
        jnp.where(body.is_dynamic, ratio(1, body.mass), 0),
        jnp.where(body.is_dynamic[..., None, None], inverse, 0),
        body.rotation,
    )


def _with_soft_forces(worlds: Worlds, gap: Array, points: Array) -> dict[str, Array]:
    layout, reach = topology_of(worlds).layout, topology_of(worlds).gradient_smoothing
    ends = [shapes[convex_pairs(layout)] for shapes in layout.pairs.listed[:2]]
    a, b = (_side(worlds, shapes, points[..., i, :]) for i, shapes in enumerate(ends))
    misses = (gap > min(_TOUCHING, reach / 10)) & (gap < reach)
    fixed = direction(points[..., 0, :] - points[..., 1, :], _UP)[0]
    # The normal turns as that of two balls would, which also tells a flat face which way to go round.
    between = a.center - b.center
    turn = differential(between) * ratio(1, lax.stop_gradient(norm(between)))[..., None]
    turn = jnp.where((layout.shape_kind[ends[1]] == PLANE)[:, None], differential(b.up), turn)
    normal = fixed + turn - fixed * dot(fixed, turn)[..., None]
    nearness = jnp.where(misses, 1 - (gap + dot(fixed, differential(a.point - b.point))) / reach, 0)
    approach = dot(normal, b.velocity - a.velocity)
    approach -= lax.stop_gradient(jnp.minimum(approach, 0))  # Shapes that part do not pull, and are still damped.
    mass = lax.stop_gradient(ratio(1, a.response(fixed) + b.response(fixed)))
    rate = min(_FREQUENCY, _MOST_TURN / worlds.dt)
    force = (mass * rate * nearness**2 * (rate * reach * nearness / 3 + 2 * approach))[..., None] * normal
    forces, torques = worlds.bodies.force, worlds.bodies.torque
    for side, own in ((a, force), (b, -force)):
        forces = forces.at[..., side.body, :].add(own)
        torques = torques.at[..., side.body, :].add(cross(side.arm, own))
    return {"force": forces, "torque": torques}
