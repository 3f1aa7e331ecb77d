"""How a soft contact's friction shares its normal impulse, in MuJoCo's two cones (Todorov, 2014).

Friction has two directions of sliding, and may have one of torsion and two of rolling. Each direction's impulse, over
its coefficient, may be at most its *part* of the normal impulse. The parts of a pyramidal cone add up to that impulse,
and those of an elliptic cone do so in their squares. A slip also lifts the contact, so they are found together with it.

A *trial* is the impulse that a row would take if it had no bound. Here each of friction's is over its coefficient.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.spatial import dot, ratio

_STEPS = (
    4  # Of Newton's method. Both equations are convex, and it comes to them from the side where it cannot overshoot.
)


@jax.jit
def split_pyramid(normal: Array, trials: Array, give: Array, stiff: Array, used: Array) -> Array:
    """The parts, from the `normal` trial. `give` and `stiff` are the shares of compliance in the rows' responses.

    Each direction has two edges. Both bear while it sticks, and its part is then the same q for all. One bears while
    it slips, and the part is `stiff` q + (1 - `stiff`) trial. So the normal row is piecewise linear in q.
    """
    count, slipping = used.sum(), (1 - stiff) * trials

    def parts(q: Array) -> Array:
        return jnp.where(used, jnp.maximum(jnp.maximum(q, stiff * q + slipping), 0), 0)

    def root(slopes: Array, offsets: Array) -> Array:
        return (normal - (1 - give) * offsets) / jnp.maximum(give * count + (1 - give) * slopes, 1e-12)

    if not jnp.ndim(stiff):  # Two like directions have so few pieces that all are tried.
        slopes = jnp.stack([jnp.full_like(stiff, 2), 1 + stiff, stiff])
        one = root(slopes, slipping.max() * np.array([0, 1, 1], trials.dtype)).min()
        return parts(jnp.minimum(one, root(2 * stiff, slipping.sum())))
    q = normal / count
    for _ in range(_STEPS):
        own = parts(q)
        slips = own > jnp.maximum(q, 0)
        slopes = jnp.where(slips, stiff, used & (q > 0))
        q = jnp.minimum(q, root(slopes.sum(), jnp.where(slips, slipping, 0).sum()))
    return parts(q)


@jax.jit
def split_ellipsoid(normal: Array, trials: Array, masses: Array, normal_mass: Array) -> tuple[Array, Array]:
    """The normal impulse and the parts. The `masses` are the rows', each over the square of its coefficient.

    At the speed s of the whole slip, the normal impulse is `normal` + s `normal_mass`. Each part's share of it is
    trial / (`normal` + s (mass + `normal_mass`)), and their squares add up to 1, as in a trust region.
    """
    masses += normal_mass
    speed = least = jnp.maximum(ratio(trials - normal, masses).max(), 0)
    for step in range(_STEPS):
        inverses = ratio(1, normal + speed * masses)
        squares = jnp.square(trials * inverses)
        total = jnp.maximum(squares.sum(), 1e-12)
        if step < _STEPS - 1:
            speed = jnp.maximum(speed + (jnp.sqrt(total) - 1) * ratio(total, dot(squares, masses * inverses)), least)
    impulse = jnp.maximum(normal + speed * normal_mass, 0)
    spare = jnp.where(speed > 0, 0, jnp.maximum(1 - total, 0))  # While it sticks, any direction may take that.
    return impulse, impulse * jnp.sqrt(jnp.maximum((squares + spare) / (total + spare), 1e-12))
