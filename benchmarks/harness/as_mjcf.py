"""A scene of boxes on ball and hinge joints, as MJCF. Each joint's A must be its child."""

from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
from scipy.spatial.transform import Rotation

import jointwise as jw


def add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {name: " ".join(map(str, np.ravel(value))) for name, value in attributes.items()})


def as_mjcf(scene: jw.Scene) -> str:
    """MuJoCo bounds a ball by one angle, which here is the widest of its three. Bodies have no damping."""
    root = Element("mujoco")
    add(root, "compiler", angle="radian")
    add(root, "option", timestep=scene.dt, gravity=scene.gravity)
    joints = {joint.body_a: joint for joint in scene.joints}
    placed = {None: (add(root, "worldbody"), np.zeros(3), Rotation.identity())}
    for body in (body for body in scene.bodies if body.enabled):
        joint, turn = joints.get(body.name), Rotation.from_quat(body.rotation, scalar_first=True)
        above, origin, axes = placed[joint.body_b if joint else None]
        pose = {"pos": axes.inv().apply(body.position - origin), "quat": (axes.inv() * turn).as_quat(scalar_first=True)}
        element = add(above, "body", name=body.name, **pose)
        placed[body.name] = element, body.position, turn
        (box,) = body.shapes
        add(element, "geom", type="box", size=box.half_extents, mass=body.mass, friction=box.friction)
        if joint:
            widest = max(joint.swing_limit_y, joint.swing_limit_z, joint.twist_limit)
            anchor, axis = turn.inv().apply([joint.anchor - body.position, joint.axis])
            limits = joint.limits if joint.type == "hinge" else (0, widest)
            add(element, "joint", type=joint.type, pos=anchor, axis=axis, range=limits)
        elif body.type == "dynamic":
            add(element, "freejoint")
    return tostring(root, encoding="unicode")
