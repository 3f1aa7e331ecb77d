"""Every field of MuJoCo's model is used, gets a warning, or has no effect on the physics. A new one fails here."""

import re
from pathlib import Path

import mujoco

from jointwise import _formats

WITHOUT_EFFECT = {
    "sizes, names and addresses": r"n[a-zA-Z_]+|paths|signature|\w+_(pathadr|signature|ctrladr|ctrlnum|outadr|outnum)",
    "for show, or for the user": r"vis|stat|(cam|light|mat|tex|skin|text|tuple|numeric)_\w+|\w+_(user|group|rgba|matid)"
    r"|geom_castshadow|tendon_width|key_time|sensor_noise|mesh_\w*(normal|texcoord)\w*",
    "derived from other fields": r"[BDM]_\w+|map\w+|efmC_perm|flg_\w+|(bvh|oct|ten_J|cap)_\w+|\w+_(bvh|oct)(adr|num)"
    r"|\w+_(sameframe|invweight0|treeid|treenum|actuatorid|plasticadr|capadr|capnum|slipadr)|actuator_length0"
    r"|body_(conaffinity|contype|margin|simple|subtreemass|dofadr|jntadr|jntnum)|geom_(aabb|rbound)|tendon_type"
    r"|dof_(M0|Madr|bodyid|length|parentid|simplenum)|tree_(body|dof)(adr|num)|sensor_(adr|datatype|needstage)"
    r"|mesh_(extrema|hull\w+|poly\w+|pos|quat|scale)",
    "how MuJoCo solves the same equations": r"opt|(ccd|ls|sdf|noslip|sleep)_\w+|integrator|iterations|jacobian|solver"
    r"|tolerance|(dof|eq)_solimp|tendon_solimp_\w+",
    "parts of a feature that gets a warning": r"flex\w+|plugin\w*|\w+_plugin|o_\w+|\w+_history(adr)?|key_plastic"
    r"|actuator_ctrlspec|tendon_tensionref|site_dataid",
}
READ_OTHERWISE = {
    "through mj_kinematics": r"body_(pos|quat)|jnt_(axis|pos)",
    "through a named view": r"hfield_\w+",
    "by a name that is put together": r"actuator_((trn|dyn|gain|bias)type|armature|damping)|\w+_actfrc(limited|range)",
}


def test_every_field_is_accounted_for():
    model = mujoco.MjModel.from_xml_string("<mujoco/>")
    fields = {name for owner in (model, model.opt) for name in dir(owner) if not callable(getattr(owner, name))}
    source = "".join(path.read_text() for path in Path(_formats.__file__).parent.glob("*.py"))
    known = re.compile("|".join(["_.*", *WITHOUT_EFFECT.values(), *READ_OTHERWISE.values()]))
    assert sorted(name for name in fields if not (known.fullmatch(name) or re.search(rf'[."]{name}\b', source))) == []
