"""The passes that make up a physics step. step.py has their order."""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from jointwise._checks import Error
from jointwise._schema import GENERAL, POSED
from jointwise._tuning import FAST_IN_FLIGHT, MOST_CLOSING_TURN, MOST_STIFFENING
from jointwise.fuse import Table, clear, each, when
from jointwise.joints import Joints, Loops, Trees
from jointwise.spatial import dot, norm, ratio

from .bodies import Bodies
from .contact_rows import within_circle
from .contact_solver import ContactSolver
from .contacts import ContactFinder
from .fast_spin import FastSpin
from .flags import flag
from .passivity import Passivity, kinetic_energy


def measure_joints(bodies: Bodies, joints: Joints, trees: Trees) -> None:
    """Find which joints hold, their coordinates, and the tension that they put on their bodies."""

    def measure(j: Array) -> None:
        joints.measure(j)
        (a, b), geometry = joints.ends[j], joints.geometry[j]
        force = _tension_counted(bodies, joints, j) + joints.state.position_force[j]
        bodies.add_tension(a, force, geometry.arm_a)
        bodies.add_tension(b, force, geometry.arm_b)

    joints.attach(bodies.enabled)
    trees.connect()
    joints.each_active(measure)


def _tension_counted(bodies: Bodies, joints: Joints, j: Array) -> Array:
    """Nothing flutters about an anchor that cannot move, so a lone pendulum stays exact."""
    a, b = joints.ends[j]
    return jnp.where(bodies.frames.movable[a] & bodies.frames.movable[b], joints.state.force[j], 0)


def apply_forces(bodies: Bodies, trees: Trees, gravity: Table) -> None:
    """Give each body its inertia, and the impulses of gravity, damping, drag and the user's forces."""

    def apply(b: Array) -> None:
        bodies.set_inertia(b)
        nothing = jnp.zeros(6, bodies.h.dtype)
        trees.set_impulse(b, when(bodies.frames.movable[b], lambda _: bodies.external_impulse(b, gravity[()]), nothing))

    each(bodies.count, apply, parallel=True)
    trees.set_impulse(bodies.count, 0)


def factor_loops(bodies: Bodies, trees: Trees, loops: Loops, world: Table) -> None:
    def apply_forces_again() -> None:
        """The loops needed the trees empty, to find their responses."""
        bodies.each_movable(lambda b: trees.apply_impulse(b, bodies.external_impulse(b, world.gravity[()])))
        trees.reload_joints()

    loops.prepare()
    flag(world, loops.overflow[()], Error.JOINT_OVERFLOW)
    when(trees.cleared[()], apply_forces_again, rare=True)


def start_on_chords(bodies: Bodies, trees: Trees, world: Table, passivity: Passivity) -> None:
    """`set_state` gives twists along the joints' arcs, and this step leaves them along chords.

    The difference is not in `qvel`, so it is added here. Without it, each write would take some of the momentum.
    """

    def add() -> None:
        twists = Table.zeros(bodies.count + 1, Table.field(6))
        trees.find_chord_twists(twists)

        def add_to(b: Array) -> None:
            impulse = bodies.momentum(b, twists[b])
            trees.apply_impulse(b, impulse)
            passivity.work.add(b, dot(impulse, bodies.frames.twist[b]))

        trees.each_jointed(add_to)

    when(world.last_step[()] == POSED, add, rare=True)
    world.last_step[()] = GENERAL


def update_velocity_terms(bodies: Bodies, joints: Joints | None, trees: Trees, fast_spin: FastSpin) -> None:
    """Take the gyroscopic, centripetal and Coriolis terms from the twists as solved so far."""

    def update_body(b: Array) -> None:
        trees.apply_angular_impulse(b, bodies.gyroscopic_impulse(b, trees.change[b]))

    bodies.each_movable(lambda b: when(~fast_spin.is_exact(b), lambda: update_body(b)))
    if joints:

        def update_joint(j: Array) -> None:
            joints.update_coriolis(j, trees.change)
            trees.update_target(j)

        joints.each_active(lambda j: when(~fast_spin.is_exact(*joints.ends[j]), lambda: update_joint(j)))


def find_joint_loads(
    bodies: Bodies, trees: Trees, contacts: ContactSolver | None, loops: Loops | None, passivity: Passivity
) -> None:
    def note_imbalance(b: Array) -> None:
        """`applied` lacks the joints' impulses, which cancel within an island."""
        passivity.imbalance[b] = (trees.applied[b] - bodies.momentum(b, trees.change[b]))[:3]

    def note_residual(b: Array) -> None:
        """A root has no joint to account for what rounding has added to its tree's momentum."""
        change = trees.change[b]
        passivity.work.add(b, dot(bodies.momentum(b, change) - trees.applied[b], bodies.frames.twist[b] + change / 2))

    def count_from_here() -> None:
        """From now on, `applied` has only what the position pass adds."""
        clear(trees.applied)
        if contacts:
            contacts.add_applied(-1)

    if contacts:
        contacts.add_applied(1)
    bodies.each_movable(note_imbalance)
    if loops:
        loops.if_any(loops.add_applied)
    trees.add_loads(bodies.momentum)
    bodies.each_movable(lambda b: when(~trees.jointed[b], lambda: note_residual(b)))
    if loops:
        loops.if_any(loops.add_loads)
        loops.if_any(count_from_here)


def note_joints_work(bodies: Bodies, joints: Joints, trees: Trees, passivity: Passivity) -> None:
    """With the loads of the velocity pass."""

    def add(j: Array) -> None:
        a, b = joints.ends[j]
        passivity.work.add(jnp.where(bodies.frames.movable[a], a, b), joints.constraint_work(j, bodies.velocity_change))

    def if_looped(j: Array) -> None:
        when(joints.active[j] & ~joints.in_tree[j], lambda: passivity.join(*joints.ends[j]), rare=True)

    joints.each_active(add)
    trees.downwards(lambda b: passivity.hang(b, trees.parent[b]))
    each(joints.count, if_looped)


def note_bodies_work(bodies: Bodies, fast_spin: FastSpin, passivity: Passivity) -> None:
    """The position pass turns a body by another spin than it keeps. That counts for a loose one too, if it is fast."""

    def note(b: Array) -> None:
        twist, change = bodies.frames.twist[b], bodies.velocity_change[b]
        energy = kinetic_energy(bodies.table.mass[b], bodies.inertia[b], twist + change)
        when(~passivity.is_in_island(b), lambda: passivity.note_loose(b, bodies.inertia[b], change, energy))
        passivity.enter(b)
        passivity.note(b, dot(bodies.inertial_impulse(b), (twist + change / 2)[3:]) - energy)

    def if_wanted(b: Array) -> None:
        is_fast = bodies.h * norm((bodies.frames.twist[b] + bodies.velocity_change[b])[3:]) > FAST_IN_FLIGHT
        when((passivity.is_in_island(b) | is_fast) & ~fast_spin.in_flight(b), lambda: note(b))

    bodies.each_movable(if_wanted)


def note_contacts_work(
    bodies: Bodies,
    finder: ContactFinder,
    contacts: ContactSolver,
    loops: Loops | None,
    data: Table,
    passivity: Passivity,
) -> None:
    """Only where they may add energy: in a bounce, wedged in a loop, or by the warm start of a jam that has ended."""
    change, gravity = bodies.velocity_change.__getitem__, data.world.gravity[()]
    note = partial(passivity.add_contacts, finder.buffer, data.contacts.impulse, change, gravity)
    may_jam = contacts.two_body.overshot[()] | (
        contacts.has_two_body_rows() & (loops.count[()] > 0 if loops else False)
    )
    when(finder.impacts.happen[()] | passivity.doubts_contacts[()] | may_jam, note, rare=True)


def add_position_bias(bodies: Bodies, joints: Joints, trees: Trees) -> None:
    """Record the joints' loads, and have them close the gaps that the velocities would leave."""

    def update(j: Array) -> None:
        joints.record(j)
        joints.add_position_bias(j, bodies.ahead)
        trees.update_target(j)

    bodies.look_ahead(trees.change, poses_only=True)
    clear(Table.join(joints.state.force, joints.state.torque))
    joints.each_active(update)


def find_position_forces(
    bodies: Bodies, joints: Joints, trees: Trees, contacts: ContactSolver | None, loops: Loops
) -> None:
    """What the position pass added to the joints' loads. A body that is placed anew in each step pulls hard."""

    def find() -> None:
        clear(joints.load)
        if contacts:
            contacts.add_applied(1)
        loops.add_applied()
        trees.add_loads(lambda b, change: bodies.momentum(b, change - bodies.velocity_change[b]))
        loops.add_loads()
        joints.each_active(record)

    def record(j: Array) -> None:
        """Tension adds inertia, which makes a conflict pull harder. So it may add no more than the loops have."""
        (a, b), geometry, root = joints.ends[j], joints.geometry[j], Table.constant(trees.forest.root)
        mass, inertia = loops.mass[root[a]] + loops.mass[root[b]]
        most = MOST_STIFFENING * ratio(inertia, bodies.h**2 * jnp.maximum(norm(geometry.arm_a), norm(geometry.arm_b)))
        force, tension = _tension_counted(bodies, joints, j), joints.load[j][:3] / bodies.h
        joints.state.position_force[j] = jnp.where(mass > 0, within_circle(force + tension, most) - force, 0)

    clear(joints.state.position_force)
    loops.if_any(find)


def limit_corrections(bodies: Bodies, trees: Trees, loops: Loops) -> None:
    """Shorten the position pass's move of a looped tree, where it would turn a body beyond the linear model."""
    root = Table.constant(trees.forest.root)

    def limit() -> None:
        widest = Table.zeros(len(root), Table.field())

        def measure(b: Array) -> None:
            turn = bodies.h * (trees.change[b] - bodies.velocity_change[b])[3:]
            widest[root[b]] = jnp.maximum(widest[root[b]], dot(turn, turn))

        def shorten(b: Array) -> None:
            share = MOST_CLOSING_TURN / jnp.sqrt(jnp.maximum(widest[root[b]], MOST_CLOSING_TURN**2))
            trees.change[b] = bodies.velocity_change[b] + share * (trees.change[b] - bodies.velocity_change[b])

        each(bodies.count, lambda b: when(bodies.frames.movable[b] & loops.touched[root[b]], lambda: measure(b)))
        bodies.each_movable(lambda b: when(widest[root[b]] > MOST_CLOSING_TURN**2, lambda: shorten(b)))

    loops.if_any(limit)


def drop_rounding(bodies: Bodies, contacts: ContactSolver) -> None:
    """Take off each speed what rounding may have added. Where two forces balance, that would build up to a drift."""
    rounding = Table.zeros(bodies.count + 1, Table.field())

    def slow(b: Array) -> None:
        velocity = (bodies.frames.twist[b] + bodies.velocity_change[b])[:3]
        error = within_circle(velocity, ratio(rounding[b], bodies.table.mass[b]))
        bodies.velocity_change.add(b, -jnp.pad(lax.stop_gradient(error), (0, 3)))

    contacts.two_body.add_rounding(rounding)
    bodies.each_movable(lambda b: when(rounding[b] > 0, lambda: slow(b)))


def look_ahead(bodies: Bodies, joints: Joints | None, trees: Trees) -> None:
    bodies.look_ahead(trees.change)
    if joints:
        joints.restore_warm_starts()
        when(joints.strained[()], lambda: trees.project(bodies.ahead), rare=True)
