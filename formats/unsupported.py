"""Name everything in a compiled model that changes its physics and that the importer leaves out."""

from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np

from jointwise._checks import warn_unsupported

# Fields that act wherever they are not zero. Not every version of MuJoCo has them all.
_FIELDS = {
    "jnt_stiffnesspoly": "polynomial joint stiffness",
    "dof_dampingpoly": "polynomial joint damping",
    "actuator_dampingpoly": "polynomial actuator damping",
    "tendon_stiffnesspoly": "polynomial tendon stiffness",
    "tendon_dampingpoly": "polynomial tendon damping",
    "jnt_springyield": "joint spring yield",
    "actuator_delay": "actuator delay",
    "geom_adhesion": "geom adhesion",
    "geom_surfacevel": "geom surface velocity",
}
_SOFT = 0.05  # s. A constraint with a longer time constant was made soft on purpose.


class Omissions:
    """One warning for each feature, naming where it is used and what happens instead."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._found: dict[tuple[str, str], list[str]] = {}

    def add(self, feature: str, names: Iterable[str] = (), outcome: str = "ignored") -> None:
        self._found.setdefault((feature, outcome), []).extend(names)

    def warn(self) -> None:
        for (feature, outcome), names in self._found.items():
            where = f" ({', '.join(names[:4])}{', ...' * (len(names) > 4)})" if names else ""
            message = f"{self._source} uses {feature}{where}, which jointwise does not support: {outcome}."
            warn_unsupported(message)


def label(model: Any, kind: str, number: int) -> str:
    """The name in the file, or else the kind and the number."""
    return getattr(model, kind)(number).name or f"{kind}{number}"


def is_disabled(model: Any, *flags: str) -> bool:
    return any(model.opt.disableflags & int(getattr(mujoco.mjtDisableBit, "mjDSBL_" + flag, 0)) for flag in flags)


def survey(model: Any, omissions: Omissions) -> None:
    """The features that no part of the conversion looks at."""

    def note(feature: str, kind: str, used: Any, outcome: str = "ignored") -> None:
        if numbers := np.flatnonzero(used).tolist():
            omissions.add(feature, (label(model, kind, i) for i in numbers), outcome)

    for field, feature in _FIELDS.items():
        if np.any(getattr(model, field, 0)):
            omissions.add(feature)
    if model.opt.density or model.opt.viscosity:
        note("the ellipsoid model of fluid drag", "geom", model.geom_fluid[:, 0], "their bodies drag as boxes do")
    if model.nflex:
        omissions.add("flex (deformable) bodies")
    if model.nplugin:
        omissions.add("plugins")
    if model.opt.enableflags & int(mujoco.mjtEnableBit.mjENBL_OVERRIDE):
        omissions.add("the contact override flag")
    if not is_disabled(model, "CONSTRAINT", "CONTACT"):
        colliding = (model.geom_contype | model.geom_conaffinity) != 0
        note("soft or springy contacts (solref)", "pair", _is_soft(model.pair_solref), "they are rigid")
        note("a contact gap", "geom", colliding & (model.geom_gap > 0))
        note("soft or springy contacts (solref)", "geom", colliding & _is_soft(model.geom_solref), "they are rigid")
    note(
        "soft or springy joint limits (solreflimit)",
        "joint",
        model.jnt_limited.astype(bool) & _is_soft(model.jnt_solref),
        "they are rigid",
    )
    note("soft or springy equalities (solref)", "equality", _is_soft(model.eq_solref), "they are rigid")
    limited = model.tendon_limited.astype(bool) & _is_soft(model.tendon_solref_lim)
    note("soft or springy tendon limits (solreflimit)", "tendon", limited, "they are rigid")


def _is_soft(solref: np.ndarray) -> np.ndarray:
    return (solref[:, 0] > _SOFT) | (solref[:, 0] < 0) | (solref[:, 1] < 0.5)
