"""Thousands of 3D rigid-body worlds at once, in JAX arrays."""

from . import paths, testing
from ._describe import describe
from ._errors import BackendWarning, Error, ModelError, SimulationError, UnsupportedFeatureWarning
from ._events import Events
from ._formats.named import model_names, model_path
from ._formats.saving import load, save
from ._model.drivers import Car, Character, Controller
from ._model.fittings import Site, Tendon
from ._model.parts import Actuator, Body, Joint
from ._model.scene import Scene
from ._model.shapes import Box, Capsule, Cylinder, Plane, Shape, Sphere
from ._model.surfaces import ConvexHull, Heightfield, Mesh
from ._motion.standalone import KinematicController, Transform
from ._picture import Camera, render
from ._raycast import height_scan, raycast
from ._sharding import shard
from ._solver.layout import BODY_TYPES
from ._stepping import check, rollout, step
from ._sync import apply_sync, sync_message
from ._tuning import tune
from ._viewer import frame, to_html
from ._views.selection import NO_BODY
from ._views.worlds import Worlds
from .joints._rules import JOINT_TYPES, MOTIONS

__version__ = "0.1.0"

STATIC, DYNAMIC, KINEMATIC = BODY_TYPES
FIXED, BALL, HINGE, SLIDER, SIX_DOF = JOINT_TYPES
LOCKED, LIMITED, FREE = MOTIONS

__all__ = [
    "BALL",
    "BODY_TYPES",
    "DYNAMIC",
    "FIXED",
    "FREE",
    "HINGE",
    "JOINT_TYPES",
    "KINEMATIC",
    "LIMITED",
    "LOCKED",
    "MOTIONS",
    "NO_BODY",
    "SIX_DOF",
    "SLIDER",
    "STATIC",
    "Actuator",
    "BackendWarning",
    "Body",
    "Box",
    "Camera",
    "Capsule",
    "Car",
    "Character",
    "Controller",
    "ConvexHull",
    "Cylinder",
    "Error",
    "Events",
    "Heightfield",
    "Joint",
    "KinematicController",
    "Mesh",
    "ModelError",
    "Plane",
    "Scene",
    "Shape",
    "SimulationError",
    "Site",
    "Sphere",
    "Tendon",
    "Transform",
    "UnsupportedFeatureWarning",
    "Worlds",
    "apply_sync",
    "check",
    "describe",
    "frame",
    "height_scan",
    "load",
    "model_names",
    "model_path",
    "paths",
    "raycast",
    "render",
    "rollout",
    "save",
    "shard",
    "step",
    "sync_message",
    "testing",
    "to_html",
    "tune",
]
