"""How a soft contact's friction shares its normal impulse, in MuJoCo's two cones (Todorov, 2014).

Friction has two directions of sliding, and may have one of torsion and two of rolling. Each direction's impulse, over
its coefficient, may be at most its *part* of the normal impulse. The parts of a pyramidal cone add up to that impulse,
and those of an elliptic cone do so in their squares. A slip also lifts the contact, so they are found together with it.

A *trial* is the impulse that a row would take if it had no bound. Here each of friction's is over its coefficient.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jointwise.fuse import repeat
from jointwise.spatial import dot, ratio

_MOST_STEPS = 16  # Of Newton's method. Both equations are convex, and it starts on the side where it cannot overshoot.
_TOLERANCE = 1e-3  # Of the root. One more step follows.


def split_pyramid(normal: Array, trials: Array, give: Array, stiff: Array, used: Array) -> Array:
    """The parts, from the `normal` trial. `give` and `stiff` are the shares of compliance in the rows' responses.

    Each direction has two edges. Both bear while it sticks, and its part is then the same q for all. One bears while
    it slips, and the part is `stiff` q + (1 - `stiff`) trial. So the normal row is piecewise linear in q.
    """
    slipping = (1 - stiff) * trials
    if jnp.ndim(stiff):
        q = _root(_lower_part, normal / used.sum(), normal, slipping, give, stiff, used)
    else:  # Two like directions have so few pieces that all are tried.
        slopes, most = jnp.stack([jnp.full_like(stiff, 2), 1 + stiff, 2 * stiff, stiff]), slipping.max()
        q = _part_on_piece(normal, give, 2, slopes, jnp.stack([jnp.zeros_like(most), most, slipping.sum(), most])).min()
    return jnp.where(used, jnp.maximum(jnp.maximum(q, stiff * q + slipping), 0), 0)


def split_ellipsoid(normal: Array, trials: Array, masses: Array, normal_mass: Array) -> tuple[Array, Array]:
    """The normal impulse and the parts. The `masses` are the rows', each over the square of its coefficient.

    At the speed s of the whole slip, the normal impulse is `normal` + s `normal_mass`. Each part's share of it is
    trial / (`normal` + s (mass + `normal_mass`)), and their squares add up to 1, as in a trust region.
    """
    masses += normal_mass
    least = jnp.maximum(ratio(trials - normal, masses).max(), 0)
    speed = _root(_higher_speed, least, least, normal, trials, masses)
    squares, impulse = jnp.square(ratio(trials, normal + speed * masses)), jnp.maximum(normal + speed * normal_mass, 0)
    spare = jnp.where(speed > 0, 0, jnp.maximum(1 - squares.sum(), 0))  # While it sticks, any direction may take that.
    return impulse, impulse * jnp.sqrt(jnp.maximum(ratio(squares + spare, squares.sum() + spare), 1e-12))


def _root(improve: Callable[..., Array], start: Array, *others: Array) -> Array:
    """Only the last step has a derivative, and that is the root's."""

    def step(improve: Callable[[Array], Array], _: Array, old: Array) -> tuple[Array, Array]:
        new = improve(old)
        return new, jnp.abs(new - old) > _TOLERANCE * jnp.abs(new)

    start, held = lax.stop_gradient((start, others))
    return improve(*others, repeat(_MOST_STEPS, partial(step, partial(improve, *held)), start))


def _part_on_piece(normal: Array, give: Array, count: Array | int, slope: Array, offset: Array) -> Array:
    return (normal - (1 - give) * offset) / jnp.maximum(give * count + (1 - give) * slope, 1e-12)


@jax.jit
def _lower_part(normal: Array, slipping: Array, give: Array, stiff: Array, used: Array, q: Array) -> Array:
    slips = used & (stiff * q + slipping > jnp.maximum(q, 0))
    slope, offset = jnp.where(slips, stiff, used & (q > 0)).sum(), jnp.where(slips, slipping, 0).sum()
    return jnp.where(slope + give > 0, _part_on_piece(normal, give, used.sum(), slope, offset), q)


@jax.jit
def _higher_speed(least: Array, normal: Array, trials: Array, masses: Array, speed: Array) -> Array:
    inverses = ratio(1, normal + speed * masses)
    squares = jnp.square(trials * inverses)
    total = jnp.maximum(squares.sum(), 1e-12)
    return jnp.maximum(speed + (jnp.sqrt(total) - 1) * ratio(total, dot(squares, masses * inverses)), least)
