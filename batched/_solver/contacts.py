"""Find one step's contacts, and say how fast each must open."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.collision._buffer import ContactBuffer
from jointwise.collision._filter import effective_filter, filters_meet
from jointwise.collision._geometry import ROUND, PlacedShape
from jointwise.collision._pairs import Pair, key_of
from jointwise.collision._search import Search
from jointwise.collision._sweep import Sweep
from jointwise.fuse import Table, each, routine, when
from jointwise.joints._bounds import least_speeds, position_noise, soft_speeds
from jointwise.joints._links import Links
from jointwise.spatial import axes_of, cross, dot, multiply, norm, point_velocity, ratio, rotate

from .bodies import Bodies
from .layout import STATIC, Layout

_FORESIGHT = 1.5  # Steps of approach for which a contact is made ahead of time.
_SURPRISE_SPEED = 1.5  # m/s that other contacts may add to an approach within the step.
_SKIN = 5e-4  # m
_SLOP = 5e-4  # m, and less for small shapes. Pushing out such overlaps would lift resting things and keep them rocking.
_LEAST_BOUNCE_SPEED = 0.01  # m/s
_MOST_PAIRS_AT_ONCE = 8192  # Their candidates take up to 2 MB in each world.


class Contact(NamedTuple):
    pair: Array  # Its shapes' key.
    body_a: Array
    body_b: Array
    closing: Array
    arm_a: Array  # From each body's centre.
    arm_b: Array
    normal: Array  # From B to A.
    velocity: Array  # Of A relative to B, at the start of the step.
    gap: Array
    friction: Array
    least_speeds: Array  # For the kept twist, and for the one that moves poses.
    delay: Array  # The part of the step that passes before it hits.
    lift: Array | None  # If soft: how fast it opens for each unit of sliding speed, as MuJoCo's convex friction does.


def new_buffer(layout: Layout) -> ContactBuffer:
    index, flag, vector, real = Table.field(dtype=int), Table.field(dtype=bool), Table.field(3), Table.field()
    lift = real if layout.is_soft else None
    row = Contact(index, index, index, flag, vector, vector, vector, vector, real, real, Table.field(2), real, lift)
    return ContactBuffer(
        layout.max_contacts, row, layout.max_contacts < layout.pairs.most_points, layout.usual_contacts
    )


def find(
    buffer: ContactBuffer,
    layout: Layout,
    shapes: Table,
    bodies: Bodies,
    links: Links | None,
    change: Table,
    softness: Array | None,
) -> None:
    """Fill the buffer. `change` is what the twists would do with no contacts."""
    index = Table.field(dtype=int)
    frames, h = bodies.frames, bodies.h
    placed, arms = _place_shapes(layout, shapes, bodies, change)
    body_of, materials = Table.constant(layout.shape_body), Table.constant(layout.materials)
    parted = _parted_by_joints(layout, links)
    filters = Table.empty(layout.bodies, (index, index))

    def set_filter(b: Array) -> None:
        body = bodies.table[b]
        filters[b] = effective_filter(body["layers"], body["masks"], body["type"] == STATIC, body["enabled"])

    def own_or(pair: Pair, which: int, usual: Array) -> Array:
        if not len(layout.materials.explicit):
            return usual
        own = materials.explicit[pair.explicit][which]
        return jnp.where((pair.explicit >= 0) & (own >= 0), own, usual)

    def allowed(pair: Pair) -> Array:
        a, b = body_of[pair.shape_a], body_of[pair.shape_b]
        return filters_meet(filters[a], filters[b]) & (frames.movable[a] | frames.movable[b]) & ~parted(pair, a, b)

    def consider(add: Callable, pair: Pair, position: Array, normal: Array, gap: Array) -> None:
        first, second = pair.shape_a, pair.shape_b
        lead = materials.priority[first] - materials.priority[second]
        a, b, center = body_of[first], body_of[second], placed.center[first]
        arm_a, arm_b = arms[first] + position, arms[second] + (center - placed.center[second]) + position
        velocity = point_velocity(frames.twist[a], arm_a) - point_velocity(frames.twist[b], arm_b)
        approach = -dot(normal, velocity)
        gain = -dot(normal, point_velocity(change[a], arm_a) - point_velocity(change[b], arm_b))
        gap = gap - own_or(pair, 1, shapes.margin[first] + shapes.margin[second])
        travel = h * jnp.maximum(approach + jnp.maximum(gain, 0), 0)

        def material(name: str, mix: str) -> Array:
            values = getattr(shapes, name)[first], getattr(shapes, name)[second]
            return jnp.where(lead == 0, mixed(*values, mix), jnp.where(lead > 0, *values))

        gait = bodies.gait
        walking, stride = (
            (False, 0) if gait is None else (gait.walking[a] | gait.walking[b], gait.reach[a] + gait.reach[b])
        )

        def insert() -> None:
            slop = jnp.minimum(_SLOP, 0.02 * placed.radius[first])
            restitution = jnp.where(walking, 0, material("restitution", layout.restitution_mix))
            speeds = jnp.stack(least_speeds(gap, position_noise(center), slop, h))
            hits, delay = _impact(gap, approach, gain, h)
            slip, touching = velocity, None
            if softness is not None:
                kept, moving, gripped, touching = soft_speeds(gap, -approach, softness, h)
                speeds, slip = jnp.stack([kept, moving]), velocity * gripped - normal * approach * (1 - gripped)
            speeds = when(
                hits & (restitution > 0), lambda _: _bounce(gap, approach, gain, delay, restitution, h), speeds
            )
            slips = (materials.slippery[first] | (lead < 0)) & (materials.slippery[second] | (lead > 0))
            friction = own_or(pair, 0, jnp.where(slips, 0, material("friction", layout.friction_mix)))
            friction = jnp.where(walking, 0, friction)
            # Friction will act on each body's surface, and not halfway across the gap that is still open.
            back = normal * jnp.where(hits & (friction > 0), jnp.maximum(gap, 0) / 2, 0)
            slip += cross(frames.twist[a][3:] + frames.twist[b][3:], back)
            lift = None if touching is None else friction * touching
            add(
                Contact(
                    key_of(first, second),
                    a,
                    b,
                    gap < travel,
                    arm_a + back,
                    arm_b - back,
                    normal,
                    slip,
                    gap,
                    friction,
                    speeds,
                    delay,
                    lift,
                )
            )

        when(gap < _FORESIGHT * travel + _SURPRISE_SPEED * h + _SKIN + stride, insert)

    each(layout.bodies, set_filter, parallel=True)
    search, insert = Search(layout.pairs, layout.forms, placed, allowed), routine(partial(consider, buffer.insert))
    if layout.by_levels and 0 < len(layout.pairs.listed.points) <= _MOST_PAIRS_AT_ONCE:
        report = search.at_once()
        report(partial(consider, buffer.append))
        if buffer.can_overflow:  # Only one at a time can they displace the shallowest.
            full = buffer.count[()] > buffer.capacity
            buffer.count[()] = jnp.where(full, 0, buffer.count[()])
            report(partial(consider, buffer.insert), only_if=full)
    else:
        search.in_turn(insert)
    if len(layout.pairs.swept):
        sweep = Sweep(layout.pairs, placed, frames.movable.__getitem__, layout.max_contacts)
        search.among_swept(sweep, insert)
        buffer.overflow.add((), sweep.overflow)


def _place_shapes(layout: Layout, shapes: Table, bodies: Bodies, change: Table) -> tuple[Table[PlacedShape], Table]:
    """Also returns each shape's arm from its body's centre."""
    count, vector, real, h = len(layout.shape_body), Table.field(3), Table.field(), bodies.h
    placed, arms = (
        Table.empty(count, PlacedShape(vector, Table.field(3, 3), vector, real, real)),
        Table.empty(count, vector),
    )
    body_of, is_round = Table.constant(layout.shape_body), Table.constant(np.isin(layout.shape_kind, ROUND))
    extra = Table.constant(layout.materials.reach)

    def place(s: Array) -> None:
        shape, frame = shapes[s], bodies.frames[body_of[s]]
        offset, size = rotate(frame.pose.rotation, shape["position"]), shape["size"]
        arm = arms[s] = offset - frame.center
        radius = jnp.where(is_round[s], size.sum(), norm(size))
        twists = jnp.stack([frame.twist, frame.twist + change[body_of[s]]])
        speed = (norm(point_velocity(twists, arm)) + radius * norm(twists[:, 3:])).max()
        reach = shape["margin"] + extra[s] + h * (_FORESIGHT * speed + _SURPRISE_SPEED / 2) + _SKIN / 2
        reach += 0 if bodies.gait is None else bodies.gait.reach[body_of[s]]
        axes = axes_of(multiply(frame.pose.rotation, shape["rotation"]))
        placed[s] = PlacedShape(frame.pose.position + offset, axes, size, radius, reach)

    each(layout.pairs.shapes, place, parallel=True)
    return placed, arms


def _parted_by_joints(layout: Layout, links: Links | None) -> Callable[[Pair, Array, Array], Array]:
    """A function of a pair of shapes and their bodies: whether a joint keeps them from colliding."""
    if not links:
        return lambda *_: jnp.bool(False)
    jointed = Table.zeros(int(layout.link_bond.max()) + 2, Table.field(dtype=bool))  # The last row, for -1, is False.
    link_bond = Table.constant(layout.link_bond)

    def parts(j: Array) -> Array:
        return links.state.attached[j] & ~links.rules.collide[j]

    def parted(pair: Pair, a: Array, b: Array) -> Array:
        def or_rewired(j: Array, so_far: Array) -> Array:
            first, second = links.ends[j]
            return so_far | (parts(j) & (((first == a) & (second == b)) | ((first == b) & (second == a))))

        return each(np.flatnonzero(layout.linkage.rewirable), or_rewired, jointed[pair.bond])

    each(np.flatnonzero(~layout.linkage.rewirable), lambda j: jointed.add(link_bond[j], parts(j)), parallel=True)
    return parted


def mixed(a: Array, b: Array, mix: str) -> Array:
    if mix == "geometric":
        return jnp.where(a * b > 0, jnp.sqrt(jnp.where(a * b > 0, a * b, 1)), 0)
    return (a + b) / 2 if mix == "mean" else jnp.maximum(a, b) if mix == "max" else jnp.minimum(a, b)


@jax.jit
def _impact(gap: Array, approach: Array, gain: Array, h: Array) -> tuple[Array, Array]:
    """Whether a contact hits within the step, and the part of the step that passes until then.

    Forces add `gain` to the approach over the whole step. A body that is no faster than two steps' worth of force
    makes it is at rest, and does not hit.
    """
    gap, travel = jnp.maximum(gap, 0), h * (approach + gain)
    hits = (approach > 2 * jnp.abs(gain) + _LEAST_BOUNCE_SPEED) & (gap < travel)
    return hits, jnp.where(hits, ratio(gap, h * (approach + gain * (1 + ratio(gap, travel)) / 2)), 0)


@jax.jit
def _bounce(gap: Array, approach: Array, gain: Array, before: Array, restitution: Array, h: Array) -> Array:
    """The least speeds of a contact that hits, from the time of impact and the speed saved before it.

    The `gain` up to the impact is reflected, and the rest is not. A twist is the mean over its step, so `approach`
    is half a step old, and the kept speed is that at mid-step.
    """
    rebound = restitution * (approach + gain * (before + 0.5))
    kept, leaving = rebound + gain * (before - 0.5), rebound - gain * (1 - before) / 2
    return jnp.stack([jnp.maximum(kept, 0), jnp.maximum(leaving, 0) * (1 - before) - jnp.maximum(gap, 0) / h])
