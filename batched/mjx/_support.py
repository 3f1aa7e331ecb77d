"""The helpers that MJX programs call. Like MJX's, they take one world."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from jointwise._mechanics import applied_force, dofs_of, mass_matrix, point_jacobian
from jointwise._sensors import cast_at, sensed_shapes
from jointwise.spatial import direction, dot, matvec, vecmat

from ._data import Data
from ._model import Model


def name2id(m: Any, typ: Any, name: str) -> int:
    """An object's number, or -1."""
    return mujoco.mj_name2id(m._conversion.model if isinstance(m, Model) else m, typ, name)


def id2name(m: Any, typ: Any, i: int) -> str | None:
    """An object's name, or None."""
    return mujoco.mj_id2name(m._conversion.model if isinstance(m, Model) else m, typ, i)


def is_sparse(m: Any) -> bool:
    """No matrix is sparse here."""
    return False


def full_m(m: Model, d: Data) -> Array:
    """The mass matrix."""
    return mass_matrix(d._earlier)


def mul_m(m: Model, d: Data, vec: Array) -> Array:
    """The mass matrix times a vector."""
    return matvec(full_m(m, d), vec)


def jac(m: Model, d: Data, point: Array, body_id: Any) -> tuple[Array, Array]:
    """The linear and the angular Jacobian of a point on a body, each with shape (nv, 3)."""
    body = jnp.asarray(m._conversion.bodies.by_theirs(m.nbody))[body_id]
    linear, angular = jnp.split(point_jacobian(dofs_of(d._earlier), body, jnp.asarray(point)), 2, -1)
    return linear, angular


def apply_ft(m: Model, d: Data, force: Array, torque: Array, point: Array, body_id: Any) -> Array:
    """The generalised force of a force and a torque at a point on a body."""
    linear, angular = jac(m, d, point, body_id)
    return matvec(linear, force) + matvec(angular, torque)


def xfrc_accumulate(m: Model, d: Data) -> Array:
    """The generalised force of `xfrc_applied`."""
    return applied_force(d._earlier)


def contact_force(m: Model, d: Data, contact_id: Any, to_world_frame: bool = False) -> Array:
    """The force and the torque of one contact on its second geom, by default in the contact's frame."""
    contacts, frame = d.worlds.contacts, d.contact.frame[contact_id]
    sign = jnp.sign(dot(frame[0], contacts.normal[contact_id]))
    own = [sign * matvec(frame, vectors[contact_id]) for vectors in (contacts.force, contacts.torque)]
    return jnp.concatenate([vecmat(vector, frame) for vector in own] if to_world_frame else own)


def ray(
    m: Model,
    d: Data,
    pnt: Array,
    vec: Array,
    geomgroup: Sequence[int] = (),
    flg_static: bool = True,
    bodyexclude: Any = -1,
) -> tuple[Array, Array]:
    """The distance in lengths of `vec`, and the geom, or -1 and -1."""
    conversion, worlds = m._conversion, d._earlier
    wanted = ~np.isin(m.geom_bodyid, bodyexclude) & (flg_static | (m.body_weldid[m.geom_bodyid] > 0))
    if len(geomgroup):
        wanted &= np.array(geomgroup, bool)[np.clip(m.geom_group, 0, len(geomgroup) - 1)]
    heading, length = direction(jnp.asarray(vec, float), np.eye(3, dtype=np.float32)[0])
    seen = sensed_shapes(worlds) & np.isin(np.arange(len(worlds.shapes)), conversion.geoms.only(wanted).ours)
    hit = cast_at(worlds, seen, jnp.asarray(pnt, float)[None], heading[None], np.array([-1]))
    geom = jnp.asarray(conversion.geoms.by_ours(len(worlds.shapes) + 1), np.int32)[hit["shape"][0]]
    return jnp.where(geom < 0, -1, hit["dist"][0] / length), geom
