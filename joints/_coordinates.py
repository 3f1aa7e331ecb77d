"""A joint's coordinates, and its axes. Each coordinate is body A relative to body B.

    V_a - V_b = Σ axis_k velocity_k        velocity_k = dual_k · (V_a - V_b)

Both twists are taken at A's anchor, in world axes. Axes and duals are the rows of their matrices.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.spatial import (
    Pose,
    axes_of,
    conjugate,
    cross,
    direction,
    dot,
    from_rotation_vector,
    matmul,
    matvec,
    multiply,
    norm,
    ratio,
    rotate,
)


class Mount(NamedTuple):
    """One body's copy of a joint's frame, in the world."""

    arm: Array  # From the body's origin.
    rotation: Array
    axes: Array


class Turning(NamedTuple):
    angles: Array
    axes: Array
    duals: Array


@jax.jit
def mount(body: Pose, frame: Pose) -> Mount:
    rotation = multiply(body.rotation, frame.rotation)
    return Mount(rotate(body.rotation, frame.position), rotation, axes_of(rotation))


@jax.jit
def local_frame(body: Pose, arm: Array, rotation: Array) -> Pose:
    """The inverse of `mount`."""
    back = conjugate(body.rotation)
    return Pose(rotate(back, arm), multiply(back, rotation))


@jax.jit
def frame_to_capture(body: Pose, copy: Pose, written: Pose, pending: Array) -> tuple[Array, Array]:
    """Its arm and rotation: those `written` in world axes where each is `pending`, else those of the body's copy."""
    on_body = mount(body, copy)
    return (
        jnp.where(pending[..., :1], written.position - body.position, on_body.arm),
        jnp.where(pending[..., 1:], written.rotation, on_body.rotation),
    )


@jax.jit
def euler(a: Array, b: Array) -> Turning:
    """Intrinsic XYZ angles between the axes of two frames. They are singular at Y = ±π/2."""
    (a_x, a_y, a_z), (b_x, b_y, b_z) = jnp.unstack(a, axis=-2), jnp.unstack(b, axis=-2)
    middle, cosine = direction(cross(a_z, b_x), b_y)
    sines = jnp.stack([-dot(b_y, a_z), dot(b_x, a_z), -dot(b_x, a_y)], -1)
    cosines = jnp.stack([dot(b_z, a_z), cosine, dot(b_x, a_x)], -1)
    stretch = 1 / jnp.maximum(cosine, 1e-3)[..., None]
    duals = [cross(middle, a_z) * stretch, middle, cross(b_x, middle) * stretch]
    return Turning(_angle(sines, cosines), jnp.stack([b_x, middle, a_z], -2), jnp.stack(duals, -2))


@jax.jit(static_argnums=1)
def turned(rotation: Array, axis: int, angle: Array) -> Array:
    """About one of its own axes."""
    return multiply(rotation, from_rotation_vector(unwrap(angle, 0.0) * np.eye(3, dtype=angle.dtype)[axis], math.pi))


@jax.jit
def from_euler(rotation: Array, angles: Array, velocities: Array) -> tuple[Array, Array]:
    """The inverse of `euler`: from the rotation of B's copy of the frame, that of A's, and A's spin relative to B.

    As in MuJoCo, each whole turn changes the quaternion's sign.
    """
    spin = jnp.zeros_like(velocities)
    for axis in range(3):
        spin += axes_of(rotation)[axis] * velocities[axis]
        rotation = turned(rotation, axis, angles[axis])
    return jnp.where(jnp.round(angles / math.tau).sum() % 2 == 0, rotation, -rotation), spin


@jax.jit
def twist_angle(rotation: Array) -> Array:
    """About X. With no swing, that is the first of `euler`'s angles."""
    w, x = jnp.unstack(rotation[:2])
    return _angle(2 * w * x, w * w - x * x)


@jax.jit
def misalignment(a: Array, b: Array, hinged: Array) -> Array:
    """The turn from quaternion `b` to `a` in world axes, less any hinge's twist. Its length is 2 sin(angle / 2)."""
    w, x, y, z = jnp.unstack(multiply(conjugate(b), a))
    c, s = jnp.unstack(direction(jnp.stack([w, jnp.where(hinged, x, 0)]), np.array([1, 0], w.dtype))[0])
    return 2 * rotate(b, jnp.stack([jnp.where(hinged, 0, x * c), y * c - z * s, z * c + y * s]))


@jax.jit
def swing_and_twist(a: Array, b: Array) -> tuple[Array, Array]:
    """Split the rotation from quaternion `b` to `a` as swing · twist, the twist being about X.

    Returns the twist followed by the swing's rotation vector (Y and Z), and the swing's quaternion.
    """
    relative = multiply(conjugate(b), a)
    w, x, y, z = jnp.unstack(jnp.where(relative[..., :1] < 0, -relative, relative), axis=-1)
    half_twist, cosine = direction(jnp.stack([w, x], -1), np.array([1, 0], w.dtype))
    c, s = jnp.unstack(half_twist, axis=-1)
    lean = jnp.stack([y * c - z * s, z * c + y * s], -1)
    sine = norm(lean)
    twist, angle = jnp.unstack(2 * _angle(jnp.stack([s, sine], -1), jnp.stack([c, cosine], -1)), axis=-1)
    swing = lean * jnp.where(sine > 1e-6, ratio(angle, sine), 2)[..., None]
    real = jnp.stack([cosine, jnp.zeros_like(cosine)], -1)
    return jnp.concatenate([twist[..., None], swing], -1), jnp.concatenate([real, lean], -1)


@jax.jit
def cone(a: Mount, b: Mount, half_angles: Array) -> tuple[Turning, Array]:
    """Degrees of freedom chosen so that a ball's limits are plain bounds on them, and those bounds for the last two.

    They are the twist, the swing along the normal of the elliptical cone, and the swing across that normal.
    `half_angles` bound the swing about Y and about Z. If one is zero, the last two velocities are those swings.
    """
    angles, swing_rotation = swing_and_twist(a.rotation, b.rotation)
    twist, swing = jnp.split(angles, [1])
    first = np.array([1, 0], swing.dtype)
    normal = direction(jnp.where(half_angles.min() > 0, swing * half_angles[::-1] ** 2, first), first)[0]
    measures = jnp.stack([normal, normal[::-1] * np.array([-1, 1], swing.dtype)])

    # The swing vector changes at the angular velocity along itself, and at angle / sin(angle) of it across.
    radial, angle = direction(swing, first)
    sine = 2 * swing_rotation[0] * norm(swing_rotation[2:])
    across = jnp.where(angle > 1e-3, angle / jnp.maximum(sine, 1e-4), 1)
    along = matvec(measures, radial)[:, None] * radial
    gradients = matmul(along + across * (measures - along), axes_of(multiply(b.rotation, swing_rotation))[1:])
    twist_gradient = (a.axes[0] + b.axes[0]) / jnp.maximum(2 * swing_rotation[0] ** 2, 1e-6)
    duals = jnp.concatenate([twist_gradient[None], gradients])
    adjugate = cross(jnp.roll(duals, -1, 0), jnp.roll(duals, -2, 0))
    axes = adjugate * ratio(1, dot(adjugate[0], duals[0]))
    return Turning(jnp.concatenate([twist, matvec(measures, swing)]), axes, duals), norm(measures * half_angles)


@jax.jit
def sharpness(half_angles: Array, bound: Array) -> Array:
    """How much more an elliptical cone curves than a round one, where its tangent is `bound` from its axis."""
    area = half_angles[0] * half_angles[1]
    return jnp.where((area > 1e-8) & (area < 10), jnp.maximum(bound * ratio(bound, area) ** 2 - ratio(1, bound), 0), 0)


@jax.jit
def unwrap(angles: Array, near: Array) -> Array:
    """Add the whole turns that bring each angle closest to `near`."""
    return angles + math.tau * jnp.round((near - angles) / math.tau)


def _angle(sine: Array, cosine: Array) -> Array:
    return jnp.arctan2(sine, jnp.where(jnp.abs(sine) + jnp.abs(cosine) < 1e-12, 1, cosine))
