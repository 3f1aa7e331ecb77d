"""The order of the compiled step. Its laws are those of the general step, and so are its two passes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._tuning import DIVERGING, MOST_EXTRA_FOR_LIMITS, MOST_NEWTON_SOLVES, NEWTON_AFTER
from jointwise.fuse import Table, each, repeat, routine, when
from jointwise.joints import POSITION_PASS, VELOCITY_PASS, Actuators, ForceRanges, Paths, Rules, Tendons
from jointwise.spatial import dot, row_of

from ..contacts import ContactFinder
from ..extrapolation import Extrapolation
from ..layout import Layout
from ..overlaps import OverlapFinder
from ..sweeps import Stage, in_turn
from .bounded import JointBounds, TendonBounds
from .contacts import Contacts
from .coordinates import Coordinates
from .energy import Energy
from .equalities import Equalities
from .integration import integrate
from .links import Impulses, Links
from .loads import Loads
from .masses import Masses
from .rows import Unknowns
from .structure import for_all
from .velocity_terms import fly, settle


class CompiledStep:
    """The scratch of one physics step, from `coordinates` that have been measured. It has only what the scene uses."""

    def __init__(self, layout: Layout, data: Table, rules: Rules, coordinates: Coordinates, masses: Masses) -> None:
        tree, h = coordinates.tree, coordinates.h
        frames, transmissions = coordinates.bodies.frames, layout.transmissions
        self._tree, self._data, self._rules, self._coordinates, self._h = tree, data, rules, coordinates, h
        links = self._links = Links(coordinates, masses)
        self._z, self._spare = Unknowns(tree), Unknowns(tree)
        self._free = Unknowns(tree)  # The z that the impulses with no rows give by themselves.
        self._velocity = Table.empty(tree.ground, Table.field())  # At the end of the step, if others move the links.
        self._adheres = bool((transmissions.sticks >= 0).any()) or "adhesion" in data.contacts
        has_others = len(layout.terms.used) or len(tree.loops) or self._adheres or (transmissions.joint < 0).any()
        impulses: Any = Impulses(links, masses.on_bodies) if has_others else None
        self._impulses = impulses
        self._tendons = self._actuators = self._equalities = self._tendon_bounds = self._contacts = self._finder = None
        if len(layout.terms.used):
            paths = Paths(layout.segments, layout.terms, data, frames) if len(layout.segments.shape) else None
            self._tendons = Tendons(layout.terms, data.tendons if "tendons" in data else None, links, paths, h)
        if len(layout.transmissions.joint):
            self._actuators = Actuators(
                layout.transmissions,
                layout.actuator_kinds,
                data,
                impulses,
                links,
                self._tendons,
                ForceRanges(layout.ranged_dofs, data, frames, links, h) if layout.ranged_dofs else None,
                h,
                tree.as_built.actuator_kinds,
            )
        if len(tree.equalities.loop):
            self._equalities = Equalities(links, layout.graph, data.joints, self._tendons)
        self._bounds = JointBounds(layout, data, rules, links, self._equalities, self._z)
        if self._tendons and tree.as_built.bounded_tendons.any():
            self._tendon_bounds = TendonBounds(self._tendons, links, self._equalities, self._z)
        self._units: Any = Impulses(links) if self._equalities or self._tendon_bounds else None  # For making rows.
        if layout.max_contacts and len(tree.pairs.shapes):
            finder = OverlapFinder if tree.soft_contacts else ContactFinder
            self._finder = finder(layout, tree.pairs, data, coordinates.bodies, None, links.change_of)
            self._contacts = Contacts(layout, self._finder.buffer, links, self._equalities, self._z)
            self._extrapolation = Extrapolation(layout.max_contacts)
        self._watched, self._may_bounce = tree.watched_members, bool(self._finder and self._finder.speculates)
        self._energy = Energy(layout, data, rules, links) if len(self._watched) or self._may_bounce else None
        self._resolved = Table.empty((), Table.field(dtype=bool))
        self._find_changes = routine(self._outward)
        self._sweeps_positions = bool(
            tree.rigid_limits or self._tendon_bounds or (self._contacts and not tree.soft_contacts)
        )
        self._may_wedge = bool(self._contacts and self._contacts.may_sink)  # Those get the further sweeps.
        self._has_position_pass = self._sweeps_positions or bool(tree.equalities.rigid.any())
        self._keeps_velocities = self._has_position_pass or bool(len(tree.loose))

    def run(self, iterations: Array, most_sweeps: Array, wants_loads: Array) -> Array:
        """The joints' loads are left as they were, unless it `wants_loads`.

        It returns whether the step resolves the world's tension and velocity terms. If not, the world stays as it was.
        """
        links, tendons, actuators, finder, tree = self._links, self._tendons, self._actuators, self._finder, self._tree
        before = in_turn(
            partial(links.start, self._rules, self._data.joint_state),
            tendons and tendons.measure,
            actuators and actuators.apply,
            tendons and partial(tendons.apply_explicit, self._impulses),
            partial(links.factor, self._z, self._impulses),
            self._equalities and self._prepare_equalities,
            not tree.rigid_limits and self._bounds.prepare,
            self._tendon_bounds and partial(self._tendon_bounds.prepare, self._units),
        )
        with_contacts = in_turn(
            finder and finder.find_contacts,
            finder and self._adheres and partial(finder.adhere, actuators, self._impulses),
            finder
            and self._adheres
            and partial(self._add_to_z, partial(self._impulses.whiten, r=0, support=tree.whole_support)),
            self._contacts and self._contacts.prepare,
        )
        with_velocities = in_turn(
            self._keeps_velocities and self._keep_velocities,
            self._contacts
            and self._contacts.joins_trees
            and not tree.soft_contacts
            and partial(self._contacts.drop_rounding, self._velocity),
            self._bounds.store,
            self._contacts and partial(self._contacts.store, self._data.contacts, self._data.world.contacts),
            self._energy and self._note_work,
            tendons and self._finish_tendons,
            actuators and actuators.advance,
            partial(self._find_loads_if, wants_loads),
            tendons and tendons.record,
        )
        speculates = bool(finder and finder.speculates) or tree.rigid_limits
        stages = [
            *[Stage(0, then=with_contacts)] * speculates,
            Stage(iterations // 2, then=routine(self._update_velocity_terms)),
            Stage(iterations - iterations // 2, then=partial(self._after_velocity_pass, with_velocities), extra=4),
            *[Stage(jnp.maximum(iterations // 2, 1) * self._sweeps_positions, extra=1, phase=POSITION_PASS)]
            * self._has_position_pass,
        ]
        before()
        if not speculates:
            with_contacts()
        self._run_stages(stages, most_sweeps)
        self._if_resolved(routine(self._integrate))
        return self._resolved[()]

    def _if_resolved(self, body: Callable[[], None]) -> None:
        when(self._resolved[()], body)

    def _after_velocity_pass(self, body: Callable[[], None]) -> None:
        """Further sweeps can diverge, where friction wedges a rigid contact against limits."""

        def holds(k: Array) -> Array:
            return self._h * jnp.abs(self._solved_velocity(k) - self._velocity[k]) < DIVERGING

        if self._may_wedge:
            self._resolved[()] &= for_all(
                np.flatnonzero((self._tree.links.axis >= 3) & ~self._tree.links.floats), holds
            )
        self._if_resolved(body)

    def _run_stages(self, stages: list[Stage], most: Array) -> None:
        """They share one loop, so that there is only one copy of the sweep."""
        has_phases = stages[-1].phase != VELOCITY_PASS

        def run_stage(number: Array) -> None:
            usual, extra, phase = row_of(
                jnp.array([(one.iterations, one.extra, one.phase) for one in stages], np.int32), number
            )
            phase = phase if has_phases else VELOCITY_PASS

            def sweep() -> None:
                repeat(most, partial(self._sweep, usual, (most - 1) * extra // 4, phase), np.True_, masked=False)

            when(usual > 0, routine(sweep), rare=True)
            self._find_changes(phase)
            when(self._tree.rigid_limits and number < 2, routine(self._bounds.prepare), rare=True)
            for i, stage in enumerate(stages):
                if stage.then:
                    when(number == i, stage.then, rare=True)

        each(len(stages), run_stage)

    def _sweep(self, usual: Array, longest: Array, phase: Any, number: Array, live: Array) -> tuple[Array, Array]:
        done, unsettled = number + 1, Table.zeros((), Table.field(dtype=bool))
        if self._contacts:
            self._contacts.sweep(phase, live, (done >= usual) & (done < longest), done > usual, unsettled)
        if self._contacts and self._contacts.can_jam:
            when(number == 0, self._extrapolation.forget)
            self._hasten(self._contacts, done, unsettled[()])
        if self._tendon_bounds:
            self._tendon_bounds.sweep(phase, live)
        yielding = self._bounds.sweep(phase, live)  # Last, or a body that lies on its limits would never come to rest.
        live &= (done < usual) | (yielding & (done < usual * MOST_EXTRA_FOR_LIMITS)) | unsettled[()]
        return live, live

    def _hasten(self, contacts: Contacts, done: Array, unsettled: Array) -> None:
        """Another sweep follows."""
        last = NEWTON_AFTER * MOST_NEWTON_SOLVES
        is_due = contacts.has_newton and (done % NEWTON_AFTER == 0) & (done <= last)
        solves = contacts.has_newton and is_due & unsettled & contacts.needs_newton()

        def solve() -> None:
            routine(contacts.solve_by_newton)(solves)
            when(solves, self._extrapolation.forget)

        extrapolate = routine(partial(self._extrapolation.run, contacts.revise), "extrapolate")
        when(is_due, lambda: when(solves, solve, rare=True, masked=False), rare=True)
        when(unsettled & jnp.logical_not(solves), extrapolate, rare=True)

    def _prepare_equalities(self) -> None:
        assert self._equalities and self._units
        self._equalities.prepare(self._units)
        self._free.set(0, self._z, 0, self._tree.whole_support)
        self._equalities.project(self._z, 0, self._tree.whole_support)

    def _add_to_z(self, whiten: Callable[[Unknowns], None]) -> None:
        whole, one = self._tree.whole_support, jnp.ones_like(self._h)
        whiten(self._spare)
        if self._equalities:
            self._free.push(self._spare, 0, whole, one)
            self._equalities.project(self._spare, 0, whole)
        self._z.push(self._spare, 0, whole, one)

    def _outward(self, phase: Any) -> None:
        if self._equalities:
            self._spare.set(0, self._z, 0, self._tree.whole_support)
            self._equalities.restore(self._spare, phase)
        self._links.outward(self._spare if self._equalities else self._z)

    def _update_velocity_terms(self) -> None:
        settled = settle(self._links, self._z, self._spare, self._add_to_z, partial(self._find_changes, VELOCITY_PASS))
        if self._may_wedge:
            self._keep_velocities()
        too_much = self._links.would_flutter() | self._links.turns_too_fast() | self._bounds.must_turn_rigid()
        self._resolved[()] = (
            settled & ~too_much & (self._energy.is_resolved() if self._energy and len(self._watched) else True)
        )

    def _note_work(self) -> None:
        """Of a tree that is not watched, only the contacts count."""
        assert self._energy
        energy, others = self._energy, np.setdiff1d(np.arange(len(self._tree.members.body)), self._watched)
        energy.connect(self._watched)
        energy.note(self._contacts.touched[()] if self._contacts else 0)
        if (finder := self._finder) and self._may_bounce:

            def note_contacts() -> None:
                energy.connect(others)
                impulses, gravity = self._data.contacts.impulse, self._data.world.gravity[()]
                energy.passivity.add_contacts(finder.buffer, impulses, self._links.change_of, gravity)

            when(finder.impacts.happen[()] | energy.passivity.doubts_contacts[()], note_contacts, rare=True)

    def _integrate(self) -> None:
        if len(self._tree.loose):
            fly(self._links, self._contacts.touched[()] if self._contacts else 0, self._velocity)
        velocity = self._velocity.__getitem__ if self._keeps_velocities else self._solved_velocity
        integrate(
            self._coordinates, self._data.joint_state.angles, velocity, lambda k: self._h * self._solved_velocity(k)
        )
        if self._energy:
            wanted = bool(len(self._watched)) or (self._finder is not None and self._finder.impacts.happen[()])
            when(wanted, routine(self._energy.passivity.enforce), rare=True)

    def _solved_velocity(self, k: Array) -> Array:
        return self._links.dofs.velocity[k] + self._links.dofs.change[k]

    def _keep_velocities(self) -> None:
        self._links.each(lambda k: self._velocity.__setitem__(k, self._solved_velocity(k)))

    def _finish_tendons(self) -> None:
        """Find the change of velocity and the impulse of each that has a row. A lock's impulse comes with the loads."""
        tendons, links, built = self._tendons, self._links, self._tree.as_built
        assert tendons

        def finish(t: Array) -> None:
            change = tendons.each_term(
                t, lambda j, k, slope, total: total + slope * links.dofs.change[links.place(j, k)], 0 * self._h
            )
            change = tendons.each_wrench(t, lambda b, wrench, total: total + dot(wrench, links.change_of(b)), change)
            tendons.dofs.change[t], dof = change, tendons.dofs[t]
            is_sprung = ~tendons.is_explicit(t) & ~tendons.locked[t]
            impulse = jnp.where(is_sprung, dof.explicit_impulse - dof.diagonal * change, 0) + tendons.bound_impulse[t]
            tendons.load.add(t, impulse)
            tendons.pull(self._impulses, t, impulse)

        each(
            np.flatnonzero(built.implicit_tendons | built.bounded_tendons),
            lambda t: when(tendons.active[t], partial(finish, t)),
        )

    def _find_loads_if(self, wanted: Array) -> None:
        when(wanted, routine(self._find_loads), rare=True)

    def _find_loads(self) -> None:
        loads, is_looped = Loads(self._links, self._rules, self._data.joint_state), self._tree.equalities.rigid.any()
        if self._actuators:
            self._actuators.record()
        if self._contacts:
            self._contacts.apply(self._impulses.apply_impulse if is_looped else self._links.masses.on_bodies.add)
        if self._equalities:
            self._equalities.find_soft_loads(self._impulses)
        if self._equalities and is_looped:
            whole, excess, minus = self._tree.whole_support, self._spare, -jnp.ones_like(self._h)
            excess.push(self._free, 0, whole, minus)
            self._bounds.apply(self._impulses)
            self._impulses.whiten(self._free, 0, whole)
            excess.push(self._free, 0, whole, minus)
            self._equalities.find_rigid_loads(excess, self._impulses)
        if self._equalities:
            self._equalities.record_loads(loads.record)
        loads.record_trees()
