"""The order of the physics.

Two twists come out of one run of sweeps. The *kept* twist is the bodies' velocity. The sweeps then go on towards
the *pose* twist, which also closes joint gaps and overlaps, moves the poses, and is forgotten.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.fuse import Kernel, Table, clear, each, repeat, routine, when
from jointwise.joints._actuators import Actuators
from jointwise.joints._links import Links, follow_rules
from jointwise.joints._loops import Loops
from jointwise.joints._rules import derive_rules
from jointwise.joints._tendons import Tendons
from jointwise.joints._trees import Trees
from jointwise.spatial import dot

from .._errors import Error
from . import contacts
from .bodies import Bodies
from .bounds import find_bounds
from .cars import Cars
from .characters import Characters
from .fluid import Fluid
from .footing import Footing
from .kernels import kernel_of
from .layout import Layout
from .rows import Rows
from .script import Script
from .sites import Accelerometers

# Sweeps go on, up to this many times their usual number, while piles, loops or bounces still change their speeds.
_PATIENCE, _PILE_PATIENCE = 8, 32
_PATIENT_ROWS = 100  # A pile with more contacts gets fewer sweeps in proportion, down to the lesser patience.
_OVERRUN_EFFORT = 4  # Times the usual sweeps, while a limit gives way, as when a light head bears a whole body.

# The stages of a step. Each sweeps, and then prepares the next.
_FREE = 0  # No contacts yet: where would the bodies go?
_ROUGH = 1  # Half the sweeps, which show the twists well enough to redo the terms that depend on them.
_KEPT = 2
_POSE = 3


def settings(layout: Layout, steps: int, substeps: int, dt: float, iterations: int) -> tuple[Any, ...]:
    most = iterations * (_PILE_PATIENCE if layout.can_pile else _PATIENCE)
    return steps, steps * substeps, float(dt / substeps), iterations, most + 1


def kernel(layout: Layout) -> Kernel:
    return kernel_of(_run, layout)


def _run(layout: Layout, data: Table, *others: Any) -> None:
    """A scene with controllers also gets their script, for no more steps than that holds, and with no substeps."""
    *cues, steps, physics_steps, h, iterations, most = others
    rules, bounds, driven = None, None, np.union1d(layout.characters, layout.cars)
    if len(layout.linkage.lead):
        rules = derive_rules(layout.linkage, data.joints, h, layout.terms.link)
    if len(driven):
        bounds = find_bounds(layout, data.shapes, driven)

    def step(number: Array) -> None:
        accelerometers = Accelerometers(layout.site_body, data) if len(layout.site_body) else None
        script = Script(layout.scripted, cues[0], number, data.bodies) if cues else None
        if script:
            script.set_velocities()
        _Step(layout, data, rules, bounds, h).run(iterations, most)
        if script:
            script.set_poses()
        if accelerometers:
            accelerometers.record(h)

    drivers = [group for group in ("characters", "cars") if len(getattr(layout, group))]
    _flag_non_finite(data, ("bodies", "shapes", "joints", "links", "actuators", "contacts", *drivers))
    if rules:
        clear(data.links.just_broke)
        follow_rules(rules[1], data.links)
    if layout.bodies:
        each(physics_steps, step, checkpoint=True)
    _flag_non_finite(data, ("bodies",))
    data.world.steps.add((), steps)


class _Step:
    def __init__(self, layout: Layout, data: Table, rules: Any, bounds: Any, h: Array) -> None:
        self.layout, self.data, self.bounds = layout, data, bounds
        self.characters = (
            Characters(layout.characters, data.characters, data.bodies, h) if len(layout.characters) else None
        )
        gait = self.characters.gait if self.characters else None
        fluid = None if layout.drag_axes is None else Fluid(layout.drag_axes, data.world, h)
        self.bodies = bodies = Bodies(data.bodies, layout.bodies, h, gait, fluid)
        self.softness = data.world.softness[()] if layout.is_soft else None
        self.links = links = (
            Links(layout.linkage, rules, data.links, bodies.frames, h, self.softness, not layout.by_levels)
            if rules
            else None
        )
        self.trees = trees = Trees(
            layout.forest,
            links,
            bodies.frames,
            bodies.spatial_inertia,
            None if gait is None else gait.walking,
            layout.by_levels,
        )
        self.cars = Cars(layout, data, bounds, trees, h) if len(layout.cars) else None
        self.tendons = tendons = (
            Tendons(layout.terms, data.tendons, links) if links and layout.terms.link.size else None
        )
        self.loops = (
            Loops(layout.forest.loop_rows, links, trees, tendons) if links and layout.forest.loop_rows else None
        )
        driven = links and len(layout.transmissions.link)
        self.actuators = Actuators(layout.transmissions, data.actuators, links, tendons) if links and driven else None
        self.rows = Rows(layout, contacts.new_buffer(layout), trees, gait, h) if layout.max_contacts else None
        self.unsettled = Table.zeros((), Table.field(dtype=bool))

    def run(self, iterations: Array, most: Array) -> None:
        """The stages share one loop, and so one copy of the sweep's code."""

        def solve(stage: Array) -> None:
            half = iterations // 2
            closing = iterations if self.layout.by_levels else jnp.maximum(half, 1)
            usual = jnp.where(stage == _KEPT, iterations - half, jnp.where(stage == _POSE, closing, half)) * (
                stage != _FREE
            )
            longest = most - 1
            if self.rows and self.rows.can_share:
                afforded = iterations * _PILE_PATIENCE * _PATIENT_ROWS // jnp.maximum(self.rows.shared_count[()], 1)
                longest = jnp.clip(afforded, iterations * _PATIENCE, longest)
            patience = jnp.where(stage == _KEPT, longest, jnp.where(stage == _POSE, longest // 4, usual))

            def sweep(i: Array) -> Array:
                if self.links:
                    self.links.limits_unsettled[()] = False
                self._sweep(i, stage // _POSE)
                yielding = (i < usual * _OVERRUN_EFFORT) & self.links.limits_unsettled[()] if self.links else False
                return (i < usual) | yielding | ((i < patience) & self.unsettled[()])

            repeat(most, sweep)
            self.trees.receive_all()
            if self.cars:
                when(stage == _FREE, routine(self.cars.drive), rare=True)
            if self.rows:
                when(stage == _FREE, routine(self._find_contacts), rare=True)
            when(stage == _ROUGH, routine(self._refine), rare=True)
            when(stage == _KEPT, routine(self._keep), rare=True)

        if self.characters:
            routine(self.characters.drive)()
        routine(self._measure)()
        routine(self.trees.factor)()
        if self.loops:
            routine(self.loops.prepare)()
            _flag(self.data, self.loops.overflow[()], Error.JOINT_OVERFLOW)
            when(self.trees.cleared[()], routine(self._load_again), rare=True)
        each(range(_FREE if self.rows or self.cars else _ROUGH, _POSE + 1), solve)
        routine(self._integrate)()
        if self.characters:
            self.characters.finish()

    def _measure(self) -> None:
        """Place the bodies, read the links, and apply the forces on the bodies."""
        bodies, links = self.bodies, self.links
        bodies.place()
        if links:

            def measure(j: Array) -> None:
                links.measure(j)
                (a, b), geometry = links.ends[j], links.geometry[j]
                # Nothing flutters about an anchor that cannot move, so a lone pendulum stays exact.
                force = jnp.where(bodies.frames.movable[a] & bodies.frames.movable[b], links.tension(j), 0)
                bodies.pull(a, force, geometry.arm_a)
                bodies.pull(b, force, geometry.arm_b)

            links.attach(bodies.enabled)
            self.trees.connect()
            links.each_active(measure)
        if self.tendons:
            self.tendons.measure()
        if self.actuators:
            self.actuators.apply()

        def load(b: Array) -> None:
            bodies.weigh(b)
            impulse = when(bodies.frames.movable[b], lambda _: self._external_impulse(b), jnp.zeros(6, bodies.h.dtype))
            self.trees.load(b, impulse)

        each(bodies.count, load, parallel=True)
        self.trees.load(bodies.count, 0)

    def _external_impulse(self, b: Array) -> Array:
        return self.bodies.external_impulse(b, self.data.world.gravity[()])

    def _load_again(self) -> None:
        """The loops needed the trees empty, to find their responses."""
        self.bodies.each_movable(lambda b: self.trees.push(b, self._external_impulse(b)))
        self.trees.reload_links()

    def _find_contacts(self) -> None:
        assert self.rows
        buffer = self.rows.buffer
        contacts.find(buffer, self.layout, self.data.shapes, self.bodies, self.links, self.trees.change, self.softness)
        _flag(self.data, buffer.overflow[()], Error.CONTACT_OVERFLOW)
        routine(partial(buffer.inherit, self.data.contacts))(self.data.world.contacts[()])
        if self.characters:
            routine(Footing(self.layout, self.data, self.characters, self.bounds, buffer, self.trees).find)()
        routine(self.rows.prepare)()

    def _sweep(self, number: Array, twist: Array) -> None:
        """Solve every row once, and close the loops. A stage's first sweep only takes in its new impulses."""
        rows, trees, loops, with_rows = self.rows, self.trees, self.loops, number > 0

        def solve_shared() -> None:
            assert rows
            rows.solve_shared(twist, self.unsettled, backwards=number % 2 == 0)

        def share_in_turn() -> None:
            trees.receive_all()
            solve_shared()
            trees.send_all()

        def visit(b: Array, change: Array) -> tuple[Array, Array, Any]:
            return (
                rows.solve_grounded(twist, self.unsettled, b, change)
                if rows
                else (change, jnp.zeros_like(change), False)
            )

        def solve_trees() -> None:
            (trees.descend if trees.by_levels else trees.tour)(twist, visit)

        def close_loops() -> None:
            assert loops
            trees.receive_all()
            loops.solve(twist, self.unsettled)
            trees.send_all()

        self.unsettled[()] = False
        sharing = with_rows & (rows.shared_count[()] > 0) if rows and rows.can_share else False
        at_once = bool(rows and rows.at_once)
        when(not at_once and sharing, routine(share_in_turn), rare=True)
        when(with_rows, routine(solve_trees), rare=True)
        when(at_once and sharing, routine(solve_shared), rare=True)
        when(trees.by_levels or ~with_rows, trees.send_all, rare=True)
        if loops:
            loops.if_any(close_loops)

    def _refine(self) -> None:
        """Take the terms that depend on velocity from the twists as solved so far."""
        bodies, links, trees = self.bodies, self.links, self.trees
        bodies.each_movable(lambda b: trees.push_torque(b, bodies.gyroscopic_impulse(b, trees.change[b])))
        if links:

            def refine_link(j: Array) -> None:
                links.refine(j, trees.change)
                trees.follow(j)

            links.each_active(refine_link)

    def _keep(self) -> None:
        """Save the kept twist with its impulses and loads, and aim the links at closing their gaps."""
        bodies, links, trees = self.bodies, self.links, self.trees

        def keep_twist(b: Array) -> None:
            bodies.kept[b] = trees.change[b]

        bodies.each_movable(keep_twist)
        if self.rows:
            self._store_contacts(self.rows)
        if links:

            def keep_link(j: Array) -> None:
                links.record(j)
                links.close_gap(j, bodies.ahead)
                trees.follow(j)

            self._account_contacts(1)
            trees.add_loads(bodies.momentum)
            if self.loops:
                self.loops.if_any(self.loops.add_loads)
                self.loops.if_any(self._start_drag)
            if self.tendons:
                self.tendons.record()
            if self.actuators:
                self.actuators.record()
            bodies.look_ahead(trees.change, poses_only=True)
            clear(Table.join(links.state.force, links.state.torque))
            links.each_active(keep_link)

    def _store_contacts(self, rows: Rows) -> None:
        stored, buffer = self.data.contacts, rows.buffer

        def store(slot: Array) -> None:
            contact, impulse = buffer.contacts[slot], stored.impulse[slot]
            stored.pair[slot], stored.arm[slot] = contact.pair, contact.arm_a
            stored.loaded[slot] = dot(impulse, impulse) > 0
            stored.normal[slot], stored.gap[slot] = contact.normal, contact.gap

        rows.store_impulses(stored.impulse)
        buffer.each(store)
        self.data.world.contacts[()] = buffer.count[()]

    def _account_contacts(self, sign: int) -> None:
        if self.rows:
            self.rows.account(sign)

    def _start_drag(self) -> None:
        """From here on, `applied` counts only what the pose twist adds."""
        clear(self.trees.applied)
        self._account_contacts(-1)

    def _record_drag(self) -> None:
        """Find what the pose twist added to the links' loads. A body that is placed anew in each step drags hard."""
        bodies, links, loops = self.bodies, self.links, self.loops
        assert links and loops
        clear(links.load)
        self._account_contacts(1)
        self.trees.add_loads(lambda b, change: bodies.momentum(b, change - bodies.kept[b]))
        loops.add_loads()
        links.each_active(links.record_drag)

    def _integrate(self) -> None:
        self.bodies.look_ahead(self.trees.change)
        if links := self.links:
            if self.loops:
                clear(links.state.drag)
                self.loops.if_any(routine(self._record_drag))
            links.forget_pose_impulses()
            when(links.strained[()], lambda: self.trees.reseat(self.bodies.ahead), rare=True)
        self.bodies.integrate()


def _flag(data: Table, happened: Array, error: Error) -> None:
    data.world.errors[()] = data.world.errors[()] | jnp.where(happened, int(error), 0)


def _flag_non_finite(data: Table, groups: tuple[str, ...]) -> None:
    """Limits, friction and masks can swallow a NaN, so the inputs are checked as well as the results."""

    def size(row: Any) -> Array:
        """NaN or infinite if any number is. One sum costs far less than a test of each."""
        return jnp.abs(jnp.concatenate([x.ravel() for x in jax.tree.leaves(row) if x.dtype.kind == "f"])).sum()

    def has_bad(group: str) -> Array:
        table, bad = getattr(data, group), Table.empty((), Table.field(dtype=bool))

        finite = group not in ("joints", "actuators")  # Their bounds may be infinite.

        def check_row(i: Array) -> None:
            bad.add((), ~jnp.isfinite(size(table[i])) if finite else jnp.isnan(size(table[i])))

        def check() -> None:
            bad[()] = False
            used = jnp.maximum(data.world.contacts[()], 1) if group == "contacts" else None
            each(len(table), check_row, limit=used, parallel=True)

        routine(check)()  # So that groups of worlds can share it.
        return bad[()]

    found = [~jnp.isfinite(size(data.world.gravity[()])), *map(has_bad, groups)]
    _flag(data, jnp.stack(found).any(), Error.DIVERGED)
