"""An imported model's `qpos` and `qvel`, in MuJoCo's layout and meaning."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import choose
from jointwise._model import COORDINATE_SIZES, Topology
from jointwise._schema import POSED, Changes
from jointwise._solver import Layout, kernel_of
from jointwise.fuse import Table, each
from jointwise.spatial import conjugate, direction, multiply, rotate

from .batch import Batch, batch_of, run_kernel
from .kinematics import joint_reading, place_bodies

_IDENTITY = np.array([1.0, 0, 0, 0], np.float32)
_SCALARS = "hinge", "slide"
_MOTION = "position", "rotation", "linear_velocity", "angular_velocity", "rounding"


class Entry(NamedTuple):
    """One joint's place in `qpos` and `qvel`."""

    kind: str
    solver_joint: int
    slot: int  # Among all joints' six coordinates, flattened.
    sign: int
    reference: float
    qpos: int  # Where it starts.
    qvel: int


Entries = tuple[Entry, ...]


@lru_cache(maxsize=32)
def entries(topology: Topology) -> Entries:
    if topology.coordinates is None:
        raise ValueError("Only a scene from `Scene.from_file` or `Scene.from_mujoco` has `qpos` and `qvel`.")
    found, qpos, qvel = [], 0, 0
    for kind, joint in topology.coordinates:
        j, axis = topology.solver_joint[joint], topology.joint_axis[joint]
        slot = 6 * j + (axis if axis >= 0 else 3 if kind == "hinge" else 0)
        sign, reference = int(topology.joint_sign[joint]), float(topology.joint_reference[joint])
        found.append(Entry(kind, int(j), int(slot), sign, reference, qpos, qvel))
        qpos, qvel = qpos + COORDINATE_SIZES[kind][0], qvel + COORDINATE_SIZES[kind][1]
    return tuple(found)


def sizes(topology: Topology) -> tuple[int, int]:
    kinds = [entry.kind for entry in entries(topology)]
    return sum(COORDINATE_SIZES[kind][0] for kind in kinds), sum(COORDINATE_SIZES[kind][1] for kind in kinds)


@jax.jit
def qpos_of(worlds: Batch) -> Array:
    return _read(worlds, "position", sizes(worlds._topology)[0])


@jax.jit
def qvel_of(worlds: Batch) -> Array:
    return _read(worlds, "velocity", sizes(worlds._topology)[1])


def _read(worlds: Batch, name: str, size: int) -> Array:
    topology, values = worlds._topology, jnp.zeros((*batch_of(worlds), size), worlds._data.bodies.mass.dtype)
    return (
        run_kernel(worlds, kernel_of(read_coordinates, topology.layout, entries(topology), name), values)[1]
        if size
        else values
    )


def quaternion_starts(topology: Topology) -> list[int]:
    return [entry.qpos + 3 * (entry.kind == "free") for entry in entries(topology) if entry.kind in ("free", "ball")]


@jax.jit
def posed(worlds: Batch, qpos: Array, qvel: Array) -> Changes:
    """The arrays that change when the model is put at these coordinates.

    Nothing is left of the last step, unless the bodies stay about as they were. So writing back changes nothing.
    """
    topology, batch, joint_state = worlds._topology, batch_of(worlds), worlds._data.joint_state
    own, count = entries(topology), len(topology.layout.graph.lead)
    if not own:
        return worlds._data.forgotten()
    kernel = kernel_of(_write, topology.layout, own, topology.imported_joints)
    given = (jnp.broadcast_to(x, (*batch, x.shape[-1])) for x in (qpos, qvel))
    placed, *_, stays = run_kernel(worlds, kernel, *given, jnp.zeros(batch, bool))
    imported = np.isin(np.arange(count), topology.imported_joints)
    forgotten = worlds._data.forgotten()
    forgotten["world"]["last_step"] = np.int32(POSED)

    def of_imported(new: Array, old: Array) -> Array:
        return jnp.where(imported.reshape(count, *[1] * (old.ndim - len(batch) - 1)), new, old)

    forgotten["joint_state"] = {name: of_imported(x, joint_state[name]) for name, x in forgotten["joint_state"].items()}
    kept = {group: {name: worlds._data[group][name] for name in arrays} for group, arrays in forgotten.items()}
    changed = choose(~stays, forgotten, kept)
    changed["joint_state"] |= {"angles": placed.joint_state.angles}
    return changed | {"bodies": changed["bodies"] | {name: placed.bodies[name] for name in _MOTION}}


def _write(
    layout: Layout, own: Entries, order: tuple[int, ...], data: Table, qpos: Table, qvel: Table, stays: Table
) -> None:
    stays[()] = write_coordinates(layout, own, order, data, qpos, qvel)


def _each_entry(own: Entries, kinds: tuple[str, ...], body: Callable[[Any], None]) -> None:
    """Inside a kernel. `body` gets an `Entry` of numbers."""
    if chosen := [entry[1:] for entry in own if entry.kind in kinds]:
        table = Table.constant(tuple(map(np.array, zip(*chosen, strict=True))))
        each(len(chosen), lambda i: body(Entry("", *table[i])), parallel=True)


def read_coordinates(layout: Layout, own: Entries, name: str, data: Table, values: Table) -> None:
    """Inside a kernel: fill `values` with `qpos` if the name is "position", and with `qvel` if it is "velocity"."""
    bodies, state, graph, of_position = data.bodies, data.joint_state, Table.constant(layout.graph), name == "position"
    measured, axes_of_joint = Table.empty(len(state), Table.field(6)), defaultdict[int, tuple[int, ...]](tuple)
    for entry in own:
        if entry.kind in _SCALARS:
            axes_of_joint[entry.solver_joint] += (entry.slot % 6,)

    def measure(axes: tuple[int, ...], j: Array) -> None:
        """Only those axes are worked out, so a hinge pays for one angle."""
        linear, angular = joint_reading(layout, data, j)[name]
        for k in axes:
            measured[j, k] = linear[k] if k < 3 else angular[k - 3]

    def put(entry: Any, numbers: Any) -> None:
        for i, number in enumerate(numbers):
            values[(entry.qpos if of_position else entry.qvel) + i] = number

    def scalar(entry: Any) -> None:
        value = measured[entry.solver_joint, entry.slot - 6 * entry.solver_joint]
        put(entry, [value * entry.sign + entry.reference * of_position])

    def free(entry: Any) -> None:
        a = bodies[graph.body_a[entry.solver_joint]]
        spin = rotate(conjugate(a.rotation), a.angular_velocity)
        put(entry, [*a.position, *a.rotation] if of_position else [*a.linear_velocity, *spin])

    def ball(entry: Any) -> None:
        j = entry.solver_joint
        a, b, is_body = bodies[graph.body_a[j]], bodies[graph.body_b[j]], graph.body_b[j] < layout.bodies
        rest = jnp.where(is_body, multiply(b.rotation, state.rotation_b[j]), state.rotation_b[j])
        frame, spin = (
            multiply(a.rotation, state.rotation_a[j]),
            a.angular_velocity - jnp.where(is_body, b.angular_velocity, 0),
        )
        put(entry, multiply(conjugate(rest), frame) if of_position else rotate(conjugate(frame), spin))

    for axes in sorted(set(axes_of_joint.values())):
        each([j for j, used in axes_of_joint.items() if used == axes], partial(measure, axes), parallel=True)
    for kinds, read in ((_SCALARS, scalar), (("free",), free), (("ball",), ball)):
        _each_entry(own, kinds, read)


def write_coordinates(
    layout: Layout, own: Entries, order: tuple[int, ...], data: Table, qpos: Table, qvel: Table
) -> Array:
    """Inside a kernel: place the bodies of the joints in `order`. Returns whether they stay about as they were."""
    state, six = data.joint_state, Table.field(6)
    given = Table.zeros(
        len(state), {"position": six, "velocity": six, "rotation": Table.field(4), "spin": Table.field(3)}
    )
    locked = np.ones(6 * len(state), bool)
    for entry in own:
        first = entry.slot if entry.kind in _SCALARS else 6 * entry.solver_joint + 3 * (entry.kind == "ball")
        locked[first : first + COORDINATE_SIZES[entry.kind][1]] = False

    def take(table: Table, first: Array, count: int) -> Array:
        return jnp.stack([table[first + i] for i in range(count)])

    def scalar(entry: Any) -> None:
        at = entry.solver_joint, entry.slot - 6 * entry.solver_joint
        given.position[at] = (qpos[entry.qpos] - entry.reference) * entry.sign
        given.velocity[at] = qvel[entry.qvel] * entry.sign

    def ball(entry: Any) -> None:
        given.rotation[entry.solver_joint] = direction(take(qpos, entry.qpos, 4), _IDENTITY)[0]
        given.spin[entry.solver_joint] = take(qvel, entry.qvel, 3)

    def free(entry: Any) -> None:
        j, pose, twist = entry.solver_joint, take(qpos, entry.qpos, 7), take(qvel, entry.qvel, 6)
        back, in_a = conjugate(state.rotation_b[j]), state.rotation_a[j]
        given[j] = {
            "position": jnp.pad(rotate(back, pose[:3] - state.anchor_b[j]), (0, 3)),
            "velocity": jnp.pad(rotate(back, twist[:3]), (0, 3)),
            "rotation": multiply(multiply(back, direction(pose[3:], _IDENTITY)[0]), in_a),
            "spin": rotate(conjugate(in_a), twist[3:]),
        }

    each(order, lambda j: given.rotation.__setitem__((j, 0), 1), parallel=True)
    for kinds, write in ((_SCALARS, scalar), (("free",), free), (("ball",), ball)):
        _each_entry(own, kinds, write)
    stays = place_bodies(layout, order, data, given, Table.constant(locked.reshape(-1, 6)))
    each(order, lambda j: state.angles.__setitem__(j, given.position[j][3:]), parallel=True)
    return stays
