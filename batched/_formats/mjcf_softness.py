"""Give contacts, limits, friction and equalities MuJoCo's softness."""

from typing import Any

import mujoco
import numpy as np

from jointwise._model import SceneSpec

from .mjcf_shapes import ShapeConverter
from .unsupported import Names, Omissions, is_disabled, word

_LEAST_WEIGHT = 1e-9  # MuJoCo gives none to what cannot move.


def soften_constraints(model: Any, scene: SceneSpec, names: Names) -> None:
    """Limits, friction and equalities. MuJoCo's no-slip pass takes the softness out of friction."""
    creeps = not model.opt.noslip_iterations
    for j, name in enumerate(names["joint"]):
        joint, dof = scene.joints[name], model.jnt_dofadr[j]
        if joint.type in ("hinge", "slider") and model.jnt_limited[j]:
            _set(joint, "limit_", model.jnt_solref[j], model.jnt_solimp[j], model.dof_invweight0[dof])
        if joint.type in ("hinge", "slider") and creeps and model.dof_frictionloss.any():
            _set(joint, "friction_", model.dof_solref[dof], model.dof_solimp[dof], model.dof_invweight0[dof])
    for t, name in enumerate(names["tendon"]):
        weight = model.tendon_invweight0[t]
        if name in scene.tendons and model.tendon_limited[t]:
            _set(scene.tendons[name], "limit_", model.tendon_solref_lim[t], model.tendon_solimp_lim[t], weight)
        if name in scene.tendons and creeps and model.tendon_frictionloss.any():
            _set(scene.tendons[name], "friction_", model.tendon_solref_fri[t], model.tendon_solimp_fri[t], weight)
    for e, name in enumerate(names["equality"]):
        if name:
            _soften_equality(model, scene, e, name)


def _soften_equality(model: Any, scene: SceneSpec, e: int, name: str) -> None:
    kind, ends = word(mujoco.mjtEq, model.eq_type[e]), np.array([model.eq_obj1id[e], model.eq_obj2id[e]])
    if kind in ("joint", "tendon"):
        weights = model.dof_invweight0[model.jnt_dofadr] if kind == "joint" else model.tendon_invweight0
        _set(scene.tendons[name], "limit_", model.eq_solref[e], model.eq_solimp[e], weights[ends[ends >= 0]].sum())
        return
    bodies = model.site_bodyid[ends] if model.eq_objtype[e] == mujoco.mjtObj.mjOBJ_SITE else ends
    _set(joint := scene.joints[name], "", model.eq_solref[e], model.eq_solimp[e], model.body_invweight0[bodies].sum(0))
    if joint.type == "fixed":
        joint.set(torque_scale=abs(model.eq_data[e, 10]))


def _set(item: Any, kind: str, solref: np.ndarray, solimp: np.ndarray, weight: Any) -> None:
    values = {"solref": solref, "solimp": solimp, "inverse_weight": np.maximum(weight, _LEAST_WEIGHT)}
    item.set(**{kind + name: value for name, value in values.items()})


def soften(model: Any, scene: SceneSpec, made: ShapeConverter, omissions: Omissions) -> None:
    if is_disabled(model, "CONTACT", "CONSTRAINT"):
        return
    scene.friction_cone, scene.impedance_ratio = word(mujoco.mjtCone, model.opt.cone), model.opt.impratio
    scene.noslip = bool(model.opt.noslip_iterations)
    for g, names in made.made.items():
        weight = model.body_invweight0[model.geom_bodyid[g], 0]
        for name in names:
            scene.shapes[name].set(solref=model.geom_solref[g], solimp=model.geom_solimp[g], inverse_weight=weight)
    for p, pairs in made.pairs.items():
        for pair in pairs:
            pair.set(solref=model.pair_solref[p], solimp=model.pair_solimp[p])

    if np.any(model.pair_solreffriction):
        omissions.add("solreffriction on pairs", (), "friction follows their solref")
    if model.opt.solmix:
        omissions.add("solmix", (), "two geoms' solref and solimp are averaged")
