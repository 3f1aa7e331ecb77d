"""The order of the physics.

The *velocity pass* gives the bodies' new velocities, and the loads. The same sweeps then go on as the *position pass*,
which also closes joint gaps and overlaps. Its twists move the bodies and are then forgotten, so it adds no energy.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._schema import COMPILED, GENERAL, UNRESOLVED, BodyArrays, JointState, field_at, move_hints
from jointwise._tuning import LEAST_BOUNCE_SPEED
from jointwise.fuse import Kernel, Table, clear, each, routine, when
from jointwise.joints import (
    POSITION_PASS,
    Actuators,
    ForceRanges,
    Joints,
    Loops,
    Paths,
    Rules,
    Tendons,
    Trees,
    can_break,
    delay_controls,
    derive_rules,
    follow_rules,
    judge_loads,
)

from . import passes
from .bodies import Bodies
from .bounds import find_bounds
from .cars import Cars
from .characters import Characters
from .compiled import CompiledStep, Coordinates, Masses, for_all, is_as_built
from .contact_solver import ContactSolver
from .contacts import ContactFinder
from .fast_spin import FastSpin
from .flags import flag_non_finite
from .fluid import Fluid
from .footing import Footing
from .holders import Holders
from .kernels import kernel_of
from .layout import Layout
from .passivity import Passivity
from .script import Script
from .sites import Accelerometers
from .substeps import in_substeps, scale_impulses
from .sweeps import Solver, Stage, in_turn, most_sweeps


class _Parts(NamedTuple):
    """The scratch of one physics step. A scene has only those that it uses."""

    bodies: Bodies
    trees: Trees
    joints: Joints | None
    tendons: Tendons | None
    actuators: Actuators | None
    loops: Loops | None
    contacts: ContactSolver | None
    finder: ContactFinder | None
    characters: Characters | None
    footing: Footing | None
    cars: Cars | None


def _step(layout: Layout, parts: _Parts, data: Table, iterations: Array, most_sweeps: Array) -> None:
    bodies, trees, joints, tendons, actuators, loops, contacts, finder, characters, footing, cars = parts
    fast_spin = FastSpin(bodies, trees, loops, contacts)
    passivity = Passivity(np.arange(layout.bodies), bodies)
    before = in_turn(
        characters and characters.drive,
        bodies.place,
        joints and partial(passes.measure_joints, bodies, joints, trees),
        tendons and tendons.measure,
        actuators and actuators.apply,
        partial(passes.apply_forces, bodies, trees, data.world.gravity),
        trees.factor,
        loops and partial(passes.factor_loops, bodies, trees, loops, data.world),
        joints and partial(passes.start_on_chords, bodies, trees, data.world, passivity),
        tendons and partial(tendons.apply_explicit, trees),
    )
    in_free_motion = in_turn(
        cars and cars.drive,
        finder and finder.find_contacts,
        finder and partial(finder.adhere, actuators, trees),
        footing and footing.find,
        contacts and partial(contacts.prepare, bodies.gait),
    )
    halfway = in_turn(fast_spin.solve, partial(passes.update_velocity_terms, bodies, joints, trees, fast_spin))
    with_velocities = in_turn(
        partial(bodies.store_velocities, trees.change),
        contacts and partial(contacts.store, data.contacts, data.world.contacts),
        (joints or loops) and partial(passes.find_joint_loads, bodies, trees, contacts, loops, passivity),
        joints and partial(passes.note_joints_work, bodies, joints, trees, passivity),
        partial(passes.note_bodies_work, bodies, fast_spin, passivity),
        finder and contacts and partial(passes.note_contacts_work, bodies, finder, contacts, loops, data, passivity),
        cars and cars.record,
        tendons and tendons.record,
        actuators and actuators.record,
        actuators and actuators.advance,
        joints and partial(passes.add_position_bias, bodies, joints, trees),
        loops and partial(loops.if_any, loops.drop_self_stress),
    )
    after = in_turn(
        joints and loops and partial(passes.find_position_forces, bodies, joints, trees, contacts, loops),
        loops and partial(passes.limit_corrections, bodies, trees, loops),
        contacts and layout.can_stack and partial(passes.drop_rounding, bodies, contacts),
        fast_spin.fly,
        partial(passes.look_ahead, bodies, joints, trees),
        bodies.integrate,
        passivity.enforce,
        characters and characters.finish,
    )
    stages = [
        *[Stage(0, then=in_free_motion)] * bool(contacts or cars),
        Stage(iterations // 2, then=halfway),
        Stage(iterations - iterations // 2, then=with_velocities, extra=4),
        Stage(jnp.maximum(iterations // 2, 1), extra=1, phase=POSITION_PASS),
    ]
    before()
    Solver(trees, contacts, loops, cars, most_sweeps).run(iterations, stages)
    after()


def step_settings(layout: Layout, steps: int, substeps: int, dt: float, iterations: int) -> tuple[Any, ...]:
    return steps, steps * substeps, float(dt / substeps), iterations, most_sweeps(layout, iterations)


def step_kernel(layout: Layout) -> Kernel:
    return kernel_of(_run, layout, hints=_hints_for_two_steps if layout.articulation else move_hints)


def _hints_for_two_steps(path: tuple[Any, ...]) -> dict[str, Any]:
    """A group of worlds pays for both steps if some take each. These arrays show the usual reasons."""
    return {"steers": field_at(path) in (JointState.fields["attached"], BodyArrays.fields["type"])} | move_hints(path)


def _run(layout: Layout, data: Table, *others: Any) -> None:
    drivers = [group for group in ("characters", "cars") if len(getattr(layout, group))]
    flag_non_finite(data, ("bodies", "shapes", "joints", "joint_state", "actuators", "contacts", *drivers))
    take_steps(layout, data, *others, leaves_loads=True)
    flag_non_finite(data, ("bodies",), only=("position", "rotation", "linear_velocity", "angular_velocity"))


def take_steps(layout: Layout, data: Table, *others: Any, leaves_loads: bool) -> None:
    """A scene with controllers also gets their script, for no more steps than that holds, and with no substeps."""
    *cues, steps, physics_steps, h, iterations, most = others
    h = data.world.timestep[()] if "timestep" in data.world else h
    rules, bounds, driven = _rules(layout, data, h), None, np.union1d(layout.characters, layout.cars)
    if len(driven):
        bounds = find_bounds(layout, data.shapes, driven)

    def substep(h: Array) -> None:
        _step(layout, _allocate(layout, data, rules, bounds, h), data, iterations, most)
        if rules:
            judge(h)

    def general_step() -> None:
        if "flutter" in data.bodies:
            flag_non_finite(data, ("bodies",), only=("flutter",))
        in_substeps(layout, data, h, substep)

    def judge(h: Array) -> None:
        when(watches_loads, lambda: judge_once(h), rare=True)

    def either_step(number: Array) -> None:
        assert layout.articulation and rules
        coordinates = Coordinates(layout, layout.articulation, data, rules, h)
        masses = Masses(coordinates, data.world, _fluid(layout, data, h))
        fits = (
            when(as_built, lambda _: routine(partial(coordinates.measure, masses.add))(), np.False_, masked=False)
            & as_built
        )
        wants_loads = (leaves_loads and number == physics_steps - 1) | watches_loads

        def compiled_step(_: Array) -> Array:
            return CompiledStep(layout, data, rules, coordinates, masses).run(iterations, most, wants_loads)

        def in_its_place() -> None:
            """The compiled step finds loads only when they are read, so what it left must not count as tension."""
            tension = Table.join(data.joint_state.force, data.joint_state.position_force)
            when(last == COMPILED, partial(clear, tension))
            when(last == COMPILED, partial(clear, data.bodies.flutter))
            # Its sweeps could not take back the huge impulses of a jam that has just ended.
            is_stale = coordinates.tree.soft_contacts and fits & (last == COMPILED)
            when(is_stale, partial(scale_impulses, data, jnp.zeros_like(h)))
            general_step()

        done, last = when(fits, routine(compiled_step), np.False_, rare=True), data.world.last_step[()]
        when(done, partial(judge, h))
        when(~done, routine(in_its_place), rare=True)
        gave_up = fits | (last == UNRESOLVED)
        data.world.last_step[()] = jnp.where(done, COMPILED, jnp.where(gave_up, UNRESOLVED, GENERAL))

    def step(number: Array) -> None:
        accelerometers = Accelerometers(layout, data)
        script = Script(layout.scripted, cues[0], number, data.bodies) if cues else None
        if script:
            script.set_velocities()
        if "history" in data.actuators:
            delay_controls(layout.transmissions, data.actuators, h)
        holders = Holders(layout, data, h) if len(layout.holders) else None
        either_step(number) if layout.articulation else general_step()
        if holders:
            holders.restore()
        if script:
            script.set_poses()
        accelerometers.record(h)

    if rules:
        clear(data.joint_state.just_broke)
        follow_rules(rules, data.joint_state)
        judge_once = routine(partial(_judge_loads, data, rules))
        findings = Table.empty((), (Table.field(dtype=bool),) * 2)
        routine(partial(_inspect, layout, data, rules, findings))()  # So that groups of worlds can share it.
        as_built, watches_loads = findings[()]
    if layout.bodies:
        each(physics_steps, step, checkpoint=True)
    data.world.steps.add((), steps)


def find_fast_path(layout: Layout, data: Table, found: Table, h: Array) -> None:
    """Whether the next step is the compiled one. A world that it could not resolve last time is taken to stay so."""
    rules = _rules(layout, data, h)
    assert layout.articulation and rules
    fits = Coordinates(layout, layout.articulation, data, rules, h).measure()
    found[()] = fits & (data.world.last_step[()] != UNRESOLVED) & is_as_built(layout, layout.articulation, data, rules)


def _rules(layout: Layout, data: Table, h: Array) -> Rules | None:
    return derive_rules(layout.graph, data.joints, h, layout.terms.tied) if len(layout.graph.lead) else None


def _fluid(layout: Layout, data: Table, h: Array) -> Fluid | None:
    return Fluid(layout, data, h) if layout.drag else None


def _inspect(layout: Layout, data: Table, rules: Rules, findings: Table) -> None:
    """Whether the world is as it was built, and whether every step's loads count, and not only the last one's."""
    watches_loads = "peak" in data.joint_state or ~for_all(len(rules.joints), lambda j: ~can_break(rules.joints[j]))
    findings[()] = (
        is_as_built(layout, layout.articulation, data, rules) if layout.articulation else False,
        watches_loads,
    )


def _judge_loads(data: Table, rules: Rules, h: Array) -> None:
    """A contact that was pushed on across an open gap has the rest of its hit to come."""
    stored = data.contacts
    flag_non_finite(data, ("joint_state",), only=("last_impulses",))

    def or_unfinished(slot: Array, so_far: Array) -> Array:
        return so_far | (stored.loaded[slot] & (stored.gap[slot] > h * LEAST_BOUNCE_SPEED))

    hit_began = each(len(stored), or_unfinished, np.False_, limit=data.world.contacts[()])
    judge_loads(rules.joints, data.joint_state, hit_began, h)


def _allocate(layout: Layout, data: Table, rules: Rules | None, bounds: Any, h: Array) -> _Parts:
    joints = tendons = actuators = loops = contacts = finder = footing = None
    characters = Characters(layout.characters, data.characters, data.bodies, h) if len(layout.characters) else None
    bodies = Bodies(data.bodies, layout.bodies, h, characters.gait if characters else None, _fluid(layout, data, h))
    if rules:
        joints = Joints(layout.graph, rules, data, bodies.frames, h)
    upright = characters.gait.walking if characters else None
    trees = Trees(layout.forest, joints, bodies.frames, bodies.spatial_inertia, upright)
    cars = Cars(layout, data, bounds, trees, h) if len(layout.cars) else None
    if len(layout.terms.used):
        paths = Paths(layout.segments, layout.terms, data, bodies.frames) if len(layout.segments.shape) else None
        tendons = Tendons(layout.terms, data.tendons if "tendons" in data else None, joints, paths, h)
    if (joints or tendons) and layout.forest.loop_rows:
        loops = Loops(trees, tendons, data.bodies, layout.has_islands)
    if len(layout.transmissions.joint):
        ranges = (
            ForceRanges(layout.ranged_dofs, data, bodies.frames, joints, h) if layout.ranged_dofs and joints else None
        )
        actuators = Actuators(layout.transmissions, layout.actuator_kinds, data, trees, joints, tendons, ranges, h)
    if layout.max_contacts:
        finder = ContactFinder(layout, layout.pairs, data, bodies, joints, trees.change.__getitem__)
        contacts = ContactSolver(layout, finder.buffer, trees, h)
        footing = Footing(layout, data, characters, bounds, finder.buffer, trees) if characters else None
    return _Parts(bodies, trees, joints, tendons, actuators, loops, contacts, finder, characters, footing, cars)
