"""Check a URDF's elements, and name what is in it that its specification lacks."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from .unsupported import Omissions
from .xml_files import Document

_VECTORS = ("xyz", "rpy", "size", "scale")
# The children of each element that bears on the physics. A visual does not, and nor does what only a controller reads:
# a joint's calibration and safety_controller, and the effort and velocity of its limit.
_CHILDREN = {
    "link": ("inertial", "collision", "visual", "material", "sensor"),
    "link/inertial": ("origin", "mass", "inertia"),
    "link/collision": ("origin", "geometry", "material"),
    "joint": ("origin", "parent", "child", "axis", "limit", "dynamics", "mimic", "calibration", "safety_controller"),
}


def checked_robot(document: Document, omissions: Omissions) -> ElementTree.Element:
    robot, fault = document
    if fault:
        raise ValueError(f"Its XML is malformed or cut short: {fault}.")
    for one in robot.iter():  # Some exporters write "1, 2, 3".
        one.attrib |= {name: one.attrib[name].replace(", ", " ") for name in _VECTORS if name in one.attrib}
    _refuse_xacro(robot)
    if robot.find("link") is None:
        raise ValueError("Its <robot> has no <link>. Give the file that describes the whole robot.")
    for path, known in _CHILDREN.items():
        top, _, rest = path.partition("/")
        for owner in robot.iterfind(top):
            for tag in {child.tag for child in owner.iterfind(f"{rest or '.'}/*")} - set(known):
                feature = "Bullet's <contact> settings" if tag == "contact" else f"<{tag}> in a {top}"
                omissions.add(feature, [owner.get("name", "")])
    return robot


def number(element: ElementTree.Element | None, attribute: str, default: float, owner: str) -> float:
    if element is None or (text := element.get(attribute)) is None:
        return default
    try:
        return float(text)
    except ValueError:
        raise ValueError(
            f'In {owner!r}, <{element.tag} {attribute}="{text}"> is not a number. Write one such as 1.5.'
        ) from None


def _refuse_xacro(robot: ElementTree.Element) -> None:
    def unexpanded() -> Iterator[str]:
        yield from (
            f"<{one.tag}>" for one in robot.iter() if one.tag.startswith("xacro:") and one.tag != "xacro:property"
        )
        for part in (*robot.findall("link"), *robot.findall("joint")):
            yield from (
                value
                for one in part.iter()
                for value in one.attrib.values()
                if re.search(r"\$\{|\$\((arg|env|optenv|eval)", value)
            )

    if sign := next(unexpanded(), None):
        raise ValueError(
            f"It is a xacro file that was not expanded: it has {sign}. Run `xacro FILE > robot.urdf` first."
        )
