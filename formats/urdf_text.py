"""Parse a URDF's text, and name what is in it that its specification lacks."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.parsers import expat

from .unsupported import Omissions

_VECTORS = ("xyz", "rpy", "size", "scale")
# The children of each element that bears on the physics. A visual does not, and nor does what only a controller reads:
# a joint's calibration and safety_controller, and the effort and velocity of its limit.
_CHILDREN = {
    "link": ("inertial", "collision", "visual", "material", "sensor"),
    "link/inertial": ("origin", "mass", "inertia"),
    "link/collision": ("origin", "geometry", "material"),
    "joint": ("origin", "parent", "child", "axis", "limit", "dynamics", "mimic", "calibration", "safety_controller"),
}


def is_urdf(text: str) -> bool:
    """`text` has no comments."""
    return re.match(r"\s*(<[?!][^>]*>\s*)*<robot[\s>]", text) is not None


def parse_robot(text: str, omissions: Omissions) -> ElementTree.Element:
    robot = _tree(text)
    _refuse_xacro(robot)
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


def _tree(text: str) -> ElementTree.Element:
    """Without namespaces, since robots' files often use prefixes that they never declare."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    line = 1

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal line
        # Each tag keeps its line, for the compiler's messages. Some exporters write "1, 2, 3".
        if tag != "robot":
            builder.data("\n" * (parser.CurrentLineNumber - line))
            line = parser.CurrentLineNumber
        builder.start(tag, {k: v.replace(", ", " ") if k in _VECTORS else v for k, v in attributes.items()})

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    end = re.search(r"</robot\s*>(?![\s\S]*</robot)", text)
    try:
        parser.Parse(re.sub(r"<\?xml[^>]*>", "", text[: end.end() if end else None]), True)
    except expat.ExpatError as error:
        raise ValueError(f"Its XML is malformed or cut short: {error}.") from None
    return builder.close()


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
