"""The order of the physics.

The *velocity pass* gives the bodies' new velocities, and the loads. The same sweeps then go on as the *position pass*,
which also closes joint gaps and overlaps. Its twists move the bodies and are then forgotten, so it adds no energy.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jointwise.fuse import Kernel, Table, clear, each, routine
from jointwise.joints import (
    POSITION_PASS,
    Actuators,
    Joints,
    Loops,
    Paths,
    Rules,
    Tendons,
    Trees,
    derive_rules,
    follow_rules,
)

from . import passes
from .bodies import Bodies
from .bounds import find_bounds
from .cars import Cars
from .characters import Characters
from .contact_solver import ContactSolver
from .contacts import ContactFinder
from .depth_first import DepthFirst
from .fast_spin import FastSpin
from .flags import flag_non_finite
from .fluid import Fluid
from .footing import Footing
from .kernels import kernel_of
from .layout import Layout
from .level_parallel import LevelParallel
from .script import Script
from .sites import Accelerometers
from .sweeps import Schedule, Solver, Stage, most_sweeps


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


def _step(
    layout: Layout, parts: _Parts, data: Table, schedule: Schedule, iterations: Array, most_sweeps: Array
) -> None:
    bodies, trees, joints, tendons, actuators, loops, contacts, finder, characters, footing, cars = parts
    fast_spin = FastSpin(bodies, trees, loops, contacts)
    before = _passes(
        characters and characters.drive,
        bodies.place,
        joints and partial(passes.measure_joints, bodies, joints, trees),
        tendons and tendons.measure,
        actuators and actuators.apply,
        partial(passes.apply_forces, bodies, trees, data.world.gravity),
        trees.factor,
        loops and partial(passes.factor_loops, bodies, trees, loops, data.world),
        tendons and partial(tendons.apply_explicit, trees),
        actuators and actuators.apply_to_bodies,
    )
    in_free_motion = _passes(
        cars and cars.drive,
        finder and finder.find_contacts,
        finder and actuators and partial(finder.adhere, actuators),
        footing and footing.find,
        contacts and partial(contacts.prepare, bodies.gait),
    )
    halfway = _passes(fast_spin.solve, partial(passes.update_velocity_terms, bodies, joints, trees, fast_spin))
    with_velocities = _passes(
        partial(bodies.store_velocities, trees.change),
        contacts and partial(contacts.store, data.contacts, data.world.contacts),
        (joints or loops) and partial(passes.find_joint_loads, bodies, trees, contacts, loops),
        tendons and tendons.record,
        actuators and actuators.record,
        joints and partial(passes.add_position_bias, bodies, joints, trees),
    )
    after = _passes(
        joints and loops and partial(passes.find_position_forces, bodies, joints, trees, contacts, loops),
        loops and partial(passes.limit_corrections, bodies, trees, loops),
        contacts and layout.can_pile and partial(passes.drop_rounding, bodies, contacts),
        fast_spin.fly,
        partial(passes.integrate, bodies, joints, trees),
        characters and characters.finish,
    )
    stages = [
        *[Stage(0, then=in_free_motion)] * bool(contacts or cars),
        Stage(iterations // 2, then=halfway),
        Stage(iterations - iterations // 2, then=with_velocities, extra=4),
        Stage(schedule.position_iterations(iterations), extra=1, phase=POSITION_PASS),
    ]
    before()
    Solver(schedule, trees, contacts, loops, most_sweeps).run(iterations, stages)
    after()


def _passes(*wanted: Any) -> Callable[[], None]:
    """Runs those that the scene has. Each is a function of its own in the kernel, so a profile shows its name."""

    def run() -> None:
        for one in filter(None, wanted):
            routine(one)()

    return run


def step_settings(layout: Layout, steps: int, substeps: int, dt: float, iterations: int) -> tuple[Any, ...]:
    return steps, steps * substeps, float(dt / substeps), iterations, most_sweeps(layout, iterations)


def step_kernel(layout: Layout) -> Kernel:
    return kernel_of(_run, layout)


def _run(layout: Layout, data: Table, *others: Any) -> None:
    """A scene with controllers also gets their script, for no more steps than that holds, and with no substeps."""
    *cues, steps, physics_steps, h, iterations, most = others
    schedule: Schedule = LevelParallel() if layout.level_parallel else DepthFirst()
    rules, bounds, driven = None, None, np.union1d(layout.characters, layout.cars)
    if len(layout.graph.lead):
        rules = derive_rules(
            layout.graph,
            data.joints,
            h,
            layout.terms.joint[np.arange(layout.terms.joint.shape[1]) < layout.terms.used[:, None]],
        )
    if len(driven):
        bounds = find_bounds(layout, data.shapes, driven)

    def step(number: Array) -> None:
        accelerometers = Accelerometers(layout, data)
        script = Script(layout.scripted, cues[0], number, data.bodies) if cues else None
        if script:
            script.set_velocities()
        _step(layout, _allocate(layout, data, schedule, rules, bounds, h), data, schedule, iterations, most)
        if script:
            script.set_poses()
        accelerometers.record(h)

    drivers = [group for group in ("characters", "cars") if len(getattr(layout, group))]
    flag_non_finite(data, ("bodies", "shapes", "joints", "joint_state", "actuators", "contacts", *drivers))
    if rules:
        clear(data.joint_state.just_broke)
        follow_rules(rules, data.joint_state)
    if layout.bodies:
        each(physics_steps, step, checkpoint=True)
    flag_non_finite(data, ("bodies",))
    data.world.steps.add((), steps)


def _allocate(layout: Layout, data: Table, schedule: Schedule, rules: Rules | None, bounds: Any, h: Array) -> _Parts:
    joints = tendons = actuators = loops = contacts = finder = footing = None
    characters = Characters(layout.characters, data.characters, data.bodies, h) if len(layout.characters) else None
    fluid = None if layout.drag_axes is None else Fluid(layout.drag_axes, data.world, h)
    bodies = Bodies(data.bodies, layout.bodies, h, characters.gait if characters else None, fluid)
    softness = data.world.softness[()] if layout.is_soft else None
    if rules:
        soft_limits = data.joints if layout.has_soft_limits else None
        joints = Joints(layout.graph, rules, data.joint_state, bodies.frames, h, softness, soft_limits, schedule)
    upright = characters.gait.walking if characters else None
    trees = Trees(layout.forest, joints, bodies.frames, bodies.spatial_inertia, upright, schedule)
    cars = Cars(layout, data, bounds, trees, h) if len(layout.cars) else None
    if len(layout.terms.used):
        paths = Paths(layout.segments, layout.terms, data, bodies.frames) if len(layout.segments.shape) else None
        tendons = Tendons(layout.terms, data.tendons, joints, paths, h)
    if (joints or tendons) and layout.forest.loop_rows:
        loops = Loops(layout.forest.loop_rows, trees, tendons, data.bodies)
    if len(layout.transmissions.joint):
        actuators = Actuators(layout.transmissions, layout.actuator_kinds, data, trees, tendons, h)
    if layout.max_contacts:
        finder = ContactFinder(layout, data, bodies, trees, schedule.search_listed)
        contacts = schedule.contact_rows(layout, finder.buffer, trees, h)
        footing = Footing(layout, data, characters, bounds, finder.buffer, trees) if characters else None
    return _Parts(bodies, trees, joints, tendons, actuators, loops, contacts, finder, characters, footing, cars)
