"""`step` and `forward`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jointwise._checks import is_traced
from jointwise._schema import READING, WARM_START, Changes
from jointwise._views import replaced, state_of, topology_of
from jointwise._worlds import Worlds
from jointwise._worlds import step as step_worlds
from jointwise.spatial import cross, rotate

from . import _inputs
from ._conversion import FREE, Conversion
from ._data import INPUTS, Data, at_start, motion_of
from ._model import Model
from ._parameters import joint_frames, parameters


def step(m: Model, d: Data) -> Data:
    """Advance by one time step."""
    d = kinematics(m, d)
    return d._with(worlds=_stepped(d), time=d.time + d.worlds.dt, _has_stepped=jnp.ones_like(d._has_stepped))


def forward(m: Model, d: Data) -> Data:
    """Work out frames, contacts, forces and sensors for the present state. It costs as much as two steps."""
    d = kinematics(m, d)
    # A step leaves mean velocities, so after a new pose only the second step's change is the acceleration.
    first = _stepped(d)
    second = _stepped(d._with(worlds=first))
    found = state_of(first).with_role(WARM_START, READING)
    del found["world"]["last_step"]
    for group in (group for group, arrays in found.items() if "acceleration" in arrays):
        found[group]["acceleration"] = state_of(second)[group].acceleration
    qacc = (second.qvel - first.qvel) / first.dt
    return d._with(worlds=replaced(d.worlds, found), _tried_qacc=qacc, _has_stepped=jnp.zeros_like(d._has_stepped))


def kinematics(m: Model, d: Data) -> Data:
    """Bring all that follows from positions and velocities up to date."""
    if not (isinstance(m, Model) and isinstance(d, Data)):
        given = " and ".join(f"{type(x).__module__}.{type(x).__name__}" for x in (m, d))
        raise TypeError(f"The model and the data must both be made with impl='jointwise', and these are {given}.")
    if d._conversion != m._conversion:
        d = _moved_to(m._conversion, d)
    is_concrete = not any(map(is_traced, jax.tree.leaves(m)))
    with jax.core.eval_context() if is_concrete else jax.named_scope("parameters"):
        changes = _parameters(m)
    batch = d.worlds.errors.shape
    changes, turns = jax.tree.map(lambda x: jnp.broadcast_to(x, (*batch, *x.shape)), (changes, m.body_iquat))
    worlds = replaced(d.worlds, changes)
    if "qpos0" in m._fields:
        worlds = _with_frames(worlds, joint_frames(m._conversion, m.qpos0))
    return d._with(worlds=worlds, _before=motion_of(worlds), _body_iquat=turns)


@jax.jit
def _parameters(m: Model) -> Changes:
    return parameters(m._conversion, m._fields)


def _moved_to(conversion: Conversion, d: Data) -> Data:
    """The same state in the worlds of a model that was changed after the data was made."""
    fresh = jax.tree.map(lambda x: jnp.broadcast_to(x, (*d.time.shape, *x.shape)), at_start(conversion))
    return fresh.replace(**{name: getattr(d, name) for name in INPUTS})


def _with_frames(worlds: Worlds, frames: dict[str, Array]) -> Worlds:
    """The bodies follow the new frames, so that `qpos` stays as it is. That is needed only after a reset."""
    state, topology = state_of(worlds).joint_state, topology_of(worlds)
    imported = np.isin(np.arange(len(topology.layout.graph.lead)), topology.imported_joints)[:, None]
    frames = {name: jnp.where(imported & state.attached[..., None], new, state[name]) for name, new in frames.items()}
    moved = replaced(worlds, {"joint_state": frames})
    differs = jnp.stack([(abs(new - state[name]) > 1e-6).any((-1, -2)) for name, new in frames.items()]).any(0)

    def follow() -> Changes:
        new = motion_of(replaced(moved, _inputs.placed(moved, worlds.qpos, worlds.qvel)))
        return jax.tree.map(lambda x, y: jnp.where(differs[..., None, None], x, y), new, motion_of(worlds))

    return replaced(moved, lax.cond(_in_any_world(differs), follow, lambda: motion_of(worlds)))


@custom_vmap
def _in_any_world(holds: Array) -> Array:
    """Also over the axes of `vmap`, under which `cond` would otherwise take both its branches."""
    return holds.any()


_in_any_world.def_vmap(lambda size, batched, holds: (_in_any_world(holds), False))


def _stepped(d: Data) -> Worlds:
    own = {name: state_of(d.worlds).bodies[name] for name in ("force", "torque")}
    applied = {"applied": state_of(d.worlds).joint_state.applied}
    return replaced(step_worlds(replaced(d.worlds, _applied(d))), {"bodies": own, "joint_state": applied})


@jax.jit
def _applied(d: Data) -> Changes:
    """`qfrc_applied`: on the axes of hinges and sliders, and as forces on the bodies of ball and free joints."""
    conversion, state, forces = d._conversion, state_of(d.worlds), d.qfrc_applied
    model, (joint, axis, sign), single = conversion.model, conversion.slots, conversion.is_single
    dofs, signs = np.zeros((2, *conversion.start.joint_state.applied.shape), int)
    dofs[joint[single], axis[single]], signs[joint[single], axis[single]] = model.jnt_dofadr[single], sign[single]
    changes: Any = {"joint_state": {"applied": forces[..., dofs] * signs.astype(forces.dtype)}} if model.nv else {}
    if single.all():
        return changes
    graph, joint, floats = (
        topology_of(d.worlds).layout.graph,
        joint[~single],
        (model.jnt_type[~single] == FREE)[:, None],
    )
    a, b, starts = graph.body_a[joint], graph.body_b[joint], model.jnt_dofadr[~single, None] + np.arange(3)
    rotation, bodies = state.bodies.rotation[..., a, :], np.arange(len(d.worlds.bodies))[:, None]
    force, torque = jnp.where(floats, forces[..., starts], 0), rotate(rotation, forces[..., starts + 3 * floats])
    torque -= cross(rotate(rotation, state.bodies.center_of_mass[..., a, :]), force)

    def on_bodies(values: Array) -> Array:
        shares = (bodies == a).astype(values.dtype) - (bodies == b)
        return (shares[..., None] * values[..., None, :, :]).sum(-2)

    return changes | {
        "bodies": {"force": state.bodies.force + on_bodies(force), "torque": state.bodies.torque + on_bodies(torque)}
    }
