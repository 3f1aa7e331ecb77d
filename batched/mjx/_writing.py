"""Bring a `Data`'s worlds into line with the model that is about to step them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jointwise._checks import is_traced
from jointwise._mjmodel import field_of
from jointwise._schema import PARAMETER, Changes
from jointwise._views import replaced, state_of, topology_of
from jointwise._worlds import Worlds, motion_of

from . import _inputs
from ._conversion import Conversion
from ._data import INPUTS, Data, at_start
from ._frames import OF_LOOPS, OF_TREES, loop_frames, static_bodies, tree_frames
from ._model import Model
from ._parameters import outgrown, parameters, uses_of, written_by


def as_model_has_it(m: Model, d: Data) -> tuple[Data, Changes]:
    """Only what the model has replaced is written. What an earlier model wrote, and this one does not, is put back.

    Also gives the parameters that are as they were built, unless the data has been edited.
    """
    conversion = m._conversion
    if (differences := _differences(conversion, d._conversion)) is None:
        fresh = jax.tree.map(lambda x: jnp.broadcast_to(x, (*d.time.shape, *x.shape)), at_start(conversion))
        d = type(d)(conversion, **fresh._parts).replace(**{name: getattr(d, name) for name in INPUTS})
        differences = frozenset()
    fields = {name: value for name, value in m._fields.items() if value is not conversion.field(name)}
    for name, value in fields.items():
        if np.shape(value) != (shape := np.shape(field_of(conversion.model, name))):
            raise ValueError(
                f"The model's `{name}` must have shape {shape}, not {np.shape(value)}. For a batch, use `jax.vmap`."
            )
    names = differences.union(fields)
    with jax.named_scope("parameters") if any(map(is_traced, fields.values())) else jax.core.eval_context():
        changes, frames, is_outgrown = _values(conversion, names, fields)
    changes, frames = jax.tree.map(lambda x: jnp.broadcast_to(x, (*d.time.shape, *x.shape)), (changes, frames))
    writes = np.packbits([bool(names & OF_TREES)] + [bool(use.reads & names) for use in uses_of(conversion)])
    left = d._written & ~writes
    has_old_frames = jnp.unpackbits(left, -1, count=1)[..., 0] > 0
    worlds = replaced(_put_back(conversion, d.worlds, left, changes), changes, is_outgrown | has_old_frames)
    worlds = _with_frames(conversion, worlds, frames) if frames else worlds
    kept = {name: jnp.broadcast_to(getattr(m, name), old.shape).astype(old.dtype) for name, old in d._of_model.items()}
    as_built = state_of(worlds).with_role(PARAMETER)
    for group, own in as_built.items():
        for name in (*changes.get(group, ()), *frames.get(group, ()), *_inputs.PARAMETERS):
            own.pop(name, None)
    return d._with(worlds=worlds, _of_model=kept, _written=jnp.broadcast_to(writes, left.shape)), as_built


@lru_cache(maxsize=64)
def _differences(ours: Conversion, theirs: Conversion) -> frozenset[str] | None:
    """The fields in which the model differs from the one that the data was made for. None if its worlds will not do."""
    if ours == theirs:
        return frozenset()
    rules = [[use.rule for use in uses_of(one)] for one in (ours, theirs)]
    if not ours.can_step(theirs) or rules[0] != rules[1]:
        return None
    names = OF_TREES.union(OF_LOOPS, *(use.reads for use in uses_of(ours)))
    return frozenset(
        name for name in names if not np.array_equal(field_of(ours.model, name), field_of(theirs.model, name))
    )


@jax.jit(static_argnums=(0, 1))
def _values(conversion: Conversion, names: frozenset[str], fields: Mapping[str, Any]) -> tuple[Changes, Changes, Array]:
    """The parameters, the frames, and whether the worlds lack room for some value."""
    uses = uses_of(conversion)
    changes = parameters(conversion, fields, [use for use in uses if use.reads & names])
    fields = {name: jnp.asarray(field_of(conversion.model, name), float) for name in names} | dict(fields)
    frames = tree_frames(conversion, fields) if names & OF_TREES else {}
    if names & OF_LOOPS and len(conversion.places("equality", "joints").ours):
        joints, own = loop_frames(conversion, fields)
        whole = frames.get("joint_state", conversion.start.joint_state)
        frames["joint_state"] = {name: jnp.asarray(whole[name]).at[joints].set(values) for name, values in own.items()}
    return changes, frames, jnp.asarray(outgrown(conversion, fields, jnp))


def _put_back(conversion: Conversion, worlds: Worlds, left: Array, changes: Changes) -> Worlds:
    """`left` has a bit for the frames, and then one for each rule, that says whether an earlier model wrote by it."""
    writers: dict[tuple[str, str], list[int]] = {}
    for i, use in enumerate(uses_of(conversion), 1):
        for group, name, _ in written_by(conversion, use):
            if name not in changes.get(group, ()):
                writers.setdefault((group, name), []).append(i)
    present = {key: state_of(worlds)[key[0]][key[1]] for key in writers}

    def restored(present: dict[tuple[str, str], Array]) -> dict[tuple[str, str], Array]:
        bits = jnp.unpackbits(left, -1)

        def one(key: tuple[str, str], values: Array) -> Array:
            start = conversion.start[key[0]][key[1]]
            return jnp.where(bits[..., writers[key]].any(-1)[(..., *[None] * start.ndim)], start, values)

        return {key: one(key, values) for key, values in present.items()}

    found: Changes = {}
    for (group, name), values in lax.cond(in_any_world(left), restored, lambda same: same, present).items():
        found.setdefault(group, {})[name] = values
    return replaced(worlds, found)


def _with_frames(conversion: Conversion, worlds: Worlds, frames: Changes) -> Worlds:
    """The bodies follow the new frames, so that `qpos` stays as it is. That is needed only after a reset."""
    state, topology = state_of(worlds), topology_of(worlds)
    is_imported = np.isin(np.arange(len(topology.layout.graph.lead)), topology.imported_joints)
    is_static = np.isin(conversion.bodies.by_ours(len(topology.bodies)), static_bodies(conversion))
    rows: dict[str, Any] = {"joint_state": state.joint_state.attached | ~is_imported, "bodies": is_static}
    frames = {
        group: {name: jnp.where(rows[group][..., None], new, state[group][name]) for name, new in own.items()}
        for group, own in frames.items()
    }
    moved = replaced(worlds, frames)
    errors = [abs(new - state[group][name]) > 1e-6 for group, own in frames.items() for name, new in own.items()]
    differs = jnp.stack([error.any((-1, -2)) for error in errors]).any(0)

    def follow() -> Changes:
        new = motion_of(replaced(moved, _inputs.placed(moved, worlds.qpos, worlds.qvel)))
        return jax.tree.map(lambda x, y: jnp.where(differs[..., None, None], x, y), new, motion_of(moved))

    return replaced(moved, lax.cond(in_any_world(differs), follow, lambda: motion_of(moved)))


@custom_vmap
def in_any_world(holds: Array) -> Array:
    """Also over the axes of `vmap`, under which `cond` would otherwise take both its branches."""
    return holds.any()


in_any_world.def_vmap(lambda size, batched, holds: (in_any_world(holds), False))
