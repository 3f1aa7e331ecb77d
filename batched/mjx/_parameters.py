"""Write the fields of a model, which may be traced, into the parameters of worlds."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array

from jointwise._schema import Changes
from jointwise.joints import ACTUATOR_KINDS
from jointwise.spatial import axes_of, from_rotation_vector, matmul, multiply, ratio, rotate

from ._conversion import HINGE, SLIDE, Conversion, Places

Fields = Mapping[str, Any]
ALWAYS = (  # These are a model's leaves from the start.
    *("body_mass", "body_inertia", "body_ipos", "body_iquat", "dof_armature", "dof_damping", "dof_frictionloss"),
    *("geom_friction", "pair_friction", "actuator_gainprm", "actuator_biasprm", "opt.gravity"),
)
_COPIED = {  # A field, and the property that it is.
    "jnt_stiffness": ("joint", "joints", "stiffness"),
    "geom_pos": ("geom", "shapes", "position"),
    "geom_quat": ("geom", "shapes", "rotation"),
    "geom_solref": ("geom", "shapes", "solref"),
    "geom_solimp": ("geom", "shapes", "solimp"),
    "geom_margin": ("geom", "shapes", "margin"),
    "pair_solref": ("pair", "pairs", "solref"),
    "pair_solimp": ("pair", "pairs", "solimp"),
    "site_pos": ("site", "sites", "local_position"),
    "site_quat": ("site", "sites", "local_rotation"),
    "tendon_stiffness": ("tendon", "tendons", "stiffness"),
    "tendon_damping": ("tendon", "tendons", "damping"),
    "tendon_frictionloss": ("tendon", "tendons", "friction_loss"),
    "tendon_armature": ("tendon", "tendons", "armature"),
}
_LOOKS = ("geom_rgba", "site_rgba", "mat_rgba", "cam_pos", "cam_quat", "light_pos", "light_dir")  # No step reads them.
# These become leaves once they are replaced, so that other models pay nothing for them.
OPTIONAL = (
    *_COPIED,
    *_LOOKS,
    "qpos0",
    "geom_size",
    "jnt_range",
    "actuator_gear",
    "actuator_ctrlrange",
    "actuator_forcerange",
)


def original(conversion: Conversion, name: str) -> np.ndarray:
    owner, _, own = name.rpartition(".")
    return getattr(conversion.model.opt if owner else conversion.model, own)


class _Writer:
    """It starts from the arrays of the model as it was converted."""

    def __init__(self, conversion: Conversion, fields: Fields) -> None:
        self.conversion, self.fields, self.model = conversion, fields, conversion.model
        self.changes: Changes = {}

    def put(self, group: str, name: str, places: Places, values: Any) -> None:
        """`values` has a row for each of the model's objects."""
        if len(places.ours) and name in self.conversion.start[group]:
            old = self.changes.setdefault(group, {}).get(name, self.conversion.start[group][name])
            self.changes[group][name] = (
                jnp.asarray(old).at[places.ours].set(jnp.asarray(values, old.dtype)[places.theirs])
            )

    def shift(self, group: str, name: str, places: Places, changes: Array) -> None:
        """For a property to which the importer may have added something of its own."""
        if len(places.ours):
            old = self.conversion.start[group][name][places.by_theirs(len(changes))]
            self.put(group, name, places, old + changes)

    def change(self, name: str) -> Array:
        return self.fields[name] - jnp.asarray(original(self.conversion, name), float)

    def is_on(self, *flags: str) -> bool:
        return not any(self.model.opt.disableflags & getattr(mujoco.mjtDisableBit, "mjDSBL_" + x) for x in flags)


def parameters(conversion: Conversion, fields: Fields) -> Changes:
    for name, value in fields.items():
        if np.shape(value) != (shape := original(conversion, name).shape):
            raise ValueError(
                f"The model's `{name}` must have shape {shape}, not {np.shape(value)}. For a batch, use `jax.vmap`."
            )
    writer = _Writer(conversion, fields)
    for write in (_bodies, _joints, _shapes, _actuators):
        write(writer)
    for name in fields.keys() & _COPIED:
        kind, group, own = _COPIED[name]
        places = conversion.solids if kind == "geom" else conversion.places(kind, group)
        if kind == "tendon" and len(places.ours) < conversion.model.ntendon:
            raise NotImplementedError(f"`{name}` cannot be traced, since a tendon exerts no force in the MjModel.")
        writer.put(group, own, places, fields[name])
    gravity = jnp.asarray(fields["opt.gravity"], conversion.start.world.gravity.dtype) * writer.is_on("GRAVITY")
    return writer.changes | {"world": {"gravity": gravity}}


def _bodies(writer: _Writer) -> None:
    fields, places = writer.fields, writer.conversion.bodies
    axes = axes_of(fields["body_iquat"])
    writer.put("bodies", "mass", places, fields["body_mass"])
    writer.put("bodies", "center_of_mass", places, fields["body_ipos"])
    writer.put("bodies", "inertia", places, matmul(axes.mT, fields["body_inertia"][..., None] * axes))


def _joints(writer: _Writer) -> None:
    """A ball or a free joint takes the values of its first degree of freedom."""
    model, places, single = writer.model, writer.conversion.places("joint", "joints"), writer.conversion.is_single
    counts = {"armature": True, "damping": writer.is_on("DAMPER")}
    for name, is_on in counts.items():
        change = writer.change("dof_" + name)[model.jnt_dofadr] * is_on
        writer.shift("joints", name, places.only(single), change)
        writer.shift("joints", "free_" + name, places.only(~single), change)
    friction = writer.change("dof_frictionloss")[model.jnt_dofadr] * writer.is_on("CONSTRAINT", "FRICTIONLOSS")
    writer.shift("joints", "friction_loss", places.only(single), friction)
    if "jnt_range" in writer.fields:
        writer.shift("joints", "limits", places.only(single), writer.change("jnt_range"))


def _shapes(writer: _Writer) -> None:
    model, fields, solids = writer.model, writer.fields, writer.conversion.solids
    for group, places, friction, dimensions, columns in (
        ("shapes", solids, fields["geom_friction"], np.maximum(model.geom_condim, 3), (0, 1, 2)),
        ("pairs", writer.conversion.places("pair", "pairs"), fields["pair_friction"], model.pair_dim, (0, 2, 3)),
    ):
        for name, column, least in zip(("", "torsional_", "rolling_"), columns, (3, 4, 6), strict=True):
            writer.put(group, name + "friction", places.only(dimensions >= least), friction[:, column])
        if "lateral_friction" in writer.conversion.start.get(group, ()):
            writer.put(group, "lateral_friction", places.only(dimensions >= 3), friction[:, 1])
    if "geom_size" in fields:
        plain = (model.geom_type >= mujoco.mjtGeom.mjGEOM_SPHERE) & (model.geom_type <= mujoco.mjtGeom.mjGEOM_BOX)
        writer.shift("shapes", "size", solids.only(plain), writer.change("geom_size"))


def _actuators(writer: _Writer) -> None:
    model, fields, places = writer.model, writer.fields, writer.conversion.places("actuator", "actuators")
    if not len(places.ours):
        return
    kinds = np.array(list(ACTUATOR_KINDS))[writer.conversion.start.actuators.kind]
    gain, bias = fields["actuator_gainprm"], fields["actuator_biasprm"] * (model.actuator_biastype != 0)[:, None]
    kp, kd, servos = (
        jnp.maximum(-bias[:, 1], 0),
        jnp.maximum(-bias[:, 2], 0),
        places.only(~np.isin(kinds, ("affine", "muscle"))),
    )
    scale = jnp.where(kp > 0, kp, jnp.where(kd > 0, kd, 1))
    writer.put("actuators", "gain", servos, gain[:, 0] * ratio(1, scale))
    if model.actuator_biastype.any():
        position, velocity, force = (list(ACTUATOR_KINDS).index(kind) for kind in ("position", "velocity", "force"))
        kind = jnp.where(kp > 0, position, jnp.where(kd > 0, velocity, force))
        for name, value in {"kind": kind, "kp": kp, "kd": kd, "bias": bias[:, 0]}.items():
            writer.put("actuators", name, servos, value)
    if "parameters" in writer.conversion.start.actuators:
        affine = [gain[:, 0], *(gain[:, 1:3] * (model.actuator_gaintype == 1)[:, None]).T, *bias[:, :3].T]
        writer.put(
            "actuators", "parameters", places.only(kinds == "affine"), jnp.pad(jnp.stack(affine, 1), ((0, 0), (0, 4)))
        )
        peak, passive = (
            jnp.where(x[:, 2] >= 0, x[:, 2], x[:, 3] / np.maximum(model.actuator_acc0, 1e-15)) for x in (gain, bias)
        )
        muscle = [
            *gain[:, :2].T,
            peak,
            *gain[:, 4:7].T,
            passive * bias[:, 7],
            gain[:, 8],
            *model.actuator_lengthrange.T,
        ]
        writer.put("actuators", "parameters", places.only(kinds == "muscle"), jnp.stack(muscle, 1))
    for field, name, limited in (
        ("ctrl", "control", model.actuator_ctrllimited),
        ("force", "force", model.actuator_forcelimited),
    ):
        if f"actuator_{field}range" in fields:
            writer.put("actuators", name + "_range", places.only(limited), fields[f"actuator_{field}range"])
    if "actuator_gear" in fields:
        if (writer.conversion.start.actuators.gear != model.actuator_gear[:, 0].astype(gain.dtype)).any():
            raise NotImplementedError(
                "`actuator_gear` can be traced only if every actuator drives a single coordinate."
            )
        writer.put("actuators", "gear", places, fields["actuator_gear"][:, 0])


def joint_frames(conversion: Conversion, qpos0: Array) -> dict[str, Array]:
    """The joints' frames for another `qpos0`. Moving those leaves limits, springs and servos as they are in `qpos`."""
    model, (joint, axis, sign) = conversion.model, conversion.slots
    start: Any = conversion.start.joint_state
    change = (qpos0 - jnp.asarray(model.qpos0, float))[model.jnt_qposadr] * sign
    hinges, slides = model.jnt_type == HINGE, model.jnt_type == SLIDE
    shares = joint[:, None] == joint
    is_last = hinges & ~(shares & hinges & (axis > axis[:, None])).any(1)
    is_first = hinges & ~is_last & (axis == 3) & ~(shares & slides).any(1)
    if (stuck := hinges & ~is_last & ~is_first).any():
        name = model.joint(int(stuck.argmax())).name
        raise NotImplementedError(
            f"`qpos0` cannot be traced, since the hinge {name!r} lies between two other joints of its body. "
            "Give that hinge a body of its own."
        )

    def along(which: np.ndarray) -> Array:
        return jnp.zeros_like(start.anchor_a).at[joint[which], axis[which] % 3].set(change[which])

    return {
        "rotation_a": multiply(start.rotation_a, from_rotation_vector(along(is_last))),
        "rotation_b": multiply(start.rotation_b, from_rotation_vector(-along(is_first))),
        "anchor_b": start.anchor_b - rotate(start.rotation_b, along(slides)),
    }
