"""The Jacobian of one step, by forward derivatives, in the coordinates of MuJoCo's `mjd_transitionFD`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._mechanics import displacement, moved
from jointwise._schema import move_hints
from jointwise._solver import Layout, kernel_of, step_settings, take_steps
from jointwise._views import (
    Entry,
    batch_of,
    entries,
    mesh_of,
    read_coordinates,
    replaced,
    sizes,
    state_of,
    topology_of,
    write_coordinates,
)
from jointwise.fuse import Table

from .stepping import step, steps_in_launch
from .worlds import Worlds

_GROUP = 16  # Lanes, in the widest processor's vector.


@jax.jit
def transition_matrices(worlds: Worlds) -> tuple[Array, Array]:
    topology, actuators = topology_of(worlds), worlds.actuators
    control = _inside(actuators.control, actuators.control_range)
    worlds = replaced(worlds, {"actuators": {"control": control}})
    states = 2 * sizes(topology)[1] + len(_with_dynamics(topology.layout))
    # Scripts and smoothing are worked out between kernels.
    find = _one_by_one if topology.controllers or topology.gradient_smoothing else _side_by_side
    jacobians = find(worlds, states, states + control.shape[-1]).mT
    return jacobians[..., :states], jacobians[..., states:]


def _inside(control: Array, bounds: Array) -> Array:
    """A control that is just at a bound, as a slack muscle's is, gets the derivative from within its range."""
    lower, upper = jnp.unstack(bounds, axis=-1)
    nudge = jnp.finfo(control.dtype).eps * jnp.maximum(jnp.abs(control), 1)
    return control + jnp.where(control == lower, nudge, 0) - jnp.where(control == upper, nudge, 0)


def _with_dynamics(layout: Layout) -> np.ndarray:
    return np.flatnonzero(layout.transmissions.dynamics)


def _parts(layout: Layout, change: Array, nv: int) -> list[Array]:
    """Of `qpos`, `qvel`, `act` and the controls."""
    return jnp.split(change, [nv, 2 * nv, 2 * nv + len(_with_dynamics(layout))], -1)


def _new_state(own: tuple[Entry, ...], qpos: Array, *others: Array) -> Array:
    return jnp.concatenate([displacement(own, lax.stop_gradient(qpos), qpos), *others], -1)


def _one_by_one(worlds: Worlds, _: int, columns: int) -> Array:
    topology, qpos, qvel, actuators = topology_of(worlds), worlds.qpos, worlds.qvel, worlds.actuators

    def transition(change: Array) -> Array:
        of_qpos, of_qvel, of_act, of_control = _parts(topology.layout, change, qvel.shape[-1])
        written = {"control": actuators.control + of_control}
        if of_act.size:
            written["activation"] = actuators.activation.at[..., _with_dynamics(topology.layout)].add(of_act)
        start = worlds.set_state(moved(entries(topology), qpos, of_qpos), qvel + of_qvel)
        end = step(replaced(start, {"actuators": written}))
        return _new_state(entries(topology), end.qpos, end.qvel, end.act)

    zeros = jnp.zeros((*batch_of(worlds), columns), qvel.dtype)
    derivative = jax.linearize(transition, zeros)[1]
    return jnp.moveaxis(lax.map(lambda unit: derivative(zeros + unit), jnp.eye(columns, dtype=zeros.dtype)), 0, -2)


def _side_by_side(worlds: Worlds, states: int, columns: int) -> Array:
    """Each column is a lane, and those of a world share its arrays. So they take the same branches, and move little."""
    topology, batch, start = topology_of(worlds), batch_of(worlds), (worlds.qpos, worlds.qvel)
    shared = jax.tree.map(lambda x: jnp.expand_dims(x, len(batch)), (state_of(worlds.set_state(*start)), *start))
    kernel = kernel_of(_transition, topology.layout, entries(topology), topology.imported_joints, hints=_hints)
    settings = step_settings(topology.layout, 1, topology.substeps, topology.dt, topology.iterations)
    options: Any = {"batch_ndim": len(batch) + 1, "backend": topology.backend, "mesh": mesh_of(worlds)}

    def derivatives(which: Array) -> Array:
        which, dtype = jnp.broadcast_to(which, (*batch, len(which))), start[0].dtype

        def transition(amount: Array) -> Array:
            return kernel(
                amount, which, jnp.zeros((*which.shape, states), dtype), *shared, settings=settings, **options
            )[2]

        return jax.jvp(transition, [jnp.zeros(which.shape, dtype)], [jnp.ones(which.shape, dtype)])[1]

    most = steps_in_launch(worlds)
    launches = -(-columns // most)
    lanes = -(-columns // launches)
    # So that no group of lanes has two worlds' branches to take.
    if (spare := -lanes % _GROUP) <= min(lanes // 8, most - lanes):
        lanes += spare
    numbers = np.arange(launches * lanes, dtype=np.int32).reshape(launches, -1)
    found = jnp.moveaxis(lax.map(derivatives, numbers), 0, len(batch))
    return found.reshape(*batch, numbers.size, states)[..., :columns, :]


def _hints(path: tuple[Any, ...]) -> dict[str, Any]:
    return move_hints(path) | {"may_share": path[0].idx > 2}


def _transition(
    layout: Layout,
    own: tuple[Entry, ...],
    order: tuple[int, ...],
    amount: Table,
    which: Table,
    result: Table,
    data: Table,
    qpos: Table,
    qvel: Table,
    *settings: Any,
) -> None:
    """The state one step after one coordinate or control has changed by an `amount`."""
    actuators, with_dynamics = data.actuators, _with_dynamics(layout).tolist()
    change = jnp.where(np.arange(len(result) + len(actuators)) == which[()], amount[()], 0)
    of_qpos, of_qvel, of_act, of_control = _parts(layout, change, len(qvel))
    qpos[()] = moved(own, qpos[()], of_qpos)
    qvel.add((), of_qvel)
    actuators.control.add((), of_control)
    for i, more in zip(with_dynamics, of_act, strict=True):
        actuators.activation.add(i, more)
    write_coordinates(layout, own, order, data, qpos, qvel)
    take_steps(layout, data, *settings, leaves_loads=False)
    read_coordinates(layout, own, "position", data, qpos)
    read_coordinates(layout, own, "velocity", data, qvel)
    result[()] = _new_state(own, qpos[()], qvel[()], *(actuators.activation[i][None] for i in with_dynamics))
