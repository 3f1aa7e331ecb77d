"""An imported model's `qpos` and `qvel`, in MuJoCo's layout and meaning."""

from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import choose
from jointwise._model import COORDINATE_SIZES, Topology
from jointwise._schema import POSED, Changes
from jointwise.spatial import conjugate, direction, multiply, rotate

from .batch import Batch, batch_of
from .kinematics import measure_axes, place_bodies

_IDENTITY = np.array([1.0, 0, 0, 0], np.float32)
_MOTION = "position", "rotation", "linear_velocity", "angular_velocity", "rounding"


class _Entry(NamedTuple):
    kind: str
    solver_joint: int
    slot: int  # Among all joints' six coordinates, flattened.
    sign: int
    reference: float
    qpos: int  # Where it starts.
    qvel: int


@lru_cache(maxsize=32)
def entries(topology: Topology) -> list[_Entry]:
    if topology.coordinates is None:
        raise ValueError("Only a scene from `Scene.from_file` or `Scene.from_mujoco` has `qpos` and `qvel`.")
    found, qpos, qvel = [], 0, 0
    for kind, joint in topology.coordinates:
        j, axis = topology.solver_joint[joint], topology.joint_axis[joint]
        slot = 6 * j + (axis if axis >= 0 else 3 if kind == "hinge" else 0)
        found.append(_Entry(kind, j, slot, topology.joint_sign[joint], topology.joint_reference[joint], qpos, qvel))
        qpos, qvel = qpos + COORDINATE_SIZES[kind][0], qvel + COORDINATE_SIZES[kind][1]
    return found


def sizes(topology: Topology) -> tuple[int, int]:
    kinds = [entry.kind for entry in entries(topology)]
    return sum(COORDINATE_SIZES[kind][0] for kind in kinds), sum(COORDINATE_SIZES[kind][1] for kind in kinds)


def _gather(worlds: Batch, name: str) -> Array:
    """Lay the scalar joints' values, then the others', side by side, and pick them in order."""
    own, bodies, joint_state = entries(worlds._topology), worlds._data.bodies, worlds._data.joint_state
    graph, of_position = worlds._topology.layout.graph, name == "position"
    slots = tuple(int(entry.slot) for entry in own if entry.kind in ("hinge", "slide"))
    parts = [measure_axes(worlds, name, slots)]
    picks, signs, references = [], [], []
    for entry in own:
        if entry.kind in ("hinge", "slide"):
            picks.append(slots.index(entry.slot))
            signs.append(entry.sign)
            references.append(entry.reference * of_position)
            continue
        a, b = graph.body_a[entry.solver_joint], graph.body_b[entry.solver_joint]
        rotation, spin = bodies.rotation[..., a, :], bodies.angular_velocity[..., a, :]
        if entry.kind == "free":
            linear = bodies["position" if of_position else "linear_velocity"][..., a, :]
            values = jnp.concatenate([linear, rotation if of_position else rotate(conjugate(rotation), spin)], -1)
        else:
            rest = joint_state.rotation_b[..., entry.solver_joint, :]
            if b < len(worlds._topology.bodies):
                rest, spin = multiply(bodies.rotation[..., b, :], rest), spin - bodies.angular_velocity[..., b, :]
            frame = multiply(rotation, joint_state.rotation_a[..., entry.solver_joint, :])
            values = multiply(conjugate(rest), frame) if of_position else rotate(conjugate(frame), spin)
        start, size = sum(part.shape[-1] for part in parts), values.shape[-1]
        parts.append(values)
        picks += range(start, start + size)
        signs += [1] * size
        references += [0.0] * size
    dtype = bodies.mass.dtype
    return jnp.concatenate(parts, -1)[..., np.array(picks, int)] * np.array(signs, dtype) + np.array(references, dtype)


@jax.jit
def qpos_of(worlds: Batch) -> Array:
    return _gather(worlds, "position")


@jax.jit
def qvel_of(worlds: Batch) -> Array:
    return _gather(worlds, "velocity")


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
    scalars = [entry for entry in own if entry.kind in ("hinge", "slide")]
    slots, at_qpos, at_qvel = (np.array([getattr(e, name) for e in scalars], int) for name in ("slot", "qpos", "qvel"))
    signs, references = (np.array([getattr(e, name) for e in scalars], qpos.dtype) for name in ("sign", "reference"))
    zeros = jnp.zeros((*batch, 6 * count), qpos.dtype)
    position = zeros.at[..., slots].set((qpos[..., at_qpos] - references) * signs).reshape(*batch, count, 6)
    velocity = zeros.at[..., slots].set(qvel[..., at_qvel] * signs).reshape(*batch, count, 6)
    rotation = jnp.broadcast_to(_IDENTITY.astype(qpos.dtype), (*batch, count, 4))
    spin = jnp.zeros_like(joint_state.force)
    locked = ~np.isin(np.arange(6 * count), slots).reshape(count, 6)
    for entry in own:
        if entry.kind in ("free", "ball"):
            skip, j = 3 * (entry.kind == "free"), entry.solver_joint
            locked[j, 3 - skip :] = False
            turn = direction(qpos[..., entry.qpos + skip : entry.qpos + skip + 4], _IDENTITY)[0]
            if entry.kind == "free":
                back = conjugate(joint_state.rotation_b[..., j, :])
                offset = rotate(back, qpos[..., entry.qpos : entry.qpos + 3] - joint_state.anchor_b[..., j, :])
                position = position.at[..., j, :3].set(offset)
                velocity = velocity.at[..., j, :3].set(rotate(back, qvel[..., entry.qvel : entry.qvel + 3]))
                turn = multiply(multiply(back, turn), joint_state.rotation_a[..., j, :])
            local = qvel[..., entry.qvel + skip : entry.qvel + skip + 3]
            local = rotate(conjugate(joint_state.rotation_a[..., j, :]), local) if entry.kind == "free" else local
            rotation, spin = rotation.at[..., j, :].set(turn), spin.at[..., j, :].set(local)

    given = {"position": position, "velocity": velocity, "rotation": rotation, "spin": spin}
    given["locked"] = jnp.broadcast_to(locked, position.shape)
    bodies, stays = place_bodies(worlds, given, topology.imported_joints)
    imported = np.isin(np.arange(count), topology.imported_joints)
    forgotten = worlds._data.forgotten()
    forgotten["world"]["last_step"] = np.int32(POSED)

    def of_imported(new: Array, old: Array) -> Array:
        return jnp.where(imported.reshape(count, *[1] * (old.ndim - len(batch) - 1)), new, old)

    forgotten["joint_state"] = {name: of_imported(x, joint_state[name]) for name, x in forgotten["joint_state"].items()}
    kept = {group: {name: worlds._data[group][name] for name in arrays} for group, arrays in forgotten.items()}
    changed = choose(~stays, forgotten, kept)
    changed["joint_state"] |= {"angles": of_imported(position[..., 3:], joint_state.angles)}
    return changed | {"bodies": changed["bodies"] | {name: bodies[name] for name in _MOTION}}
