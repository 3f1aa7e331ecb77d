"""Resolve what each actuator drives, and what each tendon's length is made of."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jointwise.collision import CYLINDER, SPHERE
from jointwise.joints import (
    BALL_IN_OWN_AXES,
    DEGREE,
    DYNAMICS,
    FREE_COORDINATES,
    FREE_IN_OWN_AXES,
    FREE_IN_WORLD_AXES,
    IN_OTHER_AXES,
    IN_OWN_AXES,
    INTERPOLATIONS,
    NO_FRAMES,
    SLIDER_CRANK,
    WHOLE_ANGLE,
    Forest,
    JointGraph,
    RangedDofs,
    Segments,
    Terms,
    Transmissions,
)

from .actuators import Actuator
from .fittings import COORDINATES, Tendon
from .items import number_of
from .scene import SceneSpec

Numbers = Mapping[str, Mapping[str, int]]  # Of the scene's items, by group and name.
MOST_DELAY_STEPS = 256
_SPARE_TENDONS = 8  # That a world may give a spring, limits or a servo later.
_EXPLICIT = ("force", "muscle")
_PLAIN: Any = Segments._make([(-1, -1), -1, False, -1, (0, 0, 0, 0), 1.0, NO_FRAMES, -1, (0.0,) * 6])


def resolve_transmissions(scene: SceneSpec, numbers: Numbers, solver_joint: Sequence[int]) -> Transmissions:
    unused = Transmissions._make([-1, -1, 0, 1.0, 0.0, 0.0, -1, 0, False, 0, 0])
    own_tendons = {one.name: len(scene.tendons) + i for i, one in enumerate(_between_frames(scene))}

    def connection(actuator: Actuator) -> dict[str, Any]:
        given = actuator._transmission
        if actuator.name in own_tendons:
            own = _of_actuator(scene, actuator, numbers, solver_joint)
            turns = own.way in (IN_OTHER_AXES, BALL_IN_OWN_AXES) and not any(own.wrench[:3])
            return {"tendon": own_tendons[actuator.name], "period": turns * math.tau * math.hypot(*own.wrench[3:])}
        for key, group, column in (("tendon", "tendons", "tendon"), ("body", "bodies", "sticks")):
            if key in given:
                return {column: number_of(given[key], numbers[group], group, actuator)}
        if "joint" not in given:
            return {}
        j, axis, sign = _dof(scene, given["joint"], numbers, solver_joint, actuator)
        return {"joint": j, "axis": axis, "sign": sign, "reference": scene.joints[given["joint"]]._reference}

    def resolved(actuator: Actuator) -> Transmissions:
        if actuator.kind == "velocity" and actuator.kp > 0 and actuator.kd == 0:
            raise ValueError(f"{actuator} is a velocity servo, whose gain is `kd`, but it has only `kp`.")
        samples = math.ceil(max(actuator.delay, actuator.max_delay) * scene.substeps / scene.dt - 1e-6)
        if samples > MOST_DELAY_STEPS:
            raise ValueError(f"{actuator} would keep {samples:,} steps of controls. The most is {MOST_DELAY_STEPS}.")
        dynamics = DYNAMICS.index(actuator.dynamics)
        own: Any = {"dynamics": dynamics, "early": actuator.early_activation and dynamics > 0, "samples": samples}
        own["interpolation"] = INTERPOLATIONS.index(actuator.interpolation)
        return unused._replace(**connection(actuator), **own)

    rows = [unused, *map(resolved, scene.actuators)]
    return Transmissions(*(np.array(column)[1:] for column in zip(*rows, strict=True)))


def ranged_dofs(
    scene: SceneSpec, numbers: Numbers, solver_joint: Sequence[int], graph: JointGraph, forest: Forest
) -> RangedDofs | None:
    """Those that have an `actuator_force_range` or an actuator. None if no range could have an effect."""
    singles = [joint for joint in scene.joints if joint.type in ("hinge", "slider")]
    ranged = {joint.name for joint in singles if np.isfinite(joint.actuator_force_range).any()}
    if not ranged or not len(scene.actuators):
        return None
    ranged |= {one.joint or "" for one in scene.actuators}
    rows, number = list[Any](), np.full((len(graph.lead), 6), -1)
    for joint in (joint for joint in singles if joint.name in ranged):
        j, axis, sign = _dof(scene, joint.name, numbers, solver_joint, joint)
        ends, number[j, axis] = (graph.body_a[j], graph.body_b[j]), len(rows)
        places = np.flatnonzero((forest.joint[forest.order] == j) & (forest.order == ends[0]))
        subtree = (places[0], forest.subtree_ends[places[0]] - places[0]) if len(places) else (0, 0)
        rows.append((j, axis, numbers["joints"][joint.name], float(sign), ends, joint.actuator_gravcomp, subtree))
    columns = map(np.array, zip(*rows, strict=True))
    return RangedDofs._make([*columns, forest.order, np.where(number < 0, len(rows), number)])


def _between_frames(scene: SceneSpec) -> list[Actuator]:
    return [one for one in scene.actuators if one._transmission.keys() & {"site", "wrench"}]


def _of_actuator(scene: SceneSpec, actuator: Actuator, numbers: Numbers, solver_joint: Sequence[int]) -> Any:
    """Its row of `Segments`."""
    given = actuator._transmission
    if "site" not in given:
        ways = (IN_OTHER_AXES, FREE_IN_WORLD_AXES) if given.get("in_parent") else (BALL_IN_OWN_AXES, FREE_IN_OWN_AXES)
        return _across_joint(scene, given["joint"], ways, given["wrench"], numbers, solver_joint, actuator)
    names, world = (given["site"], given.get("reference_site")), len(scene.bodies)
    sites = [number_of(name, numbers["sites"], "sites", actuator) if name else -1 for name in names]
    bodies = [numbers["bodies"][scene.sites[name].body] if name else world for name in (*names, None, None)]
    way = SLIDER_CRANK if "rod_length" in given else IN_OTHER_AXES if names[1] else IN_OWN_AXES
    wrench = given.get("wrench") or (given["rod_length"], 0, 0, 0, 0, 0)
    return _PLAIN._replace(sites=sites, bodies=bodies, way=way, wrench=wrench)


def _across_joint(
    scene: SceneSpec,
    name: str,
    ways: tuple[int, int],
    wrench: Any,
    numbers: Numbers,
    solver_joint: Sequence[int],
    user: object,
) -> Any:
    """A row of `Segments`. The `ways` are for a ball, and for a 6dof."""
    j, joint = solver_joint[number_of(name, numbers["joints"], "joints", user)], scene.joints[name]
    if joint.type not in ("ball", "6dof") or joint.rewirable or joint.body_a is None:
        raise ValueError(
            f"{user} acts between the frames of {joint}, which must be a ball or a 6dof that is not rewirable."
        )
    bodies = [numbers["bodies"][end] if end else len(scene.bodies) for end in (joint.body_a, joint.body_b, None, None)]
    return _PLAIN._replace(bodies=bodies, way=ways[joint.type != "ball"], joint=j, wrench=wrench)


def _dof(
    scene: SceneSpec, name: str, numbers: Numbers, solver_joint: Sequence[int], user: object
) -> tuple[int, int, int]:
    """The solver's joint, the axis and the sign of a hinge or a slider."""
    number, joint = number_of(name, numbers["joints"], "joints", user), scene.joints[name]
    if joint.type not in ("hinge", "slider"):
        raise ValueError(f"{user} drives {joint}, which is {joint.type!r}. It must be a hinge or a slider.")
    return solver_joint[number], *(joint._share or (3 if joint.type == "hinge" else 0, 1))


def resolve_tendons(scene: SceneSpec, numbers: Numbers, solver_joint: Sequence[int]) -> tuple[Terms, Segments]:
    paths = [_segments(scene, tendon, numbers, solver_joint) for tendon in scene.tendons]
    paths += [[_of_actuator(scene, actuator, numbers, solver_joint)] for actuator in _between_frames(scene)]
    counts = np.array([len(tendon._joints) for tendon in scene.tendons] + [0] * (len(paths) - len(scene.tendons)), int)
    size = len(counts), counts.max(initial=0)
    lengths = np.array(list(map(len, paths)), int)
    terms = Terms(
        counts, np.zeros(size, int), np.zeros(size, int), np.zeros((*size, DEGREE)), lengths.cumsum() - lengths, lengths
    )
    for t, tendon in enumerate(scene.tendons):
        for i, (name, powers) in enumerate(tendon._joints.items()):
            terms.joint[t, i], terms.axis[t, i], sign = _dof(scene, name, numbers, solver_joint, tendon)
            terms.coefficients[t, i, : len(powers)] = np.multiply(powers, sign ** np.arange(1, len(powers) + 1))
    rows = [_PLAIN, *(row for path in paths for row in path)]
    return terms, Segments(*(np.array(column)[1:] for column in zip(*rows, strict=True)))


def _segments(scene: SceneSpec, tendon: Tendon, numbers: Numbers, solver_joint: Sequence[int]) -> list[Any]:
    def on_body(group: str, name: str | None) -> tuple[int, int]:
        if name is None:
            return -1, len(scene.bodies)
        return number_of(name, numbers[group], group, tendon), numbers["bodies"][getattr(scene, group)[name].body]

    around: dict[str, Any] = {}
    rows, weight, last = [], 1.0, None
    for step in tendon.path:
        if isinstance(step, str):
            if last:
                shape, side = around.get("shape"), around.get("side")
                found = on_body("sites", last), on_body("sites", step), on_body("shapes", shape), on_body("sites", side)
                (start, end, wrapped, beside), bodies = zip(*found, strict=True)
                if shape and scene.shapes[shape]._kind not in (SPHERE, CYLINDER):
                    raise ValueError(f"{tendon} wraps around {scene.shapes[shape]}. It must be a sphere or a cylinder.")
                if shape and scene.shapes[shape].visual:
                    raise ValueError(f"{tendon} wraps around {scene.shapes[shape]}, so that cannot be visual.")
                is_cylinder = shape is not None and scene.shapes[shape]._kind == CYLINDER
                rows.append(((start, end), wrapped, is_cylinder, beside, bodies, weight, *_PLAIN[6:]))
            last, around = step, {}
        elif "joint" in step:
            ways = (WHOLE_ANGLE,) * 2 if step["coordinate"] == "angle" else (BALL_IN_OWN_AXES, FREE_COORDINATES)
            wrench = np.eye(6)[min(COORDINATES.index(step["coordinate"]), 5)]
            rows.append(_across_joint(scene, step["joint"], ways, wrench, numbers, solver_joint, tendon))
        elif "pulley" in step:
            weight, last = 1 / step["pulley"], None
        else:
            around = step
    return rows


def solved_tendons(scene: SceneSpec) -> int:
    """How many need rows among the loops. A spatial tendon that is only pulled, as by a muscle, needs none."""
    servoed = {one.tendon for one in scene.actuators if one.kind not in _EXPLICIT}
    resists = (
        "enable_limits",
        "stiffness",
        "damping",
        "armature",
        "friction_loss",
        "stiffness_polynomial",
        "damping_polynomial",
    )
    needed = sum(
        not one.path or one.name in servoed or any(np.any(getattr(one, name)) for name in resists)
        for one in scene.tendons
    )
    others = _between_frames(scene)
    return min(
        needed + sum(one.kind not in _EXPLICIT for one in others) + _SPARE_TENDONS, len(scene.tendons) + len(others)
    )
