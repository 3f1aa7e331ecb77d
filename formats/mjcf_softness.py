"""Give contacts and limits MuJoCo's softness, where a model wants it."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from jointwise._model import SceneSpec

from .mjcf_shapes import ShapeConverter, collides
from .unsupported import Omissions, is_disabled, is_soft, word


def soften_limits(model: Any, scene: SceneSpec, joints: Sequence[str], wanted: bool | None) -> None:
    """Those that were made soft on purpose, or all if softness is `wanted`."""
    for j in np.flatnonzero(model.jnt_limited & (is_soft(model.jnt_solref) | bool(wanted))).tolist():
        if (joint := scene.joints[joints[j]]).type in ("hinge", "slider"):
            joint.set(limit_solref=model.jnt_solref[j], limit_solimp=model.jnt_solimp[j])
            joint.set(limit_inverse_weight=model.dof_invweight0[model.jnt_dofadr[j]])


def soften(model: Any, scene: SceneSpec, made: ShapeConverter, wanted: bool | None, omissions: Omissions) -> None:
    """By default, only if some contact was made soft on purpose. MuJoCo's usual softness stands for a rigid contact."""
    if wanted is None:
        wanted = bool(is_soft(model.geom_solref[collides(model)]).any() or is_soft(model.pair_solref).any())
    if not wanted or is_disabled(model, "CONTACT", "CONSTRAINT"):
        return
    scene.friction_cone, scene.impedance_ratio = word(mujoco.mjtCone, model.opt.cone), model.opt.impratio
    for g, names in made.made.items():
        weight = model.body_invweight0[model.geom_bodyid[g], 0]
        for name in names:
            scene.shapes[name].set(solref=model.geom_solref[g], solimp=model.geom_solimp[g], inverse_weight=weight)
    for p, pairs in made.pairs.items():
        for pair in pairs:
            pair.set(solref=model.pair_solref[p], solimp=model.pair_solimp[p])

    if np.any(model.pair_solreffriction):
        omissions.add("solreffriction on pairs", (), "friction follows their solref")
    if getattr(model.opt, "solmix", 0) or np.ptp(getattr(model, "geom_solmix", [1])):
        omissions.add("solmix", (), "two geoms' solref and solimp are averaged")
    if model.opt.noslip_iterations:
        omissions.add("noslip iterations with soft contacts", (), "those may creep")
