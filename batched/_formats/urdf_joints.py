"""Give a URDF's joints the meaning that its specification does, where MuJoCo's compiler gives another."""

from typing import Any
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from .unsupported import Omissions
from .urdf_text import number

_LOCKED = 1e-12  # MuJoCo's compiler refuses a range with no width.


def take_mimics(robot: Element) -> dict[str, Element]:
    mimics: dict[str, Element] = {}
    for joint in robot.iterfind("joint"):
        for mimic in joint.findall("mimic"):
            joint.remove(mimic)
            mimics |= {joint.get("name", ""): mimic} if joint.get("type") != "fixed" else {}
    return mimics


def mend_joints(robot: Element, spec: Any, mimics: dict[str, Element], omissions: Omissions) -> None:
    given = {joint.get("name", ""): joint for joint in robot.iterfind("joint")}
    for joint in list(spec.joints):
        element = given.get(joint.name, Element("joint"))
        if element.get("type") in ("revolute", "prismatic"):
            _limit(joint, element, omissions)
        elif element.get("type") == "floating" and joint.parent.parent.name != "world":
            _float(joint, spec)

    for name, mimic in mimics.items():
        if (leader := mimic.get("joint", "")) not in given:
            raise ValueError(f"The joint {name!r} mimics {leader!r}, and there is no such joint. Correct the name.")
        equality = spec.add_equality(name=f"{name}_mimic", type=mujoco.mjtEq.mjEQ_JOINT, name1=name)
        equality.name2 = "" if given[leader].get("type") == "fixed" else leader
        equality.data[:2] = number(mimic, "offset", 0, name), number(mimic, "multiplier", 1, name)


def _limit(joint: Any, element: Element, omissions: Omissions) -> None:
    """Exporters write 0 and 0, or a lower limit above the upper, for a joint that has none."""
    lower, upper = (number(element.find("limit"), end, 0, joint.name) for end in ("lower", "upper"))
    if lower > upper or lower == upper == 0:
        omissions.add("revolute or prismatic joints with no range", [joint.name], "they have no limits")
        joint.limited, joint.range = mujoco.mjtLimited.mjLIMITED_FALSE, (0, 0)
    else:
        joint.limited, joint.range = mujoco.mjtLimited.mjLIMITED_TRUE, (lower, max(upper, lower + _LOCKED))


def _float(joint: Any, spec: Any) -> None:
    """MuJoCo's free joint can only hang from the world. Three sliders and a ball have the same coordinates."""
    body, name = joint.parent, joint.name
    spec.delete(joint)
    for letter, axis in zip("xyz", np.eye(3), strict=True):
        body.add_joint(name=f"{name}_{letter}", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
    body.add_joint(name=name, type=mujoco.mjtJoint.mjJNT_BALL)
