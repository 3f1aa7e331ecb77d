"""Name everything in a compiled model that changes its physics and that the importer leaves out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from jointwise._checks import warn_unsupported

# Fields that act wherever they are not zero.
_FIELDS = {
    "jnt_stiffnesspoly": "polynomial joint stiffness",
    "dof_dampingpoly": "polynomial joint damping",
    "actuator_dampingpoly": "polynomial actuator damping",
    "tendon_stiffnesspoly": "polynomial tendon stiffness",
    "tendon_dampingpoly": "polynomial tendon damping",
    "jnt_springyield": "joint spring yield",
    "actuator_delay": "actuator delay",
    "tendon_springyield": "tendon spring yield",
    "wrap_capstan": "capstan friction on tendons",
    "sensor_delay": "sensor delay",
    "sensor_interval": "sensor intervals",
    "geom_adhesion": "geom adhesion",
    "pair_adhesion": "pair adhesion",
    "geom_surfacevel": "geom surface velocity",
}
Names = Mapping[str, Sequence[str]]  # Of a model's objects, by MuJoCo's word for them and then by number.


class Omissions:
    """One warning for each feature, naming where it is used and what happens instead."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._found: dict[tuple[str, str], list[str]] = {}
        self._broken: dict[str, None] = {}

    def add(self, feature: str, names: Iterable[str] = (), outcome: str = "ignored") -> None:
        self._found.setdefault((feature, outcome), []).extend(names)

    def add_broken_visual(self, cause: str) -> None:
        self._broken[cause] = None

    def warn(self) -> None:
        if causes := list(self._broken):
            others = f" {len(causes) - 1} more cannot be shown either." * (len(causes) > 1)
            warn_unsupported(f"{self._source} has a visual that cannot be shown, and is left out. {causes[0]}{others}")
        for (feature, outcome), names in self._found.items():
            where = f" ({', '.join(names[:4])}{', ...' * (len(names) > 4)})" if names else ""
            message = f"{self._source} uses {feature}{where}, which jointwise does not support: {outcome}."
            warn_unsupported(message)


def label(model: Any, kind: str, number: int) -> str:
    """The name in the file, or else the kind and the number."""
    return getattr(model, kind)(number).name or f"{kind}{number}"


def word(kinds: Any, value: int) -> str:
    """The name of a member of one of MuJoCo's enums, without its prefix."""
    return kinds(value).name.partition("_")[2].lower()


def is_disabled(model: Any, *flags: str) -> bool:
    return any(model.opt.disableflags & int(getattr(mujoco.mjtDisableBit, "mjDSBL_" + flag)) for flag in flags)


def is_enabled(model: Any, flag: str) -> bool:
    return bool(model.opt.enableflags & int(getattr(mujoco.mjtEnableBit, "mjENBL_" + flag)))


def survey(model: Any, omissions: Omissions) -> None:
    """The features that no part of the conversion looks at."""

    def note(feature: str, kind: str, used: Any, outcome: str = "ignored") -> None:
        if numbers := np.flatnonzero(used).tolist():
            omissions.add(feature, (label(model, kind, i) for i in numbers), outcome)

    for field, feature in _FIELDS.items():
        if np.any(getattr(model, field)):
            omissions.add(feature)
    if model.opt.density or model.opt.viscosity:
        note("the ellipsoid model of fluid drag", "geom", model.geom_fluid[:, 0], "their bodies drag as boxes do")
    if model.nflex:
        omissions.add("flex (deformable) bodies")
    if model.nplugin:
        omissions.add("plugins")
    if is_enabled(model, "OVERRIDE"):
        omissions.add("the contact override flag")
    if is_enabled(model, "SLEEP") and (model.tree_sleep_policy == mujoco.mjtSleepPolicy.mjSLEEP_INIT).any():
        omissions.add("bodies that start asleep", (), "they start awake")
    if is_enabled(model, "IPC"):
        omissions.add("the ipc flag")

    bounded = model.jnt_actfrclimited.astype(bool)
    lifted = bounded & model.jnt_actgravcomp.astype(bool) & bool(model.body_gravcomp.any())
    note("actuatorgravcomp with actuatorfrcrange", "joint", lifted, "the range does not bound the compensation")
    note(
        "actuatorfrcrange with actuators on tendons or sites",
        "joint",
        bounded & _pulled(model),
        "it does not bound those",
    )


def _pulled(model: Any) -> np.ndarray:
    """For each joint, whether an actuator that is not on a joint moves it."""
    data, pulled = mujoco.MjData(model), np.zeros(model.njnt, bool)
    indirect = np.flatnonzero(model.actuator_trntype > mujoco.mjtTrn.mjTRN_JOINTINPARENT.value)
    if len(indirect) and model.jnt_actfrclimited.any():
        mujoco.mj_fwdPosition(model, data)
        for u in indirect:
            pulled[model.dof_jntid[data.moment_colind[data.moment_rowadr[u] :][: data.moment_rownnz[u]]]] = True
    return pulled
