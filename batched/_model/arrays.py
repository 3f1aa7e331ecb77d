"""The arrays of one world at its start, as {group: {name: array}}."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._motion import controller
from .._solver import cars, characters
from .._solver.layout import STATIC
from . import rotations
from .properties import FLUID, PROPERTIES
from .topology import Topology

if TYPE_CHECKING:
    from .scene import Scene

Data = dict[str, dict[str, Any]]


def is_parameter(group: str, name: str) -> bool:
    return name in PROPERTIES.get(group, {}) and PROPERTIES[group][name].role == "parameter"


def initial_data(scene: "Scene", topology: Topology) -> Data:
    values = {
        "bodies": [body._resolved() for body in scene.bodies],
        "shapes": [shape._values for shape in scene.shapes],
        "joints": [joint._values for joint in scene.joints],
        "actuators": [actuator._values for actuator in scene.actuators],
    }
    # A scene without these has no arrays for them, which every call would have to pass.
    rare = ("characters", "cars", "tendons", "sites")
    values |= {group: [one._values for one in items] for group in rare if len(items := getattr(scene, group))}
    data: Data = {
        group: {
            name: np.array([item[name] for item in items], row.kind).reshape(-1, *row.shape)
            for name, row in PROPERTIES[group].items()
            if row.role != "fixed"
        }
        for group, items in values.items()
    }
    bodies, slots = data["bodies"], topology.layout.max_contacts
    for name in ("linear_velocity", "angular_velocity"):
        bodies[name][bodies["type"] == STATIC] = 0
    bodies["rounding"] = np.zeros_like(bodies["position"])
    data["actuators"]["force"] = np.zeros(len(scene.actuators))
    if count := len(scene.tendons):
        data["tendons"] |= {"force": np.zeros(count), "impulse": np.zeros(count)}
    if count := len(scene.sites):
        data["sites"]["acceleration"] = np.zeros((count, 3))
    _add_drivers(data, topology)
    data["links"] = _links(scene, topology, bodies)
    data["contacts"] = {
        "pair": np.zeros(slots, int),
        "loaded": np.zeros(slots, bool),
        "gap": np.zeros(slots),
        **{name: np.zeros((slots, 3)) for name in ("arm", "normal", "impulse")},
    }
    own = "gravity", *["softness"] * topology.layout.is_soft, *FLUID * (topology.layout.drag_axes is not None)
    data["world"] = {
        **{name: np.array(getattr(scene, name)) for name in own},
        **{name: np.array(0) for name in ("steps", "errors", "contacts")},
    }
    return data | ({"variables": dict(scene._variables)} if scene._variables else {})


def _add_drivers(data: Data, topology: Topology) -> None:
    if count := len(topology.controllers):
        state = controller.initial_state((count,), max(topology.controller_points))
        data[controller.STATE_NAME] = state | {"commanded": np.zeros((count, 2), bool)}
    if count := len(topology.characters):
        own = data["characters"]
        own |= {name: np.zeros(count, bool) for name in characters.FLAGS}
        own |= {name: np.zeros((count, *shape)) for name, shape in characters.MEMORY.items()}
        for body, yaw, follows in zip(topology.layout.characters, own["yaw"], own["heading_follows_yaw"], strict=True):
            if yaw and follows:
                data["bodies"]["rotation"][body] = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
    if count := len(topology.cars):
        data["cars"] |= {"on_floor": np.zeros(count, bool), "gear": np.ones(count, int)}
        data["cars"] |= {name: np.zeros((count, *shape)) for name, shape in cars.MEMORY.items()}


def _links(scene: "Scene", topology: Topology, bodies: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Capture each link's frame relative to both its bodies. `_views/wiring.py` says what the arrays mean."""
    linkage, joints = topology.layout.linkage, list(scene.joints)
    count, enabled = len(linkage.lead), np.append(bodies["enabled"], True)
    positions = np.concatenate([bodies["position"], np.zeros((1, 3))])
    inverses = np.concatenate([bodies["rotation"], [[1, 0, 0, 0]]]) * (1, -1, -1, -1)
    sizes = {"anchor_a": 3, "anchor_b": 3, "written_anchor": 3, "rotation_a": 4, "rotation_b": 4, "written_rotation": 4}
    sizes |= {"angles": 3, "force": 3, "torque": 3, "drag": 3, "impulse": 6}
    links: dict[str, np.ndarray] = {name: np.zeros((count, size)) for name, size in sizes.items()}
    links |= {
        "broken": np.zeros(count, bool),
        "just_broke": np.zeros(count, bool),
        "pending": np.zeros((count, 2), bool),
    }
    links |= {"body_a": linkage.body_a, "body_b": linkage.body_b, "carrier": linkage.body_a}
    has_body = linkage.body_a < len(scene.bodies)
    links["attached"] = has_body & enabled[linkage.body_a] & enabled[linkage.body_b]
    for joint, link in zip(joints, topology.joint_link, strict=True):
        links["attached"][link] &= joint.enabled
    for link, lead in enumerate(linkage.lead):
        joint = joints[lead]
        anchor = positions[linkage.body_a[link]] if joint._anchor is None else joint._anchor
        links["written_anchor"][link], links["written_rotation"][link] = anchor, joint._rotation
        links["pending"][link, 0] = joint._anchor is not None and not has_body[link]
        frames = {"a": (anchor, joint._rotation), "b": joint._frame_b or (anchor, joint._rotation)}
        for end, body in (("a", linkage.body_a[link]), ("b", linkage.body_b[link])):
            links["anchor_" + end][link] = rotations.matrix(inverses[body]) @ (frames[end][0] - positions[body])
            links["rotation_" + end][link] = rotations.product(inverses[body], frames[end][1])
    return links
